//! The edges among a batch's nodes, listed at both of their ends.

/// An edge, as one of its ends sees it.
#[derive(Clone, Copy)]
pub struct Incident {
    pub edge: usize,
    pub other: usize,
    pub is_outgoing: bool,
}

/// A graph of local ids.
pub struct Subgraph<'a> {
    sources: &'a [u32],
    targets: &'a [u32],
    /// Where each node's part of `incidents` starts, and where the last one ends.
    starts: Vec<u32>,
    /// Twice the number of an edge, plus 1 at its target.
    incidents: Vec<u32>,
}

impl<'a> Subgraph<'a> {
    pub fn new(nodes: usize, sources: &'a [u32], targets: &'a [u32]) -> Self {
        let mut starts = vec![0; nodes + 1];
        for ends in [sources, targets] {
            ends.iter().for_each(|&node| starts[node as usize] += 1);
        }
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        // Each list is filled from its end, which leaves `starts` at its start.
        let mut incidents = vec![0; total as usize];
        for (side, ends) in (0..).zip([sources, targets]) {
            for (edge, &node) in (0..).zip(ends) {
                starts[node as usize] -= 1;
                incidents[starts[node as usize] as usize] = 2 * edge + side;
            }
        }
        Self { sources, targets, starts, incidents }
    }

    pub fn node_count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The edges from and to a node. A self-loop comes twice.
    #[inline]
    pub fn incidents(&self, node: usize) -> impl Iterator<Item = Incident> {
        self.incidents[self.starts[node] as usize..self.starts[node + 1] as usize].iter().map(|&incident| {
            let edge = incident as usize / 2;
            let is_outgoing = incident % 2 == 0;
            let others = if is_outgoing { self.targets } else { self.sources };
            Incident { edge, other: others[edge] as usize, is_outgoing }
        })
    }
}
