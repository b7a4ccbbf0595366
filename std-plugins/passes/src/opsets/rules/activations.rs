//! Activations and other functions of one element.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use tensorcell_sdk::{ElementType, op};

use crate::operands::is_integer;
use crate::opsets::build::{apply, cast, number, select, widened};
use crate::opsets::rewrite::{Outcome, Rewrite, element_type};

pub fn relu_of_floats(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    let element = x.element_type();
    if !is_integer(element) {
        return Ok(());
    }
    let wide = if element == ElementType::I64 { x } else { cast(x, ElementType::I32) };
    node.replace(&[cast(apply("Max", &[wide, number(wide, 0.)?]), element)])
}

pub fn thresholded_relu(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    let passes = apply("Greater", &[x, number(x, node.float("alpha")?)?]);
    node.replace(&[select(passes, x, number(x, 0.)?)])
}

pub fn celu(node: &mut Rewrite<'_>) -> Outcome {
    let input = node.input(0)?;
    let x = widened(input);
    let alpha = number(x, node.float("alpha")?)?;
    let zero = number(x, 0.)?;
    let negative = alpha * (apply("Exp", &[x / alpha]) - number(x, 1.)?);
    node.replace(&[cast(apply("Max", &[x, zero]) + apply("Min", &[negative, zero]), input.element_type())])
}

pub fn celu_of_float32(node: &mut Rewrite<'_>) -> Outcome {
    if element_type(node.input(0)?)? == ElementType::F32 { Ok(()) } else { celu(node) }
}

pub fn hard_swish(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    node.replace(&[x * op("HardSigmoid", [x]).with("alpha", 1f32 / 6.).with("beta", 0.5f32).add()])
}

pub fn mish(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    node.replace(&[x * apply("Tanh", &[apply("Softplus", &[x])])])
}

/// In the order that exporters write, which runtimes recognise and fuse again.
pub fn gelu(node: &mut Rewrite<'_>) -> Outcome {
    let input = node.input(0)?;
    let x = widened(input);
    let curve = if node.text("approximate")? == "tanh" {
        let cubic = x + apply("Pow", &[x, number(x, 3.)?]) * number(x, 0.044715)?;
        apply("Tanh", &[cubic * number(x, FRAC_2_PI.sqrt())?])
    } else {
        apply("Erf", &[x / number(x, SQRT_2)?])
    };
    node.replace(&[cast(x * (curve + number(x, 1.)?) * number(x, 0.5)?, input.element_type())])
}

pub fn swish(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    let alpha = node.float("alpha")?;
    let scaled = if alpha == 1. { x } else { x * number(x, alpha)? };
    node.replace(&[x * apply("Sigmoid", &[scaled])])
}

/// `SwiGLU` and `GeGLU`.
pub fn gated(node: &mut Rewrite<'_>) -> Outcome {
    let gate = node.input(0)?;
    let activation = if node.operator == "SwiGLU" { "Swish" } else { "Gelu" };
    let product = op(activation, [widened(gate)]).like(node.node).add() * widened(node.input(1)?);
    node.replace(&[cast(product, element_type(gate)?)])
}

/// `tanh(x / 2) * (exp(x) + 1)` has no cancellation near 0.
pub fn expm1(node: &mut Rewrite<'_>) -> Outcome {
    let input = node.input(0)?;
    let x = widened(input);
    let result = apply("Tanh", &[x * number(x, 0.5)?]) * (apply("Exp", &[x]) + number(x, 1.)?);
    node.replace(&[cast(result, input.element_type())])
}

/// The factor `x / (sum - 1)` makes up for the rounding of the sum. It is NaN where the sum is 1 or infinite.
pub fn log1p(node: &mut Rewrite<'_>) -> Outcome {
    let input = node.input(0)?;
    let x = widened(input);
    let one = number(x, 1.)?;
    let sum = x + one;
    let is_own_result = apply("Or", &[apply("Equal", &[sum, one]), apply("Equal", &[x, number(x, f64::INFINITY)?])]);
    let result = select(is_own_result, x, apply("Log", &[sum]) * (x / (sum - one)));
    node.replace(&[cast(result, input.element_type())])
}
