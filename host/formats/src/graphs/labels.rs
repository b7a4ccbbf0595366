//! Numbers nodes in ascending order of their integer labels.

use std::hash::BuildHasher;
use std::hint::black_box;

use foldhash::fast::RandomState;
use tensorcell_ir::Tensor;

use super::ids::check_node_limit;
use super::series::{Series, chunks, for_each_chunk, view_of};
use crate::Problem;
use crate::file::{Scratch, Table};

/// Labels are looked up in batches of this size, so that their cache misses overlap.
const BATCH: usize = 128;

/// The two halves of a label, and its node's number plus one. An empty slot has zero there.
type Slot = [u32; 3];

/// An open-addressing table with linear probing, at most two thirds full.
struct LabelMap<'a> {
    hasher: RandomState,
    slots: Table<'a, Slot>,
    len: usize,
}

fn label_in(&[low, high, _]: &Slot) -> i64 {
    i64::from(high) << 32 | i64::from(low)
}

impl<'a> LabelMap<'a> {
    fn new(capacity: usize, scratch: &'a Scratch) -> Result<Self, Problem> {
        Ok(Self { hasher: RandomState::default(), slots: scratch.table(capacity)?, len: 0 })
    }

    /// Calls `visit` with each label's slot, or with the empty one where it belongs.
    #[inline(always)]
    fn for_each_slot(&mut self, labels: &[i64], mut visit: impl FnMut(i64, &mut Slot)) {
        let slots = &mut *self.slots;
        let mask = slots.len() - 1;
        for batch in labels.chunks(BATCH) {
            let mut starts = [0; BATCH];
            for (start, label) in starts.iter_mut().zip(batch) {
                *start = self.hasher.hash_one(label) as usize & mask;
            }
            // Prefetch the slots: the result is unused.
            black_box(starts.iter().fold(0, |sum, &start| sum ^ slots[start][2]));
            for (mut at, &label) in starts.into_iter().zip(batch) {
                while slots[at][2] != 0 && label_in(&slots[at]) != label {
                    at = (at + 1) & mask;
                }
                visit(label, &mut slots[at]);
            }
        }
    }

    fn insert(&mut self, labels: &[i64]) {
        let mut added = 0;
        self.for_each_slot(labels, |label, slot| {
            if slot[2] == 0 {
                *slot = [label as u32, (label >> 32) as u32, 1];
                added += 1;
            }
        });
        self.len += added;
    }

    fn reserve(&mut self, additional: usize, scratch: &'a Scratch) -> Result<(), Problem> {
        let needed = (self.len + additional) * 3 / 2 + 1;
        if needed > self.slots.len() {
            let old = std::mem::replace(self, Self::new(needed.next_power_of_two(), scratch)?);
            for range in chunks(old.slots.len(), size_of::<Slot>()) {
                scratch.advance(0)?;
                self.insert(&Vec::from_iter(labels_in(&old.slots[range])));
            }
        }
        Ok(())
    }
}

fn labels_in(slots: &[Slot]) -> impl Iterator<Item = i64> {
    slots.iter().filter(|slot| slot[2] != 0).map(label_in)
}

/// Returns the distinct ids in ascending order, and the edges with each id replaced by its position among them.
pub fn number_labels(ends: [Tensor; 2], scratch: &Scratch) -> Result<(Tensor, [Tensor; 2]), Problem> {
    let as_labels = |chunk: Tensor| chunk.to_i64s().expect("ids are integers");
    let mut map = LabelMap::new(1, scratch)?;
    for ids in &ends {
        for_each_chunk(&view_of(ids)?, scratch, |_, chunk| {
            map.reserve(chunk.len(), scratch)?;
            map.insert(&as_labels(chunk));
            check_node_limit(map.len)
        })?;
    }

    let mut sorted = scratch.table::<i64>(map.len)?;
    for (place, label) in sorted.iter_mut().zip(labels_in(&map.slots)) {
        *place = label;
    }
    sorted.sort_unstable();
    let mut labels = Series::new(scratch);
    labels.append(&Tensor::vector(Vec::<i64>::new()))?;
    let mut count = 0;
    for range in chunks(sorted.len(), size_of::<i64>()) {
        map.for_each_slot(&sorted[range.clone()], |_, slot| {
            count += 1;
            slot[2] = count;
        });
        labels.append(&Tensor::vector(sorted[range].to_vec()))?;
    }
    drop(sorted);

    let [sources, targets] = ends.map(|ids| {
        let mut numbers = Series::new(scratch);
        for_each_chunk(&view_of(&ids)?, scratch, |_, chunk| {
            let mut found = Vec::with_capacity(chunk.len());
            map.for_each_slot(&as_labels(chunk), |_, slot| found.push(slot[2] - 1));
            numbers.append(&Tensor::vector(found))
        })?;
        numbers.finish()
    });
    Ok((labels.finish()?, [sources?, targets?]))
}
