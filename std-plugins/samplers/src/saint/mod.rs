//! `saint`: GraphSAINT's random subgraphs (Zeng and others, arXiv:1907.04931).

use tensorcell_sdk::sampling::Direction::{Incoming, Outgoing};
use tensorcell_sdk::sampling::{EdgeType, NONE, PAGE, Rng, add_nodes, node_column, node_count};
use tensorcell_sdk::{Result, Sampler, option};

use crate::options::count;
use crate::walk::{Step, chosen_edge_types};

pub fn sampler() -> Sampler {
    Sampler::subgraph("saint", sample)
        .about("A subgraph of the seeds and of random nodes, edges or walks")
        .whole_graph()
        .option("mode", String::from("node"), "What to draw: node, edge or walk")
        .option("budget", 1000i64, "How many to draw")
        .option("length", 2i64, "How many steps a walk takes")
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Node,
    Edge,
    Walk,
}

fn sample(rng: &mut Rng) -> Result {
    let mode = match option::<String>("mode").as_str() {
        "node" => Mode::Node,
        "edge" => Mode::Edge,
        "walk" => Mode::Walk,
        other => return Err(format!("option `mode` must be `node`, `edge` or `walk`, not `{other}`").into()),
    };
    let budget = count("budget", 1)? as usize;
    let length = count("length", 0)?;
    let edge_type = match chosen_edge_types()?[..] {
        [only] if only.source == only.target => only,
        _ => return Err("it needs a single edge type, between nodes of one type; choose one".into()),
    };
    let node_type = edge_type.source;
    let mut drawn = Vec::new();
    let seeds = add_nodes(node_type, &[], &[]).len();
    for done in (0..budget).step_by(PAGE) {
        draw(mode, &edge_type, PAGE.min(budget - done), length, rng, &mut drawn);
    }
    drawn.retain(|&node| node != NONE);
    let nodes = add_nodes(node_type, &drawn, &[]);
    if mode != Mode::Walk {
        node_column("weight", node_type, &vec![1.0; seeds]);
        for nodes in nodes[seeds..].chunks(PAGE) {
            let chances = if mode == Mode::Node {
                node_probabilities(&edge_type, nodes)
            } else {
                edge_probabilities(&edge_type, nodes)
            };
            let inverse = |chance: f64| (-1.0 / ((-chance.min(1.0)).ln_1p() * budget as f64).exp_m1()) as f32;
            node_column("weight", node_type, &Vec::from_iter(chances.into_iter().map(inverse)));
        }
    }
    Ok(())
}

/// Appends the nodes of `count` draws.
fn draw(mode: Mode, edge_type: &EdgeType, count: usize, length: u32, rng: &mut Rng, drawn: &mut Vec<u32>) {
    let nodes = node_count(edge_type.source);
    let roots = |rng: &mut Rng| Vec::from_iter((0..count).map(|_| rng.below(nodes)));
    match mode {
        Mode::Node if edge_type.edges > 0 => {
            let edges = Vec::from_iter((0..count).map(|_| rng.below_u64(edge_type.edges)));
            drawn.extend(edge_type.endpoints(&edges).0);
        }
        // A uniform node, direction and edge give u -> v the paper's share, 1 / degree(u) + 1 / degree(v).
        Mode::Edge if nodes > 0 => {
            let (forward, backward) = roots(rng).iter().partition::<Vec<u32>, _>(|_| rng.below(2) == 0);
            for (direction, ends) in [(Outgoing, forward), (Incoming, backward)] {
                drawn.extend(Step::new(edge_type.look(direction, &ends, &[]), false).take(rng));
                drawn.extend(ends);
            }
        }
        Mode::Walk if nodes > 0 => {
            let mut current = roots(rng);
            for _ in 0..length {
                drawn.extend(&current);
                current = Step::out_of(edge_type, &current, &[], false).take(rng);
            }
            drawn.extend(current);
        }
        _ => {}
    }
}

/// The probability that one draw of a node gives each of these.
fn node_probabilities(edge_type: &EdgeType, nodes: &[u32]) -> Vec<f64> {
    edge_type.look(Outgoing, nodes, &[]).1.iter().map(|&degree| f64::from(degree) / edge_type.edges as f64).collect()
}

/// The probability that one draw of an edge touches each of these: from the node itself, or from a neighbour.
fn edge_probabilities(edge_type: &EdgeType, nodes: &[u32]) -> Vec<f64> {
    let mut sums = vec![2.0; nodes.len()];
    for (direction, opposite) in [(Incoming, Outgoing), (Outgoing, Incoming)] {
        // Looking at the neighbours closes the frontier that lists them, so it is opened again for each chunk.
        let mut node = 0;
        let mut position = 0;
        while node < nodes.len() {
            let (frontier, _) = edge_type.look(direction, &nodes[node..nodes.len().min(node + 64)], &[]);
            let mut lists = frontier.neighbors();
            let mut owners = Vec::new();
            let mut neighbors = Vec::new();
            'stretch: for entry in frontier.entries() {
                while position < entry.degree {
                    if neighbors.len() >= PAGE {
                        break 'stretch;
                    }
                    let piece = lists.piece(entry, position);
                    position += piece.len() as u32;
                    neighbors.extend(piece.iter().filter(|&&neighbor| neighbor != nodes[node]));
                    owners.resize(neighbors.len(), node);
                }
                node += 1;
                position = 0;
            }
            for (owner, degree) in owners.into_iter().zip(edge_type.look(opposite, &neighbors, &[]).1) {
                sums[owner] += 1.0 / f64::from(degree);
            }
        }
    }
    let draws = 2.0 * f64::from(node_count(edge_type.source));
    sums.into_iter().map(|sum| sum / draws).collect()
}
