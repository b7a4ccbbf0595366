//! A module while a pass works on it: the open transaction, and the checks on the ids that a guest sends.

use std::sync::Arc;

use foldhash::HashSet;
use tensorcell_arrays::{Arrays, Store};
use tensorcell_ir::{Changes, Fact, GraphId, Module, NodeId, Op, ValueId};
use tensorcell_ops::Functions;
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use crate::Formats;
use crate::fold::Unfolded;
use crate::imports::{FormerVersions, LoadedFiles, Measurement, Patterns, Reporting, Types};
use crate::inference::with_metered_rules;
use crate::interface::InterfaceEdits;
use crate::rules::Rules;

/// Fuel for visiting one node or value.
pub(crate) const FUEL_PER_VISIT: u64 = 10;
/// Fuel for changing one, or inferring its type.
pub(crate) const FUEL_PER_EDIT: u64 = 300;

pub(crate) struct Editor {
    pub module: Module,
    pub rules: Rules,
    /// A partitioner only reads.
    pub read_only: bool,
    pub patterns: Patterns,
    pub types: Types,
    pub arrays: Arrays,
    /// Where new weights go. It is [opened](Self::open_store) on first use.
    pub store: Option<Store>,
    /// What the commit has left unfolded.
    pub unfolded: Vec<Unfolded>,
    pub measurement: Measurement,
    pub reporting: Reporting,
    /// Gathered on first use.
    pub functions: Option<Functions>,
    /// The functions that had calls already when the pass defined them.
    pub redefined_functions: HashSet<Op>,
    /// Whether the pass declares that it changes results. Only then may it change the model's inputs and outputs,
    /// which the numeric check could not compare.
    pub changes_results: bool,
    pub visits_functions: bool,
    pub interface: InterfaceEdits,
    pub loaded_files: LoadedFiles,
    /// Whether an edit may have made inferred facts wrong. An edit that preserves results leaves them at worst
    /// imprecise, so a pass can read types between such edits without inferring the rest of the graph each time.
    pub outdated: bool,
    /// Values that lost a reader, and are removed at the end if it was their last.
    pub prune_candidates: Vec<ValueId>,
    /// Set once the pass has changed the version of a domain.
    pub former_versions: Option<FormerVersions>,
    /// Ids from these on were made by this pass.
    first_graph: u32,
    first_node: u32,
    first_value: u32,
}

impl Editor {
    pub fn begin(mut module: Module, rules: Rules, measurement: Measurement) -> Self {
        module.begin();
        let first_graph = module.graph_bound() as u32;
        let first_node = module.node_bound() as u32;
        let first_value = module.value_bound() as u32;
        Self {
            module,
            rules,
            read_only: false,
            patterns: Patterns::default(),
            types: Types::default(),
            arrays: Arrays::for_weights(),
            store: None,
            unfolded: Vec::new(),
            measurement,
            reporting: Reporting::default(),
            functions: None,
            redefined_functions: HashSet::default(),
            changes_results: false,
            visits_functions: false,
            interface: InterfaceEdits::default(),
            loaded_files: LoadedFiles::default(),
            outdated: false,
            prune_candidates: Vec::new(),
            first_graph,
            former_versions: None,
            first_node,
            first_value,
        }
    }

    /// Folds what the pass added, drops what it left unused, and verifies the rest.
    pub fn commit(&mut self, meter: &mut Meter) -> HostResult<Changes> {
        let mut prune_candidates = std::mem::take(&mut self.prune_candidates);
        prune_candidates.extend(self.module.drop_detached_graphs());
        if !self.interface.former_outputs.is_empty() || !self.interface.unlisted_inputs.is_empty() {
            self.prune_for_new_interface(meter)?;
        }
        // An unused reader would make a weight look shared.
        prune_candidates.extend((self.first_value..self.module.value_bound() as u32).map(ValueId));
        self.prune(meter, prune_candidates)?;
        self.update_calls(meter)?;
        self.refresh_if_outdated(meter)?;
        self.fold_added(meter, &Vec::from_iter((self.first_node..self.module.node_bound() as u32).map(NodeId)))?;
        self.prune(meter, (self.first_value..self.module.value_bound() as u32).map(ValueId).collect())?;
        self.refresh(meter)?;
        self.check_versions(meter)?;
        self.update_functions(meter, (self.first_node..self.module.node_bound() as u32).map(NodeId))?;
        self.settle_interface(meter)?;
        self.module.commit(&*self.rules).map_err(ErrorKind::misuse)
    }

    /// Removes those of `values` that nothing reads, and what nothing else needs. The removal is free: it was charged
    /// for when they were added.
    pub fn prune(&mut self, meter: &mut Meter, values: Vec<ValueId>) -> HostResult<()> {
        meter.charge_each(values.len(), FUEL_PER_VISIT)?;
        self.module.prune_all(values, |module, node| self.rules.is_removable(module, node));
        Ok(())
    }

    pub fn check_editable(&self) -> HostResult<()> {
        if self.read_only { Err(ErrorKind::misuse("a partitioner cannot edit the model")) } else { Ok(()) }
    }

    /// Returns the module, without the edits unless they were committed.
    pub fn end(mut self) -> Module {
        self.module.rollback();
        self.module
    }

    pub fn formats(&self) -> HostResult<Arc<dyn Formats>> {
        self.measurement.checking.formats.clone().ok_or_else(|| ErrorKind::misuse("this run knows no file formats"))
    }

    /// Whether the pass has made it.
    pub fn is_new_graph(&self, graph: GraphId) -> bool {
        graph.0 >= self.first_graph
    }

    /// The bodies of the model's functions have no types, unless the pass visits them.
    pub fn graph(&self, id: u32) -> HostResult<GraphId> {
        self.module.graph(GraphId(id)).map_err(ErrorKind::misuse)?;
        let root = self.module.root_of(GraphId(id));
        if root != Module::MAIN && !self.visits_functions && !self.is_new_graph(root) {
            return Err(ErrorKind::misuse("the handle belongs to the body of a function"));
        }
        Ok(GraphId(id))
    }

    pub fn node(&self, id: u32) -> HostResult<NodeId> {
        self.graph(self.module.node(NodeId(id)).map_err(ErrorKind::misuse)?.graph.0).map(|_| NodeId(id))
    }

    pub fn value(&self, id: u32) -> HostResult<ValueId> {
        self.graph(self.module.value(ValueId(id)).map_err(ErrorKind::misuse)?.graph.0).map(|_| ValueId(id))
    }

    /// The module, and its functions, which are gathered on first use.
    pub fn functions(&mut self, meter: &mut Meter) -> HostResult<(&mut Module, &Functions)> {
        let module = &mut self.module;
        if self.functions.is_none() {
            meter.charge_each(module.node_bound() + module.header.functions.len(), 5 * FUEL_PER_VISIT)?;
        }
        let functions = self.functions.get_or_insert_with(|| Functions::of(module));
        Ok((module, functions))
    }

    /// What is known about a value now.
    pub fn fact(&mut self, meter: &mut Meter, id: u32) -> HostResult<&Fact> {
        let value = self.value(id)?;
        self.refresh_if_outdated(meter)?;
        Ok(&self.module[value].fact)
    }

    /// Makes every fact correct, though not always as precise as it can be.
    pub fn refresh_if_outdated(&mut self, meter: &mut Meter) -> HostResult<()> {
        if self.outdated { self.refresh(meter) } else { Ok(()) }
    }

    /// Makes every fact as precise as it can be.
    pub fn refresh(&mut self, meter: &mut Meter) -> HostResult<()> {
        self.outdated = false;
        with_metered_rules(&self.rules, meter, |rules| self.module.refresh(rules))
    }

    /// Redirects the readers of `old` and removes it. An unnamed replacement inherits its name, and a new
    /// node inherits the name of the node that it replaces.
    pub fn replace(&mut self, meter: &mut Meter, old: ValueId, new: ValueId) -> HostResult<()> {
        let module = &mut self.module;
        if old == new {
            return Ok(());
        }
        meter.charge_each(1 + module[old].uses.len(), FUEL_PER_EDIT)?;
        let name = module[old].name.clone();
        let producer = module[old].producer();
        meter.charge_each(producer.map_or(0, |node| module[node].outputs.len()), 2)?;
        module.replace_uses(old, new).map_err(ErrorKind::misuse)?;
        // Remove the producer even if its operator is unknown, since the pass has said what replaces it.
        module.prune(old, |module, node| Some(node) == producer || self.rules.is_removable(module, node));
        // A name is unique only in its own graph.
        if module[old].graph != module[new].graph {
            return Ok(());
        }
        if module.value(old).is_err() && module.value(new).is_ok_and(|new| new.name.is_empty()) {
            module.label_value(new, name, Default::default());
        }
        let successor = module.value(new).ok().and_then(|new| new.producer()).filter(|node| node.0 >= self.first_node);
        if let Some((gone, node)) = producer.filter(|&gone| module.node(gone).is_err()).zip(successor)
            && module[node].name.is_empty()
        {
            // Runtimes refuse two nodes of one name, so it moves.
            module.label_node(node, module[gone].name.clone());
            module.label_node(gone, Default::default());
        }
        Ok(())
    }
}
