//! Gated activations, a normalisation and a product with selected weights.

use super::formula;
use super::term::{Term, Writer, op};
use crate::error::ensure;
use crate::{Operator, Result};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        formula("SwiGLU", 2..=2, |f| gated(f, op!(Swish(f.floats(0)), alpha = f.float("alpha")?.unwrap_or(1.0)))),
        formula("GeGLU", 2..=2, |f| {
            gated(f, op!(Gelu(f.floats(0)), approximate = f.string("approximate")?.unwrap_or("none")))
        }),
        formula("MeanVarianceNormalization", 1..=1, standardize),
        formula("GroupedMatMul", 3..=4, grouped_product),
    ]
}

fn gated<'w>(f: &'w Writer<'_>, gate: Term<'w>) -> Result<Vec<Term<'w>>> {
    let (a, b) = (&f.input(0).ty, &f.input(1).ty);
    ensure!(a.agrees(b), "its inputs must have one type and shape, but are {a} and {b}");
    Ok(vec![f.like(0, gate * f.floats(1))?])
}

fn standardize<'w>(f: &'w Writer<'_>) -> Result<Vec<Term<'w>>> {
    let (x, axes) = (f.floats(0), f.ints("axes")?.unwrap_or(&[0, 2, 3]));
    let centred = x - op!(ReduceMean(x, axes));
    let deviation = op!(Sqrt(op!(ReduceMean(centred * centred, axes))));
    Ok(vec![f.like(0, centred / (deviation + f64::from(f.float("epsilon")?.unwrap_or(1e-9))))?])
}

/// Multiplies by every group and then selects, which takes less memory than a copy of the weights for each token.
fn grouped_product<'w>(f: &'w Writer<'_>) -> Result<Vec<Term<'w>>> {
    let (weights, groups) = (f.floats(1), f.term(2).cast(tensorcell_ir::DType::I64));
    let weights = if f.flag("transB", false)? { op!(Transpose(weights), perm = vec![0i64, 2, 1]) } else { weights };
    let by_token = op!(Transpose(op!(MatMul(f.floats(0), weights))), perm = vec![1i64, 0, 2]);
    let selected = op!(GatherND(by_token, op!(Unsqueeze(groups, [2]))), batch_dims = 1);
    Ok(vec![f.like(0, f.optional_floats(3).map_or(selected, |bias| selected + op!(Gather(bias, groups))))?])
}
