//! The right operand of an int8 matmul.

use bytes::Bytes;
use tensorcell_ir::DType;

use super::STRIP;
use crate::kernels::simd::{typed, typed_mut, vectorized};
use crate::{Result, Slab};

/// Signed bytes, as `[strips, steps, STRIP]` words that each hold four adjacent rows of a column.
pub(crate) struct Weights {
    /// The words, and then the sum of each column.
    data: Bytes,
    pub(super) steps: usize,
    pub columns: usize,
}

impl Weights {
    /// Packs `segments · run` rows that lie `stride` bytes apart. Each segment is padded to whole words with zeros.
    pub fn pack(
        (bytes, dtype): (&[u8], DType),
        [segments, run]: [usize; 2],
        [columns, stride]: [usize; 2],
        slab: &Slab,
    ) -> Result<Self> {
        let strips = columns.div_ceil(STRIP);
        let steps = segments * run.div_ceil(4);
        let mut data = slab.take((strips * STRIP).saturating_mul(steps + 1).saturating_mul(4))?;
        let (words, sums) = typed_mut::<[i32; STRIP]>(&mut data).split_at_mut(strips * steps);
        let flip = if dtype == DType::U8 { 0x80 } else { 0 };
        for step in 0..if strips == 0 { 0 } else { steps } {
            let segment = step / run.div_ceil(4);
            let first = step % run.div_ceil(4) * 4;
            let rows = &bytes[(segment * run + first) * stride..];
            vectorized!(f32, {
                for (strip, sums) in sums.iter_mut().enumerate() {
                    let mut quads = [0; STRIP];
                    let len = STRIP.min(columns - strip * STRIP);
                    for row in 0..4.min(run - first) {
                        let source = &rows[row * stride + strip * STRIP..][..len];
                        let line = source.first_chunk().copied().unwrap_or_else(|| padded_with_zeros(source));
                        quads = with_row(quads, line, flip, row, sums);
                    }
                    words[strip * steps + step] = quads;
                }
            });
        }
        Ok(Self { data: data.freeze(), steps, columns })
    }

    /// The words and the sums of the columns.
    #[inline(always)]
    pub(super) fn parts(&self) -> (&[i32], &[i32]) {
        typed(&self.data).split_at(self.columns.next_multiple_of(STRIP) * self.steps)
    }
}

#[cold]
fn padded_with_zeros(source: &[u8]) -> [u8; STRIP] {
    std::array::from_fn(|lane| source.get(lane).copied().unwrap_or(0))
}

#[inline(always)]
fn with_row(mut quads: [i32; STRIP], line: [u8; STRIP], flip: u8, row: usize, sums: &mut [i32; STRIP]) -> [i32; STRIP] {
    for ((quad, sum), byte) in quads.iter_mut().zip(sums).zip(line) {
        *quad |= i32::from(byte ^ flip) << (8 * row);
        *sum = sum.wrapping_add(i32::from((byte ^ flip) as i8));
    }
    quads
}
