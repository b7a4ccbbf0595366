//! The graph store: compressed columns for each edge type, and the indexes that samplers build on them.

mod adjacency;
mod column;
mod edge_columns;
mod edges;
mod graph;
mod index_spec;
mod indexes;
mod ints;
mod lazy;
mod pager;
mod query;
mod rows;
#[cfg(test)]
mod tests;
mod times;
mod weights;

pub(crate) use adjacency::Adjacency;
pub use column::Columns;
pub(crate) use column::NumericColumn;
pub use edges::{Direction, Edges, MAX_NODES, StoredEdges, node_count_for};
pub use graph::{EdgeType, Graph, NodeType};
pub use index_spec::IndexSpec;
pub use indexes::Index;
pub(crate) use ints::{Int, Ints, with_ints};
pub(crate) use lazy::{Lazy, LazyMap};
pub(crate) use pager::Constraint;
pub use pager::{CHECKSUM_BLOCK, Pager};
pub(crate) use times::TimeColumn;
pub(crate) use weights::{accumulate, check_weights};
