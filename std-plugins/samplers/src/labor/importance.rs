//! LABOR-i: probabilities under which entries share more neighbours, at the same variance.
//!
//! An edge's probability is its entry's scale times its neighbour's importance, or 1 if that is more. Each round sets
//! a node's importance to the highest such product among its edges, and then solves for the scales again.

use std::ops::Range;

use tensorcell_sdk::sampling::{Column, Hop, Picks};

use super::variates::Variates;
use crate::node_ids::NodeIds;

/// The rounds end once one lowers the expected number of nodes by less than this share.
const TOLERANCE: f64 = 1e-4;

/// An edge whose weight is above 0.
struct Edge {
    position: u32,
    neighbor: u32,
    /// Its share of its entry's weight.
    share: f64,
}

pub fn pick(
    hop: Hop,
    fanout: u32,
    rounds: u32,
    weight: Option<&str>,
    variates: Variates,
    (picks, inverses): (&mut Picks, &mut Column),
) {
    let mut ids = NodeIds::new();
    let (edges, ranges) = read(hop, weight, &mut ids);
    let lists = || ranges.iter().map(|range| &edges[range.clone()]);
    let fanout = f64::from(fanout);
    let is_certain = |list: &[Edge]| list.len() as f64 <= fanout;

    // LABOR-0 has each edge's share in the place of its neighbour's importance.
    let mut importances = vec![0.0; ids.len()];
    for list in lists() {
        let scale = scale(list, fanout, |edge| edge.share);
        raise(&mut importances, list, |edge| if is_certain(list) { scale } else { scale * edge.share });
    }
    let mut expected = f64::INFINITY;
    let mut scales = Vec::new();
    for round in 1.. {
        let importance = |edge: &Edge| importances[edge.neighbor as usize];
        scales = Vec::from_iter(lists().map(|list| scale(list, fanout, importance)));
        let nodes = importances.iter().map(|importance| importance.min(1.0)).sum();
        if round == rounds || nodes >= (1.0 - TOLERANCE) * std::mem::replace(&mut expected, nodes) {
            break;
        }
        let mut next = vec![0.0; ids.len()];
        lists().zip(&scales).for_each(|(list, scale)| raise(&mut next, list, |edge| scale * importance(edge)));
        importances = next;
    }

    for (list, scale) in lists().zip(scales) {
        picks.entry(list.iter().filter_map(|edge| {
            let chance = if is_certain(list) { 1.0 } else { (scale * importances[edge.neighbor as usize]).min(1.0) };
            (variates.fraction(ids.nodes()[edge.neighbor as usize]) < chance).then(|| {
                inverses.push((1.0 / chance) as f32);
                edge.position
            })
        }));
    }
}

/// The edges of all entries, and each entry's part of them.
fn read(hop: Hop, weight: Option<&str>, ids: &mut NodeIds) -> (Vec<Edge>, Vec<Range<usize>>) {
    let mut neighbors = hop.frontier.neighbors();
    let mut weights = weight.map(|column| hop.frontier.edge_values(column));
    let mut edges = Vec::new();
    let mut ranges = Vec::new();
    for entry in hop.frontier.entries() {
        let first = edges.len();
        neighbors.pieces(entry, |mut position, nodes| {
            ids.add_each(nodes, |id| {
                let share = weights.as_mut().map_or(1.0, |weights| weights.piece(entry, position)[0]);
                edges.extend((share > 0.0).then_some(Edge { position, neighbor: id as u32, share }));
                position += 1;
            });
        });
        let total: f64 = edges[first..].iter().map(|edge| edge.share).sum();
        edges[first..].iter_mut().for_each(|edge| edge.share /= total);
        ranges.push(first..edges.len());
    }
    (edges, ranges)
}

/// Raises each neighbour's importance to the value of its edge. It stays above 0 and finite.
fn raise(importances: &mut [f64], list: &[Edge], value: impl Fn(&Edge) -> f64) {
    for edge in list {
        let importance = &mut importances[edge.neighbor as usize];
        *importance = importance.max(value(edge).clamp(1e-100, 1e100));
    }
}

/// The `c` for which `sum(share^2 * (1 / min(1, c * importance) - 1))` is `1/k - 1/n`. For a list that is taken whole
/// it is `k/n`, as in DGL.
fn scale(list: &[Edge], fanout: f64, importance: impl Fn(&Edge) -> f64) -> f64 {
    let slack = 1.0 / fanout - 1.0 / list.len() as f64;
    if slack <= 0.0 {
        return fanout / list.len() as f64;
    }
    // Each pass finds more edges to be certain, until none is left to find.
    let mut scale = 0.0;
    loop {
        let mut above = 0.0;
        let mut below = slack;
        for edge in list.iter().filter(|edge| edge.share > 0.0 && scale * importance(edge) < 1.0) {
            above += edge.share * edge.share / importance(edge);
            below += edge.share * edge.share;
        }
        if above / below <= scale {
            return scale;
        }
        scale = above / below;
    }
}
