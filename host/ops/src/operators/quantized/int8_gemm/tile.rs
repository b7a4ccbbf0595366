//! The int8 matmul microkernel: tiles of the result, accumulated in registers.

use std::ops::Range;

use rten_simd::Isa;
use rten_simd::ops::{BitOps, NumOps};

use super::target::Tile;
use super::{PANEL, Rows, STRIP, Target, Weights, of_row};
use crate::operators::quantized::dot::{Dot, DotOp};

/// Some rows of the panel that starts at column `first`. Nothing else may write that part of the target.
pub(super) struct Panel<'a> {
    pub a: &'a Rows<'a>,
    pub b: &'a Weights,
    /// The sums of these rows and the zero points of all columns, unless those are all zero.
    pub offsets: Option<(&'a [i32], &'a [i32])>,
    pub target: &'a Target<'a>,
    pub rows: Range<usize>,
    pub first: usize,
}

impl DotOp for Panel<'_> {
    #[inline(always)]
    fn eval<D: Dot>(self, dot: D) {
        let mut tile = Tile::new(self.first, PANEL.min(self.b.columns - self.first));
        // The tiles share the prefetching of the next panel, at no more than a cache line per step.
        let mut ahead = self.b.parts().0.as_ptr().wrapping_add((self.first + PANEL) * self.b.steps);
        let prefetch_step = PANEL.div_ceil(self.rows.len().div_ceil(D::ROWS).max(1)).min(STRIP);
        let reach = self.a.segments.iter().max().map_or(0, |last| last + self.a.run.next_multiple_of(4));
        for row in self.rows.clone().step_by(D::ROWS) {
            tile.rows = row..self.rows.end.min(row + D::ROWS);
            self.target.prefetch(dot.isa(), &tile);
            let mut done = 0;
            while done < tile.pitch {
                macro_rules! sum {
                    ($vectors:literal) => {{
                        let fetch = (&mut ahead, if done == 0 { prefetch_step } else { 0 });
                        match tile.rows.len() {
                            1 => self.sum::<D, 1, $vectors>(dot, &mut tile, done, reach, fetch),
                            2 if const { D::LANES == STRIP } => {
                                self.sum::<D, 2, $vectors>(dot, &mut tile, done, reach, fetch)
                            }
                            5.. if const { D::ROWS == 6 } => {
                                self.sum::<D, 6, $vectors>(dot, &mut tile, done, reach, fetch)
                            }
                            _ => self.sum::<D, 4, $vectors>(dot, &mut tile, done, reach, fetch),
                        }
                        $vectors * D::LANES
                    }};
                }
                done += match tile.pitch - done {
                    PANEL if const { D::LANES == STRIP } => sum!(4),
                    STRIP if const { D::LANES == STRIP } => sum!(1),
                    _ => sum!(2),
                };
            }
            // SAFETY: these rows of this panel are ours.
            unsafe { self.target.store(dot.isa(), &mut tile) };
        }
    }
}

impl Panel<'_> {
    /// Fills `VECTORS` vectors of each row of the tile, from its column `done`. A tile with fewer than `ROWS` rows
    /// repeats its last. `reach` is how far the words of a row extend from its start.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
    fn sum<D: Dot, const ROWS: usize, const VECTORS: usize>(
        &self,
        dot: D,
        tile: &mut Tile,
        done: usize,
        reach: usize,
        (ahead, prefetch_step): (&mut *const i32, usize),
    ) {
        let Self { a, b, .. } = self;
        let ops = dot.isa().i32();
        let (words, column_sums) = self.b.parts();
        let mut rows = [0; ROWS];
        let mut starts = [a.data.as_ptr(); ROWS];
        for r in 0..ROWS {
            rows[r] = (tile.rows.start + r).min(tile.rows.end - 1);
            starts[r] = a.data[a.starts.of(rows[r])..][..reach].as_ptr();
        }
        let first = self.first + done;
        let mut strips = [words.as_ptr(); VECTORS];
        for v in 0..VECTORS {
            let column = first + v * D::LANES;
            let strip = &words[column / STRIP * STRIP * b.steps..][..STRIP * b.steps];
            strips[v] = strip.as_ptr().wrapping_add(column % STRIP);
        }

        let mut sums = [[ops.zero(); VECTORS]; ROWS];
        let mut at = 0;
        let mut next = *ahead;
        for &segment in a.segments {
            for step in 0..a.run.div_ceil(4) {
                let mut weights = [ops.zero(); VECTORS];
                for v in 0..VECTORS {
                    // SAFETY: a strip has a line for each step of each segment, as `multiply` has checked.
                    weights[v] = unsafe { ops.load_ptr(strips[v].add(at)) };
                }
                ops.prefetch(next);
                at += STRIP;
                next = next.wrapping_add(prefetch_step);
                for r in 0..ROWS {
                    // SAFETY: the word lies within the reach of the row.
                    let quad = ops.splat(unsafe { starts[r].add(segment + 4 * step).cast::<i32>().read_unaligned() });
                    for v in 0..VECTORS {
                        sums[r][v] = dot.dot(sums[r][v], quad, weights[v]);
                    }
                }
            }
        }
        *ahead = next;

        // Stored before anything that could panic, or the sums would live on the stack throughout.
        let pitch = tile.pitch;
        let values = tile.values.0.as_mut_ptr();
        for r in 0..ROWS {
            for v in 0..VECTORS {
                // SAFETY: the tile has room for `TILE_ROWS` rows of `pitch` columns, among which these lie.
                unsafe { ops.store_ptr(sums[r][v], values.add(r * pitch + done + v * D::LANES)) };
            }
        }
        let width = VECTORS * D::LANES;
        for (r, row) in tile.rows.clone().enumerate() {
            let values = &mut tile.values.0[r * pitch + done..][..width];
            subtract(ops, values, of_row(a.zeros, row), &column_sums[first..][..width]);
            if let Some((row_sums, zeros)) = self.offsets {
                subtract(ops, values, row_sums[row - self.rows.start], &zeros[first..][..width]);
            }
        }
    }
}

#[inline(always)]
fn subtract(ops: impl NumOps<i32>, values: &mut [i32], factor: i32, terms: &[i32]) {
    for (values, terms) in values.chunks_exact_mut(ops.len()).zip(terms.chunks_exact(ops.len())) {
        ops.store(ops.sub(ops.load(values), ops.mul(ops.splat(factor), ops.load(terms))), values);
    }
}
