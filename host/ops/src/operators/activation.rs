//! The activations that fused operators apply to their results, and the standalone operators: our `Activation` and
//! onnxruntime's GELU variants.

use rten_simd::functional::simd_map;
use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp, SimdUnaryOp};
use rten_vecmath::Swish;
use tensorcell_ir::{DType, Facts};

use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::kernels::exponential::{gelu, gelu_tanh, sigmoid, silu, tanh};
use crate::{Call, Kernel, Operator, Result, cost};

/// The sigmoid slope that approximates the normal CDF, as in QuickGELU.
const QUICK_GELU_SLOPE: f32 = 1.702;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Activation {
    #[default]
    None,
    /// Clamps to the range from zero to this bound.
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
            "quick_gelu" => Self::Swish(QUICK_GELU_SLOPE),
            "tanh" => Self::Tanh,
            "hard_swish" => Self::HardSwish,
            other => return Err(invalid!("it has the unknown activation {other:?}")),
        })
    }

    /// Whether it is too expensive to apply while a kernel's sums are in registers, as a clamp is.
    pub fn is_transcendental(self) -> bool {
        !matches!(self, Self::None | Self::Relu(_))
    }

    /// Writes the results for `x` to `out`.
    pub fn map(self, x: &[f32], out: &mut [f32]) {
        Apply(self, Some(x), out).dispatch();
    }

    pub fn apply(self, values: &mut [f32]) {
        if self != Self::None {
            Apply(self, None, values).dispatch();
        }
    }
}

/// Keeps `x` between zero and `bound`. In this order of operands, NaN stays NaN on every instruction set.
#[inline(always)]
pub(crate) fn relu<O: NumOps<f32>>(ops: O, x: O::Simd, bound: f32) -> O::Simd {
    ops.min(ops.splat(bound), ops.max(ops.zero(), x))
}

/// Without a source, the values are changed in place.
struct Apply<'a>(Activation, Option<&'a [f32]>, &'a mut [f32]);

impl SimdOp for Apply<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self(activation, source, values) = self;
        let ops = isa.f32();
        macro_rules! map {
            ($values:expr, |$x:ident| $result:expr) => {{
                let last: &mut [f32] = $values;
                if let Some(source) = source {
                    last.copy_from_slice(&source[source.len() - last.len()..]);
                }
                simd_map(
                    ops,
                    last,
                    #[inline(always)]
                    |$x| $result,
                );
            }};
        }
        macro_rules! four_vectors_at_a_time {
            ($function:ident) => {{
                let mut groups = values.chunks_exact_mut(4 * ops.len());
                for (number, group) in groups.by_ref().enumerate() {
                    let x = source.map_or(&*group, |source| &source[number * group.len()..]);
                    for (index, y) in $function(isa, ops.load_many::<4>(x)).into_iter().enumerate() {
                        ops.store(y, &mut group[index * ops.len()..]);
                    }
                }
                map!(groups.into_remainder(), |x| $function(isa, [x])[0])
            }};
        }
        match activation {
            Activation::None => map!(values, |x| x),
            Activation::Relu(bound) => map!(values, |x| relu(ops, x, bound)),
            Activation::Gelu => four_vectors_at_a_time!(gelu),
            Activation::GeluTanh => four_vectors_at_a_time!(gelu_tanh),
            Activation::Sigmoid => four_vectors_at_a_time!(sigmoid),
            Activation::Silu => four_vectors_at_a_time!(silu),
            Activation::Swish(alpha) => map!(values, |x| Swish { alpha }.eval(isa, x)),
            Activation::Tanh => four_vectors_at_a_time!(tanh),
            Activation::HardSwish => {
                map!(values, |x| ops.mul(x, relu(ops, ops.mul_add(x, ops.splat(1.0 / 6.0), ops.splat(0.5)), 1.0)))
            }
        }
    }
}

pub(crate) fn operators() -> Vec<Operator> {
    let quick = |call: &Call<'_>| kernel(call, Activation::Swish(call.float("alpha")?.unwrap_or(QUICK_GELU_SLOPE)));
    vec![
        Operator::define(schemas::ACTIVATION, rule, |call| kernel(call, Activation::of(call)?)).element_wise(),
        Operator::define(schemas::GELU, rule, |call| kernel(call, Activation::Gelu)).with_cost(cost::linear),
        Operator::define(schemas::BIAS_GELU, rule, |call| kernel(call, Activation::Gelu)).with_cost(cost::linear),
        Operator::define(schemas::FAST_GELU, rule, |call| kernel(call, Activation::GeluTanh)).with_cost(cost::linear),
        Operator::define(schemas::QUICK_GELU, rule, quick).with_cost(cost::linear),
    ]
}

mod schemas {
    pub const ACTIVATION: &str = "ai.tensorcell.Activation 1; (x) -> (y);
        <activation = '' | 'relu' | 'relu6' | 'gelu' | 'gelu_tanh' | 'sigmoid' | 'silu' | 'quick_gelu' | 'tanh' | 'hard_swish'>";
    pub const GELU: &str = "com.microsoft.Gelu 1; (X: T) -> (Y: T); T: floats bf16";
    pub const BIAS_GELU: &str = "com.microsoft.BiasGelu 1; (A: T, B: T) -> (C: T); T: floats bf16";
    pub const FAST_GELU: &str = "com.microsoft.FastGelu 1; (X: T, bias?: T) -> (Y: T); T: floats bf16";
    pub const QUICK_GELU: &str = "com.microsoft.QuickGelu 1; (X: T) -> (Y: T); <alpha = 1.702>; T: floats bf16";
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
    /// Elements that are copied and then activated while they are in the L1 cache.
    const TILE: usize = 2048;
    call.require(0, &[DType::F32])?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?.values::<f32>()?;
        let bias = inputs.optional_values::<f32>(1)?;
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
        let mut y = x.clone();
        let mut extremes = [f32::NAN, f32::INFINITY, f32::MIN, 0.0];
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

#[test]
fn sigmoid_and_tanh_have_a_small_relative_error() {
    let x = Vec::from_iter((-80_000..=80_000).flat_map(|step| [step as f32 / 1e3, step as f32 / 1e7]));
    let logistic: fn(f64) -> f64 = |x| 1.0 / (1.0 + (-x).exp());
    for (activation, formula, bound) in [(Activation::Sigmoid, logistic, 2e-6), (Activation::Tanh, f64::tanh, 5e-7)] {
        let mut y = vec![0.0; x.len()];
        activation.map(&x, &mut y);
        for (&x, &y) in x.iter().zip(&y) {
            let want = formula(x.into());
            assert!((f64::from(y) - want).abs() <= bound * want.abs(), "{activation:?}({x}) = {y}");
        }
    }
}
