//! Lists of neighbours as a sampler sees them: without excluded edges, and truncated at the seed's timestamp.
//!
//! A *position* counts the edges that are left in a list. Everything that a sampler reads or picks goes from
//! a position to an index here, which is why it cannot reach any other edge.

use std::ops::Range;
use std::sync::Arc;

use tensorcell_ir::memory;
use tensorcell_sandbox::ErrorKind;

use super::excluded::Excluded;
use super::{CallError, require};
use crate::NONE;
use crate::exclusion::ExcludedIndices;
use crate::memory::prefetch;
use crate::store::{Adjacency, Int, with_ints};

#[derive(Default)]
pub(super) struct Frontier {
    lists: Option<Arc<Adjacency>>,
    pub edge_type: usize,
    /// One per entry, as in the next three fields.
    pub nodes: Vec<u32>,
    /// The seed that each entry belongs to. Empty unless sampling is disjoint.
    pub owners: Vec<u32>,
    pub starts: Vec<usize>,
    pub degrees: Vec<u32>,
    pub excluded: Excluded,
}

impl Frontier {
    pub fn close(&mut self) {
        self.lists = None;
        self.nodes.clear();
        self.owners.clear();
        self.starts.clear();
        self.degrees.clear();
        self.excluded.clear();
    }

    /// Looks up the neighbour lists of `self.nodes`, which the caller has filled. `timestamps` has each seed's time.
    pub fn open(
        &mut self,
        edge_type: usize,
        lists: Arc<Adjacency>,
        timestamps: &[i64],
        excluded: ExcludedIndices,
    ) -> crate::Result<()> {
        lists.lists(&self.nodes, &mut self.starts, &mut self.degrees)?;
        if let Some(times) = &lists.timestamps {
            let mut ends = memory::copy(&self.starts);
            let is_past = |entry: usize, time| time <= timestamps[self.owners[entry] as usize];
            lists.pager.search(times, &mut ends, &self.degrees, is_past)?;
            (0..ends.len()).for_each(|entry| self.degrees[entry] = (ends[entry] - self.starts[entry]) as u32);
        }
        self.excluded.fill(excluded, &self.owners, &self.starts, &mut self.degrees);
        self.edge_type = edge_type;
        self.lists = Some(lists);
        Ok(())
    }

    pub fn lists(&self) -> Result<&Arc<Adjacency>, ErrorKind> {
        self.lists.as_ref().ok_or_else(|| ErrorKind::misuse("that frontier is not open"))
    }

    pub fn len(&self) -> usize {
        self.degrees.len()
    }

    /// The sum of the degrees.
    pub fn volume(&self) -> u64 {
        self.degrees.iter().map(|&degree| u64::from(degree)).sum()
    }

    pub fn check_entry(&self, entry: usize) -> Result<(), ErrorKind> {
        require!(entry < self.len(), "entry {entry} is out of range; the frontier has {}", self.len());
        Ok(())
    }

    #[inline]
    pub fn index(&self, entry: usize, position: u32) -> Result<usize, ErrorKind> {
        self.check_entry(entry)?;
        let node = self.nodes[entry];
        let degree = self.degrees[entry];
        require!(position < degree, "position {position} is out of range; node {node} has {degree} neighbours");
        Ok(self.excluded.index(entry, self.starts[entry] + position as usize))
    }

    /// The index of each position in the list of the matching entry. `NONE` maps to `usize::MAX`.
    pub fn scattered(&self, entries: &[u32], positions: &[u32]) -> Result<Vec<usize>, ErrorKind> {
        let mut indices = Vec::new();
        self.indices(entries, positions, true, &mut indices)?;
        Ok(indices)
    }

    /// Sets `indices` to the index of each position in the list of the matching entry. `NONE` maps to `usize::MAX` if
    /// it is allowed.
    pub fn indices(
        &self,
        entries: &[u32],
        positions: &[u32],
        allows_none: bool,
        indices: &mut Vec<usize>,
    ) -> Result<(), ErrorKind> {
        let starts = &self.starts[..self.len()];
        let degrees = &self.degrees[..];
        let is_none = |position| allows_none && position == NONE;
        let mut is_plain = self.excluded.is_empty();
        indices.clear();
        memory::reserve(indices, entries.len());
        indices.extend(entries.iter().zip(positions).map(|(&entry, &position)| {
            match starts.get(entry as usize).filter(|_| position < degrees[entry as usize]) {
                Some(start) => start + position as usize,
                None => {
                    is_plain &= is_none(position);
                    usize::MAX
                }
            }
        }));
        for at in (0..indices.len()).take_while(|_| !is_plain).filter(|&at| !is_none(positions[at])) {
            indices[at] = self.index(entries[at] as usize, positions[at])?;
        }
        Ok(())
    }

    /// The neighbour at each index, or `NONE` for `usize::MAX`.
    pub fn neighbors_at(&self, indices: &[usize]) -> Result<Vec<u32>, CallError> {
        let node = |node: Option<usize>| node.map_or(NONE, |node| node as u32);
        let lists = self.lists()?;
        Ok(with_ints!(lists.neighbors, |all| memory::collect(
            lists.pager.gather(all, indices)?.map(|found| node(found.map(Int::get)))
        )))
    }

    /// Visits up to `limit` edges from a position on, through the following entries, as runs of indices.
    /// Returns the entry and the position after them.
    pub fn runs(
        &self,
        (mut entry, mut position): (usize, usize),
        mut limit: usize,
        mut visit: impl FnMut(usize, Range<usize>),
    ) -> (usize, usize) {
        while entry < self.len() && limit > 0 {
            let len = (self.degrees[entry] as usize - position).min(limit);
            let start = self.starts[entry] + position;
            self.excluded.runs(entry, start..start + len, |run| visit(entry, run));
            position += len;
            limit -= len;
            if position == self.degrees[entry] as usize {
                entry += 1;
                position = 0;
            }
        }
        (entry, position)
    }

    /// The runs of indices that [`runs`](Self::runs) visits.
    pub fn ranges(&self, from: (usize, usize), limit: usize) -> Vec<Range<usize>> {
        let mut ranges = memory::with_capacity(limit.min(self.len()).min(1024));
        self.runs(from, limit, |_, run| memory::push(&mut ranges, run));
        ranges
    }

    /// Appends the neighbours that [`runs`](Self::runs) visits, and passes each run to `visit` too.
    pub fn read(
        &self,
        from: (usize, usize),
        limit: usize,
        out: &mut Vec<u32>,
        mut visit: impl FnMut(usize, Range<usize>),
    ) -> Result<(usize, usize), CallError> {
        with_ints!(self.lists()?.neighbors, |neighbors| self.scan(neighbors, from, limit, |entry, run| {
            memory::extend(out, neighbors[run.clone()].iter().map(|&neighbor| Int::get(neighbor) as u32));
            visit(entry, run);
        }))
    }

    /// Like [`runs`](Self::runs), for a `visit` that reads the runs of `neighbors`, the array of this frontier's lists.
    #[inline]
    pub fn scan<T>(
        &self,
        neighbors: &[T],
        from: (usize, usize),
        limit: usize,
        mut visit: impl FnMut(usize, Range<usize>),
    ) -> Result<(usize, usize), CallError> {
        /// Lists are short and far apart, so the hardware prefetcher cannot predict the next one.
        const LISTS_AHEAD: usize = 6;
        const LINES: usize = 16;
        self.lists()?.load_neighbors(|| self.ranges(from, limit))?;
        let per_line = 64 / size_of::<T>();
        let prefetch_list = |entry: usize| {
            if let Some((&start, &degree)) = self.starts.get(entry).zip(self.degrees.get(entry)) {
                (0..(degree as usize / per_line + 2).min(LINES))
                    .for_each(|line| prefetch(neighbors, start + line * per_line));
            }
        };
        if from == (0, 0) {
            (0..LISTS_AHEAD).for_each(prefetch_list);
        }
        Ok(self.runs(from, limit, |entry, run| {
            prefetch_list(entry + LISTS_AHEAD);
            visit(entry, run);
        }))
    }
}

/// The length and the sum of the shortest prefix of `counts` whose sum reaches `goal`, or else of all of `counts`.
pub(super) fn prefix_reaching(counts: &[u32], goal: usize) -> (usize, usize) {
    let mut taken = 0;
    let mut sum = 0;
    while taken < counts.len() && sum < goal {
        (taken, sum) = (taken + 1, sum + counts[taken] as usize);
    }
    (taken, sum)
}

/// Appends `count` copies of each item. `total` is the sum of the counts.
#[inline]
pub(super) fn repeat_each<T: Copy>(out: &mut Vec<T>, total: usize, runs: impl Iterator<Item = (T, u32)>) {
    /// Most runs are short, and a loop that ends with each would be mispredicted. So whole blocks are written.
    const BLOCK: usize = 8;
    memory::reserve(out, total + BLOCK);
    // A local keeps its length in a register.
    let mut items = std::mem::take(out);
    for (item, count) in runs {
        let end = items.len() + count as usize;
        items.extend([item; BLOCK]);
        while items.len() < end {
            items.extend([item; BLOCK]);
        }
        items.truncate(end);
    }
    *out = items;
}
