//! `labor`: LABOR, of Balın and Çatalyürek (arXiv:2210.13339).
//!
//! In each hop every node has one variate, and an edge is picked if its neighbour's variate is below the edge's
//! probability. Entries that share a neighbour tend to pick it together, so a batch has fewer nodes.

mod importance;
mod variates;

use tensorcell_sdk::sampling::{Column, Direction, Entry, Hop, Hops, Lists, Picks, Rng, edge_types, weight_column};
use tensorcell_sdk::{Result, Sampler, option};

use crate::options::count;
use variates::Variates;

pub fn sampler() -> Sampler {
    Sampler::neighbors("labor", sample)
        .about("About `fanout` neighbours of each node, drawn so that nodes share them")
        .weighted()
        .expands_all()
        .option("importance_sampling", 0i64, "How many rounds optimise the probabilities; -1 until they converge")
        .option("layer_dependency", false, "Whether a node keeps its random number from hop to hop")
}

fn sample(hops: &mut Hops, rng: &mut Rng) -> Result {
    let types = edge_types();
    let weight = weight_column();
    let rounds = if option::<i64>("importance_sampling") == -1 { u32::MAX } else { count("importance_sampling", 0)? };
    let dependent = option::<bool>("layer_dependency");
    let batch_key = rng.bits();
    while let Some((hop, picks)) = hops.next_hop() {
        let ends = types[hop.edge_type as usize];
        let node_type = if hop.direction == Direction::Incoming { ends.source } else { ends.target };
        let layer = if dependent { 0 } else { hop.index };
        let variates = Variates::new(batch_key ^ (u64::from(layer) << 32 | u64::from(node_type)));
        let mut inverses = Column::new("weight");
        match (weight.as_deref(), hop.fanout.filter(|_| rounds > 0)) {
            (weight, Some(fanout)) => importance::pick(hop, fanout, rounds, weight, variates, (picks, &mut inverses)),
            (None, None) => uniform(hop, variates, picks, &mut inverses),
            (Some(column), None) => weighted(hop, column, variates, picks, &mut inverses),
        }
    }
    Ok(())
}

#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn uniform(hop: Hop, variates: Variates, picks: &mut Picks, inverses: &mut Column) {
    let mut neighbors = hop.frontier.neighbors();
    let mut chosen = Vec::new();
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

#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn weighted(hop: Hop, column: &str, variates: Variates, picks: &mut Picks, inverses: &mut Column) {
    let mut neighbors = hop.frontier.neighbors();
    let mut weights = hop.frontier.edge_values(column);
    let mut candidates = Vec::new();
    let mut chosen = Vec::new();
    for entry in hop.frontier.entries() {
        let all = Sums::of(&mut weights, entry, f64::INFINITY, 1.0);
        let certain = certain_weight(&mut weights, entry, all, hop.fanout.unwrap_or(u32::MAX));
        // A node whose variate is too high for the heaviest edge needs no second look.
        let bound = u32::try_from(((all.heaviest / certain * (1u64 << 32) as f64) as u64).saturating_add(2));
        chosen.clear();
        neighbors.pieces(entry, |first, nodes| {
            candidates.clear();
            match bound {
                Ok(bound) => variates.select(nodes, bound, first, &mut candidates),
                Err(_) => candidates.extend(first..first + nodes.len() as u32),
            }
            for &position in &candidates {
                let weight = weights.piece(entry, position)[0];
                if variates.fraction(nodes[(position - first) as usize]) * certain < weight {
                    chosen.push(position);
                    inverses.push((certain / weight).max(1.0) as f32);
                }
            }
        });
        picks.entry(chosen.iter().copied());
    }
}

/// What is needed of some of a list's weights.
#[derive(Clone, Copy, Default)]
struct Sums {
    count: u32,
    total: f64,
    squares: f64,
    heaviest: f64,
}

impl Sums {
    /// Of the weights above zero and below `limit`. The squares are of the weights times `scale`.
    #[inline(always)]
    fn of(weights: &mut Lists<f64>, entry: Entry, limit: f64, scale: f64) -> Self {
        let mut sums = Self::default();
        weights.pieces(entry, |_, piece| {
            let mut local = sums;
            for &weight in piece.iter().filter(|&&weight| weight > 0.0 && weight < limit) {
                local.count += 1;
                local.total += weight;
                local.squares += (weight * scale) * (weight * scale);
                // Positive floats order as their bits do, which compare without a branch.
                local.heaviest = f64::from_bits(local.heaviest.to_bits().max(weight.to_bits()));
            }
            sums = local;
        });
        sums
    }
}

/// The weight `x` from which an edge is certain; a lighter one has the probability `w / x`.
///
/// The paper chooses it so that the estimate of the entry's weighted mean has the variance of `k` uniform draws among
/// `n`. For weights that sum to 1, that is `x * sum(w) = sum(w^2) + 1/k - 1/n`, with both sums over the lighter edges.
fn certain_weight(weights: &mut Lists<f64>, entry: Entry, all: Sums, fanout: u32) -> f64 {
    if all.count <= fanout {
        return 0.0;
    }
    let slack = 1.0 / f64::from(fanout) - 1.0 / f64::from(all.count);
    let scale = (1.0 / all.total).min(f64::MAX);
    let mut lighter = Sums { squares: all.squares * scale * scale, ..all };
    if !all.squares.is_normal() {
        lighter = Sums::of(weights, entry, f64::INFINITY, scale);
    }
    // Each round finds more edges to be certain, until none is left to find.
    loop {
        let certain = (lighter.squares + slack) / (lighter.total * scale) * all.total;
        if lighter.heaviest < certain || lighter.count == 0 {
            return certain;
        }
        lighter = Sums::of(weights, entry, certain, scale);
    }
}
