//! The right operand of a product, in panels a few vectors wide whose rows follow one another.

use std::ops::Range;
use std::sync::LazyLock;

use bytes::Bytes;
use rten_simd::ops::BitOps;
use rten_simd::{Isa, SimdOp};

use super::{Precision, bf16};
use crate::framework::memory::{Scratch, scratch};
use crate::kernels::lanes::{typed, typed_mut};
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

/// The sizes of a packed matrix.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub depth: usize,
    pub columns: usize,
    pub narrow: bool,
}

impl Form {
    pub fn new(depth: usize, columns: usize, precision: Precision) -> Self {
        // A thin product would lose precision and gain no time.
        let narrow = precision == Precision::Bf16 && depth >= 32 && columns >= 16 && bf16::is_supported();
        Self { depth, columns, narrow }
    }

    pub fn steps(self) -> usize {
        if self.narrow { self.depth.div_ceil(2) } else { self.depth }
    }

    pub fn of(self, data: &[f32]) -> Packed<'_> {
        Packed { data, depth: self.depth, columns: self.columns, narrow: self.narrow }
    }

    pub fn keep(self, slab: &Slab, fill: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<PackedWeights> {
        let mut data = slab.take(self.steps() * padded(self.columns) * size_of::<f32>())?;
        fill(typed_mut(&mut data))?;
        Ok(PackedWeights { data: data.freeze(), form: self })
    }

    /// Has `write` give the float32 panels of about `together` columns at a time, and rounds them if need be.
    pub fn fill(
        self,
        together: usize,
        out: &mut [f32],
        write: impl Fn(Range<usize>, &mut [f32]) -> Result<()>,
    ) -> Result<()> {
        let (Self { depth, columns, narrow }, panel) = (self, Geometry::get().panel);
        let together = together.max(1).next_multiple_of(panel);
        for (first, out) in (0..columns).step_by(together).zip(out.chunks_mut((self.steps() * together).max(1))) {
            let part = first..columns.min(first + together);
            if !narrow {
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

/// The last panel is filled up with zeros to whole vectors.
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
    pub(super) narrow: bool,
}

impl Packed<'_> {
    /// The rows that a panel stores.
    pub(super) fn steps(&self) -> usize {
        Form { depth: self.depth, columns: self.columns, narrow: self.narrow }.steps()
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
    form: Form,
}

impl PackedWeights {
    pub fn get(&self) -> Packed<'_> {
        self.form.of(typed(&self.data))
    }
}

/// A packed matrix in scratch space.
pub(crate) struct PackedScratch {
    pub(super) data: Scratch<f32>,
    pub(super) form: Form,
}

impl PackedScratch {
    /// A matrix whose panels `write` gives. It gets a panel's columns, filled up to whole vectors, and its rows.
    pub fn filled(
        [depth, columns]: [usize; 2],
        precision: Precision,
        write: impl Fn(Range<usize>, &mut [f32]),
    ) -> Result<Self> {
        let form = Form::new(depth, columns, precision);
        let mut data = scratch(&[form.steps(), padded(columns)])?;
        form.fill(1, &mut data, |columns, out| {
            write(columns.start..padded(columns.end), out);
            Ok(())
        })?;
        Ok(Self { data, form })
    }

    pub fn get(&self) -> Packed<'_> {
        self.form.of(&self.data)
    }
}
