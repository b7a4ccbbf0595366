//! Activations that exporters decompose into simpler operators.

use tensorcell_sdk::{Graph, Match, Node, Value};

use super::fused;
use crate::formulas::gelu::{self, Curve};
use crate::operands::is_f32;
use crate::rules::{require, rewrite};

pub fn fuse(graph: Graph) {
    gelu::replace(graph, |x, curve| write(x, if curve == Curve::Erf { "gelu" } else { "gelu_tanh" }));
    rewrite(graph, "Mul(x, Sigmoid(x))", |found| activation(found, "silu"));
    rewrite(graph, "Mul(x, Sigmoid(Mul(x, ~1.702)))", |found| activation(found, "quick_gelu"));
    rewrite(graph, "Mul(x, gate = HardSigmoid(x))", |found| {
        require(is_hard_swish_gate(found.node("gate")))?;
        activation(found, "hard_swish")
    });
}

fn is_hard_swish_gate(node: Node) -> bool {
    (node.attribute("alpha").unwrap_or(0.2f32) * 6. - 1.).abs() < 1e-6
        && node.attribute("beta").unwrap_or(0.5f32) == 0.5
}

fn activation(found: &Match, name: &str) -> Option<Value> {
    is_f32(found["x"]).then(|| write(found["x"], name))
}

pub fn write(x: Value, name: &str) -> Value {
    fused("Activation", &[Some(x)]).with("activation", name.to_owned()).add()
}
