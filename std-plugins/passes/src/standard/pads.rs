//! Padding with zeros, which a convolution can do itself.

use tensorcell_sdk::{Graph, Match, Node, Value, op};

use crate::operands::{axis_index, list};
use crate::rules::{Rule, require, sweep};

const RULES: &[Rule<'_>] = &[("Conv|ConvTranspose(padded = &Pad(x, ...), w, b?)", absorb)];

pub fn fuse(graph: Graph) {
    sweep(graph, RULES);
}

fn absorb(found: &Match) -> Option<Value> {
    let conv = found.root();
    let rank = found["w"].rank()?;
    let margins = zero_margins(found.node("padded"), rank)?;
    require(conv.attribute::<String>("auto_pad").is_none_or(|how| how == "NOTSET"))?;
    require(conv.attribute::<Vec<i64>>("output_shape").is_none())?;

    let operator = conv.operator();
    let strides = conv.attribute::<Vec<i64>>("strides").unwrap_or_else(|| vec![1; rank - 2]);
    let mut pads = conv.attribute::<Vec<i64>>("pads").unwrap_or_else(|| vec![0; margins.len()]);
    require(pads.len() == margins.len() && strides.len() == rank - 2)?;
    for ((pad, margin), &stride) in pads.iter_mut().zip(margins).zip(strides.iter().cycle()) {
        // A transposed convolution's pads crop its result, which each zero lengthens by a stride.
        let change = if operator == "Conv" { margin } else { margin.checked_mul(stride)?.checked_neg()? };
        *pad = pad.checked_add(change).filter(|&pad| pad >= 0)?;
    }
    Some(op(&operator, ["x", "w", "b"].map(|name| found.get(name))).like(conv).with("pads", pads).add())
}

/// The zeros that a Pad puts before and then after each spatial axis, if that is all it does.
fn zero_margins(pad: Node, rank: usize) -> Option<Vec<i64>> {
    let value = pad.input(2).map_or(Some(pad.attribute("value").unwrap_or(0f32).into()), Value::scalar)?;
    require(rank > 2 && value == 0. && pad.attribute::<String>("mode").is_none_or(|mode| mode == "constant"))?;
    let pads = list(pad, "pads", 1)?;
    let axes = pad.input(3).map_or(Some((0..rank as i64).collect()), Value::ints)?;
    require(pads.len() == 2 * axes.len() && pads.iter().all(|&pad| pad >= 0))?;
    let mut before = vec![0; rank];
    let mut after = vec![0; rank];
    for (index, &axis) in axes.iter().enumerate() {
        let axis = axis_index(axis, rank)?;
        before[axis] = pads[index];
        after[axis] = pads[axes.len() + index];
    }
    (before[..2] == [0, 0] && after[..2] == [0, 0]).then(|| [&before[2..], &after[2..]].concat())
}
