//! Multi-head attention, from the Transposes that split the heads to the one that joins them.

use tensorcell_sdk::{Dim, Graph, Match, Value};

use super::{fused, is_f32, require, rewrite};

const PRODUCT: &str = "MatMul(tq = &Transpose(q), tk = &Transpose(k))";
const HEADS_FIRST: [i64; 4] = [0, 2, 1, 3];
const KEYS_LAST: [i64; 4] = [0, 2, 3, 1];

pub fn fuse(graph: Graph) {
    let scores = format!("scaled = Mul|Div({PRODUCT}, scale:scalar) or {PRODUCT}");
    let pattern =
        format!("out = Transpose(MatMul(weights = Softmax(Add({scores}, mask) or {scores}), tv = &Transpose(v)))");
    rewrite(graph, &pattern, attention);
}

fn attention(found: &Match) -> Option<Value> {
    let permutes = |name, wanted: [i64; 4]| found.node(name).attribute("perm") == Some(wanted.to_vec());
    require(["tq", "tv", "out"].into_iter().all(|name| permutes(name, HEADS_FIRST)) && permutes("tk", KEYS_LAST))?;
    // Before opset 13 the default axis is 1.
    let default_axis = if tensorcell_sdk::opset("")? >= 13 { -1 } else { 1 };
    require(matches!(found.node("weights").attribute("axis").unwrap_or(default_axis), -1 | 3))?;

    let [q, k, v] = ["q", "k", "v"].map(|name| found[name]);
    require(is_f32(q))?;
    if let Some(mask) = found.get("mask") {
        require(fits(&mask.shape()?, [q.shape()?.get(1)?, k.shape()?.get(1)?]))?;
    }

    let scale = match found.get("scale") {
        None => 1.,
        Some(scale) if found.node("scaled").operator() == "Div" => 1. / scale.scalar()?,
        Some(scale) => scale.scalar()?,
    };
    Some(fused("Attention", &[Some(q), Some(k), Some(v), found.get("mask")]).with("scale", scale as f32).add())
}

/// Whether adding the mask leaves the rank of the scores, and their numbers of queries and keys, as they are.
fn fits(mask: &[Dim], scores: [&Dim; 2]) -> bool {
    let stretches = |(mask, scores): (&Dim, &Dim)| *scores == Dim::Fixed(1) && *mask != Dim::Fixed(1);
    mask.len() <= 4 && !mask.iter().rev().zip(scores.into_iter().rev()).any(stretches)
}
