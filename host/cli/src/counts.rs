//! The operator counts and sizes of two models, side by side. `optimize` and `diff` share the table.

use serde_json::{Value, json};
use tensorcell::Summary;

use crate::page::{self, Page};

/// Operators whose count did not change share one row.
pub fn show(before: &Summary, after: &Summary, page: &mut Page) {
    let (changed, same): (Vec<_>, Vec<_>) = before.beside(after).into_iter().partition(|(_, [old, new])| old != new);
    let row = |name: String, [old, new]: [u64; 2], show: fn(u64) -> String| {
        let sign = if new < old { '-' } else { '+' };
        [
            name,
            show(old),
            show(new),
            if old == new { String::new() } else { format!("{sign}{}", show(old.abs_diff(new))) },
        ]
    };
    let nodes = |name: String, counts: [usize; 2]| row(name, counts.map(|count| count as u64), |it| it.to_string());
    let mut rows = Vec::from_iter(changed.iter().map(|&(op, counts)| nodes(op.to_string(), counts)));
    if !changed.is_empty() && !same.is_empty() {
        rows.push(nodes(page::plural(same.len(), "other"), [same.iter().map(|(_, counts)| counts[0]).sum(); 2]));
    }
    rows.push(nodes("All nodes".into(), [before.nodes, after.nodes]));
    rows.push(row("Weights".into(), [before.weight_bytes, after.weight_bytes], page::size));
    page.table(["Operator", ">Before", ">After", ">Change"], rows);
}

pub fn json(summary: &Summary) -> Value {
    let operators = Value::from_iter(summary.operators.iter().map(|count| (count.op.to_string(), count.nodes)));
    json!({ "nodes": summary.nodes, "weight_bytes": summary.weight_bytes, "operators": operators })
}
