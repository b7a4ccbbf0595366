//! Sliding windows that treat each channel independently: pooling and depthwise convolution.

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, Simd, SimdOp};
use smallvec::{SmallVec, smallvec};

use super::window::Axis;
use crate::kernels::gemm::Epilogue;
use crate::{Result, Threads, View};

/// The channels that one vector holds.
#[derive(Clone, Copy)]
pub(super) struct Lanes<O: NumOps<f32>> {
    ops: O,
    first: usize,
    count: usize,
    /// `None` when the vector is full. It is made once, as that takes a loop.
    mask: Option<<O::Simd as Simd>::Mask>,
}

impl<O: NumOps<f32>> Lanes<O> {
    #[inline(always)]
    fn full(ops: O, first: usize) -> Self {
        Self { ops, first, count: ops.len(), mask: None }
    }

    /// The channels from `first` on, as far as one vector holds them.
    #[inline(always)]
    pub fn part(ops: O, first: usize, channels: usize) -> Self {
        let count = ops.len().min(channels - first);
        Self { ops, first, count, mask: Some(ops.first_n_mask(count)) }
    }

    /// Reads these channels from a slice that starts at channel 0.
    #[inline(always)]
    pub fn load(self, from: &[f32]) -> O::Simd {
        // SAFETY: the slice is sliced to hold them.
        unsafe { self.read(from[..self.first + self.count].as_ptr()) }
    }

    /// # Safety
    /// `from` must be channel 0 of a pixel that has these channels.
    #[inline(always)]
    pub unsafe fn read(self, from: *const f32) -> O::Simd {
        // SAFETY: the mask keeps to the channels.
        unsafe {
            match self.mask {
                Some(mask) => self.ops.load_ptr_mask(from.add(self.first), mask),
                None => self.ops.load_ptr(from.add(self.first)),
            }
        }
    }

    #[inline(always)]
    pub fn store(self, x: O::Simd, to: &mut [f32]) {
        let to = &mut to[self.first..self.first + self.count];
        let Some(mask) = self.mask else { return self.ops.store(x, to) };
        // SAFETY: the mask covers the length of the slice.
        unsafe { self.ops.store_ptr_mask(x, to.as_mut_ptr(), mask) };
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

/// How the elements under a window are reduced.
pub(super) trait Reduction: Copy + Sync {
    const START: f32;

    /// The weights at this offset, if there are any.
    #[inline(always)]
    fn weight<O: NumOps<f32>>(self, lanes: Lanes<O>, _: usize) -> O::Simd {
        lanes.ops.zero()
    }

    /// Accumulates `x`, whose weight is `weight`.
    fn step<O: NumOps<f32>>(self, ops: O, sum: O::Simd, x: O::Simd, weight: O::Simd) -> O::Simd;

    #[inline(always)]
    fn finish<O: FloatOps<f32>>(self, _: Lanes<O>, sum: O::Simd, _: Pixel) -> O::Simd {
        sum
    }

    fn finish_line(self, _: &mut [f32]) {}
}

#[derive(Clone, Copy)]
pub(super) struct Max;

impl Reduction for Max {
    /// As in onnxruntime, so that a window of minus infinities, or of padding alone, has a finite maximum.
    const START: f32 = f32::MIN;

    /// NaN is ignored, on every instruction set.
    #[inline(always)]
    fn step<O: NumOps<f32>>(self, ops: O, max: O::Simd, x: O::Simd, _: O::Simd) -> O::Simd {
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
    fn step<O: NumOps<f32>>(self, ops: O, sum: O::Simd, x: O::Simd, _: O::Simd) -> O::Simd {
        ops.add(sum, x)
    }

    #[inline(always)]
    fn finish<O: FloatOps<f32>>(self, Lanes { ops, .. }: Lanes<O>, sum: O::Simd, pixel: Pixel) -> O::Simd {
        ops.div(sum, ops.splat(if self.counts_padding { pixel.padded } else { pixel.inside }.max(1) as f32))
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
    fn weight<O: NumOps<f32>>(self, lanes: Lanes<O>, offset: usize) -> O::Simd {
        lanes.load(&self.weights[offset..])
    }

    #[inline(always)]
    fn step<O: NumOps<f32>>(self, ops: O, sum: O::Simd, x: O::Simd, weight: O::Simd) -> O::Simd {
        ops.mul_add(x, weight, sum)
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
    let channels = x.shape[x.shape.len() - 1];
    let x = x.values::<f32>()?;
    let (&last, outer) = axes.split_last().expect("an image has a spatial axis");
    let width = last.output * channels;
    let cost = axes.iter().fold(width, |cost, axis| cost.saturating_mul(axis.kernel.min(axis.input))) / 2;
    threads.rows(out, width, cost, |first, lines| {
        for (number, line) in (first..).zip(lines.chunks_exact_mut(width)) {
            // The lines of the image under this line's windows, each with the offset of its weights.
            let mut sources: SmallVec<[(usize, usize); 16]> = smallvec![(0, 0)];
            let mut index = number;
            let mut padded = 1usize;
            let mut step = last.input * channels;
            let mut weight_step = last.kernel * channels;
            for axis in outer.iter().rev() {
                let position = index % axis.output;
                let shifted = |tap| {
                    sources
                        .iter()
                        .map(move |(at, weight)| (at + axis.source(position, tap) * step, weight + tap * weight_step))
                };
                sources = axis.taps(position).flat_map(shifted).collect();
                padded = padded.saturating_mul(axis.taps_within(position, 0..axis.padded()).len());
                index /= axis.output;
                step *= axis.input;
                weight_step = weight_step.saturating_mul(axis.kernel);
            }
            let x = &x[index * step..];
            let offset = number * width;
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
        let ops = isa.f32();
        let axis = self.axis;
        let mut position = 0;
        let last = Lanes::part(ops, self.channels.saturating_sub(1) / ops.len() * ops.len(), self.channels);
        while position < axis.output {
            let is_whole = |position| position < axis.output && axis.taps(position).len() == axis.kernel;
            position += if is_whole(position) && is_whole(position + PIXELS_PER_TILE - 1) {
                self.pixels::<_, PIXELS_PER_TILE>(last, position)
            } else {
                self.pixels::<_, 1>(last, position)
            };
        }
    }
}

/// Away from the edges, this many pixels share each weight and hide each other's latency.
const PIXELS_PER_TILE: usize = 4;

impl<R: Reduction> Line<'_, R> {
    /// Computes `P` pixels whose windows have the same taps inside the image. `last` is their last vector.
    #[inline(always)]
    fn pixels<O: FloatOps<f32>, const P: usize>(&mut self, last: Lanes<O>, position: usize) -> usize {
        let ops = last.ops;
        let channels = self.channels;
        let mut channel = 0;
        while channel < channels {
            channel += match (channels - channel) / ops.len() {
                4.. => self.channels::<_, P, 4>(Lanes::full(ops, channel), position),
                2.. => self.channels::<_, P, 2>(Lanes::full(ops, channel), position),
                1 => self.channels::<_, P, 1>(Lanes::full(ops, channel), position),
                0 => self.channels::<_, P, 1>(last, position),
            };
        }
        P
    }

    /// Computes `N` vectors of those pixels, from this one on, and returns how many channels that is.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
    fn channels<O: FloatOps<f32>, const P: usize, const N: usize>(&mut self, from: Lanes<O>, position: usize) -> usize {
        let Self { x, sources, axis, channels, reduction, .. } = *self;
        let ops = from.ops;
        let first = from.first;
        let count = N * from.count;
        let taps = axis.taps(position);
        let apart = axis.stride * channels;
        let lanes = |vector: usize| Lanes { first: first + vector * ops.len(), ..from };
        let mut sums = [[ops.splat(R::START); N]; P];
        for &(line, weights) in sources {
            for tap in taps.clone() {
                let pixels = &x[line + axis.source(position, tap) * channels..][..(P - 1) * apart + first + count];
                for v in 0..N {
                    let weight = reduction.weight(lanes(v), weights + tap * channels);
                    for p in 0..P {
                        // SAFETY: `pixels` was sliced to hold these channels of the last pixel.
                        let x = unsafe { lanes(v).read(pixels.as_ptr().add(p * apart)) };
                        sums[p][v] = reduction.step(ops, sums[p][v], x, weight);
                    }
                }
            }
        }
        let padded = self.padded.saturating_mul(axis.taps_within(position, 0..axis.padded()).len());
        for p in 0..P {
            let at = (position + p) * channels;
            let pixel = Pixel { offset: self.offset + at, inside: sources.len() * taps.len(), padded };
            for v in 0..N {
                lanes(v).store(reduction.finish(lanes(v), sums[p][v], pixel), &mut self.out[at..]);
            }
        }
        count
    }
}
