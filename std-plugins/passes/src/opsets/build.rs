//! Adding nodes, in the form that the model's present opset has.
//!
//! Hundreds of places call these. Inlined, they would grow the plugin that every run loads.

use tensorcell_sdk::{ElementType, Graph, Tensor, Value, op, opset};

use super::rewrite::{Outcome, element_type};
pub use crate::operands::add_list as list;
use crate::operands::axis_index;

fn is_at_least(version: i64) -> bool {
    opset("") >= Some(version)
}

/// A node without attributes.
#[inline(never)]
pub fn apply(operator: &str, inputs: &[Value]) -> Value {
    op(operator, inputs.iter().copied()).add()
}

/// Adds no node if the value has the type already.
#[inline(never)]
pub fn cast(value: Value, to: ElementType) -> Value {
    if value.element_type() == to { value } else { op("Cast", [value]).with("to", i64::from(to.0)).add() }
}

pub fn is_half(element: ElementType) -> bool {
    matches!(element, ElementType::F16 | ElementType::BF16)
}

/// The value in float32, if it is a narrower float.
pub fn widened(value: Value) -> Value {
    if is_half(value.element_type()) { cast(value, ElementType::F32) } else { value }
}

#[inline(never)]
pub fn int(value: i64) -> Value {
    Graph::current().add_constant(&Tensor::i64(&[], &[value]))
}

#[inline(never)]
pub fn floats(values: &[f32]) -> Value {
    Graph::current().add_constant(&Tensor::f32(&[values.len() as u64], values))
}

/// A scalar of the same element type as `like`.
#[inline(never)]
pub fn number(like: Value, value: f64) -> Outcome<Value> {
    let element = element_type(like)?;
    Ok(if element.is_float() { Graph::current().add_scalar(element, value) } else { cast(int(value as i64), element) })
}

/// The size of one axis, as a list of one element.
#[inline(never)]
pub fn size(value: Value, axis: i64) -> Value {
    let shape = value.shape().unwrap_or_default();
    let index = axis_index(axis, shape.len());
    match index.and_then(|index| shape[index].fixed()) {
        Some(size) => list(&[size]),
        None => apply("Gather", &[apply("Shape", &[value]), list(&[index.map_or(axis, |index| index as i64)])]),
    }
}

/// The size of one axis, as a scalar.
pub fn length(value: Value, axis: i64) -> Value {
    apply("Gather", &[size(value, axis), int(0)])
}

/// The positions along one axis.
pub fn positions(value: Value, axis: i64) -> Value {
    apply("Range", &[int(0), length(value, axis), int(1)])
}

#[inline(never)]
pub fn concat(parts: &[Value], axis: i64) -> Value {
    op("Concat", parts.iter().copied()).with("axis", axis).add()
}

#[inline(never)]
pub fn reshape_like(value: Value, like: Value) -> Value {
    match like.fixed_shape() {
        Some(shape) => value.reshape(&shape),
        None => apply("Reshape", &[value, apply("Shape", &[like])]),
    }
}

#[inline(never)]
pub fn unsqueeze(value: Value, axes: &[i64]) -> Value {
    if is_at_least(13) {
        apply("Unsqueeze", &[value, list(axes)])
    } else {
        op("Unsqueeze", [value]).with("axes", axes.to_vec()).add()
    }
}

/// Any reduction but `ReduceSum`. It keeps the axes, and reduces all if none is given.
#[inline(never)]
pub fn reduce(operator: &str, value: Value, axes: &[i64]) -> Value {
    match axes {
        [] => apply(operator, &[value]),
        _ if is_at_least(18) => apply(operator, &[value, list(axes)]),
        _ => op(operator, [value]).with("axes", axes.to_vec()).add(),
    }
}

/// `start` and `end` are lists of one element.
#[inline(never)]
pub fn slice(value: Value, axis: i64, start: Value, end: Value, step: i64) -> Value {
    apply("Slice", &[value, start, end, list(&[axis]), list(&[step])])
}

/// `Where`, whose kernels for booleans are rare.
#[inline(never)]
pub fn select(condition: Value, yes: Value, no: Value) -> Value {
    if yes.element_type() != ElementType::BOOL {
        return apply("Where", &[condition, yes, no]);
    }
    apply("Or", &[apply("And", &[condition, yes]), apply("And", &[apply("Not", &[condition]), no])])
}
