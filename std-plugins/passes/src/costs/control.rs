//! How often a node runs its subgraphs, and on what.

use tensorcell_sdk::{ElementType, Graph, Node, Value, Wiring};

/// A node's subgraphs, each with the name of its attribute if that is a standard one.
pub fn named_subgraphs(node: Node) -> Vec<(&'static str, Graph)> {
    let name = |graph| ["then_branch", "else_branch", "body"].into_iter().find(|it| node.subgraph(it) == Some(graph));
    node.subgraphs().into_iter().map(|graph| (name(graph).unwrap_or("graph"), graph)).collect()
}

/// The branch that an `If` takes, if its condition follows from constants and shapes.
pub fn taken_branch(wiring: &Wiring) -> Option<&'static str> {
    Some(if known_integer(wiring.input(0)?)? == 0 { "else_branch" } else { "then_branch" })
}

/// The length of a `Scan`, or the trip count of a `Loop`, whose condition may end it earlier.
pub fn iterations(node: Node, wiring: &Wiring) -> Option<u64> {
    let count = match wiring.operator.as_str() {
        // Exporters write a while loop with the largest integer as its trip count.
        "Loop" => known_integer(wiring.input(0)?).filter(|&count| count < i32::MAX.into())?,
        "Scan" => {
            let (input, axis) = *scanned_axes(node, wiring)?.first()?;
            input.shape()?.get(axis)?.fixed()?
        }
        _ => return None,
    };
    Some(count.max(0) as u64)
}

/// The element type and the shape of each input of a `Loop`'s or a `Scan`'s body in the first iteration, where known.
pub fn first_arguments(node: Node, body: Graph) -> Vec<Option<(ElementType, Vec<i64>)>> {
    let wiring = node.wiring();
    let whole = |input: &Option<Value>| Some(((*input)?.element_type(), (*input)?.fixed_shape()?));
    match wiring.operator.as_str() {
        "Loop" => {
            let single = |input: Value| Some((input.element_type(), vec![1; input.rank().unwrap_or(0)]));
            body.inputs().into_iter().take(2).map(single).chain(wiring.inputs.iter().skip(2).map(whole)).collect()
        }
        "Scan" if let Some(scanned) = scanned_axes(node, &wiring) => {
            let slice = |&(input, axis): &(Value, usize)| {
                let dims = input.shape()?.into_iter().enumerate().filter(|(index, _)| *index != axis);
                Some((input.element_type(), dims.map(|(_, dim)| dim.fixed()).collect::<Option<_>>()?))
            };
            let states = &wiring.inputs[..wiring.inputs.len() - scanned.len()];
            states.iter().map(whole).chain(scanned.iter().map(slice)).collect()
        }
        _ => Vec::new(),
    }
}

/// Each input of a `Loop`'s body that is carried, with the result that takes its place. A `Scan` keeps their shapes.
pub fn carried_values(node: Node, body: Graph) -> Vec<(Value, Value)> {
    let pairs = body.inputs().into_iter().skip(2).zip(body.outputs().into_iter().skip(1));
    if node.operator() == "Loop" { pairs.collect() } else { Vec::new() }
}

/// The inputs that a `Scan` slices, each with the axis. Before opset 9 it has another form.
fn scanned_axes(node: Node, wiring: &Wiring) -> Option<Vec<(Value, usize)>> {
    tensorcell_sdk::opset("").filter(|&version| version >= 9)?;
    let count = usize::try_from(node.attribute::<i64>("num_scan_inputs")?).ok()?;
    let axes = node.attribute::<Vec<i64>>("scan_input_axes").unwrap_or_default();
    let with_axis = |(index, input): (usize, &Option<Value>)| {
        let axis = axes.get(index).copied().unwrap_or(0);
        let from_start = if axis < 0 { axis + (*input)?.rank()? as i64 } else { axis };
        Some(((*input)?, usize::try_from(from_start).ok()?))
    };
    wiring.inputs[wiring.inputs.len().checked_sub(count)?..].iter().enumerate().map(with_axis).collect()
}

fn known_integer(value: Value) -> Option<i64> {
    value.elements()?.first()?.fixed()
}
