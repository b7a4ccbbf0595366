//! `ConvTranspose`: one product gives what each pixel adds under each tap, and the result gathers those.

use bytes::Bytes;
use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use smallvec::{SmallVec, smallvec};
use tensorcell_ir::{DType, Facts, Shape};

use super::slide::Lanes;
use super::window::{Axis, Window};
use super::{Layout, groups};
use crate::error::ensure;
use crate::gemm::{Matrix, PackedWeights, Product, Rows};
use crate::lanes::{typed, vectorized};
use crate::memory::scratch;
use crate::movement::transpose;
use crate::{Call, Kernel, Operator, Result, Serial, Slab, Threads, View};

pub(super) fn operators() -> [Operator; 2] {
    Layout::BOTH.map(|layout| {
        let name = layout.name("ConvTranspose");
        Operator::new(&name, 2..=3, move |call| rule(call, layout), move |call| kernel(call, layout))
    })
}

fn rule(call: &Call<'_>, layout: Layout) -> Result<Facts> {
    let (dtype, x, w, groups) = (call.common_dtype(0..3)?, layout.input(call)?, call.dims(1)?, groups(call)? as i64);
    ensure!(w.len() == x.spatial.len() + 2, "its weights of shape {w:?} do not have the rank of its input");
    let (channels, filters) = (x.channels, &w[1] * groups);
    let fits = !w[0].differs(channels) && w[0].known().is_none_or(|count| count > 0 && count % groups == 0);
    ensure!(fits, "weights of shape {w:?} do not fit {channels} channels in {groups} groups");
    let spatial = Window::of(call)?.transposed_dims(x.spatial, &w[2..])?;
    crate::residual::rule(call, dtype, layout.dims(x.batch, &filters, spatial), &filters)
}

/// The shape of the weights, and the weights as their method reads them.
struct Filters(Shape, Method);

enum Method {
    /// One matrix of `[channels, taps · filters]` per group.
    Grouped(Vec<PackedWeights>),
    /// One filter per channel: `[taps, channels]`.
    Depthwise(Bytes),
}

impl Filters {
    fn pack(w: View<'_>, groups: usize, slab: &Slab) -> Result<Self> {
        let shape = [w.shape[0], w.shape[1], w.shape[2..].iter().product()];
        if groups > 1 && shape[..2] == [groups, 1] {
            let mut turned = slab.take(w.bytes.len())?;
            transpose(View { shape: &shape, ..w }, &[2, 1, 0], &mut turned, &Serial)?;
            return Ok(Self(w.shape.into(), Method::Depthwise(turned.freeze())));
        }
        let mut swapped = scratch::<f32>(w.shape)?;
        let swapped: &mut [u8] = bytemuck::cast_slice_mut(&mut swapped);
        transpose(View { shape: &shape, ..w }, &[0, 2, 1], swapped, &Serial)?;
        let pack = |group| Matrix::new(group, shape[0] / groups, shape[1] * shape[2], false).keep(slab);
        let packed = swapped.chunks((swapped.len() / groups).max(1)).map(pack).collect::<Result<_>>()?;
        Ok(Self(w.shape.into(), Method::Grouped(packed)))
    }
}

impl Method {
    /// What each pixel of an image adds under each tap, for one group of `groups`.
    fn spread(&self, x: &[f32], channels: usize, group: usize, parts: &mut [f32], threads: &dyn Threads) {
        match self {
            Self::Grouped(groups) => {
                let (depth, weights) = (channels / groups.len(), groups[group].get());
                let x = x.get(group * depth..).unwrap_or_default();
                Product::new(Rows::strided(x, parts.len() / weights.columns, depth, channels), weights)
                    .run(parts, threads);
            }
            Self::Depthwise(weights) => vectorized!(f32, {
                let weights = typed::<f32>(weights);
                for (pixel, parts) in x.chunks_exact(channels).zip(parts.chunks_exact_mut(weights.len())) {
                    for (tap, part) in weights.chunks_exact(channels).zip(parts.chunks_exact_mut(channels)) {
                        part.iter_mut().zip(pixel).zip(tap).for_each(|((part, x), weight)| *part = x * weight);
                    }
                }
            }),
        }
    }
}

fn kernel(call: &Call<'_>, layout: Layout) -> Result<Kernel> {
    if call.dtype(0) == DType::F64 && layout == Layout::First {
        return super::unfolded::transposed(call);
    }
    call.require(0, &[DType::F32])?;
    call.require(1, &[DType::F32])?;
    let (window, groups) = (Window::of(call)?, groups(call)?);
    let constant = call.input(1).constant().filter(|w| w.shape().len() > 2 && w.shape()[0].is_multiple_of(groups));
    let kept = constant.map(|w| Filters::pack((&crate::aligned(w)?).into(), groups, call.slab)).transpose()?;
    let packed = kept.as_ref().map(|_| 1);
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let Filters(shape, method) = match &kept {
            Some(filters) => filters,
            None => &Filters::pack(inputs.get(1)?, groups, &Slab::default())?,
        };
        layout.run(inputs.get(0)?, &mut outputs[0], threads, |x, out| {
            let (from, to) = (Layout::Last.image(x.shape), Layout::Last.image(out.shape));
            let axes = window.transposed_axes(from.spatial, &shape[2..], to.spatial);
            let (pixels, taps) = (from.spatial.iter().product(), shape[2..].iter().product());
            let (x, out, bias) = (x.values::<f32>()?, out.values::<f32>()?, inputs.optional_values(2)?);
            let groups = if matches!(method, Method::Depthwise(_)) { 1 } else { groups };
            let filters = to.channels / groups;
            let mut parts = scratch(&[pixels, taps, filters])?;
            for (image, out) in out.chunks_exact_mut(out.len() / to.batch).enumerate() {
                for group in 0..groups {
                    method.spread(&x[image * pixels * from.channels..], *from.channels, group, &mut parts, threads);
                    let gather = Gather { parts: &parts, axes: &axes, bias, first: group * filters, filters };
                    gather.run(out, *to.channels, threads)?;
                }
            }
            Ok(())
        })
    });
    Ok(kernel?.packing(packed))
}

/// Sums one group's `parts`, of `[pixels, taps, filters]`, into its channels of the result.
struct Gather<'a> {
    parts: &'a [f32],
    axes: &'a [Axis],
    bias: Option<&'a [f32]>,
    first: usize,
    filters: usize,
}

impl Gather<'_> {
    fn run(&self, out: &mut [f32], channels: usize, threads: &dyn Threads) -> Result<()> {
        let Self { axes, filters, .. } = *self;
        let (last, outer) = axes.split_last().expect("an image has a spatial axis");
        let taps: usize = axes.iter().map(|axis| axis.kernel).product();
        // The offsets of the parts that reach place `at` of an axis, whose pixels and taps lie these steps apart.
        let shifts = |axis: Axis, at: usize, (pixel_step, tap_step): (usize, usize)| {
            let (at, reach) = (at + axis.before, (axis.kernel - 1) * axis.dilation);
            let positions = at.saturating_sub(reach).div_ceil(axis.stride)..(at / axis.stride + 1).min(axis.output);
            positions.filter_map(move |position| {
                let gap = at - position * axis.stride;
                let tap = if axis.dilation == 1 { gap } else { gap / axis.dilation };
                (tap * axis.dilation == gap).then_some(position * pixel_step + tap * tap_step)
            })
        };
        // The last axis has the same shifts on every line.
        let (mut ends, mut all) =
            (scratch::<usize>(&[last.input + 1])?, scratch::<usize>(&[last.output, last.kernel])?);
        ends[0] = 0;
        for at in 0..last.input {
            let own = all[ends[at]..].iter_mut().zip(shifts(*last, at, (taps * filters, filters)));
            ends[at + 1] = ends[at]
                + own.fold(0, |count, (place, shift)| {
                    *place = shift;
                    count + 1
                });
        }
        let (ends, all) = (&ends[..], &all[..]);
        threads.rows(out, channels, 4 * filters + 16, |start, mut pixels| {
            let (mut line, mut from) = (start / last.input, start % last.input);
            while !pixels.is_empty() {
                let mut sources: SmallVec<[usize; 64]> = smallvec![0];
                let (mut index, mut steps) = (line, (taps * filters * last.output, filters * last.kernel));
                for &axis in outer.iter().rev() {
                    let shifted = |shift| sources.iter().map(move |source| source + shift);
                    sources = shifts(axis, index % axis.input, steps).flat_map(shifted).collect();
                    (index, steps) = (index / axis.input, (steps.0 * axis.output, steps.1 * axis.kernel));
                }
                let (part, rest) = pixels.split_at_mut(pixels.len().min((last.input - from) * channels));
                Line { gather: self, sources: &sources, shifts: all, ends: &ends[from..], channels, out: part }
                    .dispatch();
                (pixels, line, from) = (rest, line + 1, 0);
            }
            Ok(())
        })
    }
}

/// A part of a line of the result. A pixel sums the parts at each of `sources` plus each of its own `shifts`.
struct Line<'a> {
    gather: &'a Gather<'a>,
    sources: &'a [usize],
    shifts: &'a [usize],
    /// Where each pixel's shifts start, and the next one's.
    ends: &'a [usize],
    channels: usize,
    out: &'a mut [f32],
}

impl SimdOp for Line<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (&Gather { parts, bias, first, filters, .. }, ops) = (self.gather, isa.f32());
        for (pixel, ends) in self.out.chunks_exact_mut(self.channels).zip(self.ends.windows(2)) {
            for filter in (0..filters.div_ceil(ops.len())).map(|vector| vector * ops.len()) {
                let lanes = Lanes { ops, first: filter, count: Some(ops.len().min(filters - filter)) };
                let mut sum = ops.zero();
                if let Some(bias) = bias {
                    sum = lanes.load(&bias[first..]);
                }
                for shift in &self.shifts[ends[0]..ends[1]] {
                    for source in self.sources {
                        sum = ops.add(sum, lanes.load(&parts[source + shift..]));
                    }
                }
                lanes.store(sum, &mut pixel[first..]);
            }
        }
    }
}
