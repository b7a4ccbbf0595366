//! Common subexpressions. In topological order one sweep finds them all, since inputs are merged before their readers.

use tensorcell_sdk::{Graph, Node, Result};

use crate::tables::HashMap;

pub fn remove(graph: Graph) -> Result {
    let nodes = graph.nodes();
    let mut seen = HashMap::with_capacity_and_hasher(nodes.len(), Default::default());
    for node in nodes {
        let Some(fingerprint) = node.fingerprint() else { continue };
        // In halves, an entry needs no padding.
        let first = seen.entry((fingerprint as u32, (fingerprint >> 32) as u32)).or_insert(node);
        if *first == node || !first.exists() {
            *first = node;
        } else if first.interchangeable(node) {
            merge(node, *first);
        }
    }
    Ok(())
}

fn merge(duplicate: Node, first: Node) {
    let wiring = duplicate.wiring();
    // An Identity that is still there gives an output its name.
    if wiring.operator == "Identity" {
        return;
    }
    for (old, new) in wiring.outputs.into_iter().flatten().zip(first.wiring().outputs.into_iter().flatten()) {
        if duplicate.exists() {
            old.replace_with(new);
        }
    }
}
