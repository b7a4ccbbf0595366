//! Nodes that merge with the one before them. All kinds share one sweep, since each merge may uncover another kind.

use tensorcell_sdk::{Graph, op};

use super::{casts, concats, slices, transposes, views};
use crate::rules::{Rule, sweep};

pub const OPERATORS: &[&str] =
    &["Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Slice", "Cast", "Concat", "Not"];

const RULES: &[Rule<'_>] = &[
    ("Transpose(inner = &Transpose(_))", transposes::merge),
    (
        "Reshape|Flatten|Squeeze|Unsqueeze|Transpose(inner = &Reshape|Flatten|Squeeze|Unsqueeze|Transpose(x, ...), ...)",
        views::merge,
    ),
    ("Slice(inner = Slice(x, ...), ...)", slices::merge),
    ("Cast(inner = &Cast(x))", casts::merge),
    ("Concat(...)", concats::merge),
    ("Where(&Not(condition), yes, no)", |found| {
        Some(op("Where", [found["condition"], found["no"], found["yes"]]).add())
    }),
];

pub fn merge(graph: Graph) {
    sweep(graph, RULES);
}
