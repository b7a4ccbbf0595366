//! `ConvTranspose`: one product gives what each pixel adds under each tap, and the result gathers those.

use smallvec::{SmallVec, smallvec};
use tensorcell_ir::{DType, Facts, Shape};

use super::window::{Axis, Window};
use super::{Layout, groups};
use crate::error::ensure;
use crate::gemm::{Matrix, PackedWeights, Product, Rows};
use crate::lanes::vectorized;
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

/// The shape of the weights, and one matrix of `[channels, taps · filters]` per group.
struct Filters(Shape, Vec<PackedWeights>);

impl Filters {
    fn pack(w: View<'_>, groups: usize, slab: &Slab) -> Result<Self> {
        let (shape, mut swapped) = ([w.shape[0], w.shape[1], w.shape[2..].iter().product()], scratch::<f32>(w.shape)?);
        let swapped: &mut [u8] = bytemuck::cast_slice_mut(&mut swapped);
        transpose(View { shape: &shape, ..w }, &[0, 2, 1], swapped, &Serial)?;
        let pack = |group| Matrix::new(group, shape[0] / groups, shape[1] * shape[2], false).keep(slab);
        Ok(Self(w.shape.into(), swapped.chunks((swapped.len() / groups).max(1)).map(pack).collect::<Result<_>>()?))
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
        let Filters(shape, groups) = match &kept {
            Some(filters) => filters,
            None => &Filters::pack(inputs.get(1)?, groups, &Slab::default())?,
        };
        layout.run(inputs.get(0)?, &mut outputs[0], threads, |x, out| {
            let (from, to) = (Layout::Last.image(x.shape), Layout::Last.image(out.shape));
            let axes = window.transposed_axes(from.spatial, &shape[2..], to.spatial);
            let (pixels, depth) = (from.spatial.iter().product(), from.channels / groups.len());
            let (x, out, bias) = (x.values::<f32>()?, out.values::<f32>()?, inputs.optional_values(2)?);
            let mut parts = scratch(&[pixels, groups[0].get().columns])?;
            for (image, out) in out.chunks_exact_mut(out.len() / to.batch).enumerate() {
                for (group, weights) in groups.iter().enumerate() {
                    let x = x.get(image * pixels * from.channels + group * depth..).unwrap_or_default();
                    Product::new(Rows::strided(x, pixels, depth, *from.channels), weights.get())
                        .run(&mut parts, threads);
                    let gather =
                        Gather { parts: &parts, axes: &axes, bias, first: group * shape[1], filters: shape[1] };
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
        let Self { parts, axes, bias, first, filters } = *self;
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
                vectorized!(f32, {
                    for (at, pixel) in (from..).zip(part.chunks_exact_mut(channels)) {
                        let sums = &mut pixel[first..][..filters];
                        match bias {
                            Some(bias) => sums.copy_from_slice(&bias[first..][..filters]),
                            None => sums.fill(0.0),
                        }
                        for shift in shifts(*last, at, (taps * filters, filters)) {
                            for source in &sources {
                                sums.iter_mut().zip(&parts[source + shift..]).for_each(|(sum, part)| *sum += part);
                            }
                        }
                    }
                });
                (pixels, line, from) = (rest, line + 1, 0);
            }
            Ok(())
        })
    }
}
