//! Names under which values can be written to a file.

use std::hash::BuildHasher;
use std::ops::Index;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use smol_str::format_smolstr;

use crate::{Function, GraphId, Module, Name, ValueId, memory};

/// What gives each value a name: a [`Module`], or its [`Names`].
pub trait Naming {
    /// The value's name.
    fn name(&self, value: ValueId) -> &str;
}

impl Naming for Module {
    #[inline]
    fn name(&self, value: ValueId) -> &str {
        &self[value].name
    }
}

impl Naming for Names<'_> {
    #[inline]
    fn name(&self, value: ValueId) -> &str {
        &self[value]
    }
}

/// Values by their names. It stores no text, so every call on one table must be given the same [`Naming`].
#[derive(Default)]
pub struct NameTable {
    values: HashTable<ValueId>,
    hasher: RandomState,
}

impl NameTable {
    /// A table with room for this many values.
    pub fn with_capacity(capacity: usize) -> Self {
        Self { values: HashTable::with_capacity(capacity), hasher: RandomState::default() }
    }

    /// The value of this name.
    #[inline]
    pub fn get(&self, names: &impl Naming, name: &[u8]) -> Option<ValueId> {
        self.values.find(self.hasher.hash_one(name), |&value| names.name(value).as_bytes() == name).copied()
    }

    /// Adds a value, which must keep its name while it is in the table. Returns false if another has that name.
    pub fn insert(&mut self, names: &impl Naming, value: ValueId) -> bool {
        let hash = |&value: &ValueId| self.hasher.hash_one(names.name(value).as_bytes());
        match self.values.entry(hash(&value), |&other| names.name(other) == names.name(value), hash) {
            Entry::Occupied(_) => false,
            Entry::Vacant(entry) => {
                entry.insert(value);
                true
            }
        }
    }

    fn remove(&mut self, names: &impl Naming, value: ValueId) {
        let hash = self.hasher.hash_one(names.name(value).as_bytes());
        if let Ok(entry) = self.values.find_entry(hash, |&other| other == value) {
            entry.remove();
        }
    }
}

/// In [`Names::choices`]: no graph defines the value.
const UNNAMED: u32 = 0;
/// In [`Names::choices`]: the value keeps its name.
const OWN: u32 = u32::MAX;

/// A name for each value that no other value in its scope has. Index it with a [`ValueId`].
///
/// A value keeps its own name where it can, and inputs and outputs have priority. Generated names depend only on the
/// order of the graph, so equal graphs get equal names.
pub struct Names<'a> {
    module: &'a Module,
    /// For each value, [`OWN`] or a position in `generated`.
    choices: Vec<u32>,
    /// Starts with the empty name, at [`UNNAMED`].
    generated: Vec<Name>,
}

struct Namer<'a> {
    names: Names<'a>,
    /// The values' names that look like generated ones, which must avoid them. Collected on first use.
    existing: Option<HashSet<&'a str>>,
    /// The values so far that keep their names, in the current graph and those around it.
    visible: NameTable,
    next_number: usize,
}

impl<'a> Names<'a> {
    /// Names every value of the main graph, its subgraphs and the functions.
    pub fn of(module: &'a Module) -> Self {
        let names = Self { module, choices: memory::zeroed(module.value_bound()), generated: vec![Name::default()] };
        let visible = NameTable::with_capacity(module.values.items.iter().filter(|value| value.alive).count());
        let mut namer = Namer { names, existing: None, visible, next_number: 0 };
        namer.graph(Module::MAIN);
        namer.visible = NameTable::default();
        for graph in module.header.functions.iter().flat_map(Function::graphs) {
            namer.graph(graph);
        }
        namer.names
    }
}

impl Index<ValueId> for Names<'_> {
    type Output = Name;

    #[inline]
    fn index(&self, value: ValueId) -> &Name {
        match self.choices[value.index()] {
            OWN => &self.module[value].name,
            position => &self.generated[position as usize],
        }
    }
}

impl Namer<'_> {
    fn graph(&mut self, id: GraphId) {
        let module = self.names.module;
        let graph = &module[id];
        let outputs: HashSet<&str> = graph.outputs.iter().map(|&output| module[output].name.as_str()).collect();
        let mut defined = Vec::new();
        let mut define = |namer: &mut Self, value: ValueId| {
            if namer.names.choices[value.index()] != UNNAMED {
                return;
            }
            let name = module[value].name.as_str();
            let reserved = outputs.contains(name) && !module[value].is_output();
            let keeps_name = !name.is_empty() && !reserved && namer.visible.insert(module, value);
            namer.names.choices[value.index()] = if keeps_name { OWN } else { namer.generate() };
            // The main graph's names are dropped all at once.
            defined.extend((keeps_name && id != Module::MAIN).then_some(value));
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
        for value in defined {
            self.visible.remove(module, value);
        }
    }

    /// Returns the new name's position.
    fn generate(&mut self) -> u32 {
        let live = self.names.module.values.items.iter().filter(|value| value.alive);
        let rivals = live.map(|value| value.name.as_str()).filter(|name| name.starts_with('_'));
        let existing = self.existing.get_or_insert_with(|| rivals.collect());
        loop {
            let name = format_smolstr!("_{}", self.next_number);
            self.next_number += 1;
            if !existing.contains(name.as_str()) {
                memory::push(&mut self.names.generated, name);
                return self.names.generated.len() as u32 - 1;
            }
        }
    }
}
