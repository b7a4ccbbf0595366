//! Arithmetic on two or more operands.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tensorcell_ir::{DType, Dim, Facts};

use super::engine::{map, zip, zip_wide};
use super::{Combine, broadcast_fact, broadcasting};
use crate::framework::call::one;
use crate::framework::error::ensure;
use crate::framework::memory::scratch;
use crate::framework::registry::ambiguity::{is_exact, reads_nan};
use crate::framework::symbolic::at_least;
use crate::kernels::convert::{read, read_scalar, width, write};
use crate::kernels::number::{Number, compute_dtype, integer_bounds, with_compute_type, with_exact, with_real};
use crate::kernels::strided::with_width;
use crate::{Body, Call, Inputs, Kernel, Operator, Output, Primitive, Result, Threads, Traits, View};

pub(super) type Binary = fn([View<'_>; 2], &mut Output<'_>, &dyn Threads) -> Result<()>;

/// A [`Binary`] from a function over each compute type `T`.
macro_rules! each_number {
    ($T:ident => $function:expr) => {
        |operands, out, threads| with_exact!(out.dtype, $T => zip::<$T, $T, $T>(operands, out, threads, $function))
    };
}

const ADD: Binary = each_number!(T => T::plus);

pub(super) fn operators() -> Vec<Operator> {
    let binary = |schema, combine: Combine, run: Binary| {
        Operator::define(schema, broadcasting(None, combine), move |_| kernel(run)).since(7).with(Traits::BROADCASTING)
    };
    let variadic = |schema, combine: Combine, run: Binary| {
        Operator::define(schema, broadcasting(None, combine), move |call| match call.optional(1) {
            None => Ok(Body::View.into()),
            Some(_) => Kernel::dense(move |inputs, outputs, threads| chain(run, inputs, &mut outputs[0], threads)),
        })
        .with(Traits::BROADCASTING)
    };
    vec![
        binary(schemas::ADD, |a, b| Some(a + b), |[a, b], out, threads| add(a, b, out, threads))
            .with(Traits::COMMUTATIVE | Traits::FLOAT16_SAFE)
            .fuses_as(|_| Some(Primitive::Add)),
        binary(schemas::SUB, |a, b| Some(a - b), each_number!(T => T::minus))
            .with(Traits::FLOAT16_SAFE)
            .fuses_as(|_| Some(Primitive::Subtract)),
        binary(schemas::MUL, |a, b| Some(a * b), each_number!(T => T::times))
            .with(Traits::COMMUTATIVE | Traits::FLOAT16_SAFE)
            .fuses_as(|_| Some(Primitive::Multiply)),
        binary(schemas::DIV, quotient, divide)
            .with(Traits::FLOAT16_SAFE)
            .fuses_as(|_| Some(Primitive::Divide))
            .ambiguous_values(division_overflows),
        Operator::define(schemas::POW, |call| one(broadcast_fact(call, call.dtype(0))?), |_| kernel(power))
            .since(7)
            .with(Traits::BROADCASTING | Traits::PREFERS_FLOAT32)
            .fuses_as(small_power)
            .ambiguous_values(power_is_inexact),
        Operator::define(schemas::MOD, broadcasting(None, remainder), modulo)
            .with(Traits::BROADCASTING | Traits::DISCONTINUOUS | Traits::PRECISION_SENSITIVE)
            .ambiguous_values(division_overflows),
        Operator::define(schemas::PRELU, prelu_rule, |_| {
            kernel(each_number!(T => |x, slope| if x.is_below_zero() { x.times(slope) } else { x }))
        })
        .since(7)
        .with(Traits::FLOAT16_SAFE)
        .fuses_as(|_| Some(Primitive::Leaky(None))),
        variadic(schemas::MAX, |a, b| ordered(a, b).map(|[_, high]| high.clone()), each_number!(T => T::larger))
            .with(Traits::COMMUTATIVE | Traits::CLAMPS | Traits::FLOAT16_SAFE)
            .fuses_as(|_| Some(Primitive::Larger))
            .ambiguous_values(reads_nan),
        variadic(schemas::MIN, |a, b| ordered(a, b).map(|[low, _]| low.clone()), each_number!(T => T::smaller))
            .with(Traits::COMMUTATIVE | Traits::CLAMPS | Traits::FLOAT16_SAFE)
            .fuses_as(|_| Some(Primitive::Smaller))
            .ambiguous_values(reads_nan),
        variadic(schemas::SUM, |a, b| Some(a + b), ADD)
            .with(Traits::COMMUTATIVE | Traits::FLOAT16_SAFE)
            .fuses_as(|_| Some(Primitive::Add)),
        Operator::define(schemas::MEAN, broadcasting(None, |_, _| None), |_| Kernel::dense(mean))
            .with(Traits::BROADCASTING | Traits::FLOAT16_SAFE),
    ]
}

mod schemas {
    pub const ADD: &str = "Add 1 6 7 13 14; (A: T, B: T) -> (C: T);
        ..6 <consumed_inputs?: ints>; ..7 <axis?: int, broadcast = 0>;
        T: floats; 6.. T: i32 i64 u32 u64; 13.. T: bf16; 14.. T: i8 i16 u8 u16";
    pub const SUB: &str = "Sub 1 6 7 13 14; (A: T, B: T) -> (C: T);
        ..6 <consumed_inputs?: ints>; ..7 <axis?: int, broadcast = 0>;
        T: floats; 6.. T: i32 i64 u32 u64; 13.. T: bf16; 14.. T: i8 i16 u8 u16";
    pub const MUL: &str = "Mul 1 6 7 13 14; (A: T, B: T) -> (C: T);
        ..6 <consumed_inputs?: ints>; ..7 <axis?: int, broadcast = 0>;
        T: floats; 6.. T: i32 i64 u32 u64; 13.. T: bf16; 14.. T: i8 i16 u8 u16";
    pub const DIV: &str = "Div 1 6 7 13 14; (A: T, B: T) -> (C: T);
        ..6 <consumed_inputs?: ints>; ..7 <axis?: int, broadcast = 0>;
        T: floats; 6.. T: i32 i64 u32 u64; 13.. T: bf16; 14.. T: i8 i16 u8 u16";
    pub const POW: &str = "Pow 1 7 12 13 15;
        ..12 (X: T, Y: T) -> (Z: T);
        12.. (X: T, Y: T1) -> (Z: T);
        ..7 <axis?: int, broadcast = 0>;
        T: floats; T1: numbers; 12.. T: i32 i64; 13.. T: bf16; 15.. T1: bf16";
    pub const MOD: &str = "Mod 10 13 28; (A: T, B: T) -> (C: T); <fmod = 0>; T: numbers; 13.. T: bf16";
    pub const PRELU: &str = "PRelu 1 6 7 9 16; (X: T, slope: T) -> (Y: T);
        ..6 <consumed_inputs?: ints>;
        T: floats; 9.. T: i32 i64 u32 u64; 16.. T: bf16";
    pub const MAX: &str = "Max 1 6 8 12 13; (data_0...: T) -> (max: T);
        ..6 <consumed_inputs?: ints>;
        T: floats; 12.. T: signed unsigned; 13.. T: bf16";
    pub const MIN: &str = "Min 1 6 8 12 13; (data_0...: T) -> (min: T);
        ..6 <consumed_inputs?: ints>;
        T: floats; 12.. T: signed unsigned; 13.. T: bf16";
    pub const SUM: &str = "Sum 1 6 8 13; (data_0...: T) -> (sum: T);
        ..6 <consumed_inputs?: ints>;
        T: floats; 13.. T: bf16";
    pub const MEAN: &str = "Mean 1 6 8 13; (data_0...: T) -> (mean: T);
        ..6 <consumed_inputs?: ints>;
        T: floats; 13.. T: bf16";
}

fn small_power(call: &Call<'_>) -> Option<Primitive> {
    match call.input(1).constant()?.values::<f32>().ok()?[..] {
        [exponent @ (2.0 | 3.0)] => Some(Primitive::Power(exponent as u8)),
        _ => None,
    }
}

pub(super) fn kernel(run: Binary) -> Result<Kernel> {
    Kernel::dense(move |inputs, outputs, threads| run([inputs.get(0)?, inputs.get(1)?], &mut outputs[0], threads))
}

/// Writes `a + b`, both broadcast to the shape of `out`.
pub(crate) fn add(a: View<'_>, b: View<'_>, out: &mut Output<'_>, threads: &dyn Threads) -> Result<()> {
    ADD([a, b], out, threads)
}

/// Combines the inputs from left to right.
fn chain(run: Binary, inputs: Inputs<'_>, out: &mut Output<'_>, threads: &dyn Threads) -> Result<()> {
    let count = inputs.0.iter().flatten().count();
    let mut spare = scratch::<u8>(&[if count > 2 { out.bytes.len() } else { 0 }])?;
    let dtype = out.dtype;
    let shape = out.shape;
    // The two buffers take turns, starting so that the last result lands in the output.
    let mut next = &mut *out.bytes;
    let mut last = &mut spare[..];
    if count % 2 == 1 {
        (next, last) = (last, next);
    }
    for index in 1..count {
        let left = if index == 1 { inputs.get(0)? } else { View { dtype, shape, bytes: last } };
        run([left, inputs.get(index)?], &mut Output { dtype, shape, bytes: next }, threads)?;
        (next, last) = (last, next);
    }
    Ok(())
}

fn mean(inputs: Inputs<'_>, outputs: &mut [Output<'_>], threads: &dyn Threads) -> Result<()> {
    let count = inputs.0.iter().flatten().count();
    let shape = outputs[0].shape;
    with_real!(outputs[0].dtype, T => write::<T>(&mut outputs[0], |mean| {
        match count {
            1 => mean.copy_from_slice(&read(inputs.get(0)?)?),
            _ => {
                let dtype = <T as tensorcell_ir::Element>::DTYPE;
                chain(ADD, inputs, &mut Output { dtype, shape, bytes: bytemuck::cast_slice_mut(mean) }, threads)?;
            }
        }
        mean.iter_mut().for_each(|sum| *sum /= count as T);
        Ok(())
    }))
}

/// The smaller and the larger, if the order is the same in every run.
fn ordered<'a>(a: &'a Dim, b: &'a Dim) -> Option<[&'a Dim; 2]> {
    if at_least(a, b) { Some([b, a]) } else { at_least(b, a).then_some([a, b]) }
}

fn quotient(a: &Dim, b: &Dim) -> Option<Dim> {
    match (a, b) {
        (Dim::Known(a), Dim::Known(b)) => a.checked_div(*b).map(Dim::Known),
        (_, &Dim::Known(b @ 1..)) if at_least(a, &Dim::Known(0)) => Some(a.div_floor(b)),
        _ => a.div_exact(b),
    }
}

/// Only for signs under which both kinds of remainder agree.
fn remainder(a: &Dim, b: &Dim) -> Option<Dim> {
    (at_least(a, &Dim::Known(0)) && at_least(b, &Dim::Known(1))).then_some(())?;
    Some(a - &(b * &quotient(a, b)?))
}

/// Dividing the lowest integer by -1 wraps here, but traps on x86.
fn division_overflows(call: &Call<'_>) -> Result<bool> {
    let [lowest, _] = integer_bounds(call.dtype(0));
    Ok(call.dtype(0).is_integer() && call.any_number(1, |x| x == -1.0)? && call.any_number(0, |x| x == lowest)?)
}

/// onnxruntime computes integer powers in doubles. Each base is tried with the largest exponent, which is conservative.
fn power_is_inexact(call: &Call<'_>) -> Result<bool> {
    if !call.dtype(0).is_integer() {
        return Ok(false);
    }
    let exponents = call.known_numbers(1);
    if exponents.iter().any(|&exponent| exponent < 0.0 || exponent.fract() != 0.0) {
        return Ok(true);
    }
    let largest = exponents.into_iter().fold(0.0, f64::max);
    call.any_number(0, |base| !is_exact(base.abs().powf(largest), call.dtype(0)))
}

fn check_divisor(divisor: View<'_>) -> Result<()> {
    let by_zero = divisor.dtype.is_integer()
        && with_width!(width(divisor.dtype)?, W => {
            divisor.bytes.as_chunks::<W>().0.iter().fold(false, |any, element| any | (*element == [0; W]))
        });
    ensure!(!by_zero, "it divides an integer by zero");
    Ok(())
}

fn divide(operands: [View<'_>; 2], out: &mut Output<'_>, threads: &dyn Threads) -> Result<()> {
    check_divisor(operands[1])?;
    if compute_dtype(out.dtype) == DType::I32 {
        return zip_wide(operands, out, threads, i32_quotient);
    }
    with_compute_type!(out.dtype, [f32, f64, i64, u64], T => zip(operands, out, threads, T::divided_by))
}

/// Exact, and computed in doubles because SIMD has no integer division.
#[inline(always)]
fn i32_quotient(a: i32, b: i32) -> i32 {
    let (a, b) = if b == -1 || b == 0 { (a.wrapping_mul(b), 1) } else { (a, b) };
    // SAFETY: with this divisor, the quotient is finite and in range.
    unsafe { (f64::from(a) / f64::from(b)).to_int_unchecked() }
}

fn modulo(call: &Call<'_>) -> Result<Kernel> {
    /// The remainder with the sign of `b`, from the one with the sign of the dividend.
    #[inline(always)]
    fn floored<T: Number>(rest: T, b: T) -> T {
        match rest {
            rest if rest == T::ZERO => {
                if b < T::ZERO {
                    T::ZERO.negated()
                } else {
                    T::ZERO
                }
            }
            rest if (rest < T::ZERO) != (b < T::ZERO) => rest.plus(b),
            rest => rest,
        }
    }
    let truncated = call.flag("fmod", false)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let operands = [inputs.get(0)?, inputs.get(1)?];
        let out = &mut outputs[0];
        check_divisor(operands[1])?;
        if compute_dtype(out.dtype) == DType::I32 {
            return zip_wide(operands, out, threads, move |a: i32, b: i32| {
                let rest = a.minus(i32_quotient(a, b).times(b));
                if truncated { rest } else { floored(rest, b) }
            });
        }
        with_compute_type!(out.dtype, [f32, f64, i64, u64], T => {
            zip(operands, out, threads, |a: T, b: T| if truncated { a.remainder(b) } else { floored(a.remainder(b), b) })
        })
    })
}

fn power([base, exponent]: [View<'_>; 2], out: &mut Output<'_>, threads: &dyn Threads) -> Result<()> {
    if base.dtype.is_integer() && exponent.dtype.is_integer() {
        let by_zero = AtomicBool::new(false);
        with_compute_type!(out.dtype, [i32, i64], T => zip([base, exponent], out, threads, |base: T, exponent: i64| {
            if base == 0 && exponent < 0 {
                by_zero.store(true, Relaxed);
            }
            integer_power(base, exponent)
        }))?;
        ensure!(!by_zero.into_inner(), "it raises the integer zero to a negative power");
        return Ok(());
    }
    let fixed = exponent.shape.iter().all(|&size| size == 1).then(|| read_scalar::<f64>(exponent, "exponent"));
    match (compute_dtype(base.dtype), fixed.transpose()?) {
        (DType::F32, Some(2.0)) => map(base, out, threads, |x| real_power(x, 2.0)),
        (DType::F32, Some(3.0)) => map(base, out, threads, |x| real_power(x, 3.0)),
        (DType::F32, Some(0.5)) => map(base, out, threads, |x| real_power(x, 0.5)),
        (DType::F32, Some(-1.0)) => map(base, out, threads, |x| real_power(x, -1.0)),
        (DType::F32, _) if compute_dtype(exponent.dtype) == DType::F32 => {
            zip([base, exponent], out, threads, real_power)
        }
        (DType::F32, _) => zip([base, exponent], out, threads, |x: f32, exponent: f64| match exponent {
            2.0 | 3.0 | 0.5 | -1.0 => real_power(x, exponent as f32),
            _ => f64::from(x).powf(exponent) as f32,
        }),
        (_, Some(2.0)) => map(base, out, threads, |x: f64| x * x),
        _ => zip(
            [base, exponent],
            out,
            threads,
            |x: f64, exponent: f64| if exponent == 2.0 { x * x } else { x.powf(exponent) },
        ),
    }
}

/// The common exponents give the same result whether or not all elements share them.
#[inline(always)]
fn real_power(x: f32, exponent: f32) -> f32 {
    match exponent {
        2.0 => x * x,
        3.0 => x * x * x,
        0.5 if x == f32::NEG_INFINITY => -x,
        0.5 => x.sqrt() + 0.0,
        -1.0 => x.recip(),
        _ => x.powf(exponent),
    }
}

/// Wraps on overflow, and rounds negative powers toward zero.
fn integer_power<T: Number>(mut base: T, exponent: i64) -> T {
    if exponent < 0 && base.magnitude() != T::ONE {
        return T::ZERO;
    }
    let mut result = T::ONE;
    let mut bits = exponent.unsigned_abs();
    while bits > 0 {
        result = if bits & 1 == 1 { result.times(base) } else { result };
        base = base.times(base);
        bits >>= 1;
    }
    result
}

fn prelu_rule(call: &Call<'_>) -> Result<Facts> {
    let dtype = call.common_dtype([0, 1])?;
    if let (Some(x), Some(slope)) = (call.input(0).dims(), call.input(1).dims()) {
        crate::framework::broadcast::check_broadcasts_to(slope, x)?;
    }
    one(crate::framework::symbolic::shaped_like(dtype, call.input(0)))
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        7 Add: f32[2,3]{1,-2,3,4,5,-6}; f32[3]{10,20,30} -> f32[2,3]{11,18,33,14,25,24}
        14 Add: u8[2]{200,1}; u8[]{100} -> u8[2]{44,101}
        14 Sub: i32[2,1]{-2147483648,5}; i32[2]{1,2} -> i32[2,2]{2147483647,2147483646,4,3}
        14 Mul: f16[2]{1.5,300}; f16[1]{300} -> f16[2]{450,inf}
        14 Mul: f32[0,2]{}; f32[2]{1,2} -> f32[0,2]{}
        14 Div: i64[3]{7,-7,7}; i64[3]{2,2,-2} -> i64[3]{3,-3,-3}
        14 Div: f32[3]{1,0,-1}; f32[]{0} -> f32[3]{inf,nan,-inf}
        14 Div: i32[1]{-2147483648}; i32[1]{-1} -> i32[1]{-2147483648}
        14 Div: i64[2]{1,2}; i64[2]{1,0} -> error: divides an integer by zero
        14 Add: f32[2]{1}; f32[3]{1} -> error: do not broadcast
        14 Add: f32[2]{1}; f64[2]{1} -> error: one element type
        13 Mod: i32[4]{7,-7,7,-7}; i32[4]{3,3,-3,-3} -> i32[4]{1,2,-2,-1}
        13 Mod<fmod=1>: f32[2]{-7.5,7.5}; f32[2]{2,-2} -> f32[2]{-1.5,1.5}
        15 Pow: f32[7]{-inf,-2.5,0,0.001,1.5,inf,nan}; f32[]{0.5} -> f32[7]{inf,nan,0,0.03162278,1.224745,inf,nan}
        15 Pow: f32[3]{-2,2,0}; i64[3]{3,-1,0} -> f32[3]{-8,0.5,1}
        15 Pow: i64[3]{3,-1,2}; i64[3]{30,-3,-1} -> i64[3]{205891132094649,-1,0}
        15 Pow: i32[2]{4,9}; f32[]{0.5} -> i32[2]{2,3}
        13 Max: f32[3]{nan,1,2}; f32[3]{0,nan,1}; f32[2,1]{0,5} -> f32[2,3]{nan,nan,2,nan,nan,5}
        13 Min: i64[2]{1,5}; i64[]{3} -> i64[2]{1,3}
        13 Sum: f32[]{1}; f32[]{2}; f32[2]{3,4}; f32[1]{5} -> f32[2]{11,12}
        13 Mean: f32[2]{1,2}; f32[2]{2,4}; f32[2]{6,0} -> f32[2]{3,2}
        16 PRelu: f32[2,3]{1,-2,3,4,5,-6}; f32[2,1]{0.5,2} -> f32[2,3]{1,-1,3,4,5,-12}
        "#,
    );
}
