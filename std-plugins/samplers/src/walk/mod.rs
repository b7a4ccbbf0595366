//! `walk`: random walks along out-edges. Many walkers take each step together, so that the host's reads overlap.

mod node2vec;
mod step;

use tensorcell_sdk::sampling::{EdgeType, NONE, Rng, Table, edge_types, seeds, weight_column};
use tensorcell_sdk::{Result, Sampler};

use crate::options::{count, positive, probability};
use node2vec::Node2vec;
pub use step::Step;

/// The rows of the walkers that go together hold about this many nodes.
const CELLS: usize = 24 << 10;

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

fn sample(rng: &mut Rng) -> Result {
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
    let node2vec = biased.then(|| Node2vec::new(p, q, weight.as_deref()));
    let width = length + 1;
    // The host repeats the types along a row. A path that is walked only once need not end where it starts.
    let reached = if length > types.len() { types.len() - 1 } else { length };
    let mut node_types = vec![types[0].source];
    node_types.extend(types[..reached].iter().map(|edge_type| edge_type.target));
    let table = Table::new(width as u32, &node_types);

    let group = (CELLS / width).clamp(1, 1024);
    let mut rows = Vec::new();
    for (first, starts) in (0..).step_by(group).zip(seeds().chunks(group)) {
        let walkers = Vec::from_iter(first..first + starts.len() as u32);
        let mut previous = vec![NONE; starts.len()];
        let mut current = starts.to_vec();
        rows.resize(starts.len() * width, NONE);
        write_column(&mut rows, width, 0, starts);
        for (column, edge_type) in (1..width).zip(types.iter().cycle()) {
            let step = Step::out_of(edge_type, &current, &walkers, weight.is_some());
            let mut next = match &node2vec {
                Some(node2vec) => node2vec.take(&step, edge_type, &previous, &walkers, rng),
                None => step.take(rng),
            };
            // Only where the metapath comes full circle does a column have the seed's type.
            if restart > 0.0 && column % types.len() == 0 {
                for ((from, to), &start) in current.iter_mut().zip(&mut next).zip(starts) {
                    if *from != NONE && rng.fraction() < restart {
                        *from = NONE;
                        *to = start;
                    }
                }
            }
            write_column(&mut rows, width, column, &next);
            previous = current;
            current = next;
        }
        table.add_rows(&rows);
    }
    Ok(())
}

fn write_column(rows: &mut [u32], width: usize, column: usize, nodes: &[u32]) {
    nodes.iter().enumerate().for_each(|(row, &node)| rows[row * width + column] = node);
}
