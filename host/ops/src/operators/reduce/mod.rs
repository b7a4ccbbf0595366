//! The `Reduce` family.

mod axis;

use smallvec::SmallVec;
use tensorcell_ir::{DType, Dim, Fact, Facts, Shape};

pub(crate) use self::axis::fold_into;
use self::axis::{along, combining};
use crate::framework::call::{axis_index, one};
use crate::framework::memory::{Scratch, scratch};
use crate::framework::registry::ambiguity::{is_exact, reads_nan};
use crate::framework::symbolic::{of_rank, propagate_values};
use crate::kernels::convert::{read, write};
use crate::kernels::number::{Number, Real, integer_bounds, with_number, with_real};
use crate::kernels::strided::StridedLayout;
use crate::{Call, Error, InputRole, Kernel, Operator, Result, Threads, Traits, cost};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reduction {
    Sum,
    Mean,
    Prod,
    Max,
    Min,
    L1,
    L2,
    SumSquare,
    LogSum,
    LogSumExp,
}

use Reduction::*;

pub(crate) const FAMILY: [(&str, Reduction); 10] = [
    (schemas::REDUCE_SUM, Sum),
    (schemas::REDUCE_MEAN, Mean),
    (schemas::REDUCE_PROD, Prod),
    (schemas::REDUCE_MAX, Max),
    (schemas::REDUCE_MIN, Min),
    (schemas::REDUCE_L1, L1),
    (schemas::REDUCE_L2, L2),
    (schemas::REDUCE_SUM_SQUARE, SumSquare),
    (schemas::REDUCE_LOG_SUM, LogSum),
    (schemas::REDUCE_LOG_SUM_EXP, LogSumExp),
];

pub(crate) fn operators() -> Vec<Operator> {
    let operator = |(schema, how)| {
        let operator = Operator::define(schema, move |call| rule(call, how), move |call| kernel(call, how))
            .with(Traits::REDUCTION)
            .with_cost(cost::linear)
            .ambiguous_values(is_ambiguous);
        match how {
            Max => operator.with(Traits::FLOAT16_SAFE).with_role(0..1, InputRole::Forwarded),
            Mean | Min => operator.with(Traits::FLOAT16_SAFE),
            Sum => operator.with(Traits::PREFERS_FLOAT32),
            _ => operator,
        }
    };
    FAMILY.map(operator).into()
}

mod schemas {
    pub const REDUCE_SUM: &str = "ReduceSum 1 11 13;
        ..13 (data: T) -> (reduced: T);
        13.. (data: T, axes?: i64) -> (reduced: T);
        <keepdims = 1>; ..13 <axes?: ints>; 13.. <noop_with_empty_axes = 0>;
        T: floats i32 i64 u32 u64; 13.. T: bf16";
    pub const REDUCE_MEAN: &str = "ReduceMean 1 11 13 18;
        ..18 (data: T) -> (reduced: T);
        18.. (data: T, axes?: i64) -> (reduced: T);
        <keepdims = 1>; ..18 <axes?: ints>; 18.. <noop_with_empty_axes = 0>;
        T: floats i32 i64 u32 u64; 13.. T: bf16";
    pub const REDUCE_PROD: &str = "ReduceProd 1 11 13 18;
        ..18 (data: T) -> (reduced: T);
        18.. (data: T, axes?: i64) -> (reduced: T);
        <keepdims = 1>; ..18 <axes?: ints>; 18.. <noop_with_empty_axes = 0>;
        T: floats i32 i64 u32 u64; 13.. T: bf16";
    pub const REDUCE_MAX: &str = "ReduceMax 1 11 12 13 18 20;
        ..18 (data: T) -> (reduced: T);
        18.. (data: T, axes?: i64) -> (reduced: T);
        <keepdims = 1>; ..18 <axes?: ints>; 18.. <noop_with_empty_axes = 0>;
        T: floats i32 i64 u32 u64; 12.. T: i8 u8; 13.. T: bf16; 20.. T: bool";
    pub const REDUCE_MIN: &str = "ReduceMin 1 11 12 13 18 20;
        ..18 (data: T) -> (reduced: T);
        18.. (data: T, axes?: i64) -> (reduced: T);
        <keepdims = 1>; ..18 <axes?: ints>; 18.. <noop_with_empty_axes = 0>;
        T: floats i32 i64 u32 u64; 12.. T: i8 u8; 13.. T: bf16; 20.. T: bool";
    pub const REDUCE_L1: &str = "ReduceL1 1 11 13 18;
        ..18 (data: T) -> (reduced: T);
        18.. (data: T, axes?: i64) -> (reduced: T);
        <keepdims = 1>; ..18 <axes?: ints>; 18.. <noop_with_empty_axes = 0>;
        T: floats i32 i64 u32 u64; 13.. T: bf16";
    pub const REDUCE_L2: &str = "ReduceL2 1 11 13 18;
        ..18 (data: T) -> (reduced: T);
        18.. (data: T, axes?: i64) -> (reduced: T);
        <keepdims = 1>; ..18 <axes?: ints>; 18.. <noop_with_empty_axes = 0>;
        T: floats i32 i64 u32 u64; 13.. T: bf16";
    pub const REDUCE_SUM_SQUARE: &str = "ReduceSumSquare 1 11 13 18;
        ..18 (data: T) -> (reduced: T);
        18.. (data: T, axes?: i64) -> (reduced: T);
        <keepdims = 1>; ..18 <axes?: ints>; 18.. <noop_with_empty_axes = 0>;
        T: floats i32 i64 u32 u64; 13.. T: bf16";
    pub const REDUCE_LOG_SUM: &str = "ReduceLogSum 1 11 13 18 28;
        ..18 (data: T) -> (reduced: T);
        18.. (data: T, axes?: i64) -> (reduced: T);
        <keepdims = 1>; ..18 <axes?: ints>; 18.. <noop_with_empty_axes = 0>;
        T: floats; ..28 T: i32 i64 u32 u64; 13.. T: bf16";
    pub const REDUCE_LOG_SUM_EXP: &str = "ReduceLogSumExp 1 11 13 18 28;
        ..18 (data: T) -> (reduced: T);
        18.. (data: T, axes?: i64) -> (reduced: T);
        <keepdims = 1>; ..18 <axes?: ints>; 18.. <noop_with_empty_axes = 0>;
        T: floats; ..28 T: i32 i64 u32 u64; 13.. T: bf16";
}

/// Runtimes differ on empty reductions, on NaN, and on integers that overflow or that a double does not hold.
fn is_ambiguous(call: &Call<'_>) -> Result<bool> {
    let is_own = |schema: &str| schema.split(' ').next().is_some_and(|name| call.op.is(name));
    let Some(&(_, how)) = FAMILY.iter().find(|(schema, _)| is_own(schema)) else { return Ok(true) };
    if call.input(0).dims().is_some_and(|dims| dims.contains(&Dim::Known(0))) {
        return Ok(!matches!(how, Sum | Prod | L1 | L2 | SumSquare));
    }
    if !call.dtype(0).is_integer() {
        return Ok(matches!(how, Max | Min | LogSumExp) && reads_nan(call)?);
    }
    // A bound on every partial result, whichever axes are reduced.
    let sizes = call.known_numbers(0).into_iter().map(f64::abs);
    let bound = match how {
        Max | Min => return Ok(false),
        LogSum | LogSumExp => return Ok(true),
        Sum | Mean | L1 => sizes.sum(),
        L2 | SumSquare => sizes.map(|size| size * size).sum(),
        Prod => sizes.map(|size| size.max(1.0)).product(),
    };
    Ok(!is_exact(bound, call.dtype(0)))
}

/// For each axis, whether it is reduced.
pub(crate) fn reduced_axes(axes: &[i64], rank: usize, none_means_none: bool) -> Result<SmallVec<[bool; 8]>> {
    let mut reduced = SmallVec::from_elem(axes.is_empty() && !none_means_none, rank);
    for &axis in axes {
        reduced[axis_index(axis, rank)?] = true;
    }
    Ok(reduced)
}

fn rule(call: &Call<'_>, how: Reduction) -> Result<Facts> {
    let x = call.input(0);
    let dims = call.dims(0)?;
    let keep = call.flag("keepdims", true)?;
    let Some(axes) = call.list_input_or_attribute("axes", 1, if how == Sum { 13 } else { 18 })?.fixed() else {
        return if keep { one(of_rank(x.dtype(), dims.len())) } else { Err(Error::Unranked) };
    };
    let reduced = reduced_axes(&axes, dims.len(), call.flag("noop_with_empty_axes", false)?)?;
    let left = |(dim, reduced): (&Dim, bool)| if reduced { keep.then_some(Dim::Known(1)) } else { Some(dim.clone()) };
    one(propagate_values(Fact::tensor(x.dtype(), dims.iter().zip(reduced).filter_map(left)), |shape| {
        (how == Prod && shape.iter().all(|&size| size == 1)).then_some(())?;
        Some(vec![Dim::product(&x.elements()?)])
    }))
}

fn kernel(call: &Call<'_>, how: Reduction) -> Result<Kernel> {
    let axes = call.ints("axes")?.unwrap_or_default().to_vec();
    let none_means_none = call.flag("noop_with_empty_axes", false)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let out = &mut outputs[0];
        let given = inputs.optional(1).map(read::<i64>).transpose()?;
        let reduced = reduced_axes(given.as_deref().unwrap_or(&axes), x.shape.len(), none_means_none)?;
        if how == LogSumExp {
            return with_real!(x.dtype, T => {
                write(out, |out| log_sum_exp::<T>(&read(x)?, x.shape, &reduced, out, threads))
            });
        }
        if x.dtype == DType::U8 && matches!(how, Max | Min) {
            return reduce(how, x.bytes, x.shape, &reduced, out.bytes, threads);
        }
        // The sum may overflow where the result does not. A double holds it, and onnxruntime takes one too.
        if matches!(x.dtype, DType::I32 | DType::I64) && matches!(how, Mean | L2 | LogSum) {
            return write::<f64>(out, |out| reduce(how, &read(x)?, x.shape, &reduced, out, threads));
        }
        if how == Mean && x.bytes.is_empty() {
            // As in onnxruntime.
            out.bytes.fill(0);
            return Ok(());
        }
        with_number!(x.dtype, T => write::<T>(out, |out| {
            reduce(how, &read(x)?, x.shape, &reduced, out, threads)?;
            // The minimum and maximum of an empty tensor are the extremes of its own type, not of the compute type.
            if x.bytes.is_empty() && matches!(how, Max | Min) && !x.dtype.is_float() {
                out.fill(T::from_f64(integer_bounds(x.dtype)[usize::from(how == Min)]));
            }
            Ok(())
        }))
    })
}

/// Reduces the marked axes of `x`, one run of adjacent axes at a time.
pub(crate) fn reduce<T: Number>(
    how: Reduction,
    x: &[T],
    shape: &[usize],
    reduced: &[bool],
    out: &mut [T],
    threads: &dyn Threads,
) -> Result<()> {
    let mut steps = SmallVec::<[[usize; 2]; 4]>::new();
    let mut outer = x.len();
    let mut inner = 1;
    for (&size, &reduced) in shape.iter().zip(reduced).rev().filter(|&(&size, _)| size != 1) {
        match steps.last_mut() {
            _ if !reduced => inner *= size,
            Some([len, after]) if *after == inner => *len *= size,
            _ => steps.push([size, inner]),
        }
    }
    let [len, inner] = steps.pop().unwrap_or([1, 1]);
    let mut partial = None::<Scratch<T>>;
    let mut step_how = how;
    if x.is_empty() {
        along(how, x, 0, 1, out, threads)?;
    } else {
        for [len, inner] in steps {
            outer /= len;
            let mut next = scratch(&[outer])?;
            along(step_how, partial.as_deref().unwrap_or(x), len, inner, &mut next, threads)?;
            partial = Some(next);
            step_how = combining(how);
        }
        along(step_how, partial.as_deref().unwrap_or(x), len, inner, out, threads)?;
    }
    let count = T::from_f64((x.len() / out.len().max(1)) as f64);
    match how {
        Mean => out.iter_mut().for_each(|sum| *sum = sum.divided_by(count)),
        L2 => out.iter_mut().for_each(|sum| *sum = T::from_f64(sum.to_f64().sqrt())),
        LogSum => out.iter_mut().for_each(|sum| *sum = T::from_f64(sum.to_f64().ln())),
        _ => {}
    }
    Ok(())
}

pub(crate) fn log_sum_exp<T: Real>(
    x: &[T],
    shape: &[usize],
    reduced: &[bool],
    out: &mut [T],
    threads: &dyn Threads,
) -> Result<()> {
    let mut peaks = scratch::<T>(&[out.len()])?;
    let mut terms = scratch::<T>(shape)?;
    reduce(Max, x, shape, reduced, &mut peaks, threads)?;
    peaks.iter_mut().filter(|peak| peak.magnitude() == T::HIGHEST).for_each(|peak| *peak = T::ZERO);
    let kept: Shape = shape.iter().zip(reduced).map(|(&size, &reduced)| if reduced { 1 } else { size }).collect();
    let bytes = bytemuck::cast_slice_mut(&mut terms);
    StridedLayout::broadcast([&kept], shape).copy_from(bytemuck::cast_slice(&peaks), size_of::<T>(), 0, bytes);
    terms.iter_mut().zip(x).for_each(|(term, &x)| *term = x - *term);
    T::exponentiate(&mut terms);
    reduce(LogSum, &terms, shape, reduced, out, threads)?;
    out.iter_mut().zip(peaks.iter()).for_each(|(out, &peak)| *out = *out + peak);
    Ok(())
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 ReduceMean<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{0.6666667,1}
        13 ReduceProd<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{-6,-120}
        13 ReduceMin<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{-2,-6}
        13 ReduceL1<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{6,15}
        13 ReduceL2<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{3.741657,8.774964}
        13 ReduceSumSquare<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{14,77}
        13 ReduceLogSum<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{0.6931472,1.098612}
        13 ReduceLogSumExp<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{3.132845,5.313274}
        11 ReduceSum<axes=[0], keepdims=0>: f32[2,3]{1,-2,3,4,5,-6} -> f32[3]{5,3,-3}
        13 ReduceSum<noop_with_empty_axes=1>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,3]{1,-2,3,4,5,-6}
        13 ReduceProd<keepdims=0>: i64[2,3]{1,2,3,4,5,6} -> i64[]{720}
        18 ReduceMean: i64[2,3]{1,2,3,4,5,6}; i64[1]{0} -> i64[1,3]{2,3,4}
        18 ReduceMax: f32[2,0]{}; i64[1]{1} -> f32[2,1]{-inf,-inf}
        18 ReduceMin: u8[2,3]{9,200,7,255,254,255}; i64[1]{1} -> u8[2,1]{7,254}
        18 ReduceMax: i8[0]{} -> i8[1]{-128}
        18 ReduceMax: f32[3]{1,nan,2} -> f32[1]{nan}
        18 ReduceLogSumExp: f32[2,2]{1000,1000,-inf,-inf}; i64[1]{1} -> f32[2,1]{1000.693,-inf}
        13 ReduceMean<axes=[2]>: f32[2,3]{1,-2,3,4,5,-6} -> error: axis 2 is out of range
        "#,
    );
}
