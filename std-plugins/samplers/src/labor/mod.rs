//! `labor`: LABOR-0, of Balın and Çatalyürek (arXiv:2210.13339).
//!
//! In each hop every node has one variate, and an edge is picked if its neighbour's variate is below the edge's
//! probability. Entries that share a neighbour tend to pick it together, so a batch has fewer nodes.

mod variates;

use tensorcell_sdk::sampling::{Column, Direction, Entry, Hop, Hops, Lists, Picks, Rng, edge_types, weight_column};
use tensorcell_sdk::{Result, Sampler};

use variates::Variates;

pub fn sampler() -> Sampler {
    Sampler::neighbors("labor", sample)
        .about("About `fanout` neighbours of each node, drawn so that nodes share them")
        .weighted()
        .expands_all()
}

fn sample(hops: &mut Hops, rng: &mut Rng) -> Result {
    let (types, weight, batch_key) = (edge_types(), weight_column(), rng.bits());
    while let Some((hop, picks)) = hops.next_hop() {
        let ends = types[hop.edge_type as usize];
        let node_type = if hop.direction == Direction::Incoming { ends.source } else { ends.target };
        let variates = Variates::new(batch_key ^ (u64::from(hop.index) << 32 | u64::from(node_type)));
        let mut inverses = Column::new("weight");
        match &weight {
            None => uniform(hop, variates, picks, &mut inverses),
            Some(column) => weighted(hop, column, variates, picks, &mut inverses),
        }
    }
    Ok(())
}

#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn uniform(hop: Hop, variates: Variates, picks: &mut Picks, inverses: &mut Column) {
    let (mut neighbors, mut chosen) = (hop.frontier.neighbors(), Vec::new());
    let fanout = hop.fanout.unwrap_or(u32::MAX);
    for entry in hop.frontier.entries() {
        chosen.clear();
        if entry.degree <= fanout {
            chosen.extend(0..entry.degree);
        } else {
            let bound = (u64::from(fanout) << 32) / u64::from(entry.degree);
            neighbors.pieces(entry, |first, nodes| variates.select(nodes, bound as u32, first, &mut chosen));
        }
        inverses.repeat(entry.degree.max(fanout) as f32 / fanout as f32, chosen.len());
        picks.entry(chosen.iter().copied());
    }
}

fn weighted(hop: Hop, column: &str, variates: Variates, picks: &mut Picks, inverses: &mut Column) {
    let (mut neighbors, mut weights) = (hop.frontier.neighbors(), hop.frontier.edge_values(column));
    let mut chosen = Vec::new();
    for entry in hop.frontier.entries() {
        let certain = certain_weight(&mut weights, entry, hop.fanout.unwrap_or(u32::MAX));
        chosen.clear();
        neighbors.pieces(entry, |mut position, mut nodes| {
            while !nodes.is_empty() {
                let piece = weights.piece(entry, position);
                for (&node, &weight) in nodes.iter().zip(piece) {
                    if variates.fraction(node) * certain < weight {
                        chosen.push(position);
                        inverses.push((certain / weight).max(1.0) as f32);
                    }
                    position += 1;
                }
                nodes = &nodes[piece.len().min(nodes.len())..];
            }
        });
        picks.entry(chosen.iter().copied());
    }
}

/// The weight `x` from which an edge is certain; a lighter one has the probability `w / x`.
///
/// The paper chooses it so that the estimate of the entry's weighted mean has the variance of `k` uniform draws among
/// `n`. For weights that sum to 1, that is `x * sum(w) = sum(w^2) + 1/k - 1/n`, with both sums over the lighter edges.
fn certain_weight(weights: &mut Lists<f64>, entry: Entry, fanout: u32) -> f64 {
    let (mut total, mut count) = (0.0, 0);
    weights.pieces(entry, |_, piece| {
        total += piece.iter().sum::<f64>();
        count += piece.iter().filter(|&&weight| weight > 0.0).count() as u32;
    });
    if count <= fanout {
        return 0.0;
    }
    // Each round finds more edges to be certain, until none is left to find.
    let (slack, mut certain) = (1.0 / f64::from(fanout) - 1.0 / f64::from(count), f64::INFINITY);
    loop {
        let (mut sum, mut squares, mut heaviest) = (0.0, 0.0, 0.0);
        weights.pieces(entry, |_, piece| {
            for share in piece.iter().map(|weight| weight / total).filter(|&share| share < certain) {
                (sum, squares) = (sum + share, squares + share * share);
                heaviest = if share > heaviest { share } else { heaviest };
            }
        });
        certain = (squares + slack) / sum;
        if heaviest < certain {
            return certain * total;
        }
    }
}
