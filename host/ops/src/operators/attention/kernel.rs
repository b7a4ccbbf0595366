//! `softmax(scale · q·kᵀ + mask) · v` for each head, tiled as in FlashAttention: a block of keys and a band of queries
//! at a time. The scores stay in cache. A fully masked block is skipped, unless a NaN or an infinity in it would reach
//! the result.

use std::cell::LazyCell;
use std::ops::Range;

use rten_simd::{Isa, SimdOp};

use super::heads::{Heads, Layout};
use super::mask::Mask;
use super::rows::{self, PADDING};
use crate::framework::memory::scratch;
use crate::framework::threads::SharedSlice;
use crate::kernels::gemm::{Gemm, Matrix, Precision, Rows, gemv, split_evenly};
use crate::kernels::simd::vectorized;
use crate::operators::activation::Activation;
use crate::{Result, Serial, Threads};

/// The most queries in a band.
const BAND: usize = 48;
/// The most keys in a block, and in one that may be skipped.
const BLOCK: [usize; 2] = [512, 320];
/// For up to this many queries, packing the keys and values takes longer than it saves.
const FEW_QUERIES: usize = 3;
/// A bias this low gives a key zero weight, if no score's magnitude exceeds [`LARGE_SCORE`].
const MASKING_BIAS: f32 = -1e30;
const LARGE_SCORE: f32 = 1e20;

/// The result for a query whose softmax is undefined.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Undefined {
    /// NaN, as the formula does.
    Nan,
    /// Weights of zero if all its keys are masked. As in onnxruntime, the lowest float masks like minus infinity.
    ZeroIfHidden,
    /// Weights of zero in place of NaN.
    Zero,
}

/// The stages at which a caller can get a copy of the scores.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Scaled,
    Capped,
    Masked,
    Weights,
}

pub(super) struct Attention<'a> {
    pub q: Heads<'a>,
    pub k: Heads<'a>,
    pub v: Heads<'a>,
    pub mask: Mask<'a>,
    pub scale: f32,
    /// If positive, a score becomes `softcap * tanh(score / softcap)`.
    pub softcap: f32,
    pub undefined: Undefined,
    pub precision: Precision,
    pub layout: Layout,
    pub out: SharedSlice<'a, f32>,
    /// By batch, head, query and key.
    pub copy: Option<(Stage, SharedSlice<'a, f32>)>,
}

/// A query's largest score so far, and the sum of each `exp(score - largest)`, which is zero until a key is visible.
type RunningSoftmax = [f32; 2];

/// Some queries of one head, with some keys.
struct Tile {
    batch: usize,
    head: usize,
    queries: Range<usize>,
    keys: Range<usize>,
}

impl Attention<'_> {
    pub fn run(&self, threads: &dyn Threads) -> Result<()> {
        let Layout { batches, heads, rows: queries, width, .. } = self.layout;
        let keys = self.k.layout.rows;
        let pairs = batches * heads;
        let count = threads.count();
        // Each part packs all keys again, so heads are split only if whole heads would not balance across threads.
        let parts = if pairs % count == 0 || pairs > 4 * count { 1 } else { count.min(queries.div_ceil(BAND)).max(1) };
        let cost = queries.div_ceil(parts).max(8) * keys.max(1) * (self.k.layout.width + width + 32) / 8;
        threads.ranges(pairs * parts, cost, |mut tasks| {
            tasks.try_for_each(|task| {
                let pair = task / parts;
                let queries = split_evenly(queries, parts, task % parts);
                let batch = pair / heads;
                let keys = if self.copy.is_some() { keys } else { self.mask.length(batch, keys) };
                self.attend(&Tile { batch, head: pair % heads, queries, keys: 0..keys })
            })
        })
    }

    fn attend(&self, all: &Tile) -> Result<()> {
        let count = all.queries.len();
        let keys = all.keys.end;
        let depth = self.k.layout.width;
        let width = self.layout.width;
        let most = if self.copy.is_some() { keys.max(1) } else { BLOCK[usize::from(self.mask.varies_by_query())] };
        let block = keys.div_ceil(keys.div_ceil(most).max(1)).next_multiple_of(64).max(64);
        let bands = count.div_ceil(BAND);
        let mut space = scratch::<f32>(&[count.min(BAND) * (block + PADDING + width) + 2 * count])?;
        let (scores, rest) = space.split_at_mut(count.min(BAND) * (block + PADDING));
        let (mixed, running) = rest.split_at_mut(count.min(BAND) * width);
        let running: &mut [RunningSoftmax] = running.as_chunks_mut().0;
        running.fill([f32::NEG_INFINITY, 0.0]);
        let largest_query = LazyCell::new(|| self.largest(self.q, all, all.queries.clone()));

        for keys in (0..keys).step_by(block).map(|first| first..keys.min(first + block)) {
            let k = self.rows_of(self.k, all, keys.start);
            let v = self.rows_of(self.v, all, keys.start);
            // An odd number of cache lines keeps the rows of a band in different sets of the cache.
            let len = keys.len();
            let stride = (keys.len().div_ceil(PADDING) | 1) * PADDING;
            let mut packed = None;
            let may_be_skipped = LazyCell::new(|| {
                let largest_score = *largest_query * self.largest(self.k, all, keys.clone()) * depth as f32;
                largest_score * self.scale.abs() < LARGE_SCORE && self.largest(self.v, all, keys.clone()).is_finite()
            });
            for band in (0..bands).map(|band| split_evenly(count, bands, band)) {
                let queries = all.queries.start + band.start..all.queries.start + band.end;
                crate::progress(queries.len() * len);
                let tile = &Tile { queries, keys: keys.clone(), ..*all };
                let running = &mut running[band];
                if self.is_masked(tile, running) && *may_be_skipped {
                    if keys.start == 0 {
                        tile.queries.clone().for_each(|query| self.result_of(tile, query).fill(0.0));
                    }
                    continue;
                }
                if count > FEW_QUERIES && depth > 0 && packed.is_none() {
                    let k = Matrix::new(bytemuck::cast_slice(k), depth, len, true).strided(self.k.layout.stride);
                    let v = Matrix::new(bytemuck::cast_slice(v), len, width, false).strided(self.v.layout.stride);
                    // Softmax magnifies the rounding of scores, and a few keys take little time anyway.
                    let k = if all.keys.len() > 256 { k.rounded(self.precision) } else { k };
                    packed = Some((k.scaled(self.scale).pack()?, v.rounded(self.precision).pack()?));
                }
                let rows = running.len();
                let q = self.rows_of(self.q, tile, tile.queries.start);
                let scores = &mut scores[..rows * stride];
                let shares = &mut [[0.0; 2]; BAND];
                match &packed {
                    Some((k, _)) => {
                        let q = Rows::strided(q, rows, depth, self.q.layout.stride);
                        Gemm { stride, ..Gemm::new(q, k.get()) }.run(scores, &Serial);
                    }
                    None => Step(self, tile, Work::Dots { q, k, scores }).dispatch(),
                }
                Step(self, tile, Work::Softmax { scores, running, shares }).dispatch();
                match &packed {
                    Some((_, v)) => Gemm::new(Rows::strided(scores, rows, len, stride), v.get()).run(mixed, &Serial),
                    None => Step(self, tile, Work::Sums { scores, v, mixed }).dispatch(),
                }
                Step(self, tile, Work::Merge { mixed, shares }).dispatch();
            }
        }
        self.write_undefined(all, running, &mut mixed[..count.min(1) * width]);
        Ok(())
    }

    /// Writes the results of the queries that have no softmax. `space` has room for one result.
    fn write_undefined(&self, all: &Tile, running: &[RunningSoftmax], space: &mut [f32]) {
        let mut has_zero_weighted = false;
        for (query, &[peak, sum]) in all.queries.clone().zip(running) {
            let is_masked =
                || self.mask.masks_all([all.batch, all.head, query], self.layout.rows, all.keys.clone(), f32::MIN);
            let has_no_weights = match self.undefined {
                Undefined::Nan => all.keys.is_empty(),
                Undefined::ZeroIfHidden => sum == 0.0 || (sum.is_nan() || peak < -LARGE_SCORE) && is_masked(),
                Undefined::Zero => sum == 0.0 || sum.is_nan(),
            };
            if has_no_weights {
                if !std::mem::replace(&mut has_zero_weighted, true) {
                    self.zero_weighted(all, space);
                }
                self.result_of(all, query).copy_from_slice(space);
                if let Some(weights) = self.copy_of(Stage::Weights, all, query) {
                    weights.fill(0.0);
                }
            } else if sum == 0.0 {
                self.result_of(all, query).fill(f32::NAN);
            }
        }
    }

    /// The sum of the values with weights of zero, which is NaN in each column that is not finite.
    fn zero_weighted(&self, tile: &Tile, sums: &mut [f32]) {
        sums.fill(0.0);
        for row in self.v.rows(tile.batch, tile.head, self.layout.heads, tile.keys.clone()) {
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += 0.0 * value);
        }
    }

    /// The largest magnitude in some rows, or NaN if they hold one.
    fn largest(&self, operand: Heads<'_>, tile: &Tile, rows: Range<usize>) -> f32 {
        vectorized!(f32, {
            // Without their signs, floats are ordered as their bits are, with NaN last.
            let mut largest = 0;
            for row in operand.rows(tile.batch, tile.head, self.layout.heads, rows) {
                for value in row {
                    largest = largest.max(value.abs().to_bits());
                }
            }
            f32::from_bits(largest)
        })
    }

    fn rows_of<'b>(&self, operand: Heads<'b>, tile: &Tile, first: usize) -> &'b [f32] {
        operand.data.get(operand.layout.start(tile.batch, tile.head, self.layout.heads, first)..).unwrap_or_default()
    }

    #[inline(always)]
    #[allow(clippy::mut_from_ref, reason = "the result is shared among tasks")]
    fn result(&self, start: usize) -> &mut [f32] {
        // SAFETY: each query of a head belongs to one task, which borrows its row for one step at a time.
        unsafe { self.out.part(start..start + self.layout.width) }
    }

    #[allow(clippy::mut_from_ref, reason = "the result is shared among tasks")]
    fn result_of(&self, tile: &Tile, query: usize) -> &mut [f32] {
        self.result(self.layout.start(tile.batch, tile.head, self.layout.heads, query))
    }

    /// Whether every weight in the tile is zero, unless a score is large: by position, or by a bias.
    fn is_masked(&self, tile: &Tile, running: &[RunningSoftmax]) -> bool {
        let hides = |(query, &[peak, _]): (usize, &RunningSoftmax)| {
            // While a query has only low scores, a finite bias may still leave a key some weight.
            let low = if peak > -LARGE_SCORE { MASKING_BIAS } else { f32::NEG_INFINITY };
            self.mask.masks_all([tile.batch, tile.head, query], self.layout.rows, tile.keys.clone(), low)
        };
        self.copy.is_none() && tile.queries.clone().zip(running).rev().all(hides)
    }

    /// A query's row in the caller's copy of the scores, if that is of this stage.
    #[inline(always)]
    #[allow(clippy::mut_from_ref, reason = "the copy is shared among tasks")]
    fn copy_of(&self, stage: Stage, tile: &Tile, query: usize) -> Option<&mut [f32]> {
        let (_, copy) = self.copy.filter(|&(wanted, _)| wanted == stage)?;
        let start = ((tile.batch * self.layout.heads + tile.head) * self.layout.rows + query) * tile.keys.len();
        // SAFETY: as for the result.
        Some(unsafe { copy.part(start..start + tile.keys.len()) })
    }

    #[inline(always)]
    fn record_scores(&self, stage: Stage, tile: &Tile, query: usize, scores: &[f32], factor: f32) {
        if let Some(copy) = self.copy_of(stage, tile, query) {
            copy.iter_mut().zip(scores).for_each(|(copy, score)| *copy = score * factor);
        }
    }

    /// Turns the scores into unnormalised weights, and records for each query the factors that merge its result so far
    /// with this tile's. Each step runs over all rows, to hide latency.
    #[inline(always)]
    fn softmax<I: Isa>(
        &self,
        isa: I,
        tile: &Tile,
        scores: &mut [f32],
        running: &mut [RunningSoftmax],
        shares: &mut [[f32; 2]],
    ) {
        let len = tile.keys.len();
        let stride = scores.len() / running.len();
        let padded = len.next_multiple_of(PADDING);
        let unpadded = self.mask.length(tile.batch, tile.keys.end) - tile.keys.start;
        for (query, row) in tile.queries.clone().zip(scores.chunks_exact_mut(stride)) {
            self.record_scores(Stage::Scaled, tile, query, row, 1.0);
            if self.softcap > 0.0 {
                row[..len].iter_mut().for_each(|score| *score /= self.softcap);
                Activation::Tanh.apply(&mut row[..len]);
                row[..len].iter_mut().for_each(|score| *score *= self.softcap);
            }
            self.record_scores(Stage::Capped, tile, query, row, 1.0);
            let keys = self.mask.visible(tile.batch, query, self.layout.rows, tile.keys.clone());
            let start = keys.start - tile.keys.start;
            let end = keys.end - tile.keys.start;
            if let Some(keep) = self.mask.keep.filter(|_| start < end) {
                rows::select(&mut row[start..end], keep.row([tile.batch, tile.head, query], keys.clone()));
            }
            if let Some(bias) = self.mask.bias.filter(|_| start < end) {
                rows::add(isa, &mut row[start..end], bias.row([tile.batch, tile.head, query], keys));
            }
            rows::mask_out(&mut row[..start]);
            rows::mask_out(&mut row[end..len]);
            row[unpadded..padded].fill(f32::NEG_INFINITY);
            self.record_scores(Stage::Masked, tile, query, row, 1.0);
        }
        let mut peaks = [0.0; BAND];
        for ((row, &[floor, _]), peak) in scores.chunks_exact(stride).zip(&*running).zip(&mut peaks) {
            *peak = rows::peak(isa, &row[..padded], floor);
        }
        for (index, row) in scores.chunks_exact_mut(stride).enumerate() {
            let [old_peak, old_sum] = running[index];
            let peak = peaks[index];
            let kept = if old_sum == 0.0 || old_peak == peak { old_sum } else { old_sum * (old_peak - peak).exp() };
            let sum = kept + rows::exponentiate(isa, &mut row[..padded], peak);
            let inverse = if sum == 0.0 { 0.0 } else { sum.recip() };
            running[index] = [peak, sum];
            shares[index] = [kept * inverse, inverse];
            self.record_scores(Stage::Weights, tile, tile.queries.start + index, row, inverse);
        }
    }
}

/// The steps on a tile other than the packed matmuls.
enum Work<'a> {
    Dots { q: &'a [f32], k: &'a [f32], scores: &'a mut [f32] },
    Softmax { scores: &'a mut [f32], running: &'a mut [RunningSoftmax], shares: &'a mut [[f32; 2]] },
    Sums { scores: &'a [f32], v: &'a [f32], mixed: &'a mut [f32] },
    Merge { mixed: &'a [f32], shares: &'a [[f32; 2]] },
}

struct Step<'a>(&'a Attention<'a>, &'a Tile, Work<'a>);

impl SimdOp for Step<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self(all, tile, work) = self;
        let count = tile.queries.len();
        let len = tile.keys.len();
        let depth = all.k.layout.width;
        let width = all.layout.width;
        match work {
            Work::Dots { scores, .. } if depth == 0 => scores.fill(0.0),
            Work::Dots { q, k, scores } => {
                for (index, row) in scores.chunks_exact_mut(scores.len() / count).enumerate() {
                    let query = &q[index * all.q.layout.stride..][..depth];
                    gemv::dots(isa, query, k, all.k.layout.stride, all.scale, &mut row[..len]);
                }
            }
            Work::Softmax { scores, running, shares } => all.softmax(isa, tile, scores, running, shares),
            Work::Sums { scores, v, mixed } => {
                for (row, mixed) in scores.chunks_exact(scores.len() / count).zip(mixed.chunks_exact_mut(width.max(1)))
                {
                    gemv::weighted_sum(isa, &row[..len], v, all.v.layout.stride, mixed);
                }
            }
            Work::Merge { mixed, shares } => {
                let first = all.layout.start(tile.batch, tile.head, all.layout.heads, 0);
                for ((query, mixed), &[keep, take]) in
                    tile.queries.clone().zip(mixed.chunks_exact(width.max(1))).zip(shares)
                {
                    let result = all.result(first + query * all.layout.stride);
                    if tile.keys.start == 0 {
                        gemv::blend(isa, result, 0.0, mixed, take);
                    } else if keep == 0.0 {
                        // `blend` would drop a NaN that a masked value has left in the result.
                        result.iter_mut().zip(mixed).for_each(|(sum, mixed)| *sum = *sum * 0.0 + mixed * take);
                    } else {
                        gemv::blend(isa, result, keep, mixed, take);
                    }
                }
            }
        }
    }
}
