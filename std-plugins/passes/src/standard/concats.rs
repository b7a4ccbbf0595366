//! Concats of Concats, of empty tensors, and of all the parts of a Split.

use tensorcell_sdk::{Dim, Match, Node, Value, Wiring, op};

use crate::operands::axis_index;
use crate::rules::require;

pub fn merge(found: &Match) -> Option<Value> {
    let node = found.root();
    let result = node.output();
    let inputs = node.wiring().inputs.into_iter().collect::<Option<Vec<_>>>()?;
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
    // The outermost Concat absorbs all nested ones at once. Step by step, each would copy the list of the one before.
    let is_taken_in = |&outer: &Node| outer.graph() == node.graph() && along(outer, "Concat").is_some();
    require(result.use_count() != 1 || !result.consumers().iter().any(is_taken_in))?;

    let mut pending = Vec::from_iter(inputs.iter().rev().copied());
    let mut parts = Vec::new();
    while let Some(part) = pending.pop() {
        match nested(part) {
            Some(inner) => pending.extend(inner.inputs.into_iter().flatten().rev()),
            None => parts.push(part),
        }
    }
    let parts = without_empty(&rejoin(&parts, |part| along(part.producer()?, "Split")), axis);
    match parts[..] {
        _ if parts == inputs => None,
        [only] => Some(only),
        _ => Some(op("Concat", parts).like(node).add()),
    }
}

/// The parts but for those that are empty along the axis. Such a part may have any sizes on the other axes, and if all
/// parts are empty in a run, the result has the first one's. So that one stays where it could matter.
fn without_empty(parts: &[Value], axis: usize) -> Vec<Value> {
    let length = |part: Value| part.shape()?.get(axis)?.fixed();
    let mut kept = Vec::from_iter(parts.iter().copied().filter(|&part| length(part) != Some(0)));
    let Some(&first) = parts.first().filter(|&&first| length(first) == Some(0)) else { return kept };
    let is_replaced_by = |next: Value| {
        let first = first.shape()?;
        let next = next.shape()?;
        let others = || first.iter().zip(&next).enumerate().filter(|&(other, _)| other != axis).map(|(_, pair)| pair);
        // ONNX's checker refuses fixed sizes that differ, so such parts must not stay together.
        let conflict = |(a, b): (&Dim, &Dim)| a.fixed().zip(b.fixed()).is_some_and(|(a, b)| a != b);
        Some(others().all(|(a, b)| a.same(b)) || others().any(conflict))
    };
    let is_never_empty = kept.iter().any(|&part| length(part).is_some());
    if !is_never_empty && kept.first().and_then(|&next| is_replaced_by(next)) != Some(true) {
        kept.insert(0, first);
    }
    kept
}

/// Puts a Split's input in place of each run of all its results.
fn rejoin(mut parts: &[Value], split_of: impl Fn(Value) -> Option<Wiring>) -> Vec<Value> {
    let mut joined = Vec::new();
    let mut last = None;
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
