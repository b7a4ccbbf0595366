//! `Slice`, `Expand` and `Tile`: each reads its input under other strides.

use smallvec::SmallVec;
use tensorcell_ir::{Dim, Dims, Fact, Facts, Shape};

use crate::framework::broadcast::broadcast_dims;
use crate::framework::call::one;
use crate::framework::error::ensure;
use crate::framework::symbolic::{List, at_least, axis_indices, check_sizes, of_rank, propagate_values};
use crate::kernels::convert::read;
use crate::kernels::strided::{StridedLayout, strides};
use crate::operators::elementwise::broadcast_elements;
use crate::operators::shape::steps_between;
use crate::operators::strings;
use crate::{Call, InputRole, Inputs, Kernel, Operator, Output, Result, Threads, Traits};

type Ints = SmallVec<[i64; 8]>;

pub(super) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::SLICE, slice_rule, slice)
            .moves_data()
            .with(Traits::FLOAT16_SAFE)
            .with_role(1.., InputRole::Length)
            .on_strings(strings::moving)
            .ambiguous_axes(ambiguous_axes),
        Operator::define(schemas::EXPAND, expand_rule, |_| Kernel::dense(expand))
            .moves_data()
            .with(Traits::FLOAT16_SAFE)
            .with_role(1.., InputRole::Length)
            .on_strings(strings::moving),
        Operator::define(schemas::TILE, tile_rule, |_| Kernel::dense(tile))
            .since(6)
            .moves_data()
            .with(Traits::FLOAT16_SAFE)
            .on_strings(strings::moving),
    ]
}

mod schemas {
    pub const SLICE: &str = "Slice 1 10 11 13;
        ..10 (data: T) -> (output: T);
        10.. (data: T, starts: Tind, ends: Tind, axes?: Tind, steps?: Tind) -> (output: T);
        ..10 <axes?: ints, ends: ints, starts: ints>;
        T: basic; Tind: i32 i64; 13.. T: bf16";
    pub const EXPAND: &str = "Expand 8 13; (input: T, shape: i64) -> (output: T); T: basic; 13.. T: bf16";
    pub const TILE: &str = "Tile 1 6 13;
        ..6 (input: T, tiles: T, axis: T) -> (output: T);
        6.. (input: T, repeats: i64) -> (output: T);
        T: floats; 6.. T: signed unsigned bool string c64 c128; 13.. T: bf16";
}

/// No axis is this long, so an index beyond it lies past either end.
const FAR: i64 = 1 << 62;

/// An index into an axis of `size`, counted from its start and held within `low..=high`.
fn clamped(index: &Dim, size: &Dim, low: i64, high: &Dim) -> Dim {
    let low = Dim::Known(low);
    let index = match index {
        Dim::Known(FAR..) => return high.clone(),
        &Dim::Known(index) if index <= -FAR => low.clone(),
        _ if at_least(index, &Dim::Known(0)) => index.clone(),
        _ if at_least(&Dim::Known(-1), index) => size + index,
        _ => return Dim::Unknown,
    };
    match (at_least(&index, &low), at_least(&low, &index)) {
        _ if at_least(&index, high) || !at_least(high, &low) && high.known().is_some() => high.clone(),
        (true, _) if at_least(high, &index) => index,
        (_, true) if at_least(high, &low) => low,
        _ => Dim::Unknown,
    }
}

fn first_index(start: &Dim, size: &Dim, step: i64) -> Dim {
    clamped(start, size, 0, &(size - i64::from(step < 0)))
}

/// By ONNX's definition, a backward slice to such an end is empty. onnxruntime continues to the first element.
fn is_open_end(end: &Dim) -> bool {
    end.known().is_some_and(|end| end == i64::MAX || end == i64::from(i32::MAX))
}

/// The axes that are read backwards to an open end, or from before their start, where NumPy too gives nothing.
fn ambiguous_axes(call: &Call<'_>) -> Result<Shape> {
    let Some(steps) = call.list(4)?.fixed().filter(|steps| steps.iter().any(|&step| step < 0)) else {
        return Ok(Shape::new());
    };
    let dims = call.dims(0)?;
    let starts = call.list(1)?.required("starts")?;
    let ends = call.list(2)?.required("ends")?;
    let axes = sliced_axes(&call.list(3)?.fixed().ok_or(crate::Error::Unranked)?, starts.len(), dims.len())?;
    let is_ambiguous = |index: usize| {
        let starts_before = (&starts[index] + &dims[axes[index]]).known().is_some_and(|first| first < 0);
        steps[index] < 0 && (is_open_end(&ends[index]) || starts_before)
    };
    Ok((0..axes.len()).filter(|&index| is_ambiguous(index)).map(|index| axes[index]).collect())
}

fn sliced_size(start: &Dim, end: &Dim, step: i64, size: &Dim) -> Dim {
    let back = i64::from(step < 0);
    let end = if step < 0 && is_open_end(end) { &Dim::Known(-FAR) } else { end };
    match start {
        // A size is never negative, whatever its polynomial looks like.
        Dim::Known(0) if step == 1 && (end.same(size) || matches!(end, Dim::Known(FAR..))) => size.clone(),
        Dim::Known(-1) if step == -1 && end.known().is_some_and(|end| end <= -FAR) => size.clone(),
        _ => match steps_between(&first_index(start, size, step), &clamped(end, size, -back, &(size - back)), step) {
            Dim::Unknown => Dim::function("slice", &[size.clone(), start.clone(), end.clone(), step.into()]),
            count => count,
        },
    }
}

/// The axes that `count` starts apply to.
fn sliced_axes(axes: &[i64], count: usize, rank: usize) -> Result<Shape> {
    ensure!(axes.is_empty() || axes.len() == count, "it has {count} starts, but {} axes", axes.len());
    if axes.is_empty() { axis_indices(&(0..count as i64).collect::<Ints>(), rank) } else { axis_indices(axes, rank) }
}

/// Reads a slice of `sizes` out of `shape`. No steps means steps of 1.
fn slice_layout(shape: &[usize], sizes: &[usize], starts: &[i64], axes: &[usize], steps: &[i64]) -> StridedLayout<1> {
    let strides = strides(shape);
    let mut origin = 0;
    let mut walked: SmallVec<[_; 6]> = sizes.iter().zip(&strides).map(|(&size, &by)| (size, [by as isize])).collect();
    for (index, (&axis, &start)) in axes.iter().zip(starts).enumerate() {
        let step = steps.get(index).copied().unwrap_or(1);
        let first = first_index(&start.into(), &shape[axis].into(), step).known().unwrap_or(0);
        origin += first as isize * strides[axis] as isize;
        // A step that overflows leaves at most one element, and so is never taken.
        walked[axis].1 = [(strides[axis] as isize).wrapping_mul(step as isize)];
    }
    StridedLayout::new(walked, [origin])
}

fn slice_rule(call: &Call<'_>) -> Result<Facts> {
    let x = call.input(0);
    let mut dims = Dims::from(call.dims(0)?);
    let starts = call.list_input_or_attribute("starts", 1, 10)?;
    let ends = call.list_input_or_attribute("ends", 2, 10)?;
    let axes = call.list_input_or_attribute("axes", 3, 10)?.fixed();
    let steps = call.list(4)?.fixed();
    let (Some(axes), false) = (axes, matches!(starts, List::Unknown) || matches!(ends, List::Unknown)) else {
        return one(of_rank(x.dtype(), dims.len()));
    };
    let starts = starts.required("starts")?;
    let ends = ends.required("ends")?;
    let axes = sliced_axes(&axes, starts.len(), dims.len())?;
    let steps_fit = steps.as_ref().is_none_or(|steps| steps.is_empty() || steps.len() == starts.len());
    ensure!(ends.len() == starts.len() && steps_fit, "its starts, ends and steps must be equally many");
    for (index, &axis) in axes.iter().enumerate() {
        let step = steps.as_ref().map(|steps| steps.get(index).copied().unwrap_or(1));
        ensure!(step != Some(0), "its step along axis {axis} is zero");
        dims[axis] = step.map_or(Dim::Unknown, |step| sliced_size(&starts[index], &ends[index], step, &dims[axis]));
    }
    one(propagate_values(Fact::tensor(x.dtype(), dims), |sizes| {
        let elements = x.elements()?;
        let starts = List::Given(starts).fixed()?;
        Some(slice_layout(&x.shape()?, sizes, &starts, &axes, &steps?).gather(&elements, sizes.iter().product()))
    }))
}

fn slice(call: &Call<'_>) -> Result<Kernel> {
    let attribute = |name| Ok::<_, crate::Error>(Ints::from(call.ints(name)?.unwrap_or_default()));
    let starts = attribute("starts")?;
    let axes = attribute("axes")?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let out = &mut outputs[0];
        let list = |index| inputs.optional(index).map(read::<i64>).transpose();
        let given = (list(1)?, list(3)?, list(4)?);
        let starts = given.0.as_deref().unwrap_or(&starts);
        let axes = sliced_axes(given.1.as_deref().unwrap_or(&axes), starts.len(), x.shape.len())?;
        slice_layout(x.shape, out.shape, starts, &axes, given.2.as_deref().unwrap_or_default())
            .copy(x, out.bytes, threads)
    })
}

fn expand_rule(call: &Call<'_>) -> Result<Facts> {
    let x = call.input(0);
    let sizes = call.list(1)?.required("a shape")?;
    check_sizes(&sizes)?;
    one(propagate_values(Fact::tensor(x.dtype(), broadcast_dims(call.dims(0)?, &sizes)?), |shape| {
        broadcast_elements(x, shape)
    }))
}

fn expand(inputs: Inputs<'_>, outputs: &mut [Output<'_>], threads: &dyn Threads) -> Result<()> {
    let x = inputs.get(0)?;
    StridedLayout::broadcast([x.shape], outputs[0].shape).copy(x, outputs[0].bytes, threads)
}

fn tile_rule(call: &Call<'_>) -> Result<Facts> {
    let dims = call.dims(0)?;
    let List::Given(repeats) = call.list(1)? else { return one(of_rank(call.dtype(0), dims.len())) };
    ensure!(repeats.len() == dims.len(), "its repeats {repeats:?} do not fit shape {dims:?}");
    check_sizes(&repeats)?;
    one(Fact::tensor(call.dtype(0), dims.iter().zip(&repeats).map(|(size, times)| size * times)))
}

fn tile(inputs: Inputs<'_>, outputs: &mut [Output<'_>], threads: &dyn Threads) -> Result<()> {
    let x = inputs.get(0)?;
    let out = &mut outputs[0];
    let axes = x.shape.iter().zip(strides(x.shape)).zip(out.shape);
    let axes = axes.flat_map(|((&size, stride), &tiled)| [(tiled / size, [0]), (size, [stride as isize])]);
    StridedLayout::new(axes, [0]).copy(x, out.bytes, threads)
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        9 Slice<starts=[1], ends=[1000], axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,2]{-2,3,5,-6}
        13 Slice: i64[2,3]{1,2,3,4,5,6}; i64[2]{-1,9}; i64[2]{-9223372036854775808,0}; _; i64[2]{-1}
           -> i64[2,2]{6,5,3,2}
        13 Slice: f32[3]{1,2,3}; i32[1]{1}; i32[1]{2147483647}; _; i32[1]{-1} -> f32[2]{2,1}
        13 Slice: f32[2,3]{1,-2,3,4,5,-6}; i32[1]{2}; i32[1]{1} -> f32[0,3]{}
        13 Slice: f32[2,3]{1,-2,3,4,5,-6}; i64[1]{0}; i64[1]{9223372036854775807}; i64[1]{0};
           i64[1]{9223372036854775807} -> f32[1,3]{1,-2,3}
        13 Slice: f32[2,3]{1,-2,3,4,5,-6}; i64[1]{0}; i64[1]{1}; _; i64[1]{0} -> error: is zero
        13 Expand: i64[2,1]{1,2}; i64[3]{2,1,2} -> i64[2,2,2]{1,1,2,2,1,1,2,2}
        13 Tile: f32[2,1]{1,2}; i64[2]{2,3} -> f32[4,3]{1,1,1,2,2,2,1,1,1,2,2,2}
        "#,
    );
}
