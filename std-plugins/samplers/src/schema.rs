//! The types of nodes and edges that a sampler is given.

use tensorcell_sdk::Result;
use tensorcell_sdk::sampling::{EdgeType, edge_types};

/// The edge type of a sampler that works on a homogeneous graph.
pub fn single_edge_type() -> Result<EdgeType> {
    match edge_types()[..] {
        [only] if only.source == only.target => Ok(only),
        _ => Err("it needs a single edge type, between nodes of one type; choose one".into()),
    }
}

/// One more than the highest node type that these edge types connect.
pub fn node_type_count(edge_types: &[EdgeType]) -> usize {
    edge_types.iter().map(|edge_type| edge_type.source.max(edge_type.target) as usize + 1).max().unwrap_or(0)
}
