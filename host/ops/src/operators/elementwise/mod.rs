//! Operators that compute each element from the elements at the same position, after broadcasting.

mod arithmetic;
mod cast;
mod engine;
mod float_to_int;
mod logic;
mod primitive;
mod special_functions;
mod trigonometry;
mod unary;

pub(crate) use arithmetic::add;
pub use primitive::Primitive;
use tensorcell_ir::{DType, Dim, Dims, Fact, Facts, TensorType};

use crate::framework::broadcast::broadcast_dims;
use crate::framework::call::one;
use crate::framework::error::ensure;
use crate::framework::symbolic::{elements, propagate_values};
use crate::kernels::strided::StridedLayout;
use crate::{Call, Error, Operator, Result};

pub(crate) fn operators() -> Vec<Operator> {
    let parts = [arithmetic::operators, cast::operators, logic::operators, unary::operators];
    parts.iter().flat_map(|part| part()).map(Operator::element_wise).collect()
}

/// A tensor of `dtype` with the shape that all inputs broadcast to.
fn broadcast_fact(call: &Call<'_>, dtype: DType) -> Result<Fact> {
    let mut dims = Dims::new();
    for index in 0..call.inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1) {
        ensure!(call.optional(index).is_some(), "its input {index} is missing");
        dims = match call.dims(index) {
            Ok(first) if index == 0 => first.into(),
            Err(Error::Unranked) => return Ok(TensorType::unranked(dtype).into()),
            next => broadcast_dims(&dims, next?)?,
        };
    }
    Ok(TensorType { dtype, dims: Some(dims) }.into())
}

/// The elements of a small tensor, broadcast to `shape`.
pub(crate) fn broadcast_elements(fact: &Fact, shape: &[usize]) -> Option<Vec<Dim>> {
    Some(StridedLayout::broadcast([&fact.shape()?], shape).gather(&elements(fact)?, shape.iter().product()))
}

/// An operator's result for two symbolic elements.
type Combine = fn(&Dim, &Dim) -> Option<Dim>;

/// The rule for inputs of one element type. The result has that type too, unless `result` names another.
fn broadcasting(result: Option<DType>, combine: Combine) -> impl Fn(&Call<'_>) -> Result<Facts> {
    move |call| {
        let dtype = call.common_dtype(0..call.inputs.len())?;
        one(propagate_values(broadcast_fact(call, result.unwrap_or(dtype))?, |shape| {
            matches!(dtype, DType::I64 | DType::I32 | DType::Bool).then_some(())?;
            let mut operands = call.inputs.iter().flatten().map(|input| broadcast_elements(input, shape));
            let first = operands.next()??;
            operands.try_fold(first, |a, b| {
                Some(a.iter().zip(&b?).map(|(a, b)| combine(a, b).unwrap_or(Dim::Unknown)).collect())
            })
        }))
    }
}
