//! `Resize` and its older form `Upsample`, one axis at a time.

mod integers;
mod sampling;

use sampling::{Axis, Sampling};
use smallvec::SmallVec;
use tensorcell_ir::{DType, Dim, Dims, Fact, Facts, Shape};

use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::{Scratch, scratch};
use crate::framework::symbolic::{List, axis_indices, check_sizes, of_rank, split_at_axis};
use crate::kernels::convert::{convert, read, width, write};
use crate::kernels::number::with_real;
use crate::kernels::simd::{typed, typed_mut};
use crate::kernels::sort::sort_short_by_key;
use crate::kernels::strided::StridedLayout;
use crate::{Call, Inputs, Kernel, Operator, Output, Result, Traits, View, cost};

pub(crate) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::RESIZE, rule, kernel)
            .with(Traits::RESAMPLES | Traits::TAKES_ANY_FLOAT)
            .with_cost(cost::linear)
            .ambiguous_axes(ambiguous_axes)
            .ambiguous_values(is_ambiguous),
        Operator::define(schemas::UPSAMPLE, rule, kernel)
            .since(7)
            .with(Traits::RESAMPLES)
            .with_cost(cost::linear)
            .ambiguous_axes(ambiguous_axes)
            .ambiguous_values(is_ambiguous),
    ]
}

mod schemas {
    pub const RESIZE: &str = "Resize 10 11 13 18 19;
        ..11 (X: T, scales: f32) -> (Y: T);
        11..13 (X: T1, roi: T2, scales: f32, sizes?: i64) -> (Y: T1);
        13.. (X: T1, roi?: T2, scales?: f32, sizes?: i64) -> (Y: T1);
        <mode = 'nearest' | 'linear' | 'cubic'>;
        11.. <coordinate_transformation_mode = 'half_pixel' | 'half_pixel_symmetric' | 'pytorch_half_pixel' |
            'align_corners' | 'asymmetric' | 'tf_half_pixel_for_nn' | 'tf_crop_and_resize', cubic_coeff_a = -0.75,
            exclude_outside = 0, extrapolation_value = 0.0, nearest_mode = 'round_prefer_floor' |
            'round_prefer_ceil' | 'floor' | 'ceil'>;
        18.. <antialias = 0, axes?: ints, keep_aspect_ratio_policy = 'stretch' | 'not_larger' | 'not_smaller'>;
        T T1: basic; T2: floats; 13.. T1: bf16";
    pub const UPSAMPLE: &str = "Upsample 1 7 9 10;
        ..9 (X: T) -> (Y: T);
        9.. (X: T, scales: f32) -> (Y: T);
        <mode = 'nearest' | 'linear' | 'bilinear' | 'cubic'>; ..7 <height_scale: float, width_scale: float>;
        7..9 <scales: floats>;
        T: floats i32 i64 bool; 7.. T: i8 i16 unsigned string c64 c128; 10.. deprecated";
}

/// Which axes a node resizes, and by how much.
struct Request {
    axes: Option<Vec<i64>>,
    scales_input: usize,
    scales_attribute: Vec<f32>,
    /// Picks the one scale for all axes, if their proportions are kept.
    shared_scale: Option<fn(f32, f32) -> f32>,
}

impl Request {
    fn of(call: &Call<'_>) -> Result<Self> {
        Ok(Self {
            axes: call.ints("axes")?.map(<[i64]>::to_vec),
            scales_input: if call.version < 11 || call.op.name == "Upsample" { 1 } else { 2 },
            scales_attribute: call.floats("scales")?.unwrap_or_default().to_vec(),
            shared_scale: match call.string("keep_aspect_ratio_policy")?.unwrap_or("stretch") {
                "stretch" => None,
                "not_larger" => Some(f32::min),
                "not_smaller" => Some(f32::max),
                other => return Err(invalid!("there is no keep_aspect_ratio_policy {other:?}")),
            },
        })
    }

    fn axes(&self, rank: usize) -> Result<Shape> {
        self.axes.as_ref().map_or_else(|| Ok((0..rank).collect()), |axes| axis_indices(axes, rank))
    }

    fn shared_scale(&self, shape: &[usize], axes: &[usize], sizes: &[i64]) -> Option<f32> {
        axes.iter().zip(sizes).map(|(&axis, &size)| size as f32 / shape[axis] as f32).reduce(self.shared_scale?)
    }
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let request = Request::of(call)?;
    let mut dims = Dims::from(call.dims(0)?);
    let axes = request.axes(dims.len())?;
    let unknown = of_rank(call.dtype(0), dims.len());
    let is_empty = |fact: &&Fact| fact.dims().is_some_and(|dims| dims.contains(&Dim::Known(0)));
    let scales = call.optional(request.scales_input).filter(|scales| !is_empty(scales));
    let sizes = match call.list(3)? {
        List::Unknown => return one(unknown),
        List::Given(sizes) if !sizes.is_empty() => {
            ensure!(scales.and_then(Fact::shape).is_none(), "it has both scales and sizes");
            check_sizes(&sizes)?;
            let fixed = List::Given(sizes.clone()).fixed().zip(call.input(0).shape());
            match fixed.filter(|_| sizes.len() == axes.len()) {
                _ if request.shared_scale.is_none() => sizes,
                None => vec![Dim::Unknown; sizes.len()],
                Some((sizes, shape)) => {
                    let scale = request.shared_scale(&shape, &axes, &sizes).unwrap_or(1.0);
                    axes.iter().map(|&axis| Dim::Known((scale * shape[axis] as f32).round() as i64)).collect()
                }
            }
        }
        _ => {
            let attribute = || Some(request.scales_attribute.iter().map(|&scale| scale.into()).collect());
            let Some(scales) = scales.map_or_else(attribute, |scales| scales.constant()?.to_f64s()) else {
                return one(unknown);
            };
            let valid = scales.len() == axes.len() && scales.iter().all(|&scale| scale > 0.0 && scale < 1e18);
            ensure!(valid, "it needs {} sizes or positive scales, but has {scales:?}", axes.len());
            let scaled = |(&axis, scale): (&usize, f64)| match dims[axis].known() {
                _ if scale.fract() == 0.0 => &dims[axis] * scale as i64,
                size => size.map_or(Dim::Unknown, |size| Dim::Known((size as f32 * scale as f32) as i64)),
            };
            axes.iter().zip(scales).map(scaled).collect()
        }
    };
    ensure!(sizes.len() == axes.len(), "its sizes {sizes:?} do not fit {} axes", axes.len());
    axes.into_iter().zip(sizes).for_each(|(axis, size)| dims[axis] = size);
    one(Fact::tensor(call.dtype(0), dims))
}

/// Runtimes differ on how integers round, on cropping, and on a scale that leaves a size as it is.
fn is_ambiguous(call: &Call<'_>) -> Result<bool> {
    let request = Request::of(call)?;
    let sampling = Sampling::of(call, request.scales_input == 1)?;
    let dims = call.dims(0)?;
    let keeps_size = |(&axis, scale): (&usize, f64)| {
        scale != 1.0 && dims[axis].known().is_some_and(|size| (size as f32 * scale as f32) as i64 == size)
    };
    let has_idle_scale = request.axes(dims.len())?.iter().zip(call.known_numbers(request.scales_input)).any(keeps_size);
    Ok(has_idle_scale || sampling.crops() || call.dtype(0).is_integer() && !sampling.is_nearest())
}

/// ONNX does not say in which precision a size is scaled. It also scales by the region that is cropped, which
/// onnxruntime does not.
fn ambiguous_axes(call: &Call<'_>) -> Result<Shape> {
    let request = Request::of(call)?;
    let dims = call.dims(0)?;
    let crops = Sampling::of(call, request.scales_input == 1)?.crops();
    let mut scales = call.known_numbers(request.scales_input);
    scales.extend(request.scales_attribute.iter().map(|&scale| f64::from(scale)));
    let differs = |&(axis, scale): &(usize, f64)| {
        let rounds_apart = |size: i64| (size as f32 * scale as f32) as i64 != (size as f64 * scale) as i64;
        crops || dims[axis].known().is_some_and(rounds_apart)
    };
    Ok(request.axes(dims.len())?.into_iter().zip(scales).filter(differs).map(|(axis, _)| axis).collect())
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    let request = Request::of(call)?;
    let outside = call.float("extrapolation_value")?.unwrap_or(0.0);
    let sampling = Sampling::of(call, request.scales_input == 1)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let out = &mut outputs[0];
        ensure!(!x.shape.contains(&0), "an empty tensor cannot be enlarged");
        // As in onnxruntime, the same shape means the same elements, whatever the scales are.
        if x.shape == out.shape {
            out.bytes.copy_from_slice(x.bytes);
            return Ok(());
        }
        let axes = changed_axes(&request, sampling, inputs, out.shape)?;
        if sampling.is_nearest() {
            let width = width(x.dtype)?;
            each_axis(x, &axes, out.bytes, &|axis, x, inner, out| sampling.pick(axis, x, inner * width, out, threads))?;
        } else if x.dtype.is_float() {
            with_real!(x.dtype, T => write::<T>(out, |out| {
                let wide = read::<T>(x)?;
                each_axis(View::new(x.shape, &wide), &axes, bytemuck::cast_slice_mut(out), &|axis, x, inner, out| {
                    sampling.blend::<T>(axis, typed(x), inner, typed_mut(out), threads)
                })
            }))?;
        } else {
            integers::resize(sampling, x, &axes, out, threads)?;
        }
        fill_outside(sampling, &axes, outside, out)
    })
}

/// The axes that are resampled, in the order that takes the least work.
fn changed_axes(
    request: &Request,
    sampling: Sampling,
    inputs: Inputs<'_>,
    to: &[usize],
) -> Result<SmallVec<[Axis; 4]>> {
    let from = inputs.get(0)?.shape;
    let given = |index| inputs.optional(index).filter(|x| !x.bytes.is_empty());
    let axes = request.axes(from.len())?;
    let scales = given(request.scales_input).map(read::<f32>).transpose()?;
    let sizes = given(3).map(read::<i64>).transpose()?;
    let roi = given(1).filter(|_| sampling.crops()).map(read::<f32>);
    let scales = scales.as_deref().unwrap_or(&request.scales_attribute);
    let roi = roi.transpose()?;
    ensure!(roi.as_ref().is_none_or(|roi| roi.len() == 2 * axes.len()), "its roi does not fit {} axes", axes.len());
    let shared = sizes.and_then(|sizes| request.shared_scale(from, &axes, &sizes));
    let axis = |(index, &number): (usize, &usize)| {
        let from = from[number];
        let to = to[number];
        let scale = scales.get(index).copied().or(shared).unwrap_or(to as f32 / from as f32);
        let roi = roi.as_ref().map_or([0.0, 1.0], |roi| [roi[index], roi[axes.len() + index]]);
        // As in onnxruntime, an axis that keeps its size is resampled only for a scale other than 1, and without antialiasing.
        (from != to || scale != 1.0 && !sampling.antialiases()).then_some(Axis { number, from, to, scale, roi })
    };
    let mut changed: SmallVec<[_; 4]> = axes.iter().enumerate().filter_map(axis).collect();
    // Steps along the last axis cannot use vectors, so they come where the tensor is smallest.
    sort_short_by_key(&mut changed, |axis| if axis.to < axis.from { axis.number } else { usize::MAX - axis.number });
    Ok(changed)
}

type Step<'a> = dyn Fn(Axis, &[u8], usize, &mut [u8]) -> Result<()> + 'a;

/// Calls `step` for each axis with the data so far, the elements after that axis, and room for its result.
fn each_axis(x: View<'_>, axes: &[Axis], out: &mut [u8], step: &Step<'_>) -> Result<()> {
    let (&last, earlier) = axes.split_last().expect("the shape changes");
    let mut shape = Shape::from(x.shape);
    let mut partial = None::<Scratch<u8>>;
    for &axis in earlier {
        shape[axis.number] = axis.to;
        let [outer, len, inner] = split_at_axis(&shape, axis.number);
        let mut next = scratch(&[outer, len, inner, width(x.dtype)?])?;
        step(axis, partial.as_deref().unwrap_or(x.bytes), inner, &mut next)?;
        partial = Some(next);
    }
    step(last, partial.as_deref().unwrap_or(x.bytes), split_at_axis(&shape, last.number)[2], out)
}

/// Overwrites the results that were sampled outside the input.
fn fill_outside(sampling: Sampling, axes: &[Axis], value: f32, out: &mut Output<'_>) -> Result<()> {
    for &axis in axes.iter().filter(|_| sampling.crops()) {
        let width = width(out.dtype)?;
        let [_, len, inner] = split_at_axis(out.shape, axis.number);
        let element = &mut [0u128];
        let element = &mut bytemuck::cast_slice_mut(element)[..width];
        convert(DType::F32, bytemuck::bytes_of(&value), out.dtype, element)?;
        for (row, out) in out.bytes.chunks_exact_mut(inner * width).enumerate() {
            if !(0.0..=(axis.from - 1) as f32).contains(&sampling.source(axis, row % len)) {
                StridedLayout::broadcast([&[]], &[inner]).copy_from(element, width, 0, out);
            }
        }
    }
    Ok(())
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        9 Upsample: f32[1,1,2,3]{1,2,4,8,5,3}; f32[4]{1,1,2,1.5} -> f32[1,1,4,4]{1,1,2,4,1,1,2,4,8,8,5,3,8,8,5,3}
        10 Resize<mode="linear">: f32[1,1,2,3]{1,2,4,8,5,3}; f32[4]{1,1,1,2}
           -> f32[1,1,2,6]{1,1.5,2,3,4,4,8,6.5,5,4,3,3}
        13 Resize: f32[1,1,2,3]{1,2,4,8,5,3}; _; _; i64[4]{1,1,3,2} -> f32[1,1,3,2]{1,4,1,4,8,3}
        13 Resize<mode="linear">: f32[1,1,2,3]{1,2,4,8,5,3}; _; f32[4]{1,1,2,0.7}
           -> f32[1,1,4,2]{1.214286,3.285714,2.75,3.392857,5.821428,3.607143,7.357142,3.714286}
        13 Resize<mode="cubic", coordinate_transformation_mode="align_corners">: f32[1,1,2,3]{1,2,4,8,5,3}; _; _;
           i64[4]{1,1,1,4} -> f32[1,1,1,4]{1,1.462963,2.74074,4}
        18 Resize<mode="linear", antialias=1, axes=[3]>: f32[1,1,2,3]{1,2,4,8,5,3}; _; _; i64[1]{2}
           -> f32[1,1,2,2]{1.333333,3.333333,7,3.666667}
        13 Resize: f32[1,1,2,3]{1,2,4,8,5,3}; _; f32[4]{0} -> error: positive scales
        "#,
    );
}
