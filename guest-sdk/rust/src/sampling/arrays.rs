//! Reading and answering for whole frontiers, with arrays.
//!
//! Nodes and indices are int64, with -1 for none. An *edge index* counts the edges of a frontier's lists, read as if
//! they were concatenated. `seeds` is as for the methods of [`EdgeType`], and `None` where that may be empty.

use super::{Direction, EdgeType, Frontier, Picks};
use crate::arrays::{Array, Operand};
use crate::wit::sampler_arrays as host;
use crate::wit::topology;

impl Frontier {
    /// The node of each entry.
    pub fn node_array(self) -> Array {
        Array(host::nodes(self.which))
    }

    /// The index of the seed that each entry is read for, if seeds are kept apart.
    pub fn entry_seed_array(self) -> Option<Array> {
        Array::optional(host::entry_seeds(self.which))
    }

    /// The length of each entry's list.
    pub fn degree_array(self) -> Array {
        Array(host::degrees(self.which))
    }

    /// The neighbours at these edge indices, or at all. An edge index counts the edges of all lists together.
    pub fn neighbor_array(self, edges: Option<&Array>) -> Array {
        Array(host::neighbors(self.which, edges.to_handle()))
    }

    /// Each edge's id, which is its number in the caller's order.
    pub fn edge_id_array(self) -> Array {
        Array(host::edge_ids(self.which))
    }

    /// Each edge's value in a granted column, as int64 or float64.
    pub fn edge_value_array(self, column: &str) -> Array {
        Array(host::edge_values(self.which, column))
    }
}

impl EdgeType {
    /// Like [`look`](Self::look). The node -1 has an empty list.
    pub fn look_array(&self, direction: Direction, nodes: &Array, seeds: Option<&Array>) -> Frontier {
        host::look(self.index, direction, nodes.0, seeds.to_handle());
        Frontier::new(topology::Frontier::Own, nodes.size() as u32)
    }

    /// Like [`has_edges`](Self::has_edges).
    pub fn has_edges_array(&self, sources: &Array, targets: &Array, seeds: Option<&Array>) -> Array {
        Array(host::has_edges(self.index, sources.0, targets.0, seeds.to_handle()))
    }

    /// Like [`endpoints`](Self::endpoints). An excluded edge has -1 at both ends.
    pub fn endpoint_arrays(&self, edges: &Array) -> (Array, Array) {
        let (sources, targets) = host::endpoints(self.index, edges.0);
        (Array(sources), Array(targets))
    }
}

impl Picks {
    /// Picks all edges of the hop at once, by edge indices or by a boolean for each edge.
    ///
    /// Each of `columns` has a number for each picked edge, and becomes a column of the batch.
    pub fn array(&mut self, edges: &Array, columns: &[(&str, &Array)]) {
        self.flush();
        let (names, values): (Vec<_>, Vec<_>) = columns.iter().map(|&(name, it)| (name.to_owned(), it.0)).unzip();
        host::pick(edges.0, &names, &values);
    }

    /// Like [`next_frontier`](Self::next_frontier).
    pub fn next_frontier_array(&mut self, node_type: u32, nodes: &Array, seeds: Option<&Array>) {
        self.flush();
        host::next_frontier(node_type, nodes.0, seeds.to_handle());
    }
}

/// The seeds, as given. Groups are rows.
pub fn seed_array() -> Array {
    Array(host::seeds())
}

/// The time of each seed, as int64 or float64, if there is a time column.
pub fn seed_time_array() -> Option<Array> {
    Array::optional(host::seed_times())
}

/// The array of this name that the caller gave for this batch. It is not copied.
pub fn batch_array(name: &str) -> Option<Array> {
    Array::optional(host::batch_array(name))
}

/// Like [`nodes_with`](super::nodes_with).
pub fn nodes_with_array(column: &str, node_type: u32, values: &Array) -> Array {
    Array(host::nodes_with(column, node_type, values.0))
}

/// Like [`node_seeds`](super::node_seeds).
pub fn node_seed_array(node_type: u32) -> Option<Array> {
    Array::optional(host::node_seeds(node_type))
}

/// Like [`induce`](super::induce).
pub fn induce_arrays(edge_type: u32) -> (Array, Array) {
    let (sources, targets) = host::induce(edge_type);
    (Array(sources), Array(targets))
}

/// A granted column with a row for each node, such as the features. It is not copied.
pub fn node_data(column: &str, node_type: u32) -> Array {
    Array(host::node_data(column, node_type))
}

/// Adds the rows of an array of two axes to the table. `node_types` is as for [`Table`](super::Table).
pub fn add_row_array(node_types: &[u32], nodes: &Array) {
    host::table(node_types, nodes.0);
}

/// Adds to a named column, which must end up with a value for each picked edge or each node of the table.
pub fn add_column_array(name: &str, values: &Array) {
    host::column(name, values.0);
}

/// Like [`add_nodes`](super::add_nodes).
pub fn add_node_array(node_type: u32, nodes: &Array, seeds: Option<&Array>) -> Array {
    Array(host::add_nodes(node_type, nodes.0, seeds.to_handle()))
}

/// Like [`node_column`](super::node_column).
pub fn add_node_column_array(name: &str, node_type: u32, values: &Array) {
    host::node_column(name, node_type, values.0);
}
