//! Gated activations, a normalisation and a grouped matmul.

use super::formula;
use super::term::{Term, Writer, op};
use crate::framework::error::ensure;
use crate::{Operator, Result, Traits, cost};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        formula(schemas::SWIGLU, |f| gated(f, op!(Swish(f.floats(0)), alpha = f.float("alpha")?.unwrap_or(1.0))))
            .with_cost(cost::linear),
        formula(schemas::GEGLU, |f| {
            gated(f, op!(Gelu(f.floats(0)), approximate = f.string("approximate")?.unwrap_or("none")))
        })
        .with_cost(cost::linear),
        formula(schemas::MEAN_VARIANCE_NORMALIZATION, standardize).with_cost(cost::linear),
        formula(schemas::GROUPED_MATMUL, grouped_matmul).with(Traits::CONTRACTION).with_cost(every_group),
    ]
}

mod schemas {
    pub const SWIGLU: &str = "SwiGLU 28; (A: T, B: T) -> (Y: T); <alpha = 1.0>; T: floats bf16";
    pub const GEGLU: &str = "GeGLU 29; (A: T, B: T) -> (Y: T); <approximate = 'none' | 'tanh'>; T: floats bf16";
    pub const MEAN_VARIANCE_NORMALIZATION: &str = "MeanVarianceNormalization 1 9 13 29;
        ..9 (input: T) -> (output: T);
        9.. (X: T) -> (Y: T);
        ..9 <across_channels = 0, normalize_variance = 1>; 9.. <axes = [0, 2, 3]>; 29.. <epsilon = 1e-9>;
        T: floats; 13.. T: bf16";
    pub const GROUPED_MATMUL: &str = "GroupedMatMul 29;
        (input: T, weights: T, group_indices: Tind, bias?: T) -> (output: T);
        <transB = 0>;
        T: floats bf16; Tind: i32 i64";
}

fn gated<'w>(f: &'w Writer<'_>, gate: Term<'w>) -> Result<Vec<Term<'w>>> {
    let a = &f.input(0).ty;
    let b = &f.input(1).ty;
    ensure!(a.agrees(b), "its inputs must have one type and shape, but are {a} and {b}");
    Ok(vec![f.like(0, gate * f.floats(1))?])
}

fn standardize<'w>(f: &'w Writer<'_>) -> Result<Vec<Term<'w>>> {
    let (axes, epsilon) = match f.version {
        ..9 => (early_axes(f)?, 0.0),
        _ => (f.ints("axes")?.unwrap_or(&[0, 2, 3]).to_vec(), f.float("epsilon")?.unwrap_or(1e-9)),
    };
    let x = f.floats(0);
    let centred = x - op!(ReduceMean(x, &axes[..]));
    if f.int("normalize_variance")?.is_some_and(|flag| flag != 1) {
        return Ok(vec![f.like(0, centred)?]);
    }
    let deviation = op!(Sqrt(op!(ReduceMean(centred * centred, &axes[..]))));
    Ok(vec![f.like(0, centred / (deviation + f64::from(epsilon)))?])
}

/// Only onnxruntime has the operator before opset 9. It drops the axes of an image that the input lacks, and treats any
/// flag but 1 as false.
fn early_axes(f: &Writer<'_>) -> Result<Vec<i64>> {
    let across_channels = f.int("across_channels")? == Some(1);
    let rank = f.input(0).dims().map_or(4, |dims| dims.len().min(4)) as i64;
    Ok((0..rank).filter(|&axis| axis != 1 || across_channels).collect())
}

/// Multiplies by every group and then selects, which takes less memory than a copy of the weights for each token.
fn grouped_matmul<'w>(f: &'w Writer<'_>) -> Result<Vec<Term<'w>>> {
    let weights = f.floats(1);
    let groups = f.term(2).cast(tensorcell_ir::DType::I64);
    let weights = if f.flag("transB", false)? { op!(Transpose(weights), perm = vec![0i64, 2, 1]) } else { weights };
    let by_token = op!(Transpose(op!(MatMul(f.floats(0), weights))), perm = vec![1i64, 0, 2]);
    let selected = op!(GatherND(by_token, op!(Unsqueeze(groups, [2]))), batch_dims = 1);
    Ok(vec![f.like(0, f.optional_floats(3).map_or(selected, |bias| selected + op!(Gather(bias, groups))))?])
}

/// The formula multiplies each token by the weights of every group, and selects afterwards.
fn every_group(sizes: &cost::Sizes<'_>) -> f64 {
    sizes.axis(0, 0) * sizes.inputs.get(1).map_or(0., |weights| cost::size(weights))
}
