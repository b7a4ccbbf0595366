//! `Softmax(scale * q · keys + mask) · v`, where the scale may also be on `q` and on `keys`.

use tensorcell_sdk::{Dim, Graph, Match, Pattern, Value};

use crate::operands::{broadcasts_into, element_count, is_f32, same_dims};
use crate::permutation;
use crate::rules::{is_valid, require, rewrite, since};

const PRODUCT: &str = "MatMul(
    on_q = &Mul|Div(q, by_q:scalar) or q,
    on_keys = &Mul|Div(keys, by_keys:scalar) or keys)";

/// The largest constant mask, in elements, that is inspected.
const MAX_MASK: i64 = 1 << 16;

/// The most masks on one matrix of scores.
const MAX_MASKS: usize = 3;

/// The permutation that gives `keys` a row for each key.
pub const KEYS_AS_ROWS: [i64; 4] = [0, 1, 3, 2];

/// A change to the scores.
pub enum Mask {
    Added(Value),
    /// Where the condition is `when`, they become a constant.
    Filled {
        condition: Value,
        fill: Value,
        when: bool,
    },
}

impl Mask {
    /// The value that broadcasts with the scores.
    pub fn shaped(&self) -> Value {
        let (Self::Added(value) | Self::Filled { condition: value, .. }) = *self;
        value
    }
}

/// The operands have four axes: batch, heads, rows and columns. `keys` is transposed, with a column for each key.
pub struct Attention {
    pub q: Value,
    pub keys: Value,
    pub v: Value,
    /// In the order in which they apply.
    pub masks: Vec<Mask>,
    pub scale: f32,
    /// Whether weights that are NaN become zero.
    pub zero_nans: bool,
}

/// Replaces each attention for which `write` returns a value.
pub fn replace(graph: Graph, write: fn(&Attention) -> Option<Value>) {
    let product = Pattern::new(&format!("on_scores = Mul|Div({PRODUCT}, by_scores:scalar) or {PRODUCT}"));
    let pattern =
        "MatMul(weights = Softmax(scores) or guarded = Where(IsNaN(weights), 0, weights = Softmax(scores)), v)";
    rewrite(graph, pattern, |found| write(&read(found, &product)?));
}

/// The matmul that computes these scores, and the masks applied after it.
fn unmask(scores: Value, product: &Pattern, most: usize) -> Option<(Match, Vec<Mask>)> {
    let node = scores.producer().filter(|node| scores.use_count() == 1 && node.graph() == Graph::current())?;
    if let Some(found) = product.match_at(node) {
        return Some((found, Vec::new()));
    }
    let wiring = node.wiring();
    let most = most.checked_sub(1)?;
    let filled = |condition, fill: Value, when| {
        (fill.scalar().is_some() && fill.rank()? <= 4).then_some(Mask::Filled { condition, fill, when })
    };
    let ways = match (wiring.operator.as_str(), &wiring.inputs[..]) {
        ("Add", &[Some(a), Some(b)]) => [(a, Some(Mask::Added(b))), (b, Some(Mask::Added(a)))],
        ("Where", &[Some(condition), Some(a), Some(b)]) => {
            [(a, filled(condition, b, false)), (b, filled(condition, a, true))]
        }
        _ => return None,
    };
    require(is_valid(node, &wiring.operator))?;
    ways.into_iter().find_map(|(inner, mask)| {
        let mask = mask?;
        let (found, mut masks) = unmask(inner, product, most)?;
        masks.push(mask);
        Some((found, masks))
    })
}

/// What a `Mul` or a `Div` of a match multiplies by, given the names of the node and of its scalar.
pub fn factor(found: &Match, node: &str, scalar: &str) -> Option<f64> {
    let Some(scalar) = found.get(scalar) else { return Some(1.) };
    Some(if found.node(node).operator() == "Div" { 1. / scalar.scalar()? } else { scalar.scalar()? })
}

/// Whether transposing the value moves no more data than the graph does already.
pub fn is_free_to_transpose(value: Value, perm: &[i64]) -> bool {
    permutation::behind(value).is_some() || value.shape().is_some_and(|dims| permutation::keeps_order(perm, &dims))
}

/// Whether ONNX's `Attention` on such operands means just the formula, in onnxruntime too: nothing broadcasts but
/// the mask's batch and heads, and no query has all its keys masked.
pub fn is_plain(q: &[Dim], k: &[Dim], v: &[Dim], mask: Option<Value>) -> bool {
    let ([batch, heads, queries, _], [_, _, keys, _], [_, _, _, _]) = (q, k, v) else { return false };
    let scores = [batch, heads, queries, keys].map(Dim::clone);
    let fits = |dims: Vec<Dim>| {
        dims.len() >= 2 && broadcasts_into(&dims, &scores) && same_dims(&dims[dims.len() - 2..], &scores[2..])
    };
    same_dims(&q[..2], &k[..2])
        && same_dims(&k[..3], &v[..3])
        && ![q, k, v].iter().any(|dims| dims.contains(&Dim::Fixed(0)))
        && mask
            .is_none_or(|mask| is_f32(mask) && mask.shape().is_some_and(fits) && has_unmasked_key(mask) == Some(true))
}

/// Whether each row of the mask is sure to hold more than the lowest float. Where one does not, the operator gives
/// zeros, and the formula NaN or an average.
fn has_unmasked_key(mask: Value) -> Option<bool> {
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

fn read(found: &Match, product: &Pattern) -> Option<Attention> {
    let default_axis = if since(13) { -1 } else { 1 };
    require(matches!(found.node("weights").attribute("axis").unwrap_or(default_axis), -1 | 3))?;
    let (product, masks) = unmask(found["scores"], product, MAX_MASKS)?;
    let q = product["q"];
    let keys = product["keys"];
    let v = found["v"];
    require(is_f32(q) && [q, keys, v].iter().all(|operand| operand.rank() == Some(4)))?;

    let factors = [("on_q", "by_q"), ("on_keys", "by_keys"), ("on_scores", "by_scores")];
    let scale = factors.iter().map(|(node, scalar)| factor(&product, node, scalar)).product::<Option<f64>>()? as f32;
    scale.is_normal().then_some(Attention { q, keys, v, masks, scale, zero_nans: found.get("guarded").is_some() })
}
