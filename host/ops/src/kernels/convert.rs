//! Conversion between element types, for `Cast` and for kernels that compute in a wider type.

use std::ops::Deref;

use half::bf16;
use rten_simd::SimdOp;
use rten_vecmath::F32ToF16;
use tensorcell_ir::{DType, Element};

use crate::framework::error::ensure;
use crate::framework::memory::{Scratch, scratch};
use crate::kernels::low_precision::LowPrecision;
use crate::kernels::number::unsupported;
use crate::kernels::simd::{map_into, typed, typed_mut, vectorized};
use crate::{Output, Result, View};

/// Evaluates `$body` with `$T` as the primitive type that holds `$dtype`.
macro_rules! with_primitive {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_primitive!($dtype, $T, $body; F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64,
            U8 | Bool u8, U16 u16, U32 u32, U64 u64)
    };
    ($dtype:expr, $T:ident, $body:expr; $($($variant:ident)|+ $type:ty),*) => {
        match $dtype {
            $($(DType::$variant)|+ => {
                type $T = $type;
                $body
            })*
            other => return Err(unsupported(other)),
        }
    };
}

/// `as` from `f32` to an integer type, in a form that vectorises.
macro_rules! truncate {
    ($x:expr, $out:expr, $type:ty) => {
        vectorized!(
            f32,
            map_into(typed($x), typed_mut($out), |x: f32| {
                let low = <$type>::MIN as f32;
                let high = <$type>::MAX as f32;
                let inside = if (x > low) & (x < high) { x } else { 0.0 };
                // SAFETY: it is a number within the range of the type.
                let whole = unsafe { inside.to_int_unchecked::<$type>() };
                if x >= high {
                    <$type>::MAX
                } else if x <= low {
                    <$type>::MIN
                } else {
                    whole
                }
            })
        )
    };
}

/// Converts the elements of `x` into `out`, which has room for as many.
///
/// Floats round to nearest, or toward zero into integers; integers wrap.
pub(crate) fn convert(from: DType, x: &[u8], to: DType, out: &mut [u8]) -> Result<()> {
    use DType::{BF16, Bool, F16, F32};
    match (from, to) {
        _ if from == to => out.copy_from_slice(x),
        (F16, F32) => vectorized!(f32, map_into(typed(x), typed_mut(out), widen_half)),
        (F32, F16) => narrow_to_halves(typed(x), typed_mut(out)),
        (BF16, F32) => vectorized!(f32, map_into(typed(x), typed_mut(out), |x: u16| u32::from(x) << 16)),
        (F32, BF16) => vectorized!(f32, map_into(typed(x), typed_mut(out), bf16::from_f32)),
        (_, F32) if let Some(narrow) = LowPrecision::of(from) => narrow.decode(x, typed_mut(out)),
        _ if LowPrecision::of(from).is_some() && to.bits() >= 8 => {
            let mut wide = scratch::<f32>(&[out.len() / width(to)?])?;
            convert(from, x, F32, bytemuck::cast_slice_mut(&mut wide))?;
            return convert(F32, bytemuck::cast_slice(&wide), to, out);
        }
        (F16 | BF16, _) | (_, F16 | BF16) => return through_f32(from, x, to, out),
        (_, Bool) => with_primitive!(from, A => {
            vectorized!(A, map_into(typed(x), out, |x: A| u8::from(x != A::default())));
        }),
        (F32, DType::I64) => truncate!(x, out, i64),
        (F32, DType::I32) => truncate!(x, out, i32),
        (F32, DType::U8) => truncate!(x, out, u8),
        (F32, DType::I8) => truncate!(x, out, i8),
        (F32, DType::I16) => truncate!(x, out, i16),
        (F32, DType::U16) => truncate!(x, out, u16),
        (DType::U8, DType::I32) => vectorized!(f32, map_into(x, typed_mut(out), i32::from)),
        (DType::I8, DType::I32) => vectorized!(f32, map_into(typed::<i8>(x), typed_mut(out), i32::from)),
        (DType::I32, DType::U8 | DType::I8) => vectorized!(f32, map_into(typed(x), out, |x: i32| x as u8)),
        #[allow(clippy::unnecessary_cast, reason = "the macros list every pair of types")]
        _ => with_primitive!(from, A => with_primitive!(to, O => {
            vectorized!(O, map_into(typed(x), typed_mut(out), |x: A| x as O));
        })),
    }
    Ok(())
}

#[inline(always)]
fn widen_half(half: u16) -> f32 {
    const SMALLEST_NORMAL: u32 = 113 << 23;
    let sign = u32::from(half & 0x8000) << 16;
    let size = u32::from(half & 0x7fff) << 13;
    // A subnormal is what it adds to the smallest normal number.
    let subnormal = f32::from_bits(size + SMALLEST_NORMAL) - f32::from_bits(SMALLEST_NORMAL);
    let bias = if size >= 31 << 23 { 224 << 23 } else { 112 << 23 };
    f32::from_bits(sign | if size < 1 << 23 { subnormal.to_bits() } else { size + bias })
}

fn narrow_to_halves(x: &[f32], out: &mut [u16]) {
    // SAFETY: the library's `f16` is a transparent `u16`, and the routine writes only results.
    F32ToF16::new(x, unsafe { std::slice::from_raw_parts_mut(out.as_mut_ptr().cast(), out.len()) }).dispatch();
}

fn through_f32(from: DType, x: &[u8], to: DType, out: &mut [u8]) -> Result<()> {
    const TILE: usize = 512;
    let from_width = width(from)?;
    let to_width = width(to)?;
    let mut tile = [0f32; TILE];
    for (x, out) in x.chunks(TILE * from_width).zip(out.chunks_mut(TILE * to_width)) {
        let tile = bytemuck::cast_slice_mut(&mut tile[..x.len() / from_width]);
        convert(from, x, DType::F32, tile)?;
        convert(DType::F32, tile, to, out)?;
    }
    Ok(())
}

/// The bytes in one element, for types that take a whole number of them.
pub(crate) fn width(dtype: DType) -> Result<usize> {
    if dtype.bits() >= 8 { Ok(dtype.bits() / 8) } else { Err(unsupported(dtype)) }
}

/// A tensor's elements as `T`.
pub(crate) enum Converted<'a, T> {
    InPlace(&'a [T]),
    Copied(Scratch<T>),
}

impl<T: Element> Deref for Converted<'_, T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        match self {
            Self::InPlace(values) => values,
            Self::Copied(values) => values,
        }
    }
}

/// The elements as `T`, copied only if they are of another type.
pub(crate) fn read<T: Element>(x: View<'_>) -> Result<Converted<'_, T>> {
    if x.dtype == T::DTYPE {
        return Ok(Converted::InPlace(typed(x.bytes)));
    }
    let mut copy = scratch::<T>(x.shape)?;
    convert(x.dtype, x.bytes, T::DTYPE, bytemuck::cast_slice_mut(&mut copy))?;
    Ok(Converted::Copied(copy))
}

/// The one element of the input called `name`, as `T`.
pub(crate) fn read_scalar<T: Element>(x: View<'_>, name: &str) -> Result<T> {
    ensure!(x.shape.iter().all(|&size| size == 1), "its {name} must be one value, but has shape {:?}", x.shape);
    let mut value = T::zeroed();
    convert(x.dtype, x.bytes, T::DTYPE, bytemuck::bytes_of_mut(&mut value))?;
    Ok(value)
}

/// Lets `fill` write an output as `T`, whatever its element type.
pub(crate) fn write<T: Element>(out: &mut Output<'_>, fill: impl FnOnce(&mut [T]) -> Result<()>) -> Result<()> {
    let mut staging = None;
    fill(destination(out, &mut staging)?)?;
    flush(staging, out)
}

/// The elements of `out` if they are of type `T`, or else a new buffer that is left in `staging`.
#[inline(never)]
fn destination<'a, T: Element>(out: &'a mut Output<'_>, staging: &'a mut Option<Scratch<T>>) -> Result<&'a mut [T]> {
    if out.dtype == T::DTYPE { Ok(typed_mut(out.bytes)) } else { Ok(staging.insert(scratch(out.shape)?)) }
}

#[inline(never)]
fn flush<T: Element>(staging: Option<Scratch<T>>, out: &mut Output<'_>) -> Result<()> {
    staging.map_or(Ok(()), |values| convert(T::DTYPE, bytemuck::cast_slice(&values), out.dtype, out.bytes))
}

#[test]
fn every_half_widens_exactly_and_back() {
    let halves = Vec::from_iter((0..=u16::MAX).filter(|&bits| !half::f16::from_bits(bits).is_nan()));
    let wide = Vec::from_iter(halves.iter().map(|&half| widen_half(half)));
    assert!(
        wide.iter().zip(&halves).all(|(wide, &bits)| wide.to_bits() == half::f16::from_bits(bits).to_f32().to_bits())
    );
    let mut back = vec![0; halves.len()];
    narrow_to_halves(&wide, &mut back);
    assert!(back == halves && widen_half(0x7c01).is_nan());
}
