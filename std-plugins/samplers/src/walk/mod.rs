//! `walk`: random walks along out-edges. Many walkers take each step together, so that the host's reads overlap.

mod node2vec;
mod walkers;

use tensorcell_sdk::sampling::{Direction, EdgeType, NONE, Rng, Table, edge_types, seeds, weight_column};
use tensorcell_sdk::{Result, Sampler};

use crate::groups::require_single_seeds;
use crate::options::{count, positive, probability};
use crate::vector::{load, store, transpose};
use node2vec::Node2vec;

/// The rows of the walkers that go together hold about this many nodes.
const CELLS: usize = 96 << 10;
const MAX_WALKS: usize = 1024;

pub fn sampler() -> Sampler {
    Sampler::table("walk", sample)
        .about("A random walk from each seed")
        .weighted()
        .option("length", 10i64, "How many steps a walk takes")
        .option("p", 1.0, "node2vec's return parameter: a step back weighs 1/p")
        .option("q", 1.0, "node2vec's in-out parameter: a step away weighs 1/q")
        .option("restart", 0.0, "The probability that a step jumps back to the seed")
}

/// The caller's edge types, of which there is at least one.
pub fn chosen_edge_types() -> Result<Vec<EdgeType>> {
    let types = edge_types();
    if types.is_empty() { Err("it needs an edge type, and there is none".into()) } else { Ok(types) }
}

/// Checks that each of the first `turns` edge types, taken round and round, ends where the next one starts.
pub fn check_metapath(types: &[EdgeType], turns: usize) -> Result {
    let pairs = types.iter().zip(types.iter().cycle().skip(1));
    let Some((from, to)) = pairs.take(turns).find(|(from, to)| from.target != to.source) else { return Ok(()) };
    let from = from.index;
    let to = to.index;
    Err(format!(
        "edge type {from} does not end at the node type where edge type {to} starts; choose edge types that form a path"
    )
    .into())
}

/// A random neighbour of each node, read for the seed beside it: no node from a dead end.
pub fn random_step(
    edge_type: &EdgeType,
    direction: Direction,
    nodes: &[u32],
    seeds: &[u32],
    rng: &mut Rng,
) -> Vec<u32> {
    let mut draws = vec![0; nodes.len()];
    rng.fill(&mut draws);
    edge_type.step(direction, nodes, seeds, &draws)
}

fn sample(rng: &mut Rng) -> Result {
    require_single_seeds()?;
    let length = count("length", 0)? as usize;
    let restart = probability("restart")?;
    let p = positive("p")?;
    let q = positive("q")?;
    let types = chosen_edge_types()?;
    let weight = weight_column();
    check_metapath(&types, if restart > 0.0 { types.len() } else { length.saturating_sub(1) })?;
    let biased = p != 1.0 || q != 1.0;
    if biased && types.len() > 1 {
        return Err("options `p` and `q` need a single edge type; choose one".into());
    }
    let node2vec = biased.then(|| Node2vec::new(types[0], p, q, weight.as_deref()));
    let width = length + 1;
    // The host repeats the types along a row. A path that is walked only once need not end where it starts.
    let reached = if length > types.len() { types.len() - 1 } else { length };
    let mut node_types = vec![types[0].source];
    node_types.extend(types[..reached].iter().map(|edge_type| edge_type.target));
    let table = Table::new(width as u32, &node_types);

    let seeds = seeds();
    // Groups of equal size, since a small last one would take as many calls to the host.
    let groups = seeds.len().div_ceil((CELLS / width).clamp(1, MAX_WALKS));
    let group = seeds.len().div_ceil(groups.max(1)).max(1);
    let mut rows = Vec::new();
    for (first, starts) in (0..).step_by(group).zip(seeds.chunks(group)) {
        let walks = Walks { starts, first, width, restart };
        match &node2vec {
            Some(node2vec) => node2vec.walk(walks, &mut rows, rng),
            None => walk(walks, &types, &mut rows, rng),
        }
        table.add_rows(&rows[..starts.len() * width]);
    }
    Ok(())
}

/// Walks that are taken together.
#[derive(Clone, Copy)]
struct Walks<'a> {
    starts: &'a [u32],
    /// The index of the first walk's seed.
    first: u32,
    /// The nodes in a row.
    width: usize,
    restart: f64,
}

impl Walks<'_> {
    fn seeds(self) -> Vec<u32> {
        Vec::from_iter(self.first..self.first + self.starts.len() as u32)
    }
}

/// First-order walks.
fn walk(walks: Walks, types: &[EdgeType], rows: &mut Vec<u32>, rng: &mut Rng) {
    let Walks { starts, width, restart, .. } = walks;
    let seeds = walks.seeds();
    let mut draws = vec![0; starts.len()];
    rows.resize(starts.len() * width, 0);
    // Column `c` is at `c % 4`, until it is written.
    let mut columns = [starts.to_vec(), Vec::new(), Vec::new(), Vec::new()];
    for (column, edge_type) in (1..width).zip(types.iter().cycle()) {
        rng.fill(&mut draws);
        let current = &columns[(column - 1) % 4];
        let mut next = edge_type.step(Direction::Outgoing, current, &seeds, &draws);
        // Only where the metapath comes full circle does a column have the seed's type.
        if restart > 0.0 && column % types.len() == 0 {
            for ((&from, to), &start) in current.iter().zip(&mut next).zip(starts) {
                if from != NONE && rng.fraction() < restart {
                    *to = start;
                }
            }
        }
        columns[column % 4] = next;
        if column % 4 == 3 {
            write_columns(rows, width, column - 3, &columns);
        }
    }
    (width - width % 4..width).for_each(|column| write_column(rows, width, column, &columns[column % 4]));
}

fn write_column(rows: &mut [u32], width: usize, column: usize, nodes: &[u32]) {
    nodes.iter().enumerate().for_each(|(row, &node)| rows[row * width + column] = node);
}

#[inline(never)]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn write_columns(rows: &mut [u32], width: usize, mut cell: usize, columns: &[Vec<u32>; 4]) {
    let [a, b, c, d] = columns.each_ref().map(|column| column.as_chunks().0);
    for (((a, b), c), d) in a.iter().zip(b).zip(c).zip(d) {
        for nodes in transpose([load(a), load(b), load(c), load(d)]) {
            store(rows, cell, nodes);
            cell += width;
        }
    }
    for row in 4 * a.len()..columns[0].len() {
        rows[cell..cell + 4].copy_from_slice(&columns.each_ref().map(|column| column[row]));
        cell += width;
    }
}
