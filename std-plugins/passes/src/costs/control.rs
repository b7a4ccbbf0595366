//! How often a node runs its subgraphs.

use tensorcell_sdk::{Graph, Node, Value, Wiring};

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
        "Scan" if tensorcell_sdk::opset("")? >= 9 => {
            let scanned = usize::try_from(node.attribute::<i64>("num_scan_inputs")?).ok()?;
            let shape = wiring.input(wiring.inputs.len().checked_sub(scanned)?)?.shape()?;
            let axis =
                node.attribute::<Vec<i64>>("scan_input_axes").and_then(|axes| axes.first().copied()).unwrap_or(0);
            shape.get(usize::try_from(if axis < 0 { axis + shape.len() as i64 } else { axis }).ok()?)?.fixed()?
        }
        _ => return None,
    };
    Some(count.max(0) as u64)
}

fn known_integer(value: Value) -> Option<i64> {
    value.elements()?.first()?.fixed()
}
