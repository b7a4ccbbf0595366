//! `Cast` from floats to integers. ONNX leaves the result undefined for NaN and for numbers that are out of range.
//!
//! It is then what onnxruntime gives on x86-64, on every platform. A number is truncated to a signed integer of 32 or
//! 64 bits, whose lowest value stands for all that it cannot hold, and that integer wraps into the target.

use tensorcell_ir::DType;

use crate::kernels::convert::read;
use crate::kernels::number::unsupported;
use crate::kernels::simd::{map_into, vectorized};
use crate::{Output, Result, Threads, View};

/// Evaluates to `$x` rounded toward zero as a `$signed`, in a form that vectorises.
macro_rules! truncate {
    ($x:expr, $float:ty, $signed:ty) => {{
        let lowest = <$signed>::MIN as $float;
        let inside = if ($x > lowest) & ($x < -lowest) { $x } else { lowest };
        // SAFETY: it is a number within the range of the type, whose lowest value is a power of two and so exact.
        unsafe { inside.to_int_unchecked::<$signed>() }
    }};
}

macro_rules! cast_from {
    ($float:ty, $x:expr, $out:expr, $threads:expr) => {{
        let values = read::<$float>($x)?;
        macro_rules! fill {
            ($target:ty, $each:expr) => {
                $threads.rows($out.values::<$target>()?, 1, 1, |first, out| {
                    vectorized!(f32, map_into(&values[first..][..out.len()], out, $each));
                    Ok(())
                })
            };
        }
        match $out.dtype {
            DType::I8 => fill!(i8, |x: $float| truncate!(x, $float, i32) as i8),
            DType::U8 => fill!(u8, |x: $float| truncate!(x, $float, i32) as u8),
            DType::I16 => fill!(i16, |x: $float| truncate!(x, $float, i32) as i16),
            DType::U16 => fill!(u16, |x: $float| truncate!(x, $float, i32) as u16),
            DType::I32 => fill!(i32, |x: $float| truncate!(x, $float, i32)),
            DType::U32 => fill!(u32, |x: $float| truncate!(x, $float, i64) as u32),
            DType::I64 => fill!(i64, |x: $float| truncate!(x, $float, i64)),
            DType::U64 => fill!(u64, |x: $float| {
                let half = -(i64::MIN as $float);
                if x >= half {
                    truncate!(x - half, $float, i64) as u64 ^ (1 << 63)
                } else {
                    truncate!(x, $float, i64) as u64
                }
            }),
            other => Err(unsupported(other)),
        }
    }};
}

/// Casts floats of any width to integers of at least 8 bits.
pub(super) fn cast(x: View<'_>, out: &mut Output<'_>, threads: &dyn Threads) -> Result<()> {
    if x.dtype == DType::F64 { cast_from!(f64, x, out, threads) } else { cast_from!(f32, x, out, threads) }
}
