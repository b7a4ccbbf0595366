//! A classifier reads one row of its last layer. What works on each row alone need not compute the others.

use tensorcell_sdk::{Graph, Node, Value, op};

use crate::operands::{axis_index, same_dims};
use crate::rules::require;
use crate::traits::{ELEMENT_WISE, has};

pub fn hoist(graph: Graph) {
    for found in graph.matches("Gather(x, index:const)") {
        let mut pending = vec![found.root()];
        while let Some(pick) = pending.pop() {
            pending.extend(pick.exists().then(|| step(pick)).flatten().unwrap_or_default());
        }
    }
}

/// Moves a `Gather` of one row before the node that computes its input. Returns the new ones.
fn step(pick: Node) -> Option<Vec<Node>> {
    let y = pick.input(0)?;
    let index = pick.input(1).filter(|index| index.rank() == Some(0))?;
    let node = y.producer().filter(|node| node.graph() == pick.graph())?;
    let wiring = node.wiring();
    let dims = y.shape()?;
    let axis = axis_index(pick.attribute("axis").unwrap_or(0), dims.len()).filter(|axis| axis + 1 < dims.len())?;
    let is_over_last_axis =
        node.attribute("axis").is_none_or(|axis| axis_index(axis, dims.len()) == Some(dims.len() - 1));
    // The inputs whose last two axes are a matrix of weights.
    let matrices: &[usize] = match wiring.operator.as_str() {
        "ai.tensorcell.Linear" => &[1],
        "LayerNormalization" | "RMSNormalization" | "ai.tensorcell.LayerNorm" | "ai.tensorcell.RmsNorm"
            if is_over_last_axis =>
        {
            &[]
        }
        operator if has(operator, ELEMENT_WISE) => &[],
        _ => return None,
    };
    let has_rows = |(place, input): (usize, &Option<Value>)| match input.filter(|_| !matrices.contains(&place)) {
        None => Some(false),
        Some(input) => match input.shape()? {
            own if own.len() <= 1 => Some(false),
            own => same_dims(&own[..own.len() - 1], &dims[..dims.len() - 1]).then_some(true),
        },
    };
    let picked = wiring.inputs.iter().enumerate().map(has_rows).collect::<Option<Vec<_>>>()?;
    // A residual is read twice, and each reader brings a `Gather` of its own.
    require(wiring.outputs.len() == 1 && y.use_count() <= 2 && !y.is_output())?;
    let mut readers = y.consumers();
    readers.dedup();
    require(
        readers.iter().all(|&reader| reader == pick || reader.graph() == pick.graph() && reader.interchangeable(pick)),
    )?;

    let mut picks = Vec::new();
    let inputs = wiring.inputs.iter().zip(picked).map(|(&input, is_picked)| {
        let Some(all) = input.filter(|_| is_picked) else { return input };
        let row = op("Gather", [all, index]).with("axis", axis as i64).add();
        picks.extend(row.producer());
        Some(row)
    });
    let new = op(&wiring.operator, inputs).like(node);
    let new = if node.attribute::<i64>("axis").is_some() { new.with("axis", -1) } else { new }.add();
    readers.into_iter().for_each(|reader| reader.output().replace_with(new));
    Some(picks)
}
