//! One step of many walkers.

use tensorcell_sdk::sampling::{Direction, EdgeType, Frontier, NONE, Rng};

/// The edges that walkers can take next. It holds until the next `look`.
pub struct Step {
    pub frontier: Frontier,
    pub degrees: Vec<u32>,
    weighted: bool,
}

impl Step {
    /// The out-edges of `nodes`, each read for the seed beside it.
    pub fn out_of(edge_type: &EdgeType, nodes: &[u32], seeds: &[u32], weighted: bool) -> Self {
        Self::new(edge_type.look(Direction::Outgoing, nodes, seeds), weighted)
    }

    pub fn new((frontier, degrees): (Frontier, Vec<u32>), weighted: bool) -> Self {
        Self { frontier, degrees, weighted }
    }

    /// Where each walker goes: no node from a dead end.
    pub fn take(&self, rng: &mut Rng) -> Vec<u32> {
        self.draw(&Vec::from_iter(0..self.frontier.size()), rng)
    }

    /// An independent draw for each of these walkers.
    pub fn draw(&self, walkers: &[u32], rng: &mut Rng) -> Vec<u32> {
        let positions = if self.weighted {
            self.frontier.locate(walkers, &Vec::from_iter(walkers.iter().map(|_| rng.fraction())))
        } else {
            let degrees = walkers.iter().map(|&walker| self.degrees[walker as usize]);
            degrees.map(|degree| if degree == 0 { NONE } else { rng.below(degree) }).collect()
        };
        self.frontier.neighbors_at(walkers, &positions)
    }
}
