//! `pinsage`: the nodes that short walks from a seed visit most (Ying and others, arXiv:1806.01973).

use std::iter::repeat_n;

use tensorcell_sdk::sampling::{Column, Direction, NONE, PAGE, Rng, Table, seeds};
use tensorcell_sdk::{Result, Sampler};

use crate::groups::require_single_seeds;
use crate::options::{MAX_COUNT, count, probability};
use crate::walk::{check_metapath, chosen_edge_types, random_step};

pub fn sampler() -> Sampler {
    Sampler::table("pinsage", sample)
        .about("For each seed, the nodes that short random walks visit most")
        .weighted()
        .option("num_neighbors", 3i64, "How many nodes each seed gets")
        .option("num_random_walks", 10i64, "How many walks start at each seed")
        .option("num_traversals", 2i64, "How often a walk goes through the edge types, at most")
        .option("termination_prob", 0.5, "The probability that a walk stops after a traversal")
}

fn sample(rng: &mut Rng) -> Result {
    require_single_seeds()?;
    let width = count("num_neighbors", 1)? as usize;
    let walks = count("num_random_walks", 1)? as usize;
    let traversals = count("num_traversals", 1)? as usize;
    let termination = probability("termination_prob")?;
    if walks.saturating_mul(traversals) > MAX_COUNT as usize {
        return Err(format!("`num_random_walks` times `num_traversals` must be at most {MAX_COUNT}").into());
    }
    let types = chosen_edge_types()?;
    check_metapath(&types, types.len())?;
    let table = Table::new(width as u32, &[types[0].source]);
    let mut counts = Column::new("count");

    let group = (PAGE / 2 / walks).min(8 * PAGE / (walks * traversals).max(width)).max(1);
    let mut visits = Vec::new();
    let mut rows = Vec::new();
    let mut ranking = Ranking::default();
    for (first, starts) in (0..).step_by(group).zip(seeds().chunks(group)) {
        let owners = Vec::from_iter((first..).take(starts.len()).flat_map(|seed| repeat_n(seed, walks)));
        let mut current = Vec::from_iter(starts.iter().flat_map(|&start| repeat_n(start, walks)));
        visits.resize(current.len() * traversals, NONE);
        for traversal in 0..traversals {
            for edge_type in &types {
                current = random_step(edge_type, Direction::Outgoing, &current, &owners, rng);
            }
            for (walker, node) in current.iter_mut().enumerate() {
                visits[walker * traversals + traversal] = *node;
                *node = if rng.fraction() < termination { NONE } else { *node };
            }
        }
        rows.clear();
        for visits in visits.chunks(walks * traversals) {
            for (node, count) in ranking.of(visits).chain(repeat_n((NONE, 0), width)).take(width) {
                rows.push(node);
                counts.push(count as f32);
            }
        }
        table.add_rows(&rows);
    }
    Ok(())
}

/// Buffers of sort keys, each two 32-bit numbers.
#[derive(Default)]
struct Ranking {
    by_node: Vec<u64>,
    by_count: Vec<u64>,
}

impl Ranking {
    /// Each visited node with its count, the most visited first. A tie goes to the first visited, and so favours no id.
    fn of(&mut self, visits: &[u32]) -> impl Iterator<Item = (u32, u32)> {
        self.by_node.clear();
        let reached = visits.iter().zip(0..).filter(|&(&node, _)| node != NONE);
        self.by_node.extend(reached.map(|(&node, visit)| u64::from(node) << 32 | visit));
        self.by_node.sort_unstable();
        self.by_count.clear();
        let runs = self.by_node.chunk_by(|a, b| a >> 32 == b >> 32);
        self.by_count.extend(runs.map(|run| u64::from(!(run.len() as u32)) << 32 | u64::from(run[0] as u32)));
        self.by_count.sort_unstable();
        self.by_count.iter().map(move |&key| (visits[key as u32 as usize], !(key >> 32) as u32))
    }
}
