//! Matmul in bfloat16. Two adjacent elements along the depth take the space of one float32, so the tiles are the same,
//! and each of their steps does twice the work. Sums stay float32.

use std::ops::Range;

use super::Rows;

/// Whether this CPU multiplies such pairs. The other functions here may be called only if it does.
pub(super) fn is_supported() -> bool {
    #[cfg(target_arch = "x86_64")]
    return rten_simd::isa::Avx512Isa::new().is_some() && is_x86_feature_detected!("avx512bf16");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Room for the last vector that [`round_rows`] writes.
pub(super) const SLACK: usize = 16;

/// Rounds a part of the left operand into rows of pairs, `stride` pairs apart. An odd row ends with a zero.
pub(super) fn round_rows(a: &Rows<'_>, rows: Range<usize>, depth: Range<usize>, stride: usize, out: &mut [f32]) {
    assert!(is_supported() && depth.len() <= 2 * stride && rows.len() * stride + SLACK <= out.len());
    // SAFETY: the CPU has the instructions, and there is room for each row and a vector more.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        x86::round_rows(a, rows, depth, stride, out.as_mut_ptr().cast())
    };
    let _ = a;
}

/// Rounds a panel whose rows are `width` long, in whole vectors, and interleaves each pair of rows.
pub(super) fn pair_rows(panel: &[f32], width: usize, out: &mut [f32]) {
    assert!(is_supported());
    for (rows, out) in panel.chunks(2 * width).zip(out.chunks_exact_mut(width)) {
        let (even, odd) = rows.split_at(width);
        // SAFETY: the CPU has the instructions.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            x86::pair(even.as_chunks().0, odd.as_chunks().0, out.as_chunks_mut().0)
        };
        let _ = (even, odd, out);
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    use std::ops::Range;

    use rten_simd::Isa;
    use rten_simd::isa::Avx512Isa;

    use crate::kernels::gemm::Rows;
    use crate::kernels::gemm::tile::Tiles;

    type Vector = <Avx512Isa as Isa>::F32;

    #[target_feature(enable = "avx512f,avx512vl,avx512bw,avx512dq,avx512bf16")]
    pub fn multiply<const ROWS: usize, const VECTORS: usize>(tiles: Tiles<'_, ROWS, VECTORS>) -> *const f32 {
        let isa = Avx512Isa::new().expect("operands are bfloat16 only where that is supported");
        // SAFETY: vectors of one size, in which any bits are a value.
        let pairs = |x: Vector| unsafe { transmute::<__m512, __m512bh>(x.0) };
        tiles.sum(isa, |x, weights, sum: Vector| _mm512_dpbf16_ps(sum.0, pairs(x), pairs(weights)).into())
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512bf16")]
    fn rounded(low: __m512, high: __m512) -> __m512i {
        // SAFETY: vectors of one size, in which any bits are a value.
        unsafe { transmute(_mm512_cvtne2ps_pbh(high, low)) }
    }

    /// # Safety
    /// `out` must have room for the rows, and 32 elements more.
    #[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
    pub unsafe fn round_rows(a: &Rows<'_>, rows: Range<usize>, depth: Range<usize>, stride: usize, out: *mut u16) {
        let first = depth.start / a.run;
        let skipped = depth.start % a.run;
        for (index, row) in rows.enumerate() {
            let mut to = out.wrapping_add(2 * index * stride);
            let mut left = depth.len();
            let mut skipped = skipped;
            let row = &a.data[a.starts.of(row)..];
            for segment in &a.segments[first..] {
                let run = &row[segment + skipped..][..left.min(a.run - skipped)];
                // SAFETY: the loads keep to the run, and the stores end less than a vector after the row. What they
                // write past a run is zeros, which the next run or row replaces.
                unsafe {
                    let (whole, rest) = run.as_chunks::<32>();
                    for from in whole.iter().map(|chunk| chunk.as_ptr()) {
                        _mm512_storeu_si512(to.cast(), rounded(_mm512_loadu_ps(from), _mm512_loadu_ps(from.add(16))));
                        to = to.add(32);
                    }
                    if !rest.is_empty() {
                        let from = rest.as_ptr();
                        let mask = (1u32 << rest.len()) - 1;
                        let low = _mm512_maskz_loadu_ps(mask as u16, from);
                        let high = _mm512_maskz_loadu_ps((mask >> 16) as u16, from.wrapping_add(16));
                        _mm512_storeu_si512(to.cast(), rounded(low, high));
                        to = to.add(rest.len());
                    }
                }
                left -= run.len();
                skipped = 0;
                if left == 0 {
                    break;
                }
            }
            if depth.len() % 2 == 1 {
                // SAFETY: it is the second half of the row's last pair.
                unsafe { to.write(0) };
            }
        }
    }

    /// An `odd` that is missing counts as zeros.
    #[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
    pub fn pair(even: &[[f32; 16]], odd: &[[f32; 16]], out: &mut [[f32; 16]]) {
        let order: [u16; 32] = std::array::from_fn(|at| (at / 2 + at % 2 * 16) as u16);
        for (index, (even, out)) in even.iter().zip(out).enumerate() {
            let odd = odd.get(index).unwrap_or(&[0.0; 16]);
            // SAFETY: each array is one vector long.
            unsafe {
                let both = rounded(_mm512_loadu_ps(even.as_ptr()), _mm512_loadu_ps(odd.as_ptr()));
                let pairs = _mm512_permutexvar_epi16(_mm512_loadu_si512(order.as_ptr().cast()), both);
                _mm512_storeu_si512(out.as_mut_ptr().cast(), pairs);
            }
        }
    }
}
