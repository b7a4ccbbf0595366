//! Channels-first pools, one axis after the other, with vectors along the rows of the image.

use super::planar::Pool;
use super::window::Axis;
use crate::framework::memory::scratch;
use crate::kernels::simd::vectorized;
use crate::{Result, Threads};

/// Whether rows are long enough to fill vectors, and each window fits the image.
pub(super) fn is_applicable(axes: &[Axis]) -> bool {
    axes.last().is_some_and(|last| last.output >= 12) && axes.iter().all(|axis| axis.kernel <= axis.input)
}

/// Average pooling, or else max pooling, which ignores NaN.
pub(super) fn pool(x: &[f32], axes: &[Axis], pool: Pool, out: &mut [f32], threads: &dyn Threads) -> Result<()> {
    let volume = |size: fn(&Axis) -> usize| axes.iter().map(size).fold(1, usize::saturating_mul);
    let plane = volume(|axis| axis.input);
    let pooled = volume(|axis| axis.output);
    let room = if axes.len() > 1 { volume(|axis| axis.input.max(axis.output)) } else { 0 };
    threads.rows(out, pooled, 2 * plane, |first, out| {
        let mut space = scratch::<f32>(&[2, room])?;
        let (mut last, mut next) = space.split_at_mut(room);
        for (x, out) in x[first * plane..].chunks_exact(plane).zip(out.chunks_exact_mut(pooled)) {
            let mut len = plane;
            let mut inner = plane;
            for (number, axis) in axes.iter().enumerate() {
                let from = if number == 0 { x } else { &last[..len] };
                len = len / axis.input * axis.output;
                inner /= axis.input;
                let to = if number + 1 == axes.len() { &mut *out } else { &mut next[..len] };
                match pool {
                    Pool::Average { counts_padding } => {
                        vectorized!(f32, along(from, axis, inner, to, 0.0, |sum, x| sum + x));
                        divide(to, axis, inner, counts_padding);
                    }
                    _ => {
                        vectorized!(f32, along(from, axis, inner, to, f32::MIN, |max, x| if x > max { x } else { max }))
                    }
                }
                (last, next) = (next, last);
            }
        }
        Ok(())
    })
}

/// Pools the middle axis of `[_, axis.input, inner]`.
#[inline(always)]
fn along(x: &[f32], axis: &Axis, inner: usize, out: &mut [f32], start: f32, combine: impl Fn(f32, f32) -> f32 + Copy) {
    #[inline(always)]
    fn take(out: &mut [f32], x: &[f32], stride: usize, combine: impl Fn(f32, f32) -> f32) {
        let x = &x[..(out.len() - 1) * stride + 1];
        for (index, out) in out.iter_mut().enumerate() {
            // SAFETY: `x` was just sliced to hold the last of these offsets. A bounds check would prevent
            // vectorisation.
            *out = combine(*out, unsafe { *x.get_unchecked(index * stride) });
        }
    }
    out.fill(start);
    for tap in 0..axis.kernel {
        // The positions at which this tap lies inside the input.
        let position = |bound: usize| bound.saturating_sub(tap * axis.dilation).div_ceil(axis.stride).min(axis.output);
        let first = position(axis.before);
        let end = position(axis.before + axis.input);
        if first >= end {
            continue;
        }
        for (x, out) in x.chunks_exact(axis.input * inner).zip(out.chunks_exact_mut(axis.output * inner)) {
            let x = &x[axis.source(first, tap) * inner..];
            let out = &mut out[first * inner..end * inner];
            match (inner, axis.stride) {
                (_, 1) => take(out, x, 1, combine),
                (1, 2) => take(out, x, 2, combine),
                (1, 3) => take(out, x, 3, combine),
                (1, stride) => take(out, x, stride, combine),
                (_, stride) => {
                    for (out, x) in out.chunks_exact_mut(inner).zip(x.chunks(inner.saturating_mul(stride))) {
                        take(out, x, 1, combine);
                    }
                }
            }
        }
    }
}

/// Turns sums along an axis into averages.
fn divide(sums: &mut [f32], axis: &Axis, inner: usize, counts_padding: bool) {
    let counted = if counts_padding { 0..axis.padded() } else { axis.before..axis.before + axis.input };
    let count = |position: usize| axis.taps_within(position, counted.clone()).len();
    // Only windows at the two ends are cut short.
    let first = (0..axis.output).find(|&position| count(position) == axis.kernel).unwrap_or(axis.output);
    let end = (first..axis.output).rfind(|&position| count(position) == axis.kernel).map_or(first, |last| last + 1);
    vectorized!(f32, {
        for sums in sums.chunks_exact_mut(axis.output * inner) {
            sums[first * inner..end * inner].iter_mut().for_each(|sum| *sum /= axis.kernel as f32);
            for position in (0..first).chain(end..axis.output) {
                let count = count(position).max(1) as f32;
                sums[position * inner..][..inner].iter_mut().for_each(|sum| *sum /= count);
            }
        }
    });
}
