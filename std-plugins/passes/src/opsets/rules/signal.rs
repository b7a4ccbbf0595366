//! `DFT` and the window functions.

use std::f64::consts::TAU;

use tensorcell_sdk::ElementType;

use crate::opsets::build::{apply, cast, int, number};
use crate::opsets::rewrite::{Outcome, Rewrite, Setting};

/// The only coefficients of `HammingWindow` before opset 29.
const HAMMING: [f32; 2] = [25. / 46., 21. / 46.];

pub fn axis_to_input(node: &mut Rewrite<'_>) -> Outcome {
    node.set_input(2, int(node.int("axis")?));
    node.remove(&["axis"]);
    Ok(())
}

/// The default became the last axis of the signal, which is followed by that of the real and imaginary parts.
pub fn axis_to_attribute(node: &mut Rewrite<'_>) -> Outcome {
    node.set("axis", Setting::Int(node.constant_ints(2, "axis")?.first().copied().unwrap_or(-2)));
    node.inputs.truncate(2);
    Ok(())
}

pub fn with_coefficients(node: &mut Rewrite<'_>) -> Outcome {
    node.set("alpha", Setting::Float(HAMMING[0]));
    node.set("beta", Setting::Float(HAMMING[1]));
    Ok(())
}

pub fn without_coefficients(node: &mut Rewrite<'_>) -> Outcome {
    node.remove(&["alpha", "beta"]);
    if [node.get::<f32>("alpha")?, node.get("beta")?] == HAMMING { Ok(()) } else { window(node) }
}

/// A sum of cosines with alternating signs.
pub fn window(node: &mut Rewrite<'_>) -> Outcome {
    let coefficients = match node.operator.as_str() {
        "BlackmanWindow" => vec![0.42, 0.5, 0.08],
        "HannWindow" => vec![0.5, 0.5],
        _ => vec![node.float("alpha").unwrap_or(HAMMING[0].into()), node.float("beta").unwrap_or(HAMMING[1].into())],
    };
    let element = ElementType(node.int("output_datatype")? as u32);
    let wide = if element == ElementType::F64 { element } else { ElementType::F32 };
    let size = cast(node.input(0)?, ElementType::I64);
    let period = cast(if node.int("periodic")? == 0 { size - int(1) } else { size }, wide);
    let turns = cast(apply("Range", &[int(0), size, int(1)]), wide) / period;
    let mut sum = number(turns, coefficients[0])?;
    for (order, &coefficient) in coefficients.iter().enumerate().skip(1) {
        let term = apply("Cos", &[turns * number(turns, TAU * order as f64)?]) * number(turns, coefficient)?;
        sum = if order % 2 == 1 { sum - term } else { sum + term };
    }
    node.replace(&[cast(sum, element)])
}
