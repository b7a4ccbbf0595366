//! The channels-last layout.
//!
//! Each convolution is first wrapped in two Transposes. The closing ones then sink through the nodes that follow until
//! they meet an opening one and cancel.

use tensorcell_sdk::{Graph, Match, Node, Value, Wiring, op};

use super::fused;
use crate::operands::is_f32;
use crate::permutation;
use crate::rules::{require, rewrite};

/// Element-wise in their first input, with nothing but scalars after it.
const UNARY: &str = "Relu|LeakyRelu|Elu|Selu|Clip|Sigmoid|HardSigmoid|HardSwish|Gelu|Mish|Softplus|Tanh|Erf|Abs|Neg|Exp\
    |Log|Sqrt|Reciprocal|ai.tensorcell.Activation";
/// Element-wise in all of their inputs, with broadcasting.
const BROADCASTING: &str = "Add|Sub|Mul|Div|Pow|Max|Min|Sum|PRelu";
const POOLS: &str = "MaxPool|AveragePool|GlobalAveragePool";

fn to_channels_last(rank: usize) -> Vec<i64> {
    [0].into_iter().chain(2..rank as i64).chain([1]).collect()
}

fn to_channels_first(rank: usize) -> Vec<i64> {
    [0, rank as i64 - 1].into_iter().chain(1..rank as i64 - 1).collect()
}

pub fn wrap_convolutions(graph: Graph) {
    rewrite(graph, "Conv(x, w:const, b?)", |found| {
        let rank = found["w"].rank()?;
        require(rank >= 3 && is_f32(found["w"]))?;
        let x = found["x"].transpose(&to_channels_last(rank));
        let conv = fused("NhwcConv", &[Some(x), found.get("w"), found.get("b")]).like(found.root()).add();
        Some(conv.transpose(&to_channels_first(rank)))
    });
}

/// One search for all operators, so that a Transpose sinks any distance in one sweep.
pub fn sink_transposes(graph: Graph) {
    let pattern = format!(
        "Transpose|Concat|{UNARY}|{POOLS}|{BROADCASTING}(t = &Transpose(x), ...) or {BROADCASTING}(_, t = &Transpose(x))"
    );
    rewrite(graph, &pattern, sink);
}

fn sink(found: &Match) -> Option<Value> {
    let (node, x) = (found.root(), found["x"]);
    let (wiring, perm) = (node.wiring(), found.node("t").attribute::<Vec<i64>>("perm")?);
    let operator = wiring.operator.as_str();
    if operator == "Transpose" {
        return Some(permutation::apply(found["t"], &permutation::of(node)?));
    }
    let rank = perm.len();
    require(rank >= 3 && perm == to_channels_first(rank) && is_f32(x) && wiring.outputs.iter().flatten().count() == 1)?;
    let is_among = |operators: &str| operators.split('|').any(|own| own == operator);
    let sunk = if is_among(POOLS) {
        fused(&format!("Nhwc{operator}"), &[Some(x)]).like(node).add()
    } else if is_among(UNARY) {
        op(operator, [Some(x)].iter().chain(&wiring.inputs[1..]).copied()).like(node).add()
    } else {
        sink_through_all_inputs(node, &wiring, &perm)?
    };
    Some(sunk.transpose(&perm))
}

/// It applies when each input is transposed in the same way, or is a constant, which the host can transpose.
fn sink_through_all_inputs(node: Node, wiring: &Wiring, perm: &[i64]) -> Option<Value> {
    let rank = perm.len();
    let source = |value: Value| {
        let producer = value.producer()?;
        require(producer.operator() == "Transpose" && producer.attribute::<Vec<i64>>("perm")? == perm)?;
        producer.input(0)
    };
    let constant_shape = |value: Value| value.fixed_shape().filter(|shape| value.is_constant() && shape.len() <= rank);
    let inputs: Vec<Value> = wiring.inputs.iter().copied().collect::<Option<_>>()?;
    let is_movable = |value| constant_shape(value).is_some_and(|shape| !shape.contains(&0));
    require(inputs.iter().all(|&input| source(input).is_some() || is_movable(input)))?;
    let axis = match wiring.operator.as_str() {
        "Concat" => Some(perm[node.attribute::<i64>("axis")?.rem_euclid(rank as i64) as usize]),
        _ => None,
    };

    let channels_last = |input: Value| {
        source(input).or_else(|| match constant_shape(input)? {
            shape if shape.iter().all(|&size| size == 1) => Some(input),
            shape => {
                Some(input.reshape(&[vec![1; rank - shape.len()], shape].concat()).transpose(&to_channels_last(rank)))
            }
        })
    };
    let sunk = op(&wiring.operator, inputs.into_iter().map(channels_last));
    Some(if let Some(axis) = axis { sunk.with("axis", axis) } else { sunk }.add())
}
