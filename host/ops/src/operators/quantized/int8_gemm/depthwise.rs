//! Int8 depthwise convolution, in which each output column depends only on its own channel.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::target::Tile;
use super::{PANEL, Rows, STRIP, TILE_ROWS, Target, in_parts};
use crate::framework::memory::scratch;
use crate::{Result, Threads};

/// Filters as `[taps, channels]` bytes, signed if `signed`, with a zero point for each channel.
pub(crate) struct Depthwise<'a> {
    pub filters: &'a [u8],
    pub signed: bool,
    pub zeros: &'a [i32],
}

impl Depthwise<'_> {
    /// Each segment of `a` is a tap, whose run is the channels. `a` has one zero point, and [`SLACK`](super::SLACK).
    pub fn convolve(&self, a: &Rows<'_>, target: &Target<'_>, threads: &dyn Threads) -> Result<()> {
        let taps = a.segments.len();
        let pitch = a.run.next_multiple_of(STRIP);
        // The filters minus their zero points, after what the input's zero point adds to each sum.
        let mut weights = scratch::<i32>(&[taps + 1, pitch])?;
        weights.fill(0);
        let (offsets, centred) = weights.split_at_mut(pitch);
        let flip = if self.signed { 0 } else { 0x80 };
        for (centred, filters) in centred.chunks_exact_mut(pitch).zip(self.filters.chunks_exact(a.run)) {
            for (((weight, offset), &byte), zero) in centred.iter_mut().zip(&mut *offsets).zip(filters).zip(self.zeros)
            {
                *weight = i32::from((byte ^ flip) as i8) - zero;
                *offset = offset.wrapping_sub(*weight * a.zeros[0]);
            }
        }
        let weights = &weights[..];
        in_parts([a.count, a.run], 4 * taps, threads, &|rows, panels| {
            Part { a, weights, target, rows, panels }.dispatch();
            Ok(())
        })
    }
}

struct Part<'a> {
    a: &'a Rows<'a>,
    weights: &'a [i32],
    target: &'a Target<'a>,
    rows: Range<usize>,
    panels: Range<usize>,
}

impl SimdOp for Part<'_> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
    fn eval<I: Isa>(self, isa: I) {
        /// Rows whose inputs stay in cache across all panels.
        const BLOCK: usize = 16 * TILE_ROWS;
        let Self { a, weights, target, rows, panels } = self;
        let ops = isa.i32();
        let pitch = a.run.next_multiple_of(STRIP);
        let reach = a.segments.iter().max().map_or(0, |last| last + pitch);
        for (block, panel) in rows.clone().step_by(BLOCK).flat_map(|block| panels.clone().map(move |p| (block, p))) {
            let mut tile = Tile::new(panel * PANEL, PANEL.min(a.run - panel * PANEL));
            for row in (block..rows.end.min(block + BLOCK)).step_by(TILE_ROWS) {
                tile.rows = row..rows.end.min(row + TILE_ROWS);
                let mut starts = [a.data.as_ptr(); TILE_ROWS];
                for r in 0..TILE_ROWS {
                    starts[r] = a.data[a.starts.of((row + r).min(rows.end - 1))..][..reach].as_ptr();
                }
                for at in (0..tile.pitch).step_by(ops.len()) {
                    let column = tile.first + at;
                    let mut sums = [ops.load(&weights[column..]); TILE_ROWS];
                    for (tap, segment) in a.segments.iter().enumerate() {
                        let weight = ops.load(&weights[(tap + 1) * pitch + column..]);
                        for r in 0..TILE_ROWS {
                            let mut wide = [0; STRIP];
                            for lane in 0..ops.len() {
                                // SAFETY: the byte lies within the reach of the row.
                                wide[lane] = i32::from(unsafe { *starts[r].add(segment + column + lane) });
                            }
                            sums[r] = ops.mul_add(ops.load(&wide), weight, sums[r]);
                        }
                    }
                    for r in 0..TILE_ROWS {
                        ops.store(sums[r], &mut tile.values.0[r * tile.pitch + at..]);
                    }
                }
                // SAFETY: these rows of these panels are ours.
                unsafe { target.store(isa, &mut tile) };
            }
        }
    }
}
