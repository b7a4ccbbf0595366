//! `Conv` and `NhwcConv`: the rule, the weights, and the choice of a method.

use bytes::Bytes;
use smallvec::SmallVec;
use tensorcell_ir::{DType, Dim, Dims, Facts, Shape, Tensor};

use super::crop::with_cropped_input;
use super::depthwise::{Depthwise, slide};
use super::window::Window;
use super::winograd::{Winograd, best_side};
use super::{Layout, direct, groups};
use crate::framework::error::ensure;
use crate::framework::memory::scratch;
use crate::kernels::gemm::{Matrix, PackedWeights};
use crate::kernels::simd::typed_mut;
use crate::operators::activation::Activation;
use crate::operators::residual::with_residual;
use crate::{Call, Kernel, Operator, Result, Slab, Traits, View, cost};

/// The input of `NhwcConv` that holds a factor for the weights of each filter.
const SCALE: usize = 4;

pub(super) fn operators() -> [Operator; 2] {
    [(schemas::CONV, Layout::First), (schemas::NHWC_CONV, Layout::Last)].map(|(schema, layout)| {
        let kernel = move |call: &Call<'_>| with_cropped_input(kernel(call, layout)?, call, Some(1), layout);
        let precision = if layout == Layout::First { Traits::FLOAT16_SAFE } else { Traits::NONE };
        Operator::define(schema, move |call| rule(call, layout), kernel)
            .with(Traits::CONTRACTION | precision)
            .with_cost(cost::convolution)
            .ambiguous_values(skips_input)
    })
}

mod schemas {
    pub const CONV: &str = "Conv 1 11 22; (X: T, W: T, B?: T) -> (Y: T);
        <auto_pad = 'NOTSET' | 'VALID' | 'SAME_UPPER' | 'SAME_LOWER' | '', dilations?: ints, group = 1,
            kernel_shape?: ints, pads?: ints, strides?: ints>;
        T: floats; 22.. T: bf16";
    pub const NHWC_CONV: &str = "ai.tensorcell.NhwcConv 1; (x, w, b?, residual?, scale?) -> (y);
        <auto_pad = 'NOTSET' | 'VALID' | 'SAME_UPPER' | 'SAME_LOWER' | '', dilations?: ints, group = 1,
            kernel_shape?: ints, pads?: ints, strides?: ints>;
        <activation = '' | 'relu' | 'relu6' | 'gelu' | 'gelu_tanh' | 'sigmoid' | 'silu' | 'quick_gelu' | 'tanh' | 'hard_swish'>";
}

/// Whether `SAME` padding may be negative.
fn skips_input(call: &Call<'_>) -> Result<bool> {
    let window = Window::of(call)?;
    Ok(call.input(1).shape().is_some_and(|weights| window.may_skip(weights.get(2..).unwrap_or_default())))
}

fn rule(call: &Call<'_>, layout: Layout) -> Result<Facts> {
    let dtype = call.common_dtype(0..5)?;
    let spatial = result_dims(call, layout, call.dims(1)?)?;
    let filters = &call.dims(1)?[0];
    if let Some(scale) = call.input(SCALE).dims() {
        ensure!(matches!(scale, [size] if !size.differs(filters)), "its scale has shape {scale:?}, not [{filters}]");
    }
    crate::operators::residual::rule(call, dtype, layout.dims(layout.input(call)?.batch, filters, spatial), filters)
}

/// The spatial dimensions of the result, after checking that the weights fit the input.
pub(super) fn result_dims(call: &Call<'_>, layout: Layout, w: &[Dim]) -> Result<Dims> {
    let x = layout.input(call)?;
    let groups = groups(call)? as i64;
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
    /// A few filters per channel: `[taps, filters]`.
    Depthwise(Bytes),
    /// One matrix of `[taps · channels, filters]` per group.
    Grouped(SmallVec<[PackedWeights; 1]>),
    Winograd(Winograd),
}

impl Filters {
    /// `winograd` is the side of its patches, if that method is to be used.
    fn pack(
        shape: &[usize],
        bytes: &[u8],
        scale: Option<&[f32]>,
        groups: usize,
        winograd: Option<usize>,
        slab: &Slab,
    ) -> Result<Self> {
        let filters = shape[0] / groups;
        let taps = shape[2..].iter().product::<usize>();
        let matrix = |(group, bytes)| {
            let scale = scale.map(|scale| &scale[group * filters..]);
            Matrix::new(bytes, shape[1] * taps, filters, true).taps_first(taps).scaled_by_column(scale)
        };
        let packed = if let Some(side) = winograd {
            Method::Winograd(Winograd::new(matrix((0, bytes)), side, slab)?)
        } else if groups > 1 && shape[1] == 1 && filters <= 8 {
            let mut data = slab.take(bytes.len())?;
            for (index, &weight) in bytes.as_chunks().0.iter().enumerate() {
                let weight = f32::from_le_bytes(weight) * scale.map_or(1.0, |scale| scale[index / taps]);
                typed_mut(&mut data)[index % taps * shape[0] + index / taps] = weight;
            }
            Method::Depthwise(data.freeze())
        } else {
            let pack = |group| matrix(group).pack_weights(slab);
            Method::Grouped(bytes.chunks((bytes.len() / groups).max(1)).enumerate().map(pack).collect::<Result<_>>()?)
        };
        Ok(Self { shape: shape.into(), packed })
    }
}

/// Weights are packed before any input is seen, so a dynamic dimension is assumed to have a typical size.
fn winograd_side(call: &Call<'_>, layout: Layout, window: &Window, weights: &[usize]) -> Option<usize> {
    let &[filters @ (1..), channels @ (1..), 3, 3] = weights else { return None };
    let typical = (4096 / channels).max(8);
    let size = |axis: usize| Some(layout.input(call).ok()?.spatial.get(axis)?.known()? as usize);
    best_side(channels, filters, [0, 1].map(|axis| size(axis).unwrap_or(typical))).filter(|_| window.is_dense())
}

/// Calls `work` with an image in which each channel is repeated, up to this total number of channels.
fn with_channels(x: View<'_>, channels: usize, work: impl FnOnce(View<'_>) -> Result<()>) -> Result<()> {
    let mut shape = Shape::from_slice(x.shape);
    let last = x.shape.len() - 1;
    let times = channels / std::mem::replace(&mut shape[last], channels);
    if times == 1 {
        return work(x);
    }
    let mut repeated = scratch::<f32>(&shape)?;
    let x = x.values::<f32>()?;
    for copy in 0..times {
        repeated.chunks_exact_mut(times).zip(x).for_each(|(to, &from)| to[copy] = from);
    }
    work(View::new(&shape, &repeated))
}

fn kernel(call: &Call<'_>, layout: Layout) -> Result<Kernel> {
    if call.dtype(0) == DType::F64 && layout == Layout::First {
        return super::im2col::convolution(call);
    }
    call.require(0, &[DType::F32])?;
    call.require(1, &[DType::F32])?;
    let window = Window::of(call)?;
    let groups = groups(call)?;
    let activation = if layout == Layout::Last { Activation::of(call)? } else { Activation::None };
    // Weights that the rule has not accepted are left unpacked, and the rule rejects them at run time.
    let constant = call.input(1).constant().filter(|w| w.shape().len() > 2 && w.shape()[0].is_multiple_of(groups));
    let scale = call.input(SCALE).constant().and_then(|scale| scale.values::<f32>().ok());
    let is_scaled = |w: &&Tensor| scale.as_ref().is_some_and(|scale| scale.len() == w.shape()[0]);
    let constant = constant.filter(|w| call.optional(SCALE).is_none() || is_scaled(w));
    let winograd = constant.filter(|_| groups == 1).and_then(|w| winograd_side(call, layout, &window, w.shape()));
    let kept = constant
        .map(|w| Filters::pack(w.shape(), w.bytes(), scale.as_deref(), groups, winograd, call.slab))
        .transpose()?;
    let packed = kept.as_ref().map(|_| 1);
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let filters = match &kept {
            Some(filters) => filters,
            None => {
                let w = inputs.get(1)?;
                let scale = inputs.optional_values(SCALE)?;
                &Filters::pack(w.shape, w.bytes, scale, groups, None, &Slab::default())?
            }
        };
        layout.run(inputs.get(0)?, &mut outputs[0], threads, |x, out| {
            let axes = window.axes(Layout::Last.image(x.shape).spatial, &filters.shape[2..]);
            let spatial = axes.iter().map(|axis| axis.output);
            let shape: Shape = [x.shape[0]].into_iter().chain(spatial).chain([filters.shape[0]]).collect();
            with_residual(inputs, activation, &shape, out, threads, |epilogue, out| match &filters.packed {
                Method::Grouped(groups) => direct::convolve(x, &axes, groups, epilogue, out, threads),
                Method::Winograd(winograd) => winograd.convolve(x, &axes, epilogue, out, threads),
                Method::Depthwise(weights) => {
                    let depthwise = Depthwise { weights: bytemuck::cast_slice(weights), epilogue };
                    with_channels(x, filters.shape[0], |x| slide(x, &axes, depthwise, out, threads))
                }
            })
        })
    });
    Ok(kernel?.packing(packed))
}
