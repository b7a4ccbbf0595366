//! Winograd's method for 3×3 convolutions with stride 1, after Lavin and Gray, "Fast Algorithms for
//! Convolutional Neural Networks" (2016).
//!
//! A patch of `SIDE`² pixels is transformed so that a tile of (`SIDE` − 2)² results needs one multiplication per point,
//! channel and filter: a quarter of the direct count with 6, and four ninths with 4. Transformed weights are larger, so
//! the method is faster only while they can be read as fast as they are used.

mod transform;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rten_simd::SimdOp;

use self::transform::{Patch, Tile, Weights};
use super::window::Axis;
use crate::framework::memory::scratch;
use crate::framework::threads::SharedSlice;
use crate::kernels::gemm::{Epilogue, Matrix, PackedWeights, batched_matmul, split_evenly};
use crate::{Precision, Result, Slab, Threads, View};

/// Channels and filters must come in whole vectors of the widest kind.
const MULTIPLE: usize = 16;

/// Transformed weights: for each point of a patch, a matrix of `[channels, filters]`.
pub(super) struct Winograd {
    side: usize,
    weights: PackedWeights,
}

/// The patch size that is fastest for a result of this size, or `None` if direct convolution is faster.
pub(super) fn best_side(channels: usize, filters: usize, [height, width]: [usize; 2]) -> Option<usize> {
    if !channels.is_multiple_of(MULTIPLE) || !filters.is_multiple_of(MULTIPLE) {
        return None;
    }
    // In multiply-adds per channel and filter. Reading a weight from memory takes as long as about 16,
    // and transforming one element of a point as long as about 8.
    let products = |points: usize, tiles: usize| points as f64 * tiles.max(16) as f64;
    let cost = |side: usize| {
        let tiles = height.div_ceil(side - 2).saturating_mul(width.div_ceil(side - 2));
        let transforms = (side * side) as f64 * tiles as f64 * 8.0 * (1.0 / channels as f64 + 1.0 / filters as f64);
        products(side * side, tiles) + transforms
    };
    let side = if cost(6) <= cost(4) { 6 } else { 4 };
    (cost(side) < 0.8 * products(9, height.saturating_mul(width))).then_some(side)
}

impl Winograd {
    pub fn new(weights: Matrix<'_>, side: usize, slab: &Slab) -> Result<Self> {
        // The larger transform magnifies rounding errors too much for bfloat16, and saves as much time in float32.
        let weights = weights.rounded(if side == 4 { slab.precision } else { Precision::F32 });
        let weights = weights.pack_expanded_weights((9, side * side), slab, |taps, points| match side {
            6 => Weights::<6>(taps, points).dispatch(),
            _ => Weights::<4>(taps, points).dispatch(),
        })?;
        Ok(Self { side, weights })
    }

    pub fn convolve(
        &self,
        x: View<'_>,
        axes: &[Axis],
        epilogue: Epilogue<'_>,
        out: &mut [f32],
        threads: &dyn Threads,
    ) -> Result<()> {
        let axes = [axes[0], axes[1]];
        let convolve = |x: View<'_>, out: &mut [f32]| match self.side {
            6 => self.convolve_with::<6>(x, axes, epilogue, out, threads),
            _ => self.convolve_with::<4>(x, axes, epilogue, out, threads),
        };
        if convolve(x, out)? {
            return Ok(());
        }
        // A NaN or an infinity has spread over its tile. Results whose windows are all finite are computed again,
        // with zeros in place of such values.
        let mut cleaned = scratch::<f32>(x.shape)?;
        let mut results = scratch::<f32>(&[out.len()])?;
        let values = x.values::<f32>()?;
        cleaned.iter_mut().zip(values).for_each(|(to, &x)| *to = if x.is_finite() { x } else { 0.0 });
        convolve(View::new(x.shape, &cleaned), &mut results)?;
        let finite = Vec::from_iter(values.chunks_exact(x.shape[3]).map(|pixel| pixel.iter().all(|x| x.is_finite())));
        let [down, across] = axes;
        let filters = self.weights.get().columns;
        for (index, (out, result)) in out.chunks_exact_mut(filters).zip(results.chunks_exact(filters)).enumerate() {
            let line = index / across.output;
            let column = index % across.output;
            let image = line / down.output;
            let row = line % down.output;
            let mut starts = down.taps(row).map(|tap| (image * down.input + down.source(row, tap)) * across.input);
            if starts.all(|start| across.taps(column).all(|tap| finite[start + across.source(column, tap)])) {
                out.copy_from_slice(result);
            }
        }
        Ok(())
    }

    /// Returns whether the input was all finite.
    fn convolve_with<const SIDE: usize>(
        &self,
        x: View<'_>,
        axes: [Axis; 2],
        epilogue: Epilogue<'_>,
        out: &mut [f32],
        threads: &dyn Threads,
    ) -> Result<bool> {
        let weights = self.weights.get();
        let points = SIDE * SIDE;
        let channels = x.shape[3];
        let grid = Grid { tiles: axes.map(|axis| axis.output.div_ceil(SIDE - 2)), step: SIDE - 2 };
        let tiles = x.shape[0] * grid.tiles[0] * grid.tiles[1];
        let panels = weights.panels();
        let x = x.values()?;
        let out = SharedSlice::new(out);
        if tiles == 0 {
            return Ok(true);
        }
        // A block's patches stay in cache while all weights are read, so larger weights need larger blocks.
        let block = if weights.columns * channels <= 64 * 64 { 24 } else { 60 };
        let parts = if tiles >= block * threads.count() { 1 } else { threads.count().min(panels) };
        let blocks = tiles.div_ceil(block).next_multiple_of(threads.count() / parts).min(tiles);
        let is_finite = AtomicBool::new(true);
        threads.ranges(
            blocks * parts,
            tiles / blocks * points * channels * (weights.columns / parts) / 8,
            |tasks| {
                // The extra vector keeps the points of a patch out of each other's cache sets.
                let step = |width: usize| tiles.div_ceil(blocks) * width + MULTIPLE;
                let patch_step = step(channels);
                let sum_step = step(weights.panel(0).len());
                let mut patches = scratch(&[points, patch_step])?;
                let mut sums = scratch(&[points, sum_step])?;
                for task in tasks {
                    let block = split_evenly(tiles, blocks, task / parts);
                    for (index, tile) in block.clone().enumerate() {
                        let to = &mut patches[index * channels..];
                        let patch = Patch::<SIDE> { x, place: grid.place(tile), axes, channels, to, step: patch_step };
                        if !patch.dispatch() {
                            is_finite.store(false, Relaxed);
                        }
                    }
                    for panel in split_evenly(panels, parts, task % parts) {
                        let columns = weights.panel(panel);
                        batched_matmul(
                            (&patches, patch_step),
                            block.len(),
                            channels,
                            weights,
                            panel,
                            (&mut sums, sum_step),
                        );
                        for (index, tile) in block.clone().enumerate() {
                            let sums = &sums[index * columns.len()..];
                            let place = grid.place(tile);
                            let columns = columns.clone();
                            let filters = weights.columns;
                            Tile::<SIDE> { sums, step: sum_step, place, axes, columns, filters, epilogue, out }
                                .dispatch();
                        }
                    }
                }
                Ok(())
            },
        )?;
        Ok(is_finite.into_inner())
    }
}

struct Grid {
    tiles: [usize; 2],
    step: usize,
}

impl Grid {
    /// A tile's image, and the row and column of its first result.
    fn place(&self, tile: usize) -> [usize; 3] {
        let line = tile / self.tiles[1];
        [line / self.tiles[0], line % self.tiles[0] * self.step, tile % self.tiles[1] * self.step]
    }
}
