//! `softmax(scale · q·kᵀ + mask) · v` for each head, a block of keys and a band of queries at a time. The scores never
//! leave the cache, and a block that a band cannot see is skipped.

use std::ops::Range;

use rten_simd::{Isa, SimdOp};

use super::heads::{Heads, Layout};
use super::mask::Mask;
use super::rows::{self, PADDING};
use crate::activation::Activation;
use crate::gemm::{Matrix, Precision, Product, Rows, share, thin};
use crate::memory::scratch;
use crate::threads::Shared;
use crate::{Result, Serial, Threads};

/// The most queries in a band.
const BAND: usize = 48;
/// The most keys in a block, and in one that may be skipped.
const BLOCK: [usize; 2] = [512, 320];
/// For up to this many queries, packing the keys and values takes longer than it saves.
const FEW_QUERIES: usize = 3;

/// What a query gives when its softmax is undefined.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Undefined {
    /// NaN, as the formula does.
    Nan,
    /// Zeros if all its keys are hidden.
    ZeroIfHidden,
    /// Zeros, also if a score is NaN.
    Zero,
}

/// The scores that a caller can have a copy of.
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
    pub out: Shared<'a, f32>,
    /// By batch, head, query and key.
    pub copy: Option<(Stage, Shared<'a, f32>)>,
}

/// A query's largest score so far, and the sum of each `exp(score - largest)`, which is zero until a key is visible.
type Running = [f32; 2];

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
        let (keys, pairs, count) = (self.k.layout.rows, batches * heads, threads.count());
        // Each part packs all keys again, so heads are cut up only where whole ones would not share out well.
        let parts = if pairs % count == 0 || pairs > 4 * count { 1 } else { count.min(queries.div_ceil(BAND)).max(1) };
        let cost = queries.div_ceil(parts).max(8) * keys.max(1) * (self.k.layout.width + width + 32) / 8;
        threads.ranges(pairs * parts, cost, |mut tasks| {
            tasks.try_for_each(|task| {
                let (pair, queries) = (task / parts, share(queries, parts, task % parts));
                self.attend(&Tile { batch: pair / heads, head: pair % heads, queries, keys: 0..keys })
            })
        })
    }

    fn attend(&self, all: &Tile) -> Result<()> {
        let (count, keys, depth, width) = (all.queries.len(), all.keys.end, self.k.layout.width, self.layout.width);
        let most = if self.copy.is_some() { keys.max(1) } else { BLOCK[usize::from(self.mask.is_uneven())] };
        let (block, bands) =
            (keys.div_ceil(keys.div_ceil(most).max(1)).next_multiple_of(64).max(64), count.div_ceil(BAND));
        let mut space = scratch::<f32>(&[count.min(BAND) * (block + PADDING + width) + 2 * count])?;
        let (scores, rest) = space.split_at_mut(count.min(BAND) * (block + PADDING));
        let (mixed, running) = rest.split_at_mut(count.min(BAND) * width);
        let running: &mut [Running] = running.as_chunks_mut().0;
        running.fill([f32::NEG_INFINITY, 0.0]);

        for keys in (0..keys).step_by(block).map(|first| first..keys.min(first + block)) {
            let (k, v) = (self.rows_of(self.k, all, keys.start), self.rows_of(self.v, all, keys.start));
            // An odd number of cache lines keeps the rows of a band in different sets of the cache.
            let (len, stride, mut packed) = (keys.len(), (keys.len().div_ceil(PADDING) | 1) * PADDING, None);
            for band in (0..bands).map(|band| share(count, bands, band)) {
                let queries = all.queries.start + band.start..all.queries.start + band.end;
                crate::progress(queries.len() * len);
                let (tile, running) = (&Tile { queries, keys: keys.clone(), ..*all }, &mut running[band]);
                if self.is_hidden(tile, running) {
                    continue;
                }
                if count > FEW_QUERIES && depth > 0 && packed.is_none() {
                    let k = Matrix::new(bytemuck::cast_slice(k), depth, len, true).strided(self.k.layout.stride);
                    let v = Matrix::new(bytemuck::cast_slice(v), len, width, false).strided(self.v.layout.stride);
                    // Softmax magnifies the rounding of scores, and a few keys take little time anyway.
                    let k = if all.keys.len() > 256 { k.rounded(self.precision) } else { k };
                    packed = Some((k.scaled(self.scale).pack()?, v.rounded(self.precision).pack()?));
                }
                let (rows, q) = (running.len(), self.rows_of(self.q, tile, tile.queries.start));
                let (scores, shares) = (&mut scores[..rows * stride], &mut [[0.0; 2]; BAND]);
                match &packed {
                    Some((k, _)) => {
                        let q = Rows::strided(q, rows, depth, self.q.layout.stride);
                        Product { stride, ..Product::new(q, k.get()) }.run(scores, &Serial);
                    }
                    None => Step(self, tile, Work::Dots { q, k, scores }).dispatch(),
                }
                Step(self, tile, Work::Softmax { scores, running, shares }).dispatch();
                match &packed {
                    Some((_, v)) => Product::new(Rows::strided(scores, rows, len, stride), v.get()).run(mixed, &Serial),
                    None => Step(self, tile, Work::Sums { scores, v, mixed }).dispatch(),
                }
                Step(self, tile, Work::Merge { mixed, shares }).dispatch();
            }
        }
        for (query, &[_, sum]) in all.queries.clone().zip(&*running) {
            if sum == 0.0 || sum.is_nan() && self.undefined == Undefined::Zero {
                let start = self.layout.start(all.batch, all.head, self.layout.heads, query);
                self.result(start).fill(if self.undefined == Undefined::Nan && keys > 0 { f32::NAN } else { 0.0 });
            }
        }
        Ok(())
    }

    fn rows_of<'b>(&self, operand: Heads<'b>, tile: &Tile, first: usize) -> &'b [f32] {
        operand.data.get(operand.layout.start(tile.batch, tile.head, self.layout.heads, first)..).unwrap_or_default()
    }

    #[inline(always)]
    #[allow(clippy::mut_from_ref, reason = "the result is shared among tasks")]
    fn result(&self, start: usize) -> &mut [f32] {
        // SAFETY: a query of a head belongs to one task, which takes its row for one step at a time.
        unsafe { self.out.part(start..start + self.layout.width) }
    }

    /// Whether every weight in the tile is zero: by position, or by a bias that no score could make up for.
    fn is_hidden(&self, tile: &Tile, running: &[Running]) -> bool {
        let hides = |(query, &[peak, _]): (usize, &Running)| {
            let keys = self.mask.visible(tile.batch, query, self.layout.rows, tile.keys.clone());
            let is_low = |row: &[f32]| row[0] < -1e30 && row.iter().fold(true, |all, &bias| all & (bias < -1e30));
            keys.is_empty()
                || peak > -1e20
                    && self.mask.bias.is_some_and(|bias| is_low(bias.row([tile.batch, tile.head, query], keys)))
        };
        self.copy.is_none() && tile.queries.clone().zip(running).rev().all(hides)
    }

    #[inline(always)]
    fn show(&self, stage: Stage, tile: &Tile, query: usize, scores: &[f32], factor: f32) {
        if let Some((_, copy)) = self.copy.filter(|&(wanted, _)| wanted == stage) {
            let start = ((tile.batch * self.layout.heads + tile.head) * self.layout.rows + query) * tile.keys.len();
            // SAFETY: as for the result.
            let copy = unsafe { copy.part(start..start + tile.keys.len()) };
            copy.iter_mut().zip(scores).for_each(|(copy, score)| *copy = score * factor);
        }
    }

    /// Turns the scores into weights that are not yet divided by their sum. Gives each query the factors of its
    /// result so far and of this tile's. Each step is taken for all rows, so that their chains of latency overlap.
    #[inline(always)]
    fn softmax<I: Isa>(
        &self,
        isa: I,
        tile: &Tile,
        scores: &mut [f32],
        running: &mut [Running],
        shares: &mut [[f32; 2]],
    ) {
        let (len, stride) = (tile.keys.len(), scores.len() / running.len());
        let padded = len.next_multiple_of(PADDING);
        for (query, row) in tile.queries.clone().zip(scores.chunks_exact_mut(stride)) {
            self.show(Stage::Scaled, tile, query, row, 1.0);
            if self.softcap > 0.0 {
                row[..len].iter_mut().for_each(|score| *score /= self.softcap);
                Activation::Tanh.apply(&mut row[..len]);
                row[..len].iter_mut().for_each(|score| *score *= self.softcap);
            }
            self.show(Stage::Capped, tile, query, row, 1.0);
            let keys = self.mask.visible(tile.batch, query, self.layout.rows, tile.keys.clone());
            let (start, end) = (keys.start - tile.keys.start, keys.end - tile.keys.start);
            if let Some(bias) = self.mask.bias.filter(|_| start < end) {
                rows::add(isa, &mut row[start..end], bias.row([tile.batch, tile.head, query], keys));
            }
            row[..start].fill(f32::NEG_INFINITY);
            row[end..padded].fill(f32::NEG_INFINITY);
            self.show(Stage::Masked, tile, query, row, 1.0);
        }
        let mut peaks = [0.0; BAND];
        for ((row, &[floor, _]), peak) in scores.chunks_exact(stride).zip(&*running).zip(&mut peaks) {
            *peak = rows::peak(isa, &row[..padded], floor);
        }
        for (index, row) in scores.chunks_exact_mut(stride).enumerate() {
            let ([old_peak, old_sum], peak) = (running[index], peaks[index]);
            let kept = if old_sum == 0.0 || old_peak == peak { old_sum } else { old_sum * (old_peak - peak).exp() };
            let sum = kept + rows::exponentiate(isa, &mut row[..padded], peak);
            let inverse = if sum == 0.0 { 0.0 } else { sum.recip() };
            // With nothing kept, the result still holds leftovers, which not even a NaN may take in.
            (running[index], shares[index]) = ([peak, sum], [if kept == 0.0 { 0.0 } else { kept * inverse }, inverse]);
            self.show(Stage::Weights, tile, tile.queries.start + index, row, inverse);
        }
    }
}

/// What is done to a tile besides the packed products.
enum Work<'a> {
    Dots { q: &'a [f32], k: &'a [f32], scores: &'a mut [f32] },
    Softmax { scores: &'a mut [f32], running: &'a mut [Running], shares: &'a mut [[f32; 2]] },
    Sums { scores: &'a [f32], v: &'a [f32], mixed: &'a mut [f32] },
    Merge { mixed: &'a [f32], shares: &'a [[f32; 2]] },
}

struct Step<'a>(&'a Attention<'a>, &'a Tile, Work<'a>);

impl SimdOp for Step<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self(all, tile, work) = self;
        let (count, len, depth, width) = (tile.queries.len(), tile.keys.len(), all.k.layout.width, all.layout.width);
        match work {
            Work::Dots { scores, .. } if depth == 0 => scores.fill(0.0),
            Work::Dots { q, k, scores } => {
                for (index, row) in scores.chunks_exact_mut(scores.len() / count).enumerate() {
                    let query = &q[index * all.q.layout.stride..][..depth];
                    thin::dots(isa, query, k, all.k.layout.stride, all.scale, &mut row[..len]);
                }
            }
            Work::Softmax { scores, running, shares } => all.softmax(isa, tile, scores, running, shares),
            Work::Sums { scores, v, mixed } => {
                for (row, mixed) in scores.chunks_exact(scores.len() / count).zip(mixed.chunks_exact_mut(width.max(1)))
                {
                    thin::weighted_sum(isa, &row[..len], v, all.v.layout.stride, mixed);
                }
            }
            Work::Merge { mixed, shares } => {
                let first = all.layout.start(tile.batch, tile.head, all.layout.heads, 0);
                for ((query, mixed), &[keep, take]) in
                    tile.queries.clone().zip(mixed.chunks_exact(width.max(1))).zip(shares)
                {
                    thin::blend(isa, all.result(first + query * all.layout.stride), keep, mixed, take);
                }
            }
        }
    }
}
