//! `ladies`: LADIES (Zou and others, arXiv:1911.07323), for the row-normalised adjacency.
//!
//! A node's importance is the sum of `1 / degree^2` over its edges to the frontier. So drawing an edge by that value
//! draws a node by its importance, which then has to be summed only for the nodes that were drawn.

use tensorcell_sdk::Sampler;
use tensorcell_sdk::sampling::{EdgeType, Frontier, Hop, PAGE, Rng};

use super::layer::Layer;
use super::{Choice, Edge};
use crate::groups::{Nodes, order_by};
use crate::neighbor::Race;
use crate::node_ids::NodeIds;

pub fn sampler() -> Sampler {
    Sampler::neighbors("ladies", |hops, rng| {
        let mut layer = Layer::new();
        super::sample(hops, &mut |hop, edge_type, degrees| choose(hop, edge_type, degrees, &mut layer, rng));
        Ok(())
    })
    .about("Layers of `fanout` nodes, drawn by their importance to the layer before")
    .expands_all()
}

fn choose(hop: Hop, edge_type: &EdgeType, degrees: &[u32], layer: &mut Layer, rng: &mut Rng) -> Choice {
    let groups = Vec::from_iter(hop.frontier.entry_seeds());
    let mut reached = Nodes::default();
    if groups.is_empty() {
        let (edges, weights) = draw_layer(hop.frontier, degrees, hop.fanout, layer, rng);
        reached.extend(layer.members.nodes(), 0);
        return Choice { edges, columns: vec![("weight", weights)], reached };
    }
    // Each subgraph draws a layer of its own, from its own entries.
    let nodes = Vec::from_iter(hop.frontier.nodes());
    let mut all = Vec::new();
    for entries in order_by(groups.iter().copied()).chunk_by(|&a, &b| groups[a as usize] == groups[b as usize]) {
        let group = groups[entries[0] as usize];
        let nodes = Vec::from_iter(entries.iter().map(|&entry| nodes[entry as usize]));
        let (frontier, degrees) = edge_type.look(hop.direction, &nodes, &vec![group; nodes.len()]);
        let (edges, weights) = draw_layer(frontier, &degrees, hop.fanout, layer, rng);
        all.extend(edges.into_iter().map(|edge| Edge { entry: entries[edge.entry as usize], ..edge }).zip(weights));
        reached.extend(layer.members.nodes(), group);
    }
    let order = order_by(all.iter().map(|(edge, _)| edge.entry));
    let (edges, weights) = order.into_iter().map(|at| all[at as usize]).unzip();
    Choice { edges, columns: vec![("weight", weights)], reached }
}

/// Fills the layer, and returns its edges with their weights.
fn draw_layer(
    frontier: Frontier,
    degrees: &[u32],
    size: Option<u32>,
    layer: &mut Layer,
    rng: &mut Rng,
) -> (Vec<Edge>, Vec<f32>) {
    let adjacency =
        Vec::from_iter(degrees.iter().map(|&degree| if degree == 0 { 0.0 } else { 1.0 / f64::from(degree) }));
    let wanted = size.unwrap_or(u32::MAX) as usize;
    layer.members.clear();
    draw_edges(frontier, degrees, &adjacency, wanted, &mut layer.members, rng);
    if layer.members.len() < wanted {
        race(frontier, &adjacency, wanted, &mut layer.members, rng);
    }
    let edges = layer.edges(frontier, degrees);
    let mut importances = vec![0.0; layer.members.len()];
    for edge in &edges {
        importances[edge.member as usize] += adjacency[edge.entry as usize] * adjacency[edge.entry as usize];
    }
    let total: f64 = adjacency.iter().sum();
    let scale = |edge: &Edge| size.map_or(1.0, |size| total / (f64::from(size) * importances[edge.member as usize]));
    let weights = edges.iter().map(|edge| (adjacency[edge.entry as usize] * scale(edge)) as f32).collect();
    (edges, weights)
}

/// Draws with replacement, and skips repeats. It gives up once it has drawn as many edges as there are.
fn draw_edges(
    frontier: Frontier,
    degrees: &[u32],
    adjacency: &[f64],
    wanted: usize,
    members: &mut NodeIds,
    rng: &mut Rng,
) {
    let mut allowed: u64 = degrees.iter().map(|&degree| u64::from(degree)).sum();
    if allowed <= wanted as u64 {
        return;
    }
    let by_entry = Distribution::new(adjacency);
    while members.len() < wanted && allowed > 0 {
        // No more than are missing, so that the layer cannot overflow.
        let count = (wanted - members.len()).min(PAGE);
        let entries = Vec::from_iter((0..count).map(|_| by_entry.draw(rng)));
        let positions = Vec::from_iter(entries.iter().map(|&entry| rng.below(degrees[entry as usize])));
        members.add(&frontier.neighbors_at(&entries, &positions));
        // A call to the host costs as much as several draws.
        allowed = allowed.saturating_sub(count as u64 + 4);
    }
}

/// Completes the layer from the importances of all neighbours.
fn race(frontier: Frontier, adjacency: &[f64], wanted: usize, members: &mut NodeIds, rng: &mut Rng) {
    let mut candidates = NodeIds::new();
    candidates.add(members.nodes());
    let mut importances = Vec::new();
    let mut lists = frontier.neighbors();
    for (entry, value) in frontier.entries().zip(adjacency) {
        lists.pieces(entry, |_, piece| {
            importances.resize(importances.len().max(candidates.len() + piece.len()), 0.0);
            candidates.add_each(piece, |id| importances[id] += value * value);
        });
    }
    let others = &candidates.nodes()[members.len()..];
    if candidates.len() <= wanted {
        return members.add(others);
    }
    let mut race = Race::default();
    race.start(wanted - members.len());
    others.iter().zip(&importances[members.len()..]).for_each(|(&node, &importance)| race.enter(node, importance, rng));
    members.add(&Vec::from_iter(race.winners()));
}

/// Draws indices in proportion to their weights, of which one is positive: inversion, with a guide table.
struct Distribution {
    sums: Vec<f64>,
    total: f64,
    /// For each of several equal parts of the total, the first index that can be drawn in it.
    guides: Vec<u32>,
}

impl Distribution {
    fn new(weights: &[f64]) -> Self {
        let mut total = 0.0;
        let mut sums = weights.to_vec();
        for sum in &mut sums {
            total += *sum;
            *sum = total;
        }
        // A power of two, so that scaling by it is exact.
        let parts = weights.len().next_power_of_two();
        let mut guides = Vec::with_capacity(parts);
        let mut index = 0;
        for part in 0..parts {
            while sums[index] <= part as f64 / parts as f64 * total {
                index += 1;
            }
            guides.push(index as u32);
        }
        Self { sums, total, guides }
    }

    #[inline]
    fn draw(&self, rng: &mut Rng) -> u32 {
        let fraction = rng.fraction();
        // A fraction below 1 never rounds up to the total.
        let goal = fraction * self.total;
        let mut index = self.guides[(fraction * self.guides.len() as f64) as usize];
        while self.sums[index as usize] <= goal {
            index += 1;
        }
        index
    }
}
