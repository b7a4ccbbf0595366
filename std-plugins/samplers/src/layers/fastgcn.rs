//! `fastgcn`: FastGCN (Chen, Ma and Xiao, arXiv:1801.10247).
//!
//! A node's importance is the squared norm of its column of the adjacency, which is its out-degree. So the source of a
//! uniform edge is a draw by importance.

use tensorcell_sdk::sampling::Direction::{Incoming, Outgoing};
use tensorcell_sdk::sampling::{EdgeType, Hop, Hops, NONE, PAGE, Rng, edge_types, time_column};
use tensorcell_sdk::{Result, Sampler};

use super::layer::Layer;
use super::{Choice, Edge};
use crate::groups::{Nodes, is_disjoint};

pub fn sampler() -> Sampler {
    Sampler::neighbors("fastgcn", sample).about("Layers of `fanout` draws from all nodes, by degree").expands_all()
}

fn sample(hops: &mut Hops, rng: &mut Rng) -> Result {
    if time_column().is_some() || is_disjoint(&edge_types()) {
        return Err("it draws each layer from the whole graph, so it takes neither `time` nor `disjoint`".into());
    }
    let mut layer = Layer::new();
    super::sample(hops, &mut |hop, edge_type, degrees| match hop.fanout {
        Some(size) => choose(hop, size, edge_type, degrees, &mut layer, rng),
        None => everything(hop),
    });
    Ok(())
}

fn choose(hop: Hop, size: u32, edge_type: &EdgeType, degrees: &[u32], layer: &mut Layer, rng: &mut Rng) -> Choice {
    let incoming = hop.direction == Incoming;
    let count = if edge_type.edges == 0 { 0 } else { size as usize };
    let mut draws = Vec::new();
    layer.members.clear();
    layer.members.reserve(count.min(8 * PAGE));
    for done in (0..count).step_by(PAGE) {
        let edges = Vec::from_iter((done..count.min(done + PAGE)).map(|_| rng.below_u64(edge_type.edges)));
        let mut nodes = if incoming { edge_type.sources(&edges) } else { edge_type.endpoints(&edges).1 };
        // An excluded edge is a draw of no node. It does not count in a degree either, so the weights hold.
        nodes.retain(|&node| node != NONE);
        draws.resize(layer.members.len() + nodes.len(), 0u32);
        layer.members.add_each(&nodes, |member| draws[member] += 1);
    }
    let edges = layer.edges(hop.frontier, degrees);
    let nodes = Vec::from_iter(edges.iter().map(|edge| layer.members.nodes()[edge.member as usize]));
    let (_, importances) = edge_type.look(if incoming { Outgoing } else { Incoming }, &nodes, &[]);
    let scale = edge_type.edges as f64 / f64::from(size);
    let weights = importances.into_iter().map(|importance| (scale / f64::from(importance)) as f32).collect();
    let draws = edges.iter().map(|edge| draws[edge.member as usize] as f32).collect();
    Choice { edges, columns: vec![("weight", weights), ("draws", draws)], reached: Nodes { nodes, groups: Vec::new() } }
}

fn everything(hop: Hop) -> Choice {
    let mut choice = Choice::default();
    let mut lists = hop.frontier.neighbors();
    for entry in hop.frontier.entries() {
        choice.edges.extend((0..entry.degree).map(|position| Edge { entry: entry.index, position, member: NONE }));
        lists.pieces(entry, |_, piece| choice.reached.nodes.extend_from_slice(piece));
    }
    choice.columns = ["weight", "draws"].map(|name| (name, vec![1.0; choice.edges.len()])).into();
    choice
}
