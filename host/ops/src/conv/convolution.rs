//! `Conv` and `NhwcConv`: the rule, the weights, and the choice of a method.

use bytes::Bytes;
use smallvec::SmallVec;
use tensorcell_ir::{DType, Dim, Dims, Facts, Shape};

use super::slide::{Depthwise, slide};
use super::window::Window;
use super::winograd::{Winograd, best_side};
use super::{Layout, direct, groups};
use crate::activation::Activation;
use crate::error::ensure;
use crate::gemm::{Matrix, PackedWeights};
use crate::residual::with_residual;
use crate::{Call, Kernel, Operator, Result, Slab};

pub(super) fn operators() -> [Operator; 2] {
    Layout::BOTH.map(|layout| {
        let inputs = if layout == Layout::First { 2..=3 } else { 2..=4 };
        Operator::new(&layout.name("Conv"), inputs, move |call| rule(call, layout), move |call| kernel(call, layout))
    })
}

fn rule(call: &Call<'_>, layout: Layout) -> Result<Facts> {
    let (dtype, spatial, filters) =
        (call.common_dtype(0..4)?, result_dims(call, layout, call.dims(1)?)?, &call.dims(1)?[0]);
    crate::residual::rule(call, dtype, layout.dims(layout.input(call)?.batch, filters, spatial), filters)
}

/// The spatial dimensions of the result, once the weights are seen to fit the input.
pub(super) fn result_dims(call: &Call<'_>, layout: Layout, w: &[Dim]) -> Result<Dims> {
    let (x, groups) = (layout.input(call)?, groups(call)? as i64);
    ensure!(w.len() == x.spatial.len() + 2, "its weights of shape {w:?} do not have the rank of its input");
    let channels = x.channels;
    let fits = !(&w[1] * groups).differs(channels) && w[0].known().is_none_or(|filters| filters % groups == 0);
    ensure!(fits && w[1] != Dim::Known(0), "weights of shape {w:?} do not fit {channels} channels in {groups} groups");
    Window::of(call)?.output_dims(x.spatial, &w[2..])
}

/// Weights in the order that their method reads them.
struct Filters {
    shape: Shape,
    packed: Method,
}

enum Method {
    /// One filter per channel: `[taps, channels]`.
    Depthwise(Bytes),
    /// One matrix of `[taps · channels, filters]` per group.
    Grouped(SmallVec<[PackedWeights; 1]>),
    Winograd(Winograd),
}

impl Filters {
    /// `winograd` is the side of its patches, if that method is to be used.
    fn pack(shape: &[usize], bytes: &[u8], groups: usize, winograd: Option<usize>, slab: &Slab) -> Result<Self> {
        let (filters, taps) = (shape[0] / groups, shape[2..].iter().product::<usize>());
        let matrix = |group| Matrix::new(group, shape[1] * taps, filters, true).taps_first(taps);
        let packed = if let Some(side) = winograd {
            Method::Winograd(Winograd::new(matrix(bytes), side, slab)?)
        } else if groups > 1 && filters == 1 && shape[1] == 1 {
            let mut data = slab.take(bytes.len())?;
            for (index, weight) in bytes.chunks_exact(4).enumerate() {
                data[(index % taps * groups + index / taps) * 4..][..4].copy_from_slice(weight);
            }
            Method::Depthwise(data.freeze())
        } else {
            let pack = |group| matrix(group).keep(slab);
            Method::Grouped(bytes.chunks((bytes.len() / groups).max(1)).map(pack).collect::<Result<_>>()?)
        };
        Ok(Self { shape: shape.into(), packed })
    }
}

/// Weights are packed before any input is seen, so a free size is taken to be a typical one.
fn winograd_side(call: &Call<'_>, layout: Layout, window: &Window, weights: &[usize]) -> Option<usize> {
    let &[filters @ (1..), channels @ (1..), 3, 3] = weights else { return None };
    let typical = (4096 / channels).max(8);
    let size = |axis: usize| Some(layout.input(call).ok()?.spatial.get(axis)?.known()? as usize);
    best_side(channels, filters, [0, 1].map(|axis| size(axis).unwrap_or(typical))).filter(|_| window.is_dense())
}

fn kernel(call: &Call<'_>, layout: Layout) -> Result<Kernel> {
    if call.dtype(0) == DType::F64 && layout == Layout::First {
        return super::unfolded::convolution(call);
    }
    call.require(0, &[DType::F32])?;
    call.require(1, &[DType::F32])?;
    let (window, groups) = (Window::of(call)?, groups(call)?);
    let activation = if layout == Layout::Last { Activation::of(call)? } else { Activation::None };
    // Weights that the rule has not accepted are left for it to refuse during the run.
    let constant = call.input(1).constant().filter(|w| w.shape().len() > 2 && w.shape()[0].is_multiple_of(groups));
    let winograd = constant.filter(|_| groups == 1).and_then(|w| winograd_side(call, layout, &window, w.shape()));
    let kept = constant.map(|w| Filters::pack(w.shape(), w.bytes(), groups, winograd, call.slab)).transpose()?;
    let packed = kept.as_ref().map(|_| 1);
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let filters = match &kept {
            Some(filters) => filters,
            None => &Filters::pack(inputs.get(1)?.shape, inputs.get(1)?.bytes, groups, None, &Slab::default())?,
        };
        layout.run(inputs.get(0)?, &mut outputs[0], threads, |x, out| {
            let axes = window.axes(Layout::Last.image(x.shape).spatial, &filters.shape[2..]);
            let spatial = axes.iter().map(|axis| axis.output);
            let shape: Shape = [x.shape[0]].into_iter().chain(spatial).chain([filters.shape[0]]).collect();
            with_residual(inputs, activation, &shape, out, threads, |epilogue, out| match &filters.packed {
                Method::Grouped(groups) => direct::convolve(x, &axes, groups, epilogue, out, threads),
                Method::Winograd(winograd) => winograd.convolve(x, &axes, epilogue, out, threads),
                Method::Depthwise(weights) => {
                    slide(x, &axes, Depthwise { weights: bytemuck::cast_slice(weights), epilogue }, out, threads)
                }
            })
        })
    });
    Ok(kernel?.packing(packed))
}
