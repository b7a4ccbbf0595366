//! Copies a matrix into panels.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::Precision;
use super::panels::{Geometry, PackedLayout, PackedScratch, PackedWeights, padded};
use super::transpose::{BAND, transpose};
use crate::framework::memory::scratch;
use crate::{Result, Slab};

/// A matrix to be packed. Its elements are read as bytes, since weights in a mapped file may be unaligned.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    data: &'a [[u8; 4]],
    depth: usize,
    columns: usize,
    /// The stride of the rows, or of the columns if the matrix is stored transposed.
    stride: usize,
    transposed: bool,
    taps: usize,
    scale: f32,
    /// A further factor for each column.
    factors: Option<&'a [f32]>,
    precision: Precision,
}

impl<'a> Matrix<'a> {
    /// A dense matrix, stored as `[columns, depth]` if `transposed`.
    pub fn new(bytes: &'a [u8], depth: usize, columns: usize, transposed: bool) -> Self {
        let stride = if transposed { depth } else { columns };
        Self {
            data: bytes.as_chunks().0,
            depth,
            columns,
            stride,
            transposed,
            taps: 1,
            scale: 1.0,
            factors: None,
            precision: Precision::F32,
        }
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

    pub fn scaled_by_column(self, factors: Option<&'a [f32]>) -> Self {
        Self { factors, ..self }
    }

    pub fn rounded(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Packs into scratch space, for an operand that changes from run to run.
    pub fn pack(self) -> Result<PackedScratch> {
        let layout = PackedLayout::new(self.depth, self.columns, self.precision);
        let mut data = scratch(&[layout.steps(), padded(self.columns)])?;
        self.pack_into(layout, &mut data)?;
        Ok(PackedScratch { data, layout })
    }

    /// Packs into memory of its own, at the slab's precision.
    pub fn pack_weights(self, slab: &Slab) -> Result<PackedWeights> {
        let layout = PackedLayout::new(self.depth, self.columns, slab.precision);
        layout.pack_weights(slab, |out| self.pack_into(layout, out))
    }

    /// Packs a batch of `from` matrices as a batch of `to`. `expand` rewrites each panel.
    pub fn pack_expanded_weights(
        self,
        (from, to): (usize, usize),
        slab: &Slab,
        expand: impl Fn(&[f32], &mut [f32]),
    ) -> Result<PackedWeights> {
        let layout = PackedLayout::new(self.depth / from * to, self.columns, self.precision);
        let panel = Geometry::get().panel;
        layout.pack_weights(slab, |out| {
            layout.fill(panel, out, |columns, out| {
                expand(&self.part(columns).rounded(Precision::F32).pack()?.data, out);
                Ok(())
            })
        })
    }

    fn part(self, columns: Range<usize>) -> Self {
        let data = &self.data[columns.start * if self.transposed { self.stride } else { 1 }..];
        Self { data, columns: columns.len(), factors: self.factors.map(|factors| &factors[columns]), ..self }
    }

    fn pack_into(self, layout: PackedLayout, out: &mut [f32]) -> Result<()> {
        /// Elements that stay in cache between packing and rounding.
        const STAGED: usize = 128 << 10;
        /// Elements to pack between checks for cancellation.
        const PIECE: usize = 1 << 22;
        let whole = layout.depth.saturating_mul(layout.columns) <= PIECE;
        let together = match layout.is_bf16 {
            true => STAGED / layout.depth,
            false if whole => layout.columns,
            false => (PIECE / layout.depth).max(512),
        };
        layout.fill(together, out, |columns, out| {
            crate::progress(out.len());
            Pack(self.part(columns), out).dispatch();
            Ok(())
        })
    }
}

struct Pack<'a>(Matrix<'a>, &'a mut [f32]);

/// The most columns in a panel.
const WIDEST: usize = 64;

impl SimdOp for Pack<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self(Matrix { data, depth, columns, stride, transposed, taps, scale, factors, .. }, out) = self;
        let ops = isa.f32();
        let lanes = ops.len();
        let panel = ops.len() * Geometry::vectors(ops.len());
        let bands = depth.div_ceil(BAND);
        let panels = columns.div_ceil(panel);
        let mut transposed_band = [[0; 4]; BAND * WIDEST];
        let channels = depth / taps.max(1);
        // Either way the source is read in the order in which it is stored.
        for index in 0..bands * panels {
            let (band, panel_index) =
                if transposed { (index % bands, index / bands) } else { (index / panels, index % panels) };
            let first = band * BAND;
            let column = panel_index * panel;
            let rows = BAND.min(depth - first);
            let used = panel.min(columns - column);
            if transposed && band == 0 && stride == depth {
                // Memory is read several times faster in one stream than in one for each column.
                let lines = data[column * stride..][..used * stride].iter().step_by(BAND);
                std::hint::black_box(lines.fold(0, |all, element| all | element[0]));
            }
            let (source, step) = if transposed {
                let step = transpose(&data[column * stride + first..], stride, &mut transposed_band, rows, used);
                (&transposed_band[..], step)
            } else {
                (&data[first * stride + column..], stride)
            };
            let mut scales = [scale; WIDEST];
            if let Some(factors) = factors {
                scales.iter_mut().zip(&factors[column..]).for_each(|(scale, factor)| *scale *= factor);
            }
            let width = used.next_multiple_of(lanes);
            let mut channel = first / taps;
            let mut tap = first % taps;
            for row in 0..rows {
                let from = &source[row * step..][..used];
                let to = &mut out[column * depth + (tap * channels + channel) * width..][..width];
                for at in (0..Geometry::vectors(lanes)).map(|vector| vector * lanes) {
                    if at + lanes <= used {
                        let mut vector = [0.0; 16];
                        bytemuck::cast_slice_mut(&mut vector[..lanes]).copy_from_slice(&from[at..at + lanes]);
                        ops.store(ops.mul(ops.load(&vector), ops.load(&scales[at..])), &mut to[at..]);
                    }
                }
                if used < width {
                    ops.store(ops.zero(), &mut to[width - lanes..]);
                    (width - lanes..used).for_each(|at| to[at] = f32::from_le_bytes(from[at]) * scales[at]);
                }
                (channel, tap) = if tap + 1 < taps { (channel, tap + 1) } else { (channel + 1, 0) };
            }
        }
    }
}
