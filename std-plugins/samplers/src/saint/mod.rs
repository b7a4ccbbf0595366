//! `saint`: GraphSAINT's random subgraphs (Zeng and others, arXiv:1907.04931).

mod exact;
mod norms;
mod walks;

use tensorcell_sdk::sampling::Direction::{Incoming, Outgoing};
use tensorcell_sdk::sampling::{EdgeType, NONE, PAGE, Rng, add_nodes, induce, node_count};
use tensorcell_sdk::{Result, Sampler, option};

use crate::groups::{is_disjoint, require_single_seeds};
use crate::options::count;
use crate::schema::single_edge_type;
use crate::walk::random_step;

pub fn sampler() -> Sampler {
    Sampler::subgraph("saint", sample)
        .about("A subgraph of the seeds and of random nodes, edges or walks")
        .whole_graph()
        .option("mode", String::from("node"), "What to draw: node, edge or walk")
        .option("budget", 1000i64, "How many to draw")
        .option("length", 2i64, "How many steps a walk takes")
        .option("redraw", false, "In edge mode, whether a draw that finds no edge is made again")
        .option("norms", true, "Whether the batch gets columns that correct for the probabilities of sampling")
        .option("norm_walks", 0i64, "In walk mode, how many walks estimate a node's norms; 0 for up to 16")
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Node,
    Edge { redraw: bool },
    Walk { length: u32 },
}

fn sample(rng: &mut Rng) -> Result {
    require_single_seeds()?;
    let length = count("length", 0)?;
    let mode = match option::<String>("mode").as_str() {
        "node" => Mode::Node,
        "edge" => Mode::Edge { redraw: option("redraw") },
        "walk" => Mode::Walk { length },
        other => return Err(format!("option `mode` must be `node`, `edge` or `walk`, not `{other}`").into()),
    };
    let budget = count("budget", 1)? as usize;
    let norm_walks = count("norm_walks", 0)? as usize;
    let edge_type = single_edge_type()?;
    if is_disjoint(&[edge_type]) {
        return Err("its draws belong to no seed, so it does not take `disjoint`".into());
    }
    let node_type = edge_type.source;
    let mut drawn = Vec::new();
    let seeds = add_nodes(node_type, &[], &[]).len();
    for done in (0..budget).step_by(PAGE) {
        draw(mode, &edge_type, PAGE.min(budget - done), rng, &mut drawn);
    }
    drawn.retain(|&node| node != NONE);
    let nodes = add_nodes(node_type, &drawn, &[]);
    if option("norms") {
        let (sources, targets) = induce(edge_type.index);
        let batch = norms::Batch { edge_type, nodes, seeds, sources, targets };
        let chances = match mode {
            Mode::Node => exact::by_node(&batch),
            Mode::Edge { redraw } => exact::by_edge(&batch, redraw),
            Mode::Walk { length } => walks::estimate(&batch, length as usize, norm_walks, rng),
        };
        norms::add_columns(&batch, &chances, budget, !matches!(mode, Mode::Walk { .. }));
    }
    Ok(())
}

/// Appends the nodes of `count` draws.
fn draw(mode: Mode, edge_type: &EdgeType, mut count: usize, rng: &mut Rng, drawn: &mut Vec<u32>) {
    let nodes = node_count(edge_type.source);
    let roots = |count: usize, rng: &mut Rng| Vec::from_iter((0..count).map(|_| rng.below(nodes)));
    match mode {
        Mode::Node if edge_type.edges > 0 => {
            let edges = Vec::from_iter((0..count).map(|_| rng.below_u64(edge_type.edges)));
            drawn.extend(edge_type.sources(&edges));
        }
        Mode::Edge { redraw: true } if edge_type.edges == 0 => {}
        // A uniform node, direction and edge give u -> v the paper's share, 1 / degree(u) + 1 / degree(v).
        Mode::Edge { redraw } if nodes > 0 => {
            while count > 0 {
                let (forward, backward) = roots(count, rng).iter().partition::<Vec<u32>, _>(|_| rng.below(2) == 0);
                for (direction, mut ends) in [(Outgoing, forward), (Incoming, backward)] {
                    let others = random_step(edge_type, direction, &ends, &[], rng);
                    let mut found = others.iter().map(|&other| other != NONE);
                    ends.retain(|_| !redraw || found.next() == Some(true));
                    count -= ends.len();
                    drawn.extend(others.into_iter().filter(|&other| other != NONE));
                    drawn.extend(ends);
                }
            }
        }
        Mode::Walk { length } if nodes > 0 => {
            let mut current = roots(count, rng);
            for _ in 0..length {
                drawn.extend(&current);
                current = random_step(edge_type, Outgoing, &current, &[], rng);
            }
            drawn.extend(current);
        }
        _ => {}
    }
}
