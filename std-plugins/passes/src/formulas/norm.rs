//! Layer normalisation, and RMS normalisation, which is the same without the mean and the bias.

use tensorcell_sdk::{Graph, Match, Value};

use crate::operands::{is_f32, kept_axes, padded_shape};
use crate::rules::{require, rewrite};

/// `x`, normalised over some axes, then scaled and shifted along them.
pub struct Norm {
    pub x: Value,
    pub rank: usize,
    /// In ascending order.
    pub axes: Vec<usize>,
    pub epsilon: f32,
    sizes: Vec<i64>,
    scale: Value,
    bias: Option<Value>,
}

impl Norm {
    /// The scale and the bias, with just the normalised axes.
    pub fn weights(&self) -> [Option<Value>; 2] {
        let trim =
            |weight: Value| if weight.rank() == Some(self.sizes.len()) { weight } else { weight.reshape(&self.sizes) };
        [Some(trim(self.scale)), self.bias.map(trim)]
    }
}

/// Replaces each layer normalisation for which `write` returns a value.
pub fn replace_layer(graph: Graph, write: fn(&Norm) -> Option<Value>) {
    let scaled = scaled("d = Sub(x, mean = ReduceMean(x, ...))", "d");
    rewrite(graph, &format!("Add({scaled}, bias:const)"), |found| write(&read(found, &["mean"], found.get("bias"))?));
    rewrite(graph, &scaled, |found| write(&read(found, &["mean"], None)?));
}

/// Replaces each RMS normalisation for which `write` returns a value.
pub fn replace_rms(graph: Graph, write: fn(&Norm) -> Option<Value>) {
    rewrite(graph, &scaled("x", "x"), |found| write(&read(found, &[], None)?));
}

/// The pattern of a value, whose name is `d`, divided by the root of its mean square and scaled.
fn scaled(value: &str, d: &str) -> String {
    let square = format!("Add(var = ReduceMean(Pow({d}, 2) or Mul({d}, {d}), ...), epsilon:scalar)");
    let inverse = format!("Reciprocal(Sqrt({square})) or Div(1, Sqrt({square})) or Pow({square}, -0.5)");
    format!("Mul(Div({value}, Sqrt({square})) or Mul({value}, {inverse}), scale:const)")
}

fn read(found: &Match, other_reductions: &[&str], bias: Option<Value>) -> Option<Norm> {
    let x = found["x"];
    let scale = found["scale"];
    let dims = x.shape()?;
    let rank = dims.len();
    let axes = kept_axes(found.node("var"), rank)?;
    require(
        is_f32(x) && other_reductions.iter().all(|name| kept_axes(found.node(name), rank).as_ref() == Some(&axes)),
    )?;

    let sizes = axes.iter().map(|&axis| dims[axis].fixed().filter(|&size| size > 0)).collect::<Option<Vec<_>>>()?;
    let mut wanted = vec![1; rank];
    axes.iter().zip(&sizes).for_each(|(&axis, &size)| wanted[axis] = size);
    require([scale].into_iter().chain(bias).all(|weight| padded_shape(weight, rank).as_ref() == Some(&wanted)))?;
    Some(Norm { x, rank, axes, epsilon: found["epsilon"].scalar()? as f32, sizes, scale, bias })
}
