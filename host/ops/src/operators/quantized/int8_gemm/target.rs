//! The epilogue of an int8 matmul: its sums are stored as integers, as floats, or requantised.

use std::ops::Range;

use rten_simd::Isa;
use rten_simd::ops::{BitOps, FloatOps, NumOps, ToFloat};

use super::{PANEL, STRIP, TILE_ROWS, of_row};
use crate::framework::threads::SharedSlice;
use crate::kernels::gemm::Epilogue;
use crate::operators::activation::Activation;

#[repr(align(64))]
pub(super) struct Aligned(pub [i32; TILE_ROWS * PANEL]);

/// The sums for a few rows of one panel.
pub(super) struct Tile {
    pub values: Aligned,
    pub rows: Range<usize>,
    pub first: usize,
    pub columns: usize,
    /// From one row of `values` to the next: whole strips, and no more than a panel.
    pub pitch: usize,
}

impl Tile {
    #[inline(always)]
    pub fn new(first: usize, columns: usize) -> Self {
        Self { values: Aligned([0; _]), rows: 0..0, first, columns, pitch: columns.next_multiple_of(STRIP) }
    }
}

/// The real value of a sum is the sum times the scales of its row and its column.
#[derive(Clone, Copy)]
pub(crate) struct Scales<'a> {
    /// One for all rows, or one for each.
    pub rows: &'a [f32],
    pub columns: &'a [f32],
}

#[derive(Clone, Copy)]
pub(crate) enum Finish<'a> {
    Integers,
    Floats(Scales<'a>, Epilogue<'a>),
    /// Bytes between `bounds`. The bias is added to the sums.
    Levels {
        scales: Scales<'a>,
        bias: Option<&'a [i32]>,
        scale: f32,
        zero: f32,
        bounds: [f32; 2],
    },
}

/// The destination of a matmul. Those that run at the same time must not overlap.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    out: SharedSlice<'a, u8>,
    finish: Finish<'a>,
    /// The elements in a row of the whole result.
    stride: usize,
    /// The matmul's first element in the result, and its first row and column in the scales and the bias.
    start: usize,
    origin: [usize; 2],
}

impl<'a> Target<'a> {
    pub fn new(out: &'a mut [u8], stride: usize, finish: Finish<'a>) -> Self {
        Self { out: SharedSlice::new(out), finish, stride, start: 0, origin: [0, 0] }
    }

    /// The target of one of several matmuls: from element `start` on, with the scales from `[row, column]` on.
    ///
    /// # Safety
    /// No two matmuls may write the same elements at once.
    pub unsafe fn part(self, start: usize, origin: [usize; 2]) -> Self {
        Self { start, origin, ..self }
    }

    #[inline(always)]
    fn place(&self, row: usize, tile: &Tile) -> usize {
        self.start + row * self.stride + tile.first
    }

    /// Prefetches what [`store`](Self::store) will touch.
    #[inline(always)]
    pub(super) fn prefetch(&self, isa: impl Isa, tile: &Tile) {
        let Finish::Floats(_, epilogue) = &self.finish else { return };
        for row in tile.rows.clone() {
            for at in (0..PANEL).step_by(STRIP).map(|column| self.place(row, tile) + column) {
                isa.f32().prefetch(self.out.pointer(0..0).cast::<f32>().wrapping_add(at));
                if let Some(residual) = epilogue.residual {
                    isa.f32().prefetch(residual.as_ptr().wrapping_add(at));
                }
            }
        }
    }

    /// # Safety
    /// Nothing else may touch the tile's part of the result.
    #[inline(always)]
    pub(super) unsafe fn store(&self, isa: impl Isa, tile: &mut Tile) {
        // With a constant width, the loops unroll and lose their checks.
        // SAFETY: the caller upholds the same contract.
        unsafe {
            if tile.columns == PANEL { self.finish(isa, tile, PANEL) } else { self.finish(isa, tile, tile.columns) }
        }
    }

    #[inline(always)]
    unsafe fn finish(&self, isa: impl Isa, tile: &mut Tile, columns: usize) {
        let ints = isa.i32();
        let ops = isa.f32();
        let pitch = columns.next_multiple_of(STRIP);
        let first = self.origin[1] + tile.first;
        let rows = tile.rows.clone();
        let corner = self.place(tile.rows.start, tile);
        let values = &mut tile.values.0[..rows.len() * pitch];
        // SAFETY: this is a row of the tile.
        let out = |r: usize, width: usize| unsafe {
            let at = corner + r * self.stride;
            self.out.part(at * width..(at + columns) * width)
        };
        match self.finish {
            Finish::Integers => {}
            Finish::Floats(scales, Epilogue { bias, residual, activation, .. }) => {
                let column_scales = &scales.columns[first..][..columns];
                let bias = bias.map(|b| &b[first..][..columns]);
                for (r, values) in values.chunks_exact_mut(pitch).enumerate() {
                    let scale = ops.splat(of_row(scales.rows, self.origin[0] + rows.start + r));
                    let residual = residual.map(|all| &all[corner + r * self.stride..][..columns]);
                    for at in (0..columns).step_by(ops.len()) {
                        let scale = ops.mul(scale, load(ops, &column_scales[at..]));
                        let mut y = ops.mul(ints.to_float(ints.load(&values[at..])), scale);
                        if let Some(bias) = bias {
                            y = ops.add(y, load(ops, &bias[at..]));
                        }
                        if let Some(residual) = residual {
                            y = ops.add(y, load(ops, &residual[at..]));
                        }
                        ops.store(y, bytemuck::cast_slice_mut(&mut values[at..]));
                    }
                }
                if activation != Activation::None {
                    activation.apply(bytemuck::cast_slice_mut(values));
                }
            }
            Finish::Levels { scales, bias, scale, zero, bounds } => {
                let column_scales = &scales.columns[first..][..columns];
                let bias = bias.map(|b| &b[first..][..columns]);
                let mut factors = [0.0; PANEL];
                for (r, values) in values.chunks_exact_mut(pitch).enumerate() {
                    let row_scale = ops.splat(of_row(scales.rows, self.origin[0] + rows.start + r));
                    for at in (0..columns).step_by(ops.len()) {
                        if r == 0 || scales.rows.len() > 1 {
                            let product = ops.mul(row_scale, load(ops, &column_scales[at..]));
                            ops.store(ops.div(product, ops.splat(scale)), &mut factors[at..]);
                        }
                        let factor = ops.load(&factors[at..]);
                        let mut sum = ints.load(&values[at..]);
                        if let Some(bias) = bias {
                            sum = ints.add(sum, load(ints, &bias[at..]));
                        }
                        let level = ops.add(ops.round_ties_even(ops.mul(ints.to_float(sum), factor)), ops.splat(zero));
                        let level = ops.clamp(level, ops.splat(bounds[0]), ops.splat(bounds[1]));
                        ints.store(ops.to_int_trunc(level), &mut values[at..]);
                    }
                    out(r, 1).iter_mut().zip(&*values).for_each(|(out, &level)| *out = level as u8);
                }
                return;
            }
        }
        for (r, values) in values.chunks_exact(pitch).enumerate() {
            out(r, 4).copy_from_slice(bytemuck::cast_slice(&values[..columns]));
        }
    }
}

/// A vector from the start of `values`, which may be too short for one.
#[inline(always)]
fn load<T: rten_simd::Elem, O: BitOps<T>>(ops: O, values: &[T]) -> O::Simd {
    if values.len() >= ops.len() { ops.load(values) } else { ops.load_pad(values).0 }
}
