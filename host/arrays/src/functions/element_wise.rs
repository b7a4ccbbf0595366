//! Functions of each element. The registry's kernels compute all that ONNX defines as NumPy does.

use std::f64::consts::LN_2;
use std::sync::Arc;

use smallvec::SmallVec;
use tensorcell_ir::DType::{self, *};
use tensorcell_ir::{Dim, Element, Fact};
use tensorcell_ops::Kernel;

use super::reduce::Reduction;
use super::shape::broadcast_shapes;
use crate::error::{ensure, unsupported};
use crate::expression::Operation;
use crate::operator::{cached, dense_kernel};
use crate::promotion::{common_type, float_for, is_ordinary, is_unsigned, promote};
use crate::{Array, Context, Result};

/// The fuel for an element of a function that takes a few instructions, and of one that takes a polynomial.
const SIMPLE: u64 = 1;
const TRANSCENDENTAL: u64 = 8;

/// The operator for a function of one float.
fn float_operator(name: &str) -> Option<&'static str> {
    const OPERATORS: [&str; 18] = [
        "Acos",
        "Acosh",
        "Asin",
        "Asinh",
        "Atan",
        "Atanh",
        "Cos",
        "Cosh",
        "Erf",
        "Exp",
        "Log",
        "Reciprocal",
        "Sigmoid",
        "Sin",
        "Sinh",
        "Sqrt",
        "Tan",
        "Tanh",
    ];
    OPERATORS.into_iter().find(|operator| operator.eq_ignore_ascii_case(name))
}

type Function<T> = fn(T, T) -> T;

/// The functions of floats that ONNX lacks, with the number of their operands.
fn float_function(name: &str) -> Option<(&'static str, usize, Function<f64>)> {
    let functions: [(_, _, Function<f64>); 11] = [
        ("exp2", 1, |x, _| x.exp2()),
        ("frexp_exponent", 1, |x, _| libm::frexp(x).1.into()),
        ("ldexp", 2, |x, exponent| libm::scalbn(x, exponent as i32)),
        ("expm1", 1, |x, _| x.exp_m1()),
        ("log1p", 1, |x, _| x.ln_1p()),
        ("log2", 1, |x, _| x.log2()),
        ("log10", 1, |x, _| x.log10()),
        ("atan2", 2, f64::atan2),
        ("copysign", 2, f64::copysign),
        ("hypot", 2, f64::hypot),
        ("logaddexp", 2, |a, b| if a == b { a + LN_2 } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }),
    ];
    functions.into_iter().find(|function| function.0 == name)
}

/// The quotient rounded down, and the remainder with the sign of `b`. Both are 0 for a divisor of 0.
#[inline]
fn divide_integers(a: i64, b: i64) -> (i64, i64) {
    if b == 0 {
        return (0, 0);
    }
    let quotient = a.wrapping_div(b);
    let rest = a.wrapping_rem(b);
    if rest != 0 && (rest < 0) != (b < 0) { (quotient - 1, rest + b) } else { (quotient, rest) }
}

/// The same for floats. The quotient follows from the exact remainder, so that the two agree.
fn divide_floats(a: f64, b: f64) -> (f64, f64) {
    let rest = a % b;
    if b == 0.0 {
        return (a / b, rest);
    }
    let quotient = ((a - rest) / b).round();
    let (quotient, rest) =
        if rest != 0.0 && (rest < 0.0) != (b < 0.0) { (quotient - 1.0, rest + b) } else { (quotient, rest) };
    (if quotient == 0.0 { 0f64.copysign(a / b) } else { quotient }, if rest == 0.0 { 0f64.copysign(b) } else { rest })
}

/// Rounds to the precision of float32, to the odd neighbour, so that rounding it again to float16 is as good as once.
fn round_to_odd(x: f64) -> f64 {
    const DROPPED: u64 = (1 << (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS)) - 1;
    let bits = x.to_bits();
    f64::from_bits((bits | ((bits & DROPPED) + DROPPED)) & !DROPPED)
}

/// A kernel from a function of two elements. With one operand, the function gets it twice.
fn kernel_of<T: Element>(function: impl Fn(T, T) -> T + Send + Sync + 'static) -> Result<Kernel> {
    Ok(Kernel::dense(move |inputs, outputs, _| {
        let a = inputs.get(0)?.values::<T>()?;
        let b = inputs.optional_values::<T>(1)?.unwrap_or(a);
        let step = |operand: &[T]| usize::from(operand.len() > 1);
        let (a_step, b_step) = (step(a), step(b));
        for (at, out) in outputs[0].values::<T>()?.iter_mut().enumerate() {
            *out = function(a[at * a_step], b[at * b_step]);
        }
        Ok(())
    })?)
}

fn vector(dtype: DType) -> Fact {
    Fact::tensor(dtype, [Dim::Unknown])
}

impl Context<'_> {
    /// The elements in another type. Floats are truncated to integers, and integers wrap.
    pub fn cast(&mut self, x: &Array, dtype: DType) -> Result<Array> {
        if x.dtype == dtype {
            return Ok(x.clone());
        }
        let operator = || format!("Cast<to={}>", dtype as u32);
        if !(is_ordinary(x.dtype) && is_ordinary(dtype)) {
            return self.apply_one(&operator(), std::slice::from_ref(x));
        }
        let kernel = cached(("Cast", x.dtype, dtype), || dense_kernel(&operator(), dtype, &[vector(x.dtype)]))?;
        let operand = match (x.dtype, dtype) {
            // The kernel converts by way of float32.
            (F64, F16) => self.widened("round_to_odd", std::slice::from_ref(x), F64, |x, _| round_to_odd(x))?,
            _ => x.clone(),
        };
        self.map(kernel, SIMPLE, [operand].into_iter().collect(), dtype)
    }

    /// Broadcasts the operands of a kernel.
    fn map(
        &mut self,
        kernel: Arc<Kernel>,
        fuel: u64,
        mut operands: SmallVec<[Array; 2]>,
        dtype: DType,
    ) -> Result<Array> {
        let shape = broadcast_shapes(operands.iter().map(Array::shape))?;
        for operand in operands.iter_mut().filter(|operand| operand.size() != 1) {
            *operand = self.broadcast_to(operand, &shape)?;
        }
        self.defer(dtype, &shape, Operation::Map { kernel, fuel, operands })
    }

    fn converted(&mut self, operands: &[Array], dtype: DType) -> Result<SmallVec<[Array; 2]>> {
        operands.iter().map(|operand| self.convert(operand, dtype)).collect()
    }

    /// Applies an operator to operands that are converted to `dtype`.
    fn operator(&mut self, text: &'static str, fuel: u64, x: &[Array], dtype: DType, result: DType) -> Result<Array> {
        let kernel = cached((text, dtype, result), || dense_kernel(text, dtype, &vec![vector(dtype); x.len()]))?;
        let operands = self.converted(x, dtype)?;
        self.map(kernel, fuel, operands, result)
    }

    /// Computes a function of operands of type `dtype` in the type `T`, and converts the result back.
    fn widened<T: Element>(
        &mut self,
        name: &'static str,
        x: &[Array],
        dtype: DType,
        function: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Result<Array> {
        let kernel = cached((name, T::DTYPE, T::DTYPE), || kernel_of(function))?;
        let operands = self.converted(x, dtype)?;
        let operands = operands.iter().map(|operand| self.cast(operand, T::DTYPE)).collect::<Result<_>>()?;
        let result = self.map(kernel, TRANSCENDENTAL, operands, T::DTYPE)?;
        self.cast(&result, dtype)
    }

    fn compare(&mut self, operator: &'static str, x: &[Array], mut dtype: DType) -> Result<Array> {
        for operand in x {
            if self.out_of_range(operand, dtype)?.is_some() {
                dtype = promote(dtype, I64);
            }
        }
        let result = self.operator(operator, SIMPLE, x, if dtype == Bool { U8 } else { dtype }, Bool)?;
        let signed = match x {
            [a, b] if (a.dtype, b.dtype) == (I64, U64) && !a.is_weak => a,
            [a, b] if (a.dtype, b.dtype) == (U64, I64) && !b.is_weak => b,
            _ => return Ok(result),
        };
        // Their common type is float64, which is exact enough only where the signs differ.
        let operands = [signed.clone(), self.scalar(0i64)?];
        let is_negative = self.operator("Less", SIMPLE, &operands, I64, Bool)?;
        let branches = [result, self.operator(operator, SIMPLE, x, U64, Bool)?];
        self.select(&is_negative, &branches, Bool)
    }

    fn power(&mut self, x: &[Array], dtype: DType) -> Result<Array> {
        if dtype.is_float() {
            return self.operator("Pow", TRANSCENDENTAL, x, dtype, dtype);
        }
        if x[1].size() > 0 && !is_unsigned(x[1].dtype) {
            let least = self.reduce(Reduction::Min, &x[1].reshaped(&[x[1].size()]), &[0], false)?;
            ensure!(self.values::<i64>(&least)?[0] >= 0, Value, "integers cannot be raised to negative powers");
        }
        self.widened("pow", x, promote(dtype, if dtype == Bool { I8 } else { dtype }), |base: u64, exponent| {
            let bits = (0..u64::BITS - exponent.leading_zeros()).rev();
            bits.fold(1u64, |power, bit| {
                power.wrapping_mul(power).wrapping_mul(if exponent >> bit & 1 == 1 { base } else { 1 })
            })
        })
    }

    /// An element-wise function that is known to exist.
    pub(super) fn function(&mut self, name: &str, x: &[Array]) -> Result<Array> {
        Ok(self.element_wise(name, x)?.expect("the function exists"))
    }

    /// `None` if there is no function of this name with as many operands.
    pub(super) fn element_wise(&mut self, name: &str, x: &[Array]) -> Result<Option<Array>> {
        if let ("where", [condition, branches @ ..]) = (name, x)
            && branches.len() == 2
        {
            return self.select(condition, branches, common_type(branches)?).map(Some);
        }
        let dtype = common_type(x)?;
        let number = if dtype == Bool { I8 } else { dtype };
        let float = match x {
            [a, b] if !(dtype.is_float() || a.is_weak || b.is_weak) => promote(float_for(a.dtype), float_for(b.dtype)),
            _ => float_for(dtype),
        };
        let mut same = |operator, on_booleans| {
            self.operator(if dtype == Bool { on_booleans } else { operator }, SIMPLE, x, dtype, dtype)
        };
        let result = match (name, x) {
            ("subtract" | "negative" | "positive" | "sign", _) if dtype == Bool => Err(unsupported(dtype)),
            _ if dtype.is_float() && name.starts_with("bitwise_") => Err(unsupported(dtype)),
            ("add", [_, _]) => same("Add", "Or"),
            ("subtract", [_, _]) => same("Sub", "Sub"),
            ("multiply", [_, _]) => same("Mul", "And"),
            ("maximum", [_, _]) => same("Max", "Or"),
            ("minimum", [_, _]) => same("Min", "And"),
            ("bitwise_and", [_, _]) => same("BitwiseAnd", "And"),
            ("bitwise_or", [_, _]) => same("BitwiseOr", "Or"),
            ("bitwise_xor", [_, _]) => same("BitwiseXor", "Xor"),
            ("bitwise_invert", [_]) => same("BitwiseNot", "Not"),
            ("sign", [_]) => same("Sign", "Sign"),
            ("positive", [x]) => Ok(x.clone()),
            ("abs", [x]) if dtype == Bool => Ok(x.clone()),
            ("abs", [_]) => same("Abs", "Abs"),
            ("negative", [_]) if is_unsigned(dtype) => self.widened("negative", x, dtype, |x: u64, _| x.wrapping_neg()),
            ("negative", [_]) => same("Neg", "Neg"),
            ("round", [x]) if dtype == Bool => self.cast(x, float),
            ("ceil" | "floor" | "round" | "trunc", [x]) if !dtype.is_float() => Ok(x.clone()),
            ("ceil", [_]) => same("Ceil", "Ceil"),
            ("floor", [_]) => same("Floor", "Floor"),
            ("round", [_]) => same("Round", "Round"),
            ("trunc", [_]) => self.widened("trunc", x, dtype, |x: f64, _| x.trunc()),
            ("square", [x]) => self.operator("Mul", SIMPLE, &[x.clone(), x.clone()], number, number),
            ("divide", [_, _]) => {
                let dtype = if dtype.is_float() { dtype } else { F64 };
                self.operator("Div", SIMPLE, x, dtype, dtype)
            }
            ("floor_divide", [_, _]) => match dtype {
                U64 => self.widened("floor_divide", x, dtype, |a: u64, b| a.checked_div(b).unwrap_or(0)),
                _ if dtype.is_float() => self.widened("floor_divide", x, dtype, |a, b| divide_floats(a, b).0),
                _ => self.widened("floor_divide", x, number, |a, b| divide_integers(a, b).0),
            },
            ("remainder", [_, _]) => match dtype {
                U64 => self.widened("remainder", x, dtype, |a: u64, b| a.checked_rem(b).unwrap_or(0)),
                _ if dtype.is_float() => self.widened("remainder", x, dtype, |a, b| divide_floats(a, b).1),
                _ => self.widened("remainder", x, number, |a, b| divide_integers(a, b).1),
            },
            ("pow", [_, _]) => self.power(x, dtype),
            ("bitwise_left_shift", [_, _]) => self.operator(r#"BitShift<direction="LEFT">"#, SIMPLE, x, number, number),
            ("bitwise_right_shift", [_, _]) => {
                self.operator(r#"BitShift<direction="RIGHT">"#, SIMPLE, x, number, number)
            }
            ("logical_and", [_, _]) => self.operator("And", SIMPLE, x, Bool, Bool),
            ("logical_or", [_, _]) => self.operator("Or", SIMPLE, x, Bool, Bool),
            ("logical_xor", [_, _]) => self.operator("Xor", SIMPLE, x, Bool, Bool),
            ("logical_not", [_]) => self.operator("Not", SIMPLE, x, Bool, Bool),
            ("equal", [_, _]) => self.compare("Equal", x, dtype),
            ("less", [_, _]) => self.compare("Less", x, dtype),
            ("less_equal", [_, _]) => self.compare("LessOrEqual", x, dtype),
            ("greater", [_, _]) => self.compare("Greater", x, dtype),
            ("greater_equal", [_, _]) => self.compare("GreaterOrEqual", x, dtype),
            ("not_equal", [_, _]) => {
                let equal = self.compare("Equal", x, dtype)?;
                self.operator("Not", SIMPLE, &[equal], Bool, Bool)
            }
            ("isnan", [_]) => self.operator("IsNaN", SIMPLE, x, float, Bool),
            ("isinf", [_]) => self.operator("IsInf", SIMPLE, x, float, Bool),
            ("isfinite", [_]) => {
                let operands = [self.operator("Abs", SIMPLE, x, float, float)?, self.scalar(f64::INFINITY)?];
                self.operator("Less", SIMPLE, &operands, float, Bool)
            }
            ("signbit", [_]) => {
                let signs = self.widened("signbit", x, F64, |x: f64, _| f64::from(u8::from(x.is_sign_negative())))?;
                self.cast(&signs, Bool)
            }
            ("reciprocal", [_]) if !dtype.is_float() => Err(unsupported(dtype)),
            (_, [_]) if let Some(operator) = float_operator(name) => {
                self.operator(operator, TRANSCENDENTAL, x, float, float)
            }
            _ => match float_function(name) {
                Some((name, count, function)) if count == x.len() => self.widened(name, x, float, function),
                _ => return Ok(None),
            },
        };
        result.map(Some)
    }

    /// The first of `branches` where the condition holds, and the second elsewhere.
    pub(super) fn select(&mut self, condition: &Array, branches: &[Array], dtype: DType) -> Result<Array> {
        let inputs = [Bool, dtype, dtype].map(vector);
        let kernel = cached(("Where", dtype, dtype), || dense_kernel("Where", dtype, &inputs))?;
        let mut operands = self.converted(branches, dtype)?;
        operands.insert(0, self.cast(condition, Bool)?);
        self.map(kernel, SIMPLE, operands, dtype)
    }
}
