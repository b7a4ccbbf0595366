//! `x * (1 + curve(x)) * 0.5`, in each order.

use tensorcell_sdk::{Graph, Value};

use crate::operands::is_f32;
use crate::rules::{require, rewrite};

const ERF: &str = "Erf(Div(x, ~1.41421356) or Mul(x, ~0.70710678))";
const TANH: &str = "Tanh(
    Mul(Add(x, Mul(Pow(x, 3) or Mul(Mul(x, x), x), ~0.044715) or Mul(Mul(Mul(x, ~0.044715), x), x)), ~0.79788456)
    or Mul(Mul(x, ~0.79788456), Add(Mul(Mul(x, ~0.044715), x), 1)))";

#[derive(Clone, Copy, PartialEq)]
pub enum Curve {
    Erf,
    Tanh,
}

/// Replaces each GELU with what `write` makes of its input.
pub fn replace(graph: Graph, write: fn(Value, Curve) -> Value) {
    for (curve, text) in [(Curve::Erf, ERF), (Curve::Tanh, TANH)] {
        let gate = format!("Add({text}, 1)");
        for order in ["Mul(Mul(x, GATE), 0.5)", "Mul(Mul(x, 0.5), GATE)", "Mul(Mul(GATE, 0.5), x)"] {
            rewrite(graph, &order.replace("GATE", &gate), |found| {
                require(is_f32(found["x"]))?;
                Some(write(found["x"], curve))
            });
        }
    }
}
