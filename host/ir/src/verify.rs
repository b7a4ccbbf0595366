//! The verifier. In a well-formed module:
//!
//! - a graph is the main one, a function's body or the attribute of exactly one node, at most
//!   [`MAX_DEPTH`] deep;
//! - a graph's nodes form one doubly linked list, along which their order keys increase;
//! - every input of a node and every output of a graph is a live value of that graph or of an
//!   enclosing one, computed earlier, which rules out cycles;
//! - a value lists exactly its uses;
//! - a node's output and its value point at each other;
//! - a constant has data;
//! - the main graph's inputs and outputs have names, and no two different values among them share one;
//! - no node has two attributes of one name.
//!
//! Types are checked separately, by inference.

use foldhash::{HashMap, HashSet};

use crate::{Def, Error, GraphId, MAX_DEPTH, Module, NodeId, Use, ValueId};

fn ensure(holds: bool, message: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Invalid(message())) }
}

impl Module {
    /// Checks every invariant of the whole module.
    pub fn verify(&self) -> Result<(), Error> {
        let graphs = (0..self.graphs.next_index()).map(GraphId).filter(|&id| self.graph(id).is_ok());
        let mut nodes = (0..self.nodes.next_index()).map(NodeId).filter(|&id| self.node(id).is_ok());
        let mut values = (0..self.values.next_index()).map(ValueId).filter(|&id| self.value(id).is_ok());
        // Check the nesting depth first: the other checks walk up through parent nodes, and would not end on a cycle.
        for graph in graphs.clone() {
            let shallow = self.enclosing(self[graph].parent).nth(MAX_DEPTH).is_none();
            ensure(shallow, || format!("subgraphs are nested more than {MAX_DEPTH} deep"))?;
        }
        graphs.into_iter().try_for_each(|graph| self.verify_graph(graph))?;
        nodes.try_for_each(|node| self.verify_node(node))?;
        values.try_for_each(|value| self.verify_value(value))
    }

    pub(crate) fn verify_graph(&self, id: GraphId) -> Result<(), Error> {
        let graph = &self[id];
        for (index, &output) in (0..).zip(&graph.outputs) {
            self.verify_read(output, Use::Output(id, index))?;
            let listed = self[output].uses.contains(&Use::Output(id, index));
            ensure(listed, || format!("{} does not list its use as an output", self.describe_value(output)))?;
        }
        if let Some(parent) = graph.parent {
            let held = self.node(parent)?.attributes.graphs().filter(|&held| held == id).count();
            ensure(held == 1 && id != Self::MAIN, || {
                format!("{} does not own its subgraph", self.describe_node(parent))
            })?;
        }
        if id == Self::MAIN {
            let mut owners = HashMap::default();
            for &value in graph.inputs.iter().chain(&graph.outputs) {
                let name = &self[value].name;
                ensure(!name.is_empty(), || "an input or output of the main graph has no name".into())?;
                if *owners.entry(name).or_insert(value) != value {
                    return Err(Error::NameTaken(name.to_string()));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn verify_node(&self, id: NodeId) -> Result<(), Error> {
        let node = &self[id];
        let broken = |what: &str| format!("{} {what}", self.describe_node(id));
        let graph = self.graph(node.graph)?;
        let follows = |previous: NodeId| self[previous].next == Some(id) && self[previous].order_key < node.order_key;
        let linked = node.previous.map_or(graph.first == Some(id), follows)
            && node.next.map_or(graph.last, |next| self[next].previous) == Some(id);
        ensure(linked, || broken("is out of place in its graph's list"))?;
        for ((index, input), &slot) in (0..).zip(&node.inputs).zip(&node.use_slots) {
            let Some(input) = *input else { continue };
            self.verify_read(input, Use::Input(id, index))?;
            let listed = self[input].uses.get(slot as usize) == Some(&Use::Input(id, index));
            ensure(listed, || broken("is missing from a use list"))?;
        }
        for (index, output) in (0..).zip(&node.outputs) {
            let Some(output) = *output else { continue };
            ensure(self.value(output)?.def == Def::Node(id, index), || broken("does not define its output"))?;
        }
        let mut names = HashSet::default();
        let attributes = &node.attributes.0;
        let distinct = attributes.len() < 2 || attributes.iter().all(|attribute| names.insert(&attribute.name));
        ensure(distinct, || broken("has two attributes of one name"))?;
        ensure(node.attributes.graphs().all(|graph| self[graph].parent == Some(id)), || broken("shares a subgraph"))
    }

    pub(crate) fn verify_value(&self, id: ValueId) -> Result<(), Error> {
        let value = &self[id];
        let broken = |what: &str| format!("{} {what}", self.describe_value(id));
        let reads = |usage: &Use| match *usage {
            Use::Input(node, index) => {
                self.node(node).is_ok_and(|node| node.inputs.get(index as usize) == Some(&Some(id)))
            }
            Use::Output(graph, index) => {
                self.graph(graph).is_ok_and(|graph| graph.outputs.get(index as usize) == Some(&id))
            }
        };
        ensure(value.uses.iter().all(reads), || broken("lists a use that does not read it"))?;
        match value.def {
            Def::Input => Ok(()),
            Def::Constant => ensure(value.weight.is_some(), || broken("is a constant without data")),
            Def::Node(node, index) => {
                ensure(self.node(node)?.outputs.get(index as usize) == Some(&Some(id)), || broken("has lost its node"))
            }
        }
    }

    fn verify_read(&self, id: ValueId, usage: Use) -> Result<(), Error> {
        let value = self.value(id)?;
        if !self.encloses(value.graph, self.graph_of(usage)) {
            return Err(Error::OutOfScope { value: self.describe_value(id), user: self.describe_use(usage) });
        }
        match value.producer().zip(self.user_in(value.graph, usage)) {
            Some((producer, user)) if self[producer].order_key >= self[user].order_key => {
                Err(Error::Cycle { value: self.describe_value(id), user: self.describe_node(user) })
            }
            _ => Ok(()),
        }
    }
}
