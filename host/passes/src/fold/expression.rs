//! A group of nodes that read only constants and each other's results, and what folding it does to the model's size.

use foldhash::{HashMap, HashSet};
use tensorcell_ir::{Module, Node, NodeId, Use, ValueId};
use tensorcell_ops::dense_size;
use tensorcell_sandbox::{HostResult, Meter};

use super::{SLACK_BYTES, total_size};
use crate::editor::FUEL_PER_VISIT;

pub(super) struct Expression {
    /// Each comes after those whose results it needs.
    nodes: Vec<NodeId>,
    members: HashSet<NodeId>,
}

pub(super) fn inputs(node: &Node) -> impl Iterator<Item = ValueId> + '_ {
    node.inputs.iter().flatten().copied()
}

pub(super) fn outputs(node: &Node) -> impl Iterator<Item = ValueId> + '_ {
    node.outputs.iter().flatten().copied()
}

pub(super) fn has_constant_inputs(module: &Module, node: NodeId) -> bool {
    inputs(&module[node]).all(|input| module.constant(input).is_some())
}

/// The bytes of a value, if they are known. Strings have no size until they are made.
pub(super) fn size(module: &Module, value: ValueId) -> Option<usize> {
    match module.constant(value) {
        Some(tensor) => Some(tensor.byte_size()),
        None => Some(dense_size(&module[value].fact).ok()??.1),
    }
}

/// The bytes of all of a node's results together.
pub(super) fn result_size(module: &Module, node: NodeId) -> Option<usize> {
    outputs(&module[node]).try_fold(0usize, |total, output| total.checked_add(size(module, output)?))
}

fn distinct(values: impl Iterator<Item = ValueId>) -> Vec<ValueId> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    values.dedup();
    values
}

impl Expression {
    pub fn new(nodes: Vec<NodeId>) -> Self {
        Self { members: nodes.iter().copied().collect(), nodes }
    }

    /// The `first` nodes, which read only constants, and all that `admits` accepts and that need nothing more.
    pub fn downstream_of(
        module: &Module,
        meter: &mut Meter,
        mut first: Vec<NodeId>,
        admits: impl Fn(NodeId) -> bool,
    ) -> HostResult<Self> {
        let mut seen = HashSet::default();
        first.retain(|&node| seen.insert(node));
        let mut nodes = first;
        let is_computed = |value: &ValueId| module.constant(*value).is_none();
        let mut missing_inputs = HashMap::<NodeId, usize>::default();
        let mut done = 0;
        while let Some(&node) = nodes.get(done) {
            for output in outputs(&module[node]).filter(is_computed) {
                meter.charge_each(1 + module[output].uses.len(), 5 * FUEL_PER_VISIT)?;
                for &place in &module[output].uses {
                    let Use::Input(reader, _) = place else { continue };
                    let count = || inputs(&module[reader]).filter(is_computed).count();
                    let missing = missing_inputs.entry(reader).or_insert_with(count);
                    *missing -= 1;
                    if *missing == 0 && admits(reader) {
                        nodes.push(reader);
                    }
                }
            }
            done += 1;
        }
        meter.charge_each(missing_inputs.keys().map(|&reader| module[reader].inputs.len()).sum(), 1)?;
        Ok(Self::new(nodes))
    }

    pub fn nodes(&self) -> &[NodeId] {
        &self.nodes
    }

    /// Charges for a few of the methods below.
    pub fn charge_visit(&self, module: &Module, meter: &mut Meter) -> HostResult<()> {
        let size = |&node: &NodeId| {
            let readers: usize = outputs(&module[node]).map(|output| 1 + module[output].uses.len()).sum();
            1 + module[node].inputs.len() + readers
        };
        meter.charge_each(self.nodes.iter().map(size).sum(), 10 * FUEL_PER_VISIT)
    }

    fn computes(&self, module: &Module, value: ValueId) -> bool {
        module[value].producer().is_some_and(|node| self.members.contains(&node))
    }

    fn is_own(&self, place: &Use) -> bool {
        matches!(place, Use::Input(reader, _) if self.members.contains(reader))
    }

    /// The parts that pass no value to each other. With `joins_readers`, they share no large constant either.
    pub fn components(&self, module: &Module, joins_readers: bool) -> Vec<Self> {
        let mut parents = Vec::from_iter(0..self.nodes.len());
        let root = |parents: &mut [usize], mut at: usize| {
            while parents[at] != at {
                parents[at] = parents[parents[at]];
                at = parents[at];
            }
            at
        };
        let mut first_to_touch = HashMap::default();
        for (at, &node) in self.nodes.iter().enumerate() {
            let joins = |&input: &ValueId| {
                self.computes(module, input) || joins_readers && size(module, input) > Some(SLACK_BYTES)
            };
            for value in inputs(&module[node]).filter(joins).chain(outputs(&module[node])) {
                let theirs = root(&mut parents, *first_to_touch.entry(value).or_insert(at));
                let ours = root(&mut parents, at);
                parents[ours.max(theirs)] = ours.min(theirs);
            }
        }
        let mut parts = vec![Vec::new(); self.nodes.len()];
        for (at, &node) in self.nodes.iter().enumerate() {
            parts[root(&mut parents, at)].push(node);
        }
        parts.into_iter().filter(|part| !part.is_empty()).map(Self::new).collect()
    }

    /// What is left without some nodes, and without those that need them.
    pub fn without(&self, module: &Module, is_left_out: impl Fn(NodeId) -> bool) -> Self {
        let mut rest = Self::new(Vec::new());
        for &node in &self.nodes {
            let is_available = |input| module.constant(input).is_some() || rest.computes(module, input);
            if !is_left_out(node) && inputs(&module[node]).all(is_available) {
                rest.nodes.push(node);
                rest.members.insert(node);
            }
        }
        rest
    }

    /// The part that these values need.
    pub fn upstream_of(&self, module: &Module, values: &[ValueId]) -> Self {
        let mut needed = HashSet::from_iter(values.iter().filter_map(|&value| module[value].producer()));
        for node in self.nodes.iter().rev() {
            if needed.contains(node) {
                needed.extend(inputs(&module[*node]).filter_map(|input| module[input].producer()));
            }
        }
        Self::new(self.nodes.iter().copied().filter(|node| needed.contains(node)).collect())
    }

    /// The values that the rest of the model reads, and those of nodes that nothing reads.
    pub fn results(&self, module: &Module) -> Vec<ValueId> {
        let mut results = Vec::new();
        for node in self.nodes.iter().map(|&node| &module[node]) {
            let is_unused = outputs(node).all(|output| module[output].uses.is_empty());
            let is_read_outside = |output: ValueId| !module[output].uses.iter().all(|place| self.is_own(place));
            results.extend(outputs(node).filter(|&output| is_unused || is_read_outside(output)));
        }
        results
    }

    /// The small values that are read by something other than a node of small results within the expression.
    pub fn small_results(&self, module: &Module) -> Vec<ValueId> {
        let is_small = |node: &NodeId| result_size(module, *node).is_some_and(|bytes| bytes <= SLACK_BYTES);
        Self::new(self.nodes.iter().copied().filter(is_small).collect()).results(module)
    }

    /// The constants that it reads.
    pub fn constants(&self, module: &Module) -> Vec<ValueId> {
        let read = self.nodes.iter().flat_map(|&node| inputs(&module[node]));
        distinct(read.filter(|&input| !self.computes(module, input)))
    }

    /// The stored constants that nothing else reads.
    pub fn freed(&self, module: &Module) -> Vec<ValueId> {
        let mut constants = self.constants(module);
        constants.retain(|&value| {
            let is_stored = module[value].producer().is_none_or(|node| module[node].op.is("Constant"));
            is_stored && module[value].uses.iter().all(|place| self.is_own(place))
        });
        constants
    }

    /// Whether the model stays about as large if constants take the place of these results.
    pub fn keeps_size(&self, module: &Module, results: &[ValueId]) -> bool {
        let bytes = results.iter().try_fold(0usize, |total, &result| total.checked_add(size(module, result)?));
        bytes
            .is_some_and(|bytes| bytes <= SLACK_BYTES || bytes - SLACK_BYTES <= total_size(module, &self.freed(module)))
    }

    /// Whether each result is no larger than the data that it comes from, and is not a mere step towards a node of the
    /// `whole` expression that stays.
    pub fn only_copies(&self, module: &Module, results: &[ValueId], whole: &Self) -> bool {
        // The bytes of each value that constants account for.
        let mut accounted = HashMap::<ValueId, usize>::default();
        for node in self.nodes.iter().map(|&node| &module[node]) {
            let share = |input: ValueId| accounted.get(&input).copied().or_else(|| size(module, input)).unwrap_or(0);
            let mut left = distinct(inputs(node)).into_iter().map(share).fold(SLACK_BYTES, usize::saturating_add);
            for output in outputs(node) {
                let bytes = left.min(size(module, output).unwrap_or(0));
                left -= bytes;
                accounted.insert(output, bytes);
            }
        }
        results.iter().all(|&result| {
            let is_step = module[result].uses.iter().any(|place| whole.is_own(place) && !self.is_own(place));
            !is_step && accounted.get(&result).copied() == size(module, result)
        })
    }

    /// Of the nodes that no other one reads, those that give more than they take, or else all.
    pub fn nodes_to_give_up(&self, module: &Module) -> HashSet<NodeId> {
        let is_read = |node: NodeId| outputs(&module[node]).any(|it| module[it].uses.iter().any(|it| self.is_own(it)));
        let last = HashSet::from_iter(self.nodes.iter().copied().filter(|&node| !is_read(node)));
        let expands = |node: &NodeId| {
            let read = total_size(module, &distinct(inputs(&module[*node])));
            result_size(module, *node) > Some(read.saturating_add(SLACK_BYTES))
        };
        let expanding = HashSet::from_iter(last.iter().copied().filter(expands));
        if expanding.is_empty() { last } else { expanding }
    }
}
