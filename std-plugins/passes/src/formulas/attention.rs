//! `Softmax(scale * q · keys + mask) · v`, where the scale may also be on `q` and on `keys`.

use tensorcell_sdk::{Dim, Graph, Match, Value};

use crate::operands::{broadcasts_into, element_count, is_f32, same_dims};
use crate::permutation;
use crate::rules::{require, rewrite, since};

const PRODUCT: &str = "MatMul(
    on_q = &Mul|Div(q, by_q:scalar) or q,
    on_keys = &Mul|Div(keys, by_keys:scalar) or keys)";

/// The most elements of a constant mask that are looked through.
const MAX_MASK: i64 = 1 << 16;

/// The operands have four axes: batch, heads, rows and columns. `keys` is transposed, with a column for each key.
pub struct Attention {
    pub q: Value,
    pub keys: Value,
    pub v: Value,
    pub mask: Option<Value>,
    pub scale: f32,
}

/// Replaces each attention for which `write` gives a value.
pub fn replace(graph: Graph, write: fn(&Attention) -> Option<Value>) {
    let scores = format!("on_scores = Mul|Div({PRODUCT}, by_scores:scalar) or {PRODUCT}");
    let pattern = format!("MatMul(weights = Softmax(Add({scores}, mask) or {scores}), v)");
    rewrite(graph, &pattern, |found| write(&read(found)?));
}

/// Whether transposing the value moves no more data than the graph does already.
pub fn is_free_to_transpose(value: Value, perm: &[i64]) -> bool {
    permutation::behind(value).is_some() || value.shape().is_some_and(|dims| permutation::keeps_order(perm, &dims))
}

/// Whether ONNX's `Attention` on such operands means just the formula, in onnxruntime too: nothing is empty, nothing
/// broadcasts but the mask's batch and heads, and no query has all its keys masked.
pub fn is_plain(q: &[Dim], k: &[Dim], v: &[Dim], mask: Option<Value>) -> bool {
    let ([batch, heads, queries, _], [_, _, keys, _], [_, _, _, _]) = (q, k, v) else { return false };
    let scores = [batch, heads, queries, keys].map(Dim::clone);
    let fits = |dims: Vec<Dim>| {
        dims.len() >= 2 && broadcasts_into(&dims, &scores) && same_dims(&dims[dims.len() - 2..], &scores[2..])
    };
    same_dims(&q[..2], &k[..2])
        && same_dims(&k[..3], &v[..3])
        && ![q, k, v].iter().any(|dims| dims.contains(&Dim::Fixed(0)))
        && mask.is_none_or(|mask| is_f32(mask) && mask.shape().is_some_and(fits) && leaves_a_key(mask) == Some(true))
}

/// Whether each row of the mask is sure to hold more than the lowest float. Where one does not, the operator gives
/// zeros, and the formula NaN or an average.
fn leaves_a_key(mask: Value) -> Option<bool> {
    let is_open = |&element: &f64| element > f32::MIN.into();
    let Some(node) = mask.producer() else {
        require(element_count(mask)? <= MAX_MASK)?;
        let keys = mask.fixed_shape()?.pop()?.max(1) as usize;
        return Some(mask.floats()?.chunks(keys).all(|row| row.iter().any(is_open)));
    };
    let wiring = node.wiring();
    require(wiring.operator == "Where")?;
    Some(is_open(&wiring.input(1)?.scalar()?) && is_open(&wiring.input(2)?.scalar()?))
}

fn read(found: &Match) -> Option<Attention> {
    let default_axis = if since(13) { -1 } else { 1 };
    require(matches!(found.node("weights").attribute("axis").unwrap_or(default_axis), -1 | 3))?;
    let [q, keys, v] = ["q", "keys", "v"].map(|name| found[name]);
    require(is_f32(q) && [q, keys, v].iter().all(|operand| operand.rank() == Some(4)))?;

    let mut scale = 1.;
    for (node, factor) in [("on_q", "by_q"), ("on_keys", "by_keys"), ("on_scores", "by_scores")] {
        if let Some(factor) = found.get(factor) {
            scale *= if found.node(node).operator() == "Div" { 1. / factor.scalar()? } else { factor.scalar()? };
        }
    }
    let scale = scale as f32;
    scale.is_normal().then_some(Attention { q, keys, v, mask: found.get("mask"), scale })
}
