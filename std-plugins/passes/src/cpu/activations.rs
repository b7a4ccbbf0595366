//! Activations that exporters spell out.

use tensorcell_sdk::{Graph, Match, Node, Value};

use super::{fused, is_f32, require, rewrite};

const ERF: &str = "Erf(Div(x, ~1.41421356) or Mul(x, ~0.70710678))";
const TANH: &str = "Tanh(Mul(Add(x, Mul(Pow(x, 3) or Mul(Mul(x, x), x), ~0.044715)), ~0.79788456))";

pub fn fuse(graph: Graph) {
    rewrite(graph, &gelu(ERF), |found| activation(found, "gelu"));
    rewrite(graph, &gelu(TANH), |found| activation(found, "gelu_tanh"));
    rewrite(graph, "Mul(x, Sigmoid(x))", |found| activation(found, "silu"));
    rewrite(graph, "Mul(x, gate = HardSigmoid(x))", |found| {
        require(is_hard_swish_gate(found.node("gate")))?;
        activation(found, "hard_swish")
    });
}

/// `x * (1 + curve) * 0.5`, in each order.
fn gelu(curve: &str) -> String {
    let gate = format!("Add({curve}, 1)");
    format!("Mul(Mul(x, {gate}), 0.5) or Mul(Mul(x, 0.5), {gate}) or Mul(Mul({gate}, 0.5), x)")
}

fn is_hard_swish_gate(node: Node) -> bool {
    (node.attribute("alpha").unwrap_or(0.2f32) * 6. - 1.).abs() < 1e-6
        && node.attribute("beta").unwrap_or(0.5f32) == 0.5
}

fn activation(found: &Match, name: &str) -> Option<Value> {
    require(is_f32(found["x"]))?;
    Some(fused("Activation", &[found.get("x")]).with("activation", name.to_owned()).add())
}
