//! The second half of a transposed convolution: each output pixel sums the partial results that contribute to it.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use smallvec::{SmallVec, smallvec};

use super::depthwise::Lanes;
use super::window::Axis;
use crate::framework::memory::scratch;
use crate::{Result, Threads};

/// The offsets of a partial result and of its weights.
type Offsets = [usize; 2];

/// Writes one group's channels of the result.
#[derive(Clone, Copy)]
pub(super) struct Gather<'a> {
    /// `[pixels, taps, filters]`, or with weights `[pixels, filters]`.
    pub parts: &'a [f32],
    /// `[taps, filters]`, if the parts are yet to be multiplied.
    pub weights: Option<&'a [f32]>,
    pub axes: &'a [Axis],
    pub bias: Option<&'a [f32]>,
    pub first: usize,
    pub filters: usize,
}

impl Gather<'_> {
    pub fn run(&self, out: &mut [f32], channels: usize, threads: &dyn Threads) -> Result<()> {
        let Self { axes, filters, .. } = *self;
        let (last, outer) = axes.split_last().expect("an image has a spatial axis");
        let taps = if self.weights.is_some() { 1 } else { axes.iter().map(|axis| axis.kernel).product() };
        // The last axis has the same shifts on every line.
        let mut ends = scratch::<usize>(&[last.input + 1])?;
        let mut all = scratch(&[last.output, last.kernel])?;
        ends[0] = 0;
        for at in 0..last.input {
            ends[at + 1] = ends[at];
            for shift in self.shifts(*last, at, (taps * filters, filters)) {
                all[ends[at + 1]] = shift;
                ends[at + 1] += 1;
            }
        }
        let ends = &ends[..];
        let shifts = &all[..];
        threads.rows(out, channels, 4 * filters + 16, |start, mut pixels| {
            let mut line = start / last.input;
            let mut from = start % last.input;
            while !pixels.is_empty() {
                let mut sources: SmallVec<[Offsets; 64]> = smallvec![[0, 0]];
                let mut index = line;
                let mut steps = (taps * filters * last.output, filters * last.kernel);
                for &axis in outer.iter().rev() {
                    let shifted = |[part, tap]: Offsets| sources.iter().map(move |at| [at[0] + part, at[1] + tap]);
                    sources = self.shifts(axis, index % axis.input, steps).flat_map(shifted).collect();
                    index /= axis.input;
                    steps = (steps.0 * axis.output, steps.1 * axis.kernel);
                }
                let (out, rest) = pixels.split_at_mut(pixels.len().min((last.input - from) * channels));
                let ends = &ends[from..=from + out.len() / channels];
                Line { gather: self, sources: &sources, shifts, ends, channels, out }.dispatch();
                pixels = rest;
                line += 1;
                from = 0;
            }
            Ok(())
        })
    }

    /// The contributions to index `at` of an axis, whose pixels and taps have these strides.
    fn shifts(&self, axis: Axis, at: usize, (pixel_step, tap_step): (usize, usize)) -> impl Iterator<Item = Offsets> {
        let at = at + axis.before;
        let reach = (axis.kernel - 1) * axis.dilation;
        let positions = at.saturating_sub(reach).div_ceil(axis.stride)..(at / axis.stride + 1).min(axis.output);
        positions.filter_map(move |position| {
            let gap = at - position * axis.stride;
            let tap = if axis.dilation == 1 { gap } else { gap / axis.dilation };
            let pixel = position * pixel_step;
            let weight = tap * tap_step;
            (tap * axis.dilation == gap)
                .then_some([if self.weights.is_some() { pixel } else { pixel + weight }, weight])
        })
    }
}

/// A part of a line of the result. A pixel sums the parts at each of `sources` plus each of its own `shifts`.
struct Line<'a> {
    gather: &'a Gather<'a>,
    sources: &'a [Offsets],
    shifts: &'a [Offsets],
    /// Where each pixel's shifts start, and the next one's.
    ends: &'a [usize],
    channels: usize,
    out: &'a mut [f32],
}

impl SimdOp for Line<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let &Gather { parts, weights, bias, first, filters, .. } = self.gather;
        let ops = isa.f32();
        let Self { sources, shifts, ends, channels, out, .. } = self;
        let holds = |side: usize, values: &[f32]| {
            let furthest = |offsets: &[Offsets]| offsets.iter().map(|offsets| offsets[side]).max();
            let reach = furthest(sources).zip(furthest(&shifts[ends[0]..ends[ends.len() - 1]]));
            reach.is_none_or(|(source, shift)| source + shift + filters <= values.len())
        };
        assert!(holds(0, parts) && weights.is_none_or(|weights| holds(1, weights)));
        for vector in 0..filters.div_ceil(ops.len()) {
            let lanes = Lanes::part(ops, vector * ops.len(), filters);
            let mut start = ops.zero();
            if let Some(bias) = bias {
                start = lanes.load(&bias[first..]);
            }
            for (pixel, ends) in out.chunks_exact_mut(channels).zip(ends.windows(2)) {
                let mut sum = start;
                for shift in &shifts[ends[0]..ends[1]] {
                    for source in sources {
                        // SAFETY: the furthest parts and weights were checked above.
                        sum = unsafe {
                            let part = lanes.read(parts.as_ptr().add(source[0] + shift[0]));
                            match weights {
                                Some(all) => ops.mul_add(part, lanes.read(all.as_ptr().add(source[1] + shift[1])), sum),
                                None => ops.add(sum, part),
                            }
                        };
                    }
                }
                lanes.store(sum, &mut pixel[first..]);
            }
        }
    }
}
