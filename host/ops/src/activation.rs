//! The activations that fused operators apply to their results, and the operators that apply one alone: our
//! `Activation`, and onnxruntime's kinds of GELU.

use std::f32::consts::{LN_2, LOG2_E};

use rten_simd::functional::simd_map;
use rten_simd::ops::{BitOps, FloatOps, IntOps, NumOps};
use rten_simd::{Isa, Simd, SimdOp, SimdUnaryOp};
use rten_vecmath::{Sigmoid, Silu, Swish, Tanh};
use tensorcell_ir::{DType, Facts};

use crate::call::one;
use crate::error::{ensure, invalid};
use crate::{Call, Kernel, Operator, Result};

/// The slope with which a sigmoid stands in for the normal distribution.
const QUICK: f32 = 1.702;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Activation {
    #[default]
    None,
    /// Zero below zero, and this bound above it.
    Relu(f32),
    Gelu,
    GeluTanh,
    Sigmoid,
    Silu,
    /// `x * sigmoid(x * this)`.
    Swish(f32),
    Tanh,
    HardSwish,
}

impl Activation {
    /// Reads a node's `activation` attribute.
    pub fn of(call: &Call<'_>) -> Result<Self> {
        Ok(match call.string("activation")?.unwrap_or("") {
            "" => Self::None,
            "relu" => Self::Relu(f32::INFINITY),
            "relu6" => Self::Relu(6.0),
            "gelu" => Self::Gelu,
            "gelu_tanh" => Self::GeluTanh,
            "sigmoid" => Self::Sigmoid,
            "silu" => Self::Silu,
            "quick_gelu" => Self::Swish(QUICK),
            "tanh" => Self::Tanh,
            "hard_swish" => Self::HardSwish,
            other => return Err(invalid!("it has the unknown activation {other:?}")),
        })
    }

    pub fn apply(self, values: &mut [f32]) {
        if self != Self::None {
            Apply(self, values).dispatch();
        }
    }
}

/// Keeps `x` between zero and `bound`. In this order of operands, NaN stays NaN on every instruction set.
#[inline(always)]
pub(crate) fn relu<O: NumOps<f32>>(ops: O, x: O::Simd, bound: f32) -> O::Simd {
    ops.min(ops.splat(bound), ops.max(ops.zero(), x))
}

/// The polynomial with these coefficients, the highest first.
#[inline(always)]
fn horner<O: NumOps<f32>, const N: usize>(ops: O, x: O::Simd, coefficients: [f32; N]) -> O::Simd {
    let mut sum = ops.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = ops.mul_add(sum, x, ops.splat(coefficient));
    }
    sum
}

/// `2^(a * b)` within 2e-7, for exponents from -126 to 127. Not handling any others halves the work.
#[inline(always)]
fn exp2_of_product<I: Isa>(isa: I, a: I::F32, b: I::F32) -> I::F32 {
    /// Adding it rounds to a whole number, and leaves that in the lowest bits with the bias of an exponent.
    const SHIFT: f32 = (3 << 22) as f32 + 127.0;
    let ops = isa.f32();
    let shifted = ops.mul_add(a, b, ops.splat(SHIFT));
    let fraction = ops.mul_add(a, b, ops.sub(ops.splat(SHIFT), shifted));
    let whole: I::F32 = isa.i32().shift_left::<23>(shifted.reinterpret_cast()).reinterpret_cast();
    ops.mul(whole, horner(ops, fraction, [0.001_326_474_2, 0.009_671_518, 0.055_507_336, 0.240_222_42, LN_2, 1.0]))
}

/// `exp(x)` for `x <= 0`, with zero in place of what is close to subnormal.
#[inline(always)]
pub(crate) fn exp_below_zero<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    let power = exp2_of_product(isa, x, ops.splat(LOG2_E));
    ops.select(ops.zero(), power, ops.lt(x, ops.splat(-86.0)))
}

/// `max(x, 0) - |x| Φ(-|x|)`, within 3e-7. The tail's logarithm is close to a polynomial, so nothing is divided.
#[inline(always)]
fn gelu<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    const LOG2_OF_TAIL: [f32; 6] =
        [2.386_148e-5, -6.893_401e-4, 0.007_823_5, -0.053_027_66, -0.459_041_5, -1.151_121_9];
    let ops = isa.f32();
    let size = ops.min(ops.splat(8.0), ops.abs(x));
    let twice_tail = exp2_of_product(isa, size, horner(ops, size, LOG2_OF_TAIL));
    ops.mul_add(ops.mul(size, ops.splat(-0.5)), twice_tail, ops.max(ops.zero(), x))
}

/// The same with the tail of the approximation by `tanh`, which is a sigmoid.
#[inline(always)]
fn gelu_tanh<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    const SLOPE: f32 = -2.0 * 0.797_884_6 * LOG2_E;
    let ops = isa.f32();
    let size = ops.min(ops.splat(9.5), ops.abs(x));
    let odds = exp2_of_product(isa, size, horner(ops, ops.mul(size, size), [0.044_715 * SLOPE, SLOPE]));
    ops.mul_sub_from(size, ops.div(odds, ops.add(odds, ops.one())), ops.max(ops.zero(), x))
}

struct Apply<'a>(Activation, &'a mut [f32]);

impl SimdOp for Apply<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (Self(activation, values), ops) = (self, isa.f32());
        macro_rules! map {
            (|$x:ident| $result:expr) => {{
                simd_map(
                    ops,
                    values,
                    #[inline(always)]
                    |$x| $result,
                );
            }};
        }
        match activation {
            Activation::None => {}
            Activation::Relu(bound) => map!(|x| relu(ops, x, bound)),
            Activation::Gelu => map!(|x| gelu(isa, x)),
            Activation::GeluTanh => map!(|x| gelu_tanh(isa, x)),
            Activation::Sigmoid => map!(|x| Sigmoid {}.eval(isa, x)),
            Activation::Silu => map!(|x| Silu {}.eval(isa, x)),
            Activation::Swish(alpha) => map!(|x| Swish { alpha }.eval(isa, x)),
            Activation::Tanh => map!(|x| Tanh {}.eval(isa, x)),
            Activation::HardSwish => {
                map!(|x| ops.mul(x, relu(ops, ops.mul_add(x, ops.splat(1.0 / 6.0), ops.splat(0.5)), 1.0)))
            }
        }
    }
}

pub(crate) fn operators() -> Vec<Operator> {
    let quick = |call: &Call<'_>| kernel(call, Activation::Swish(call.float("alpha")?.unwrap_or(QUICK)));
    vec![
        Operator::new("ai.tensorcell.Activation", 1..=1, rule, |call| kernel(call, Activation::of(call)?)).pointwise(),
        Operator::new("com.microsoft.Gelu", 1..=1, rule, |call| kernel(call, Activation::Gelu)),
        Operator::new("com.microsoft.BiasGelu", 2..=2, rule, |call| kernel(call, Activation::Gelu)),
        Operator::new("com.microsoft.FastGelu", 1..=2, rule, |call| kernel(call, Activation::GeluTanh)),
        Operator::new("com.microsoft.QuickGelu", 1..=1, rule, quick),
    ]
}

/// A second input is a bias, which is added along the last axis first.
fn rule(call: &Call<'_>) -> Result<Facts> {
    if let (Some(x), Some(bias)) = (call.input(0).dims(), call.input(1).dims()) {
        let fits = matches!((x, bias), ([.., last], [size]) if !last.differs(size));
        ensure!(fits, "its bias of shape {bias:?} does not fit the last axis of {x:?}");
    }
    call.common_dtype(0..2)?;
    one(call.input(0).ty.clone())
}

fn kernel(call: &Call<'_>, activation: Activation) -> Result<Kernel> {
    /// Elements that are copied and then changed while they are in the nearest cache.
    const TILE: usize = 2048;
    call.require(0, &[DType::F32])?;
    Kernel::dense(move |inputs, outputs, threads| {
        let (x, bias) = (inputs.get(0)?.values::<f32>()?, inputs.optional_values::<f32>(1)?);
        let width = bias.map_or(1, <[f32]>::len);
        let tile = (TILE / width).max(1) * width;
        threads.rows(outputs[0].values()?, width, 4 * width, |first, part| {
            for (y, x) in part.chunks_mut(tile).zip(x[first * width..].chunks(tile)) {
                y.copy_from_slice(&x[..y.len()]);
                if let Some(bias) = bias {
                    y.chunks_exact_mut(width).for_each(|y| y.iter_mut().zip(bias).for_each(|(y, bias)| *y += bias));
                }
                activation.apply(y);
            }
            Ok(())
        })
    })
}

#[test]
fn gelu_is_close_to_its_formula_everywhere() {
    // The integral of the normal density, by Simpson's rule.
    let exact = |x: f64| {
        let density = |step: f64| (-(x * step / 400.0).powi(2) / 2.0).exp() / std::f64::consts::TAU.sqrt();
        let panel = |step: f64| density(step) + 4.0 * density(step + 0.5) + density(step + 1.0);
        x * (0.5 + (0..400).map(|step| panel(step.into())).sum::<f64>() * x / 2400.0)
    };
    let by_tanh = |x: f64| x * (0.5 + 0.5 * (0.797_884_560_8 * (x + 0.044_715 * x.powi(3))).tanh());
    for (activation, formula) in [(Activation::Gelu, exact as fn(f64) -> f64), (Activation::GeluTanh, by_tanh)] {
        let x = Vec::from_iter((-1200..1200).map(|step| step as f32 / 100.0));
        let (mut y, mut extremes) = (x.clone(), [f32::NAN, f32::INFINITY, f32::MIN, 0.0]);
        activation.apply(&mut y);
        for (x, y) in x.into_iter().map(f64::from).zip(y) {
            assert!((f64::from(y) - formula(x)).abs() <= 3e-7 * x.max(1.0), "{activation:?} of {x} is {y}");
        }
        activation.apply(&mut extremes);
        assert!(
            extremes[0].is_nan() && extremes[1] == f32::INFINITY && extremes[2].abs() < 1e-12 && extremes[3] == 0.0
        );
    }
}
