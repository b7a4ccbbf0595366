//! Hops, and the edges picked in them.

use super::{Direction, Frontier, PAGE};
use crate::wit::{answer, topology};

/// The hops of a batch, from the seeds outward.
pub struct Hops(Picks);

/// One edge type's part of one hop.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Hop {
    /// 0 for the hop next to the seeds.
    pub index: u32,
    /// An index into [`edge_types`](super::edge_types).
    pub edge_type: u32,
    /// Which edges of a node make up its list.
    pub direction: Direction,
    /// How many neighbours the caller wants for each entry; `None` for all. It is never 0.
    pub fanout: Option<u32>,
    /// The nodes to pick edges for.
    pub frontier: Frontier,
}

/// The answer for a hop: positions in the list of each entry in turn. Entries that are not reached get no edge.
pub struct Picks {
    counts: Vec<u32>,
    /// The first `used` are picks. The rest is spare capacity, so that reserving slots writes nothing.
    positions: Vec<u32>,
    used: usize,
}

impl Hops {
    pub(super) fn new() -> Self {
        Self(Picks { counts: Vec::new(), positions: Vec::new(), used: 0 })
    }

    /// Ends the current hop and opens the next.
    pub fn next_hop(&mut self) -> Option<(Hop, &mut Picks)> {
        self.0.flush();
        let topology::Hop { index, edge_type, direction, fanout, size } = topology::next_hop()?;
        let frontier = Frontier::new(topology::Frontier::Hop, size);
        Some((Hop { index, edge_type, direction, fanout, frontier }, &mut self.0))
    }

    pub(super) fn finish(mut self) {
        self.0.flush();
    }
}

impl Picks {
    /// Picks these positions for the next entry.
    #[inline]
    pub fn entry(&mut self, positions: impl IntoIterator<Item = u32>) {
        if self.used + self.counts.len() >= 2 * PAGE {
            self.flush();
        }
        self.positions.truncate(self.used);
        self.positions.extend(positions);
        self.counts.push((self.positions.len() - self.used) as u32);
        self.used = self.positions.len();
    }

    /// Picks `counts[i]` of `positions` for each of the next entries, with a call to the host and no copy.
    pub fn entries(&mut self, counts: &[u32], positions: &[u32]) {
        self.flush();
        answer::pick(counts, positions);
    }

    /// Makes the next hop expand only these nodes of that type. They must be among those that it would expand.
    pub fn next_frontier(&mut self, node_type: u32, nodes: &[u32], seeds: &[u32]) {
        self.flush();
        answer::next_frontier(node_type, nodes, seeds);
    }

    /// Picks `count` positions for the next entry, which the caller must write into the slice.
    #[inline]
    pub fn slots(&mut self, count: u32) -> &mut [u32] {
        if count as usize > self.positions.len() - self.used || self.counts.len() >= PAGE {
            self.make_room(count as usize);
        }
        self.counts.push(count);
        let start = self.used;
        self.used += count as usize;
        &mut self.positions[start..self.used]
    }

    #[cold]
    fn make_room(&mut self, count: usize) {
        if self.used >= PAGE || self.counts.len() >= PAGE {
            self.flush();
        }
        self.positions.resize(self.used.saturating_add(count).max(2 * PAGE), 0);
    }

    pub(super) fn flush(&mut self) {
        if !self.counts.is_empty() {
            answer::pick(&self.counts, &self.positions[..self.used]);
        }
        self.counts.clear();
        self.used = 0;
    }
}
