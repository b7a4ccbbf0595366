//! Element-wise operators on ragged tensors: the dense kernel runs on the rows.
//!
//! Ragged operands have the same sequences. A dense one is broadcast, and has size 1 along the ragged axes.

use tensorcell_ir::{Dim, Fact, Facts, Tensor, TensorType, Type};

use super::{Dense, Known, RAGGED, Ragged, take};
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::{Call, InputRole, Kernel, Operator, Result, Schema, Threads, Traits, Value};

/// A target for each element-wise operator among `dense`.
pub(crate) fn targets(dense: &[Operator]) -> Vec<Operator> {
    /// For a variadic operator, one of the first this many inputs must be ragged.
    const CHECKED_INPUTS: usize = 8;
    let target = |dense: &Operator| {
        let target = Operator::target(dense.op.clone(), rule, kernel).any_kinds();
        let places = 0..CHECKED_INPUTS.min(dense.schema().map_or(0, Schema::most_inputs));
        places.fold(target.since(*dense.versions.start()), |target, at| target.when([(at, RAGGED)]))
    };
    let takes_rows =
        |dense: &&Operator| dense.traits.contains(Traits::ELEMENT_WISE) && dense.input_role(1) != InputRole::TypeOnly;
    dense.iter().filter(takes_rows).map(target).collect()
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let mut ragged = call.inputs.iter().flatten().filter_map(|fact| Some((&fact.ty, Known::of(&fact.ty)?)));
    let (ty, x) = ragged.next().ok_or_else(|| invalid!("it needs a ragged tensor"))?;
    let flat = |fact: &Fact| -> Result<Fact> {
        let clash = || invalid!("{ty} and {} do not broadcast", fact.ty);
        let counts_differ = |dims: &[Dim]| x.dims.is_some_and(|own| own[0].differs(&dims[0]));
        if let Some(other) = Known::of(&fact.ty) {
            let ranks_differ = other.dims.zip(x.dims).is_some_and(|(a, b)| a.len() != b.len());
            let differs = other.levels != x.levels || ranks_differ || other.dims.is_some_and(counts_differ);
            return if differs { Err(clash()) } else { Ok(other.values().into()) };
        }
        ensure!(matches!(fact.ty, Type::Unknown | Type::Tensor(_)), "{}", clash());
        let Some((own, dims)) = x.dims.zip(fact.dims()) else { return Ok(TensorType::unranked(fact.dtype()).into()) };
        let (outer, row) = dims.split_at(dims.len().saturating_sub(own.len() - x.levels - 1));
        let is_wide = |dim: &Dim| dim.known().is_some_and(|size| size != 1);
        let (first, ragged) = outer.split_at(outer.len().saturating_sub(x.levels));
        if first.len() > 1 || ragged.iter().any(is_wide) || first.iter().any(is_wide) && counts_differ(first) {
            return Err(clash());
        }
        Ok(if outer.is_empty() { fact.clone() } else { Fact::tensor(fact.dtype(), row.to_vec()) })
    };
    let inputs = call.inputs.iter().map(|input| input.map(flat).transpose()).collect::<Result<Vec<_>>>()?;
    let types = || Vec::from_iter(call.inputs.iter().flatten().map(|fact| fact.ty.to_string())).join(" and ");
    let rows = Dense::of(call).infer(&inputs).map_err(|error| match error {
        crate::Error::Invalid(cause) => invalid!("in the rows of {}, {cause}", types()),
        other => other,
    })?;
    one(x.with_values(&rows))
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    let dense = Dense::of(call);
    Kernel::general(move |inputs, threads| {
        let mut ragged = inputs.iter().flatten().filter_map(|input| input.ragged().ok());
        let x = ragged.next().ok_or_else(|| invalid!("it needs a ragged tensor"))?;
        let flat = |input: &Value| Ok(Value::from(rows(input, x, threads)?));
        let inputs = inputs.iter().map(|input| input.as_ref().map(flat).transpose()).collect::<Result<Vec<_>>>()?;
        Ok(vec![x.with_values(dense.run(&inputs, threads)?)])
    })
}

/// An operand as a tensor that broadcasts to the rows of `x`. The rule has checked its shape.
fn rows(operand: &Value, x: &Ragged, threads: &dyn Threads) -> Result<Tensor> {
    if let Value::Ragged(other) = operand {
        let is_alike = std::sync::Arc::ptr_eq(&other.offsets, &x.offsets) || other.offsets == x.offsets;
        ensure!(is_alike, "its ragged inputs have sequences of different lengths");
        return Ok(other.values.clone());
    }
    let tensor = operand.tensor()?;
    let (outer, row) = tensor.shape().split_at(tensor.shape().len().saturating_sub(x.values.shape().len() - 1));
    match outer.iter().product() {
        1 => Ok(tensor.reshaped(row)?),
        sequences => {
            let ends = x.row_offsets(0);
            let owners =
                (0i64..).zip(ends.windows(2)).flat_map(|(at, ends)| std::iter::repeat_n(at, ends[1] - ends[0]));
            take(&tensor.reshaped(&[&[sequences], row].concat())?, Tensor::vector(owners.collect()), threads)
        }
    }
}
