//! `negative`: nodes that a seed has no edge to.

mod complement;

use std::iter::repeat_n;

use tensorcell_sdk::sampling::{Direction, EdgeType, NONE, PAGE, Rng, Table, node_count, seeds};
use tensorcell_sdk::{Result, Sampler, option};

use crate::groups::require_single_seeds;
use crate::options::count;
use crate::walk::chosen_edge_types;
use complement::Complement;

/// How often all slots draw together, before those that are still empty are filled seed by seed.
const ROUNDS: usize = 12;

pub fn sampler() -> Sampler {
    Sampler::table("negative", sample)
        .about("For each seed, nodes that it has no edge to")
        .whole_graph()
        .option("amount", 1i64, "How many nodes each seed gets")
        .option("distribution", String::from("uniform"), "uniform, or degree to draw in proportion to in-degree")
}

/// The nodes that negatives are drawn from.
#[derive(Clone, Copy)]
struct Candidates {
    edge_type: EdgeType,
    nodes: u32,
    by_degree: bool,
}

fn sample(rng: &mut Rng) -> Result {
    require_single_seeds()?;
    let amount = count("amount", 1)? as usize;
    let by_degree = match option::<String>("distribution").as_str() {
        "uniform" => false,
        "degree" => true,
        other => return Err(format!("option `distribution` must be `uniform` or `degree`, not `{other}`").into()),
    };
    let edge_type = chosen_edge_types()?[0];
    let candidates = Candidates { edge_type, nodes: node_count(edge_type.target), by_degree };
    let table = Table::new(amount as u32, &[edge_type.target]);
    let mut complement = Complement::new(candidates);
    let mut sources = Vec::new();
    for seeds in seeds().chunks((PAGE / amount).max(1)) {
        sources.clear();
        seeds.iter().for_each(|&seed| sources.extend(repeat_n(seed, amount)));
        let mut rows = candidates.draw(&sources, rng);
        let mut empty = Vec::from_iter((0..rows.len()).filter(|&slot| rows[slot] == NONE));
        for _ in 1..ROUNDS {
            if empty.is_empty() {
                break;
            }
            let drawn = candidates.draw(&Vec::from_iter(empty.iter().map(|&slot| sources[slot])), rng);
            empty.iter().zip(drawn).for_each(|(&slot, node)| rows[slot] = node);
            empty.retain(|&slot| rows[slot] == NONE);
        }
        for slots in empty.chunk_by(|a, b| a / amount == b / amount) {
            let nodes = for_high_degree_seed(candidates, &mut complement, sources[slots[0]], slots.len(), rng)?;
            slots.iter().zip(nodes).for_each(|(&slot, node)| rows[slot] = node);
        }
        table.add_rows(&rows);
    }
    Ok(())
}

/// At least `amount` negatives for a seed that has edges to most candidates.
fn for_high_degree_seed(
    candidates: Candidates,
    complement: &mut Complement,
    seed: u32,
    amount: usize,
    rng: &mut Rng,
) -> Result<Vec<u32>> {
    const TRIES: usize = 256;
    // Rejection sampling is cheaper until it has cost as much as reading the seed's list would.
    let degree = candidates.edge_type.look(Direction::Outgoing, &[seed], &[]).1[0];
    let mut nodes = Vec::new();
    for _ in 0..degree as usize / TRIES {
        nodes.extend(candidates.draw(&[seed; TRIES], rng).into_iter().filter(|&node| node != NONE));
        if nodes.len() >= amount {
            return Ok(nodes);
        }
    }
    complement.draw(seed, amount - nodes.len(), rng, &mut nodes)?;
    Ok(nodes)
}

impl Candidates {
    /// Whether a seed is itself a candidate, and has to be left out.
    fn include_seeds(self) -> bool {
        self.edge_type.source == self.edge_type.target
    }

    /// One try for each source: a negative, or no node.
    fn draw(self, sources: &[u32], rng: &mut Rng) -> Vec<u32> {
        let Self { edge_type, nodes, by_degree } = self;
        let mut drawn = match by_degree {
            true if edge_type.edges > 0 => {
                edge_type.endpoints(&Vec::from_iter(sources.iter().map(|_| rng.below_u64(edge_type.edges)))).1
            }
            false if nodes > 0 => sources.iter().map(|_| rng.below(nodes)).collect(),
            _ => return vec![NONE; sources.len()],
        };
        let linked = edge_type.has_edges(sources, &drawn, &[]);
        for ((node, &source), linked) in drawn.iter_mut().zip(sources).zip(linked) {
            if linked || (*node == source && self.include_seeds()) {
                *node = NONE;
            }
        }
        drawn
    }
}
