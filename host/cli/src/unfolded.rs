//! The part of a report that lists the nodes on constants that a pass has left.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tensorcell::{PassReport, Unfolded};

use crate::page::Page;
use crate::wording::worded;

/// A line for each reason.
pub fn show(pass: &PassReport, page: &mut Page) {
    let mut reasons = BTreeMap::<_, BTreeMap<&str, usize>>::new();
    for node in &pass.unfolded {
        *reasons.entry(&node.reason).or_default().entry(&node.operator).or_default() += 1;
    }
    for (reason, operators) in reasons {
        let nodes = Vec::from_iter(operators.iter().map(|(operator, count)| format!("{count} {operator}"))).join(", ");
        page.line(format_args!("{}: {nodes} on constants not folded: {}", pass.pass, worded(&reason.message())));
    }
}

pub fn json(pass: &PassReport) -> Value {
    let entry = |Unfolded { node, operator, reason, .. }: &Unfolded| json!({ "node": node, "operator": operator, "reason": reason.name(), "message": worded(&reason.message()) });
    pass.unfolded.iter().map(entry).collect()
}
