//! `ppr`: personalised PageRank, by the forward push of Andersen, Chung and Lang.
//!
//! All nodes whose residual has reached their threshold push together, so the scores do not depend on the order of
//! any list, and each round takes a few calls to the host.

use std::mem::take;

use tensorcell_sdk::sampling::{Column, Direction, EdgeType, Frontier, NONE, PAGE, Table, seeds};
use tensorcell_sdk::{Result, Sampler, option};

use crate::groups::require_single_seeds;
use crate::node_ids::NodeIds;
use crate::options::{count, positive, real};
use crate::schema::single_edge_type;

pub fn sampler() -> Sampler {
    Sampler::table("ppr", |_| sample())
        .about("For each seed, the nodes of highest personalised PageRank")
        .option("k", 32i64, "How many nodes each seed gets")
        .option("alpha", 0.15, "The probability that a step jumps back to the seed")
        .option("eps", 1e-4, "The residual that may be left for each edge of a node")
        .option("follow", String::from("in"), "The edges that a step takes: in or out")
}

fn sample() -> Result {
    require_single_seeds()?;
    let width = count("k", 1)? as usize;
    let direction = match option::<String>("follow").as_str() {
        "in" => Direction::Incoming,
        "out" => Direction::Outgoing,
        other => return Err(format!("option `follow` must be `in` or `out`, not `{other}`").into()),
    };
    let mut push = Push {
        edge_type: single_edge_type()?,
        direction,
        alpha: real("alpha", "above 0 and at most 1", |alpha| alpha > 0.0 && alpha <= 1.0)?,
        eps: positive("eps")?,
        ids: NodeIds::new(),
        residuals: Vec::new(),
        degrees: Vec::new(),
        active: Vec::new(),
        sums: Vec::new(),
        pushed: Vec::new(),
    };
    let table = Table::new(width as u32, &[push.edge_type.source]);
    let mut scores = Column::new("score");
    let mut ranking = Vec::new();
    let mut rows = Vec::new();
    for (index, seed) in (0..).zip(seeds()) {
        // Positive floats order as their bits do.
        ranking.clear();
        push.run(seed, index, |node, score| ranking.push(u64::from(!score.to_bits()) << 32 | u64::from(node)));
        ranking.sort_unstable();
        ranking.truncate(width);
        rows.extend(ranking.iter().map(|&key| key as u32));
        rows.resize(rows.len() + width - ranking.len(), NONE);
        ranking.iter().for_each(|&key| scores.push(f32::from_bits(!(key >> 32) as u32)));
        scores.repeat(0.0, width - ranking.len());
        if rows.len() >= PAGE {
            table.add_rows(&rows);
            rows.clear();
        }
    }
    table.add_rows(&rows);
    Ok(())
}

struct Push {
    edge_type: EdgeType,
    direction: Direction,
    alpha: f64,
    eps: f64,
    ids: NodeIds,
    /// By id. What follows the last id is spare capacity.
    residuals: Vec<f64>,
    /// By id, for the nodes that were met before the last round.
    degrees: Vec<u32>,
    /// The ids whose residual has reached `eps` times their degree.
    active: Vec<u32>,
    /// By id, the sum of the residuals that a node has pushed, and the ids for which that is not 0.
    sums: Vec<f64>,
    pushed: Vec<u32>,
}

impl Push {
    /// Calls `visit` with each node that has a score for this seed.
    fn run(&mut self, seed: u32, index: u32, mut visit: impl FnMut(u32, f32)) {
        let Self { edge_type, direction, .. } = *self;
        let is_disjoint = edge_type.look(direction, &[seed], &[index]).0.entry_seeds().next().is_some();
        let look =
            |nodes: &[u32]| edge_type.look(direction, nodes, &vec![index; if is_disjoint { nodes.len() } else { 0 }]);
        self.ids.clear();
        self.ids.add(&[seed]);
        self.degrees.clear();
        self.residuals.resize(self.residuals.len().max(1), 0.0);
        self.residuals[0] = 1.0;
        loop {
            self.admit(&look(&self.ids.nodes()[self.degrees.len()..]).1);
            if self.active.is_empty() {
                break;
            }
            let known = self.ids.nodes();
            let (frontier, degrees) = look(&Vec::from_iter(self.active.iter().map(|&id| known[id as usize])));
            let shares = self.take_residuals(&degrees);
            self.spread(frontier, &degrees, &shares);
        }
        for id in self.pushed.drain(..) {
            visit(self.ids.nodes()[id as usize], (self.alpha * take(&mut self.sums[id as usize])) as f32);
        }
    }

    /// Takes the degrees of the new nodes, and activates those that have reached their threshold.
    #[inline(never)]
    fn admit(&mut self, degrees: &[u32]) {
        let first = self.degrees.len();
        let eps = self.eps;
        self.degrees.extend_from_slice(degrees);
        for (at, (&residual, &degree)) in self.residuals[first..].iter().zip(degrees).enumerate() {
            if residual >= eps * f64::from(degree) && residual >= eps {
                self.active.push((first + at) as u32);
            }
        }
    }

    /// Empties `active`, and returns what each of its nodes gives to each neighbour.
    #[inline(never)]
    fn take_residuals(&mut self, degrees: &[u32]) -> Vec<f64> {
        let last = self.active.iter().max().map_or(0, |&id| id as usize);
        self.sums.resize(self.sums.len().max(last + 1), 0.0);
        let sums = &mut self.sums[..];
        let residuals = &mut self.residuals[..];
        let kept = 1.0 - self.alpha;
        let shares = self.active.iter().zip(degrees).map(|(&id, &degree)| {
            let residual = take(&mut residuals[id as usize]);
            if sums[id as usize] == 0.0 {
                self.pushed.push(id);
            }
            sums[id as usize] += residual;
            kept * residual / f64::from(degree)
        });
        let shares = shares.collect();
        self.active.clear();
        shares
    }

    /// Adds each entry's share to its neighbours, and activates those of known degree that reach their threshold.
    #[inline(never)]
    fn spread(&mut self, frontier: Frontier, counts: &[u32], shares: &[f64]) {
        // The residuals sum to 1 at most, so these are no more than `1 / eps`.
        let neighbors = frontier.neighbor_page(0, 0, u32::MAX);
        self.residuals.resize(self.residuals.len().max(self.ids.len() + neighbors.len()), 0.0);
        let residuals = &mut self.residuals[..];
        let degrees = &self.degrees[..];
        let eps = self.eps;
        let mut ids = self.ids.adder(neighbors.len());
        let mut rest = &neighbors[..];
        for (&count, &share) in counts.iter().zip(shares) {
            for &neighbor in rest.split_off(..count as usize).unwrap_or_default() {
                let (id, is_new) = ids.add(neighbor);
                if is_new {
                    residuals[id] = share;
                    continue;
                }
                let before = residuals[id];
                residuals[id] = before + share;
                let Some(&degree) = degrees.get(id) else { continue };
                let threshold = eps * f64::from(degree.max(1));
                if before + share >= threshold && before < threshold {
                    self.active.push(id as u32);
                }
            }
        }
    }
}
