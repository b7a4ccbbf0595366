//! Concats of Concats, of empty tensors, and of all the parts of a Split.

use tensorcell_sdk::{Dim, Match, Node, Value, Wiring, op};

use crate::operands::{axis_index, same_dims};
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
    let parts = rejoin(&parts, |part| along(part.producer()?, "Split"));
    let is_empty = |part: &Value| part.shape().is_some_and(|dims| dims.get(axis) == Some(&Dim::Fixed(0)));
    // An empty part may have any sizes on the other axes. If all are empty in a run, the result has the first one's.
    let is_filled = |part: &Value| part.shape().is_some_and(|dims| dims.get(axis).and_then(Dim::fixed) > Some(0));
    let other_axes = |part: &Value| {
        let mut dims = part.shape().filter(|dims| dims.len() == rank)?;
        dims.remove(axis);
        Some(dims)
    };
    let next = parts.iter().find(|part| !is_empty(part)).and_then(other_axes);
    let is_like_next =
        parts.first().and_then(other_axes).zip(next).is_some_and(|(first, next)| same_dims(&first, &next));
    let keeps_first = !is_like_next && !parts.iter().any(is_filled);
    let needed = parts.iter().enumerate().filter(|&(index, part)| !is_empty(part) || index == 0 && keeps_first);
    let parts = Vec::from_iter(needed.map(|(_, &part)| part));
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
