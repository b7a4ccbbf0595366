//! Interpolating integers. ONNX does not say how results are rounded, so this follows onnxruntime's arithmetic.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};
use tensorcell_ir::{DType, Element};

use super::each_axis;
use super::sampling::{Axis, Sampling, Taps};
use crate::framework::memory::{Scratch, scratch};
use crate::kernels::number::unsupported;
use crate::kernels::simd::{typed, typed_mut};
use crate::kernels::sort::sort_short_by_key;
use crate::{Output, Result, Threads, View};

/// Channels-last bytes are interpolated at coordinates that are multiples of this.
const COORDINATE_STEP: f32 = 1.0 / 1024.0;
/// Bytes are filtered with weights that are multiples of this.
const WEIGHT_STEP: f64 = 1.0 / (1 << 22) as f64;

trait Integer: Element + Into<f64> {
    /// Rounds towards zero, and saturates.
    fn truncate(value: f64) -> Self;
}

macro_rules! integers {
    ($($T:ty)*) => {$(
        impl Integer for $T {
            fn truncate(value: f64) -> Self {
                value as Self
            }
        }
    )*};
}

integers!(u8 i8 i32);

pub(super) fn resize(
    sampling: Sampling,
    x: View<'_>,
    axes: &[Axis],
    out: &mut Output<'_>,
    threads: &dyn Threads,
) -> Result<()> {
    match x.dtype {
        DType::U8 => resize_as::<u8>(sampling, x, axes, out, threads),
        DType::I8 => resize_as::<i8>(sampling, x, axes, out, threads),
        DType::I32 => resize_as::<i32>(sampling, x, axes, out, threads),
        dtype => Err(unsupported(dtype)),
    }
}

fn resize_as<T: Integer>(
    sampling: Sampling,
    x: View<'_>,
    axes: &[Axis],
    out: &mut Output<'_>,
    threads: &dyn Threads,
) -> Result<()> {
    if sampling.is_plain_linear() {
        let spatial = spatial_axes(x.shape.len(), axes);
        if spatial.len() <= 3 {
            return interpolate::<T>(sampling, x, axes, spatial, out, threads);
        }
    }
    // Each axis rounds its results, so the order matters.
    let mut axes = SmallVec::<[Axis; 4]>::from_slice(axes);
    sort_short_by_key(&mut axes, |axis| std::cmp::Reverse(axis.number));
    each_axis(x, &axes, out.bytes, &|axis, x, inner, out| {
        filter::<T>(sampling, axis, typed(x), inner, typed_mut(out), threads)
    })
}

/// The axes of the image or volume, which include those that change.
fn spatial_axes(rank: usize, changed: &[Axis]) -> Range<usize> {
    let first = changed.iter().map(|axis| axis.number).min().unwrap_or(0);
    let end = changed.iter().map(|axis| axis.number + 1).max().unwrap_or(0);
    match rank {
        ..=3 => 0..rank,
        4 | 5 if first >= 2 => 2..rank,
        4 if first == 1 && end <= 3 => 1..3,
        _ => first..end,
    }
}

/// The two neighbours of a position along one axis: their offsets in the input, and their weights.
type Neighbours = ([usize; 2], [f32; 2]);

/// Sums over the corners of the cell around each result, and truncates that.
fn interpolate<T: Integer>(
    sampling: Sampling,
    x: View<'_>,
    changed: &[Axis],
    spatial: Range<usize>,
    out: &mut Output<'_>,
    threads: &dyn Threads,
) -> Result<()> {
    let is_fixed_point = size_of::<T>() == 1 && x.shape.len() == 4 && spatial == (1..3);
    let sizes = &out.shape[spatial.clone()];
    let channels: usize = x.shape[spatial.end..].iter().product();
    let image: usize = x.shape[spatial.start..].iter().product();
    let mut tables = SmallVec::<[(Scratch<usize>, Scratch<f32>); 3]>::new();
    for number in spatial {
        let axis = changed.iter().find(|axis| axis.number == number);
        let stride: usize = x.shape[number + 1..].iter().product();
        let mut offsets = scratch::<usize>(&[out.shape[number], 2])?;
        let mut weights = scratch::<f32>(&[out.shape[number], 2])?;
        for (place, entry) in offsets.as_chunks_mut().0.iter_mut().zip(weights.as_chunks_mut().0).enumerate() {
            let source = axis.map_or(place as f32, |&axis| sampling.source(axis, place));
            let source = if is_fixed_point { (source / COORDINATE_STEP).floor() * COORDINATE_STEP } else { source };
            (*entry.0, *entry.1) = neighbours(source, x.shape[number], stride);
        }
        tables.push((offsets, weights));
    }
    let x = x.values::<T>()?;
    threads.rows(typed_mut::<T>(out.bytes), channels, 16 * channels, |first, out| {
        for (mut rest, out) in (first..).zip(out.chunks_exact_mut(channels)) {
            let mut corners: SmallVec<[(usize, f32); 8]> = smallvec![(0, 1.0)];
            for ((offsets, weights), size) in tables.iter().zip(sizes).rev() {
                let entry = 2 * (rest % size);
                rest /= size;
                for corner in 0..corners.len() {
                    let (offset, weight) = corners[corner];
                    corners[corner] = (offset + offsets[entry], weight * weights[entry]);
                    corners.push((offset + offsets[entry + 1], weight * weights[entry + 1]));
                }
            }
            for (start, out) in (rest * image..).zip(out) {
                let terms = corners.iter().map(|&(offset, weight)| (x[start + offset].into(), weight));
                *out = T::truncate(if is_fixed_point {
                    terms.map(|(x, weight): (f64, f32)| x * f64::from(weight)).sum()
                } else {
                    terms.map(|(x, weight): (f64, f32)| x as f32 * weight).sum::<f32>().into()
                });
            }
        }
        Ok(())
    })
}

fn neighbours(source: f32, size: usize, stride: usize) -> Neighbours {
    let source = source.clamp(0.0, (size - 1) as f32);
    let below = (source as usize).min(size - 1);
    let above = (below + 1).min(size - 1);
    let weights = if below == above { [0.5; 2] } else { [above as f32 - source, source - below as f32] };
    ([below * stride, above * stride], weights)
}

/// Makes each row of `inner` elements a weighted sum of its neighbours, rounded to the nearest integer.
fn filter<T: Integer>(
    sampling: Sampling,
    axis: Axis,
    x: &[T],
    inner: usize,
    out: &mut [T],
    threads: &dyn Threads,
) -> Result<()> {
    let Taps { count, rows, mut weights } = sampling.taps::<f64>(axis, inner)?;
    let is_byte = size_of::<T>() == 1;
    if is_byte {
        weights.iter_mut().for_each(|weight| *weight = (*weight / WEIGHT_STEP).round() * WEIGHT_STEP);
    }
    threads.rows(out, inner, 4 * inner * count, |first, out| {
        for (number, out) in (first..).zip(out.chunks_exact_mut(inner)) {
            let taps = number % axis.to * count..(number % axis.to + 1) * count;
            for (start, out) in (number / axis.to * axis.from * inner..).zip(out) {
                let sum: f64 = taps.clone().map(|tap| x[start + rows[tap]].into() * weights[tap]).sum();
                *out = T::truncate(if is_byte { (sum + 0.5).floor() } else { sum.round() });
            }
        }
        Ok(())
    })
}
