//! Negative axes, lists that moved from an attribute to an input, and the axis of `Softmax`.

use tensorcell_sdk::{Dim, ElementType, Value, op};

use super::indexing::wrapped;
use crate::opsets::build::{apply, int, list, reshape_like};
use crate::opsets::rewrite::{Outcome, Rewrite, Setting, index, known_ints, rank, shape};

fn from_front(axes: &[i64], rank: usize) -> Outcome<Vec<i64>> {
    axes.iter().map(|&axis| Ok(if axis < 0 { index(axis, rank)? as i64 } else { axis })).collect()
}

pub fn count_from_front(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    let axes = node.ints("axes");
    // These two count in the axes of their result.
    let added = match node.operator.as_str() {
        "Unsqueeze" => axes.len(),
        "OneHot" => 1,
        _ => 0,
    };
    if let Some(axis @ ..0) = node.node.attribute::<i64>("axis") {
        // Both had -1 as their default from the start.
        if axis != -1 || !matches!(node.operator.as_str(), "OneHot" | "TopK") {
            node.set("axis", Setting::Int(index(axis, rank(x)? + added)? as i64));
        }
    }
    if axes.iter().any(|&axis| axis < 0) {
        let mut axes = from_front(&axes, rank(x)? + added)?;
        axes.sort_unstable();
        node.set("axes", Setting::Ints(axes));
    }
    Ok(())
}

pub fn slice_from_front(node: &mut Rewrite<'_>) -> Outcome {
    let Some(axes) = node.optional(3) else { return Ok(()) };
    if known_ints(axes).is_none_or(|axes| axes.iter().any(|&axis| axis < 0)) {
        let rank = rank(node.input(0)?)?;
        let axes = match known_ints(axes) {
            Some(known) if axes.element_type() == ElementType::I64 => list(&from_front(&known, rank)?),
            _ => wrapped(axes, int(rank as i64))?,
        };
        node.set_input(3, axes);
    }
    Ok(())
}

pub fn scan_from_front(node: &mut Rewrite<'_>) -> Outcome {
    for (name, values) in [("scan_input_axes", node.inputs.clone()), ("scan_output_axes", node.outputs.clone())] {
        let mut axes = node.ints(name);
        if axes.iter().any(|&axis| axis < 0) {
            // The scanned values come last.
            for (axis, value) in axes.iter_mut().rev().zip(values.into_iter().rev()).filter(|(axis, _)| **axis < 0) {
                *axis = index(*axis, rank(value.ok_or("it omits a value that it scans")?)?)? as i64;
            }
            node.set(name, Setting::Ints(axes));
        }
    }
    Ok(())
}

fn list_name(node: &Rewrite<'_>) -> &'static str {
    if node.operator == "Split" { "split" } else { "axes" }
}

pub fn list_to_input(node: &mut Rewrite<'_>) -> Outcome {
    let name = list_name(node);
    let elements = node.ints(name);
    if !elements.is_empty() || node.operator == "Unsqueeze" {
        node.set_input(1, list(&elements));
    }
    node.remove(&[name]);
    Ok(())
}

pub fn list_to_attribute(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    let name = list_name(node);
    let elements = node.constant_ints(1, name)?;
    if elements.is_empty() && (node.operator == "Unsqueeze" || node.int("noop_with_empty_axes") == Ok(1)) {
        // A reduction over no axes still applies its other steps.
        return node.replace(&[match node.operator.as_str() {
            "ReduceL1" | "ReduceL2" => apply("Abs", &[x]),
            "ReduceLogSum" => apply("Log", &[x]),
            "ReduceSumSquare" => x * x,
            _ => apply("Identity", &[x]),
        }]);
    }
    node.inputs.truncate(1);
    node.remove(&["noop_with_empty_axes"]);
    if !elements.is_empty() {
        node.set(name, Setting::Ints(elements));
    }
    Ok(())
}

/// Whether all axes after this one have size 1, so that both definitions of `Softmax` agree.
fn is_last(x: Value, axis: i64) -> bool {
    let later_are_ones = || Outcome::Ok(shape(x)?[index(axis, rank(x)?)? + 1..].iter().all(|it| *it == Dim::Fixed(1)));
    axis == -1 || later_are_ones() == Ok(true)
}

/// Before opset 13, it works on the axis and all later ones together.
pub fn softmax_of_one_axis(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    let axis = node.int("axis")?;
    if is_last(x, axis) {
        node.set("axis", Setting::Int(axis));
        return Ok(());
    }
    x.rank().map(|rank| index(axis, rank)).transpose()?;
    let rows = op("Flatten", [x]).with("axis", axis).add();
    node.replace(&[reshape_like(op(&node.operator, [rows]).with("axis", -1).add(), x)])
}

pub fn softmax_of_later_axes(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    let axis = node.int("axis")?;
    if is_last(x, axis) {
        node.set("axis", Setting::Int(axis));
        return Ok(());
    }
    let rank = rank(x)?;
    let mut swap = Vec::from_iter(0..rank as i64);
    swap.swap(index(axis, rank)?, rank - 1);
    node.replace(&[op(&node.operator, [x.transpose(&swap)]).with("axis", rank as i64 - 1).add().transpose(&swap)])
}
