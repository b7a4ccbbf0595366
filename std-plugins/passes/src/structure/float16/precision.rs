//! The values that need the precision of float32, whatever their range: sizes, indices, coordinates, angles,
//! what is compared, the arguments of logarithms, large exponents, divisors near zero, and what loops accumulate.

use std::collections::{HashMap, HashSet};

use tensorcell_sdk::{ElementType, Graph, Node, Value, Wiring, value_ranges};

use super::is_heavy;
use crate::traits::{PRECISION_SENSITIVE, RESAMPLES, has};

/// Float16 represents an angle or an exponent of this size to about 0.01.
const LARGEST_ANGLE: f64 = 16.;
/// The root of float16's smallest normal number. A divisor below it may be made of terms that float16 loses.
const SMALLEST_DIVISOR: f64 = 1. / 128.;
/// A matmul with a weight of no more rows or columns than this is a formula, such as positions times frequencies.
const MAX_FORMULA_WIDTH: i64 = 4;

/// The inputs of a node that are not to be rounded.
fn exact_inputs(wiring: &Wiring) -> impl Iterator<Item = Value> {
    let is_integer = |value: Value| !value.element_type().is_float() && value.element_type() != ElementType::BOOL;
    let computed_range = |index| value_ranges(&[wiring.input(index).filter(|it: &Value| !it.is_constant())?])[0];
    let nears_zero = |(least, most): (f64, f64)| least < SMALLEST_DIVISOR && most > -SMALLEST_DIVISOR;
    let indices = match wiring.operator.as_str() {
        operator if has(operator, PRECISION_SENSITIVE) => 0..wiring.inputs.len(),
        operator if has(operator, RESAMPLES) => 1..wiring.inputs.len(),
        "Cosh" | "Exp" | "Sinh" if computed_range(0).is_some_and(|(_, most)| most > LARGEST_ANGLE) => 0..1,
        "Div" if computed_range(1).is_some_and(nears_zero) => 1..2,
        "Reciprocal" if computed_range(0).is_some_and(nears_zero) => 0..1,
        "Cast" | "CastLike" if wiring.outputs[0].is_some_and(is_integer) => 0..1,
        _ => 0..0,
    };
    indices.filter_map(|index| wiring.input(index))
}

fn is_layer(wiring: &Wiring) -> bool {
    let is_convolution = matches!(wiring.operator.as_str(), "Conv" | "ConvTranspose");
    let is_weight = |value: &Value| {
        let shape = value.fixed_shape().filter(|_| value.is_constant() || value.has_default()).unwrap_or_default();
        shape.iter().filter(|&&size| size > MAX_FORMULA_WIDTH).count() > 1 || (shape.len() > 2 && is_convolution)
    };
    is_heavy(&wiring.operator) && wiring.inputs.iter().flatten().any(is_weight)
}

/// Everything in the model that such a value is computed from, back to the layers with weights. Their results are
/// approximate in any case, so they count only where they give large angles.
pub fn exact_values(main: Graph) -> HashSet<Value> {
    // Each value that is still to be followed, and whether it is an angle too large for a layer to round.
    let mut pending = Vec::new();
    // For each input of a subgraph, the node that holds it.
    let mut holders = HashMap::<Value, Node>::new();
    let mut graphs = vec![main];
    while let Some(graph) = graphs.pop() {
        for (node, wiring) in graph.walk() {
            let inputs = Vec::from_iter(exact_inputs(&wiring));
            let is_large =
                |range: &Option<(f64, f64)>| range.is_some_and(|(least, most)| most.max(-least) > LARGEST_ANGLE);
            let is_large_angle =
                matches!(wiring.operator.as_str(), "Cos" | "Sin" | "Tan") && value_ranges(&inputs).iter().any(is_large);
            pending.extend(inputs.into_iter().map(|input| (input, is_large_angle)));
            for inner in node.subgraphs() {
                holders.extend(inner.inputs().into_iter().map(|input| (input, node)));
                let carried = inner.outputs().into_iter().filter(|_| !inner.inputs().is_empty());
                pending.extend(carried.map(|output| (output, false)));
                graphs.push(inner);
            }
        }
    }
    pending.sort_by_key(|&(_, is_large_angle)| is_large_angle);
    let mut exact = HashSet::new();
    while let Some((value, is_large_angle)) = pending.pop() {
        if value.element_type() != ElementType::F32 || exact.contains(&value) {
            continue;
        }
        let node = value.producer().or_else(|| holders.get(&value).copied());
        let wiring = node.map(Node::wiring);
        let is_layer = wiring.as_ref().is_some_and(is_layer);
        if is_layer && !is_large_angle {
            continue;
        }
        exact.insert(value);
        let inputs = wiring.into_iter().flat_map(|wiring| wiring.inputs).flatten();
        let results = node.into_iter().flat_map(Node::subgraphs).flat_map(Graph::outputs);
        pending.extend(inputs.chain(results).map(|source| (source, is_large_angle && !is_layer)));
    }
    exact
}
