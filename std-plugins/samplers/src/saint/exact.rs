//! The probabilities of one draw in the node and edge modes, which follow from degrees.

use tensorcell_sdk::sampling::Direction::{Incoming, Outgoing};
use tensorcell_sdk::sampling::{Direction, EdgeType, PAGE, node_count};

use super::norms::{Batch, Chances};
use crate::subgraph::Subgraph;

pub fn by_node(batch: &Batch) -> Chances {
    let (_, degrees) = batch.edge_type.look(Outgoing, &batch.nodes, &[]);
    let nodes = degrees.into_iter().map(|degree| f64::from(degree) / batch.edge_type.edges as f64).collect();
    Chances { nodes, edges: vec![0.0; batch.sources.len()] }
}

/// A draw is a uniform list, of in-edges or out-edges, and a uniform edge of it. With `redraw`, no list is empty.
pub fn by_edge(batch: &Batch, redraw: bool) -> Chances {
    let Batch { edge_type, nodes, seeds, .. } = batch;
    let lists = if redraw { count_lists(edge_type) } else { 2.0 * f64::from(node_count(edge_type.source)) };
    let [outs, ins] = [Outgoing, Incoming].map(|direction| edge_type.look(direction, nodes, &[]).1);
    let own_lists = |(&outs, &ins): (&u32, &u32)| if redraw { f64::from(outs.min(1) + ins.min(1)) } else { 2.0 };
    let mut sums = Vec::from_iter(outs.iter().zip(&ins).map(own_lists));
    for directions in [(Incoming, Outgoing), (Outgoing, Incoming)] {
        add_neighbors(edge_type, directions, &nodes[*seeds..], &mut sums[*seeds..]);
    }

    // Any edge between two nodes reaches both, so parallel and reverse edges add up.
    let share = |edge: usize| {
        1.0 / f64::from(outs[batch.sources[edge] as usize]) + 1.0 / f64::from(ins[batch.targets[edge] as usize])
    };
    let subgraph = Subgraph::new(nodes.len(), &batch.sources, &batch.targets);
    let mut by_other = vec![0.0; nodes.len()];
    let mut edges = vec![0.0; batch.sources.len()];
    for node in 0..nodes.len() {
        subgraph.incidents(node).for_each(|it| by_other[it.other] = 0.0);
        subgraph.incidents(node).for_each(|it| by_other[it.other] += share(it.edge));
        subgraph.incidents(node).for_each(|it| edges[it.edge] = by_other[it.other] / lists);
    }
    Chances { nodes: sums.into_iter().map(|sum| sum / lists).collect(), edges }
}

/// How many lists of the graph have an edge, in both directions together.
fn count_lists(edge_type: &EdgeType) -> f64 {
    let nodes = node_count(edge_type.source);
    let mut count = 0;
    for first in (0..nodes).step_by(PAGE) {
        let page = Vec::from_iter((first..nodes).take(PAGE));
        for direction in [Outgoing, Incoming] {
            count += edge_type.look(direction, &page, &[]).1.into_iter().filter(|&degree| degree > 0).count() as u64;
        }
    }
    count as f64
}

/// Adds to each node's sum the probability that a step from each of its neighbours, the opposite way, ends at it.
fn add_neighbors(edge_type: &EdgeType, (direction, opposite): (Direction, Direction), nodes: &[u32], sums: &mut [f64]) {
    // Looking at the neighbours closes the frontier that lists them, so it is opened again for each chunk.
    let mut node = 0;
    let mut position = 0;
    while node < nodes.len() {
        let (frontier, _) = edge_type.look(direction, &nodes[node..nodes.len().min(node + 64)], &[]);
        let mut lists = frontier.neighbors();
        let mut owners = Vec::new();
        let mut neighbors = Vec::new();
        'stretch: for entry in frontier.entries() {
            while position < entry.degree {
                if neighbors.len() >= PAGE {
                    break 'stretch;
                }
                let piece = lists.piece(entry, position);
                position += piece.len() as u32;
                neighbors.extend(piece.iter().filter(|&&neighbor| neighbor != nodes[node]));
                owners.resize(neighbors.len(), node);
            }
            node += 1;
            position = 0;
        }
        for (owner, degree) in owners.into_iter().zip(edge_type.look(opposite, &neighbors, &[]).1) {
            sums[owner] += 1.0 / f64::from(degree);
        }
    }
}
