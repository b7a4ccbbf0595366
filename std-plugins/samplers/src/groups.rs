//! The seeds of a batch, by the subgraph that they belong to. There is one, unless sampling is disjoint.

use tensorcell_sdk::Result;
use tensorcell_sdk::sampling::{EdgeType, add_nodes, group_size, node_seeds};

use crate::schema::node_type_count;

#[derive(Clone, Copy)]
pub struct Seed {
    /// The index of its seed or group if sampling is disjoint, and otherwise 0.
    pub group: u32,
    pub node_type: usize,
    pub node: u32,
    /// Its place among the batch's nodes of that type.
    pub local: u32,
}

/// The seeds of all subgraphs.
pub struct Groups {
    /// In the order of their groups.
    seeds: Vec<Seed>,
}

impl Groups {
    /// Reads the seeds of the first `node_types` types. No node may have been added yet.
    pub fn read(node_types: usize) -> Self {
        let mut seeds = Vec::new();
        for node_type in 0..node_types {
            let Nodes { nodes, groups } = Nodes::of_batch(node_type);
            seeds.extend((0..).zip(nodes).map(|(local, node)| Seed {
                group: groups.get(local as usize).copied().unwrap_or(0),
                node_type,
                node,
                local,
            }));
        }
        let order = order_by(seeds.iter().map(|seed| seed.group));
        Self { seeds: order.into_iter().map(|at| seeds[at as usize]).collect() }
    }

    /// The seeds of each subgraph, of which there is at least one.
    pub fn iter(&self) -> impl Iterator<Item = &[Seed]> {
        self.seeds.chunk_by(|a, b| a.group == b.group)
    }
}

/// Nodes of one type, each with its seed or group. The host reads those only if sampling is disjoint.
#[derive(Clone, Default)]
pub struct Nodes {
    pub nodes: Vec<u32>,
    pub groups: Vec<u32>,
}

impl Nodes {
    /// Those that the batch has so far. They have no groups unless sampling is disjoint.
    pub fn of_batch(node_type: usize) -> Self {
        Self::default().add_to_batch(node_type)
    }

    pub fn extend(&mut self, nodes: &[u32], group: u32) {
        self.nodes.extend_from_slice(nodes);
        self.groups.resize(self.nodes.len(), group);
    }

    /// Adds them to the subgraph, and returns all that it has of their type.
    pub fn add_to_batch(self, node_type: usize) -> Self {
        let nodes = add_nodes(node_type as u32, &self.nodes, &self.groups);
        Self { nodes, groups: node_seeds(node_type as u32) }
    }
}

/// Refuses pairs and larger groups.
pub fn require_single_seeds() -> Result {
    if group_size() == 1 { Ok(()) } else { Err("its seeds must be single nodes, not pairs or groups".into()) }
}

/// Whether each seed or group has a subgraph of its own.
pub fn is_disjoint(edge_types: &[EdgeType]) -> bool {
    (0..node_type_count(edge_types)).any(|node_type| !node_seeds(node_type as u32).is_empty())
}

/// The places of these keys in ascending order. Equal keys keep their order.
pub fn order_by(keys: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut pairs = Vec::from_iter(keys.zip(0..).map(|(key, at): (u32, u64)| u64::from(key) << 32 | at));
    pairs.sort_unstable();
    pairs.into_iter().map(|pair| pair as u32).collect()
}
