//! Layers that mix the tokens of a sequence.

use super::term::{Term, Writer, op};
use super::{Formula, formula};
use crate::framework::error::{ensure, invalid};
use crate::{Error, Operator, Result, cost};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        formula(schemas::CAUSAL_CONV_WITH_STATE, causal_convolution).with_cost(cost::convolution),
        formula(schemas::LINEAR_ATTENTION, linear_attention).with_cost(cost::attention),
        // The registry cannot know the traits of a subgraph.
        formula(schemas::FLEX_ATTENTION, flex_attention).with_cost(cost::attention).impure(),
    ]
}

mod schemas {
    pub const CAUSAL_CONV_WITH_STATE: &str = "CausalConvWithState 27 29;
        (input: T, weight: T, bias?: T, past_state?: T) -> (output: T, present_state: T);
        <activation = 'none' | 'silu' | 'swish'>; 29.. <dilation = 1>;
        T: f16 f32 bf16";
    pub const LINEAR_ATTENTION: &str = "LinearAttention 27 29;
        ..29 (query: T, key: T, value: T, past_state?: S, decay?: T, beta?: T) -> (output: T, present_state: S);
        29.. (query: T, key: T, value: T, past_state?: S, decay?: T, beta?: T) -> (output: T, present_state: S,
            states?: S);
        <chunk_size = 64, kv_num_heads: int, q_num_heads: int, scale = 0.0,
            update_rule = 'gated_delta' | 'linear' | 'gated' | 'delta'>;
        29.. <v_num_heads = 0>;
        S T: f16 f32 bf16";
    pub const FLEX_ATTENTION: &str = "ai.onnx.preview.FlexAttention 1; (Q: T1, K: T1, V: T1) -> (Y: T1);
        <prob_mod?: graph, scale?: float, score_mod?: graph, softmax_precision?: int>;
        T1: floats bf16";
}

fn causal_convolution<'w>(f: &'w Writer<'_>) -> Result<Vec<Term<'w>>> {
    let known = |input: usize, axis: usize| f.input(input).dims()?.get(axis)?.known();
    let unknown = || Error::Unsupported("a number of channels that is not fixed".into());
    let channels = known(1, 0).or(known(0, 1)).ok_or_else(unknown)?;
    let dilation = f.int("dilation")?.unwrap_or(1);
    let x = f.floats(0);
    let weights = f.floats(1);
    let history = match f.optional_floats(3) {
        Some(past) => op!(Concat(past, x), axis = 2),
        None => op!(Pad(x, x.list(&[&((weights.size(2) - 1) * dilation), &[0]]), (), [2])),
    };
    // `Conv` gives at least one output, so an input that may be empty gets a spare one.
    let spare = i64::from(known(0, 2).is_none_or(|length| length == 0));
    let bias = f.optional_floats(2);
    let y = op!(Conv(history, weights, bias), group = channels, dilations = vec![dilation], pads = vec![0, spare]);
    let y = if spare == 0 { y } else { op!(Slice(y, [0], [-1], [2])) };
    let y = match f.string("activation")?.unwrap_or("none") {
        "none" => y,
        "silu" | "swish" => op!(Swish(y)),
        other => return Err(invalid!("its activation must be none, silu or swish, not {other:?}")),
    };
    // A past of another length than the kernel spans fails here.
    let y = op!(Reshape(y, op!(Shape(x))), allowzero = 1);
    Ok(vec![f.like(0, y)?, f.like(0, op!(Slice(history, x.size(2), [i64::MAX], [2])))?])
}

/// The scale of the scores: `given`, or one over the square root of the head size.
fn scale(given: Option<f32>, head: Term<'_>) -> Term<'_> {
    given.map_or(op!(Reciprocal(op!(Sqrt(head.float())))), |scale| head.literal(f64::from(scale)))
}

/// The state is `[batch, key heads, value heads for each, key size, value size]`, so that heads share by broadcasting.
fn linear_attention<'w>(f: &'w Writer<'_>) -> Result<Vec<Term<'w>>> {
    let count = |name| f.int(name)?.filter(|&count| count > 0).ok_or_else(|| invalid!("its {name} must be positive"));
    let q_heads = count("q_num_heads")?;
    let heads = count("kv_num_heads")?;
    let v_heads = if f.flag("v_num_heads", false)? { count("v_num_heads")? } else { heads };
    let shared = q_heads % heads == 0 && v_heads % heads == 0 && (q_heads == heads || v_heads == heads);
    ensure!(shared, "{q_heads} query heads and {v_heads} value heads cannot share {heads} key heads");
    let rule = f.string("update_rule")?.unwrap_or("gated_delta");
    let fitting = ["linear", "gated", "delta", "gated_delta"]
        [usize::from(f.optional(4).is_some()) + 2 * usize::from(f.optional(5).is_some())];
    ensure!(rule == fitting, "its update_rule is {rule:?}, but its inputs are those of {fitting:?}");

    let q = f.floats(0);
    let k = f.floats(1);
    let v = f.floats(2);
    let each = v_heads / heads;
    let batch = q.size(0);
    let steps = q.size(1);
    let k_size = k.size(2) / heads;
    let v_size = v.size(2) / v_heads;
    let mut inputs = vec![
        q.reshape(&[&batch, &steps, &[heads, 1, q_heads / heads], &k_size]),
        k.reshape(&[&batch, &steps, &[heads, 1, 1], &k_size]),
        v.reshape(&[&batch, &steps, &[heads, each, 1], &v_size]),
    ];
    let decay = f.optional_floats(4);
    let rate = f.optional_floats(5);
    inputs.extend(decay.map(|g| op!(Exp(g)).reshape(&[&batch, &steps, &[heads, each], &(g.size(2) / v_heads), &[1]])));
    inputs.extend(rate.map(|rate| op!(Expand(rate, [v_heads])).reshape(&[&batch, &steps, &[heads, each, 1, 1]])));
    let shape = q.list(&[&batch, &[heads, each], &k_size, &v_size]);
    let past = f.optional_floats(3).map_or(op!(Expand(q.literal(0.0), shape)), |past| past.reshape(&[&shape]));

    let results = past.scan(5, &inputs, |state, token| {
        let q = token[0];
        let k = token[1];
        let v = token[2];
        let state = if decay.is_some() { state * token[3] } else { state };
        let update = if rate.is_some() { (v - op!(MatMul(k, state))) * token[token.len() - 1] } else { v };
        let state = state + op!(Transpose(k), perm = vec![0i64, 1, 2, 4, 3]) * update;
        [state, op!(MatMul(q, state))].into_iter().chain((f.outputs > 2).then_some(state)).collect()
    });
    let y = results[1].reshape(&[&batch, &steps, &(v_size * q_heads.max(v_heads))]);
    let y = y * scale(f.float("scale")?.filter(|&scale| scale != 0.0), k_size);
    let present = results[0].reshape(&[&batch, &[v_heads], &k_size, &v_size]);
    let states = results.get(2).map(|states| states.reshape(&[&batch, &steps, &[v_heads], &k_size, &v_size]));
    let like_past = |state| f.like(if f.optional(3).is_some() { 3 } else { 0 }, state);
    [f.like(0, y)].into_iter().chain([present].into_iter().chain(states).map(like_past)).collect()
}

/// The queries of the heads that share keys are the rows of one matmul.
fn flex_attention<'w>(f: &'w Writer<'_>) -> Result<Vec<Term<'w>>> {
    let q = f.floats(0);
    let k = f.floats(1);
    let v = f.floats(2);
    let by_key_head =
        |x: Term<'w>| x.reshape(&[&q.size(0), &k.size(1), &(q.size(1) / k.size(1) * q.size(2)), &x.size(3)]);
    let by_query_head = |x: Term<'w>| x.reshape(&[&op!(Shape(q), end = 3), &x.size(3)]);
    let modified = |x: Term<'w>, name: &str| match f.attributes.get(name) {
        Some(_) => x.apply("Identity", &[], vec![(Formula::SUBGRAPH, name.into())]),
        None => x,
    };
    let scores = by_query_head(op!(MatMul(by_key_head(q), op!(Transpose(k), perm = vec![0i64, 1, 3, 2]))));
    let scores = scores * scale(f.float("scale")?, q.size(3));
    let precision = f.dtype_attribute("softmax_precision")?;
    let scores = modified(precision.map_or(scores, |dtype| scores.cast(dtype)), "score_mod");
    let weights = modified(op!(Softmax(scores), axis = -1), "prob_mod");
    Ok(vec![f.like(0, by_query_head(op!(MatMul(by_key_head(weights.float()), v))))?])
}
