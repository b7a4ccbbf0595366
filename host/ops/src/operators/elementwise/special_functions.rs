//! Real functions that the libraries lack or compute too coarsely: on single `f64`s, and on vectors of `f32`.

use std::f64::consts::FRAC_2_SQRT_PI;

use rten_simd::ops::{BitOps, FloatOps, MaskOps, NumOps};
use rten_simd::{Isa, SimdUnaryOp};
use rten_vecmath as vecmath;

pub(super) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

pub(super) fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// `slope * x` above zero, and `depth * (exp(rate * x) - 1)` below.
pub(super) fn elu(x: f64, [slope, depth, rate]: [f64; 3]) -> f64 {
    if x < 0.0 { depth * (rate * x).exp_m1() } else { slope * x }
}

/// By a series whose terms all have one sign, so that nothing cancels.
pub(super) fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let mut term = x;
    let mut sum = x;
    let mut odd = 1.0;
    while term.abs() > sum.abs() * f64::EPSILON {
        odd += 2.0;
        term *= 2.0 * x * x / odd;
        sum += term;
    }
    (FRAC_2_SQRT_PI * (-x * x).exp() * sum).clamp(-1.0, 1.0)
}

/// The library's routine has a small absolute error, which is a large relative one near zero. There, this
/// uses Taylor's series.
pub(super) struct Erf;

impl SimdUnaryOp<f32> for Erf {
    #[inline(always)]
    fn eval<I: Isa>(&self, isa: I, x: I::F32) -> I::F32 {
        let ops = isa.f32();
        let first = FRAC_2_SQRT_PI as f32;
        let square = ops.mul(x, x);
        let terms = [ops.splat(first / -3.0), ops.splat(first / 10.0), ops.splat(first / -42.0)];
        let series = ops.mul(x, ops.add(ops.splat(first), ops.poly_eval(square, &terms)));
        ops.select(series, vecmath::Erf::apply(isa, x), ops.lt(square, ops.splat(0.0625)))
    }
}

/// The library's sine and cosine take a slow path for the whole vector if one angle is large. Here only that angle
/// does, so that no result depends on its neighbours.
pub(super) struct SinCos<F>(pub F);

impl<F: SimdUnaryOp<f32>> SimdUnaryOp<f32> for SinCos<F> {
    #[inline(always)]
    fn eval<I: Isa>(&self, isa: I, x: I::F32) -> I::F32 {
        let ops = isa.f32();
        let large = ops.ge(ops.abs(x), ops.splat(48_000.0));
        let small = self.0.eval(isa, ops.select(ops.zero(), x, large));
        if isa.m32().any(large) { ops.select(self.0.eval(isa, x), small, large) } else { small }
    }
}

pub(super) struct Mish;

impl SimdUnaryOp<f32> for Mish {
    #[inline(always)]
    fn eval<I: Isa>(&self, isa: I, x: I::F32) -> I::F32 {
        isa.f32().mul(x, crate::kernels::exponential::tanh(isa, [vecmath::Softplus {}.eval(isa, x)])[0])
    }
}

/// See [`elu`].
pub(super) struct Elu(pub [f32; 3]);

impl SimdUnaryOp<f32> for Elu {
    #[inline(always)]
    fn eval<I: Isa>(&self, isa: I, x: I::F32) -> I::F32 {
        let ops = isa.f32();
        let [slope, depth, rate] = self.0;
        let below = ops.sub(vecmath::Exp::apply(isa, ops.mul(x, ops.splat(rate))), ops.one());
        ops.select(ops.mul(below, ops.splat(depth)), ops.mul(x, ops.splat(slope)), ops.lt(x, ops.zero()))
    }
}
