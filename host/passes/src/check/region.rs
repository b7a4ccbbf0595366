//! The nodes in which two models differ on the way to one pair of values.

use foldhash::HashSet;
use tensorcell_ir::{NodeId, ValueId};

use super::prepared::Prepared;

/// A fan-in cone: the nodes of one model that compute `result` from `inputs`.
pub(super) struct Cone {
    pub result: ValueId,
    /// In order.
    pub nodes: Vec<NodeId>,
    /// Without constants.
    pub inputs: Vec<ValueId>,
}

impl Cone {
    /// Goes back from `result` as far as the values for which `is_input` holds.
    pub fn new(model: &Prepared, result: ValueId, is_input: impl Fn(ValueId) -> bool) -> Self {
        let mut cone = Self { result, nodes: Vec::new(), inputs: Vec::new() };
        let mut pending = vec![result];
        let mut values = HashSet::default();
        let mut nodes = HashSet::default();
        while let Some(value) = pending.pop() {
            match model.producer(value).filter(|_| !is_input(value)) {
                _ if model.is_constant(value) || !values.insert(value) => {}
                None => cone.inputs.push(value),
                Some(node) if nodes.insert(node) => {
                    cone.nodes.push(node);
                    pending.extend(model.operands(node));
                }
                Some(_) => {}
            }
        }
        cone.nodes.sort_unstable_by_key(|&node| model.position(node));
        cone
    }

    /// Its nodes, and those in their subgraphs.
    pub fn nodes_within<'a>(&'a self, model: &'a Prepared) -> impl Iterator<Item = NodeId> {
        let graphs = self.nodes.iter().flat_map(|&node| model.module[node].attributes.graphs());
        let inner = graphs.flat_map(|graph| model.module.graphs_within(graph)).flat_map(|graph| model.nodes(graph));
        self.nodes.iter().chain(inner).copied()
    }
}

/// The cones of two values that should be equal, from inputs that are known to be.
pub(super) struct Region {
    pub old: Cone,
    pub new: Cone,
    /// For each input of the new cone that has one, the old value that it equals.
    pub bindings: Vec<(ValueId, ValueId)>,
}

impl Region {
    pub fn is_read_by_both(&self, value: ValueId) -> bool {
        self.old.inputs.contains(&value) && self.bindings.iter().any(|&(_, old)| old == value)
    }

    /// The old values that either cone reads.
    pub fn inputs(&self) -> impl Iterator<Item = ValueId> {
        self.old.inputs.iter().copied().chain(self.bindings.iter().map(|&(_, old)| old))
    }
}
