//! Names under which values can be written to a file.

use std::ops::Index;

use foldhash::HashSet;
use smol_str::format_smolstr;

use crate::{Function, GraphId, Module, Name, ValueId};

/// A name for each value that no other value in its scope has. Index it with a [`ValueId`].
///
/// A value keeps its own name where it can, and inputs and outputs have priority. Generated names depend only on the
/// order of the graph, so equal graphs get equal names.
pub struct Names(Vec<Name>);

struct Namer<'a> {
    module: &'a Module,
    names: Vec<Name>,
    /// Every name that some value has, which generated names must avoid. Collected on first use.
    existing: Option<HashSet<&'a str>>,
    /// Names defined so far in the current graph and those around it.
    visible: HashSet<&'a str>,
    next_number: usize,
}

impl Names {
    /// Names every value of the main graph, its subgraphs and the functions.
    pub fn of(module: &Module) -> Self {
        let names = vec![Name::default(); module.value_bound()];
        let mut namer = Namer { module, names, existing: None, visible: HashSet::default(), next_number: 0 };
        namer.graph(Module::MAIN);
        for graph in module.header.functions.iter().flat_map(Function::graphs) {
            namer.graph(graph);
        }
        Self(namer.names)
    }
}

impl Index<ValueId> for Names {
    type Output = Name;
    fn index(&self, value: ValueId) -> &Name {
        &self.0[value.index()]
    }
}

impl<'a> Namer<'a> {
    fn graph(&mut self, id: GraphId) {
        let module = self.module;
        let graph = &module[id];
        let outputs: HashSet<&str> = graph.outputs.iter().map(|&output| module[output].name.as_str()).collect();
        let mut defined = Vec::new();
        let mut define = |namer: &mut Self, id: ValueId| {
            let value = &module[id];
            if !namer.names[id.index()].is_empty() {
                return;
            }
            let reserved = outputs.contains(value.name.as_str()) && !value.is_output();
            namer.names[id.index()] = if !value.name.is_empty() && !reserved && namer.visible.insert(&value.name) {
                defined.push(value.name.as_str());
                value.name.clone()
            } else {
                namer.generate()
            };
        };
        for value in graph.inputs.iter().copied().chain(module.weights(id)) {
            define(self, value);
        }
        for node in module.nodes(id) {
            for subgraph in module[node].attributes.graphs() {
                self.graph(subgraph);
            }
            for &output in module[node].outputs.iter().flatten() {
                define(self, output);
            }
        }
        for name in defined {
            self.visible.remove(name);
        }
    }

    fn generate(&mut self) -> Name {
        let live = self.module.values.items.iter().filter(|value| value.alive);
        let existing = self.existing.get_or_insert_with(|| live.map(|value| value.name.as_str()).collect());
        loop {
            let name = format_smolstr!("_{}", self.next_number);
            self.next_number += 1;
            if !existing.contains(name.as_str()) {
                return name;
            }
        }
    }
}
