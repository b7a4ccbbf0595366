//! Matrix-vector products (GEMV). They read the matrix once, so packing it would cost more than it saves.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use crate::{Result, Threads};

/// Multiplies dense matrices if one of them is a long vector. Returns `false`, and does nothing, otherwise.
pub(crate) fn multiply(a: &[f32], b: &[f32], depth: usize, out: &mut [f32], threads: &dyn Threads) -> Result<bool> {
    let is_column = b.len() == depth;
    if depth < 32 || !(is_column || a.len() == depth) {
        return Ok(false);
    }
    threads.rows(out, 1, depth, |first, out| {
        let (vector, matrix) = if is_column { (b, &a[first * depth..]) } else { (a, &b[first..]) };
        Gemv { vector, matrix, stride: (!is_column).then(|| b.len() / depth), out }.dispatch();
        Ok(())
    })?;
    Ok(true)
}

struct Gemv<'a> {
    vector: &'a [f32],
    matrix: &'a [f32],
    /// The stride of the matrix's rows, if the vector is on the left.
    stride: Option<usize>,
    out: &'a mut [f32],
}

impl SimdOp for Gemv<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { vector, matrix, stride, out } = self;
        let Some(stride) = stride else { return dots(isa, vector, matrix, vector.len(), 1.0, out) };
        // A few rows at a time, each from end to end, is how memory is read fastest.
        let mut part = [0.0; 1024];
        for (first, out) in (0..).step_by(part.len()).zip(out.chunks_mut(part.len())) {
            out.fill(0.0);
            for (band, weights) in vector.chunks(16).enumerate() {
                weighted_sum(isa, weights, &matrix[16 * band * stride + first..], stride, &mut part[..out.len()]);
                blend(isa, out, 1.0, &part[..out.len()], 1.0);
            }
        }
    }
}

/// Sets `y` to `y * keep + x * take`. If `keep` is zero, the old `y` is ignored, even if it is NaN.
#[inline(always)]
pub(crate) fn blend<I: Isa>(isa: I, y: &mut [f32], keep: f32, x: &[f32], take: f32) {
    let ops = isa.f32();
    let keeps = keep != 0.0;
    let keep = ops.splat(keep);
    let take = ops.splat(take);
    let mut ys = y.chunks_exact_mut(ops.len());
    let mut xs = x.chunks_exact(ops.len());
    for (y, x) in ys.by_ref().zip(xs.by_ref()) {
        let x = ops.mul(ops.load(x), take);
        ops.store(if keeps { ops.mul_add(ops.load(y), keep, x) } else { x }, y);
    }
    let y = ys.into_remainder();
    if !y.is_empty() {
        let x = ops.mul(ops.load_pad(xs.remainder()).0, take);
        let (old, mask) = ops.load_pad(y);
        // SAFETY: the mask covers exactly what is left of `y`.
        unsafe { ops.store_ptr_mask(if keeps { ops.mul_add(old, keep, x) } else { x }, y.as_mut_ptr(), mask) };
    }
}

/// The dot product of a vector with each of some rows, which lie `stride` apart.
#[inline(always)]
pub(crate) fn dots<I: Isa>(isa: I, vector: &[f32], rows: &[f32], stride: usize, scale: f32, out: &mut [f32]) {
    let ops = isa.f32();
    let body = vector.len() / ops.len() * ops.len();
    for (index, out) in out.iter_mut().enumerate() {
        let row = &rows[index * stride..][..vector.len()];
        let mut sum = ops.zero();
        for (vector, row) in vector.chunks_exact(ops.len()).zip(row.chunks_exact(ops.len())) {
            sum = ops.mul_add(ops.load(vector), ops.load(row), sum);
        }
        if body < vector.len() {
            sum = ops.mul_add(ops.load_pad(&vector[body..]).0, ops.load_pad(&row[body..]).0, sum);
        }
        *out = ops.sum(sum) * scale;
    }
}

/// The weighted sum of some rows, which lie `stride` apart.
#[inline(always)]
pub(crate) fn weighted_sum<I: Isa>(isa: I, weights: &[f32], rows: &[f32], stride: usize, out: &mut [f32]) {
    const VECTORS: usize = 4;
    let ops = isa.f32();
    let lanes = ops.len();
    let body = out.len() - out.len() % (VECTORS * ops.len());
    for column in (0..body).step_by(VECTORS * lanes) {
        let mut sums = [ops.zero(); VECTORS];
        for (index, &weight) in weights.iter().enumerate() {
            let row = &rows[index * stride + column..][..VECTORS * lanes];
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum = ops.mul_add(ops.load(&row[vector * lanes..]), ops.splat(weight), *sum);
            }
        }
        for (vector, sum) in sums.into_iter().enumerate() {
            ops.store(sum, &mut out[column + vector * lanes..]);
        }
    }
    let rest = &mut out[body..];
    for (index, &weight) in weights.iter().enumerate().take(if rest.is_empty() { 0 } else { usize::MAX }) {
        blend(isa, rest, if index == 0 { 0.0 } else { 1.0 }, &rows[index * stride + body..][..rest.len()], weight);
    }
}
