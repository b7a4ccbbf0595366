//! Unary operators: mathematical functions, activations and predicates.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use rten_simd::SimdUnaryOp;
use rten_vecmath as vecmath;
use tensorcell_ir::{DType, Dim, Facts};

use super::engine::{map, map_slices};
use super::special_functions::{Elu, Erf, Mish, SinCos, elu, erf, sigmoid, softplus};
use super::trigonometry;
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::registry::ambiguity::{reads_nan, reads_non_finite};
use crate::framework::symbolic::{propagate_values, shaped_like};
use crate::kernels::convert::read_scalar;
use crate::kernels::number::{Number, compute_dtype, unsupported, with_exact, with_real};
use crate::kernels::simd::{as_uninit, map_into, vectorized};
use crate::operators::activation::Activation;
use crate::{Call, Kernel, Operator, Primitive, Result, Traits};

/// A function of floats with up to two parameters: on slices of `f32`, and of `f64`.
#[derive(Clone, Copy)]
struct Function {
    single: fn(&[f32], &mut [f32], [f32; 2]),
    double: fn(&[f64], &mut [f64], [f64; 2]),
    /// The cost of one element, relative to an addition.
    cost: usize,
}

/// A [`Function`] from one formula for both types, or from a vector routine and a formula for `f64`.
macro_rules! function {
    (|$x:ident $(, $parameters:pat_param)?| $formula:expr) => {
        Function {
            single: |x, out, _parameters| {
                $(let $parameters = _parameters;)?
                vectorized!(f32, map_into(x, out, move |$x: f32| $formula))
            },
            double: |x, out, _parameters| {
                $(let $parameters = _parameters;)?
                map_into(x, out, move |$x: f64| $formula)
            },
            cost: 1,
        }
    };
    ($double:path, activation: $activation:ident) => {
        Function {
            single: |x, out, _| Activation::$activation.map(x, out),
            double: |x, out, _| map_into(x, out, $double),
            cost: 3,
        }
    };
    ($double:path, single: $single:path) => {
        Function {
            single: |x, out, _| vectorized!(f32, map_into(x, out, $single)),
            double: |x, out, _| map_into(x, out, $double),
            cost: 3,
        }
    };
    (|$x:ident $(, $parameters:pat_param)?| $formula:expr, $routine:expr) => {
        Function {
            single: |x, out, _parameters| {
                $(let $parameters = _parameters;)?
                // SAFETY: the routine writes only results.
                $routine.map(x, unsafe { as_uninit(out) });
            },
            double: |x, out, _parameters| {
                $(let $parameters = _parameters;)?
                map_into(x, out, move |$x: f64| $formula)
            },
            cost: 3,
        }
    };
}

/// A kernel constructor from a formula over each compute type `T`.
macro_rules! each_number {
    ($T:ident => $function:expr) => {
        |_| {
            Kernel::dense(|inputs, outputs, threads| {
                with_exact!(outputs[0].dtype, $T => map::<$T, $T>(inputs.get(0)?, &mut outputs[0], threads, $function))
            })
        }
    };
}

/// The default of `LeakyRelu`.
const LEAKY_SLOPE: f32 = 0.01;

pub(super) fn operators() -> Vec<Operator> {
    let plain = |schema, function| real(schema, &[], function);
    let slow = |schema, function| real(schema, &[], Function { cost: 16, ..function });
    let test = |call: &Call<'_>| one(shaped_like(DType::Bool, call.input(0)));
    vec![
        Operator::define(schemas::ABS, same_type, each_number!(T => T::magnitude))
            .with(Traits::FLOAT16_SAFE)
            .fuses_as(|_| Some(Primitive::Magnitude)),
        Operator::define(schemas::NEG, neg_rule, each_number!(T => T::negated))
            .with(Traits::FLOAT16_SAFE)
            .fuses_as(|_| Some(Primitive::Negate)),
        Operator::define(schemas::RELU, same_type, each_number!(T => |x| if x.is_below_zero() { T::ZERO } else { x }))
            .with(Traits::FLOAT16_SAFE)
            .fuses_as(|_| Some(Primitive::Relu)),
        Operator::define(schemas::SIGN, same_type, each_number!(T => sign))
            .with(Traits::DISCONTINUOUS)
            .ambiguous_values(reads_nan),
        Operator::define(schemas::CLIP, clip_rule, clip)
            .since(6)
            .with(Traits::CLAMPS | Traits::FLOAT16_SAFE)
            .fuses_as(|call| (call.version >= 11).then_some(Primitive::Clip))
            .ambiguous_values(reads_non_finite),
        Operator::define(schemas::IS_NAN, test, is_nan)
            .with(Traits::TAKES_ANY_FLOAT)
            .fuses_as(|_| Some(Primitive::IsNan)),
        Operator::define(schemas::IS_INF, test, is_inf),
        Operator::define(schemas::GELU, same_type, gelu).with(Traits::FLOAT16_SAFE),
        plain(schemas::CEIL, function!(|x| x.ceil()))
            .with(Traits::DISCONTINUOUS | Traits::PRECISION_SENSITIVE)
            .fuses_as(|_| Some(Primitive::Ceiling)),
        plain(schemas::FLOOR, function!(|x| x.floor()))
            .with(Traits::DISCONTINUOUS | Traits::PRECISION_SENSITIVE)
            .fuses_as(|_| Some(Primitive::Floor)),
        plain(schemas::ROUND, function!(|x| x.round_ties_even()))
            .with(Traits::DISCONTINUOUS | Traits::PRECISION_SENSITIVE)
            .fuses_as(|_| Some(Primitive::Round)),
        plain(schemas::RECIPROCAL, function!(|x| 1.0 / x))
            .with(Traits::COMPRESSES_RANGE | Traits::PREFERS_FLOAT32)
            .fuses_as(|_| Some(Primitive::Reciprocal)),
        plain(schemas::SQRT, function!(|x| x.sqrt())).with(Traits::FLOAT16_SAFE).fuses_as(|_| Some(Primitive::Root)),
        plain(schemas::EXP, function!(|x| x.exp(), vecmath::Exp {})).with(Traits::PREFERS_FLOAT32),
        plain(schemas::LOG, function!(|x| x.ln(), vecmath::Ln {}))
            .with(Traits::COMPRESSES_RANGE | Traits::PREFERS_FLOAT32 | Traits::PRECISION_SENSITIVE),
        plain(schemas::LOG1P, function!(|x| x.ln_1p(), vecmath::Ln1p {})),
        plain(schemas::ERF, function!(|x| erf(x), Erf)).with(Traits::COMPRESSES_RANGE | Traits::FLOAT16_SAFE),
        plain(schemas::SIN, function!(|x| trigonometry::sin_cos::<false>(x), SinCos(vecmath::Sin::new())))
            .with(Traits::COMPRESSES_RANGE | Traits::FLOAT16_SAFE | Traits::PRECISION_SENSITIVE),
        plain(schemas::COS, function!(|x| trigonometry::sin_cos::<true>(x), SinCos(vecmath::Cos::new())))
            .with(Traits::COMPRESSES_RANGE | Traits::FLOAT16_SAFE | Traits::PRECISION_SENSITIVE),
        plain(schemas::TANH, function!(trigonometry::tanh, activation: Tanh))
            .with(Traits::COMPRESSES_RANGE | Traits::FLOAT16_SAFE),
        slow(schemas::EXPM1, function!(|x| x.exp_m1())),
        slow(schemas::TAN, function!(|x| x.tan())).with(Traits::PRECISION_SENSITIVE),
        plain(schemas::ASIN, function!(f64::asin, single: trigonometry::asin)).with(Traits::PRECISION_SENSITIVE),
        plain(schemas::ACOS, function!(f64::acos, single: trigonometry::acos)).with(Traits::PRECISION_SENSITIVE),
        plain(schemas::ATAN, function!(f64::atan, single: trigonometry::atan)),
        slow(schemas::SINH, function!(|x| x.sinh())),
        slow(schemas::COSH, function!(|x| x.cosh())),
        slow(schemas::ASINH, function!(|x| Number::from_f64(libm::asinh(x.to_f64())))),
        slow(schemas::ACOSH, function!(|x| Number::from_f64(acosh(x.to_f64())))).with(Traits::PRECISION_SENSITIVE),
        slow(schemas::ATANH, function!(|x| x.atanh())).with(Traits::PRECISION_SENSITIVE),
        plain(schemas::SIGMOID, function!(sigmoid, activation: Sigmoid))
            .with(Traits::COMPRESSES_RANGE | Traits::FLOAT16_SAFE),
        plain(schemas::SOFTPLUS, function!(|x| softplus(x), vecmath::Softplus {})).with(Traits::FLOAT16_SAFE),
        plain(schemas::SOFTSIGN, function!(|x| x / (1.0 + x.abs()))).with(Traits::FLOAT16_SAFE),
        plain(schemas::MISH, function!(|x| x * softplus(x).tanh(), Mish)).with(Traits::FLOAT16_SAFE),
        plain(schemas::HARD_SWISH, function!(|x| x * (x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0)))
            .with(Traits::FLOAT16_SAFE),
        real(
            schemas::HARD_SIGMOID,
            &[("alpha", 0.2), ("beta", 0.5)],
            function!(|x, [a, b]| (a * x + b).clamp(0.0, 1.0)),
        )
        .with(Traits::COMPRESSES_RANGE | Traits::FLOAT16_SAFE),
        real(schemas::LEAKY_RELU, &[("alpha", LEAKY_SLOPE)], function!(|x, [a, _]| if x < 0.0 { a * x } else { x }))
            .with(Traits::FLOAT16_SAFE)
            .fuses_as(|call| Some(Primitive::Leaky(Some(call.float("alpha").ok()?.unwrap_or(LEAKY_SLOPE))))),
        real(schemas::THRESHOLDED_RELU, &[("alpha", 1.0)], function!(|x, [a, _]| if x > a { x } else { 0.0 }))
            .with(Traits::DISCONTINUOUS),
        real(
            schemas::SWISH,
            &[("alpha", 1.0)],
            function!(|x, [a, _]| x / (1.0 + (-a * x).exp()), vecmath::Swish { alpha: a }),
        ),
        real(schemas::ELU, &[("alpha", 1.0)], function!(|x, [a, _]| elu(x, [1.0, a, 1.0]), Elu([1.0, a, 1.0])))
            .with(Traits::FLOAT16_SAFE),
        real(
            schemas::CELU,
            &[("alpha", 1.0)],
            function!(|x, [a, _]| elu(x, [1.0, a, 1.0 / a]), Elu([1.0, a, 1.0 / a])),
        ),
        real(
            schemas::SELU,
            &[("alpha", 1.673_263_2), ("gamma", 1.050_701)],
            function!(|x, [a, g]| elu(x, [g, g * a, 1.0]), Elu([g, g * a, 1.0])),
        )
        .since(6)
        .with(Traits::FLOAT16_SAFE),
        real(
            schemas::SHRINK,
            &[("bias", 0.0), ("lambd", 0.5)],
            function!(|x, [b, l]| if x < -l {
                x + b
            } else if x > l {
                x - b
            } else {
                0.0
            }),
        )
        .with(Traits::DISCONTINUOUS),
    ]
}

mod schemas {
    pub const ABS: &str = "Abs 1 6 13; (X: T) -> (Y: T);
        ..6 <consumed_inputs?: ints>;
        T: floats; 6.. T: signed unsigned; 13.. T: bf16";
    pub const NEG: &str = "Neg 1 6 13; (X: T) -> (Y: T);
        ..6 <consumed_inputs?: ints>;
        T: floats; 6.. T: signed; 13.. T: bf16";
    pub const RELU: &str = "Relu 1 6 13 14; (X: T) -> (Y: T);
        ..6 <consumed_inputs?: ints>;
        T: floats; 13.. T: bf16; 14.. T: signed";
    pub const SIGN: &str = "Sign 9 13; (input: T) -> (output: T); T: numbers; 13.. T: bf16";
    pub const CLIP: &str = "Clip 1 6 11 12 13;
        ..11 (input: T) -> (output: T);
        11.. (input: T, min?: T, max?: T) -> (output: T);
        ..6 <consumed_inputs?: ints, max?: float, min?: float>; 6..11 <max = 3.4028235e38, min = -3.4028235e38>;
        T: floats; 12.. T: signed unsigned; 13.. T: bf16";
    pub const IS_NAN: &str = "IsNaN 9 13 20; (X: T1) -> (Y: bool); T1: floats; 13.. T1: bf16; 20.. T1: float8";
    pub const IS_INF: &str = "IsInf 10 20; (X: T1) -> (Y: bool);
        <detect_negative = 1, detect_positive = 1>;
        T1: f32 f64; 20.. T1: f16 bf16 float8";
    pub const GELU: &str = "Gelu 20; (X: T) -> (Y: T); <approximate = 'none' | 'tanh'>; T: floats bf16";
    pub const CEIL: &str = "Ceil 1 6 13; (X: T) -> (Y: T); ..6 <consumed_inputs?: ints>; T: floats; 13.. T: bf16";
    pub const FLOOR: &str = "Floor 1 6 13; (X: T) -> (Y: T); ..6 <consumed_inputs?: ints>; T: floats; 13.. T: bf16";
    pub const ROUND: &str = "Round 11 22; (X: T) -> (Y: T); T: floats; 22.. T: bf16";
    pub const RECIPROCAL: &str = "Reciprocal 1 6 13; (X: T) -> (Y: T);
        ..6 <consumed_inputs?: ints>;
        T: floats; 13.. T: bf16";
    pub const SQRT: &str = "Sqrt 1 6 13; (X: T) -> (Y: T); ..6 <consumed_inputs?: ints>; T: floats; 13.. T: bf16";
    pub const EXP: &str = "Exp 1 6 13; (input: T) -> (output: T);
        ..6 <consumed_inputs?: ints>;
        T: floats; 13.. T: bf16";
    pub const LOG: &str = "Log 1 6 13; (input: T) -> (output: T);
        ..6 <consumed_inputs?: ints>;
        T: floats; 13.. T: bf16";
    pub const LOG1P: &str = "Log1p 29; (input: T) -> (output: T); T: floats bf16";
    pub const ERF: &str = "Erf 9 13; (input: T) -> (output: T); T: floats; ..13 T: signed unsigned; 13.. T: bf16";
    pub const SIN: &str = "Sin 7 22; (input: T) -> (output: T); T: floats; 22.. T: bf16";
    pub const COS: &str = "Cos 7 22; (input: T) -> (output: T); T: floats; 22.. T: bf16";
    pub const TANH: &str = "Tanh 1 6 13; (input: T) -> (output: T);
        ..6 <consumed_inputs?: ints>;
        T: floats; 13.. T: bf16";
    pub const EXPM1: &str = "Expm1 29; (input: T) -> (output: T); T: floats bf16";
    pub const TAN: &str = "Tan 7 22; (input: T) -> (output: T); T: floats; 22.. T: bf16";
    pub const ASIN: &str = "Asin 7 22; (input: T) -> (output: T); T: floats; 22.. T: bf16";
    pub const ACOS: &str = "Acos 7 22; (input: T) -> (output: T); T: floats; 22.. T: bf16";
    pub const ATAN: &str = "Atan 7 22; (input: T) -> (output: T); T: floats; 22.. T: bf16";
    pub const SINH: &str = "Sinh 9 22; (input: T) -> (output: T); T: floats; 22.. T: bf16";
    pub const COSH: &str = "Cosh 9 22; (input: T) -> (output: T); T: floats; 22.. T: bf16";
    pub const ASINH: &str = "Asinh 9 22; (input: T) -> (output: T); T: floats; 22.. T: bf16";
    pub const ACOSH: &str = "Acosh 9 22; (input: T) -> (output: T); T: floats; 22.. T: bf16";
    pub const ATANH: &str = "Atanh 9 22; (input: T) -> (output: T); T: floats; 22.. T: bf16";
    pub const SIGMOID: &str = "Sigmoid 1 6 13; (X: T) -> (Y: T); ..6 <consumed_inputs?: ints>; T: floats; 13.. T: bf16";
    pub const SOFTPLUS: &str = "Softplus 1 22; (X: T) -> (Y: T); T: floats; 22.. T: bf16";
    pub const SOFTSIGN: &str = "Softsign 1 22; (input: T) -> (output: T); T: floats; 22.. T: bf16";
    pub const MISH: &str = "Mish 18 22; (X: T) -> (Y: T); T: floats; 22.. T: bf16";
    pub const HARD_SWISH: &str = "HardSwish 14 22; (X: T) -> (Y: T); T: floats; 22.. T: bf16";
    pub const HARD_SIGMOID: &str = "HardSigmoid 1 6 22; (X: T) -> (Y: T);
        <alpha = 0.2, beta = 0.5>; ..6 <consumed_inputs?: ints>;
        T: floats; 22.. T: bf16";
    pub const LEAKY_RELU: &str = "LeakyRelu 1 6 16; (X: T) -> (Y: T);
        <alpha = 0.01>; ..6 <consumed_inputs?: ints>;
        T: floats; 16.. T: bf16";
    pub const THRESHOLDED_RELU: &str = "ThresholdedRelu 1 10 22; (X: T) -> (Y: T);
        <alpha = 1.0>;
        T: floats; 22.. T: bf16";
    pub const SWISH: &str = "Swish 24; (X: T) -> (Y: T); <alpha = 1.0>; T: floats bf16";
    pub const ELU: &str = "Elu 1 6 22; (X: T) -> (Y: T);
        <alpha = 1.0>; ..6 <consumed_inputs?: ints>;
        T: floats; 22.. T: bf16";
    pub const CELU: &str = "Celu 12 28;
        ..28 (X: f32) -> (Y: f32);
        28.. (X: T) -> (Y: T);
        <alpha = 1.0>;
        T: floats bf16";
    pub const SELU: &str = "Selu 1 6 22; (X: T) -> (Y: T);
        ..6 <alpha = 1.6732, consumed_inputs?: ints, gamma = 1.0507>; 6.. <alpha = 1.6732632, gamma = 1.050701>;
        T: floats; 22.. T: bf16";
    pub const SHRINK: &str = "Shrink 9; (input: T) -> (output: T); <bias = 0.0, lambd = 0.5>; T: numbers";
}

/// Unlike the standard library's, libm's functions do not overflow for the largest floats.
fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

fn same_type(call: &Call<'_>) -> Result<Facts> {
    one(shaped_like(call.dtype(0), call.input(0)))
}

fn neg_rule(call: &Call<'_>) -> Result<Facts> {
    let x = call.input(0);
    one(propagate_values(shaped_like(x.dtype(), x), |_| {
        Some(x.elements()?.iter().map(|element| element * -1).collect())
    }))
}

/// An operator on floats, with the names and defaults of its parameters.
fn real(schema: &'static str, attributes: &'static [(&str, f32)], function: Function) -> Operator {
    Operator::define(schema, same_type, move |call| {
        let mut parameters = [0.0; 2];
        for (parameter, &(name, default)) in parameters.iter_mut().zip(attributes) {
            *parameter = call.float(name)?.unwrap_or(default);
        }
        real_kernel(function, parameters, call.op.is("Shrink"))
    })
}

/// With `integers`, it also takes those that a double holds exactly.
fn real_kernel(Function { single, double, cost }: Function, parameters: [f32; 2], integers: bool) -> Result<Kernel> {
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let out = &mut outputs[0];
        let exact = integers && x.dtype.is_integer() && (8..64).contains(&x.dtype.bits());
        match if exact { DType::F64 } else { compute_dtype(x.dtype) } {
            DType::F32 => map_slices(x, out, threads, cost, |x, out| single(x, out, parameters)),
            DType::F64 => map_slices(x, out, threads, 16, |x, out| double(x, out, parameters.map(f64::from))),
            _ => Err(unsupported(x.dtype)),
        }
    })
}

fn gelu(call: &Call<'_>) -> Result<Kernel> {
    let function = match call.string("approximate")?.unwrap_or("none") {
        "none" => function!(|x| 0.5 * x * (1.0 + erf(x * FRAC_1_SQRT_2)), vecmath::Gelu {}),
        "tanh" => function!(
            |x| 0.5 * x * (1.0 + (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x)).tanh()),
            vecmath::ApproxGelu {}
        ),
        other => return Err(invalid!("its approximate must be none or tanh, not {other:?}")),
    };
    real_kernel(function, [0.0; 2], false)
}

fn clip_rule(call: &Call<'_>) -> Result<Facts> {
    for bound in (1..3).filter_map(|index| call.input(index).dims()) {
        ensure!(!bound.iter().any(|dim| dim.differs(&Dim::Known(1))), "a bound must be one value, not {bound:?}");
    }
    one(shaped_like(call.common_dtype(0..3)?, call.input(0)))
}

/// What an omitted bound of a float stands for.
fn largest_finite(dtype: DType) -> Option<f64> {
    match dtype {
        DType::F16 => Some(half::f16::MAX.into()),
        DType::BF16 => Some(half::bf16::MAX.into()),
        DType::F32 => Some(f32::MAX.into()),
        DType::F64 => Some(f64::MAX),
        _ => None,
    }
}

fn clip(call: &Call<'_>) -> Result<Kernel> {
    let attributes = [call.float("min")?.unwrap_or(f32::MIN), call.float("max")?.unwrap_or(f32::MAX)];
    let attributes = (call.version < 11).then_some(attributes);
    Kernel::dense(move |inputs, outputs, threads| {
        with_exact!(outputs[0].dtype, T => {
            let widest = match largest_finite(outputs[0].dtype) {
                Some(largest) => [-largest, largest].map(T::from_f64),
                None => [T::LOWEST, T::HIGHEST],
            };
            let converted = |bounds: [f32; 2]| bounds.map(|bound| T::from_f64(bound.into()));
            let [low, high] = attributes.map_or(widest, converted);
            let low = inputs.optional(1).map_or(Ok(low), |min| read_scalar(min, "min"))?;
            let high = inputs.optional(2).map_or(Ok(high), |max| read_scalar(max, "max"))?;
            map(inputs.get(0)?, &mut outputs[0], threads, move |x: T| {
                let x = if x < low { low } else { x };
                if x > high { high } else { x }
            })
        })
    })
}

fn is_nan(_: &Call<'_>) -> Result<Kernel> {
    Kernel::dense(|inputs, outputs, threads| {
        let x = inputs.get(0)?;
        with_real!(x.dtype, T => map(x, &mut outputs[0], threads, |x: T| u8::from(x.is_nan())))
    })
}

fn is_inf(call: &Call<'_>) -> Result<Kernel> {
    let negative = call.flag("detect_negative", true)?;
    let positive = call.flag("detect_positive", true)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        with_real!(x.dtype, T => map(x, &mut outputs[0], threads, move |x: T| {
            u8::from(negative & (x == T::LOWEST) | positive & (x == T::HIGHEST))
        }))
    })
}

#[inline(always)]
fn sign<T: Number>(x: T) -> T {
    if x > T::ZERO {
        T::ONE
    } else if x < T::ZERO {
        T::ONE.negated()
    } else {
        x.magnitude()
    }
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        21 Abs: f32[7]{-inf,-2.5,0,0.001,1.5,inf,nan} -> f32[7]{inf,2.5,0,0.001,1.5,inf,nan}
        21 Neg: f32[7]{-inf,-2.5,0,0.001,1.5,inf,nan} -> f32[7]{inf,2.5,-0,-0.001,-1.5,-inf,nan}
        21 Relu: f32[7]{-inf,-2.5,0,0.001,1.5,inf,nan} -> f32[7]{0,0,0,0.001,1.5,inf,nan}
        21 Sqrt: f32[7]{-inf,-2.5,0,0.001,1.5,inf,nan} -> f32[7]{nan,nan,0,0.03162278,1.224745,inf,nan}
        21 Exp: f32[7]{-inf,-2.5,0,0.001,1.5,inf,nan} -> f32[7]{0,0.082085,1,1.001001,4.481689,inf,nan}
        21 Log: f32[7]{-inf,-2.5,0,0.001,1.5,inf,nan} -> f32[7]{nan,nan,-inf,-6.907755,0.4054651,inf,nan}
        21 Erf: f32[7]{-inf,-2.5,0,0.001,1.5,inf,nan} -> f32[7]{-1,-0.9995931,0,0.001128379,0.9661052,1,nan}
        21 Round: f32[7]{-inf,-2.5,0,0.001,1.5,inf,nan} -> f32[7]{-inf,-2,0,0,2,inf,nan}
        21 Ceil: f32[7]{-inf,-2.5,0,0.001,1.5,inf,nan} -> f32[7]{-inf,-2,0,1,2,inf,nan}
        21 Reciprocal: f32[7]{-inf,-2.5,0,0.001,1.5,inf,nan} -> f32[7]{-0,-0.4,inf,999.9999,0.6666667,0,nan}
        21 IsNaN: f8e4m3fn[2]{0x7f,0x7e} -> bool[2]{true,false}
        21 IsInf: f8e5m2[2]{0xfc,0x7b} -> bool[2]{true,false}
        21 Shrink<bias=1.0, lambd=1.5>: i8[3]{-5,1,7} -> i8[3]{-4,0,6}
        21 IsNaN: f32[7]{-inf,-2.5,0,0.001,1.5,inf,nan} -> bool[7]{false,false,false,false,false,false,true}
        21 Tanh: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{-1,-0.6043678,0,0.0009999996,0.9866143}
        21 Sigmoid: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{0,0.3318123,0.5,0.50025,0.9241418}
        21 Softplus: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{9.357623e-14,0.403186,0.6931472,0.6936473,2.57889}
        21 Softsign: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{-0.9677419,-0.4117647,0,0.000999001,0.7142857}
        21 Mish: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{-2.807287e-12,-0.2678702,0,0.00060032,2.471392}
        21 HardSwish: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{-0,-0.2683333,0,0.0005001667,2.291667}
        21 HardSigmoid: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{0,0.36,0.5,0.5002,1}
        21 LeakyRelu: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{-0.3,-0.007,0,0.001,2.5}
        21 Elu<alpha=2.0>: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{-2,-1.006829,0,0.001,2.5}
        21 Celu<alpha=2.0>: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{-1.999999,-0.5906239,0,0.001,2.5}
        21 Selu: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{-1.758099,-0.885053,0,0.001050701,2.626753}
        21 Shrink<bias=0.1>: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{-29.9,-0.6,0,0,2.4}
        21 Gelu: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{-0,-0.1693746,0,0.000500399,2.484476}
        21 Gelu<approximate="tanh">: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{-0,-0.1694298,0,0.000500399,2.484916}
        21 Sin: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{0.9880316,-0.6442177,0,0.0009999999,0.5984721}
        21 Atan: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{-1.537475,-0.6107259,0,0.0009999997,1.19029}
        21 Sign: f32[5]{-30,-0.7,0,0.001,2.5} -> f32[5]{-1,-1,0,1,1}
        21 Tanh: f32[3]{-inf,inf,nan} -> f32[3]{-1,1,nan}
        21 Sigmoid: f32[3]{-inf,inf,nan} -> f32[3]{0,1,nan}
        21 Erf: f64[2]{0.5,-3} -> f64[2]{0.5204998778130465,-0.9999779095030014}
        21 Exp: f16[2]{1,12} -> f16[2]{2.719,inf}
        21 Asinh: f32[2]{-3e38,0.5} -> f32[2]{-89.29,0.4812118}
        21 Acosh: f32[3]{3e38,1,-3e38} -> f32[3]{89.29,0,nan}
        21 Abs: i8[2]{-128,-3} -> i8[2]{-128,3}
        21 IsInf<detect_negative=0>: f32[7]{-inf,-2.5,0,0.001,1.5,inf,nan}
           -> bool[7]{false,false,false,false,false,true,false}
        9 Clip<min=-1.0, max=1.0>: f32[7]{-inf,-2.5,0,0.001,1.5,inf,nan} -> f32[7]{-1,-1,0,0.001,1,1,nan}
        13 Clip: i64[3]{-5,0,5}; _; i64[]{2} -> i64[3]{-5,0,2}
        13 Clip: f32[2]{0,9}; f32[]{5}; f32[]{2} -> f32[2]{2,2}
        21 Exp: i32[1]{1} -> error: element type i32 is not supported
        "#,
    );
}
