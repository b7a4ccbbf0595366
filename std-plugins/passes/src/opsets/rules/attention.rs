//! `Attention`, `LinearAttention` and `RotaryEmbedding`.

use tensorcell_sdk::{ElementType, Value, op};

use crate::opsets::build::{
    apply, cast, concat, floats, int, length, list, number, positions, reduce, reshape_like, select, size, slice,
    unsqueeze,
};
use crate::opsets::rewrite::{Outcome, Rewrite, element_type, rank, shape};

const WINDOWS: [&str; 2] = ["left_window_size", "right_window_size"];
/// Between `[batch, sequence, heads, size]` and `[batch, heads, sequence, size]`.
const SWAP_HEADS: [i64; 4] = [0, 2, 1, 3];

pub fn linear_without_value_heads(node: &mut Rewrite<'_>) -> Outcome {
    node.require(!node.is_read(2), "the output states")?;
    node.outputs.truncate(2);
    let heads = node.int("v_num_heads")?;
    node.remove(&["v_num_heads"]);
    node.require(heads == 0 || heads == node.int("kv_num_heads")?, "another number of value heads than of key heads")
}

/// Opset 25 forbids these attributes where the shapes tell the heads.
pub fn without_unused_heads(node: &mut Rewrite<'_>) -> Outcome {
    if node.input(0)?.rank() == Some(4) {
        node.remove(&["q_num_heads", "kv_num_heads"]);
    }
    Ok(())
}

pub fn without_windows(node: &mut Rewrite<'_>) -> Outcome {
    node.remove(&WINDOWS);
    if WINDOWS.iter().all(|name| node.int(name) == Ok(-1)) { Ok(()) } else { attention(node) }
}

/// Opset 24 brought the lengths of padded keys, and masks that are shorter than the keys.
pub fn without_padding(node: &mut Rewrite<'_>) -> Outcome {
    if node.optional(6).is_some() {
        return attention(node);
    }
    node.inputs.truncate(6);
    if let Some(mask) = node.optional(3) {
        let new = size(node.input(1)?, -2);
        node.set_input(3, padded_mask(mask, node.optional(4).map_or(new, |past| size(past, -2) + new))?);
    }
    Ok(())
}

/// Hides the keys that the mask does not reach. `keys` is a list with their number.
fn padded_mask(mask: Value, keys: Value) -> Outcome<Value> {
    let own = size(mask, -1);
    if own.elements().zip(keys.elements()).is_some_and(|(own, keys)| own[0].same(&keys[0])) {
        return Ok(mask);
    }
    let hidden = if element_type(mask)?.is_float() { f64::NEG_INFINITY } else { 0. };
    Ok(apply("Pad", &[mask, concat(&[list(&[0]), keys - own], 0), number(mask, hidden)?, list(&[-1])]))
}

/// Repeats each head of the keys or the values for the query heads that share it.
fn repeat_heads(value: Value, query: Value) -> Outcome<Value> {
    if shape(value)?[1].same(&shape(query)?[1]) {
        return Ok(value);
    }
    let heads = size(query, 1);
    let repeated = apply("Expand", &[unsqueeze(value, &[2]), concat(&[heads / size(value, 1), list(&[1, 1])], 0)]);
    Ok(apply("Reshape", &[repeated, concat(&[size(value, 0), heads, size(value, 2), size(value, 3)], 0)]))
}

/// Which keys each query sees by their positions alone, if it does not see all.
fn visible_keys(node: &Rewrite<'_>, query: Value, key: Value) -> Outcome<Option<Value>> {
    let lengths = node.optional(6).map(|lengths| unsqueeze(lengths, &[1, 2, 3]));
    let [left, right] = WINDOWS.map(|name| node.int(name).ok().filter(|&size| size >= 0));
    let right = if node.int("is_causal")? != 0 { Some(0) } else { right };
    let keys = positions(key, 2);
    let mut queries = unsqueeze(positions(query, 2), &[1]);
    if let Some(past) = node.optional(4) {
        queries = queries + length(past, 2);
    } else if let Some(lengths) = lengths {
        queries = queries + (lengths - length(query, 2));
    }
    let conditions = [
        right.map(|size| apply("LessOrEqual", &[keys - queries, int(size)])),
        left.map(|size| apply("LessOrEqual", &[queries - keys, int(size)])),
        lengths.map(|lengths| apply("Less", &[keys, lengths])),
    ];
    Ok(conditions.into_iter().flatten().reduce(|all, next| apply("And", &[all, next])))
}

/// What is added to the scores, if anything is.
fn bias(node: &Rewrite<'_>, query: Value, key: Value) -> Outcome<Option<Value>> {
    let hide = |visible, bias| Outcome::Ok(select(visible, bias, number(query, f64::NEG_INFINITY)?));
    let zero = number(query, 0.)?;
    let mut bias = None;
    if let Some(mut mask) = node.optional(3) {
        if node.from >= 24 {
            mask = padded_mask(mask, size(key, 2))?;
        }
        let is_boolean = element_type(mask)? == ElementType::BOOL;
        bias = Some(if is_boolean { hide(mask, zero)? } else { cast(mask, query.element_type()) });
    }
    visible_keys(node, query, key)?.map_or(Ok(bias), |visible| hide(visible, bias.unwrap_or(zero)).map(Some))
}

fn lowest(element: ElementType) -> f64 {
    match element {
        ElementType::F16 => -65504.,
        ElementType::BF16 => f32::from_bits(0xff7f_0000).into(),
        ElementType::F32 => f32::MIN.into(),
        _ => f64::MIN,
    }
}

pub fn attention(node: &mut Rewrite<'_>) -> Outcome {
    let element = element_type(node.input(0)?)?;
    let has_packed_heads = rank(node.input(0)?)? == 3;
    let operand = |index, heads, past: Option<Value>| {
        let mut value = node.input(index)?;
        if has_packed_heads {
            value = value.reshape(&[0, 0, node.int(heads)?, -1]).transpose(&SWAP_HEADS);
        }
        node.require(rank(value)? == 4, "an input of this rank")?;
        Outcome::Ok(past.map_or(value, |past| concat(&[past, value], 2)))
    };
    let query = operand(0, "q_num_heads", None)?;
    let key = operand(1, "kv_num_heads", node.optional(4))?;
    let value = operand(2, "kv_num_heads", node.optional(5))?;

    // Each operand takes the root of the scale, so that their product does not overflow float16.
    let scale = match node.get::<f32>("scale") {
        Ok(scale) => floats(&[scale]),
        Err(_) => apply("Reciprocal", &[cast(size(query, 3), ElementType::F32).sqrt()]),
    };
    let root = cast(scale.sqrt(), element);
    let product = apply("MatMul", &[query * root, (repeat_heads(key, query)? * root).transpose(&[0, 1, 3, 2])]);
    let cap = node.float("softcap")?;
    let capped = if cap > 0. { apply("Tanh", &[product / number(query, cap)?]) * number(query, cap)? } else { product };
    let bias = bias(node, query, key)?;
    let scores = bias.map_or(capped, |bias| capped + bias);
    let precision = node.int("softmax_precision").map_or(element, |number| ElementType(number as u32));
    let mut weights = cast(op("Softmax", [cast(scores, precision)]).with("axis", -1).add(), element);
    // A query that sees no key gives zeros. Causality alone hides no query's first key.
    let may_hide_all = node.optional(3).or(node.optional(6)).is_some() || node.int(WINDOWS[0]).is_ok_and(|it| it >= 0);
    if let Some(bias) = bias.filter(|_| may_hide_all) {
        let sees_none = apply("LessOrEqual", &[reduce("ReduceMax", bias, &[-1]), number(query, lowest(element))?]);
        weights = select(sees_none, number(query, 0.)?, weights);
    }
    let mut result = apply("MatMul", &[weights, cast(repeat_heads(value, query)?, element)]);
    if has_packed_heads {
        result = result.transpose(&SWAP_HEADS).reshape(&[0, 0, -1]);
    }
    let stages = [product, capped, scores, weights];
    let stage =
        stages.get(node.int("qk_matmul_output_mode")? as usize).ok_or("its qk_matmul_output_mode is unknown")?;
    let own = |it: Value| if node.inputs.contains(&Some(it)) { apply("Identity", &[it]) } else { it };
    let results = [result, own(key), own(value), *stage];
    node.replace(&results)
}

pub fn rotary_embedding(node: &mut Rewrite<'_>) -> Outcome {
    let input = node.input(0)?;
    let has_packed_heads = rank(input)? == 3;
    let x = if has_packed_heads { input.reshape(&[0, 0, node.int("num_heads")?, -1]) } else { input };
    let table = |index| {
        let cache = node.input(index)?;
        let rows = node.optional(3).map_or(cache, |ids| apply("Gather", &[cache, ids]));
        Outcome::Ok(unsqueeze(rows, &[if has_packed_heads { 2 } else { 1 }]))
    };
    let [cos, sin] = [table(1)?, table(2)?];
    let rotated_size = node.int("rotary_embedding_dim")?;
    let end = if rotated_size == 0 { size(x, 3) } else { list(&[rotated_size]) };
    let is_interleaved = node.int("interleaved")? != 0;
    let [first, second] = if is_interleaved {
        [0, 1].map(|start| slice(x, 3, list(&[start]), end, 2))
    } else {
        let middle = end / int(2);
        [slice(x, 3, list(&[0]), middle, 1), slice(x, 3, middle, end, 1)]
    };
    let parts = [cos * first - sin * second, sin * first + cos * second];
    let mut result = if is_interleaved {
        concat(&parts.map(|part| unsqueeze(part, &[4])), 4).reshape(&[0, 0, 0, -1])
    } else {
        concat(&parts, 3)
    };
    if rotated_size != 0 {
        result = concat(&[result, slice(x, 3, end, list(&[i64::MAX]), 1)], 3);
    }
    node.replace(&[if has_packed_heads { reshape_like(result, input) } else { result }])
}
