//! Normalisations with a scale and a bias for each channel: by batch, by instance and by group.

use tensorcell_ir::{Dim, Facts};

use super::{epsilon, moments};
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::scratch;
use crate::framework::symbolic::shaped_like;
use crate::kernels::convert::{read, write};
use crate::kernels::number::{Number, Real, with_real};
use crate::kernels::simd::{fold, map_into, vectorized};
use crate::{Call, InputRole, Inputs, Kernel, Operator, Result, Threads, Traits, View, cost};

pub(super) fn operators() -> Vec<Operator> {
    let instance_rule = |call: &Call<'_>| rule(call, channels(call)?);
    vec![
        Operator::define(schemas::BATCH_NORMALIZATION, batch_rule, batch)
            .since(7)
            .with(Traits::COMPRESSES_RANGE | Traits::FLOAT16_SAFE)
            .with_role(2..3, InputRole::CancellingBias)
            .with_cost(cost::linear),
        Operator::define(schemas::INSTANCE_NORMALIZATION, instance_rule, |call| grouped(call, None))
            .with(Traits::COMPRESSES_RANGE | Traits::FLOAT16_SAFE)
            .with_cost(cost::linear),
        Operator::define(schemas::GROUP_NORMALIZATION, group_rule, |call| grouped(call, Some(groups(call)? as usize)))
            .with(Traits::COMPRESSES_RANGE | Traits::FLOAT16_SAFE)
            .with_cost(cost::linear),
    ]
}

mod schemas {
    pub const BATCH_NORMALIZATION: &str = "BatchNormalization 1 6 7 9 14 15;
        ..14 (X: T, scale: T, B: T, mean: T, var: T) -> (Y: T, mean?: T, var?: T, saved_mean?: T, saved_var?: T);
        14..15 (X: T, scale: T, B: T, input_mean: U, input_var: U) -> (Y: T, running_mean?: U, running_var?: U);
        15.. (X: T, scale: T1, B: T1, input_mean: T2, input_var: T2) -> (Y: T, running_mean?: T2, running_var?: T2);
        <epsilon = 1e-5, momentum = 0.9>; ..6 <consumed_inputs: ints>; ..7 <is_test = 0>; ..9 <spatial = 1>;
        14.. <training_mode = 0>;
        T: floats; T1 T2 U: floats bf16; 14.. T: bf16";
    pub const INSTANCE_NORMALIZATION: &str = "InstanceNormalization 1 6 22; (input: T, scale: T, B: T) -> (output: T);
        <epsilon = 1e-5>; ..6 <consumed_inputs?: ints>;
        T: floats; 22.. T: bf16";
    pub const GROUP_NORMALIZATION: &str = "GroupNormalization 18 21; (X: T, scale: T, bias: T) -> (Y: T);
        <epsilon = 1e-5, num_groups: int>; 21.. <stash_type = 1>;
        T: floats bf16; ..21 deprecated";
}

fn channels<'a>(call: &Call<'a>) -> Result<&'a [Dim]> {
    call.dims(0)?.get(1..2).ok_or_else(|| invalid!("its input, {}, has no axis of channels", call.input(0).ty))
}

/// The input's type, after checking that every other input has the shape `expected`.
fn rule(call: &Call<'_>, expected: &[Dim]) -> Result<Facts> {
    (1..call.inputs.len()).try_for_each(|index| call.expect_dims(index, expected))?;
    one(shaped_like(call.dtype(0), call.input(0)))
}

/// Before opset 9, statistics could be kept for each position in a sample rather than for each channel.
fn is_spatial(call: &Call<'_>) -> Result<bool> {
    Ok(call.version >= 9 || call.flag("spatial", true)?)
}

fn batch_rule(call: &Call<'_>) -> Result<Facts> {
    let may_train = call.version < 14 || call.flag("training_mode", false)?;
    ensure!(may_train || call.outputs == 1, "it has {} outputs, but gives one without training_mode", call.outputs);
    let mut facts = match call.input(0).dims() {
        None => one(shaped_like(call.dtype(0), call.input(0))),
        Some([_]) => rule(call, &[Dim::Known(1)]),
        Some([_, sample @ ..]) if !is_spatial(call)? => rule(call, sample),
        Some(_) => rule(call, channels(call)?),
    }?;
    facts.extend((1..call.outputs).map(|_| shaped_like(call.dtype(3), call.input(3))));
    Ok(facts)
}

fn batch(call: &Call<'_>) -> Result<Kernel> {
    let epsilon = epsilon(call)?;
    if call.outputs > 1 || call.flag("training_mode", false)? {
        return training(epsilon, call.float("momentum")?.unwrap_or(0.9).into());
    }
    Kernel::dense(move |inputs, outputs, threads| {
        with_real!(outputs[0].dtype, T => {
            write(&mut outputs[0], |out| by_batch(inputs, T::from_f64(epsilon), out, threads))
        })
    })
}

/// Normalises by the batch's own statistics. The other outputs are the running ones and, before opset 14, its own mean
/// and, as in onnxruntime, the inverse of its standard deviation.
fn training(epsilon: f64, momentum: f64) -> Result<Kernel> {
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let shape = inputs.get(3)?.shape;
        let channels: usize = shape.iter().product();
        let plane = x.shape[1..].iter().product::<usize>() / channels;
        let mut statistics = scratch::<f64>(&[2, channels])?;
        let (means, variances) = statistics.split_at_mut(channels);
        with_real!(x.dtype, T => {
            let values = read::<T>(x)?;
            let count = (x.shape[0] * plane) as f64;
            for (channel, (mean, variance)) in means.iter_mut().zip(&mut *variances).enumerate() {
                let planes = || values.chunks(plane.max(1)).skip(channel).step_by(channels);
                *mean = planes().map(|x| fold(x, T::ZERO, |x| x, T::plus).to_f64()).sum::<f64>() / count;
                let squared = |x: T| (x - *mean as T) * (x - *mean as T);
                *variance = planes().map(|x| fold(x, T::ZERO, squared, T::plus).to_f64()).sum::<f64>() / count;
            }
            let own = [View::new(shape, means), View::new(shape, variances)].map(Some);
            let own = [inputs.0[0], inputs.0[1], inputs.0[2], own[0], own[1]];
            write(&mut outputs[0], |out| {
                if out.is_empty() { Ok(()) } else { by_batch(Inputs(&own), T::from_f64(epsilon), out, threads) }
            })
        })?;
        for (index, out) in outputs[1..].iter_mut().enumerate() {
            let old = read::<f64>(inputs.get(3 + index % 2)?)?;
            write(out, |out: &mut [f64]| {
                for ((out, old), new) in out.iter_mut().zip(old.iter()).zip(&statistics[index % 2 * channels..]) {
                    *out = match index {
                        0 | 1 => old * momentum + new * (1.0 - momentum),
                        2 => *new,
                        _ => (new + epsilon).sqrt().recip(),
                    };
                }
                Ok(())
            })?;
        }
        Ok(())
    })
}

fn by_batch<T: Real>(inputs: Inputs<'_>, epsilon: T, out: &mut [T], threads: &dyn Threads) -> Result<()> {
    let input = |index| read::<T>(inputs.get(index)?);
    let x = input(0)?;
    let scale = input(1)?;
    let bias = input(2)?;
    let mean = input(3)?;
    let variance = input(4)?;
    let channels = scale.len();
    let sample = x.len() / inputs.get(0)?.shape[0];
    let mut factor = scratch::<T>(&[channels])?;
    for ((factor, &scale), &variance) in factor.iter_mut().zip(scale.iter()).zip(variance.iter()) {
        *factor = scale / (variance + epsilon).sqrt();
    }
    let x = &x[..];
    let factor = &factor[..];
    let bias = &bias[..];
    let mean = &mean[..];
    let plane = sample / channels;
    let len = if plane == 1 { channels } else { plane };
    threads.rows(out, len, len, |first, out| {
        vectorized!(T, {
            let rows = x[first * len..].chunks_exact(len).zip(out.chunks_exact_mut(len));
            for ((x, out), channel) in rows.zip((0..channels).cycle().skip(first % channels)) {
                if plane == 1 {
                    for ((((out, &x), &mean), &factor), &bias) in out.iter_mut().zip(x).zip(mean).zip(factor).zip(bias)
                    {
                        *out = (x - mean) * factor + bias;
                    }
                } else {
                    let mean = mean[channel];
                    let factor = factor[channel];
                    let bias = bias[channel];
                    map_into(x, out, |x| (x - mean) * factor + bias);
                }
            }
        });
        Ok(())
    })
}

fn groups(call: &Call<'_>) -> Result<i64> {
    call.int("num_groups")?.filter(|&groups| groups > 0).ok_or_else(|| invalid!("it needs a positive num_groups"))
}

fn group_rule(call: &Call<'_>) -> Result<Facts> {
    let groups = groups(call)?;
    let channels = channels(call)?;
    let divides = channels[0].known().is_none_or(|channels| channels % groups == 0);
    ensure!(divides, "{} channels do not make {groups} equal groups", channels[0]);
    if call.version < 21 { rule(call, &[Dim::Known(groups)]) } else { rule(call, channels) }
}

/// Without a number of groups, each channel is one.
fn grouped(call: &Call<'_>, groups: Option<usize>) -> Result<Kernel> {
    let epsilon = epsilon(call)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let groups = groups.unwrap_or(outputs[0].shape[1]);
        with_real!(outputs[0].dtype, T => {
            write(&mut outputs[0], |out| by_group(inputs, groups, T::from_f64(epsilon), out, threads))
        })
    })
}

fn by_group<T: Real>(
    inputs: Inputs<'_>,
    groups: usize,
    epsilon: T,
    out: &mut [T],
    threads: &dyn Threads,
) -> Result<()> {
    let input = |index| read::<T>(inputs.get(index)?);
    let x = input(0)?;
    let scale = input(1)?;
    let bias = input(2)?;
    let sample = out.len() / inputs.get(0)?.shape[0];
    let x = &x[..];
    let scale = &scale[..];
    let bias = &bias[..];
    // A piece is what one scale applies to: a channel, or before opset 21 a group.
    let len = sample / groups;
    let piece = sample / scale.len();
    threads.rows(out, len, 3 * len, |first, out| {
        vectorized!(T, {
            for (row, (x, out)) in x[first * len..].chunks_exact(len).zip(out.chunks_exact_mut(len)).enumerate() {
                let (mean, inverse) = moments(x, true, epsilon);
                let weights = scale.iter().zip(bias).skip((first + row) % groups * (len / piece));
                for ((x, out), (&scale, &bias)) in x.chunks_exact(piece).zip(out.chunks_exact_mut(piece)).zip(weights) {
                    let factor = inverse * scale;
                    map_into(x, out, |x| (x - mean) * factor + bias);
                }
            }
        });
        Ok(())
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        15 BatchNormalization: f32[2,3]{1,-2,3,4,5,-6}; f32[3]{1,2,3}; f32[3]{1}; f32[3]{2}; f32[3]{1,4,9}
           -> f32[2,3]{5.00679e-06,-2.999995,1.999999,2.99999,3.999997,-6.999995}
        9 BatchNormalization: f32[1,2,2]{1,2,3,4}; f32[2]{1,2}; f32[2]{0,1}; f32[2]{2,1}; f32[2]{1,4}
           -> f32[1,2,2]{-0.999995,0,2.999998,3.999996}
        15 BatchNormalization<training_mode=1, momentum=0.5, epsilon=0.0>: f32[2,1]{1,5}; f32[1]{3}; f32[1]{1};
           f32[1]{1}; f32[1]{2} -> f32[2,1]{-2,4}; f32[1]{2}; f32[1]{3}
        13 InstanceNormalization: f32[1,2,3]{1,2,4,8,0,1}; f32[2]{1,2}; f32[2]{0,1}
           -> f32[1,2,3]{-1.069041,-0.2672603,1.336302,3.809756,-0.6858538,-0.1239026}
        21 GroupNormalization<num_groups=2>: f32[1,4,1]{1,2,4,8}; f32[4]{1,2,3,4}; f32[4]{1}
           -> f32[1,4,1]{2.002716e-05,2.99996,-1.999996,4.999995}
        13 InstanceNormalization: f32[1,2,3]{1}; f32[3]{1}; f32[2]{1} -> error: must have shape [2]
        "#,
    );
}
