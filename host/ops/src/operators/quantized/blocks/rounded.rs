//! Block-quantised weights times rows that are rounded to signed bytes, with a scale for each block.
#![allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]

use std::ops::Range;

use rten_simd::ops::{BitOps, FloatOps, IntOps, NumOps, ToFloat};
use rten_simd::{Isa, SimdOp};

use super::weights::{Format, with_bits};
use super::{Job, PANEL};
use crate::Result;
use crate::framework::memory::scratch;
use crate::operators::quantized::dot::{Dot, DotOp};

const TILE_ROWS: usize = 4;

/// # Safety
/// Nothing else may touch these rows and panels of the result.
pub(super) unsafe fn multiply(job: &Job<'_>, a: &[f32], rows: Range<usize>, panels: Range<usize>) -> Result<()> {
    /// Rows that stay in cache across all panels.
    const ROW_BLOCK: usize = 16 * TILE_ROWS;
    let format @ Format { depth, bits, block, .. } = job.weights.format;
    let blocks = format.blocks();
    let most = ROW_BLOCK.min(rows.len());
    let mut quads = scratch::<i32>(&[most, blocks, block / 4])?;
    let mut steps = scratch::<BlockScale>(&[most, blocks])?;
    let mut padded = scratch::<f32>(&[blocks, block])?;
    padded[depth..].fill(0.0);
    for rows in rows.clone().step_by(ROW_BLOCK).map(|first| first..rows.end.min(first + ROW_BLOCK)) {
        for ((row, quads), steps) in
            rows.clone().zip(quads.chunks_mut(blocks * block / 4)).zip(steps.chunks_mut(blocks))
        {
            padded[..depth].copy_from_slice(&a[row * depth..][..depth]);
            let levels = bytemuck::cast_slice_mut(quads);
            with_bits!(bits, BITS => Round::<BITS> { values: &padded, levels, steps }.dispatch());
        }
        for panel in panels.clone() {
            crate::progress(rows.len() * depth);
            let quads = &quads[..];
            let steps = &steps[..];
            let rows = rows.clone();
            with_bits!(bits, BITS => Panel::<BITS> { job, quads, steps, rows, panel }.dispatch());
        }
    }
    Ok(())
}

/// The scale of a block of a row, and minus the sum of its quantised values.
type BlockScale = [f32; 2];

/// Quantises a row. The values are stored in the order in which [`Panel`] unpacks the weights.
struct Round<'a, const BITS: i32> {
    values: &'a [f32],
    levels: &'a mut [[u8; 16]],
    steps: &'a mut [BlockScale],
}

impl<const BITS: i32> SimdOp for Round<'_, BITS> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { values, levels, steps } = self;
        let ints = isa.i32();
        let ops = isa.f32();
        let block = values.len() / steps.len();
        let in_byte = 8 / BITS as usize;
        for ((values, levels), step) in values.chunks_exact(block).zip(levels.chunks_exact_mut(block / 16)).zip(steps) {
            // Magnitudes are compared as bits, with NaN the largest, so that it reaches the scale.
            let mut largest = 0;
            for value in values {
                largest = largest.max(value.abs().to_bits());
            }
            let largest = f32::from_bits(largest);
            let scale = largest / 127.0;
            let mut sum = ints.zero();
            let divisor = ops.splat(if scale > 0.0 { scale } else { 1.0 });
            for (values, levels) in values.as_chunks::<16>().0.iter().zip(levels) {
                let mut wide = [0; 16];
                for at in (0..16).step_by(ops.len()) {
                    let quotient =
                        ops.clamp(ops.div(ops.load(&values[at..]), divisor), ops.splat(-127.0), ops.splat(127.0));
                    let level = ops.to_int_trunc(ops.round_ties_even(quotient));
                    ints.store(level, &mut wide[at..]);
                    sum = ints.add(sum, level);
                }
                for place in 0..16 {
                    let word = place / (4 * in_byte);
                    let quad = place / 4 % in_byte;
                    let byte = place % 4;
                    levels[place] = wide[(word * 4 + byte) * in_byte + quad] as u8;
                }
            }
            *step = [scale, -ints.sum(sum) as f32];
        }
    }
}

/// Some rows of one panel. Made by [`multiply`] alone.
struct Panel<'a, const BITS: i32> {
    job: &'a Job<'a>,
    quads: &'a [i32],
    steps: &'a [BlockScale],
    rows: Range<usize>,
    panel: usize,
}

impl<const BITS: i32> DotOp for Panel<'_, BITS> {
    #[inline(always)]
    fn eval<D: Dot>(self, dot: D) {
        for first in (0..self.rows.len()).step_by(TILE_ROWS) {
            let mut totals = [[0.0; PANEL]; TILE_ROWS];
            let height = TILE_ROWS.min(self.rows.len() - first);
            match height {
                1 => self.tile::<D, 1, 4>(dot, first, &mut totals),
                _ if const { D::LANES == 16 } => self.tile::<D, TILE_ROWS, 4>(dot, first, &mut totals),
                _ => self.tile::<D, TILE_ROWS, 2>(dot, first, &mut totals),
            }
            for r in 0..height {
                // SAFETY: the caller of `multiply` has these rows of this panel.
                unsafe { self.job.store(self.rows.start + first + r, self.panel, &totals[r]) };
            }
        }
    }
}

impl<const BITS: i32> Panel<'_, BITS> {
    /// A tile with fewer than `ROWS` rows repeats its last.
    #[inline(always)]
    fn tile<D: Dot, const ROWS: usize, const VECTORS: usize>(
        &self,
        dot: D,
        first: usize,
        totals: &mut [[f32; PANEL]; TILE_ROWS],
    ) {
        let ints = dot.isa().i32();
        let ops = dot.isa().f32();
        let format = self.job.weights.format;
        let blocks = format.blocks();
        let in_block = format.block / 4;
        let in_byte = 8 / BITS as usize;
        let mask = ints.splat(i32::from_le_bytes([u8::MAX >> (8 - BITS); 4]));
        for index in 0..blocks {
            let block = self.job.weights.block(self.panel * blocks + index);
            let mut quads = [self.quads.as_ptr(); ROWS];
            let mut steps = [&[0.0; 2]; ROWS];
            for r in 0..ROWS {
                let at = (first + r).min(self.rows.len() - 1) * blocks + index;
                quads[r] = self.quads[at * in_block..][..in_block].as_ptr();
                steps[r] = &self.steps[at];
            }
            for column in (0..PANEL).step_by(VECTORS * D::LANES) {
                let mut sums = [[ints.zero(); VECTORS]; ROWS];
                for (number, words) in block.words.iter().enumerate() {
                    for v in 0..VECTORS {
                        ints.prefetch(words.as_ptr().wrapping_add(column + v * D::LANES + 16 * PANEL));
                        let mut word = ints.load(&words[column + v * D::LANES..]);
                        for quad in 0..in_byte {
                            for r in 0..ROWS {
                                // SAFETY: a block has `in_byte` quads for each of its words.
                                let signed = ints.splat(unsafe { *quads[r].add(number * in_byte + quad) });
                                sums[r][v] = dot.dot(sums[r][v], ints.and(word, mask), signed);
                            }
                            word = ints.shift_right::<BITS>(word);
                        }
                    }
                }
                for v in 0..VECTORS {
                    let at = column + v * D::LANES;
                    ops.prefetch(block.scales.as_ptr().wrapping_add(at + 4 * PANEL));
                    let scales = ops.load(&block.scales[at..]);
                    let zeros = ops.load(&block.zeros[at..]);
                    for r in 0..ROWS {
                        let centred = ops.mul_add(zeros, ops.splat(steps[r][1]), ints.to_float(sums[r][v]));
                        let scale = ops.mul(scales, ops.splat(steps[r][0]));
                        ops.store(ops.mul_add(centred, scale, ops.load(&totals[r][at..])), &mut totals[r][at..]);
                    }
                }
            }
        }
    }
}
