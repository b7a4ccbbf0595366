//! Walkers that advance at their own pace, each in a lane of a vector.

use tensorcell_sdk::sampling::{NONE, Rng};

use super::{MAX_WALKS, Walks};
use crate::vector::*;

/// A number for each walker, and room to store a whole vector after the last.
pub type Column = [u32; MAX_WALKS + 4];

/// The walkers that have not finished. The lanes after them hold idle ones, which write to the first cell of a row,
/// or to a spare one after the rows.
pub struct Walkers {
    pub len: usize,
    pub seeds: Column,
    pub current: Column,
    /// No node at the start and after a restart.
    pub previous: Column,
    /// All bits are set for a walker that takes the step which it has drawn.
    pub accepted: Column,
    /// The cost of the rounds since it was last seen to move, counted in draws.
    pub stalled_for: Column,
    /// Where its next node goes in the rows.
    cells: Column,
    /// The end of its row, which is the next row's first cell. A finished walker stays there, and overwrites it.
    ends: Column,
    /// Its cell at the last [`review`](Self::review).
    reviewed: Column,
}

impl Walkers {
    pub fn new(walks: Walks) -> Box<Self> {
        let Walks { starts, first, width, .. } = walks;
        let column = |value| [value; MAX_WALKS + 4];
        let spare = (starts.len() * width) as u32;
        let mut walkers = Box::new(Self {
            len: starts.len(),
            seeds: column(0),
            current: column(0),
            previous: column(0),
            accepted: column(0),
            stalled_for: column(0),
            cells: column(0),
            ends: column(0),
            reviewed: column(0),
        });
        for at in 0..starts.len().next_multiple_of(4) {
            walkers.seeds[at] = first + at as u32;
            walkers.current[at] = starts.get(at).copied().unwrap_or(NONE);
            walkers.previous[at] = NONE;
            walkers.cells[at] = spare.min((at * width + 1) as u32);
            walkers.ends[at] = spare.min(((at + 1) * width) as u32);
            walkers.reviewed[at] = walkers.cells[at];
        }
        walkers
    }

    /// How many vectors hold them.
    pub fn vectors(&self) -> usize {
        self.len.min(MAX_WALKS).div_ceil(4)
    }

    /// Turns each accepted step into a jump to the seed, with the probability of a restart.
    pub fn restart(&mut self, walks: Walks, drawn: &mut [u32], rng: &mut Rng) {
        for (at, node) in drawn[..self.len].iter_mut().enumerate() {
            if self.accepted[at] != 0 && self.current[at] != NONE && rng.fraction() < walks.restart {
                self.current[at] = NONE;
                *node = walks.starts[(self.seeds[at] - walks.first) as usize];
            }
        }
    }

    /// Takes the accepted steps. A rejected node is written too, and a later draw overwrites it.
    #[inline(never)]
    #[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
    pub fn advance(&mut self, drawn: &[[u32; 4]], rows: &mut [u32]) {
        for (vector, drawn) in (0..self.vectors()).zip(drawn) {
            let at = 4 * vector;
            let drawn = load(drawn);
            let accepted = load_at(&self.accepted, at);
            let cells = load_at(&self.cells, at);
            let current = load_at(&self.current, at);
            let previous = select(current, load_at(&self.previous, at), accepted);
            store(&mut self.previous, at, previous);
            store(&mut self.current, at, select(drawn, current, accepted));
            store(&mut self.cells, at, min(subtract(cells, accepted), load_at(&self.ends, at)));
            for (cell, node) in to_lanes(cells).into_iter().zip(to_lanes(drawn)) {
                rows[cell as usize] = node;
            }
        }
    }

    /// Removes the walkers that have finished, and adds `cost` to those that have not moved since the last review.
    /// Returns those that have been stalled for `limit` or more.
    #[inline(never)]
    #[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
    pub fn review(&mut self, cost: u32, limit: u32) -> Vec<usize> {
        let mut stalled = Vec::new();
        let mut finished = Vec::new();
        for at in (0..self.vectors()).map(|vector| 4 * vector) {
            let cells = load_at(&self.cells, at);
            let has_stalled = equal(cells, load_at(&self.reviewed, at));
            let spent = and(add(load_at(&self.stalled_for, at), splat(cost)), has_stalled);
            store(&mut self.stalled_for, at, spent);
            store(&mut self.reviewed, at, cells);
            let is_done = equal(cells, load_at(&self.ends, at));
            if any(or(is_done, less(splat(limit - 1), spent))) {
                for at in at..self.len.min(at + 4) {
                    if self.cells[at] == self.ends[at] {
                        finished.push(at);
                    } else if self.stalled_for[at] >= limit {
                        stalled.push(at);
                    }
                }
            }
        }
        // A finished walker changes places with the last, and is idle from then on.
        for &at in finished.iter().rev() {
            self.len -= 1;
            let Self { seeds, current, previous, stalled_for, cells, ends, reviewed, .. } = self;
            for column in [seeds, current, previous, stalled_for, cells, ends, reviewed] {
                column.swap(at, self.len);
            }
            if let Some(moved) = stalled.iter_mut().find(|walker| **walker == self.len) {
                *moved = at;
            }
        }
        stalled
    }
}
