//! node2vec's second-order walks (Grover and Leskovec, arXiv:1607.00653).
//!
//! In each round, every walker draws one plain step, and accepts it with the probability that its bias gives. So no
//! walker waits for another's rejections. Once a walker has had so many that reading its list is cheaper, it does that.
//! Both ways give the same distribution.

use tensorcell_sdk::sampling::{Direction, EdgeType, Entry, Frontier, NONE, Rng};

use super::walkers::{Column, Walkers};
use super::{MAX_WALKS, Walks};
use crate::vector::*;

/// The rounds between two reviews, which find the walkers that have finished or are stalled.
const ROUNDS: usize = 8;
/// What a round's calls to the host cost, and those of reading a list, counted in draws.
const ROUND_COST: usize = 64;
const SWEEP_COST: u32 = 24;
/// The number of random levels that a bias is compared with.
const LEVELS: u32 = 1 << 31;

/// The biases, scaled so that the largest is 1.
pub struct Node2vec<'a> {
    edge_type: EdgeType,
    /// Of the previous node.
    back: f64,
    /// Of a node that has an edge to it.
    near: f64,
    /// Of any other.
    far: f64,
    weight: Option<&'a str>,
}

/// The draws that are accepted or not, depending on whether the node has an edge to the previous one.
struct Questions {
    walkers: Column,
    sources: Column,
    targets: Column,
    seeds: Column,
}

impl<'a> Node2vec<'a> {
    pub fn new(edge_type: EdgeType, p: f64, q: f64, weight: Option<&'a str>) -> Self {
        let least = p.min(q).min(1.0);
        let scaled = |parameter: f64| (least / parameter).max(f64::MIN_POSITIVE);
        Self { edge_type, back: scaled(p), near: scaled(1.0), far: scaled(q), weight }
    }

    /// Fills the rows, and one spare cell after them.
    pub(super) fn walk(&self, walks: Walks, rows: &mut Vec<u32>, rng: &mut Rng) {
        let Walks { starts, width, .. } = walks;
        rows.resize(starts.len() * width + 1, 0);
        let mut walkers = Walkers::new(walks);
        let zeros = [0; MAX_WALKS + 4];
        let mut questions = Box::new(Questions { walkers: zeros, sources: zeros, targets: zeros, seeds: zeros });
        let mut draws = vec![0; starts.len().next_multiple_of(4)];
        let mut stalled = Vec::new();
        while walkers.len > 0 {
            let len = walkers.len;
            for _ in 0..ROUNDS.min(width - 1) {
                rng.fill(&mut draws[..len]);
                let mut drawn = self.edge_type.step(
                    Direction::Outgoing,
                    &walkers.current[..len],
                    &walkers.seeds[..len],
                    &draws[..len],
                );
                drawn.resize(len.next_multiple_of(4), NONE);
                self.accept(&mut walkers, &drawn, &mut questions, rng);
                if !stalled.is_empty() {
                    self.sweep_stalled(&mut walkers, &std::mem::take(&mut stalled), &mut drawn, rng);
                }
                if walks.restart > 0.0 {
                    walkers.restart(walks, &mut drawn, rng);
                }
                walkers.advance(drawn.as_chunks().0, rows);
            }
            stalled = walkers.review((ROUNDS + ROUNDS * ROUND_COST / len) as u32, SWEEP_COST);
        }
        super::write_column(rows, width, 0, starts);
    }

    /// Accepts each draw with the probability of its bias. The host is asked for an edge only where that decides.
    fn accept(&self, walkers: &mut Walkers, drawn: &[u32], questions: &mut Questions, rng: &mut Rng) {
        // Rounding the thresholds at random keeps each probability exact.
        let rounding = rng.fraction();
        let threshold = |bias: f64| {
            let scaled = bias * f64::from(LEVELS);
            scaled as u32 + u32::from(rounding < scaled.fract())
        };
        let thresholds = [self.back, self.near.min(self.far), self.near.max(self.far)].map(threshold);
        let count = decide(walkers, drawn.as_chunks().0, thresholds, questions, rng);
        if count > 0 {
            let Questions { sources, targets, seeds, .. } = questions;
            let linked = self.edge_type.has_edges(&sources[..count], &targets[..count], &seeds[..count]);
            let wanted = self.near > self.far;
            for (&at, linked) in questions.walkers.iter().zip(linked) {
                walkers.accepted[at as usize % MAX_WALKS] = u32::from(linked == wanted).wrapping_neg();
            }
        }
    }

    /// Replaces the draws of the walkers whose rejections have cost as much as reading their lists does.
    fn sweep_stalled(&self, walkers: &mut Walkers, stalled: &[usize], drawn: &mut [u32], rng: &mut Rng) {
        let of_stalled = |column: &Column| Vec::from_iter(stalled.iter().map(|&at| column[at]));
        let seeds = of_stalled(&walkers.seeds);
        let (lists, _) = self.edge_type.look(Direction::Outgoing, &of_stalled(&walkers.current), &seeds);
        for (entry, &at) in lists.entries().zip(stalled) {
            if walkers.accepted[at] == 0 && walkers.stalled_for[at] >= SWEEP_COST + entry.degree / 2 {
                drawn[at] = self.sweep(lists, entry, walkers.previous[at], walkers.seeds[at], rng);
                walkers.accepted[at] = u32::MAX;
            }
        }
    }

    /// Weighted reservoir sampling: each edge replaces the choice with its share of the weight so far.
    fn sweep(&self, lists: Frontier, entry: Entry, previous: u32, seed: u32, rng: &mut Rng) -> u32 {
        let mut weights = self.weight.map(|column| lists.edge_values(column).sparse());
        let mut chosen = NONE;
        let mut total = 0.0;
        lists.neighbors().sparse().pieces(entry, |first, nodes| {
            let linked = self.edge_type.has_edges(nodes, &vec![previous; nodes.len()], &vec![seed; nodes.len()]);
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

/// Gives each draw a random level, and accepts it if that is below its threshold: `back` for the previous node, and
/// `low` for any other. From `low` to `high` it becomes a question. Returns the number of those.
#[inline(never)]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn decide(
    walkers: &mut Walkers,
    drawn: &[[u32; 4]],
    [back, low, high]: [u32; 3],
    questions: &mut Questions,
    rng: &mut Rng,
) -> usize {
    let mut local = rng.clone();
    let mut count = 0;
    for (vector, drawn) in (0..walkers.vectors()).zip(drawn) {
        let at = 4 * vector;
        let drawn = load(drawn);
        let previous = load_at(&walkers.previous, at);
        let levels = and(from_halves(local.bits(), local.bits()), splat(LEVELS - 1));
        let is_back = equal(drawn, previous);
        let is_plain = or(equal(drawn, splat(NONE)), equal(previous, splat(NONE)));
        let accepted = or(is_plain, less(levels, select(splat(back), splat(low), is_back)));
        store(&mut walkers.accepted, at, accepted);

        let (order, asked) = compression(and_not(less(levels, splat(high)), or(accepted, is_back)));
        let end = count % MAX_WALKS;
        store(&mut questions.walkers, end, swizzle(add(splat(at as u32), from_lanes(0, 1, 2, 3)), order));
        store(&mut questions.sources, end, swizzle(drawn, order));
        store(&mut questions.targets, end, swizzle(previous, order));
        store(&mut questions.seeds, end, swizzle(load_at(&walkers.seeds, at), order));
        count += asked;
    }
    *rng = local;
    count
}
