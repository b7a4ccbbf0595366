//! Multi-head attention, with the Transposes that split the heads. The one that joins them cancels with ours.

use tensorcell_sdk::{Dim, Graph, Match, Pattern, Value, op};

use super::fused;
use crate::formulas::attention::{self, Attention, KEYS_AS_ROWS, Mask, is_free_to_transpose};
use crate::operands::{is_f32, same_dims};
use crate::permutation;
use crate::rules::{require, rewrite};

const SAME: [i64; 4] = [0, 1, 2, 3];
const SWAP_HEADS: [i64; 4] = [0, 2, 1, 3];

pub fn fuse(graph: Graph) {
    attention::replace(graph, |Attention { q, keys, v, masks, scale, zero_nans }| {
        require(is_free_to_transpose(*keys, &KEYS_AS_ROWS))?;
        write([(*q, SAME), (*keys, KEYS_AS_ROWS), (*v, SAME)], masks, *scale, *zero_nans)
    });
    rewrite(graph, "Attention(q, k, v, mask?)", lower);
    for found in graph.matches("ai.tensorcell.Attention(view = Reshape(by = Mul|Div(q, k:scalar), shape), ...)") {
        absorb_scale(&found);
    }
}

/// ONNX's own operator, in the form that `standard` writes, if that saves a Transpose.
fn lower(found: &Match) -> Option<Value> {
    let node = found.root();
    let mask = found.get("mask");
    let [q, k, v] = ["q", "k", "v"].map(|name| found[name]);
    require(node.attribute_names() == ["scale"] && node.wiring().outputs.len() == 1 && is_f32(q))?;
    require(attention::is_plain(&q.shape()?, &k.shape()?, &v.shape()?, mask))?;
    require([q, k, v].into_iter().any(|operand| permutation::behind(operand).is_some()))?;
    write([q, k, v].map(|operand| (operand, SAME)), mask.map(Mask::Added).as_slice(), node.attribute("scale")?, false)
}

/// Queries that were scaled before their heads were split.
fn absorb_scale(found: &Match) -> Option<()> {
    let node = found.root();
    let scale = (f64::from(node.attribute("scale").unwrap_or(1f32)) * attention::factor(found, "by", "k")?) as f32;
    require(scale.is_normal() && found["view"].use_count() == 1)?;
    node.set_attribute("scale", scale);
    found["by"].replace_with(found["q"]);
    Some(())
}

/// Each operand comes with the permutation that gives it the axes batch, heads, rows and width.
fn write(operands: [(Value, [i64; 4]); 3], masks: &[Mask], scale: f32, zero_nans: bool) -> Option<Value> {
    let size =
        |operand: usize, axis: usize| operands[operand].0.shape()?.get(operands[operand].1[axis] as usize).cloned();
    let heads = size(0, 1)?;
    let scores = [size(0, 2)?, size(1, 2)?];
    require(masks.iter().all(|mask| mask.shaped().shape().is_some_and(|dims| fits(&dims, &scores))))?;
    let mask = masks.iter().fold(None, |sum, mask| Some(combine_masks(sum, mask)));
    let mut inputs = Vec::new();
    let mut heads_first = Vec::new();
    let mut grouped = false;
    for (index, (operand, perm)) in (0..).zip(operands) {
        let (source, first) = permutation::behind(operand).unwrap_or((operand, SAME.to_vec()));
        if permutation::compose(&first, &perm)? == SAME {
            // One head of queries may be broadcast to those of the other operand, and then has no groups.
            let shared = (index > 0 && heads != Dim::Fixed(1)).then(|| before_repeating(source, &heads)).flatten();
            grouped |= shared.is_some();
            heads_first.push(index);
            inputs.push(shared.or(Some(source)));
        } else {
            inputs.push(Some(permutation::apply(operand, &permutation::compose(&perm, &SWAP_HEADS)?)));
        }
    }
    inputs.push(mask);
    inputs.push(masks.iter().filter_map(kept).reduce(|all, kept| op("And", [all, kept]).add()));
    let mut node = fused("Attention", &inputs).with("scale", scale);
    if !heads_first.is_empty() {
        node = node.with("heads_first", heads_first);
    }
    for (name, _) in [("grouped", grouped), ("zero_nans", zero_nans)].into_iter().filter(|&(_, is_set)| is_set) {
        node = node.with(name, 1);
    }
    Some(node.add().transpose(&SWAP_HEADS))
}

/// One additive mask that combines the earlier masks with this one. A score that a `Where` fills counts as zero.
fn combine_masks(sum: Option<Value>, mask: &Mask) -> Value {
    match *mask {
        Mask::Added(mask) => sum.map_or(mask, |sum| sum + mask),
        Mask::Filled { condition, fill, when } => {
            let open = sum.unwrap_or_else(|| Graph::current().add_scalar(fill.element_type(), 0.));
            op("Where", if when { [condition, fill, open] } else { [condition, open, fill] }).add()
        }
    }
}

/// Where the scores are not filled.
fn kept(mask: &Mask) -> Option<Value> {
    let Mask::Filled { condition, when, .. } = *mask else { return None };
    Some(if when { op("Not", [condition]).add() } else { condition })
}

/// Keys or values as they were before each of their heads was repeated for a group of the queries' `heads`.
fn before_repeating(operand: Value, heads: &Dim) -> Option<Value> {
    let node = operand.producer().filter(|node| node.operator() == "Reshape")?;
    let found =
        Pattern::new("Reshape(repeated = &Expand(spaced = &Unsqueeze|Reshape(x, ...), _), _)").match_at(node)?;
    let x = found["x"].shape()?;
    let [batch, Dim::Fixed(groups @ 1..), rows, width] = &x[..] else { return None };
    let with = |middle: &[Dim]| [std::slice::from_ref(batch), middle, &[rows.clone(), width.clone()]].concat();
    let [groups, one, each] = [*groups, 1, heads.fixed()? / groups].map(Dim::Fixed);
    let spaced = with(&[groups.clone(), one]);
    let repeated = with(&[groups, each]);
    require(same_dims(&found["spaced"].shape()?, &spaced) && same_dims(&found["repeated"].shape()?, &repeated))?;
    // A computed size that might be zero hides what the result's is, so it may have to be read from the target shape.
    let joined = with(std::slice::from_ref(heads));
    let is_joined = |dims: Option<Vec<Dim>>| dims.is_some_and(|dims| same_dims(&dims, &joined));
    (is_joined(operand.shape()) || is_joined(node.input(1)?.elements())).then_some(found["x"])
}

/// Whether adding the mask leaves the rank of the scores, and their numbers of queries and keys, as they are.
fn fits(mask: &[Dim], scores: &[Dim; 2]) -> bool {
    let stretches = |(mask, scores): (&Dim, &Dim)| *scores == Dim::Fixed(1) && *mask != Dim::Fixed(1);
    mask.len() <= 4 && !mask.iter().rev().zip(scores.iter().rev()).any(stretches)
}
