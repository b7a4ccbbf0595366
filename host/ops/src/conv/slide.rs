//! Windows in which each channel stays by itself: pools and depthwise convolution.

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, SimdOp};
use smallvec::{SmallVec, smallvec};

use super::window::Axis;
use crate::gemm::Epilogue;
use crate::{Result, Threads, View};

/// The channels that one vector holds.
#[derive(Clone, Copy)]
pub(super) struct Lanes<O> {
    ops: O,
    first: usize,
    /// `None` when the vector is full.
    count: Option<usize>,
}

impl<O: NumOps<f32>> Lanes<O> {
    /// Reads these channels from a slice that starts at channel 0.
    #[inline(always)]
    fn load(self, from: &[f32]) -> O::Simd {
        match self.count {
            Some(count) => self.ops.load_pad(&from[self.first..self.first + count]).0,
            None => self.ops.load(&from[self.first..]),
        }
    }

    #[inline(always)]
    fn store(self, x: O::Simd, to: &mut [f32]) {
        let Some(count) = self.count else { return self.ops.store(x, &mut to[self.first..]) };
        let to = &mut to[self.first..self.first + count];
        // SAFETY: the mask covers the length of the slice.
        unsafe { self.ops.store_ptr_mask(x, to.as_mut_ptr(), self.ops.first_n_mask(count)) };
    }
}

/// A pixel of the result.
#[derive(Clone, Copy)]
pub(super) struct Pixel {
    offset: usize,
    /// How many of its window's elements lie in the image.
    inside: usize,
    /// How many lie in the image or its padding.
    padded: usize,
}

/// How the elements under a window become one.
pub(super) trait Reduction: Copy + Sync {
    const START: f32;

    /// Takes in `x`, which lies under the weights at this offset.
    fn step<O: NumOps<f32>>(self, lanes: Lanes<O>, sum: O::Simd, x: O::Simd, weights: usize) -> O::Simd;

    #[inline(always)]
    fn finish<O: FloatOps<f32>>(self, _: Lanes<O>, sum: O::Simd, _: Pixel) -> O::Simd {
        sum
    }

    fn finish_line(self, _: &mut [f32]) {}
}

#[derive(Clone, Copy)]
pub(super) struct Max;

impl Reduction for Max {
    const START: f32 = f32::NEG_INFINITY;

    /// NaN is passed over, on every instruction set.
    #[inline(always)]
    fn step<O: NumOps<f32>>(self, Lanes { ops, .. }: Lanes<O>, max: O::Simd, x: O::Simd, _: usize) -> O::Simd {
        ops.select(x, max, ops.gt(x, max))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Average {
    pub counts_padding: bool,
}

impl Reduction for Average {
    const START: f32 = 0.0;

    #[inline(always)]
    fn step<O: NumOps<f32>>(self, lanes: Lanes<O>, sum: O::Simd, x: O::Simd, _: usize) -> O::Simd {
        lanes.ops.add(sum, x)
    }

    #[inline(always)]
    fn finish<O: FloatOps<f32>>(self, Lanes { ops, .. }: Lanes<O>, sum: O::Simd, pixel: Pixel) -> O::Simd {
        ops.div(sum, ops.splat(if self.counts_padding { pixel.padded } else { pixel.inside } as f32))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Depthwise<'a> {
    /// `[taps, channels]`.
    pub weights: &'a [f32],
    pub epilogue: Epilogue<'a>,
}

impl Reduction for Depthwise<'_> {
    const START: f32 = 0.0;

    #[inline(always)]
    fn step<O: NumOps<f32>>(self, lanes: Lanes<O>, sum: O::Simd, x: O::Simd, weights: usize) -> O::Simd {
        lanes.ops.mul_add(x, lanes.load(&self.weights[weights..]), sum)
    }

    #[inline(always)]
    fn finish<O: FloatOps<f32>>(self, lanes: Lanes<O>, mut sum: O::Simd, pixel: Pixel) -> O::Simd {
        if let Some(bias) = self.epilogue.bias {
            sum = lanes.ops.add(sum, lanes.load(bias));
        }
        if let Some(residual) = self.epilogue.residual {
            sum = lanes.ops.add(sum, lanes.load(&residual[pixel.offset..]));
        }
        sum
    }

    fn finish_line(self, line: &mut [f32]) {
        self.epilogue.activation.apply(line);
    }
}

/// Slides a window over channels-last images.
pub(super) fn slide(
    x: View<'_>,
    axes: &[Axis],
    reduction: impl Reduction,
    out: &mut [f32],
    threads: &dyn Threads,
) -> Result<()> {
    let (channels, x) = (x.shape[x.shape.len() - 1], x.values::<f32>()?);
    let (&last, outer) = axes.split_last().expect("an image has a spatial axis");
    let width = last.output * channels;
    let cost = axes.iter().fold(width, |cost, axis| cost.saturating_mul(axis.kernel.min(axis.input))) / 2;
    threads.rows(out, width, cost, |first, lines| {
        for (number, line) in (first..).zip(lines.chunks_exact_mut(width)) {
            // The lines of the image under this line's windows, each with the offset of its weights.
            let mut sources: SmallVec<[(usize, usize); 16]> = smallvec![(0, 0)];
            let (mut index, mut padded, mut step, mut weight_step) =
                (number, 1usize, last.input * channels, last.kernel * channels);
            for axis in outer.iter().rev() {
                let position = index % axis.output;
                let shifted = |tap| {
                    sources
                        .iter()
                        .map(move |(at, weight)| (at + axis.source(position, tap) * step, weight + tap * weight_step))
                };
                sources = axis.taps(position).flat_map(shifted).collect();
                padded = padded.saturating_mul(axis.taps_within(position, 0..axis.padded()).len());
                (index, step, weight_step) =
                    (index / axis.output, step * axis.input, weight_step.saturating_mul(axis.kernel));
            }
            let (x, offset) = (&x[index * step..], number * width);
            Line { x, sources: &sources, axis: last, channels, padded, offset, reduction, out: line }.dispatch();
            reduction.finish_line(line);
        }
        Ok(())
    })
}

struct Line<'a, R> {
    x: &'a [f32],
    sources: &'a [(usize, usize)],
    axis: Axis,
    channels: usize,
    padded: usize,
    offset: usize,
    reduction: R,
    out: &'a mut [f32],
}

impl<R: Reduction> SimdOp for Line<'_, R> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(mut self, isa: I) {
        let (ops, channels) = (isa.f32(), self.channels);
        for position in 0..self.axis.output {
            let mut channel = 0;
            while channel < channels {
                channel += match (channels - channel) / ops.len() {
                    4.. => self.channels::<_, 4>(ops, position, channel, 4 * ops.len()),
                    2.. => self.channels::<_, 2>(ops, position, channel, 2 * ops.len()),
                    _ => self.channels::<_, 1>(ops, position, channel, ops.len().min(channels - channel)),
                };
            }
        }
    }
}

impl<R: Reduction> Line<'_, R> {
    /// Computes `count` channels of one pixel in `N` vectors, which are full unless `N` is 1.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
    fn channels<O: FloatOps<f32>, const N: usize>(
        &mut self,
        ops: O,
        position: usize,
        first: usize,
        count: usize,
    ) -> usize {
        let Self { x, sources, axis, channels, reduction, .. } = *self;
        let taps = axis.taps(position);
        let lanes = |vector: usize| Lanes { ops, first: first + vector * ops.len(), count: (N == 1).then_some(count) };
        let mut sums = [ops.splat(R::START); N];
        for &(line, weights) in sources {
            for tap in taps.clone() {
                let pixel = &x[line + axis.source(position, tap) * channels..];
                for v in 0..N {
                    sums[v] = reduction.step(lanes(v), sums[v], lanes(v).load(pixel), weights + tap * channels);
                }
            }
        }
        let padded = self.padded.saturating_mul(axis.taps_within(position, 0..axis.padded()).len());
        let pixel = Pixel { offset: self.offset + position * channels, inside: sources.len() * taps.len(), padded };
        for v in 0..N {
            lanes(v).store(reduction.finish(lanes(v), sums[v], pixel), &mut self.out[position * channels..]);
        }
        count
    }
}
