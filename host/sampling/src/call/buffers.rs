//! The memory that a sampler keeps from batch to batch.

use std::sync::Arc;

use super::frontier::Frontier;
use super::local_ids::LocalIds;
use crate::Result;
use crate::features::FeatureRows;
use crate::memory::Zeroed;
use crate::pool::{Pool, Pooled};
use crate::settings::Setup;
use tensorcell_plugin::SamplerKind;

pub(super) type Ids = Pool<Vec<i64>>;
/// The features of one type, each with the buffers for its rows.
pub(super) type Features = Vec<(Arc<FeatureRows>, Pool<Zeroed<u8>>)>;

/// A pool for each array of a batch, so that each buffer soon has the size that it needs.
pub(crate) struct Buffers {
    workspaces: Pool<Workspace>,
    /// By node type: ids and owners.
    pub(super) nodes: Vec<[Ids; 2]>,
    /// By edge type: ids and ends.
    pub(super) edges: Vec<[Ids; 2]>,
    pub(super) table: Ids,
    /// By node type and by edge type.
    pub(super) node_features: Vec<Features>,
    pub(super) edge_features: Vec<Features>,
}

/// What one thread needs while it draws a batch.
#[derive(Default)]
pub(super) struct Workspace {
    /// By node type.
    pub local_ids: Vec<LocalIds>,
    pub hop: Frontier,
    /// The local id of each of its entries.
    pub hop_locals: Vec<u32>,
    pub own: Frontier,
    /// The lists of one `step`.
    pub stepping: Frontier,
    /// By edge type: each entry's local id, with how many edges it picked.
    pub runs: Vec<Vec<(u32, u32)>>,
    /// Scratch space for converting a page of positions to local ids.
    pub entries: Vec<u32>,
    pub indices: Vec<usize>,
    pub neighbors: Vec<u32>,
    pub owners: Vec<u32>,
}

impl Buffers {
    pub fn new(setup: &Setup, threads: usize) -> Self {
        // Enough for the batches in flight, and those that a training loop holds.
        let capacity = 2 * threads + 4;
        let pairs = |count: usize| (0..count).map(|_| [Pool::new(capacity), Pool::new(capacity)]).collect();
        let by_type = |features: &[Arc<FeatureRows>], types: usize| {
            let mut grouped = Vec::from_iter((0..types).map(|_| Features::new()));
            features.iter().for_each(|feature| grouped[feature.of].push((feature.clone(), Pool::new(threads + 3))));
            grouped
        };
        Self {
            workspaces: Pool::new(threads.max(8)),
            nodes: pairs(setup.graph.node_types().len()),
            edges: pairs(setup.graph.edge_types().len()),
            table: Pool::new(capacity),
            node_features: by_type(&setup.node_features, setup.graph.node_types().len()),
            edge_features: by_type(&setup.edge_features, setup.graph.edge_types().len()),
        }
    }

    pub(super) fn workspace(&self, setup: &Setup, disjoint: bool) -> Result<Pooled<Workspace>> {
        let mut workspace = self.workspaces.take().unwrap_or_default();
        let node_types = setup.graph.node_types().iter().filter(|_| setup.kind != SamplerKind::Table);
        workspace.local_ids.retain(|local_ids| local_ids.is_disjoint() == disjoint);
        for nodes in node_types.skip(workspace.local_ids.len()) {
            workspace.local_ids.push(LocalIds::new(nodes.count, disjoint)?);
        }
        workspace.local_ids.iter_mut().for_each(LocalIds::clear);
        workspace.runs.resize(setup.graph.edge_types().len(), Vec::new());
        workspace.runs.iter_mut().for_each(Vec::clear);
        workspace.hop.close();
        workspace.own.close();
        Ok(self.workspaces.wrap(workspace))
    }
}
