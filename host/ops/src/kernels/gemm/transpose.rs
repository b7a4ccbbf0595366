//! Transposes a band of a matrix that is stored by columns, on its way into a panel.

use crate::operators::movement::transpose_band;

/// The most rows in a band.
pub(super) const BAND: usize = 16;

/// Sets `out[row * step + column]` to `x[column * stride + row]`, and returns the step. There is at least one row and
/// one column, and `out` has room for a whole band of whole vectors.
pub(super) fn transpose(x: &[[u8; 4]], stride: usize, out: &mut [[u8; 4]], rows: usize, columns: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        // SAFETY: the CPU has the instructions.
        return unsafe { transpose_avx512(x, stride, out, rows, columns) };
    }
    transpose_band(x, stride, out, rows, columns);
    columns
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn transpose_avx512(x: &[[u8; 4]], stride: usize, out: &mut [[u8; 4]], rows: usize, columns: usize) -> usize {
    use std::arch::x86_64::*;

    let step = columns.next_multiple_of(BAND);
    let x = &x[..(columns - 1) * stride + rows];
    let out = &mut out[..BAND * step];
    let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    for left in (0..columns).step_by(BAND) {
        let mut square = [_mm512_setzero_ps(); BAND];
        for (column, vector) in (left..).zip(&mut square) {
            let from = x.as_ptr().wrapping_add(column.min(columns - 1) * stride);
            // SAFETY: the mask keeps to the rows of a column, which `x` was sliced to hold.
            *vector = unsafe { _mm512_maskz_loadu_ps(((1u32 << rows) - 1) as u16, from.cast()) };
        }
        // Four perfect shuffles swap the four bits of a row's number with those of a column's.
        for _ in 0..4 {
            let old = square;
            for half in 0..BAND / 2 {
                square[2 * half] = _mm512_permutex2var_ps(old[half], low, old[half + BAND / 2]);
                square[2 * half + 1] = _mm512_permutex2var_ps(old[half], high, old[half + BAND / 2]);
            }
        }
        for (row, vector) in square.into_iter().enumerate() {
            // SAFETY: `out` was sliced to hold a band of whole vectors.
            unsafe { _mm512_storeu_ps(out.as_mut_ptr().add(row * step + left).cast(), vector) };
        }
    }
    step
}
