//! node2vec's second-order step (Grover and Leskovec, arXiv:1607.00653).
//!
//! A walker draws plain steps, and accepts each with the probability that its bias gives. Once so many were rejected
//! that reading its list is cheaper, it does that. Both ways give the same distribution.

use std::iter::repeat_n;

use tensorcell_sdk::sampling::{EdgeType, Entry, NONE, PAGE, Rng};

use super::Step;

/// The biases, scaled so that the largest is 1.
pub struct Node2vec<'a> {
    /// Of the previous node.
    back: f64,
    /// Of a node that has an edge to it.
    near: f64,
    /// Of any other.
    far: f64,
    weight: Option<&'a str>,
}

impl<'a> Node2vec<'a> {
    pub fn new(p: f64, q: f64, weight: Option<&'a str>) -> Self {
        let least = p.min(q).min(1.0);
        let scaled = |parameter: f64| (least / parameter).max(f64::MIN_POSITIVE);
        Self { back: scaled(p), near: scaled(1.0), far: scaled(q), weight }
    }

    /// Where each walker goes. One with no previous node takes a plain step.
    pub fn take(&self, step: &Step, edge_type: &EdgeType, previous: &[u32], seeds: &[u32], rng: &mut Rng) -> Vec<u32> {
        let mut next = vec![NONE; previous.len()];
        let mut waiting = Vec::from_iter(0..previous.len() as u32);
        let mut walkers = Vec::new();
        let mut stubborn = Vec::new();
        let mut spent = 0;
        while !waiting.is_empty() {
            let tries = (1 + spent / 3).min((PAGE / waiting.len()).max(1));
            walkers.clear();
            waiting.iter().for_each(|&walker| walkers.extend(repeat_n(walker, tries)));
            let drawn = step.draw(&walkers, rng);
            let accepted = self.accept(edge_type, &walkers, &drawn, previous, seeds, rng);
            spent += tries;
            let mut first = 0;
            waiting.retain(|&walker| {
                let found = (first..first + tries).find(|&draw| accepted[draw]);
                first += tries;
                match found {
                    Some(draw) => next[walker as usize] = drawn[draw],
                    None if spent > 12 + step.degrees[walker as usize] as usize / 2 => stubborn.push(walker),
                    None => return true,
                }
                false
            });
        }
        stubborn.sort_unstable();
        let mut entries = step.frontier.entries();
        for entry in stubborn.iter().filter_map(|&walker| entries.find(|entry| entry.index == walker)) {
            let walker = entry.index as usize;
            next[walker] = self.sweep(step, edge_type, entry, previous[walker], seeds[walker], rng);
        }
        next
    }

    /// Whether each draw is accepted. The host is queried for an edge only where that decides the outcome.
    fn accept(
        &self,
        edge_type: &EdgeType,
        walkers: &[u32],
        drawn: &[u32],
        previous: &[u32],
        seeds: &[u32],
        rng: &mut Rng,
    ) -> Vec<bool> {
        let low = self.near.min(self.far);
        let high = self.near.max(self.far);
        let mut open = vec![0; walkers.len()];
        let mut opened = 0;
        let mut accepted = Vec::from_iter(walkers.iter().zip(drawn).enumerate().map(|(draw, (&walker, &node))| {
            let from = previous[walker as usize];
            let level = rng.fraction();
            if from == NONE || node == NONE || node == from {
                return from == NONE || node == NONE || level < self.back;
            }
            open[opened] = draw;
            opened += usize::from((level >= low) & (level < high));
            level < low
        }));
        let open = &open[..opened];
        let of_walkers = |values: &[u32]| Vec::from_iter(open.iter().map(|&draw| values[walkers[draw] as usize]));
        let sources = Vec::from_iter(open.iter().map(|&draw| drawn[draw]));
        for (&draw, linked) in open.iter().zip(edge_type.has_edges(&sources, &of_walkers(previous), &of_walkers(seeds)))
        {
            accepted[draw] = linked == (self.near > self.far);
        }
        accepted
    }

    /// Weighted reservoir sampling: each edge replaces the choice with its share of the weight so far.
    fn sweep(&self, step: &Step, edge_type: &EdgeType, entry: Entry, previous: u32, seed: u32, rng: &mut Rng) -> u32 {
        let mut weights = self.weight.map(|column| step.frontier.edge_values(column).sparse());
        let mut chosen = NONE;
        let mut total = 0.0;
        step.frontier.neighbors().sparse().pieces(entry, |first, nodes| {
            let linked = edge_type.has_edges(nodes, &vec![previous; nodes.len()], &vec![seed; nodes.len()]);
            for ((position, &node), linked) in (first..).zip(nodes).zip(linked) {
                let other = if linked { self.near } else { self.far };
                let bias = if node == previous { self.back } else { other };
                let mass = bias * weights.as_mut().map_or(1.0, |weights| weights.piece(entry, position)[0]);
                total += mass;
                if rng.fraction() * total < mass {
                    chosen = node;
                }
            }
        });
        chosen
    }
}
