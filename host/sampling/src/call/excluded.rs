//! The excluded edges in each list of a frontier, and how positions step over them.
//!
//! The edges that are hidden from all seeds are taken out of a list first, and then those hidden from its own seed. The
//! two are never merged, since many seeds may share a long list of the first kind.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use tensorcell_ir::memory;

use crate::exclusion::ExcludedIndices;

#[derive(Default)]
pub(super) struct Excluded {
    /// The indices of the edges that are hidden from all seeds, sorted.
    shared: Option<Arc<[usize]>>,
    /// List by list, the indices that the other excluded edges have once those are taken out of their list.
    own: Vec<usize>,
    /// Each entry's parts of `shared` and of `own`. It is empty if nothing is excluded.
    parts: Vec<[Range<usize>; 2]>,
}

impl Excluded {
    pub fn clear(&mut self) {
        self.shared = None;
        self.own.clear();
        self.parts.clear();
    }

    /// Finds each entry's excluded edges, and takes them off its degree.
    pub fn fill(&mut self, indices: ExcludedIndices, owners: &[u32], starts: &[usize], degrees: &mut [u32]) {
        if indices.shared.is_none() && indices.own.is_none() {
            return;
        }
        self.shared = indices.shared;
        let shared = self.shared.as_deref().unwrap_or_default();
        let own = indices.own.as_deref().unwrap_or_default();
        // By the first of a seed's own edges in the list, so that a repeated entry takes no more memory.
        let mut known = HashMap::default();
        memory::reserve(&mut self.parts, starts.len());
        for (entry, (&start, degree)) in starts.iter().zip(degrees).enumerate() {
            let end = start + *degree as usize;
            let shared_part = within(shared, start..end);
            let owner = owners.get(entry).copied().unwrap_or(0);
            let mut own_part = within(own, (owner, start)..(owner, end));
            if !own_part.is_empty() {
                let shift = || {
                    let first = self.own.len();
                    for &(_, index) in &own[own_part.clone()] {
                        if let Err(earlier) = shared[shared_part.clone()].binary_search(&index) {
                            memory::push(&mut self.own, index - earlier);
                        }
                    }
                    first..self.own.len()
                };
                own_part = known.entry(own_part.start).or_insert_with(shift).clone();
            } else {
                own_part = 0..0;
            }
            *degree -= (shared_part.len() + own_part.len()) as u32;
            self.parts.push([shared_part, own_part]);
        }
    }

    /// Whether no entry has an excluded edge. It may say no although none has.
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// How many edges of an entry are excluded.
    #[inline]
    pub fn count(&self, entry: usize) -> usize {
        self.parts.get(entry).map_or(0, |[shared, own]| shared.len() + own.len())
    }

    #[inline]
    fn of(&self, entry: usize) -> [&[usize]; 2] {
        let Some([shared, own]) = self.parts.get(entry) else { return [&[], &[]] };
        [&self.shared.as_deref().unwrap_or_default()[shared.clone()], &self.own[own.clone()]]
    }

    /// The index of the edge that would have `index` if the entry's excluded edges were taken out of its list.
    #[inline]
    pub fn index(&self, entry: usize, index: usize) -> usize {
        let [shared, own] = self.of(entry);
        let index = index + skipped(own, index);
        index + skipped(shared, index)
    }

    /// Likewise for a range, which becomes runs of consecutive indices.
    #[inline]
    pub fn runs(&self, entry: usize, range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
        let [shared, own] = self.of(entry);
        split(own, range, |part| split(shared, part, &mut visit));
    }
}

/// How many of the sorted `excluded` indices lie before the one that is `index` without them.
#[inline]
fn skipped(excluded: &[usize], index: usize) -> usize {
    let mut range = 0..excluded.len();
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if excluded[middle] - middle <= index { middle + 1..range.end } else { range.start..middle };
    }
    range.start
}

/// Visits the runs of indices that are `range` without the `excluded` ones.
#[inline]
fn split(excluded: &[usize], range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
    let skipped = skipped(excluded, range.start);
    let mut later = excluded[skipped..].iter();
    let mut index = range.start + skipped;
    let mut left = range.len();
    while left > 0 {
        let len = later.next().map_or(left, |excluded| (excluded - index).min(left));
        visit(index..index + len);
        index += len + 1;
        left -= len;
    }
}

/// The places of the `sorted` items that lie in `range`.
fn within<T: Ord>(sorted: &[T], range: Range<T>) -> Range<usize> {
    let first = sorted.partition_point(|item| *item < range.start);
    let any = sorted.get(first).is_some_and(|item| *item < range.end);
    first..first + if any { sorted[first..].partition_point(|item| *item < range.end) } else { 0 }
}
