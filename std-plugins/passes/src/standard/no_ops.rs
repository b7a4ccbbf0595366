//! Nodes that hand their input on unchanged.

use tensorcell_sdk::{ElementType, Graph, Match, Result, Value, opset};

pub const OPERATORS: &[&str] = &[
    "Identity",
    "Dropout",
    "Cast",
    "Transpose",
    "Reshape",
    "Flatten",
    "Expand",
    "Pad",
    "Concat",
    "Sum",
    "Mul",
    "Div",
    "Pow",
    "Add",
    "Sub",
];

const CANDIDATES: &str = "Identity|Dropout|Cast|Transpose|Reshape|Flatten|Expand|Pad(x, ...) or Concat|Sum(x) \
    or Mul|Div|Pow(x, 1) or Add|Sub(x, 0)";

pub fn remove(graph: Graph) -> Result {
    for found in graph.matches(CANDIDATES) {
        if is_no_op(&found).unwrap_or(false) {
            found.replace_with(found["x"]);
        }
    }
    Ok(())
}

fn is_no_op(found: &Match) -> Option<bool> {
    let (node, x) = (found.root(), found["x"]);
    let wiring = node.wiring();
    Some(match wiring.operator.as_str() {
        "Dropout" => {
            let mask_is_read = wiring.outputs.iter().skip(1).flatten().any(|mask| mask.use_count() > 0);
            let is_inference = wiring.input(2).is_none_or(|training| training.scalar() == Some(0.));
            // Before opset 7 it is random unless an attribute says otherwise.
            opset("")? >= 7 && is_inference && !mask_is_read
        }
        "Cast" => x.element_type() != ElementType::UNKNOWN && node.attribute::<i64>("to")? == x.element_type().0.into(),
        "Transpose" => node.attribute::<Vec<i64>>("perm")?.into_iter().zip(0..).all(|(from, to)| from == to),
        "Reshape" | "Flatten" | "Expand" => same_shape(x, node.output())?,
        "Pad" => node.attribute("pads").or_else(|| wiring.input(1)?.ints())?.iter().all(|&pad| pad == 0),
        // Adding zero turns a float's minus zero into zero.
        "Add" => matches!(x.element_type(), ElementType::I32 | ElementType::I64),
        _ => true,
    })
}

fn same_shape(a: Value, b: Value) -> Option<bool> {
    let (a, b) = (a.shape()?, b.shape()?);
    Some(a.len() == b.len() && a.iter().zip(&b).all(|(a, b)| a.same(b)))
}
