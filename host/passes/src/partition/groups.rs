//! The largest groups of supported nodes that make no cycle, in one sweep.
//!
//! A node's level is the most times that any path to it steps from a supported node to one that is not. The supported
//! nodes of one level are a group. No path leaves a group and comes back, since leaving raises the level. And each
//! group reaches the next through an unsupported node, so no two could be merged, and no grouping has fewer.

use foldhash::{HashMap, HashSet};
use tensorcell_ir::{GraphId, Module, NodeId};

/// A graph's nodes in an order in which each group stands together.
pub(super) struct Grouping {
    pub order: Vec<NodeId>,
    pub groups: Vec<Vec<NodeId>>,
}

/// Nodes that have effects keep their order, as if each read the one before.
pub(super) fn group(
    module: &Module,
    graph: GraphId,
    supported: &HashSet<NodeId>,
    has_effects: impl Fn(NodeId) -> bool,
) -> Grouping {
    // Twice the level, plus one if the node is supported.
    let mut stages = HashMap::<NodeId, usize>::default();
    let mut last_effect = None;
    let mut order = Vec::from_iter(module.nodes(graph));
    for &node in &order {
        let effect_before = has_effects(node).then(|| last_effect.replace(node)).flatten();
        let needed = module.operands(node).filter_map(|value| module[value].producer()).chain(effect_before);
        let earliest = needed.filter_map(|node| stages.get(&node)).max().copied().unwrap_or(0);
        stages.insert(node, earliest + usize::from((earliest % 2 == 1) != supported.contains(&node)));
    }
    order.sort_by_cached_key(|node| stages[node]);
    let runs = order.chunk_by(|a, b| stages[a] == stages[b]);
    let groups = runs.filter(|run| supported.contains(&run[0])).map(<[_]>::to_vec).collect();
    Grouping { order, groups }
}
