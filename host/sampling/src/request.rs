//! The request for one batch.

use tensorcell_ir::Tensor;

use crate::{Columns, Exclusion, Seeds};

/// One batch to be drawn.
#[derive(Clone, Default)]
pub struct Request {
    /// The seeds. They are numbered through all types in order, unless they are groups.
    pub seeds: Vec<Seeds>,
    /// The seed of all randomness.
    pub seed: u64,
    /// Edges to leave out.
    pub exclude: Option<Exclusion>,
    /// Arrays of any shape that the sampler can read by name, such as scores that change at each step.
    pub arrays: Columns,
    /// Options of the sampler, as names and texts, in place of those in its settings.
    pub options: Vec<(String, String)>,
}

impl Request {
    /// A request for nodes of the first type.
    pub fn new(nodes: Tensor, seed: u64) -> Self {
        Self { seeds: vec![Seeds { node_type: 0, nodes, times: None }], seed, ..Self::default() }
    }
}
