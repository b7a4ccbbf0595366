//! The loops over one query's scores: an online softmax, which takes the keys block by block.

use rten_simd::Isa;
use rten_simd::ops::{BitOps, NumOps};

use crate::kernels::exponential::exp_below_zero;
use crate::kernels::gemm::gemv::blend;

/// Rows of scores are padded to a multiple of the widest vector.
pub(super) const PADDING: usize = 16;

#[inline(always)]
pub(super) fn add<I: Isa>(isa: I, scores: &mut [f32], bias: &[f32]) {
    match *bias {
        [bias] => scores.iter_mut().for_each(|score| *score += bias),
        _ => blend(isa, scores, 1.0, bias, 1.0),
    }
}

/// Makes the scores zero where `keep` is false.
#[inline(always)]
pub(super) fn select(scores: &mut [f32], keep: &[u8]) {
    match *keep {
        [0] => scores.fill(0.0),
        [_] => {}
        _ => scores.iter_mut().zip(keep).for_each(|(score, &keep)| *score = if keep != 0 { *score } else { 0.0 }),
    }
}

/// Adds minus infinity, which is how ONNX defines a masked score. A NaN or an infinity then becomes NaN.
#[inline(always)]
pub(super) fn mask_out(scores: &mut [f32]) {
    scores.iter_mut().for_each(|score| *score += f32::NEG_INFINITY);
}

/// The maximum of some padded scores and `floor`. A NaN may be missed here, but still makes the sum NaN.
#[inline(always)]
pub(super) fn peak<I: Isa>(isa: I, scores: &[f32], floor: f32) -> f32 {
    let ops = isa.f32();
    let lanes = ops.len();
    let mut even = ops.splat(floor);
    let mut odd = ops.splat(floor);
    for pair in scores[scores.len() % (2 * lanes)..].chunks_exact(2 * lanes) {
        even = ops.max(even, ops.load(pair));
        odd = ops.max(odd, ops.load(&pair[lanes..]));
    }
    let mut values = [floor; PADDING];
    let mut half = lanes / 2;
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
    let peak = ops.splat(if peak == f32::NEG_INFINITY { 0.0 } else { peak });
    let mut sum = ops.zero();
    let lanes = ops.len();
    let mut groups = scores.chunks_exact_mut(4 * ops.len());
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
