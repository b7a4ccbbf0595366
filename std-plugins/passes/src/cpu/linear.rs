//! Matmuls with a constant weight.

use tensorcell_sdk::{Dim, Graph, Match, Value, op};

use super::{WEIGHT, fused, is_vector};
use crate::operands::{is_f32, same_dims};
use crate::rules::{require, rewrite};

pub fn absorb_transposes(graph: Graph) {
    rewrite(graph, &format!("MatMul(a, t = &Transpose(b = {WEIGHT}))"), |found| {
        require(found.node("t").attribute::<Vec<i64>>("perm").is_none_or(|perm| perm == [1, 0]))?;
        linear(found["a"], found["b"], None, true)
    });
}

pub fn make(graph: Graph) {
    absorb_transposes(graph);
    rewrite(graph, &format!("MatMul(a, b = {WEIGHT})"), |found| linear(found["a"], found["b"], None, false));
    rewrite(graph, &format!("Gemm(a, b = {WEIGHT}, c?)"), |found| {
        let gemm = found.root();
        let is_one = |name| gemm.attribute(name).unwrap_or(1f32) == 1.;
        let is_set = |name| gemm.attribute(name).unwrap_or(0) != 0;
        require(is_one("alpha") && is_one("beta") && is_f32(found["b"]) && !found["a"].is_constant())?;
        let a = if is_set("transA") { found["a"].transpose(&[1, 0]) } else { found["a"] };
        linear(a, found["b"], found.get("c"), is_set("transB"))
    });
    rewrite(graph, "Reshape(y = ai.tensorcell.Linear(rows = &Reshape(x, _), b, bias?), target)", unflatten);
}

/// Exporters flatten a stack of rows for `Gemm`, and restore it afterwards. `Linear` takes the stack as it is, and can
/// then be fused with what follows.
fn unflatten(found: &Match) -> Option<Value> {
    let (x, dims, target) = (found["x"], found["x"].shape()?, found["target"].elements()?);
    let ([_, Dim::Fixed(depth @ 1..)], [_, width]) = (&found["rows"].shape()?[..], &found["y"].shape()?[..]) else {
        return None;
    };
    let (last, outer) = target.split_last()?;
    require(last.same(width) && outer.len() < dims.len() && same_dims(outer, &dims[..outer.len()]))?;
    let stack = match &dims[outer.len()..] {
        [Dim::Fixed(size)] if size == depth => x,
        _ => x.reshape(&[vec![0; outer.len()], vec![*depth]].concat()),
    };
    Some(op("ai.tensorcell.Linear", [Some(stack), Some(found["b"]), found.get("bias")]).like(found.node("y")).add())
}

fn linear(a: Value, b: Value, addend: Option<Value>, transposed: bool) -> Option<Value> {
    let [rows, columns] = b.fixed_shape()?[..] else { return None };
    require(is_f32(b) && !a.is_constant())?;
    let is_bias = addend.is_some_and(|addend| is_vector(addend, if transposed { rows } else { columns }));
    let node = fused("Linear", &[Some(a), Some(b), addend.filter(|_| is_bias), addend.filter(|_| !is_bias)]);
    Some(if transposed { node.with("transposed", 1) } else { node }.add())
}
