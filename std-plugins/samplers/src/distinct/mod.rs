//! Positions without replacement, in time proportional to their number and not to the length of the list.

mod lanes;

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
    long_lists: lanes::LongLists,
}

impl Distinct {
    pub fn new() -> Self {
        Self { marks: Box::new([0; SHORT]), stamp: 0, table: Vec::new(), long_lists: Default::default() }
    }

    /// Empties it, for up to `count` positions in a list of length `degree`.
    #[inline]
    pub fn reset(&mut self, degree: u32, count: usize) {
        self.table.clear();
        if degree as usize > SHORT {
            self.table.resize((2 * count + 16).next_power_of_two(), NONE);
        } else {
            self.clear_marks();
        }
    }

    #[inline(always)]
    fn clear_marks(&mut self) {
        if self.stamp == u8::MAX {
            self.marks.fill(0);
            self.stamp = 0;
        }
        self.stamp += 1;
    }

    /// Adds a position, and returns whether it is new.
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

    /// Draws up to `fanout` positions in each list, so that every subset is as likely, and returns them concatenated.
    /// `counts` holds the degrees before, and the numbers drawn after. `buffer` is scratch space.
    #[inline(never)]
    pub fn choose<'a>(
        &mut self,
        rng: &mut Rng,
        fanout: u32,
        counts: &mut [u32],
        buffer: &'a mut Vec<u32>,
    ) -> &'a [u32] {
        if fanout <= lanes::MAX_FANOUT {
            return self.long_lists.choose(rng, fanout, counts, buffer);
        }
        let total = counts.iter().map(|&degree| degree.min(fanout) as usize).sum();
        buffer.resize(buffer.len().max(total), 0);
        // A copy stays in a register.
        let mut rest = &mut buffer[..total];
        let mut local = rng.clone();
        for count in counts {
            let degree = *count;
            let chosen = rest.split_off_mut(..fanout.min(*count) as usize).unwrap_or_default();
            *count = chosen.len() as u32;
            if degree <= fanout {
                chosen.iter_mut().zip(0..).for_each(|(slot, position)| *slot = position);
            } else if degree as usize <= SHORT {
                self.choose_in_short(&mut local, degree, chosen);
            } else {
                self.choose_in_long(Rng::new(local.bits()), degree, chosen);
            }
        }
        *rng = local;
        &buffer[..total]
    }

    /// Floyd's method: draw up to `last`, and on a repeat take `last`, which no earlier draw could reach.
    #[inline(never)]
    fn choose_in_long(&mut self, mut rng: Rng, degree: u32, chosen: &mut [u32]) {
        self.reset(degree, chosen.len());
        for (last, slot) in (degree - chosen.len() as u32..).zip(chosen) {
            let drawn = rng.below(last + 1);
            *slot = if self.contains(drawn) { last } else { drawn };
            self.insert(*slot);
        }
    }

    /// The same, with neither a branch nor an address that depends on a mark: repeats are too frequent to predict.
    #[inline(always)]
    fn choose_in_short(&mut self, rng: &mut Rng, degree: u32, mut chosen: &mut [u32]) {
        self.clear_marks();
        let marks = &mut *self.marks;
        let stamp = self.stamp;
        let mut last = degree - chosen.len() as u32;
        while !chosen.is_empty() {
            let Some(drawn) = rng.try_below(last + 1) else { continue };
            let mark = marks[drawn as usize % SHORT];
            // So `last` joins the set exactly if `drawn` was in it.
            marks[last as usize % SHORT] = mark;
            marks[drawn as usize % SHORT] = stamp;
            chosen[0] = std::hint::select_unpredictable(mark == stamp, last, drawn);
            chosen = &mut chosen[1..];
            last += 1;
        }
    }
}
