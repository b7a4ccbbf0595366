//! The element type of a result, by the rules of NumPy 2.

use tensorcell_ir::DType::{self, *};

use crate::error::{ensure, unsupported};
use crate::{Array, Context, Result};

/// Whether arithmetic is defined on the type. Others, such as 8-bit floats, must be converted first.
pub(crate) fn is_ordinary(dtype: DType) -> bool {
    matches!(dtype, Bool | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64 | F16 | BF16 | F32 | F64)
}

pub(crate) fn is_unsigned(dtype: DType) -> bool {
    matches!(dtype, U8 | U16 | U32 | U64)
}

/// The smallest type that holds the values of both.
pub(crate) fn promote(a: DType, b: DType) -> DType {
    let (narrow, wide) = if a.bits() <= b.bits() { (a, b) } else { (b, a) };
    match (a, b) {
        _ if a == b => a,
        (Bool, other) | (other, Bool) => other,
        (F16, BF16) | (BF16, F16) => F32,
        _ if a.is_float() == b.is_float() && is_unsigned(a) == is_unsigned(b) => wide,
        _ if a.is_float() || b.is_float() => {
            let (float, integer) = if a.is_float() { (a, b) } else { (b, a) };
            match integer.bits() {
                8 => float,
                16 => promote(float, F32),
                _ => F64,
            }
        }
        _ if is_unsigned(narrow) && narrow.bits() < wide.bits() => wide,
        _ => match wide.bits() {
            8 => I16,
            16 => I32,
            32 => I64,
            _ => F64,
        },
    }
}

/// The type in which these operands are combined. A weak number changes it only if it is of a higher kind.
pub(crate) fn common_type<'a>(operands: impl IntoIterator<Item = &'a Array>) -> Result<DType> {
    let mut strong = Bool;
    let mut weak = Bool;
    // Each type of integers meets the floats on its own: float16 holds int8 and uint8, though not their common type.
    let mut as_floats = Bool;
    for operand in operands {
        if !is_ordinary(operand.dtype) {
            return Err(unsupported(operand.dtype));
        }
        let of_its_kind = if operand.is_weak { &mut weak } else { &mut strong };
        *of_its_kind = promote(*of_its_kind, operand.dtype);
        if !operand.is_weak && operand.dtype != Bool {
            as_floats = promote(as_floats, float_for(operand.dtype));
        }
    }
    Ok(match strong {
        _ if strong.is_float() && strong.bits() > as_floats.bits() => as_floats,
        _ if strong == Bool || (weak.is_float() && !strong.is_float()) => weak,
        _ => strong,
    })
}

/// The type in which a function of floats takes this one.
pub(crate) fn float_for(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { promote(dtype, F16) }
}

/// The type in which sums and products accumulate.
pub(crate) fn accumulator(dtype: DType) -> DType {
    match dtype {
        F16 | BF16 | F32 => F32,
        F64 => F64,
        _ if is_unsigned(dtype) => U64,
        _ => I64,
    }
}

impl Context<'_> {
    /// A weak integer, if this type of integers cannot hold it.
    pub(crate) fn out_of_range(&mut self, operand: &Array, dtype: DType) -> Result<Option<i64>> {
        if !(operand.is_weak && operand.dtype == I64 && dtype.is_integer()) {
            return Ok(None);
        }
        let value = self.values::<i64>(operand)?[0];
        let half = 1i128 << (dtype.bits() - 1);
        let range = if is_unsigned(dtype) { 0..2 * half } else { -half..half };
        Ok(Some(value).filter(|&value| !range.contains(&value.into())))
    }

    /// Like [`cast`](Self::cast), but a weak integer must fit.
    pub(crate) fn convert(&mut self, operand: &Array, dtype: DType) -> Result<Array> {
        let value = self.out_of_range(operand, dtype)?;
        ensure!(value.is_none(), Value, "{} is out of range for {dtype}", value.unwrap_or(0));
        self.cast(operand, dtype)
    }
}
