//! Layer normalisation as exporters spell it below opset 17.

use tensorcell_sdk::{Graph, Match, Node, Value};

use super::{fused, is_f32, is_vector, require, rewrite};

const SCALED: &str = "Mul(
    Div(d = Sub(x, mean = ReduceMean(x, ...)), Sqrt(Add(var = ReduceMean(Pow(d, 2) or Mul(d, d), ...), epsilon:scalar))),
    scale:const)";

pub fn fuse(graph: Graph) {
    rewrite(graph, &format!("Add({SCALED}, bias:const)"), |found| layer_norm(found, found.get("bias")));
    rewrite(graph, SCALED, |found| layer_norm(found, None));
}

fn layer_norm(found: &Match, bias: Option<Value>) -> Option<Value> {
    let (x, scale, epsilon) = (found["x"], found["scale"], found["epsilon"].scalar()?);
    let shape = x.shape()?;
    let width = shape.last()?.fixed()?;
    require(is_f32(x) && is_vector(scale, width) && bias.is_none_or(|bias| is_vector(bias, width)))?;
    require(["mean", "var"].iter().all(|name| reduces_last_axis(found.node(name), shape.len())))?;
    Some(fused("LayerNorm", &[Some(x), Some(scale), bias]).with("epsilon", epsilon as f32).add())
}

fn reduces_last_axis(node: Node, rank: usize) -> bool {
    let axes = node.attribute("axes").or_else(|| node.input(1)?.ints());
    node.attribute("keepdims") != Some(0) && axes.is_some_and(|axes| axes == [-1] || axes == [rank as i64 - 1])
}
