//! Concats of Concats, of empty tensors, and of all the parts of a Split.

use tensorcell_sdk::{Dim, Match, Node, Value, Wiring, op};

use crate::operands::axis_index;
use crate::rules::require;

pub fn merge(found: &Match) -> Option<Value> {
    let node = found.root();
    let (result, inputs) = (node.output(), node.wiring().inputs.into_iter().collect::<Option<Vec<_>>>()?);
    let rank = result.rank()?;
    let axis = axis_index(node.attribute("axis")?, rank)?;
    let along = |node: Node, operator: &str| {
        let wiring = node.wiring();
        require(wiring.operator == operator && axis_index(node.attribute("axis").unwrap_or(0), rank)? == axis)?;
        // An ill-typed node's results have no shape.
        (wiring.outputs[0]?.rank() == Some(rank)).then_some(wiring)
    };
    let nested = |part: Value| {
        let producer = part.producer().filter(|producer| part.use_count() == 1 && producer.graph() == node.graph())?;
        along(producer, "Concat")
    };
    // The outermost takes in the whole nest at once. Step by step, each would copy the list of the one before.
    let is_taken_in = |&outer: &Node| outer.graph() == node.graph() && along(outer, "Concat").is_some();
    require(result.use_count() != 1 || !result.consumers().iter().any(is_taken_in))?;

    let (mut pending, mut parts) = (Vec::from_iter(inputs.iter().rev().copied()), Vec::new());
    while let Some(part) = pending.pop() {
        match nested(part) {
            Some(inner) => pending.extend(inner.inputs.into_iter().flatten().rev()),
            None => parts.push(part),
        }
    }
    let mut parts = rejoin(&parts, |part| along(part.producer()?, "Split"));
    let is_empty = |part: &Value| part.shape().is_some_and(|dims| dims.get(axis) == Some(&Dim::Fixed(0)));
    if !parts.iter().all(is_empty) {
        parts.retain(|part| !is_empty(part));
    }
    match parts[..] {
        _ if parts == inputs => None,
        [only] => Some(only),
        _ => Some(op("Concat", parts).like(node).add()),
    }
}

/// Puts a Split's input in place of each run of all its results.
fn rejoin(mut parts: &[Value], split_of: impl Fn(Value) -> Option<Wiring>) -> Vec<Value> {
    let (mut joined, mut last) = (Vec::new(), None);
    while let [first, ..] = *parts {
        // A wide Split is read once for a run of its results, not once for each.
        let is_new = last.replace(first.producer()) != Some(first.producer());
        let whole = is_new.then(|| split_of(first)).flatten().and_then(|split| {
            let count = split.outputs.len();
            require(parts.iter().take(count).copied().map(Some).eq(split.outputs.iter().copied()))?;
            Some((split.input(0)?, count))
        });
        let (part, count) = whole.unwrap_or((first, 1));
        last = last.filter(|_| whole.is_none());
        joined.push(part);
        parts = &parts[count..];
    }
    joined
}
