//! The channels-last layout.
//!
//! Each convolution is first wrapped in two Transposes. The one after it then sinks through the following nodes until
//! it meets the one before another convolution, and the two cancel.

use tensorcell_sdk::{Dim, Graph, Match, Node, Value, Wiring, op};

use super::{WEIGHT, fused};
use crate::operands::{add_list, axis_index, is_f32, is_single, kept_axes};
use crate::permutation;
use crate::rules::{is_valid, require, rewrite, since};
use crate::standard::affine::scaled_convolutions;
use crate::traits::{BROADCASTING, ELEMENT_WISE, alternatives, has};

/// Element-wise in their first input, if they have one scale for the whole tensor.
const QUANTIZERS: &str = "QuantizeLinear|DequantizeLinear";
const POOLS: &str = "MaxPool|AveragePool|GlobalAveragePool|GlobalMaxPool";
/// Operators that name the axes which they work along.
const ALONG_AXES: &str = "Concat|Split|Slice|Pad|ReduceMean|Shape|BatchNormalization";

fn to_channels_last(rank: usize) -> Vec<i64> {
    [0].into_iter().chain(2..rank as i64).chain([1]).collect()
}

fn to_channels_first(rank: usize) -> Vec<i64> {
    [0, rank as i64 - 1].into_iter().chain(1..rank as i64 - 1).collect()
}

pub fn wrap_convolutions(graph: Graph) {
    rewrite(graph, &format!("Conv|ConvTranspose(x, w = {WEIGHT}, b?)"), |found| {
        require(is_f32(found["w"]))?;
        nhwc_convolution(found.root(), &[found.get("b")])
    });
}

/// The runtime scales the weights as it packs them, where folding would first copy them all.
pub fn absorb_scales(graph: Graph) {
    scaled_convolutions(graph, |conv, scale, bias| nhwc_convolution(conv, &[Some(bias), None, Some(scale)]));
}

/// The same convolution channels-last, with these inputs after the weights.
fn nhwc_convolution(conv: Node, rest: &[Option<Value>]) -> Option<Value> {
    let wiring = conv.wiring();
    let w = conv.input(1)?;
    let name = format!("Nhwc{}", wiring.operator);
    channels_last(wiring.input(0)?, w, |x| fused(&name, &[&[Some(x), Some(w)], rest].concat()).like(conv).add())
}

/// A channels-last convolution with these weights, between two Transposes.
pub fn channels_last(x: Value, weights: Value, convolve: impl FnOnce(Value) -> Value) -> Option<Value> {
    let rank = weights.rank().filter(|&rank| rank >= 3)?;
    Some(convolve(x.transpose(&to_channels_last(rank))).transpose(&to_channels_first(rank)))
}

/// One search for all operators, so that a Transpose sinks any distance in one sweep.
pub fn sink_transposes(graph: Graph) {
    let operators = graph.walk().into_iter().map(|(_, wiring)| wiring.operator);
    let named = format!("Transpose|{ALONG_AXES}|{QUANTIZERS}|{POOLS}");
    let pattern = match alternatives(operators, ELEMENT_WISE) {
        Some(others) => format!("{named}|{others}(t = &Transpose(x), ...) or {others}(_, t = &Transpose(x))"),
        None => format!("{named}(t = &Transpose(x), ...)"),
    };
    rewrite(graph, &pattern, sink);
}

fn sink(found: &Match) -> Option<Value> {
    let node = found.root();
    let x = found["x"];
    let wiring = node.wiring();
    let perm = found.node("t").attribute::<Vec<i64>>("perm")?;
    let operator = wiring.operator.as_str();
    if operator == "Transpose" {
        return Some(permutation::apply(found["t"], &permutation::of(node)?));
    }
    let rank = perm.len();
    let is_among = |operators: &str| operators.split('|').any(|own| own == operator);
    let others_are_scalars = || wiring.inputs[1..].iter().flatten().all(|&other| is_single(other));
    require(
        rank >= 3
            && perm == to_channels_first(rank)
            && if is_among(QUANTIZERS) { others_are_scalars() } else { is_f32(x) },
    )?;
    let moved = |axis: i64| Some(perm[axis_index(axis, rank)?]);
    // The same node on `x`, with another input in place of the one at `index`.
    let rebuild = |index: usize, other: Value| {
        let mut inputs = wiring.inputs.clone();
        inputs.resize(inputs.len().max(index + 1), None);
        (inputs[0], inputs[index]) = (Some(x), Some(other));
        op(operator, inputs).like(node)
    };
    if operator == "Split" {
        let axis = moved(node.attribute("axis").unwrap_or(0))?;
        let parts = rebuild(0, x).with("axis", axis).add_with_outputs(wiring.outputs.len());
        let read =
            wiring.outputs.iter().zip(parts).filter_map(|(old, new)| Some((old.filter(|it| it.use_count() > 0)?, new)));
        Vec::from_iter(read).into_iter().for_each(|(old, new)| old.replace_with(new.transpose(&perm)));
        return None;
    }
    require(wiring.outputs.iter().flatten().count() == 1)?;
    let sunk = match operator {
        "Shape" => {
            require(node.attribute_names().is_empty())?;
            return Some(op("Gather", [rebuild(0, x).add(), add_list(&perm)]).add());
        }
        "Slice" => {
            rebuild(3, add_list(&wiring.input(3)?.ints()?.into_iter().map(moved).collect::<Option<Vec<_>>>()?)).add()
        }
        "Pad" => {
            let pads = wiring.input(1).filter(|pads| pads.fixed_shape() == Some(vec![2 * rank as i64]))?;
            require(wiring.input(3).is_none())?;
            let order = [0, rank as i64].map(|side| to_channels_last(rank).into_iter().map(move |axis| side + axis));
            rebuild(1, op("Gather", [pads, add_list(&Vec::from_iter(order.into_iter().flatten()))]).add()).add()
        }
        "ReduceMean" => {
            let axes = Vec::from_iter(kept_axes(node, rank)?.into_iter().map(|axis| perm[axis]));
            if since(18) { rebuild(1, add_list(&axes)) } else { rebuild(0, x).with("axes", axes) }.add()
        }
        "BatchNormalization" => scale_and_shift(node, &wiring, x)?,
        _ if is_among(POOLS) => fused(&format!("Nhwc{operator}"), &[Some(x)]).like(node).add(),
        _ if is_among(QUANTIZERS) => rebuild(0, x).add(),
        // Comparisons and casts lead out of the float32 part of the network.
        _ if has(operator, ELEMENT_WISE) && !is_f32(node.output()) => return None,
        _ if matches!(operator, "Concat" | "PRelu") || has(operator, BROADCASTING) => {
            sink_through_all_inputs(node, &wiring, &perm, found["t"])?
        }
        _ => others_are_scalars().then(|| rebuild(0, x).add())?,
    };
    Some(sunk.transpose(&perm))
}

/// Batch normalisation along the last axis.
fn scale_and_shift(node: Node, wiring: &Wiring, x: Value) -> Option<Value> {
    let vector = |index| wiring.input(index).filter(|&it| it.is_constant() && is_f32(it) && it.rank() == Some(1));
    let scale = vector(1)?;
    let shift = vector(2)?;
    let mean = vector(3)?;
    let variance = vector(4)?;
    require(node.attribute("training_mode").unwrap_or(0) == 0)?;
    let factor = scale / (variance + node.attribute("epsilon").unwrap_or(1e-5f32)).sqrt();
    Some(x * factor + (shift - mean * factor))
}

/// It applies when the other inputs cost little to transpose, or when the other one adds no Transpose in all.
fn sink_through_all_inputs(node: Node, wiring: &Wiring, perm: &[i64], moving: Value) -> Option<Value> {
    let rank = perm.len();
    let back = to_channels_last(perm.len());
    let source = |value| permutation::behind(value).filter(|(_, own)| own == perm).map(|(source, _)| source);
    let constant_shape = |value: Value| value.fixed_shape().filter(|shape| value.is_constant() && shape.len() <= rank);
    let is_single = |dims: &[Dim]| dims.len() <= rank && dims.iter().all(|size| *size == Dim::Fixed(1));
    let is_cheap = |value: Value| {
        source(value).is_some()
            || constant_shape(value).is_some_and(|shape| !shape.contains(&0))
            || value.shape().is_some_and(|dims| is_single(&dims) || permutation::keeps_order(&back, &dims))
    };
    let inputs: Vec<Value> = wiring.inputs.iter().copied().collect::<Option<_>>()?;
    // Only the image may decide the layout, and never a mask: with three axes the two layouts would alternate forever.
    let leads = moving.shape().is_none_or(|dims| !permutation::keeps_order(&back, &dims));
    let opens = |reader: &Node| {
        reader.operator() == "Transpose"
            && permutation::of(*reader).as_ref() == Some(&back)
            && is_valid(*reader, "Transpose")
    };
    let opened = |value: Value| Some(value.consumers().into_iter().find(opens)?.output());
    match Vec::from_iter(inputs.iter().filter(|&&input| !is_cheap(input)))[..] {
        [] if leads || inputs.iter().all(|&input| input.is_constant() || source(input).is_some()) => {}
        [&other] if leads && other.rank() == Some(rank) => {
            let is_closed = node.output().consumers().into_iter().filter(opens).count() == node.output().use_count();
            require(moving.use_count() == 1 && (is_closed || opened(other).is_some()))?;
        }
        _ => return None,
    }
    let axis = match wiring.operator.as_str() {
        "Concat" => Some(perm[axis_index(node.attribute("axis")?, rank)?]),
        _ => None,
    };

    let channels_last = |input: Value| match constant_shape(input) {
        _ if input.shape().is_some_and(|dims| is_single(&dims)) => source(input).unwrap_or(input),
        Some(shape) => input.reshape(&[vec![1; rank - shape.len()], shape].concat()).transpose(&back),
        None => source(input).or_else(|| opened(input)).unwrap_or_else(|| permutation::apply(input, &back)),
    };
    let sunk = op(&wiring.operator, inputs.into_iter().map(channels_last)).like(node);
    Some(if let Some(axis) = axis { sunk.with("axis", axis) } else { sunk }.add())
}
