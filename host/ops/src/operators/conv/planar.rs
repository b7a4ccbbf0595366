//! The pools that work plane by plane: `LpPool`, `MaxUnpool`, `MaxPool` with indices, and pools of uncommon types.

use tensorcell_ir::{DType, Dims, Fact, Facts};

use super::Layout;
use super::columns::Runs;
use super::crop::with_cropped_input;
use super::pool::with_ambiguity;
use super::window::{Axis, Window};
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::scratch;
use crate::framework::symbolic::{List, check_sizes, of_rank};
use crate::framework::threads::SharedSlice;
use crate::kernels::convert::{read, width, write};
use crate::kernels::number::{Real, with_real};
use crate::kernels::strided::with_width;
use crate::operators::reduce::{Reduction, reduce};
use crate::{Call, Kernel, Operator, Output, Result, Threads, View, cost};

pub(super) fn operators() -> [Operator; 3] {
    let power = |call: &Call<'_>| {
        let power = call.int("p")?.unwrap_or(2);
        ensure!(power > 0, "its p must be positive, not {power}");
        Ok(Pool::Norm(power as f64))
    };
    let rule = super::pool::rule;
    let global_rule = super::pool::global_rule;
    let lp_pool = Operator::define(
        schemas::LP_POOL,
        move |call| rule(call, Layout::First),
        move |call| windowed(call, power(call)?),
    )
    .with_cost(cost::pooling);
    [
        with_ambiguity(lp_pool.since(2)),
        Operator::define(
            schemas::GLOBAL_LP_POOL,
            move |call| global_rule(call, Layout::First),
            move |call| global(power(call)?),
        )
        .since(2)
        .with_cost(cost::linear),
        Operator::define(schemas::MAX_UNPOOL, unpool_rule, |_| unpool()).with_cost(cost::linear),
    ]
}

mod schemas {
    pub const LP_POOL: &str = "LpPool 1 2 11 18 22; (X: T) -> (Y: T);
        <auto_pad = 'NOTSET' | 'VALID' | 'SAME_UPPER' | 'SAME_LOWER' | '', pads?: ints, strides?: ints>;
        ..2 <kernel_shape?: ints, p = 2.0>; 2.. <kernel_shape: ints, p = 2>; 18.. <ceil_mode = 0, dilations?: ints>;
        T: floats; 22.. T: bf16";
    pub const GLOBAL_LP_POOL: &str = "GlobalLpPool 1 2 22; (X: T) -> (Y: T);
        ..2 <p = 2.0>; 2.. <p = 2>;
        T: floats; 22.. T: bf16";
    pub const MAX_UNPOOL: &str = "MaxUnpool 9 11 22; (X: T1, I: i64, output_shape?: i64) -> (output: T1);
        <kernel_shape: ints, pads?: ints, strides?: ints>;
        T1: floats; 22.. T1: bf16";
}

#[derive(Clone, Copy)]
pub(super) enum Pool {
    Max,
    Average { counts_padding: bool },
    Norm(f64),
}

/// Whether a maximum or average pool needs a kernel from here.
pub(super) fn needs_planar_kernel(call: &Call<'_>, layout: Layout) -> bool {
    layout == Layout::First && (call.outputs > 1 || matches!(call.dtype(0), DType::F64 | DType::I8 | DType::U8))
}

/// Float32 holds every byte exactly.
fn pooled_in(dtype: DType) -> DType {
    if matches!(dtype, DType::I8 | DType::U8) { DType::F32 } else { dtype }
}

pub(super) fn windowed(call: &Call<'_>, pool: Pool) -> Result<Kernel> {
    let window = Window::of_pool(call)?;
    let column_major = call.flag("storage_order", false)?;
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let (out, indices) = outputs.split_at_mut(1);
        let axes = window.axes(&x.shape[2..], &window.kernel);
        let mut indices = indices.first_mut().map(Output::values::<i64>).transpose()?;
        with_real!(pooled_in(x.dtype), T => {
            write::<T>(&mut out[0], |out| pool.slide(&read(x)?, &axes, out, indices.as_deref_mut(), threads))
        })?;
        for index in indices.filter(|_| column_major).into_iter().flatten().filter(|index| **index >= 0) {
            let mut rest = *index as usize;
            let mut turned = 0;
            let mut plane = 1;
            for axis in axes.iter().rev() {
                (rest, turned, plane) =
                    (rest / axis.input, turned * axis.input + rest % axis.input, plane * axis.input);
            }
            *index = (rest * plane + turned) as i64;
        }
        Ok(())
    })?;
    with_cropped_input(kernel, call, None, Layout::First)
}

pub(super) fn global(pool: Pool) -> Result<Kernel> {
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        with_real!(pooled_in(x.dtype), T => write::<T>(&mut outputs[0], |out| {
            let values = read::<T>(x)?;
            let shape = [out.len(), x.shape[2..].iter().product()];
            let mut each = |how, values: &[T]| reduce(how, values, &shape, &[false, true], out, threads);
            match pool {
                Pool::Max => each(Reduction::Max, &values),
                Pool::Average { .. } => each(Reduction::Mean, &values),
                Pool::Norm(2.0) => each(Reduction::L2, &values),
                Pool::Norm(power) => {
                    let mut powers = scratch::<T>(&shape)?;
                    powers.copy_from_slice(&values);
                    raise(&mut powers, power);
                    each(Reduction::Sum, &powers).map(|()| raise(out, power.recip()))
                }
            }
        }))
    })
}

/// Replaces each value by a power of its magnitude.
fn raise<T: Real>(values: &mut [T], power: f64) {
    let values = values.iter_mut();
    match power {
        0.5 => values.for_each(|x| *x = x.sqrt()),
        1.0 => values.for_each(|x| *x = x.magnitude()),
        2.0 => values.for_each(|x| *x = *x * *x),
        3.0 => values.for_each(|x| *x = *x * *x * x.magnitude()),
        _ => values.for_each(|x| *x = T::from_f64(x.to_f64().abs().powf(power))),
    }
}

impl Pool {
    fn slide<T: Real>(
        self,
        x: &[T],
        axes: &[Axis],
        out: &mut [T],
        indices: Option<&mut [i64]>,
        threads: &dyn Threads,
    ) -> Result<()> {
        let runs = Runs::new(axes);
        let indices = indices.map(SharedSlice::new);
        let [size, positions, taps] = runs.sizes();
        threads.rows(out, positions, positions.saturating_mul(taps), |first, out| {
            let mut powers = scratch::<T>(&[if let Self::Norm(_) = self { size } else { 0 }])?;
            for (number, out) in (first..).zip(out.chunks_exact_mut(positions)) {
                let plane = &x[number * size..][..size];
                let sum = |plane: &[T], out: &mut [T]| {
                    runs.visit(|run| {
                        run.positions(out).iter_mut().zip(run.sources(plane)).for_each(|(a, &b)| *a = *a + b)
                    });
                };
                out.fill(if let Self::Max = self { T::LOWEST } else { T::ZERO });
                match (self, indices) {
                    (Self::Max, None) => runs.visit(|run| {
                        for (max, &x) in run.positions(out).iter_mut().zip(run.sources(plane)) {
                            *max = if x > *max { x } else { *max };
                        }
                    }),
                    (Self::Max, Some(indices)) => {
                        // SAFETY: each plane belongs to one task.
                        let indices = unsafe { indices.part(number * positions..(number + 1) * positions) };
                        indices.fill(-1);
                        runs.visit(|run| {
                            let best = run.positions(out).iter_mut().zip(run.positions(indices));
                            let mut at = run.source;
                            for (max, index) in best {
                                let x = plane[at];
                                let own = (number * size + at) as i64;
                                *index = std::hint::select_unpredictable((x > *max) | (*index < 0), own, *index);
                                *max = if x > *max { x } else { *max };
                                at += run.step;
                            }
                        });
                    }
                    (Self::Average { counts_padding }, _) => {
                        sum(plane, out);
                        for (mut position, out) in out.iter_mut().enumerate() {
                            for axis in axes.iter().rev() {
                                let own = position % axis.output;
                                let taps = if counts_padding {
                                    axis.taps_within(own, 0..axis.padded())
                                } else {
                                    axis.taps(own)
                                };
                                *out = *out / T::from_f64(taps.len().max(1) as f64);
                                position /= axis.output;
                            }
                        }
                    }
                    (Self::Norm(power), _) => {
                        powers.copy_from_slice(plane);
                        raise(&mut powers, power);
                        sum(&powers, out);
                        raise(out, power.recip());
                    }
                }
            }
            Ok(())
        })
    }
}

fn unpool_rule(call: &Call<'_>) -> Result<Facts> {
    let x = Layout::First.input(call)?;
    let window = Window::of(call)?;
    let dims = call.dims(0)?;
    call.require_integer(1)?;
    call.expect_dims(1, dims)?;
    let kernel: Dims = window.kernel.iter().map(|&size| size.into()).collect();
    let least = Layout::First.dims(x.batch, x.channels, window.transposed_dims(x.spatial, &kernel)?);
    match call.list(2)? {
        List::Omitted => one(Fact::tensor(call.dtype(0), least)),
        List::Unknown => one(of_rank(call.dtype(0), dims.len())),
        List::Given(shape) => {
            ensure!(shape.len() == dims.len(), "its output_shape {shape:?} does not have the rank of its input");
            check_sizes(&shape)?;
            one(Fact::tensor(call.dtype(0), shape))
        }
    }
}

fn unpool() -> Result<Kernel> {
    Kernel::dense(|inputs, outputs, _| {
        let View { dtype, bytes, .. } = inputs.get(0)?;
        let indices = read::<i64>(inputs.get(1)?)?;
        outputs[0].bytes.fill(0);
        with_width!(width(dtype)?, W => {
            let out = outputs[0].bytes.as_chunks_mut::<W>().0;
            for (&value, &index) in bytes.as_chunks().0.iter().zip(indices.iter()) {
                *out.get_mut(index as usize).ok_or_else(|| invalid!("index {index} is out of range for its result"))? = value;
            }
        });
        Ok(())
    })
}

#[test]
fn cases() {
    crate::cases::check(
        "
        12 MaxPool<kernel_shape=[2, 1]>: i8[1,1,2,2]{-5,7,-3,7} -> i8[1,1,1,2]{-3,7}; i64[1,1,1,2]{2,1}
        12 MaxPool<kernel_shape=[2, 1], storage_order=1>: f32[1,1,2,2]{1,9,3,4} -> f32[1,1,1,2]{3,9}; i64[1,1,1,2]{1,2}
        19 AveragePool<kernel_shape=[2], pads=[1, 0]>: f64[1,1,2]{1,2} -> f64[1,1,2]{1,1.5}
        18 LpPool<kernel_shape=[2], pads=[0, 1]>: f32[1,1,2]{3,-4} -> f32[1,1,2]{5,4}
        22 GlobalLpPool<p=1>: f32[1,2,2]{3,-4,1,1} -> f32[1,2,1]{7,2}
        22 GlobalMaxPool: f64[1,1,2]{3,-4} -> f64[1,1,1]{3}
        11 MaxUnpool<kernel_shape=[2], strides=[2]>: f32[1,1,2]{5,6}; i64[1,1,2]{1,2} -> f32[1,1,4]{0,5,6,0}
        11 MaxUnpool<kernel_shape=[2]>: f32[1,1,1]{5}; i64[1,1,1]{2} -> error: out of range
        ",
    );
}
