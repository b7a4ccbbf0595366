//! Block-quantised weights times float32 rows.
#![allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]

use std::ops::Range;

use rten_simd::ops::{BitOps, IntOps, NumOps, ToFloat};
use rten_simd::{Isa, SimdOp};

use super::weights::{Format, Weights, with_bits};
use super::{Job, PANEL};
use crate::framework::memory::scratch;
use crate::kernels::gemm::{Gemm, PackedScratch, Rows};
use crate::kernels::simd::{fold, vectorized};
use crate::{Result, Serial};

/// Dequantises one panel at a time, which stays in cache while the float matmul uses it.
///
/// # Safety
/// Nothing else may touch these rows and panels of the result.
pub(super) unsafe fn by_panels(job: &Job<'_>, a: &[f32], rows: Range<usize>, panels: Range<usize>) -> Result<()> {
    let weights = job.weights;
    let Format { depth, columns: stride, bits, .. } = job.weights.format;
    let a = Rows::strided(&a[rows.start * depth..], rows.len(), depth, depth);
    for panel in panels {
        let first = panel * PANEL;
        let offset = rows.start * stride;
        let b = PackedScratch::filled(
            [depth, PANEL.min(stride - first)],
            weights.format.precision,
            |columns, out| with_bits!(bits, BITS => Widen::<BITS> { weights, panel, columns, out }.dispatch()),
        )?;
        let product = Gemm { epilogue: job.epilogue.from(first, offset), stride, ..Gemm::new(a, b.get()) };
        // SAFETY: the caller upholds the same contract.
        unsafe { product.run_shared(job.out, offset + first, &Serial) };
    }
    Ok(())
}

/// Writes these columns of a panel, row by row.
struct Widen<'a, const BITS: i32> {
    weights: &'a Weights,
    panel: usize,
    columns: Range<usize>,
    out: &'a mut [f32],
}

impl<const BITS: i32> SimdOp for Widen<'_, BITS> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { weights, panel, columns, out } = self;
        let ints = isa.i32();
        let ops = isa.f32();
        let format = weights.format;
        let width = columns.len();
        let in_word = 32 / BITS as usize;
        for (index, out) in (panel * format.blocks()..).zip(out.chunks_mut(format.block * width)) {
            let block = weights.block(index);
            ops.prefetch(block.scales.as_ptr().wrapping_add(4 * PANEL));
            for (words, out) in block.words.iter().zip(out.chunks_mut(in_word * width)) {
                for column in columns.clone().step_by(ops.len()) {
                    ints.prefetch(words.as_ptr().wrapping_add(column + 16 * PANEL));
                    let scale = ops.load(&block.scales[column..]);
                    let zero = ops.load(&block.zeros[column..]);
                    let mut word = ints.load(&words[column..]);
                    let mut at = column - columns.start;
                    for _ in 0..in_word {
                        // The last block may reach past the last row.
                        let Some(out) = out.get_mut(at..at + ops.len()) else { break };
                        let level = ints.to_float(ints.and(word, ints.splat((1 << BITS) - 1)));
                        ops.store(ops.mul(ops.sub(level, zero), scale), out);
                        word = ints.shift_right::<BITS>(word);
                        at += width;
                    }
                }
            }
        }
    }
}

/// Multiplies straight from the packed weights, which is bound by the speed of memory.
///
/// # Safety
/// As for [`by_panels`].
pub(super) unsafe fn row_by_row(job: &Job<'_>, a: &[f32], rows: Range<usize>, panels: Range<usize>) -> Result<()> {
    let format @ Format { depth, bits, block, .. } = job.weights.format;
    let blocks = format.blocks();
    let mut scaled = scratch::<f32>(&[rows.len(), format.blocks(), block])?;
    let mut sums = scratch::<f32>(&[rows.len(), blocks])?;
    // Quantised values are masked in place in their half of a word, without a shift. Their factors undo that exactly.
    let factors: [f32; 16] = std::array::from_fn(|place| 1.0 / (1 << (place * bits % 16)) as f32);
    for ((row, scaled), sums) in rows.clone().zip(scaled.chunks_mut(blocks * block)).zip(sums.chunks_mut(blocks)) {
        scaled[..depth].copy_from_slice(&a[row * depth..][..depth]);
        scaled[depth..].fill(0.0);
        vectorized!(f32, {
            for (values, sum) in scaled.chunks_exact_mut(block).zip(sums) {
                *sum = fold(values, 0.0, |x| x, |a, b| a + b);
                for values in values.as_chunks_mut::<16>().0 {
                    values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
                }
            }
        });
    }
    for panel in panels {
        for ((row, scaled), sums) in rows.clone().zip(scaled.chunks(blocks * block)).zip(sums.chunks(blocks)) {
            let weights = job.weights;
            let totals = with_bits!(bits, BITS => Row::<BITS> { weights, panel, scaled, sums }.dispatch());
            // SAFETY: the caller upholds the same contract.
            unsafe { job.store(row, panel, &totals) };
        }
    }
    Ok(())
}

/// One row times one panel. `sums` has the sum of each block of the row, which is needed to subtract the zero points.
struct Row<'a, const BITS: i32> {
    weights: &'a Weights,
    panel: usize,
    scaled: &'a [f32],
    sums: &'a [f32],
}

impl<const BITS: i32> SimdOp for Row<'_, BITS> {
    type Output = [f32; PANEL];

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> [f32; PANEL] {
        const VECTORS: usize = 4;
        let Self { weights, panel, scaled, sums } = self;
        let ints = isa.i32();
        let ops = isa.f32();
        let in_half = 16 / BITS as usize;
        let lanes = ops.len();
        let mut totals = [0.0; PANEL];
        for ((index, values), &sum) in (panel * sums.len()..).zip(scaled.chunks_exact(weights.format.block)).zip(sums) {
            let block = weights.block(index);
            for first in (0..PANEL).step_by(VECTORS * lanes) {
                let mut products = [[ops.zero(); 2]; VECTORS];
                for (words, values) in block.words.iter().zip(values.chunks_exact(2 * in_half)) {
                    for v in 0..VECTORS {
                        ints.prefetch(words.as_ptr().wrapping_add(first + v * lanes + 16 * PANEL));
                        let word = ints.load(&words[first + v * lanes..]);
                        let halves = [word, ints.shift_right::<16>(word)];
                        for place in 0..in_half {
                            let mask = ints.splat(((1 << BITS) - 1) << (place as i32 * BITS));
                            for half in 0..2 {
                                let level = ints.and(halves[half], mask);
                                let value = values[half * in_half + place];
                                products[v][half] =
                                    ops.mul_add(ints.to_float(level), ops.splat(value), products[v][half]);
                            }
                        }
                    }
                }
                for v in 0..VECTORS {
                    let at = first + v * lanes;
                    let product = ops.add(products[v][0], products[v][1]);
                    ops.prefetch(block.scales.as_ptr().wrapping_add(at + 4 * PANEL));
                    let centred = ops.mul_add(ops.load(&block.zeros[at..]), ops.splat(-sum), product);
                    let total = ops.mul_add(centred, ops.load(&block.scales[at..]), ops.load(&totals[at..]));
                    ops.store(total, &mut totals[at..]);
                }
            }
        }
        totals
    }
}
