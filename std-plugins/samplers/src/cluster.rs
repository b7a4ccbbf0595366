//! `cluster`: Cluster-GCN's batches (Chiang and others, arXiv:1905.07953), from a partition that the caller has made.

use tensorcell_sdk::sampling::{edge_types, granted_columns, holds_integers, node_integers, nodes_with, time_column};
use tensorcell_sdk::{Result, Sampler};

use crate::groups::{Groups, Nodes};
use crate::schema::node_type_count;

pub fn sampler() -> Sampler {
    Sampler::subgraph("cluster", |_| sample())
        .about("A subgraph of all nodes that share a part with a seed")
        .any_seed_type()
}

fn sample() -> Result {
    let [column] = &granted_columns()[..] else {
        return Err("`columns` must name one node column, which holds each node's part".into());
    };
    if !holds_integers(column) {
        return Err(format!("the parts in column `{column}` must be integers").into());
    }
    if time_column().is_some() {
        return Err("a part has its nodes whatever their times, so it does not take `time`".into());
    }
    let types = edge_types();
    let mut members = vec![Nodes::default(); node_type_count(&types)];
    let is_connected = |node_type: &u32| types.iter().any(|it| [it.source, it.target].contains(node_type));
    let node_types = Vec::from_iter((0..members.len() as u32).filter(is_connected));
    for seeds in Groups::read(members.len()).iter() {
        let mut parts = Vec::new();
        for seeds in seeds.chunk_by(|a, b| a.node_type == b.node_type) {
            let nodes = Vec::from_iter(seeds.iter().map(|seed| seed.node));
            parts.extend(node_integers(column, seeds[0].node_type as u32, &nodes));
        }
        let mut seen = std::collections::BTreeSet::new();
        parts.retain(|&part| seen.insert(part));
        for &node_type in &node_types {
            members[node_type as usize].extend(&nodes_with(column, node_type, &parts), seeds[0].group);
        }
    }
    for (node_type, nodes) in members.into_iter().enumerate() {
        nodes.add_to_batch(node_type);
    }
    Ok(())
}
