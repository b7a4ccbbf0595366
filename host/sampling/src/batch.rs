//! What a sampler returns. Ids are `i64`, and their buffers are reused once every clone is dropped.

use tensorcell_ir::{Bytes, DType, Tensor};

use crate::Columns;

/// One sampled batch.
#[derive(Debug, Clone, PartialEq)]
pub enum Sample {
    /// Nodes and edges.
    Batch(Batch),
    /// A row of nodes for each seed.
    Table(Table),
}

/// A subgraph around some seeds. A node's *local id* is its place among the batch's nodes of its type.
#[derive(Debug, Clone, PartialEq)]
pub struct Batch {
    /// By node type.
    pub nodes: Vec<BatchNodes>,
    /// By edge type.
    pub edges: Vec<BatchEdges>,
}

/// A batch's nodes of one type, in the order in which they were reached, seeds first.
#[derive(Debug, Clone, PartialEq)]
pub struct BatchNodes {
    /// Their ids in the graph.
    pub ids: Tensor,
    /// The local id of each seed of this type. For groups it has a row for each.
    pub seeds: Tensor,
    /// In disjoint mode, the seed or group that each node belongs to, counted over all of the request's.
    pub owners: Option<Tensor>,
    /// How many are seeds, and then how many each hop added. Sorted by seed, how many each seed has.
    pub counts: Vec<usize>,
    /// The sampler's `f32` columns.
    pub columns: Columns,
    /// The gathered rows of each feature.
    pub features: Columns,
}

/// A batch's edges of one type, in hop order.
#[derive(Debug, Clone, PartialEq)]
pub struct BatchEdges {
    /// Their ids in the graph.
    pub ids: Tensor,
    /// `[2, edges]`: the local ids of their sources, and of their targets.
    pub ends: Tensor,
    /// How many each hop added. An induced batch has one count, and one that is sorted by seed a count for each.
    pub counts: Vec<usize>,
    /// The sampler's `f32` columns.
    pub columns: Columns,
    /// The gathered rows of each feature.
    pub features: Columns,
}

impl BatchEdges {
    /// The two rows of [`ends`](Self::ends), without a copy.
    pub fn row_and_col(&self) -> [Tensor; 2] {
        let len = self.ids.len();
        let bytes: &Bytes = self.ends.bytes();
        let half =
            |part| Tensor::from_bytes(DType::I64, &[len], bytes.slice(part)).expect("there are two ends per edge");
        [0..bytes.len() / 2, bytes.len() / 2..bytes.len()].map(half)
    }
}

/// Nodes that are not a subgraph, such as walks or negatives.
#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    /// `[seeds, width]`, with -1 for no node.
    pub nodes: Tensor,
    /// The node types of the columns, repeated across the width.
    pub node_types: Vec<usize>,
    /// The sampler's `f32` columns, shaped like the nodes.
    pub columns: Columns,
}
