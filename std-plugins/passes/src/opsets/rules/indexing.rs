//! Gathers, scatters, and operators that find or mask positions.

use tensorcell_sdk::{ElementType, Value};

use super::axes::count_from_front;
use crate::opsets::build::{apply, cast, int, length, list, number, positions, select, slice, unsqueeze};
use crate::opsets::rewrite::{Outcome, Rewrite, Setting, element_type, known_ints};

/// Indices into an axis of this length, counted from its start.
pub fn wrapped(indices: Value, length: Value) -> Outcome<Value> {
    let element = element_type(indices)?;
    // Only floats can be compared in every opset.
    let as_floats = cast(indices, ElementType::F32);
    let is_negative = apply("Less", &[as_floats, number(as_floats, 0.)?]);
    Ok(indices + cast(is_negative, element) * cast(length, element))
}

pub fn without_negative_indices(node: &mut Rewrite<'_>) -> Outcome {
    let indices = node.input(1)?;
    let least = indices.range().map(|(least, _)| least as i64).or_else(|| known_ints(indices)?.into_iter().min());
    if least.is_none_or(|least| least < 0) {
        node.set_input(1, wrapped(indices, length(node.input(0)?, node.int("axis")?))?);
    }
    count_from_front(node)
}

pub fn scatter_to_elements(node: &mut Rewrite<'_>) -> Outcome {
    node.operator = "ScatterElements".into();
    Ok(())
}

pub fn elements_to_scatter(node: &mut Rewrite<'_>) -> Outcome {
    node.operator = "Scatter".into();
    without_negative_indices(node)
}

pub fn older_reductions(node: &mut Rewrite<'_>) -> Outcome {
    let reduction = node.node.attribute::<String>("reduction").unwrap_or_default();
    let newer: &[&str] = if node.from == 18 { &["max", "min"] } else { &["mean"] };
    node.require(!newer.contains(&reduction.as_str()), &format!("reduction = {reduction}"))
}

pub fn with_int64_indices(node: &mut Rewrite<'_>) -> Outcome {
    node.set_input(1, cast(node.input(1)?, ElementType::I64));
    older_reductions(node)
}

pub fn k_to_input(node: &mut Rewrite<'_>) -> Outcome {
    node.set_input(1, list(&[node.int("k")?]));
    node.remove(&["k"]);
    Ok(())
}

pub fn k_to_attribute(node: &mut Rewrite<'_>) -> Outcome {
    let [k] = node.constant_ints(1, "K")?[..] else { return Err("its K is not one number".into()) };
    node.set("k", Setting::Int(k));
    node.inputs.truncate(1);
    Ok(())
}

/// The older operator always sorts, which is one of the orders that `sorted = 0` allows.
pub fn top_k_of_largest(node: &mut Rewrite<'_>) -> Outcome {
    count_from_front(node)?;
    node.remove(&["largest", "sorted"]);
    if node.int("largest")? != 0 {
        return Ok(());
    }
    let x = node.input(0)?;
    node.require(element_type(x)?.is_float(), "an input of integers")?;
    let results = node.copy_with(&[Some(-x), node.optional(1)]).add_with_outputs(2);
    node.replace(&[-results[0], results[1]])
}

/// The last index is the first one of the reversed axis.
pub fn first_index(node: &mut Rewrite<'_>) -> Outcome {
    node.remove(&["select_last_index"]);
    if node.int("select_last_index")? == 0 {
        return Ok(());
    }
    let x = node.input(0)?;
    let axis = node.int("axis")?;
    let reversed = slice(x, axis, list(&[-1]), list(&[i64::MIN]), -1);
    node.replace(&[length(x, axis) - int(1) - node.copy_with(&[Some(reversed)]).add()])
}

pub fn trilu(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    node.require(element_type(x)? != ElementType::STRING, "an input of strings")?;
    let diagonals = positions(x, -1) - unsqueeze(positions(x, -2), &[1]);
    let comparison = if node.int("upper")? == 0 { "Greater" } else { "Less" };
    let is_dropped = apply(comparison, &[diagonals, node.optional(1).unwrap_or_else(|| int(0))]);
    node.replace(&[select(is_dropped, number(x, 0.)?, x)])
}
