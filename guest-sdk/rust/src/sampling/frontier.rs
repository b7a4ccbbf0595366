//! Frontiers: rows of nodes, each with its list of neighbours.

use super::{Lists, PAGE};
use crate::wit::topology;

/// A row of entries, each a node with its list of neighbours.
///
/// The lists leave out excluded edges, and edges later than the entry's seed.
#[derive(Clone, Copy, Debug)]
pub struct Frontier {
    pub(super) which: topology::Frontier,
    size: u32,
}

/// One node of a frontier.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// Its place in the frontier.
    pub index: u32,
    /// The length of its list.
    pub degree: u32,
    /// The summed lengths of the lists before it.
    pub(super) start: u64,
}

impl Frontier {
    pub(super) fn new(which: topology::Frontier, size: u32) -> Self {
        Self { which, size }
    }

    /// How many entries it has.
    pub fn size(self) -> u32 {
        self.size
    }

    /// Its entries, in order.
    pub fn entries(self) -> impl Iterator<Item = Entry> {
        let mut degrees = Vec::new().into_iter();
        let mut start = 0;
        (0..self.size).map(move |index| {
            if degrees.len() == 0 {
                degrees = topology::degrees(self.which, index, PAGE as u32).into_iter();
            }
            let entry = Entry { index, degree: degrees.next().unwrap_or(0), start };
            start += u64::from(entry.degree);
            entry
        })
    }

    /// The degrees of its entries, in pages of this many.
    pub fn degrees(self, page: usize) -> impl Iterator<Item = Vec<u32>> {
        (0..self.size).step_by(page).map(move |first| topology::degrees(self.which, first, page as u32))
    }

    /// The node of each entry, in order.
    pub fn nodes(self) -> impl Iterator<Item = u32> {
        (0..self.size).step_by(PAGE).flat_map(move |first| topology::nodes(self.which, first, PAGE as u32))
    }

    /// The index of the seed that each entry belongs to, in order. There are none unless seeds are kept apart.
    pub fn entry_seeds(self) -> impl Iterator<Item = u32> {
        (0..self.size).step_by(PAGE).flat_map(move |first| topology::entry_seeds(self.which, first, PAGE as u32))
    }

    /// A reader of each entry's neighbours.
    pub fn neighbors(self) -> Lists<'static, u32> {
        Lists::new(self.which, "", |_, page| topology::neighbors(page))
    }

    /// Up to `limit` neighbours from a position in an entry's list on, through the lists that follow.
    pub fn neighbor_page(self, entry: u32, position: u32, limit: u32) -> Vec<u32> {
        topology::neighbors(topology::Page { frontier: self.which, entry, position, limit })
    }

    /// A reader of each entry's values in a granted edge column. The weight and time columns are granted.
    pub fn edge_values(self, column: &str) -> Lists<'_, f64> {
        Lists::new(self.which, column, topology::edge_values)
    }

    /// Like [`edge_values`](Self::edge_values) for a column of integers, such as times in nanoseconds, but exact.
    pub fn edge_integers(self, column: &str) -> Lists<'_, i64> {
        Lists::new(self.which, column, topology::edge_integers)
    }

    /// The neighbour at each position, in the list of the entry beside it.
    pub fn neighbors_at(self, entries: &[u32], positions: &[u32]) -> Vec<u32> {
        topology::neighbors_at(self.which, entries, positions)
    }

    /// Where each fraction, at least 0 and below 1, falls in the summed weights of the entry beside it.
    ///
    /// So [`Rng::fraction`](super::Rng::fraction) draws a position in proportion to its weight. A list with no weight
    /// at all gives [`NONE`](super::NONE).
    pub fn locate(self, entries: &[u32], fractions: &[f64]) -> Vec<u32> {
        topology::locate(self.which, entries, fractions)
    }
}
