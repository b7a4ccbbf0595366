//! Positions without repeats, in time that follows their number and not the length of the list.

use tensorcell_sdk::sampling::{NONE, Rng};

/// Lists up to this long get a mark for each position. Longer ones get a hash table.
const SHORT: usize = 4096;

/// A set of positions in one list, which is quick to empty.
pub struct Distinct {
    /// A position is in the set if its mark is `stamp`.
    marks: Box<[u8; SHORT]>,
    stamp: u8,
    /// Open addressing. It is empty while the list is short.
    table: Vec<u32>,
}

impl Distinct {
    pub fn new() -> Self {
        Self { marks: Box::new([0; SHORT]), stamp: 0, table: Vec::new() }
    }

    /// Empties it, for up to `count` positions in a list of length `degree`.
    #[inline]
    pub fn reset(&mut self, degree: u32, count: usize) {
        self.table.clear();
        if degree as usize > SHORT {
            self.table.resize((2 * count + 16).next_power_of_two(), NONE);
        } else if self.stamp == u8::MAX {
            self.marks.fill(0);
            self.stamp = 1;
        } else {
            self.stamp += 1;
        }
    }

    /// Adds a position, and tells whether it is new.
    #[inline]
    pub fn insert(&mut self, position: u32) -> bool {
        if self.table.is_empty() {
            return std::mem::replace(&mut self.marks[position as usize % SHORT], self.stamp) != self.stamp;
        }
        let slot = self.slot(position);
        std::mem::replace(&mut self.table[slot], position) == NONE
    }

    pub fn contains(&self, position: u32) -> bool {
        if self.table.is_empty() {
            self.marks[position as usize % SHORT] == self.stamp
        } else {
            self.table[self.slot(position)] != NONE
        }
    }

    fn slot(&self, position: u32) -> usize {
        let size = self.table.len();
        let mut slot = ((u64::from(position.wrapping_mul(0x9E37_79B1)) * size as u64) >> 32) as usize;
        while self.table[slot] != NONE && self.table[slot] != position {
            slot = (slot + 1) & (size - 1);
        }
        slot
    }

    /// Fills `chosen`, which is no longer than `degree`, with positions below that. Every subset is as likely.
    #[inline]
    pub fn choose(&mut self, rng: &mut Rng, degree: u32, chosen: &mut [u32]) {
        let first = degree - chosen.len() as u32;
        if first == 0 {
            return chosen.iter_mut().zip(0..).for_each(|(slot, position)| *slot = position);
        }
        // Floyd's method: draw up to `last`, and on a repeat take `last`, which no earlier draw could reach.
        self.reset(degree, chosen.len());
        if degree as usize <= SHORT {
            // Copies stay in registers, and repeats are too frequent for a branch.
            let (marks, stamp, mut local) = (&mut *self.marks, self.stamp, rng.clone());
            for (slot, last) in chosen.iter_mut().zip(first..) {
                let drawn = local.below(last + 1);
                *slot = std::hint::select_unpredictable(marks[drawn as usize % SHORT] == stamp, last, drawn);
                marks[*slot as usize % SHORT] = stamp;
            }
            *rng = local;
        } else {
            for (slot, last) in chosen.iter_mut().zip(first..) {
                let drawn = rng.below(last + 1);
                *slot = if self.contains(drawn) { last } else { drawn };
                self.insert(*slot);
            }
        }
    }
}
