//! `RaggedSoftmax`, and `Softmax` and `LogSoftmax` on ragged tensors.

use tensorcell_ir::Facts;

use super::pool::fold_each;
use super::{Dense, RAGGED, Ragged, with_ragged};
use crate::framework::call::{axis_index, one};
use crate::framework::error::ensure;
use crate::framework::kernel::{new_tensor, required_input};
use crate::framework::memory::scratch;
use crate::framework::threads::SharedSlice;
use crate::kernels::convert::{read, write};
use crate::kernels::number::{Real, with_real};
use crate::kernels::simd::vectorized;
use crate::operators::reduce::Reduction;
use crate::{Call, Kernel, Operator, Result, Threads, Value, View, cost};

pub(super) fn operators() -> Vec<Operator> {
    let target = |op: &str, log| Operator::target(op, rule, move |call| along_axis(call, log));
    let own = Operator::define(schemas::RAGGED_SOFTMAX, of_floats, |call| {
        let log = call.flag("log", false)?;
        Kernel::general(move |inputs, threads| {
            Ok(vec![per_sequence(required_input(inputs, 0)?.ragged()?, log, threads)?])
        })
    })
    .with_cost(cost::linear);
    let targets = [target("Softmax", false), target("LogSoftmax", true)].map(|target| target.when([(0, RAGGED)]));
    targets.into_iter().chain([own]).collect()
}

mod schemas {
    pub const RAGGED_SOFTMAX: &str = "ai.tensorcell.RaggedSoftmax 1; (x) -> (y); <log = 0>";
}

fn of_floats(call: &Call<'_>) -> Result<Facts> {
    with_ragged(call, 0, |x| {
        let is_float = x.dtype.is_float() || x.dtype == tensorcell_ir::DType::Undefined;
        if is_float { one(call.input(0).ty.clone()) } else { Err(call.mismatch(0, "a ragged tensor of floats")) }
    })
}

/// The axis among those of the rows, of which the first runs along the innermost sequences.
fn flat_axis(axis: i64, rank: usize, levels: usize) -> Result<usize> {
    let axis = axis_index(axis, rank)?;
    ensure!(axis >= levels, "it cannot run along axis {axis}, across the ragged axis {levels}; pad the tensor first");
    Ok(axis - levels)
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    ensure!(call.version >= 13, "it takes {} from opset 13 on", call.input(0).ty);
    with_ragged(call, 0, |x| {
        let axis = call.int("axis")?.unwrap_or(-1);
        x.dims.map(|dims| flat_axis(axis, dims.len(), x.levels)).transpose()?;
        of_floats(call)
    })
}

fn along_axis(call: &Call<'_>, log: bool) -> Result<Kernel> {
    let axis = call.int("axis")?.unwrap_or(-1);
    let name = call.op.name.clone();
    Kernel::general(move |inputs, threads| {
        let x = required_input(inputs, 0)?.ragged()?;
        Ok(vec![match flat_axis(axis, x.rank(), x.offsets.len())? {
            0 => per_sequence(x, log, threads)?,
            axis => x.with_values(Dense::along(&name, axis).run(&[Some(x.values.clone().into())], threads)?),
        }])
    })
}

fn per_sequence(x: &Ragged, log: bool, threads: &dyn Threads) -> Result<Value> {
    let values = View::from(&x.values);
    let ends = &x.offsets[x.offsets.len() - 1];
    Ok(x.with_values(new_tensor(
        values.dtype,
        values.shape,
        |out| with_real!(values.dtype, T => write::<T>(out, |out| normalize(&read(values)?, ends, log, out, threads))),
    )?))
}

fn normalize<T: Real>(x: &[T], ends: &[usize], log: bool, out: &mut [T], threads: &dyn Threads) -> Result<()> {
    let count = ends.len() - 1;
    let width = x.len() / ends[ends.len() - 1];
    let out = SharedSlice::new(out);
    // Each step is taken for many sequences at once, which fills the vectors and stays in the cache.
    let together = (count * 4096 / x.len()).min(4096 / width).max(1);
    threads.ranges(count, 4 * x.len() / count + 8, |sequences| {
        let mut space = scratch::<T>(&[2, together, width])?;
        let mut local = Vec::new();
        for first in sequences.clone().step_by(together) {
            let ends = &ends[first..=sequences.end.min(first + together)];
            let span = ends[0] * width..ends[ends.len() - 1] * width;
            let x = &x[span.clone()];
            // SAFETY: sequences do not overlap.
            let out = unsafe { out.part(span) };
            local.clear();
            local.extend(ends.iter().map(|end| end - ends[0]));
            let (peaks, sums) = space[..2 * (ends.len() - 1) * width].split_at_mut((ends.len() - 1) * width);
            fold_each(Reduction::Max, x, &local, width, peaks)?;
            out.copy_from_slice(x);
            update(out, &local, peaks, |x, peak| x - peak);
            T::exponentiate(out);
            fold_each(Reduction::Sum, out, &local, width, sums)?;
            if log {
                sums.iter_mut().for_each(|sum| *sum = T::from_f64(sum.to_f64().ln()));
                out.copy_from_slice(x);
                update(out, &local, peaks, |x, peak| x - peak);
                update(out, &local, sums, |x, log_sum| x - log_sum);
            } else {
                sums.iter_mut().for_each(|sum| *sum = T::ONE / *sum);
                update(out, &local, sums, |x, share| x * share);
            }
        }
        Ok(())
    })
}

/// Combines each row with the one of its sequence.
fn update<T: Real>(values: &mut [T], ends: &[usize], by_sequence: &[T], combine: impl Fn(T, T) -> T) {
    let width = by_sequence.len() / (ends.len() - 1);
    vectorized!(T, {
        for (ends, columns) in ends.windows(2).zip(by_sequence.chunks_exact(width)) {
            let rows = &mut values[ends[0] * width..ends[1] * width];
            if let &[column] = columns {
                rows.iter_mut().for_each(|value| *value = combine(*value, column));
                continue;
            }
            for row in rows.chunks_exact_mut(width) {
                row.iter_mut().zip(columns).for_each(|(value, &column)| *value = combine(*value, column));
            }
        }
    });
}
