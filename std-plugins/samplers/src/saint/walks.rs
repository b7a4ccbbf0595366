//! Unbiased estimates of the probabilities of one draw in walk mode. The exact ones depend on every node that is
//! within `length` steps of the batch.
//!
//! A path of `t` steps that ends at `u` has the probability `1/N` times `1 / out-degree` for each step. A *backward*
//! walk from `u` takes uniform in-edges, so weighting it by `in-degree / out-degree` for each step estimates the sum
//! over those paths. A path counts only while it avoids `u`, so that a walk is counted at its first visit.
//!
//! A walk that reaches `u` and then `v` is such a path that also avoids `v`, followed by a *forward* walk that meets
//! `v` in the steps that are left. Meeting `v` at the first step is the main part, and is computed, not sampled.

use std::iter::repeat_n;

use tensorcell_sdk::sampling::Direction::{Incoming, Outgoing};
use tensorcell_sdk::sampling::{EdgeType, Frontier, NONE, PAGE, Rng, node_count};

use super::norms::{Batch, Chances};
use crate::node_ids::NodeIds;
use crate::subgraph::Subgraph;
use crate::walk::random_step;

/// By default, each node gets this many walks each way, or fewer if the batch would take more than `DEFAULT_STEPS`.
const DEFAULT_WALKS: usize = 16;
const DEFAULT_STEPS: u64 = 2_000_000;

pub fn estimate(batch: &Batch, length: usize, walks: usize, rng: &mut Rng) -> Chances {
    let Batch { edge_type, nodes, seeds, .. } = batch;
    let start = 1.0 / f64::from(node_count(edge_type.source));
    let mut chances = Chances { nodes: vec![start; nodes.len()], edges: vec![0.0; batch.sources.len()] };
    if length == 0 || nodes.len() == *seeds {
        return chances;
    }
    let affordable = (DEFAULT_STEPS / (2 * length as u64 * nodes.len() as u64)) as usize;
    let walks = if walks == 0 { affordable.clamp(1, DEFAULT_WALKS) } else { walks };
    let scale = start / walks as f64;
    let subgraph = Subgraph::new(nodes.len(), &batch.sources, &batch.targets);
    let (_, out_degrees) = edge_type.look(Outgoing, nodes, &[]);
    let mut tally = Tally { ids: NodeIds::new(), seeds: *seeds, others: vec![Other::default(); nodes.len()], walk: 0 };
    tally.ids.add(&nodes[*seeds..]);

    let page = (PAGE / walks).min(8 * PAGE / walks / length).max(1);
    for first in (*seeds..nodes.len()).step_by(page) {
        let starts = &nodes[first..nodes.len().min(first + page)];
        let paths = Paths::draw(edge_type, starts, walks, length, rng);
        for (at, node) in (first..first + starts.len()).enumerate() {
            subgraph.incidents(node).for_each(|it| tally.others[it.other] = Other::default());
            let mut visits = 0.0;
            let mut departures = 0.0;
            for walker in at * walks..(at + 1) * walks {
                visits += paths.sums[length][walker];
                departures += paths.sums[length - 1][walker];
                tally.add(&paths, walker);
            }
            chances.nodes[node] = visits * scale;
            subgraph.incidents(node).filter(|it| it.is_outgoing).for_each(|it| tally.others[it.other].edges += 1);
            for incident in subgraph.incidents(node) {
                let other = &tally.others[incident.other];
                let step = f64::from(other.edges) / f64::from(out_degrees[node].max(1));
                chances.edges[incident.edge] += (step * (departures - other.earlier) + other.later) * scale;
            }
        }
    }
    chances
}

/// A backward and a forward walk for each walker. All are indexed by step, from 0, and then by walker.
struct Paths {
    backward: Vec<Vec<u32>>,
    /// The backward walk's weights, summed up to each step.
    sums: Vec<Vec<f64>>,
    forward: Vec<Vec<u32>>,
}

impl Paths {
    fn draw(edge_type: &EdgeType, starts: &[u32], walks: usize, length: usize, rng: &mut Rng) -> Self {
        let origins = Vec::from_iter(starts.iter().flat_map(|&start| repeat_n(start, walks)));
        let mut weights = vec![1.0; origins.len()];
        let mut paths = Self { backward: vec![origins.clone()], sums: vec![weights.clone()], forward: vec![origins] };
        for done in 0..length {
            let (lists, degrees) = edge_type.look(Incoming, &paths.backward[done], &[]);
            let mut next = match done {
                0 => systematic(lists, &degrees, walks, rng),
                _ => random_step(edge_type, Incoming, &paths.backward[done], &[], rng),
            };
            for (node, origin) in next.iter_mut().zip(&paths.backward[0]) {
                *node = if node == origin { NONE } else { *node };
            }
            let (_, outs) = edge_type.look(Outgoing, &next, &[]);
            for ((weight, &ins), outs) in weights.iter_mut().zip(&degrees).zip(outs) {
                *weight = if outs == 0 { 0.0 } else { *weight * f64::from(ins) / f64::from(outs) };
            }
            paths.backward.push(next);
            paths.sums.push(paths.sums[done].iter().zip(&weights).map(|(sum, weight)| sum + weight).collect());
            paths.forward.push(random_step(edge_type, Outgoing, &paths.forward[done], &[], rng));
        }
        paths
    }
}

/// A step in which the `walks` walkers of each node are spread evenly over its list, which lowers the variance.
fn systematic(lists: Frontier, degrees: &[u32], walks: usize, rng: &mut Rng) -> Vec<u32> {
    let mut positions = Vec::with_capacity(degrees.len());
    for &degree in degrees.iter().step_by(walks) {
        let offset = u64::from(rng.below(degree));
        let position = |walk: u64| ((walk * u64::from(degree) + offset) / walks as u64) as u32;
        positions.extend((0..walks as u64).map(|walk| if degree == 0 { NONE } else { position(walk) }));
    }
    lists.neighbors_at(&Vec::from_iter(0..positions.len() as u32), &positions)
}

/// What the walks of one node have found of another node.
#[derive(Clone, Copy, Default)]
struct Other {
    /// How many edges lead there.
    edges: u32,
    /// The weight of the paths that could take such an edge next, but have been there before.
    earlier: f64,
    /// The weight of the walks that get there first after two steps or more.
    later: f64,
    /// The last walk that met it, and how many steps of that walk's backward path still count.
    walk: u32,
    steps: Option<u32>,
}

struct Tally {
    /// The batch's nodes after the seeds.
    ids: NodeIds,
    seeds: usize,
    /// By local id. Only those of the current node's neighbours are reset and read.
    others: Vec<Other>,
    walk: u32,
}

impl Tally {
    #[inline]
    fn add(&mut self, paths: &Paths, walker: usize) {
        let length = paths.sums.len() - 1;
        let sum = |steps: usize| paths.sums[steps][walker];
        self.walk += 1;
        for step in 1..length {
            let Some(id) = self.ids.find(paths.backward[step][walker]) else { continue };
            let other = &mut self.others[self.seeds + id];
            if std::mem::replace(&mut other.walk, self.walk) != self.walk {
                other.steps = Some(step as u32 - 1);
                other.earlier += sum(length - 1) - sum(step - 1);
            }
        }
        for step in 1..length + 1 {
            let Some(id) = self.ids.find(paths.forward[step][walker]) else { continue };
            let other = &mut self.others[self.seeds + id];
            let is_new = std::mem::replace(&mut other.walk, self.walk) != self.walk;
            let steps = if is_new { Some(u32::MAX) } else { other.steps };
            other.steps = None;
            if let Some(steps) = steps.filter(|_| step > 1) {
                other.later += sum((steps as usize).min(length - step));
            }
        }
    }
}
