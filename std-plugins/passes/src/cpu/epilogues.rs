//! What follows a matmul or a convolution: `activation(result + bias + residual)`.

use tensorcell_sdk::{Graph, Node, Value, Wiring, op};

use super::is_vector;
use crate::operands::is_f32;
use crate::rules::{is_valid, require, rewrite};

/// Each takes a bias as input 2 and a residual as input 3.
pub const LAYERS: &[&str] = &[
    "ai.tensorcell.Linear",
    "ai.tensorcell.NhwcConv",
    "ai.tensorcell.QuantizedLinear",
    "ai.tensorcell.NhwcQuantizedConv",
    "ai.tensorcell.BlockLinear",
];

const ACTIVATIONS: &str = "Relu|Sigmoid|Tanh|HardSwish|Gelu|Clip|ai.tensorcell.Activation";

pub fn fuse(graph: Graph) {
    let product = format!("y = {}(...)", LAYERS.join("|"));
    rewrite(graph, &format!("Add({product}, other) or {ACTIVATIONS}({product}, ...)"), |found| {
        let y = found["y"];
        match found.get("other") {
            Some(other) => add(y, other).or_else(|| {
                let (node, wiring) = fusable_layer(other)?;
                is_valid(node, &wiring.operator).then(|| add(other, y))?
            }),
            None => {
                let (node, wiring) = fusable_layer(y)?;
                let name = activation(found.root())?;
                Some(op(&wiring.operator, wiring.inputs).like(node).with("activation", name).add())
            }
        }
    });
}

/// The matmul or convolution that computes `y`, if it has no activation yet and `y` has one reader.
fn fusable_layer(y: Value) -> Option<(Node, Wiring)> {
    let node = y.producer()?;
    let wiring = node.wiring();
    let is_open = node.attribute::<String>("activation").is_none_or(|name| name.is_empty());
    require(LAYERS.contains(&wiring.operator.as_str()) && is_open && y.use_count() == 1)?;
    Some((node, wiring))
}

fn add(y: Value, addend: Value) -> Option<Value> {
    let (node, wiring) = fusable_layer(y)?;
    require(is_f32(addend))?;
    let width = y.shape().and_then(|shape| shape.last()?.fixed());
    // A residual may have stretched the last axis beyond that of the matmul.
    let slot = if wiring.input(2).or(wiring.input(3)).is_none() && width.is_some_and(|width| is_vector(addend, width)) {
        2
    } else {
        3
    };
    require(wiring.input(slot).is_none())?;
    let inputs =
        (0..wiring.inputs.len().max(4)).map(|index| if index == slot { Some(addend) } else { wiring.input(index) });
    Some(op(&wiring.operator, inputs).like(node).add())
}

fn activation(node: Node) -> Option<String> {
    let wiring = node.wiring();
    let bound = |name, index| node.attribute::<f32>(name).map(f64::from).or_else(|| wiring.input(index)?.scalar());
    let name = match wiring.operator.as_str() {
        "Relu" => "relu",
        "Sigmoid" => "sigmoid",
        "Tanh" => "tanh",
        "HardSwish" => "hard_swish",
        "Gelu" if node.attribute::<String>("approximate").is_some_and(|how| how == "tanh") => "gelu_tanh",
        "Gelu" => "gelu",
        "Clip" => require(bound("min", 1)? == 0. && bound("max", 2)? == 6.).map(|()| "relu6")?,
        _ => return node.attribute("activation"),
    };
    Some(name.to_owned())
}
