//! The arena: one buffer that holds a run's intermediate values. This module assigns their offsets, and splits it into
//! borrowed slices.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;
use tensorcell_ops::ALIGNMENT;

/// A first-fit allocator of offsets. Using the lowest free address keeps a run in few cache lines.
#[derive(Default)]
pub(crate) struct Layout {
    /// The start and end of each free range. Adjacent ranges are merged.
    gaps: BTreeMap<usize, usize>,
    pub size: usize,
}

fn padded(len: usize) -> usize {
    len.max(1).checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX)
}

impl Layout {
    /// Returns the start of a new buffer. The size saturates, and is then refused as too large.
    pub fn take(&mut self, len: usize) -> usize {
        /// Bounds the search in graphs with very many live values.
        const MAX_GAPS_SEARCHED: usize = 64;
        let len = padded(len);
        let size = self.size;
        let fitting = self.gaps.iter().take(MAX_GAPS_SEARCHED).find(|&(start, end)| end - start >= len);
        let gap = fitting.or(self.gaps.last_key_value().filter(|&(_, &end)| end == size));
        let (start, end) = gap.map_or((size, size), |(&start, &end)| (start, end));
        let rest = start.saturating_add(len);
        self.gaps.remove(&start);
        if rest < end {
            self.gaps.insert(rest, end);
        }
        self.size = size.max(rest);
        start
    }

    pub fn release(&mut self, start: usize, len: usize) {
        let end = start.saturating_add(padded(len));
        let end = self.gaps.remove(&end).unwrap_or(end);
        let before = self.gaps.range(..start).next_back().filter(|&(_, &end)| end == start);
        self.gaps.insert(before.map_or(start, |(&start, _)| start), end);
    }
}

/// The parts of an arena that stay readable while a step writes its outputs.
pub(crate) struct Readable<'a>(SmallVec<[(usize, &'a [u8]); crate::fused::MAX_OUTPUTS + 1]>);

impl<'a> Readable<'a> {
    pub fn get(&self, range: Range<usize>) -> &'a [u8] {
        let &(start, part) =
            self.0.iter().rfind(|(start, _)| *start <= range.start).expect("the first part starts at 0");
        &part[range.start - start..range.end - start]
    }
}

/// Passes each of the `written` ranges, which must be disjoint and sorted, to `on_output` as a mutable slice. Returns
/// the rest of the arena.
pub(crate) fn split<'a>(
    mut arena: &'a mut [u8],
    written: impl Iterator<Item = (usize, Range<usize>)>,
    mut on_output: impl FnMut(usize, &'a mut [u8]),
) -> Readable<'a> {
    let mut parts = SmallVec::new();
    let mut at = 0;
    for (index, range) in written {
        let (before, rest) = arena.split_at_mut(range.start - at);
        let (output, after) = rest.split_at_mut(range.len());
        parts.push((at, &*before));
        on_output(index, output);
        arena = after;
        at = range.end;
    }
    parts.push((at, &*arena));
    Readable(parts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

        #[test]
        fn live_buffers_never_overlap(moves in prop::collection::vec((0..2000usize, any::<bool>()), 1..80)) {
            let mut layout = Layout::default();
            let mut live = Vec::<Range<usize>>::new();
            for (number, free) in moves {
                if free && !live.is_empty() {
                    let range = live.swap_remove(number % live.len());
                    layout.release(range.start, range.len());
                    continue;
                }
                let start = layout.take(number);
                prop_assert!(start % ALIGNMENT == 0 && start + number <= layout.size);
                prop_assert!(live.iter().all(|other| other.end <= start || start + number <= other.start));
                live.push(start..start + number);
            }
            live.iter().for_each(|range| layout.release(range.start, range.len()));
            let size = layout.size;
            prop_assert_eq!((layout.take(size), layout.size), (0, size.max(ALIGNMENT)));
        }
    }
}
