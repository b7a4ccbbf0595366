//! Graphs under construction. Such a graph is detached until a node or a function takes it, and a commit drops it if
//! none has.

use std::iter::successors;

use foldhash::HashSet;

use crate::infer::leaf_fact;
use crate::{Error, GraphId, Module, NodeId, NodeSpec, ValueId};

/// What a detached graph is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detached {
    /// A node of this graph, whose values it can read already.
    Within(GraphId),
    /// A function.
    Body,
}

impl Module {
    /// Adds an empty, detached graph that can read the values of `outer`. The body of a function has no `outer`.
    pub fn new_graph(&mut self, outer: Option<GraphId>) -> Result<GraphId, Error> {
        if let Some(outer) = outer {
            self.graph(outer)?;
            self.check_nesting(outer, 1)?;
        }
        let graph = self.push_graph();
        self.graphs[graph].detached = Some(outer.map_or(Detached::Body, Detached::Within));
        Ok(graph)
    }

    /// Whether no node or function has taken this new graph yet.
    pub fn is_detached(&self, graph: GraphId) -> bool {
        self[graph].detached.is_some()
    }

    /// `graph`, then the graphs whose values it can read, from the inside out.
    pub(crate) fn scopes(&self, graph: GraphId) -> impl Iterator<Item = GraphId> + '_ {
        successors(Some(graph), |&graph| match self[graph].detached {
            Some(Detached::Within(outer)) => Some(outer),
            _ => self[graph].parent.map(|node| self[node].graph),
        })
    }

    /// The main graph or the function's body that is, or holds, this graph.
    pub fn root_of(&self, graph: GraphId) -> GraphId {
        self.scopes(graph).last().unwrap_or(graph)
    }

    /// What the subgraphs of a new node of `graph` read from outside. It fails unless the node can take them.
    pub(crate) fn new_captures(&self, graph: GraphId, spec: &NodeSpec) -> Result<Vec<ValueId>, Error> {
        let mut seen = HashSet::default();
        for subgraph in spec.attributes.graphs() {
            if self.graph(subgraph)?.detached != Some(Detached::Within(graph)) || !seen.insert(subgraph) {
                let why = "each must be a new graph, made for the node's graph and not used before";
                return Err(Error::Invalid(format!("a new {} node cannot take its subgraphs: {why}", spec.op)));
            }
        }
        Ok(self.captures_of(spec.attributes.graphs()))
    }

    /// Ends the detachment of a new node's subgraphs. Their types are inferred again from what the node passes in.
    pub(crate) fn attach_subgraphs(&mut self, node: NodeId) {
        for graph in Vec::from_iter(self[node].attributes.graphs()) {
            self.graphs[graph].detached = None;
            for input in self[graph].inputs.clone() {
                self.set_fact(input, leaf_fact(input, &self[input]));
                self.mark_users(input);
            }
            self.dirty.push(node);
        }
    }

    /// Removes a detached graph, and returns what it read from outside.
    pub fn drop_graph(&mut self, graph: GraphId) -> Vec<ValueId> {
        let captures = self.captures_of([graph].into_iter());
        self.remove_graph(graph);
        captures
    }

    /// Like [`drop_graph`](Self::drop_graph), for every graph of the open transaction that is still detached.
    pub fn drop_detached_graphs(&mut self) -> Vec<ValueId> {
        let detached = self.graphs.touched().filter(|(_, _, graph)| graph.detached.is_some() && !graph.removed);
        let detached = Vec::from_iter(detached.map(|(index, ..)| GraphId(index)));
        // A later one may read an earlier one's values.
        detached.into_iter().rev().flat_map(|graph| self.drop_graph(graph)).collect()
    }
}
