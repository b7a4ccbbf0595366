//! Seeds under which a random operator draws the same numbers before and after a pass.
//!
//! No two nodes of a model share a seed, so a pass that merges, copies or folds one changes the results.

use tensorcell_ir::{Module, NodeId};
use tensorcell_ops::{AttributeKind, Registry, Traits};

use crate::rules::version;

/// The nodes that draw random numbers, and have no seed.
fn unseeded_nodes(module: &Module) -> Vec<NodeId> {
    let is_random = |&node: &NodeId| {
        Registry::standard().node_traits(module, node).contains(Traits::RANDOM)
            && module[node].attributes.get("seed").is_none()
    };
    module.graphs_within(Module::MAIN).into_iter().flat_map(|graph| module.nodes(graph)).filter(is_random).collect()
}

/// Seeds the random nodes that a pass has kept, even if it has moved them into a function.
pub(super) fn seed_kept(before: &mut Module, after: &mut Module, shared: usize) {
    for node in unseeded_nodes(before) {
        if node.index() < shared && after.node(node).is_ok_and(|kept| kept.attributes.get("seed").is_none()) {
            seed(before, node, node.index());
            seed(after, node, node.index());
        }
    }
}

/// Seeds the other random nodes of a module without function calls. New nodes so take over the seeds of vanished ones,
/// in order.
pub(super) fn seed_rest(module: &mut Module, shared: usize) {
    for (number, node) in (shared..).zip(unseeded_nodes(module)) {
        seed(module, node, number);
    }
}

fn seed(module: &mut Module, node: NodeId, number: usize) {
    // Fractions just above a half, which no model's own seed is likely to be.
    let bits = 0.5f32.to_bits() + 1 + number as u32;
    let seed = if has_integer_seed(module, node) { i64::from(bits).into() } else { f32::from_bits(bits).into() };
    module.set_attribute(node, "seed", Some(seed)).expect("the node is alive, and has no subgraph");
}

fn has_integer_seed(module: &Module, node: NodeId) -> bool {
    let op = &module[node].op;
    let revision = Registry::standard().schema(op).and_then(|schema| schema.at(version(module, op)));
    let mut attributes = revision.into_iter().flat_map(|revision| &revision.attributes);
    attributes.any(|attribute| attribute.name == "seed" && attribute.kind == AttributeKind::Int)
}
