//! Operators with a time offset or length for each sample: `ReverseSequence` and `TensorScatter`.

use tensorcell_ir::{Dim, Dims, Facts};

use crate::framework::call::{axis_index, one};
use crate::framework::error::{ensure, invalid};
use crate::framework::symbolic::{shaped_like, split_at_axis};
use crate::kernels::convert::{read, width};
use crate::operators::strings;
use crate::{Call, InPlace, InputRole, Kernel, Operator, Result};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::REVERSE_SEQUENCE, reverse_rule, reverse)
            .moves_data()
            .with_role(1.., InputRole::Length)
            .on_strings(strings::moving),
        Operator::define(schemas::TENSOR_SCATTER, scatter_rule, |call| {
            crate::kernels::widen::unpacking(call, scatter(call)?)
        })
        .moves_data()
        .on_strings(strings::moving),
    ]
}

mod schemas {
    pub const REVERSE_SEQUENCE: &str = "ReverseSequence 10 28; (input: T, sequence_lens: i64) -> (Y: T);
        <batch_axis = 1, time_axis = 0>;
        T: basic; 28.. T: bf16";
    pub const TENSOR_SCATTER: &str = "TensorScatter 24;
        (past_cache: T, update: T, write_indices?: i64) -> (present_cache: T);
        <axis = -2, mode = 'linear' | 'circular'>;
        T: basic bf16 float8 i4 u4 f4e2m1 f8e8m0";
}

fn batch_axis(call: &Call<'_>) -> Result<usize> {
    match (call.int("batch_axis")?.unwrap_or(1), call.int("time_axis")?.unwrap_or(0)) {
        (0, 1) => Ok(0),
        (1, 0) => Ok(1),
        _ => Err(invalid!("one of its batch_axis and time_axis must be 0, and the other 1")),
    }
}

fn reverse_rule(call: &Call<'_>) -> Result<Facts> {
    let dims = call.dims(0)?;
    ensure!(dims.len() >= 2, "its input of shape {dims:?} has no axes for batch and time");
    call.require_integer(1)?;
    call.expect_dims(1, [&dims[batch_axis(call)?]])?;
    one(call.input(0).ty.clone())
}

fn reverse(call: &Call<'_>) -> Result<Kernel> {
    let batch_axis = batch_axis(call)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let lengths = &read::<i64>(inputs.get(1)?)?[..];
        let steps = x.shape[1 - batch_axis];
        let len = split_at_axis(x.shape, 1)[2] * width(x.dtype)?;
        let misfit = lengths.iter().find(|length| !(0..=steps as i64).contains(length));
        ensure!(misfit.is_none(), "a sequence length of {} does not fit {steps} steps", misfit.unwrap_or(&0));
        threads.rows(outputs[0].bytes, len, len / 4 + 1, |first, out| {
            for (row, out) in (first..).zip(out.chunks_exact_mut(len)) {
                let mut at = [row / x.shape[1], row % x.shape[1]];
                let length = lengths[at[batch_axis]] as usize;
                let step = &mut at[1 - batch_axis];
                *step = length.checked_sub(*step + 1).unwrap_or(*step);
                out.copy_from_slice(&x.bytes[(at[0] * x.shape[1] + at[1]) * len..][..len]);
            }
            Ok(())
        })
    })
}

fn scatter_rule(call: &Call<'_>) -> Result<Facts> {
    let mut dims = Dims::from(call.dims(0)?);
    let axis = axis_index(call.int("axis")?.unwrap_or(-2), dims.len())?;
    ensure!(axis > 0, "its axis must not be the batch's");
    let room = std::mem::replace(&mut dims[axis], Dim::Unknown);
    call.expect_dims(1, &dims)?;
    let left = call.input(1).dims().and_then(|update| (&room - &update[axis]).known());
    ensure!(left.is_none_or(|left| left >= 0), "its update is longer than its cache of {room} steps");
    call.require_integer(2)?;
    call.expect_dims(2, [&dims[0]])?;
    one(shaped_like(call.common_dtype(0..2)?, call.input(0)))
}

fn scatter(call: &Call<'_>) -> Result<Kernel> {
    let axis = call.int("axis")?.unwrap_or(-2);
    let circular = match call.string("mode")?.unwrap_or("linear") {
        "linear" => false,
        "circular" => true,
        other => return Err(invalid!("its mode must be linear or circular, not {other:?}")),
    };
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let cache = inputs.get(0)?;
        let update = inputs.get(1)?;
        let starts = inputs.optional(2).map(read::<i64>).transpose()?;
        let axis = axis_index(axis, cache.shape.len())?;
        let [outer, room, inner] = split_at_axis(cache.shape, axis);
        let steps = update.shape[axis];
        let starts = starts.as_deref();
        let len = inner * width(cache.dtype)?;
        let each = outer / cache.shape[0];
        let is_in_place = cache.bytes.is_empty();
        threads.rows(outputs[0].bytes, room * len, if is_in_place { steps } else { room } * inner, |first, out| {
            if !is_in_place {
                out.copy_from_slice(&cache.bytes[first * room * len..][..out.len()]);
            }
            for (row, out) in (first..).zip(out.chunks_exact_mut(room * len)) {
                let start = starts.map_or(0, |starts| starts[row / each]);
                let fits = start >= 0 && (circular || start <= (room - steps) as i64);
                ensure!(fits, "{steps} steps from index {start} are out of range for a cache of {room}");
                let start = start as usize % room;
                let update = &update.bytes[row * steps * len..][..steps * len];
                let (straight, wrapped) = update.split_at(steps.min(room - start) * len);
                out[start * len..][..straight.len()].copy_from_slice(straight);
                out[..wrapped.len()].copy_from_slice(wrapped);
            }
            Ok(())
        })
    });
    Ok(kernel?.working_in_place(InPlace::Update))
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        10 ReverseSequence: i64[3,2]{1,2,3,4,5,6}; i64[2]{2,3} -> i64[3,2]{3,6,1,4,5,2}
        10 ReverseSequence<batch_axis=0, time_axis=1>: u8[1,3]{1,2,3}; i64[1]{4} -> error: does not fit 3 steps
        24 TensorScatter<axis=1, mode="circular">: f32[1,3]{1,2,3}; f32[1,2]{8,9}; i64[1]{5} -> f32[1,3]{9,2,8}
        24 TensorScatter<axis=1>: i4[1,3]{1,2,3}; i4[1,1]{-8}; i64[1]{1} -> i4[1,3]{1,-8,3}
        24 TensorScatter<axis=1>: f32[1,3]{1,2,3}; f32[1,2]{8,9}; i64[1]{2} -> error: out of range
        "#,
    );
}
