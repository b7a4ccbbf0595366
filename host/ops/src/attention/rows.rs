//! The loops over one query's scores: a softmax that takes its keys block by block, and products without packing.

use rten_simd::Isa;
use rten_simd::ops::{BitOps, NumOps};

use crate::exponential::exp_below_zero;

/// Rows of scores are filled up to a multiple of the widest vector.
pub(super) const PADDING: usize = 16;

#[inline(always)]
pub(super) fn add<I: Isa>(isa: I, scores: &mut [f32], bias: &[f32]) {
    match *bias {
        [bias] => scores.iter_mut().for_each(|score| *score += bias),
        _ => blend(isa, scores, 1.0, bias, 1.0),
    }
}

/// Makes `y` into `y * keep + x * take`. If it keeps nothing, `y` may hold anything.
#[inline(always)]
pub(super) fn blend<I: Isa>(isa: I, y: &mut [f32], keep: f32, x: &[f32], take: f32) {
    let ops = isa.f32();
    let (keeps, keep, take) = (keep != 0.0, ops.splat(keep), ops.splat(take));
    let (mut ys, mut xs) = (y.chunks_exact_mut(ops.len()), x.chunks_exact(ops.len()));
    for (y, x) in ys.by_ref().zip(xs.by_ref()) {
        let x = ops.mul(ops.load(x), take);
        ops.store(if keeps { ops.mul_add(ops.load(y), keep, x) } else { x }, y);
    }
    let y = ys.into_remainder();
    if !y.is_empty() {
        let (x, (old, mask)) = (ops.mul(ops.load_pad(xs.remainder()).0, take), ops.load_pad(y));
        // SAFETY: the mask covers exactly what is left of `y`.
        unsafe { ops.store_ptr_mask(if keeps { ops.mul_add(old, keep, x) } else { x }, y.as_mut_ptr(), mask) };
    }
}

/// The largest of some padded scores and `floor`. A NaN may be missed here, but then spoils the sum.
#[inline(always)]
pub(super) fn peak<I: Isa>(isa: I, scores: &[f32], floor: f32) -> f32 {
    let ops = isa.f32();
    let (lanes, mut even, mut odd) = (ops.len(), ops.splat(floor), ops.splat(floor));
    for pair in scores[scores.len() % (2 * lanes)..].chunks_exact(2 * lanes) {
        (even, odd) = (ops.max(even, ops.load(pair)), ops.max(odd, ops.load(&pair[lanes..])));
    }
    let (mut values, mut half) = ([floor; PADDING], lanes / 2);
    ops.store(ops.max(ops.max(even, odd), ops.load(scores)), &mut values);
    while half > 0 {
        for lane in 0..half {
            values[lane] = if values[lane] > values[lane + half] { values[lane] } else { values[lane + half] };
        }
        half /= 2;
    }
    values[0]
}

/// Replaces each of some padded scores by `exp(score - peak)`, and returns their sum.
#[inline(always)]
pub(super) fn exponentiate<I: Isa>(isa: I, scores: &mut [f32], peak: f32) -> f32 {
    let ops = isa.f32();
    let (peak, mut sum) = (ops.splat(if peak == f32::NEG_INFINITY { 0.0 } else { peak }), ops.zero());
    let (lanes, mut groups) = (ops.len(), scores.chunks_exact_mut(4 * ops.len()));
    for group in groups.by_ref() {
        let mut x = ops.load_many::<4>(group);
        for x in &mut x {
            *x = ops.sub(*x, peak);
        }
        let powers = exp_below_zero(isa, x);
        sum = ops.add(sum, ops.add(ops.add(powers[0], powers[1]), ops.add(powers[2], powers[3])));
        for (index, power) in powers.into_iter().enumerate() {
            ops.store(power, &mut group[index * lanes..]);
        }
    }
    for chunk in groups.into_remainder().chunks_exact_mut(lanes) {
        let [power] = exp_below_zero(isa, [ops.sub(ops.load(chunk), peak)]);
        sum = ops.add(sum, power);
        ops.store(power, chunk);
    }
    ops.sum(sum)
}

/// The product of a query with each of some keys, which lie `stride` apart.
#[inline(always)]
pub(super) fn dots<I: Isa>(isa: I, query: &[f32], keys: &[f32], stride: usize, scale: f32, scores: &mut [f32]) {
    let ops = isa.f32();
    let body = query.len() / ops.len() * ops.len();
    for (index, score) in scores.iter_mut().enumerate() {
        let (key, mut sum) = (&keys[index * stride..][..query.len()], ops.zero());
        for (query, key) in query.chunks_exact(ops.len()).zip(key.chunks_exact(ops.len())) {
            sum = ops.mul_add(ops.load(query), ops.load(key), sum);
        }
        if body < query.len() {
            sum = ops.mul_add(ops.load_pad(&query[body..]).0, ops.load_pad(&key[body..]).0, sum);
        }
        *score = ops.sum(sum) * scale;
    }
}

/// The weighted sum of some values, which lie `stride` apart.
#[inline(always)]
pub(super) fn weighted_sum<I: Isa>(isa: I, weights: &[f32], values: &[f32], stride: usize, out: &mut [f32]) {
    const VECTORS: usize = 4;
    let ops = isa.f32();
    let (lanes, body) = (ops.len(), out.len() - out.len() % (VECTORS * ops.len()));
    for column in (0..body).step_by(VECTORS * lanes) {
        let mut sums = [ops.zero(); VECTORS];
        for (index, &weight) in weights.iter().enumerate() {
            let value = &values[index * stride + column..][..VECTORS * lanes];
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum = ops.mul_add(ops.load(&value[vector * lanes..]), ops.splat(weight), *sum);
            }
        }
        for (vector, sum) in sums.into_iter().enumerate() {
            ops.store(sum, &mut out[column + vector * lanes..]);
        }
    }
    let rest = &mut out[body..];
    for (index, &weight) in weights.iter().enumerate().take(if rest.is_empty() { 0 } else { usize::MAX }) {
        blend(isa, rest, if index == 0 { 0.0 } else { 1.0 }, &values[index * stride + body..][..rest.len()], weight);
    }
}
