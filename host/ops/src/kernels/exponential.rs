//! A fast exponential for a bounded range, and the activations that are built on it.
//!
//! Each function interleaves several vectors, to hide the latency of its long chain of multiplications.

#![allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the vectors in registers")]

use std::f32::consts::{LN_2, LOG2_E};

use rten_simd::ops::{BitOps, FloatOps, IntOps, NumOps};
use rten_simd::{Isa, Simd};

/// Maps an expression over `N` vectors.
macro_rules! each {
    ($vectors:expr, |$i:ident, $x:pat_param| $result:expr) => {{
        let mut vectors = $vectors;
        for $i in 0..N {
            let $x = vectors[$i];
            vectors[$i] = $result;
        }
        vectors
    }};
}

/// Evaluates a polynomial. The coefficient of the highest power comes first.
#[inline(always)]
fn horner<O: NumOps<f32>, const N: usize, const M: usize>(
    ops: O,
    x: [O::Simd; N],
    coefficients: [f32; M],
) -> [O::Simd; N] {
    let mut sums = [ops.splat(coefficients[0]); N];
    for power in 1..M {
        sums = each!(sums, |i, sum| ops.mul_add(sum, x[i], ops.splat(coefficients[power])));
    }
    sums
}

/// `2^(a * b)` within 3e-7, for exponents from -126 to 127.
#[inline(always)]
fn exp2_of_product<I: Isa, const N: usize>(isa: I, a: [I::F32; N], b: [I::F32; N]) -> [I::F32; N] {
    /// Adding it rounds to a whole number, and leaves that in the lowest bits with the bias of an exponent.
    const SHIFT: f32 = (3 << 22) as f32 + 127.0;
    let ops = isa.f32();
    let shifted = each!(a, |i, a| ops.mul_add(a, b[i], ops.splat(SHIFT)));
    let fractions = each!(a, |i, a| ops.mul_add(a, b[i], ops.sub(ops.splat(SHIFT), shifted[i])));
    let powers = horner(ops, fractions, [0.001_326_474_2, 0.009_671_518, 0.055_507_336, 0.240_222_42, LN_2, 1.0]);
    each!(powers, |i, power| ops
        .mul(power, isa.i32().shift_left::<23>(shifted[i].reinterpret_cast()).reinterpret_cast()))
}

/// `exp(x)` for `x <= 0`, with results close to subnormal flushed to zero.
#[inline(always)]
pub(crate) fn exp_below_zero<I: Isa, const N: usize>(isa: I, x: [I::F32; N]) -> [I::F32; N] {
    let ops = isa.f32();
    let powers = exp2_of_product(isa, x, [ops.splat(LOG2_E); N]);
    each!(powers, |i, power| ops.select(ops.zero(), power, ops.lt(x[i], ops.splat(-86.0))))
}

/// `max(x, 0)`, but NaN for minus infinity, which GELU's formula multiplies by zero.
#[inline(always)]
fn positive_part<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    ops.mul_add(x, ops.splat(0.5), ops.mul(ops.abs(x), ops.splat(0.5)))
}

/// `max(x, 0) - |x| Φ(-|x|)`, within 3e-7. The tail's logarithm is close to a polynomial, so no division is needed.
#[inline(always)]
pub(crate) fn gelu<I: Isa, const N: usize>(isa: I, x: [I::F32; N]) -> [I::F32; N] {
    const LOG2_OF_TAIL: [f32; 6] =
        [2.386_148e-5, -6.893_401e-4, 0.007_823_5, -0.053_027_66, -0.459_041_5, -1.151_121_9];
    let ops = isa.f32();
    let magnitudes = each!(x, |i, x| ops.min(ops.splat(8.0), ops.abs(x)));
    let twice_tails = exp2_of_product(isa, magnitudes, horner(ops, magnitudes, LOG2_OF_TAIL));
    each!(x, |i, x| ops.mul_add(ops.mul(magnitudes[i], ops.splat(-0.5)), twice_tails[i], positive_part(isa, x)))
}

/// GELU's `tanh` approximation, in the same form as [`gelu`]. Its tail is a sigmoid.
#[inline(always)]
pub(crate) fn gelu_tanh<I: Isa, const N: usize>(isa: I, x: [I::F32; N]) -> [I::F32; N] {
    const SLOPE: f32 = -2.0 * 0.797_884_6 * LOG2_E;
    let ops = isa.f32();
    let magnitudes = each!(x, |i, x| ops.min(ops.splat(9.5), ops.abs(x)));
    let squares = each!(magnitudes, |i, magnitude| ops.mul(magnitude, magnitude));
    let odds = exp2_of_product(isa, magnitudes, horner(ops, squares, [0.044_715 * SLOPE, SLOPE]));
    each!(x, |i, x| ops.mul_sub_from(
        magnitudes[i],
        ops.div(odds[i], ops.add(odds[i], ops.one())),
        positive_part(isa, x)
    ))
}

/// `1 + exp(-x)`, which overflows to infinity where the sigmoid would be subnormal.
#[inline(always)]
fn logistic_divisor<I: Isa, const N: usize>(isa: I, x: [I::F32; N]) -> [I::F32; N] {
    let ops = isa.f32();
    let bounded = each!(x, |i, x| ops.min(ops.splat(87.0), ops.max(ops.splat(-88.7), x)));
    each!(exp2_of_product(isa, bounded, [ops.splat(-LOG2_E); N]), |i, power| ops.add(power, ops.one()))
}

#[inline(always)]
pub(crate) fn sigmoid<I: Isa, const N: usize>(isa: I, x: [I::F32; N]) -> [I::F32; N] {
    each!(logistic_divisor(isa, x), |i, divisor| isa.f32().reciprocal(divisor))
}

#[inline(always)]
pub(crate) fn silu<I: Isa, const N: usize>(isa: I, x: [I::F32; N]) -> [I::F32; N] {
    each!(logistic_divisor(isa, x), |i, divisor| isa.f32().div(x[i], divisor))
}

/// A rational approximation with a relative error of 4e-7, fitted up to 9.1. It exceeds 1 at 10, and is clamped.
#[inline(always)]
pub(crate) fn tanh<I: Isa, const N: usize>(isa: I, x: [I::F32; N]) -> [I::F32; N] {
    let ops = isa.f32();
    let x = each!(x, |i, x| ops.min(ops.splat(10.0), ops.max(ops.splat(-10.0), x)));
    let squares = each!(x, |i, x| ops.mul(x, x));
    let numerator = horner(ops, squares, [1.324_289_9e-8, 2.053_411_7e-5, 0.003_491_291_8, 0.133_775_01, 1.0]);
    let denominator = horner(ops, squares, [7.732_479e-7, 3.278_423_4e-4, 0.025_860_919, 0.467_108_22, 1.0]);
    each!(x, |i, x| ops.min(ops.one(), ops.max(ops.splat(-1.0), ops.div(ops.mul(x, numerator[i]), denominator[i]))))
}
