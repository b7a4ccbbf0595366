//! Transactions: groups of edits that are committed or rolled back together, in time proportional to what they change.

use foldhash::{HashMap, HashSet};

use crate::arena::Before;
use crate::{Def, EditRules, Error, Fact, GraphId, Header, Module, NodeId, Op, Type, Use, Value, ValueId};

/// The small parts of a module, as they were when a transaction began. The arenas keep the rest.
#[derive(Debug, Clone)]
pub(crate) struct Snapshot {
    header: Header,
    op_counts: HashMap<Op, usize>,
    dirty: Vec<NodeId>,
}

/// The net effect of a transaction. A removed node's operator and name can still be read.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Changes {
    /// New nodes.
    pub added: Vec<NodeId>,
    /// Nodes that are gone.
    pub removed: Vec<NodeId>,
    /// Nodes with other inputs or attributes than before.
    pub edited: Vec<NodeId>,
    /// New inputs and constants, and inputs that became constants.
    pub added_leaves: Vec<ValueId>,
    /// Inputs and constants that are gone.
    pub removed_leaves: Vec<ValueId>,
    /// Graphs that return other values than before.
    pub redirected: Vec<GraphId>,
}

impl Changes {
    /// Whether nothing changed, apart from names, declared types and the order of nodes.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Module {
    /// Opens a transaction.
    ///
    /// # Panics
    /// If one is open already.
    pub fn begin(&mut self) {
        assert!(self.snapshot.is_none(), "transactions do not nest");
        let header = self.header.clone();
        let op_counts = self.op_counts.clone();
        let dirty = self.dirty.clone();
        self.snapshot = Some(Snapshot { header, op_counts, dirty });
        self.graphs.begin();
        self.nodes.begin();
        self.values.begin();
    }

    /// The header as it was when the open transaction began.
    pub fn header_at_begin(&self) -> &Header {
        self.snapshot.as_ref().map_or(&self.header, |snapshot| &snapshot.header)
    }

    /// Brings types up to date, verifies what changed and ends the transaction. On an error, rolls it back.
    pub fn commit(&mut self, rules: &dyn EditRules) -> Result<Changes, Error> {
        let checked = self.check_changes(rules);
        self.end(checked.is_ok());
        checked
    }

    /// Undoes everything since [`begin`](Self::begin).
    pub fn rollback(&mut self) {
        self.end(false);
    }

    fn end(&mut self, keep: bool) {
        let Some(Snapshot { header, op_counts, dirty }) = self.snapshot.take() else { return };
        if !keep {
            self.header = header;
            self.op_counts = op_counts;
            self.dirty = dirty;
        }
        self.inlined = Default::default();
        self.graphs.end(keep);
        self.nodes.end(keep);
        self.values.end(keep);
    }

    fn check_changes(&mut self, rules: &dyn EditRules) -> Result<Changes, Error> {
        self.drop_detached_graphs();
        self.refresh(rules);
        self.drop_outdated_sizes();
        let inlined_nodes = HashSet::from_iter(self.inlined.nodes.iter().copied());
        self.clear_clashing_inlined_names();
        let mut changes = Changes::default();
        self.check_nodes(&mut changes, &inlined_nodes, rules)?;
        self.check_values(&mut changes)?;
        self.check_portable(&changes, &inlined_nodes, rules)?;
        let mut renamed = Vec::new();
        for (index, before, graph) in self.graphs.touched().filter(|(_, _, graph)| !graph.removed) {
            self.verify_graph(GraphId(index))?;
            if let Some(before) = before.filter(|before| before.cold.outputs != graph.outputs) {
                changes.redirected.push(GraphId(index));
                renamed.extend(
                    graph.outputs.iter().zip(&before.cold.outputs).filter(|(a, b)| a != b).map(|(new, _)| *new),
                );
            }
        }
        for output in renamed {
            self.reconcile_declared(output);
        }
        Ok(changes)
    }

    fn check_nodes(
        &self,
        changes: &mut Changes,
        inlined: &HashSet<NodeId>,
        rules: &dyn EditRules,
    ) -> Result<(), Error> {
        for (index, before, node) in self.nodes.touched() {
            let id = NodeId(index);
            if !node.alive {
                changes.removed.extend(before.is_some_and(|before| before.hot.alive).then_some(id));
                continue;
            }
            self.verify_node(id)?;
            self.check_type_error(id, before, inlined, rules)?;
            match before {
                None => changes.added.push(id),
                Some(before)
                    if before.hot.inputs == node.inputs && before.cold.attributes.identical(&node.attributes) => {}
                Some(_) => changes.edited.push(id),
            }
        }
        Ok(())
    }

    fn check_values(&self, changes: &mut Changes) -> Result<(), Error> {
        for (index, before, value) in self.values.touched() {
            let id = ValueId(index);
            let leaf = !matches!(value.def, Def::Node(..));
            if !value.alive {
                changes.removed_leaves.extend((leaf && before.is_some_and(|before| before.hot.alive)).then_some(id));
                continue;
            }
            self.verify_value(id)?;
            changes
                .added_leaves
                .extend((leaf && before.is_none_or(|before| before.cold.def != value.def)).then_some(id));
            let violates = |declared: &Type, fact: &Fact, uses: &[Use]| {
                !declared.elements_agree(&fact.ty) && uses.iter().any(|it| matches!(it, Use::Output(Self::MAIN, _)))
            };
            let was_violated = |Before { hot, cold }: Before<Value>| {
                cold.declared.as_ref().is_some_and(|declared| violates(declared, &hot.fact, &hot.uses))
            };
            if let Some(declared_type) = &value.declared
                && violates(declared_type, &value.fact, &value.uses)
                && !before.is_some_and(was_violated)
            {
                let name = &value.name;
                let found = &value.fact.ty;
                return Err(Error::Invalid(format!(
                    "output {name:?} is declared {declared_type}, but would be {found}"
                )));
            }
        }
        Ok(())
    }
}
