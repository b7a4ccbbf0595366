//! Spectra: `DFT`, `STFT` and `MelWeightMatrix`.

mod fft;
mod mel;

use fft::{Complex, LastPlan};
use tensorcell_ir::{Dim, Dims, Fact, Facts};

use crate::framework::call::{axis_index, one};
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::scratch;
use crate::framework::symbolic::{of_rank, split_at_axis};
use crate::framework::threads::SharedSlice;
use crate::kernels::convert::{read, read_scalar, write};
use crate::kernels::number::FLOATS;
use crate::{Call, Kernel, Operator, Output, Result, Threads, cost};

pub(crate) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::DFT, dft_rule, dft).with_cost(cost::n_log_n),
        Operator::define(schemas::STFT, stft_rule, stft).with_cost(cost::n_log_n),
        mel::operator(),
    ]
}

mod schemas {
    pub const DFT: &str = "DFT 17 20;
        ..20 (input: T1, dft_length?: T2) -> (output: T1);
        20.. (input: T1, dft_length?: T2, axis?: i64) -> (output: T1);
        <inverse = 0, onesided = 0>; ..20 <axis = 1>;
        T1: floats bf16; T2: i32 i64";
    pub const STFT: &str = "STFT 17; (signal: T1, frame_step: T2, window?: T1, frame_length?: T2) -> (output: T1);
        <onesided = 1>;
        T1: floats bf16; T2: i32 i64";
}

/// The one positive integer in an input, if that is given.
fn length(call: &Call<'_>, index: usize, name: &str) -> Result<Option<Dim>> {
    let length = call.scalar(index, name)?;
    ensure!(length.as_ref().and_then(Dim::known).is_none_or(|length| length > 0), "its {name} must be positive");
    Ok(length)
}

/// The axes of input 0 but for the last, which holds real values or complex ones.
fn signal_dims<'a>(call: &Call<'a>) -> Result<&'a [Dim]> {
    match call.dims(0)? {
        [dims @ .., parts] if !dims.is_empty() && matches!(parts.known(), None | Some(1 | 2)) => Ok(dims),
        dims => Err(invalid!("its input of shape {dims:?} must end in an axis of size 1 or 2, after the signal's")),
    }
}

fn dft_rule(call: &Call<'_>) -> Result<Facts> {
    let mut dims = Dims::from(signal_dims(call)?);
    let inverse = call.flag("inverse", false)?;
    let onesided = call.flag("onesided", false)?;
    let axis = call.scalar(2, "axis")?.unwrap_or(Dim::Known(default_axis(call)?));
    let Some(axis) = axis.known() else { return one(of_rank(call.dtype(0), dims.len() + 1)) };
    let axis = axis_index(axis, dims.len() + 1)?;
    let size = dims.get_mut(axis).ok_or_else(|| invalid!("its axis must not be the last"))?;
    let len =
        length(call, 1, "dft_length")?.unwrap_or(if inverse && onesided { &(&*size - 1) * 2 } else { size.clone() });
    ensure!(len.known().is_none_or(|len| len > 0), "its signal is too short to transform");
    *size = if onesided && !inverse { &len.div_floor(2) + 1 } else { len };
    dims.push(Dim::Known(if inverse && onesided { 1 } else { 2 }));
    one(Fact::tensor(call.dtype(0), dims))
}

fn default_axis(call: &Call<'_>) -> Result<i64> {
    Ok(if call.version < 20 { call.int("axis")?.unwrap_or(1) } else { -2 })
}

fn dft(call: &Call<'_>) -> Result<Kernel> {
    call.require(0, FLOATS)?;
    let inverse = call.flag("inverse", false)?;
    let onesided = call.flag("onesided", false)?;
    let axis = default_axis(call)?;
    let plans = LastPlan::default();
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let out = &mut outputs[0];
        let axis = axis_index(inputs.optional(2).map_or(Ok(axis), |x| read_scalar(x, "axis"))?, x.shape.len())?;
        let parts = x.shape[x.shape.len() - 1];
        let [_, size, step] = split_at_axis(x.shape, axis);
        let values = read::<f64>(x)?;
        let len = match inputs.optional(1) {
            Some(len) => read_scalar::<i64>(len, "dft_length")? as usize,
            None if inverse => out.shape[axis],
            None => size,
        };
        let inner = step / parts;
        let values = &values[..];
        let signal = |signal: usize| {
            let start = signal / inner * size * step + signal % inner * parts;
            move |index: usize| {
                let mirrored = inverse && onesided && 2 * index > len;
                let index = if mirrored { len - index } else { index };
                let [re, im] = if index < size { element(values, start + index * step, parts) } else { [0.0; 2] };
                [re, if mirrored { -im } else { im }]
            }
        };
        transform(&plans, len, inverse, signal, out, axis, threads)
    })
}

#[inline(always)]
fn element(values: &[f64], at: usize, parts: usize) -> Complex {
    [values[at], if parts == 2 { values[at + 1] } else { 0.0 }]
}

fn stft_rule(call: &Call<'_>) -> Result<Facts> {
    // Exporters leave out the last axis of a real signal, and onnxruntime takes that.
    let dims = if call.dims(0)?.len() == 2 { call.dims(0)? } else { signal_dims(call)? };
    let [batch, samples] = dims else { return Err(invalid!("its signal must have two or three axes")) };
    let window = call.optional(2).map(|window| window.dims().and_then(<[Dim]>::first).cloned().unwrap_or(Dim::Unknown));
    let len = length(call, 3, "frame_length")?.or(window).unwrap_or(samples.clone());
    call.expect_dims(2, [&len])?;
    let room = samples - &len;
    let fits = room.known().is_none_or(|room| room >= 0) && len != Dim::Known(0);
    ensure!(fits, "a frame of length {len} does not fit a signal of length {samples}");
    let step = length(call, 1, "frame_step")?.and_then(|step| step.known());
    let frames = step.map_or(Dim::Unknown, |step| &room.div_floor(step) + 1);
    let bins = if call.flag("onesided", true)? { &len.div_floor(2) + 1 } else { len };
    one(Fact::tensor(call.common_dtype([0, 2])?, [batch.clone(), frames, bins, Dim::Known(2)]))
}

fn stft(call: &Call<'_>) -> Result<Kernel> {
    call.require(0, FLOATS)?;
    let plans = LastPlan::default();
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let window = inputs.optional(2).map(read::<f64>).transpose()?;
        let samples = x.shape[1];
        let parts = *x.shape.get(2).unwrap_or(&1);
        let frames = outputs[0].shape[1];
        let window = window.as_deref();
        let step = read_scalar::<i64>(inputs.get(1)?, "frame_step")? as usize;
        let values = &read::<f64>(x)?[..];
        let len = inputs.optional(3).map(|len| read_scalar::<i64>(len, "frame_length")).transpose()?;
        let len = len.map_or(window.map_or(samples, <[f64]>::len), |len| len as usize);
        let signal = |signal: usize| {
            let start = signal / frames * samples + signal % frames * step;
            move |index: usize| {
                let weight = window.map_or(1.0, |window| window[index]);
                element(values, (start + index) * parts, parts).map(|part| part * weight)
            }
        };
        transform(&plans, len, false, signal, &mut outputs[0], 2, threads)
    })
}

/// Fills `out` along `axis` with the first values of each signal's transform. `signal` gives its elements by index.
fn transform<S: Fn(usize) -> Complex>(
    plans: &LastPlan,
    len: usize,
    inverse: bool,
    signal: impl Fn(usize) -> S + Sync,
    out: &mut Output<'_>,
    axis: usize,
    threads: &dyn Threads,
) -> Result<()> {
    let plan = plans.get(len)?;
    let parts = out.shape[out.shape.len() - 1];
    let [outer, bins, step] = split_at_axis(out.shape, axis);
    let inner = step / parts;
    let padded = plan.padded;
    let signals = outer * inner;
    let group = if padded <= 1 << 14 { 8 } else { 1 };
    // The inverse is the forward transform between two conjugations.
    let (sign, scale) = if inverse { (-1.0, 1.0 / len as f64) } else { (1.0, 1.0) };
    write::<f64>(out, |out| {
        let out = SharedSlice::new(out);
        threads.ranges(signals.div_ceil(group), 8 * group * padded, |groups| {
            let mut room = scratch::<f64>(&[2, 2, padded, group.min(signals)])?;
            for first in groups.map(|index| index * group) {
                let lanes = group.min(signals - first);
                let (mut values, mut spare) = room[..4 * padded * lanes].split_at_mut(2 * padded * lanes);
                let (re, im) = values.split_at_mut(padded * lanes);
                re[len * lanes..].fill(0.0);
                im[len * lanes..].fill(0.0);
                for lane in 0..lanes {
                    let element = signal(first + lane);
                    for index in 0..len {
                        let value = element(index);
                        re[index * lanes + lane] = value[0];
                        im[index * lanes + lane] = value[1] * sign;
                    }
                }
                plan.transform(&mut values, &mut spare, lanes);
                for (lane, signal) in (first..first + lanes).enumerate() {
                    let start = signal / inner * bins * step + signal % inner * parts;
                    for bin in 0..bins {
                        // SAFETY: this element belongs to this signal alone.
                        let out = unsafe { out.part(start + bin * step..start + bin * step + parts) };
                        out[0] = values[bin * lanes + lane] * scale;
                        if let Some(im) = out.get_mut(1) {
                            *im = values[(padded + bin) * lanes + lane] * scale * sign;
                        }
                    }
                }
            }
            Ok(())
        })
    })
}

#[test]
fn cases() {
    crate::cases::check(
        "
        20 DFT: f32[1,4,1]{1,2,3,4} -> f32[1,4,2]{10,0,-2,2,-2,0,-2,-2}
        17 DFT<onesided=1>: f64[1,2,1]{1,1}; i64[]{4} -> f64[1,3,2]{2,0,1,-1,0,0}
        20 DFT<onesided=1, inverse=1>: f32[3,2]{10,0,-2,2,-2,0} -> f32[4,1]{1,2,3,4}
        20 DFT<onesided=1>: f64[7,1]{1} -> f64[4,2]{7,0,0,0,0,0,0,0}
        20 DFT: f32[1,4,1]{1}; _; i64[]{-1} -> error: must not be the last
        20 DFT: f32[1,4,3]{1} -> error: size 1 or 2
        17 STFT: f32[1,5,1]{1,2,3,4,5}; i64[]{2}; f32[2]{1,2} -> f32[1,2,2,2]{5,0,-3,0,11,0,-5,0}
        17 STFT: f32[1,5]{1,2,3,4,5}; i64[]{2}; f32[2]{1,2} -> f32[1,2,2,2]{5,0,-3,0,11,0,-5,0}
        17 STFT: f32[1,5,1]{1}; i64[]{0}; f32[2]{1} -> error: must be positive
        17 STFT: f32[1,5,1]{1}; i64[]{1}; _; i64[]{6} -> error: does not fit
        ",
    );
}
