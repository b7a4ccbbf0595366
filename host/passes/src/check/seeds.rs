//! Seeds under which a random operator draws the same numbers before and after a pass.
//!
//! No two nodes of a model share a seed, so a pass that merges, copies or folds one changes the results.

use tensorcell_ir::{Function, GraphId, Module, NodeId};
use tensorcell_ops::Registry;

use crate::rules::version;

/// The nodes that draw random numbers, those in functions included.
pub(super) fn random_nodes(module: &Module) -> Vec<NodeId> {
    [random_within(module, Module::MAIN), random_in_functions(module)].concat()
}

pub(super) fn random_in_functions(module: &Module) -> Vec<NodeId> {
    module.header.functions.iter().flat_map(Function::graphs).flat_map(|graph| random_within(module, graph)).collect()
}

/// `Dropout` draws only if it has a training mode.
fn random_within(module: &Module, graph: GraphId) -> Vec<NodeId> {
    let is_random = |&node: &NodeId| {
        let op = &module[node].op;
        let is_control = module[node].attributes.graphs().next().is_some();
        !is_control
            && (!op.is("Dropout") || module[node].inputs.len() > 2)
            && Registry::standard()
                .get(op, version(module, op))
                .is_some_and(|operator| !operator.pure && !operator.has_effects)
    };
    module.graphs_within(graph).into_iter().flat_map(|graph| module.nodes(graph)).filter(is_random).collect()
}

/// Seeds the random nodes that have no seed. A node keeps its id through a pass, and so its seed; new nodes take over
/// those of vanished ones, in order.
pub(super) fn seed_alike(before: &mut Module, after: &mut Module) -> Result<(), tensorcell_ir::Error> {
    let old = random_nodes(before);
    let mut vanished = Vec::from_iter(old.iter().copied().filter(|&node| after.node(node).is_err())).into_iter();
    for node in random_nodes(after) {
        let heir_of = if before.node(node).is_ok() { None } else { vanished.next() };
        seed(after, node, heir_of.unwrap_or(node))?;
    }
    old.into_iter().try_for_each(|node| seed(before, node, node))
}

fn seed(module: &mut Module, node: NodeId, like: NodeId) -> Result<(), tensorcell_ir::Error> {
    if module[node].attributes.get("seed").is_some() {
        return Ok(());
    }
    // Fractions just above a half, which no model's own seed is likely to be.
    let bits = 0.5f32.to_bits() + 1 + like.0;
    let seed = if module[node].op.is("Dropout") { i64::from(bits).into() } else { f32::from_bits(bits).into() };
    module.set_attribute(node, "seed", Some(seed))
}
