//! The graph store: compressed columns for each edge type, and the indexes that samplers build on them.

mod adjacency;
mod column;
mod edge_columns;
mod edges;
mod graph;
mod indexes;
mod ints;
mod lazy;
mod query;
#[cfg(test)]
mod tests;
mod weights;

pub(crate) use adjacency::{Adjacency, TimeColumn};
pub use column::Columns;
pub(crate) use column::NumericColumn;
pub use edges::{Direction, Edges, MAX_NODES, node_count_for};
pub use graph::{EdgeType, Graph, NodeType};
pub use indexes::Index;
pub(crate) use ints::{Int, Ints, with_ints};
pub(crate) use lazy::{Lazy, LazyMap};
pub(crate) use weights::{accumulate, check_weights};
