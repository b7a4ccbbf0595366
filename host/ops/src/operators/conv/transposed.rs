//! `ConvTranspose`: one matmul computes what each pixel contributes under each tap, and the result sums those.

use bytes::Bytes;
use tensorcell_ir::{AttributeValue, DType, Facts, Shape};

use super::gather::Gather;
use super::window::Window;
use super::{Layout, groups};
use crate::framework::error::ensure;
use crate::framework::memory::scratch;
use crate::framework::registry::AttributeEdits;
use crate::kernels::gemm::{Gemm, Matrix, PackedWeights, Rows};
use crate::kernels::simd::typed;
use crate::operators::movement::transpose;
use crate::{Call, Kernel, Operator, Result, Serial, Slab, Traits, View, cost};

pub(super) fn operators() -> [Operator; 2] {
    [(schemas::CONV_TRANSPOSE, Layout::First), (schemas::NHWC_CONV_TRANSPOSE, Layout::Last)].map(|(schema, layout)| {
        let operator = Operator::define(schema, move |call| rule(call, layout), move |call| kernel(call, layout))
            .with(Traits::CONTRACTION)
            .with_cost(cost::transposed_convolution);
        if layout == Layout::First {
            operator.with(Traits::FLOAT16_SAFE).ambiguous_axes(ambiguous_axes).restated(with_explicit_pads)
        } else {
            operator
        }
    })
}

mod schemas {
    pub const CONV_TRANSPOSE: &str = "ConvTranspose 1 11 22; (X: T, W: T, B?: T) -> (Y: T);
        <auto_pad = 'NOTSET' | 'VALID' | 'SAME_UPPER' | 'SAME_LOWER' | '', dilations?: ints, group = 1,
            kernel_shape?: ints, output_padding?: ints, output_shape?: ints, pads?: ints, strides?: ints>;
        T: floats; 22.. T: bf16";
    pub const NHWC_CONV_TRANSPOSE: &str = "ai.tensorcell.NhwcConvTranspose 1; (x, w, b?) -> (y);
        <auto_pad = 'NOTSET' | 'VALID' | 'SAME_UPPER' | 'SAME_LOWER' | '', dilations?: ints, group = 1,
            kernel_shape?: ints, output_padding?: ints, output_shape?: ints, pads?: ints, strides?: ints>";
}

fn ambiguous_axes(call: &Call<'_>) -> Result<Shape> {
    let window = Window::of(call)?;
    let sizes = call.dims(1)?.iter().enumerate().skip(2);
    Ok(sizes
        .filter(|&(axis, size)| window.is_transposed_size_ambiguous(axis - 2, size))
        .map(|(axis, _)| axis)
        .collect())
}

/// ONNX's shape inference drops the result's axes from the first on which `output_shape` is smaller than the input.
/// Once the sizes are fixed, `pads` can say the same.
fn with_explicit_pads(call: &Call<'_>) -> Result<Option<AttributeEdits>> {
    let (Some(stated), [_, _, input @ ..], [_, _, kernel @ ..]) =
        (call.ints("output_shape")?, call.dims(0)?, call.dims(1)?)
    else {
        return Ok(None);
    };
    if !stated.iter().rev().zip(input.iter().rev()).any(|(&result, input)| input.known() > Some(result)) {
        return Ok(None);
    }
    Ok(Window::of(call)?.transposed_pads(input, kernel).map(|(pads, output_padding)| {
        vec![
            ("output_shape", None),
            ("auto_pad", None),
            ("pads", Some(AttributeValue::Ints(pads))),
            ("output_padding", Some(AttributeValue::Ints(output_padding))),
        ]
    }))
}

fn rule(call: &Call<'_>, layout: Layout) -> Result<Facts> {
    let dtype = call.common_dtype(0..3)?;
    let x = layout.input(call)?;
    let w = call.dims(1)?;
    let groups = groups(call)? as i64;
    ensure!(w.len() == x.spatial.len() + 2, "its weights of shape {w:?} do not have the rank of its input");
    let channels = x.channels;
    let filters = &w[1] * groups;
    let fits = !w[0].differs(channels) && w[0].known().is_none_or(|count| count > 0 && count % groups == 0);
    ensure!(fits, "weights of shape {w:?} do not fit {channels} channels in {groups} groups");
    let spatial = Window::of(call)?.transposed_dims(x.spatial, &w[2..])?;
    crate::operators::residual::rule(call, dtype, layout.dims(x.batch, &filters, spatial), &filters)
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
        let pack = |group| Matrix::new(group, shape[0] / groups, shape[1] * shape[2], false).pack_weights(slab);
        let packed = swapped.chunks((swapped.len() / groups).max(1)).map(pack).collect::<Result<_>>()?;
        Ok(Self(w.shape.into(), Method::Grouped(packed)))
    }
}

fn kernel(call: &Call<'_>, layout: Layout) -> Result<Kernel> {
    if call.dtype(0) == DType::F64 && layout == Layout::First {
        return super::im2col::transposed(call);
    }
    call.require(0, &[DType::F32])?;
    call.require(1, &[DType::F32])?;
    let window = Window::of(call)?;
    let groups = groups(call)?;
    let constant = call.input(1).constant().filter(|w| w.shape().len() > 2 && w.shape()[0].is_multiple_of(groups));
    let kept = constant.map(|w| Filters::pack((&crate::aligned(w)?).into(), groups, call.slab)).transpose()?;
    let packed = kept.as_ref().map(|_| 1);
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let Filters(shape, method) = match &kept {
            Some(filters) => filters,
            None => &Filters::pack(inputs.get(1)?, groups, &Slab::default())?,
        };
        layout.run(inputs.get(0)?, &mut outputs[0], threads, |x, out| {
            let from = Layout::Last.image(x.shape);
            let to = Layout::Last.image(out.shape);
            let axes = window.transposed_axes(from.spatial, &shape[2..], to.spatial);
            let pixels = from.spatial.iter().product();
            let taps = shape[2..].iter().product();
            let x = x.values::<f32>()?;
            let out = out.values::<f32>()?;
            let bias = inputs.optional_values(2)?;
            let images =
                out.chunks_exact_mut(out.len() / to.batch).zip((0..).map(|image| &x[image * pixels * from.channels..]));
            let gather = Gather { parts: &[], weights: None, axes: &axes, bias, first: 0, filters: *to.channels };
            let groups = match method {
                Method::Grouped(groups) => groups,
                Method::Depthwise(weights) => {
                    let gather = |(out, parts)| {
                        Gather { parts, weights: Some(typed(weights)), ..gather }.run(out, *to.channels, threads)
                    };
                    return images.into_iter().try_for_each(gather);
                }
            };
            let depth = from.channels / groups.len();
            let filters = shape[1];
            let mut parts = scratch(&[pixels, taps, filters])?;
            for (out, x) in images {
                for (group, weights) in groups.iter().enumerate() {
                    let x = x.get(group * depth..).unwrap_or_default();
                    Gemm::new(Rows::strided(x, pixels, depth, *from.channels), weights.get()).run(&mut parts, threads);
                    Gather { parts: &parts, first: group * filters, filters, ..gather }.run(
                        out,
                        *to.channels,
                        threads,
                    )?;
                }
            }
            Ok(())
        })
    });
    Ok(kernel?.packing(packed))
}
