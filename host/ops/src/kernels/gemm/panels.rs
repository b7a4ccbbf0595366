//! The right operand of a matmul, packed into panels that are a few vectors wide and have contiguous rows.

use std::ops::Range;
use std::sync::LazyLock;

use bytes::Bytes;
use rten_simd::ops::BitOps;
use rten_simd::{Isa, SimdOp};

use super::{Precision, bf16};
use crate::framework::memory::{Scratch, scratch};
use crate::kernels::simd::{typed, typed_mut};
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

/// The dimensions and precision of a packed matrix.
#[derive(Clone, Copy)]
pub(super) struct PackedLayout {
    pub depth: usize,
    pub columns: usize,
    pub is_bf16: bool,
}

impl PackedLayout {
    pub fn new(depth: usize, columns: usize, precision: Precision) -> Self {
        // A small matmul would lose precision and gain no time.
        let is_bf16 = precision == Precision::Bf16 && depth >= 32 && columns >= 16 && bf16::is_supported();
        Self { depth, columns, is_bf16 }
    }

    pub fn steps(self) -> usize {
        if self.is_bf16 { self.depth.div_ceil(2) } else { self.depth }
    }

    pub fn of(self, data: &[f32]) -> Packed<'_> {
        Packed { data, depth: self.depth, columns: self.columns, is_bf16: self.is_bf16 }
    }

    pub fn pack_weights(self, slab: &Slab, fill: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<PackedWeights> {
        let mut data = slab.take(self.steps() * padded(self.columns) * size_of::<f32>())?;
        fill(typed_mut(&mut data))?;
        Ok(PackedWeights { data: data.freeze(), layout: self })
    }

    /// Calls `write` for the float32 panels of about `together` columns at a time, and rounds them if `is_bf16`.
    pub fn fill(
        self,
        together: usize,
        out: &mut [f32],
        write: impl Fn(Range<usize>, &mut [f32]) -> Result<()>,
    ) -> Result<()> {
        let Self { depth, columns, is_bf16 } = self;
        let panel = Geometry::get().panel;
        let together = together.max(1).next_multiple_of(panel);
        for (first, out) in (0..columns).step_by(together).zip(out.chunks_mut((self.steps() * together).max(1))) {
            let part = first..columns.min(first + together);
            if !is_bf16 {
                write(part, out)?;
                continue;
            }
            let mut wide = scratch(&[depth, padded(part.len())])?;
            write(part, &mut wide)?;
            for (wide, out) in wide.chunks(depth * panel).zip(out.chunks_mut(self.steps() * panel)) {
                bf16::pair_rows(wide, wide.len() / depth, out);
            }
        }
        Ok(())
    }
}

/// The last panel is padded with zeros to whole vectors.
pub(super) fn padded(columns: usize) -> usize {
    let spare = Geometry::get().lanes - 1;
    (columns + spare) & !spare
}

/// A packed matrix.
#[derive(Clone, Copy)]
pub(crate) struct Packed<'a> {
    data: &'a [f32],
    pub(super) depth: usize,
    pub columns: usize,
    /// Whether each element is a pair of bfloat16, from two rows.
    pub(super) is_bf16: bool,
}

impl Packed<'_> {
    /// The rows that a panel stores.
    pub(super) fn steps(&self) -> usize {
        PackedLayout { depth: self.depth, columns: self.columns, is_bf16: self.is_bf16 }.steps()
    }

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
        self.data[columns.start * self.steps() + row * padded(columns.len())..].as_ptr()
    }
}

/// A packed matrix that a kernel owns.
pub(crate) struct PackedWeights {
    data: Bytes,
    layout: PackedLayout,
}

impl PackedWeights {
    pub fn get(&self) -> Packed<'_> {
        self.layout.of(typed(&self.data))
    }
}

/// A packed matrix in scratch space.
pub(crate) struct PackedScratch {
    pub(super) data: Scratch<f32>,
    pub(super) layout: PackedLayout,
}

impl PackedScratch {
    /// A matrix whose panels `write` fills. It gets a panel's columns, padded to whole vectors, and its rows.
    pub fn filled(
        [depth, columns]: [usize; 2],
        precision: Precision,
        write: impl Fn(Range<usize>, &mut [f32]),
    ) -> Result<Self> {
        let layout = PackedLayout::new(depth, columns, precision);
        let mut data = scratch(&[layout.steps(), padded(columns)])?;
        layout.fill(1, &mut data, |columns, out| {
            write(columns.start..padded(columns.end), out);
            Ok(())
        })?;
        Ok(Self { data, layout })
    }

    pub fn get(&self) -> Packed<'_> {
        self.layout.of(&self.data)
    }
}
