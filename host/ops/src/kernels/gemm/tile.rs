//! The matmul microkernel: tiles of the result, accumulated in registers.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, Simd, SimdOp};

use super::panels::Geometry;
use super::{Epilogue, RowStarts};
use crate::operators::activation::{Activation, relu};

/// The most rows in a tile.
pub(super) const TILE_ROWS: usize = 6;

/// One panel of the right operand, over one block of the depth.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    pub a: *const f32,
    pub starts: RowStarts<'a>,
    pub segments: &'a [usize],
    pub run: usize,
    pub b: *const f32,
    /// Whether each element of both operands is a pair of bfloat16.
    pub is_bf16: bool,
    /// The block that comes next, which is prefetched.
    pub next: *const f32,
    pub columns: usize,
    /// The panel's first column in row 0 of the result. The epilogue's slices start at that column too.
    pub out: *mut f32,
    pub stride: usize,
    /// Whether the result already holds the sum over earlier blocks.
    pub accumulate: bool,
    pub epilogue: Epilogue<'a>,
}

impl Block<'_> {
    /// Computes these rows, in tiles of nearly equal height.
    ///
    /// # Safety
    /// The pointers must be valid for these rows, and nothing else may touch that part of the result.
    pub unsafe fn run(&self, rows: Range<usize>) {
        let count = rows.len().div_ceil(TILE_ROWS);
        let height = rows.len() / count;
        let taller = rows.len() % count;
        let lanes = Geometry::get().lanes;
        let vectors = self.columns.div_ceil(lanes);
        // The tiles share the prefetching, at no more than a cache line per step.
        let mut row = rows.start;
        let mut next = self.next;
        let mut step = (vectors * lanes).div_ceil(count).min(16);
        if count == 1 {
            // A single tile is memory-bound, and is faster if it prefetches a page ahead in its own block.
            next = self.b.wrapping_add(1024);
            step = vectors * lanes;
        }
        for (height, count) in [(height + 1, taller), (height, count - taller)] {
            macro_rules! heights {
                ($vectors:literal: $($height:literal)*) => {
                    match height {
                        $($height => Tiles::<$height, $vectors> { block: self, row, count, next, step }.run(),)*
                        _ => unreachable!("no tile is higher than TILE_ROWS"),
                    }
                };
            }
            if count > 0 {
                next = match vectors {
                    1 => heights!(1: 1 2 3 4 5 6),
                    2 => heights!(2: 1 2 3 4 5 6),
                    3 => heights!(3: 1 2 3 4 5 6),
                    _ => heights!(4: 1 2 3 4 5 6),
                };
                row += height * count;
            }
        }
    }
}

/// `count` tiles of `ROWS` rows and `VECTORS` vectors, from `row` down. Made by [`Block::run`] alone.
pub(super) struct Tiles<'a, const ROWS: usize, const VECTORS: usize> {
    block: &'a Block<'a>,
    row: usize,
    count: usize,
    next: *const f32,
    step: usize,
}

impl<const ROWS: usize, const VECTORS: usize> SimdOp for Tiles<'_, ROWS, VECTORS> {
    /// The next address to prefetch.
    type Output = *const f32;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> *const f32 {
        // The condition is constant, so tiles that are too wide for an instruction set are not compiled for it.
        if const { VECTORS <= Geometry::vectors(size_of::<I::F32>() / size_of::<f32>()) } {
            self.sum(
                isa,
                #[inline(always)]
                |x, weights, sum| isa.f32().mul_add(x, weights, sum),
            )
        } else {
            unreachable!("no tile is wider than a panel")
        }
    }
}

impl<const ROWS: usize, const VECTORS: usize> Tiles<'_, ROWS, VECTORS> {
    fn run(self) -> *const f32 {
        match self.block.is_bf16 {
            // SAFETY: operands are bfloat16 only on a CPU that has these instructions.
            #[cfg(target_arch = "x86_64")]
            true => unsafe { super::bf16::x86::multiply(self) },
            _ => self.dispatch(),
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
    pub fn sum<I: Isa>(self, isa: I, mul_add: impl Fn(I::F32, I::F32, I::F32) -> I::F32) -> *const f32 {
        let Self { block, row, count, mut next, step } = self;
        let ops = isa.f32();
        let lanes = ops.len();
        assert!(VECTORS <= Geometry::vectors(lanes));
        let mask = ops.first_n_mask(block.columns - (VECTORS - 1) * lanes);
        for row in (0..count).map(|tile| row + tile * ROWS) {
            let mut starts = [block.a; ROWS];
            for r in 0..ROWS {
                starts[r] = block.a.wrapping_add(block.starts.of(row + r));
                // Rows shorter than a vector are contiguous, which the hardware prefetcher handles.
                for v in (0..VECTORS).filter(|_| VECTORS > 1 || block.stride >= lanes) {
                    let at = (row + r) * block.stride + v * lanes;
                    ops.prefetch(block.out.wrapping_add(at));
                    if let Some(residual) = block.epilogue.residual {
                        ops.prefetch(residual.as_ptr().wrapping_add(at));
                    }
                }
            }
            let mut sums = [[ops.zero(); VECTORS]; ROWS];
            let mut b = block.b;
            for &segment in block.segments {
                for k in segment..segment + block.run {
                    let mut weights = [ops.zero(); VECTORS];
                    for v in 0..VECTORS {
                        // SAFETY: the panel has a row of whole vectors for each step of the depth.
                        weights[v] = unsafe { ops.load_ptr(b.add(v * lanes)) };
                    }
                    ops.prefetch(next);
                    b = b.wrapping_add(VECTORS * lanes);
                    next = next.wrapping_add(step);
                    for r in 0..ROWS {
                        // SAFETY: every run of every row lies in the left operand.
                        let x = ops.splat(unsafe { *starts[r].add(k) });
                        for v in 0..VECTORS {
                            sums[r][v] = mul_add(x, weights[v], sums[r][v]);
                        }
                    }
                }
            }
            // SAFETY: the tile lies in the result, and is this thread's.
            unsafe {
                if block.columns == VECTORS * lanes {
                    store::<_, ROWS, VECTORS, false>(ops, block, row, sums, mask);
                } else {
                    store::<_, ROWS, VECTORS, true>(ops, block, row, sums, mask);
                }
            }
        }
        next
    }
}

/// Applies the epilogue to a tile and stores it. With `MASKED`, each row's last vector is only partly used.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
unsafe fn store<O: NumOps<f32>, const ROWS: usize, const VECTORS: usize, const MASKED: bool>(
    ops: O,
    block: &Block<'_>,
    row: usize,
    mut sums: [[O::Simd; VECTORS]; ROWS],
    mask: <O::Simd as Simd>::Mask,
) {
    let Block { out, stride, columns, epilogue, .. } = *block;
    let lanes = ops.len();
    macro_rules! each {
        (|$sum:ident, $r:ident, $v:ident| $body:expr) => {
            for $r in 0..ROWS {
                for $v in 0..VECTORS {
                    let $sum = &mut sums[$r][$v];
                    $body;
                }
            }
        };
    }
    macro_rules! add {
        ($source:expr, $stride:expr) => {
            each!(|sum, r, v| {
                let at = $source.wrapping_add((row + r) * $stride + v * lanes);
                let masked = MASKED && v == VECTORS - 1;
                // SAFETY: the source has the tile's rows and columns, and the mask keeps to them.
                let term = unsafe { if masked { ops.load_ptr_mask(at, mask) } else { ops.load_ptr(at) } };
                *sum = ops.add(*sum, term);
            })
        };
    }
    if block.accumulate {
        add!(out, stride);
    }
    if let Some(bias) = epilogue.bias {
        add!(bias.as_ptr(), 0);
    }
    if let Some(residual) = epilogue.residual {
        add!(residual.as_ptr(), stride);
    }
    if let Activation::Relu(bound) = epilogue.activation {
        each!(|sum, r, v| *sum = relu(ops, *sum, bound));
    }
    each!(|sum, r, v| {
        let at = out.wrapping_add((row + r) * stride + v * lanes);
        // SAFETY: as for the loads above.
        unsafe { if MASKED && v == VECTORS - 1 { ops.store_ptr_mask(*sum, at, mask) } else { ops.store_ptr(*sum, at) } }
    });
    if epilogue.activation.is_transcendental() {
        for row in row..row + ROWS {
            // SAFETY: these are the elements that were just stored.
            epilogue.activation.apply(unsafe { std::slice::from_raw_parts_mut(out.add(row * stride), columns) });
        }
    }
}
