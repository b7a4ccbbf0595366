//! `seal`: the enclosing subgraphs of SEAL (Zhang and Chen, arXiv:1802.09691), with their double-radius node labels.

use tensorcell_sdk::sampling::Direction::Incoming;
use tensorcell_sdk::sampling::{EdgeType, NONE, Rng, edge_types, group_size, induce, node_column};
use tensorcell_sdk::{Result, Sampler};

use crate::groups::{Groups, Nodes, Seed};
use crate::node_ids::NodeIds;
use crate::options::count;
use crate::schema::node_type_count;
use crate::subgraph::Subgraph;

pub fn sampler() -> Sampler {
    Sampler::subgraph("seal", sample)
        .about("For each pair of seeds, the subgraph around it without its own link, with labels of distance")
        .exclude_links()
        .disjoint()
        .any_seed_type()
        .option("hops", 1i64, "How far from the pair the subgraph reaches")
        .option("max_nodes_per_hop", 0i64, "How many nodes of a type a hop adds to a subgraph, at most; 0 for all")
}

fn sample(rng: &mut Rng) -> Result {
    let hops = count("hops", 0)?;
    let limit = match count("max_nodes_per_hop", 0)? {
        0 => usize::MAX,
        limit => limit as usize,
    };
    if group_size() != 2 {
        return Err("its seeds must be pairs, of shape [B, 2]".into());
    }
    let types = edge_types();
    let node_types = node_type_count(&types);
    let pairs = Groups::read(node_types);
    let mut seen = Vec::from_iter((0..node_types).map(|_| NodeIds::new()));
    let mut reached = vec![Nodes::default(); node_types];
    for pair in pairs.iter() {
        enclose(pair, &types, (hops, limit), &mut seen, &mut reached, rng);
    }

    // Distances run across types, so all nodes are numbered together, type by type.
    let mut firsts = vec![0];
    for (node_type, nodes) in reached.into_iter().enumerate() {
        firsts.push(firsts[node_type] + nodes.add_to_batch(node_type).nodes.len() as u32);
    }
    let mut sources = Vec::new();
    let mut targets = Vec::new();
    for edge_type in &types {
        let ends = induce(edge_type.index);
        sources.extend(ends.0.into_iter().map(|local| firsts[edge_type.source as usize] + local));
        targets.extend(ends.1.into_iter().map(|local| firsts[edge_type.target as usize] + local));
    }
    let subgraph = Subgraph::new(firsts[node_types] as usize, &sources, &targets);
    let number = |seed: &Seed| firsts[seed.node_type] + seed.local;
    let ends = pairs.iter().map(|pair| (number(&pair[0]), number(&pair[1])));
    let (left, right): (Vec<_>, Vec<_>) = ends.unzip();
    let labels = labels(&subgraph, &left, &right);
    for (node_type, range) in (0..).zip(firsts.windows(2)) {
        node_column("label", node_type, &labels[range[0] as usize..range[1] as usize]);
    }
    Ok(())
}

/// Appends the nodes around a pair to `reached`, hop by hop and in ascending order. The slices are by node type.
fn enclose(
    pair: &[Seed],
    types: &[EdgeType],
    (hops, limit): (u32, usize),
    seen: &mut [NodeIds],
    reached: &mut [Nodes],
    rng: &mut Rng,
) {
    let group = pair[0].group;
    seen.iter_mut().for_each(NodeIds::clear);
    pair.iter().for_each(|seed| seen[seed.node_type].add(&[seed.node]));
    let mut fringes = Vec::from_iter(seen.iter().map(|seen| seen.nodes().to_vec()));
    for _ in 0..hops {
        let counts = Vec::from_iter(seen.iter().map(NodeIds::len));
        for edge_type in types {
            let nodes = &fringes[edge_type.target as usize];
            let (frontier, _) = edge_type.look(Incoming, nodes, &vec![group; nodes.len()]);
            let mut lists = frontier.neighbors();
            for entry in frontier.entries() {
                lists.pieces(entry, |_, piece| seen[edge_type.source as usize].add(piece));
            }
        }
        for (node_type, fringe) in fringes.iter_mut().enumerate() {
            *fringe = seen[node_type].nodes()[counts[node_type]..].to_vec();
            if fringe.len() > limit {
                for at in 0..limit {
                    let drawn = at + rng.below((fringe.len() - at) as u32) as usize;
                    fringe.swap(at, drawn);
                }
                fringe.truncate(limit);
            }
            fringe.sort_unstable();
            reached[node_type].extend(fringe, group);
        }
        if fringes.iter().all(Vec::is_empty) {
            break;
        }
    }
}

/// The label of each node. The subgraphs are disjoint, so one search serves one side of all pairs.
fn labels(subgraph: &Subgraph, left: &[u32], right: &[u32]) -> Vec<f32> {
    let label = |(first, second): (u32, u32)| {
        if first == NONE || second == NONE {
            return 0.0;
        }
        let sum = u64::from(first) + u64::from(second);
        let half = sum / 2;
        (1 + u64::from(first.min(second)) + half * (half + sum % 2).saturating_sub(1)) as f32
    };
    distances(subgraph, left, right).into_iter().zip(distances(subgraph, right, left)).map(label).collect()
}

/// Each node's distance from the start in its subgraph, over edges in either direction and never through `blocked`.
/// It is `NONE` where there is no such path, and 0 for the blocked nodes, which gives both seeds the label 1.
fn distances(subgraph: &Subgraph, starts: &[u32], blocked: &[u32]) -> Vec<u32> {
    let mut distances = vec![NONE; subgraph.node_count()];
    starts.iter().chain(blocked).for_each(|&node| distances[node as usize] = 0);
    let mut queue = starts.to_vec();
    let mut done = 0;
    while let Some(&node) = queue.get(done) {
        let next = distances[node as usize] + 1;
        for incident in subgraph.incidents(node as usize) {
            if distances[incident.other] == NONE {
                distances[incident.other] = next;
                queue.push(incident.other as u32);
            }
        }
        done += 1;
    }
    distances
}
