//! Operands of element-wise operators that change nothing: neutral elements, and repetition that broadcasting does.

use std::collections::BTreeSet;

use tensorcell_sdk::{Dim, Graph, Match, Node, Tensor, Value, op};

use crate::operands::{MAX_READ, broadcasts_into, element_count, is_integer};
use crate::rules::{Rule, require, since};
use crate::traits::{BROADCASTING, has};

pub const RULES: &[Rule<'_>] = &[
    ("Add|Sub|Mul|Div|Pow|And|Or|Xor(x, k = (_:const or &ConstantOfShape|Expand(...)))", neutral),
    ("Where(condition = (_:const or &ConstantOfShape|Expand(...)), yes, no)", decided),
    ("Where(condition, x, x)", |found| found.get("x").filter(|&x| keeps_shape(x, found["condition"]))),
    ("Where(...)", unexpand),
];

const REPEAT: &str = "Expand|ConstantOfShape(...)";

/// The broadcasting operators that may read a repeat, each once.
pub fn readers_of_repeats(graph: Graph) -> BTreeSet<String> {
    // A subgraph may read a repeat from outside.
    let readers = if graph.is_main() {
        Vec::from_iter(graph.matches(&format!("repeat = {REPEAT}")).flat_map(|found| found["repeat"].consumers()))
    } else {
        graph.nodes()
    };
    readers.into_iter().map(Node::operator).filter(|operator| has(operator, BROADCASTING)).collect()
}

/// The pattern for [`unexpand`] on the first two inputs of these operators.
pub fn reading_repeat(operators: &BTreeSet<String>) -> Option<String> {
    require(!operators.is_empty())?;
    let operators = Vec::from_iter(operators.iter().map(String::as_str)).join("|");
    Some(format!("{operators}(&{REPEAT}, ...) or {operators}(_, &{REPEAT}, ...)"))
}

fn keeps_shape(x: Value, other: Value) -> bool {
    other.shape().is_some_and(|other| other.is_empty() || x.shape().is_some_and(|x| broadcasts_into(&other, &x)))
}

/// The one element that fills a `ConstantOfShape`, as a scalar.
fn filling(node: Node) -> Option<Tensor> {
    let value = node.attribute("value").unwrap_or_else(|| Tensor::f32(&[1], &[0.]));
    require(value.shape().iter().all(|&size| size == 1))?;
    Some(Tensor::from_bytes(value.element_type(), &[], value.bytes().to_vec()))
}

/// The number that all of a value's elements are.
fn uniform(value: Value) -> Option<f64> {
    let constant = match value.producer().filter(|_| !value.is_constant()) {
        None => value,
        Some(node) if node.operator() == "Expand" => node.input(0)?,
        // The host drops this constant again, as nothing reads it.
        Some(node) => Graph::current().add_constant(&filling(node)?),
    };
    require(element_count(constant)? <= MAX_READ)?;
    let elements = constant.floats()?;
    elements.first().copied().filter(|first| elements.iter().all(|element| element.to_bits() == first.to_bits()))
}

fn neutral(found: &Match) -> Option<Value> {
    let x = found["x"];
    let k = uniform(found["k"])?;
    let is_neutral = match found.root().operator().as_str() {
        // Adding zero turns a float's minus zero into zero, and so does subtracting minus zero.
        "Add" => k == 0. && (k.is_sign_negative() || is_integer(x.element_type())),
        "Sub" | "Or" | "Xor" => k == 0. && k.is_sign_positive(),
        _ => k == 1.,
    };
    (is_neutral && keeps_shape(x, found["k"])).then_some(x)
}

fn decided(found: &Match) -> Option<Value> {
    let (chosen, other) = if uniform(found["condition"])? == 0. { ("no", "yes") } else { ("yes", "no") };
    found.get(chosen).filter(|&x| keeps_shape(x, found["condition"]) && keeps_shape(x, found[other]))
}

/// Reads what an `Expand` or a `ConstantOfShape` repeats, if the operands still span the result's shape.
pub fn unexpand(found: &Match) -> Option<Value> {
    let node = found.root();
    let wiring = node.wiring();
    require(since(8))?;
    let (index, new) = wiring.inputs.iter().enumerate().find_map(|(index, input)| {
        let repeater = (*input)?.producer()?;
        let source = match repeater.operator().as_str() {
            "Expand" => Some(repeater.input(0)?),
            "ConstantOfShape" => None,
            _ => return None,
        };
        let others = wiring.inputs.iter().enumerate().filter(|&(other, _)| other != index).map(|(_, input)| *input);
        let shapes = others.chain([source]).flatten().map(Value::shape).collect::<Option<Vec<_>>>()?;
        // An ill-typed repeater has no shape.
        require((*input)?.rank().is_some() && spans(&shapes, &node.output().shape()?))?;
        Some((index, source.or_else(|| Some(Graph::current().add_constant(&filling(repeater)?)))?))
    })?;
    let mut inputs = wiring.inputs;
    inputs[index] = Some(new);
    Some(op(&wiring.operator, inputs).like(node).add())
}

/// Whether each axis of the result is one of an operand.
fn spans(operands: &[Vec<Dim>], result: &[Dim]) -> bool {
    let mut from_the_end = result.iter().rev().enumerate();
    from_the_end
        .all(|(axis, size)| operands.iter().any(|dims| dims.iter().rev().nth(axis).is_some_and(|own| own.same(size))))
}
