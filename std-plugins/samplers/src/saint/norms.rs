//! GraphSAINT's norms, from the probabilities that a single draw reaches a node, or both ends of an edge.

use tensorcell_sdk::sampling::{Column, EdgeType, node_column, node_count};

/// The nodes of a batch, and its edges between their local ids.
pub struct Batch {
    pub edge_type: EdgeType,
    pub nodes: Vec<u32>,
    /// How many of the first nodes are seeds, which every batch has.
    pub seeds: usize,
    pub sources: Vec<u32>,
    pub targets: Vec<u32>,
}

/// The probabilities for one draw. Those of seeds, of their edges and of self-loops are not read.
pub struct Chances {
    pub nodes: Vec<f64>,
    /// Of reaching both ends, by any edge or path.
    pub edges: Vec<f64>,
}

/// Adds the columns for a batch of `budget` independent draws.
pub fn add_columns(batch: &Batch, chances: &Chances, budget: usize, with_weight: bool) {
    let budget = budget as f64;
    let node_type = batch.edge_type.source;
    let mut present = vec![1.0; batch.seeds];
    present.extend(chances.nodes[batch.seeds..].iter().map(|once| -((-once.min(1.0)).ln_1p() * budget).exp_m1()));
    let inverses = |scale: f64| Vec::from_iter(present.iter().map(|present| (1.0 / (scale * present)) as f32));
    if with_weight {
        node_column("weight", node_type, &inverses(1.0));
    }
    node_column("node_norm", node_type, &inverses(f64::from(node_count(node_type))));

    let mut norms = Column::new("edge_norm");
    for ((&source, &target), &both) in batch.sources.iter().zip(&batch.targets).zip(&chances.edges) {
        let source = source as usize;
        let target = target as usize;
        let mut together = present[source];
        if source != target {
            together *= present[target];
            // The covariance is that of the two being absent, in a form that keeps its digits when they are rare.
            let absent = (1.0 - present[source]) * (1.0 - present[target]);
            if absent > 0.0 {
                let first = chances.nodes[source];
                let second = chances.nodes[target];
                let excess = (both.min(first).min(second) - first * second) / ((1.0 - first) * (1.0 - second));
                together += absent * power_minus_one(excess.max(-1.0), budget);
            }
        }
        norms.push((present[target] / together) as f32);
    }
}

/// `(1 + x)^n - 1`, for a whole number `n`.
#[inline]
fn power_minus_one(x: f64, n: f64) -> f64 {
    // Most edges of a large graph are here, where three terms of the binomial series have more digits than an f32.
    if (n * x).abs() < 1e-3 {
        return n * x * (1.0 + (n - 1.0) * x / 2.0 * (1.0 + (n - 2.0) * x / 3.0));
    }
    (x.ln_1p() * n).exp_m1()
}
