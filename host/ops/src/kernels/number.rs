//! The few types that kernels compute in. Narrower elements are widened to one of them and back.

use std::ops::{Add, Div, Mul, Sub};

use rten_simd::SimdUnaryOp;
use tensorcell_ir::{DType, Element};

use crate::Error;

/// The float types that arithmetic operators accept.
pub(crate) const FLOATS: &[DType] = &[DType::F16, DType::BF16, DType::F32, DType::F64];

/// A key that sorts as the value does. Both zeros are equal, and so is every NaN, which comes last.
pub(crate) fn float_sort_key(value: f64) -> u64 {
    match (value + 0.0).to_bits() {
        _ if value.is_nan() => u64::MAX,
        bits if value < 0.0 => !bits,
        bits => bits | 1 << 63,
    }
}

/// The type in which elements of `dtype` are computed.
pub(crate) fn compute_dtype(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        _ if dtype.is_float() && dtype.bits() == 8 => DType::F32,
        DType::Bool | DType::I8 | DType::U8 | DType::I16 | DType::U16 => DType::I32,
        DType::U32 => DType::I64,
        other => other,
    }
}

/// The smallest and the largest value of a boolean or integer type, rounded if they take 64 bits.
pub(crate) fn integer_bounds(dtype: DType) -> [f64; 2] {
    let half = 2f64.powi(dtype.bits() as i32 - 1);
    let signed = matches!(dtype, DType::I2 | DType::I4 | DType::I8 | DType::I16 | DType::I32 | DType::I64);
    if signed { [-half, half - 1.0] } else { [0.0, 2.0 * half - 1.0] }
}

pub(crate) fn unsupported(dtype: DType) -> Error {
    Error::Unsupported(format!("element type {dtype}"))
}

/// Evaluates `$body` with `$T` as the [`compute_dtype`] of `$dtype`, which must be among the listed types.
macro_rules! with_compute_type {
    ($dtype:expr, [$($type:ty),*], $T:ident => $body:expr) => {
        match $crate::kernels::number::compute_dtype($dtype) {
            $(<$type as tensorcell_ir::Element>::DTYPE => {
                type $T = $type;
                $body
            })*
            _ => Err($crate::kernels::number::unsupported($dtype)),
        }
    };
}

/// [`with_compute_type`] for every compute type.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::kernels::number::with_compute_type!($dtype, [f32, f64, i32, i64, u64], $T => $body)
    };
}

/// [`with_number`], but the common narrow integers are not widened. For cheap operators, where the
/// conversion would dominate.
macro_rules! with_exact {
    ($dtype:expr, $T:ident => $body:expr) => { $crate::kernels::number::with_exact!($dtype, $T, $body; i8 u8 i16) };
    ($dtype:expr, $T:ident, $body:expr; $($type:ty)*) => {
        match $dtype {
            $(<$type as tensorcell_ir::Element>::DTYPE => {
                type $T = $type;
                $body
            })*
            _ => $crate::kernels::number::with_number!($dtype, $T => $body),
        }
    };
}

/// [`with_compute_type`] for every [`Real`].
macro_rules! with_real {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::kernels::number::with_compute_type!($dtype, [f32, f64], $T => $body)
    };
}

pub(crate) use {with_compute_type, with_exact, with_number, with_real};

/// Arithmetic that never panics: integers wrap, and floats propagate NaN.
pub(crate) trait Number: Element {
    const ZERO: Self;
    const ONE: Self;
    const LOWEST: Self;
    const HIGHEST: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// Rounds integers toward zero. Callers reject an integer divisor of zero first.
    fn divided_by(self, other: Self) -> Self;
    /// The remainder, with the sign of `self`.
    fn remainder(self, other: Self) -> Self;
    fn negated(self) -> Self;
    fn magnitude(self) -> Self;
    fn larger(self, other: Self) -> Self;
    fn smaller(self, other: Self) -> Self;
    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    #[inline(always)]
    fn is_below_zero(self) -> bool {
        self < Self::ZERO
    }
}

macro_rules! numbers {
    ([$($type:ty),*], $lowest:ident, $highest:ident, $methods:tt) => {$(
        impl Number for $type {
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;
            const LOWEST: Self = Self::$lowest;
            const HIGHEST: Self = Self::$highest;
            numbers!(@methods $methods);
            numbers!(@methods { from_f64(value: f64) -> Self = value as Self; });

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
    (@methods { $($name:ident $parameters:tt -> $result:ty = $body:expr;)* }) => {$(
        #[inline(always)]
        fn $name $parameters -> $result {
            $body
        }
    )*};
}

numbers!([f32, f64], NEG_INFINITY, INFINITY, {
    plus(self, other: Self) -> Self = self + other;
    minus(self, other: Self) -> Self = self - other;
    times(self, other: Self) -> Self = self * other;
    divided_by(self, other: Self) -> Self = self / other;
    remainder(self, other: Self) -> Self = self % other;
    negated(self) -> Self = -self;
    magnitude(self) -> Self = self.abs();
    // Each `if` is one instruction. The two differ only on zeros and on NaN, which survives the bitwise or.
    larger(self, other: Self) -> Self = Self::from_bits(
        (if self > other { self } else { other }).to_bits() | (if other > self { other } else { self }).to_bits()
    );
    smaller(self, other: Self) -> Self = Self::from_bits(
        (if self < other { self } else { other }).to_bits() | (if other < self { other } else { self }).to_bits()
    );
});

numbers!([i8, u8, i16, i32, i64, u64], MIN, MAX, {
    plus(self, other: Self) -> Self = self.wrapping_add(other);
    minus(self, other: Self) -> Self = self.wrapping_sub(other);
    times(self, other: Self) -> Self = self.wrapping_mul(other);
    divided_by(self, other: Self) -> Self = if other == 0 { 0 } else { self.wrapping_div(other) };
    remainder(self, other: Self) -> Self = self.checked_rem(other).unwrap_or(0);
    negated(self) -> Self = self.wrapping_neg();
    magnitude(self) -> Self = self.abs_diff(0) as Self;
    larger(self, other: Self) -> Self = self.max(other);
    smaller(self, other: Self) -> Self = self.min(other);
});

/// A floating-point compute type.
pub(crate) trait Real:
    Number + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    fn sqrt(self) -> Self;
    /// Replaces each value by its exponential.
    fn exponentiate(values: &mut [Self]);
}

impl Real for f32 {
    #[inline(always)]
    fn sqrt(self) -> Self {
        self.sqrt()
    }

    fn exponentiate(values: &mut [Self]) {
        rten_vecmath::Exp {}.map_mut(values);
    }
}

impl Real for f64 {
    #[inline(always)]
    fn sqrt(self) -> Self {
        self.sqrt()
    }

    fn exponentiate(values: &mut [Self]) {
        values.iter_mut().for_each(|value| *value = value.exp());
    }
}
