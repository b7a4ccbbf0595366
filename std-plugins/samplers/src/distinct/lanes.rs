//! Floyd's method on many lists at once, with a list in each lane of a vector. A draw is compared with all earlier ones,
//! so this is for small fanouts.

use std::array::from_fn;

use tensorcell_sdk::sampling::Rng;

use crate::vector::*;

pub const MAX_FANOUT: u32 = 32;
const VECTORS: usize = 4;
const LANES: usize = 4 * VECTORS;
/// Short lists are written in blocks of this many positions, so that their lengths cause no mispredicted branch.
const BLOCK: usize = 8;

type Lanes = [Vector; VECTORS];
type Numbers = [[u32; 4]; VECTORS];

/// The lists that are longer than the fanout.
#[derive(Default)]
pub struct LongLists {
    /// Where each one's positions go.
    starts: Vec<u32>,
    /// The last position that its first draw can give.
    lasts: Vec<u32>,
}

impl LongLists {
    /// See [`Distinct::choose`](super::Distinct::choose).
    pub fn choose<'a>(
        &mut self,
        rng: &mut Rng,
        fanout: u32,
        counts: &mut [u32],
        buffer: &'a mut Vec<u32>,
    ) -> &'a [u32] {
        for (list, len) in [
            (&mut *buffer, counts.len() * fanout as usize + BLOCK),
            (&mut self.starts, counts.len() + LANES),
            (&mut self.lasts, counts.len() + LANES),
        ] {
            if list.len() < len {
                *list = vec![0; len];
            }
        }
        let (quads, rest) = counts.as_chunks_mut();
        let mut padded = [from_fn(|at| rest.get(at).copied().unwrap_or(0))];
        let done = self.take_short_lists(fanout, quads, buffer, (0, 0));
        let (total, long) = self.take_short_lists(fanout, &mut padded, buffer, done);
        rest.copy_from_slice(&padded[0][..rest.len()]);

        // Spare lanes repeat the last list, whose positions are then all from the last lane.
        let lanes = long.next_multiple_of(LANES);
        for spare in long..lanes {
            self.starts[spare] = self.starts[long - 1];
            self.lasts[spare] = self.lasts[long - 1];
        }
        let mut rounds = [[splat(0); VECTORS]; MAX_FANOUT as usize];
        let rounds = &mut rounds[..fanout as usize];
        let starts = self.starts[..lanes].as_chunks().0.as_chunks().0;
        for (starts, lasts) in starts.iter().zip(self.lasts.as_chunks().0.as_chunks().0) {
            draw_with_repeats(rng, lasts, rounds);
            replace_repeats(lasts, rounds);
            write(rounds, starts, buffer);
        }
        &buffer[..total]
    }

    /// Takes all of each list that is no longer than the fanout, and notes the others. It goes on from a number of
    /// positions and of long lists, and returns the new ones.
    #[inline(never)]
    #[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
    fn take_short_lists(
        &mut self,
        fanout: u32,
        counts: &mut [[u32; 4]],
        positions: &mut [u32],
        (total, mut long): (usize, usize),
    ) -> (usize, usize) {
        let zero = splat(0);
        let mut totals = splat(total as u32);
        let starts_of_long = &mut self.starts[..];
        let lasts = &mut self.lasts[..starts_of_long.len()];
        for counts in counts {
            let degrees = load(counts);
            let taken = min(degrees, splat(fanout));
            *counts = to_lanes(taken);
            let pairs = add(taken, shuffle::<4, 0, 1, 2>(taken, zero));
            let ends = add(totals, add(pairs, shuffle::<4, 4, 0, 1>(pairs, zero)));
            let starts = subtract(ends, taken);
            totals = shuffle::<3, 3, 3, 3>(ends, ends);

            let is_short = equal(degrees, taken);
            let (order, found) = compression(equal(is_short, zero));
            store(starts_of_long, long, swizzle(starts, order));
            store(lasts, long, swizzle(subtract(degrees, taken), order));
            long += found;
            if found < 4 {
                for start in to_lanes(starts) {
                    let block: [u32; BLOCK] = from_fn(|position| position as u32);
                    positions[start as usize..start as usize + BLOCK].copy_from_slice(&block);
                }
                let short = and(degrees, is_short);
                if any(less(splat(BLOCK as u32), short)) {
                    fill_past_block(to_lanes(starts), to_lanes(short), positions);
                }
            }
        }
        (lane::<0>(totals) as usize, long)
    }
}

#[inline(never)]
fn fill_past_block(starts: [u32; 4], degrees: [u32; 4], positions: &mut [u32]) {
    for (start, degree) in starts.into_iter().zip(degrees) {
        (BLOCK as u32..degree).for_each(|position| positions[(start + position) as usize] = position);
    }
}

/// In round `i`, each lane gets a number up to its `last + i`, by Lemire's method as in [`Rng::below`].
#[inline(never)]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn draw_with_repeats(rng: &mut Rng, lasts: &Numbers, rounds: &mut [Lanes]) {
    let mut local = rng.clone();
    #[allow(clippy::redundant_closure, reason = "a function with a target feature is no `Fn`")]
    let mut bounds = lasts.each_ref().map(|lasts| load(lasts));
    let mut doubtful = splat(0);
    for drawn in &mut *rounds {
        for at in 0..VECTORS {
            bounds[at] = add(bounds[at], splat(1));
            let bits = from_halves(local.bits(), local.bits());
            drawn[at] = multiply_high(bits, bounds[at]);
            doubtful = or(doubtful, less(multiply(bits, bounds[at]), bounds[at]));
        }
    }
    let start = std::mem::replace(rng, local);
    if any(doubtful) {
        redraw_biased(start, rng, lasts, rounds);
    }
}

/// Replays the bits from `start` on, to find the draws that Lemire's method rejects, and draws those again.
#[cold]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn redraw_biased(mut start: Rng, rng: &mut Rng, lasts: &Numbers, rounds: &mut [Lanes]) {
    for (round, drawn) in (1..).zip(rounds) {
        for (drawn, lasts) in drawn.iter_mut().zip(lasts) {
            let bits = to_lanes(from_halves(start.bits(), start.bits()));
            let bounds = to_lanes(add(load(lasts), splat(round)));
            let kept = to_lanes(*drawn);
            *drawn = load(&from_fn(|at| {
                let is_biased = bits[at].wrapping_mul(bounds[at]) < bounds[at].wrapping_neg() % bounds[at];
                if is_biased { rng.below(bounds[at]) } else { kept[at] }
            }));
        }
    }
}

/// A draw that repeats an earlier one becomes the last position that it could give, which no earlier one could.
#[inline(never)]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn replace_repeats(lasts: &Numbers, rounds: &mut [Lanes]) {
    for round in 1..rounds.len() {
        let drawn = rounds[round];
        let mut repeats = [splat(0); VECTORS];
        for earlier in &rounds[..round] {
            for at in 0..VECTORS {
                repeats[at] = or(repeats[at], equal(earlier[at], drawn[at]));
            }
        }
        for at in 0..VECTORS {
            rounds[round][at] = select(add(load(&lasts[at]), splat(round as u32)), drawn[at], repeats[at]);
        }
    }
}

/// Writes each lane's positions from its start on.
#[inline(never)]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn write(rounds: &[Lanes], starts: &Numbers, positions: &mut [u32]) {
    let Some(last) = rounds.len().checked_sub(4) else {
        for (round, chosen) in rounds.iter().enumerate() {
            for at in 0..VECTORS {
                for (start, position) in starts[at].into_iter().zip(to_lanes(chosen[at])) {
                    positions[start as usize + round] = position;
                }
            }
        }
        return;
    };
    // Four rounds at a time are transposed. The last four may overlap those before.
    for (at, starts) in starts.iter().enumerate() {
        let starts = to_lanes(load(starts));
        for block in 0..rounds.len().div_ceil(4) {
            let first = last.min(4 * block);
            let chosen = from_fn(|round| rounds[first + round][at]);
            for (start, chosen) in starts.into_iter().zip(transpose(chosen)) {
                store(positions, start as usize + first, chosen);
            }
        }
    }
}

/// Without rejection, half of the draws below 3 * 2^30 would be multiples of 3.
#[test]
fn long_lists_are_unbiased() {
    let mut buffer = Vec::new();
    let drawn = LongLists::default().choose(&mut Rng::new(0), 1, &mut vec![3 << 30; 90_000], &mut buffer);
    let multiples = drawn.iter().filter(|position| position.is_multiple_of(3)).count();
    assert!(multiples.abs_diff(30_000) < 707, "{multiples}");
}
