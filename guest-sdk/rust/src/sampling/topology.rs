//! The graph as a whole, and what the caller gave.

use super::Frontier;
use crate::wit::topology;
pub use crate::wit::topology::Direction;

/// A kind of edge. A plain graph has one, between nodes of type 0.
///
/// Where a method takes `seeds`, they give the index of the seed that each node is read for. They may be empty unless
/// the caller gave a time column or keeps seeds apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EdgeType {
    /// Its place among [`edge_types`].
    pub index: u32,
    /// The node type that its edges start at.
    pub source: u32,
    /// The node type that they end at.
    pub target: u32,
    /// How many there are.
    pub edges: u64,
}

impl EdgeType {
    /// Opens a frontier of these nodes, and returns the length of each list. It replaces the one opened before.
    pub fn look(&self, direction: Direction, nodes: &[u32], seeds: &[u32]) -> (Frontier, Vec<u32>) {
        let degrees = topology::look(self.index, direction, nodes, seeds);
        (Frontier::new(topology::Frontier::Own, nodes.len() as u32), degrees)
    }

    /// A random neighbour of each node, uniformly or by the caller's weights, given 64 random bits for each from
    /// [`Rng::fill`](super::Rng::fill). A dead end gives [`NONE`](super::NONE).
    pub fn step(&self, direction: Direction, nodes: &[u32], seeds: &[u32], draws: &[u64]) -> Vec<u32> {
        topology::step(self.index, direction, nodes, seeds, draws)
    }

    /// Whether an edge runs from each source to the target beside it.
    pub fn has_edges(&self, sources: &[u32], targets: &[u32], seeds: &[u32]) -> Vec<bool> {
        topology::has_edges(self.index, sources, targets, seeds)
    }

    /// The sources and the targets of the edges with these numbers, which are below `edges` and in no particular
    /// order. An excluded edge has [`NONE`](super::NONE) at both ends.
    pub fn endpoints(&self, edges: &[u64]) -> (Vec<u32>, Vec<u32>) {
        topology::endpoints(self.index, edges)
    }

    /// Like [`endpoints`](Self::endpoints) for the sources alone, which is several times as fast.
    pub fn sources(&self, edges: &[u64]) -> Vec<u32> {
        topology::sources(self.index, edges)
    }

    /// The caller's fanout for this type at each hop, with [`NONE`](super::NONE) for all.
    pub fn fanouts(&self) -> Vec<u32> {
        topology::fanouts(self.index)
    }
}

/// The edge types that the caller chose, in the caller's order; by default all.
pub fn edge_types() -> Vec<EdgeType> {
    let numbered = (0..).zip(topology::edge_types());
    numbered.map(|(index, ty)| EdgeType { index, source: ty.source, target: ty.target, edges: ty.edges }).collect()
}

/// How many nodes a type has.
pub fn node_count(node_type: u32) -> u32 {
    topology::node_count(node_type)
}

/// The seeds, as given; groups follow each other. For a table or a subgraph they are sources of the first edge type.
pub fn seeds() -> Vec<u32> {
    topology::seeds()
}

/// How many nodes each group of seeds has; 1 if they are single. A group counts as one seed.
pub fn group_size() -> u32 {
    topology::group_size()
}

/// The time of each seed. It is empty without a time column.
pub fn seed_times() -> Vec<f64> {
    topology::seed_times()
}

/// Like [`seed_times`] if the caller gave integers, but exact.
pub fn seed_integers() -> Vec<i64> {
    topology::seed_integers()
}

/// The names that the caller listed in `columns`.
pub fn granted_columns() -> Vec<String> {
    topology::granted_columns()
}

/// For each value in turn, the nodes that have it in a granted column of integers, in ascending order.
pub fn nodes_with(column: &str, node_type: u32, values: &[i64]) -> Vec<u32> {
    topology::nodes_with(column, node_type, values)
}

/// The name of the edge column that the caller gave as weights. They are finite and not negative.
pub fn weight_column() -> Option<String> {
    topology::weight_column()
}

/// The name of the edge or node column that the caller gave as times. With one, lists run from oldest to latest.
pub fn time_column() -> Option<String> {
    topology::time_column()
}

/// The values of a granted node column; NaN for no node.
pub fn node_values(column: &str, node_type: u32, nodes: &[u32]) -> Vec<f64> {
    topology::node_values(column, node_type, nodes)
}

/// Like [`node_values`] for a column of integers, but exact; `i64::MIN` for no node.
pub fn node_integers(column: &str, node_type: u32, nodes: &[u32]) -> Vec<i64> {
    topology::node_integers(column, node_type, nodes)
}

/// Whether a granted column holds integers, in every type of nodes or edges that has it.
pub fn holds_integers(column: &str) -> bool {
    topology::holds_integers(column)
}
