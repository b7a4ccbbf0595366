//! Layer-wise samplers. Each hop chooses a layer of nodes, and takes every edge from those to its frontier.

pub mod fastgcn;
pub mod ladies;
mod layer;

use tensorcell_sdk::sampling::{Column, Direction, EdgeType, Hop, Hops, PAGE, edge_types};

use crate::groups::Nodes;
use crate::schema::node_type_count;

/// An edge of a hop's frontier.
#[derive(Clone, Copy)]
struct Edge {
    entry: u32,
    position: u32,
    /// The neighbour's id in its layer.
    member: u32,
}

/// What one edge type's part of a hop has chosen.
#[derive(Default)]
struct Choice {
    /// In the order of their entries.
    edges: Vec<Edge>,
    /// Each has a value for each edge.
    columns: Vec<(&'static str, Vec<f32>)>,
    /// The neighbours that the edges reach, perhaps with repeats.
    reached: Nodes,
}

/// Answers each hop with what `choose` gives for the lists of these degrees. The next hop expands the nodes that it
/// reaches, and the seeds.
fn sample(hops: &mut Hops, choose: &mut dyn FnMut(Hop, &EdgeType, &[u32]) -> Choice) {
    let types = edge_types();
    let seeds = Vec::from_iter((0..node_type_count(&types)).map(Nodes::of_batch));
    let mut last_hop = None;
    while let Some((hop, picks)) = hops.next_hop() {
        if last_hop.replace(hop.index) != Some(hop.index) {
            (0..)
                .zip(&seeds)
                .for_each(|(node_type, seeds)| picks.next_frontier(node_type, &seeds.nodes, &seeds.groups));
        }
        let edge_type = &types[hop.edge_type as usize];
        let degrees = hop.frontier.degrees(PAGE).collect::<Vec<_>>().concat();
        let Choice { edges, columns, reached } = choose(hop, edge_type, &degrees);
        let mut counts = vec![0; degrees.len()];
        edges.iter().for_each(|edge| counts[edge.entry as usize] += 1);
        picks.entries(&counts, &Vec::from_iter(edges.iter().map(|edge| edge.position)));
        for (name, values) in columns {
            let mut column = Column::new(name);
            values.into_iter().for_each(|value| column.push(value));
        }
        let neighbor_type = if hop.direction == Direction::Incoming { edge_type.source } else { edge_type.target };
        picks.next_frontier(neighbor_type, &reached.nodes, &reached.groups);
    }
}
