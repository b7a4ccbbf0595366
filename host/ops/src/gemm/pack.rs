//! The right operand of a product, in panels a few vectors wide whose rows follow one another.

use std::ops::Range;
use std::sync::LazyLock;

use bytes::Bytes;
use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use crate::memory::{Scratch, scratch};
use crate::movement::transpose_band;
use crate::{Result, Slab};

/// The sizes that suit this CPU, in elements.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub lanes: usize,
    pub panel: usize,
}

impl Geometry {
    /// A tile takes 24 of 32 vector registers, or 12 of 16.
    pub const fn vectors(lanes: usize) -> usize {
        if lanes == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
    }

    pub fn get() -> Self {
        struct Lanes;
        impl SimdOp for Lanes {
            type Output = usize;
            fn eval<I: Isa>(self, isa: I) -> usize {
                isa.f32().len()
            }
        }
        static LANES: LazyLock<usize> = LazyLock::new(|| Lanes.dispatch());
        Self { lanes: *LANES, panel: *LANES * Self::vectors(*LANES) }
    }
}

/// A matrix to be packed. Its elements are read as bytes, since weights in a mapped file may be unaligned.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    data: &'a [[u8; 4]],
    depth: usize,
    columns: usize,
    /// How far apart the rows lie, or the columns if the matrix is stored transposed.
    stride: usize,
    transposed: bool,
    taps: usize,
    scale: f32,
}

impl<'a> Matrix<'a> {
    /// A dense matrix, stored as `[columns, depth]` if `transposed`.
    pub fn new(bytes: &'a [u8], depth: usize, columns: usize, transposed: bool) -> Self {
        let stride = if transposed { depth } else { columns };
        Self { data: bytes.as_chunks().0, depth, columns, stride, transposed, taps: 1, scale: 1.0 }
    }

    pub fn strided(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// For a transposed matrix whose depth is stored as `[channels, taps]`: packs it as `[taps, channels]`.
    pub fn taps_first(self, taps: usize) -> Self {
        Self { taps, ..self }
    }

    pub fn scaled(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// Packs into scratch space, for an operand that changes from run to run.
    pub fn pack(self) -> Result<PackedScratch> {
        let mut data = scratch(&[self.depth, padded(self.columns)])?;
        Pack(self, &mut data).dispatch();
        Ok(PackedScratch { data, depth: self.depth, columns: self.columns })
    }

    /// Packs into memory of its own.
    pub fn keep(self, slab: &Slab) -> Result<PackedWeights> {
        let mut data = slab.take(self.depth * padded(self.columns) * size_of::<f32>())?;
        Pack(self, bytemuck::cast_slice_mut(&mut data)).dispatch();
        Ok(PackedWeights { data: data.freeze(), depth: self.depth, columns: self.columns })
    }
}

/// The last panel is filled up with zeros to whole vectors.
fn padded(columns: usize) -> usize {
    let spare = Geometry::get().lanes - 1;
    (columns + spare) & !spare
}

struct Pack<'a>(Matrix<'a>, &'a mut [f32]);

/// Rows that are packed together, so that what is read and written stays in the nearest cache.
const BAND: usize = 16;
/// The most columns in a panel.
const WIDEST: usize = 64;

impl SimdOp for Pack<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (Self(Matrix { data, depth, columns, stride, transposed, taps, scale }, out), ops) = (self, isa.f32());
        let (lanes, panel) = (ops.len(), ops.len() * Geometry::vectors(ops.len()));
        let (bands, panels) = (depth.div_ceil(BAND), columns.div_ceil(panel));
        let (mut turned, channels) = ([[0; 4]; BAND * WIDEST], depth / taps.max(1));
        // Either way the source is read in the order in which it is stored.
        for index in 0..bands * panels {
            let (band, panel_index) =
                if transposed { (index % bands, index / bands) } else { (index / panels, index % panels) };
            let (first, column) = (band * BAND, panel_index * panel);
            let (rows, used) = (BAND.min(depth - first), panel.min(columns - column));
            let (source, step) = if transposed {
                transpose_band(&data[column * stride + first..], stride, &mut turned, rows, used);
                (&turned[..], used)
            } else {
                (&data[first * stride + column..], stride)
            };
            let (width, mut channel, mut tap) = (used.next_multiple_of(lanes), first / taps, first % taps);
            for row in 0..rows {
                let (from, to) = (
                    &source[row * step..][..used],
                    &mut out[column * depth + (tap * channels + channel) * width..][..width],
                );
                ops.store(ops.zero(), &mut to[width - lanes..]);
                for (from, to) in from.chunks_exact(lanes).zip(to.chunks_exact_mut(lanes)) {
                    let mut vector = [0.0; 16];
                    bytemuck::cast_slice_mut(&mut vector[..lanes]).copy_from_slice(from);
                    ops.store(ops.mul(ops.load(&vector), ops.splat(scale)), to);
                }
                (used - used % lanes..used).for_each(|at| to[at] = f32::from_le_bytes(from[at]) * scale);
                (channel, tap) = if tap + 1 < taps { (channel, tap + 1) } else { (channel + 1, 0) };
            }
        }
    }
}

/// A packed matrix.
#[derive(Clone, Copy)]
pub(crate) struct Packed<'a> {
    data: &'a [f32],
    pub(super) depth: usize,
    pub columns: usize,
}

impl Packed<'_> {
    pub fn panels(&self) -> usize {
        self.columns.div_ceil(Geometry::get().panel)
    }

    /// The columns of a panel.
    pub fn panel(&self, panel: usize) -> Range<usize> {
        let width = Geometry::get().panel;
        panel * width..self.columns.min((panel + 1) * width)
    }

    /// Where a row of a panel starts.
    pub(super) fn block(&self, panel: usize, row: usize) -> *const f32 {
        let columns = self.panel(panel);
        self.data[columns.start * self.depth + row * padded(columns.len())..].as_ptr()
    }
}

/// A packed matrix that a kernel owns.
pub(crate) struct PackedWeights {
    data: Bytes,
    depth: usize,
    columns: usize,
}

impl PackedWeights {
    pub fn get(&self) -> Packed<'_> {
        let data = if self.data.is_empty() { &[] } else { bytemuck::cast_slice(&self.data) };
        Packed { data, depth: self.depth, columns: self.columns }
    }
}

/// A packed matrix in scratch space.
pub(crate) struct PackedScratch {
    data: Scratch<f32>,
    depth: usize,
    columns: usize,
}

impl PackedScratch {
    /// Turns a stack of `from` matrices into one of `to`, by having `expand` rewrite each panel.
    pub fn expand(
        &self,
        from: usize,
        to: usize,
        slab: &Slab,
        expand: impl Fn(&[f32], &mut [f32]),
    ) -> Result<PackedWeights> {
        let (mut data, plane) =
            (slab.take(size_of_val(&*self.data) / from * to)?, self.depth / from * Geometry::get().panel);
        for (old, new) in self.data.chunks(plane * from).zip(bytemuck::cast_slice_mut(&mut data).chunks_mut(plane * to))
        {
            expand(old, new);
        }
        Ok(PackedWeights { data: data.freeze(), depth: self.depth / from * to, columns: self.columns })
    }

    pub fn get(&self) -> Packed<'_> {
        Packed { data: &self.data, depth: self.depth, columns: self.columns }
    }
}
