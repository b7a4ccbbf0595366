//! Answers other than picks: tables, subgraphs and columns.

use super::PAGE;
use crate::wit::answer;

/// The answer of a table sampler: a row of nodes for each seed.
pub struct Table {
    width: u32,
    node_types: Vec<u32>,
}

impl Table {
    /// A table whose column `c` holds nodes of type `node_types[c % node_types.len()]`.
    pub fn new(width: u32, node_types: &[u32]) -> Self {
        let table = Self { width, node_types: node_types.to_vec() };
        // A batch without seeds still has a width.
        table.add_rows(&[]);
        table
    }

    /// Adds whole rows, in which [`NONE`](super::NONE) is no node. Each call goes to the host, so add many at once.
    pub fn add_rows(&self, nodes: &[u32]) {
        answer::table(self.width, &self.node_types, nodes);
    }
}

/// A named column with a value for each picked or induced edge, or for each node of the table.
///
/// Dropping it sends the buffered values to the host. Values go to the open hop's edge type, so make one for each hop.
pub struct Column {
    name: &'static str,
    values: Vec<f32>,
}

impl Column {
    /// An empty column.
    pub fn new(name: &'static str) -> Self {
        Self { name, values: Vec::with_capacity(PAGE) }
    }

    /// Adds the next value.
    #[inline]
    pub fn push(&mut self, value: f32) {
        self.repeat(value, 1);
    }

    /// Adds the same value `count` times.
    #[inline]
    pub fn repeat(&mut self, value: f32, count: usize) {
        if self.values.len() + count > PAGE {
            self.flush();
        }
        self.values.resize(self.values.len() + count, value);
    }

    fn flush(&mut self) {
        answer::column(self.name, &self.values);
        self.values.clear();
    }
}

impl Drop for Column {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Adds nodes to the subgraph. Returns all nodes of that type that it has now, each once, seeds first.
///
/// `seeds` is as for the methods of [`EdgeType`](super::EdgeType).
pub fn add_nodes(node_type: u32, nodes: &[u32], seeds: &[u32]) -> Vec<u32> {
    answer::add_nodes(node_type, nodes, seeds)
}

/// The seed that each of the batch's nodes of a type belongs to. It is empty unless seeds are kept apart.
pub fn node_seeds(node_type: u32) -> Vec<u32> {
    answer::node_seeds(node_type)
}

/// The sources and the targets of the subgraph's edges of a type, as places among its nodes, in order of target.
///
/// Afterwards no node can be added, and a [`Column`] adds to these edges.
pub fn induce(edge_type: u32) -> (Vec<u32>, Vec<u32>) {
    answer::induce(edge_type)
}

/// Limits the subgraph's edges of a type to those at `counts[i]` of `positions` in the incoming lists of its next
/// nodes. An edge whose source is not in the subgraph is left out. Afterwards no node can be added.
pub fn induce_at(edge_type: u32, counts: &[u32], positions: &[u32]) {
    answer::induce_at(edge_type, counts, positions);
}

/// Adds to a named column, which must end up with a value for each of the subgraph's nodes of that type.
pub fn node_column(name: &str, node_type: u32, values: &[f32]) {
    answer::node_column(name, node_type, values);
}
