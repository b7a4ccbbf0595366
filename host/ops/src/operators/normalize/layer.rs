//! Normalisations over the last axes: `LayerNormalization`, `RMSNormalization`, our own `LayerNorm` and
//! `RmsNorm`, and those that onnxruntime writes.

use tensorcell_ir::{DType, Dim, Fact, Facts, TensorType};

use super::{epsilon, inverse_deviation, mean, moments};
use crate::framework::broadcast::check_broadcasts_to;
use crate::framework::call::axis_index;
use crate::framework::memory::scratch;
use crate::framework::symbolic::shaped_like;
use crate::kernels::convert::{Converted, read, write};
use crate::kernels::number::{Number, Real, with_real};
use crate::kernels::simd::vectorized;
use crate::kernels::strided::StridedLayout;
use crate::{Call, Inputs, Kernel, Operator, Output, Result, Threads, Traits, View, cost};

/// Rows that are processed together, to hide the latency of each one's horizontal sum.
const GROUP: usize = 4;

pub(super) fn operators() -> Vec<Operator> {
    let layer_rule = |call: &Call<'_>| rule(call, call.common_dtype(0..3)?);
    vec![
        // Exporters wrote it into the default domain long before opset 17 defined it, with the same meaning.
        Operator::define(schemas::LAYER_NORMALIZATION, layer_rule, |call| kernel(call, true))
            .with(Traits::COMPRESSES_RANGE | Traits::FLOAT16_SAFE)
            .with_cost(cost::linear),
        Operator::define(schemas::LAYER_NORM, layer_rule, |call| kernel(call, true)).with_cost(cost::linear),
        Operator::define(schemas::RMS_NORMALIZATION, |call| rule(call, call.dtype(1)), |call| kernel(call, false))
            .with(Traits::COMPRESSES_RANGE | Traits::PREFERS_FLOAT32)
            .with_cost(cost::linear),
        Operator::define(schemas::RMS_NORM, layer_rule, |call| kernel(call, false)).with_cost(cost::linear),
        // onnxruntime writes its RMS normalisation into the default domain.
        Operator::define(
            schemas::SIMPLIFIED_LAYER_NORMALIZATION,
            |call| rule(call, call.dtype(1)),
            |call| kernel(call, false),
        )
        .with_cost(cost::linear),
    ]
}

mod schemas {
    pub const LAYER_NORMALIZATION: &str = "LayerNormalization 1 17;
        ..17 (X: T, Scale: V, B?: V) -> (Y: V, Mean?: U, InvStdDev?: U);
        17.. (X: T, Scale: T, B?: T) -> (Y: T, Mean?: U, InvStdDev?: U);
        <axis = -1, epsilon = 1e-5, stash_type = 1>;
        T V: floats bf16; U: f32; ..17 U: f64; 17.. U: bf16";
    pub const LAYER_NORM: &str = "ai.tensorcell.LayerNorm 1; (x, scale, b?) -> (y); <axis = -1, epsilon = 1e-5>";
    pub const RMS_NORMALIZATION: &str = "RMSNormalization 23; (X: T, scale: V) -> (Y: V);
        <axis = -1, epsilon = 1e-5, stash_type = 1>;
        T V: floats bf16";
    pub const RMS_NORM: &str = "ai.tensorcell.RmsNorm 1; (x, scale) -> (y); <axis = -1, epsilon = 1e-5>";
    pub const SIMPLIFIED_LAYER_NORMALIZATION: &str = "SimplifiedLayerNormalization 1;
        (X: T, scale: V) -> (Y: V, inv_std_var?: U);
        <axis = -1, epsilon = 1e-5, stash_type = 1>;
        T V: floats bf16; U: f32 f64";
}

fn rule(call: &Call<'_>, dtype: DType) -> Result<Facts> {
    let stash = call.dtype_attribute("stash_type")?.unwrap_or(DType::F32);
    let mut statistic = Fact::from(TensorType::unranked(stash));
    if let Some(dims) = call.input(0).dims() {
        let axis = axis_index(call.int("axis")?.unwrap_or(-1), dims.len())?;
        (1..3).filter_map(|index| call.input(index).dims()).try_for_each(|weight| check_broadcasts_to(weight, dims))?;
        statistic =
            Fact::tensor(stash, (0..dims.len()).map(|i| if i < axis { dims[i].clone() } else { Dim::Known(1) }));
    }
    let statistics = std::iter::repeat_n(statistic, call.outputs - 1);
    Ok([shaped_like(dtype, call.input(0))].into_iter().chain(statistics).collect())
}

fn kernel(call: &Call<'_>, centred: bool) -> Result<Kernel> {
    let axis = call.int("axis")?.unwrap_or(-1);
    let epsilon = epsilon(call)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let axis = axis_index(axis, x.shape.len())?;
        with_real!(x.dtype, T => normalize(inputs, axis, centred, T::from_f64(epsilon), outputs, threads))
    })
}

/// A scale or bias as one row if it is the same for all rows, or else as all of them.
fn broadcast_parameter<'a, T: Real>(weight: View<'a>, shape: &[usize], axis: usize) -> Result<Converted<'a, T>> {
    let values = read::<T>(weight)?;
    let (leading, last) = weight.shape.split_at(weight.shape.len().saturating_sub(shape.len() - axis));
    let (from, to) = if leading.iter().all(|&size| size == 1) { (last, &shape[axis..]) } else { (weight.shape, shape) };
    if values.len() == to.iter().product() {
        return Ok(values);
    }
    let mut spread = scratch::<T>(to)?;
    let bytes = bytemuck::cast_slice_mut(&mut spread);
    StridedLayout::broadcast([from], to).copy_from(bytemuck::cast_slice(&values), size_of::<T>(), 0, bytes);
    Ok(Converted::Copied(spread))
}

/// Further outputs get the mean and the inverse of the deviation, or only that where there is no mean.
pub(super) fn normalize<T: Real>(
    inputs: Inputs<'_>,
    axis: usize,
    centred: bool,
    epsilon: T,
    outputs: &mut [Output<'_>],
    threads: &dyn Threads,
) -> Result<()> {
    let shape = inputs.get(0)?.shape;
    let x = read::<T>(inputs.get(0)?)?;
    let x = &x[..];
    let len = shape[axis..].iter().product::<usize>();
    let scale = broadcast_parameter::<T>(inputs.get(1)?, shape, axis)?;
    let bias = inputs.optional(2).map(|bias| broadcast_parameter::<T>(bias, shape, axis)).transpose()?;
    let scale = &scale[..];
    let bias = bias.as_deref();
    write::<T>(&mut outputs[0], |out| {
        threads.rows(out, len, 3 * len, |first, out| {
            vectorized!(T, {
                let mut group = [(T::ZERO, T::ZERO); GROUP];
                let count = out.len() / len;
                for (row, out) in out.chunks_exact_mut(len).enumerate() {
                    let at = (first + row) * len;
                    if row % GROUP == 0 {
                        let rows = x[at..].chunks_exact(len).take(count - row);
                        for (moments, x) in group.iter_mut().zip(rows.clone()) {
                            moments.0 = mean(x, centred);
                        }
                        for (moments, x) in group.iter_mut().zip(rows) {
                            moments.1 = inverse_deviation(x, moments.0, epsilon);
                        }
                    }
                    let x = &x[at..at + len];
                    let scale = scale.get(at..at + len).unwrap_or(scale);
                    let (mean, inverse) = group[row % GROUP];
                    let terms = out.iter_mut().zip(x).zip(scale);
                    match bias.map(|bias| bias.get(at..at + len).unwrap_or(bias)) {
                        None => terms.for_each(|((out, &x), &scale)| *out = (x - mean) * inverse * scale),
                        Some(bias) => {
                            for (((out, &x), &scale), &bias) in terms.zip(bias) {
                                *out = (x - mean) * inverse * scale + bias;
                            }
                        }
                    }
                }
            });
            Ok(())
        })
    })?;
    for (which, statistic) in (usize::from(!centred && outputs.len() == 2)..).zip(&mut outputs[1..]) {
        write::<T>(statistic, |out| {
            for (row, out) in out.iter_mut().enumerate() {
                *out = <[T; 2]>::from(moments(&x[row * len..][..len], centred, epsilon))[which];
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        17 LayerNormalization: f32[2,3]{1,-2,3,4,5,-6}; f32[3]{1,2,3}; f32[3]{0,1,0}
           -> f32[2,3]{0.1622212,-1.595539,3.406646,0.6040403,2.610774,-4.228282}; f32[2,1]{0.6666666,1};
           f32[2,1]{0.4866637,0.2013468}
        17 LayerNormalization<axis=0, epsilon=0.5>: f32[2,3]{1,-2,3,4,5,-6}; f32[3]{1,2,3}
           -> f32[2,3]{0.04307305,-1.464484,1.679849,0.8183879,2.153652,-5.297985}
        17 LayerNormalization: f32[2,3]{1,-2,3,4,5,-6}; f32[2,1]{1,2}
           -> f32[2,3]{0.1622212,-1.29777,1.135549,1.208081,1.610774,-2.818855}
        1 ai.tensorcell.LayerNorm<epsilon=0.0>: f32[2]{100001,100003}; f32[2]{2,3} -> f32[2]{-2,3}
        23 RMSNormalization: f32[2,3]{1,-2,3,4,5,-6}; f32[3]{1,2,3}
           -> f32[2,3]{0.4629095,-1.851638,4.166186,0.7895419,1.973855,-3.552938}
        17 LayerNormalization: f32[2,3]{1,-2,3,4,5,-6}; f32[2]{1} -> error: does not broadcast
        "#,
    );
}
