//! Drawing straight from the nodes that a seed has no edge to.
//!
//! The candidates lie end to end on a line, each as long as its share. A draw is a point on the line that is left
//! when the seed's neighbours are cut out.

use tensorcell_sdk::Result;
use tensorcell_sdk::sampling::{Direction, PAGE, Rng};

use super::Candidates;

pub struct Complement {
    candidates: Candidates,
    /// By degree: where each node starts on the line, and where the last one ends. It is built on first need.
    starts: Vec<u64>,
}

impl Complement {
    pub fn new(candidates: Candidates) -> Self {
        Self { candidates, starts: Vec::new() }
    }

    /// Appends `amount` negatives of the seed.
    pub fn draw(&mut self, seed: u32, amount: usize, rng: &mut Rng, nodes: &mut Vec<u32>) -> Result {
        if self.candidates.by_degree && self.starts.is_empty() {
            self.sum_degrees();
        }
        let holes = self.holes(seed);
        // `cut[i]` is the length of the holes before hole `i`.
        let mut cut = vec![0];
        for (index, &hole) in holes.iter().enumerate() {
            cut.push(cut[index] + self.start(hole + 1) - self.start(hole));
        }
        let length = self.start(self.candidates.nodes) - cut[holes.len()];
        if length == 0 {
            let which = if self.candidates.by_degree { " whose in-degree is above 0" } else { "" };
            let reason = format!("node {seed} has no negative, since it has an edge to every other node{which}");
            return Err((reason + "; leave it out of the seeds").into());
        }
        let places = Vec::from_iter(holes.iter().zip(&cut).map(|(&hole, cut)| self.start(hole) - cut));
        nodes.extend((0..amount).map(|_| {
            let point = rng.below_u64(length);
            self.node_at(point + cut[places.partition_point(|&place| place <= point)])
        }));
        Ok(())
    }

    /// The candidates that are no negatives of the seed, in order.
    fn holes(&self, seed: u32) -> Vec<u32> {
        let (frontier, _) = self.candidates.edge_type.look(Direction::Outgoing, &[seed], &[]);
        let mut holes = Vec::new();
        let mut neighbors = frontier.neighbors();
        frontier.entries().for_each(|entry| neighbors.pieces(entry, |_, piece| holes.extend_from_slice(piece)));
        holes.sort_unstable();
        if self.candidates.include_seeds() {
            holes.insert(holes.partition_point(|&hole| hole < seed), seed);
        }
        holes.dedup();
        holes
    }

    fn sum_degrees(&mut self) {
        let Candidates { edge_type, nodes, .. } = self.candidates;
        self.starts.reserve_exact(nodes as usize + 1);
        self.starts.push(0);
        let mut sum = 0;
        for first in (0..nodes).step_by(PAGE) {
            for degree in edge_type.look(Direction::Incoming, &Vec::from_iter((first..nodes).take(PAGE)), &[]).1 {
                sum += u64::from(degree);
                self.starts.push(sum);
            }
        }
    }

    fn start(&self, node: u32) -> u64 {
        if self.candidates.by_degree { self.starts[node as usize] } else { node.into() }
    }

    fn node_at(&self, point: u64) -> u32 {
        if self.candidates.by_degree { self.starts.partition_point(|&at| at <= point) as u32 - 1 } else { point as u32 }
    }
}
