//! Names under which values can be written to a file.

use std::ops::Index;

use foldhash::HashSet;
use smol_str::format_smolstr;

use crate::{Function, GraphId, Module, Name, ValueId};

/// A name for each value that no other value in its scope has. Index it with a [`ValueId`].
///
/// A value keeps its own name where it can, inputs and outputs first. Made-up names depend on the
/// order of the graph alone, so equal graphs are written alike.
pub struct Names(Vec<Name>);

struct Namer<'a> {
    module: &'a Module,
    names: Vec<Name>,
    /// Every name that some value has, which made-up ones avoid. Gathered on first need.
    given: Option<HashSet<&'a str>>,
    /// Names defined so far in the current graph and those around it.
    visible: HashSet<&'a str>,
    made: usize,
}

impl Names {
    /// Names every value of the main graph, its subgraphs and the functions.
    pub fn of(module: &Module) -> Self {
        let names = vec![Name::default(); module.value_bound()];
        let mut namer = Namer { module, names, given: None, visible: HashSet::default(), made: 0 };
        namer.graph(Module::MAIN);
        module.header.functions.iter().flat_map(Function::graphs).for_each(|graph| namer.graph(graph));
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
                namer.make_up()
            };
        };
        graph.inputs.iter().copied().chain(module.weights(id)).for_each(|value| define(self, value));
        for node in module.nodes(id) {
            module[node].attributes.graphs().for_each(|subgraph| self.graph(subgraph));
            module[node].outputs.iter().flatten().for_each(|&output| define(self, output));
        }
        for name in defined {
            self.visible.remove(name);
        }
    }

    fn make_up(&mut self) -> Name {
        let live = self.module.values.items.iter().filter(|value| value.alive);
        let given = self.given.get_or_insert_with(|| live.map(|value| value.name.as_str()).collect());
        loop {
            let name = format_smolstr!("_{}", self.made);
            self.made += 1;
            if !given.contains(name.as_str()) {
                return name;
            }
        }
    }
}
