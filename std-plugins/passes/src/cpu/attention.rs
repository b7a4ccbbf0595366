//! Multi-head attention, with the Transposes that split the heads. The one that joins them cancels with ours.

use tensorcell_sdk::{Dim, Graph, Match, Value};

use super::fused;
use crate::formulas::attention::{self, Attention, is_free_to_transpose};
use crate::operands::is_f32;
use crate::permutation;
use crate::rules::{require, rewrite};

const SWAP_HEADS: [i64; 4] = [0, 2, 1, 3];
const KEYS_SECOND: [i64; 4] = [0, 3, 1, 2];

pub fn fuse(graph: Graph) {
    attention::replace(graph, |&Attention { q, keys, v, mask, scale }| {
        write([(q, SWAP_HEADS), (keys, KEYS_SECOND), (v, SWAP_HEADS)], mask, scale)
    });
    rewrite(graph, "Attention(q, k, v, mask?)", lower);
}

/// ONNX's own operator, in the form that `standard` writes.
fn lower(found: &Match) -> Option<Value> {
    let (node, mask) = (found.root(), found.get("mask"));
    let [q, k, v] = ["q", "k", "v"].map(|name| found[name]);
    require(node.attribute_names() == ["scale"] && node.wiring().outputs.len() == 1 && is_f32(q))?;
    require(attention::is_plain(&q.shape()?, &k.shape()?, &v.shape()?, mask))?;
    write([q, k, v].map(|operand| (operand, SWAP_HEADS)), mask, node.attribute("scale")?)
}

/// Each operand comes with the permutation that gives it the axes batch, rows, heads and width.
fn write(operands: [(Value, [i64; 4]); 3], mask: Option<Value>, scale: f32) -> Option<Value> {
    require(operands.iter().all(|(operand, perm)| is_free_to_transpose(*operand, perm)))?;
    if let Some(mask) = mask {
        let rows = |(operand, perm): (Value, [i64; 4])| operand.shape()?.get(perm[1] as usize).cloned();
        require(fits(&mask.shape()?, [rows(operands[0])?, rows(operands[1])?]))?;
    }
    let [q, k, v] = operands.map(|(operand, perm)| Some(permutation::apply(operand, &perm)));
    Some(fused("Attention", &[q, k, v, mask]).with("scale", scale).add().transpose(&SWAP_HEADS))
}

/// Whether adding the mask leaves the rank of the scores, and their numbers of queries and keys, as they are.
fn fits(mask: &[Dim], scores: [Dim; 2]) -> bool {
    let stretches = |(mask, scores): (&Dim, &Dim)| *scores == Dim::Fixed(1) && *mask != Dim::Fixed(1);
    mask.len() <= 4 && !mask.iter().rev().zip(scores.iter().rev()).any(stretches)
}
