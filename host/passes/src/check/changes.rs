//! What a pass has changed, and which nodes and values of the new model probably stand for which of the old.
//!
//! These are guesses. A [`Comparison`](super::comparison::Comparison) finds out which of them hold.

use foldhash::{HashMap, HashSet};
use tensorcell_ir::{Attribute, Def, GraphId, Module, Name, NodeId, Op, ValueId};
use tensorcell_ops::is_unrevised;

use super::prepared::Prepared;
use crate::rules::version;

/// Values up to this many nodes after a change are recorded, to find where the two models agree again.
pub(super) const NEARBY_NODES: usize = 4;

/// Ids below these bounds were allocated before the pass, and so mean the same in both models.
#[derive(Clone, Copy)]
pub(super) struct SharedIds {
    pub nodes: usize,
    pub values: usize,
}

pub(super) struct Changes<'a> {
    pub old: &'a Prepared,
    pub new: &'a Prepared,
    shared: SharedIds,
    /// The old nodes that are gone, or have other inputs or attributes.
    pub nodes: HashSet<NodeId>,
    /// The old graphs in which, at any depth, something has changed.
    pub graphs: HashSet<GraphId>,
    /// The old values that a changed node reads, or that come at most [`NEARBY_NODES`] nodes after one.
    pub nearby: HashSet<ValueId>,
    /// The old results by name. `None` marks a name that is not unique.
    named: HashMap<&'a Name, Option<ValueId>>,
    /// The old nodes by operator and first computed input.
    readers: HashMap<(&'a Op, Option<ValueId>), Vec<NodeId>>,
}

impl<'a> Changes<'a> {
    pub fn new(old: &'a Prepared, new: &'a Prepared, shared: SharedIds) -> Self {
        let mut changes = Self {
            old,
            new,
            shared,
            nodes: HashSet::default(),
            graphs: HashSet::default(),
            nearby: HashSet::default(),
            named: HashMap::default(),
            readers: HashMap::default(),
        };
        changes.scan(Module::MAIN, &mut HashMap::default());
        changes
    }

    /// `distances` counts the nodes between a change and each value near one.
    fn scan(&mut self, graph: GraphId, distances: &mut HashMap<ValueId, usize>) {
        let old = self.old;
        let new = self.new;
        let mut is_changed = new.module.graph(graph).is_err()
            || !old.outputs(graph).eq(new.outputs(graph))
            || old.nodes(graph).len() != new.nodes(graph).len();
        for &node in old.nodes(graph) {
            for inner in old.module[node].attributes.graphs() {
                self.scan(inner, distances);
            }
            let holds_a_change = old.module[node].attributes.graphs().any(|inner| self.graphs.contains(&inner));
            let distance = if holds_a_change || !self.is_unchanged(node) {
                is_changed = true;
                self.nodes.insert(node);
                self.nearby.extend(old.inputs(node).flatten());
                Some(0)
            } else {
                old.inputs(node).flatten().filter_map(|input| distances.get(&input)).min().map(|least| least + 1)
            };
            for &output in old.module[node].outputs.iter().flatten() {
                distances
                    .extend(distance.filter(|&distance| distance < NEARBY_NODES).map(|distance| (output, distance)));
                self.nearby.extend(distance.map(|_| output));
            }
            let first = old.inputs(node).flatten().find(|&input| !old.is_constant(input));
            self.readers.entry((&old.module[node].op, first)).or_default().push(node);
        }
        let results = old.module.nodes(graph).flat_map(|node| old.module[node].outputs.iter().flatten());
        for &value in results.filter(|&&value| !old.module[value].name.is_empty()) {
            self.named.entry(&old.module[value].name).and_modify(|owner| *owner = None).or_insert(Some(value));
        }
        self.graphs.extend(is_changed.then_some(graph));
    }

    fn is_unchanged(&self, node: NodeId) -> bool {
        let is_shared = |input: ValueId| input.index() < self.shared.values;
        self.is_kept(node)
            && self.old.inputs(node).eq(self.new.inputs(node))
            && self.old.inputs(node).flatten().all(is_shared)
    }

    /// The old nodes that have changed and the new nodes that are not old ones as they were, each with its model.
    pub fn nodes_of_both(&self) -> impl Iterator<Item = (&'a Prepared, NodeId)> {
        let old = self.old;
        let new = self.new;
        let written = new.all_nodes().filter(|&node| !self.is_unchanged(node)).map(move |node| (new, node));
        self.nodes.iter().map(move |&node| (old, node)).chain(written)
    }

    /// Whether both models have this node, with the same attributes but perhaps other inputs.
    pub fn is_kept(&self, node: NodeId) -> bool {
        let is_in = |model: &Prepared| model.module.node(node).is_ok();
        node.index() < self.shared.nodes && is_in(self.old) && is_in(self.new) && self.are_alike(node, node)
    }

    /// Whether two nodes would give the same results from the same inputs, if their subgraphs do.
    fn are_alike(&self, old: NodeId, new: NodeId) -> bool {
        let old = &self.old.module[old];
        let new = &self.new.module[new];
        let is_shared = |own: &Attribute| {
            new.attributes.get(&own.name).is_some_and(|other| match own.value.graphs().len() {
                0 => other.identical(&own.value),
                graphs => other.graphs().len() == graphs,
            })
        };
        let version = |model: &Prepared| version(&model.module, &old.op);
        // No revision of ONNX's loops and branches changed what a node computes that is valid under both.
        let is_control_flow = old.op.domain.is_empty() && old.attributes.graphs().next().is_some();
        old.op == new.op
            && (is_control_flow || is_unrevised(&old.op, version(self.old), version(self.new)))
            && (old.inputs.len(), old.outputs.len()) == (new.inputs.len(), new.outputs.len())
            && old.attributes.0.len() == new.attributes.0.len()
            && old.attributes.0.iter().all(is_shared)
    }

    /// The old node that a new one is, or is a copy of. `counterpart` returns the old value that a new one is known to
    /// equal, and `is_equal` whether two values are.
    pub fn old_node(
        &self,
        node: NodeId,
        counterpart: impl Fn(ValueId) -> Option<ValueId>,
        is_equal: impl Fn(ValueId, ValueId) -> bool,
    ) -> Option<NodeId> {
        if self.is_kept(node) {
            return Some(node);
        }
        let old = self.old;
        let new = self.new;
        let first_result = new.module[node].outputs.iter().flatten().next();
        let same_name = first_result.and_then(|&result| old.producer(self.old_value(result)?));
        let same_name = same_name.filter(|&same_name| self.are_alike(same_name, node));
        let is_copy = |&other: &NodeId| {
            let mut inputs = old.inputs(other).zip(new.inputs(node));
            self.are_alike(other, node) && inputs.all(|(a, b)| a.zip(b).map_or(a == b, |(a, b)| is_equal(a, b)))
        };
        let first = new.inputs(node).flatten().find(|&input| !new.is_constant(input));
        let readers = self.readers.get(&(&new.module[node].op, first.and_then(counterpart)));
        // A value may have any number of readers.
        let mut candidates = same_name.into_iter().chain(readers.into_iter().flatten().copied().take(16));
        candidates.find(is_copy).or(same_name)
    }

    /// The old value whose name a new one has. A replacement inherits the name of what it replaces.
    pub fn old_value(&self, value: ValueId) -> Option<ValueId> {
        Some(self.old.source((*self.named.get(&self.new.module[value].name)?)?))
    }

    /// Whether the pass made this value.
    pub fn is_new(&self, value: ValueId) -> bool {
        value.index() >= self.shared.values
    }

    /// Whether both are constants, with the same data.
    pub fn are_equal_constants(&self, old: ValueId, new: ValueId) -> bool {
        let was = &self.old.module[old];
        let now = &self.new.module[new];
        match self.old.constant(old).zip(self.new.constant(new)) {
            Some((was, now)) => was == now,
            None => was.def == Def::Constant && now.def == Def::Constant && was.weight == now.weight,
        }
    }
}
