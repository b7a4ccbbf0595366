//! `Cast`, `CastLike` and `BitCast`.

use tensorcell_ir::{AttributeValue, DType, Dim, Facts, Node};

use super::float_to_int;
use super::logic::equal;
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::scratch;
use crate::framework::symbolic::{propagate_values, shaped_like};
use crate::kernels::convert::{convert, read, width};
use crate::kernels::low_precision::LowPrecision;
use crate::kernels::number::integer_bounds;
use crate::kernels::simd::map_into;
use crate::operators::strings;
use crate::{Body, Call, InputRole, Kernel, Operator, Primitive, Result, Traits};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::CAST, |call| rule(call, target(call)?), |call| kernel(call, target(call)?))
            .since(6)
            .with(Traits::TAKES_ANY_FLOAT)
            .with_if(Traits::DISCONTINUOUS, rounds_coarsely)
            .with_role(0..1, InputRole::Forwarded)
            .fuses_as(primitive)
            .on_strings(|_, call| strings::casting(call, target(call).ok()?))
            .ambiguous_values(|call| is_undefined(call, target(call)?)),
        Operator::define(schemas::CAST_LIKE, |call| rule(call, call.dtype(1)), |call| kernel(call, call.dtype(1)))
            .with_role(0..1, InputRole::Forwarded)
            .with_role(1..2, InputRole::TypeOnly)
            .on_strings(|_, call| strings::casting(call, call.dtype(1)))
            .ambiguous_values(|call| is_undefined(call, call.dtype(1))),
        Operator::define(schemas::BIT_CAST, |call| bits_rule(call, target(call)?), |_| bits()),
    ]
}

mod schemas {
    pub const CAST: &str = "Cast 1 6 9 13 19 21 23 24 25 28; (input: T1) -> (output: T2);
        ..6 <to: string>; 6.. <to: int>; 19.. <saturate = 1>; 24.. <round_mode = 'up' | 'down' | 'nearest'>;
        T1 T2: numbers bool; 9.. T1 T2: string; 13.. T1 T2: bf16; 19.. T1 T2: float8; 21.. T1 T2: i4 u4;
        23.. T1 T2: f4e2m1; 24.. T1 T2: f8e8m0; 25.. T1 T2: i2 u2; 28.. T1 T2: float6";
    pub const CAST_LIKE: &str = "CastLike 15 19 21 23 24 25; (input: T1, target_type: T2) -> (output: T2);
        19.. <saturate = 1>; 24.. <round_mode = 'up' | 'down' | 'nearest'>;
        T1 T2: numbers bf16 bool string; 19.. T1 T2: float8; 21.. T1 T2: i4 u4; 23.. T1 T2: f4e2m1;
        24.. T1 T2: f8e8m0; 25.. T1 T2: i2 u2";
    pub const BIT_CAST: &str = "BitCast 26; (input: T1) -> (output: T2);
        <to: int>;
        T1 T2: numbers bf16 bool c64 c128 float8 i4 u4 f4e2m1 f8e8m0 i2 u2";
}

/// Whether the target is any type but a float of 16 bits or more.
fn rounds_coarsely(node: &Node) -> bool {
    let Some(&AttributeValue::Int(to)) = node.attributes.get("to") else { return false };
    DType::from_number(to).is_some_and(|to| !matches!(to, DType::F16 | DType::BF16 | DType::F32 | DType::F64))
}

fn primitive(call: &Call<'_>) -> Option<Primitive> {
    match target(call).ok()? {
        DType::F32 => Some(Primitive::ToFloat),
        DType::Bool => Some(Primitive::ToBool),
        _ => None,
    }
}

fn target(call: &Call<'_>) -> Result<DType> {
    call.dtype_attribute("to")?.ok_or_else(|| invalid!("it needs the attribute to"))
}

/// ONNX defines no integer for a float that is out of its range, and says little about reading text.
fn is_undefined(call: &Call<'_>, to: DType) -> Result<bool> {
    if call.dtype(0) == DType::String {
        return Ok(!to.is_float());
    }
    if !call.dtype(0).is_float() || !to.is_integer() {
        return Ok(false);
    }
    // The highest value of 64 bits is rounded up to the first that does not fit.
    let [lowest, highest] = integer_bounds(to);
    call.any_number(0, |x| !((x.trunc() >= lowest) & (x < highest + 1.0)))
}

fn bits_rule(call: &Call<'_>, to: DType) -> Result<Facts> {
    let from = call.dtype(0);
    ensure!(to.bits() > 0 && (from == DType::Undefined || from.bits() == to.bits()), "{from} is not as wide as {to}");
    one(shaped_like(to, call.input(0)))
}

fn bits() -> Result<Kernel> {
    Kernel::dense(|inputs, outputs, _| {
        // Every kernel assumes that a boolean is zero or one.
        let from = if outputs[0].dtype == DType::Bool { DType::U8 } else { outputs[0].dtype };
        convert(from, inputs.get(0)?.bytes, outputs[0].dtype, outputs[0].bytes)
    })
}

fn rule(call: &Call<'_>, to: DType) -> Result<Facts> {
    let x = call.input(0);
    let cast = |element: Dim| match to {
        DType::Bool => equal(&element, &Dim::Known(0)).map_or(Dim::Unknown, |zero| Dim::Known((!zero).into())),
        _ => element,
    };
    // Large `u64` values cannot be represented as symbolic elements.
    one(propagate_values(shaped_like(to, x), |_| {
        Some(x.elements().filter(|_| x.dtype() != DType::U64)?.into_iter().map(cast).collect())
    }))
}

fn kernel(call: &Call<'_>, to: DType) -> Result<Kernel> {
    if to == call.dtype(0) && to != DType::Undefined {
        return Ok(Body::View.into());
    }
    let saturate = call.flag("saturate", true)?;
    let mode = call.string("round_mode")?.unwrap_or("up").to_owned();
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let to = outputs[0].dtype;
        if let Some(narrow) = LowPrecision::of(to) {
            let narrow = narrow.rounding(&mode).ok_or_else(|| invalid!("it has the unknown round_mode {mode:?}"))?;
            let mut values = scratch::<f32>(x.shape)?;
            if x.dtype.is_integer() && to.is_integer() {
                // Via bytes, since a float would round the low bits away.
                map_into(&read::<i8>(x)?, &mut values, |low| narrow.wrapped(low.into()));
            } else {
                convert(x.dtype, x.bytes, DType::F32, bytemuck::cast_slice_mut(&mut values))?;
            }
            narrow.encode(&values, saturate, outputs[0].bytes);
            return Ok(());
        }
        if x.dtype.is_float() && to.is_integer() {
            return float_to_int::cast(x, &mut outputs[0], threads);
        }
        if LowPrecision::of(x.dtype).is_some() {
            return convert(x.dtype, x.bytes, to, outputs[0].bytes);
        }
        let from_width = width(x.dtype)?;
        let to_width = width(to)?;
        threads.rows(outputs[0].bytes, to_width, 1, |first, out| {
            convert(x.dtype, &x.bytes[first * from_width..][..out.len() / to_width * from_width], to, out)
        })
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 Cast<to=6>: f32[3]{-1.9,0.5,2.9} -> i32[3]{-1,0,2}
        13 Cast<to=2>: f32[4]{-1,300,3e9,nan} -> u8[4]{255,44,0,0}
        13 Cast<to=6>: f64[3]{2147483647.5,3e9,nan} -> i32[3]{2147483647,-2147483648,-2147483648}
        13 Cast<to=9>: f32[4]{-0.0,0.1,nan,0} -> bool[4]{false,true,true,false}
        13 Cast<to=3>: i16[2]{200,-129} -> i8[2]{-56,127}
        13 Cast<to=6>: i64[2]{4294967297,-1} -> i32[2]{1,-1}
        13 Cast<to=10>: i64[3]{1,2049,70000} -> f16[3]{1,2.048e+03,inf}
        13 Cast<to=11>: bool[2]{true,false} -> f64[2]{1,0}
        19 CastLike: f32[1]{3}; i64[0]{} -> i64[1]{3}
        21 Cast<to=17>: f32[4]{1,-448,1000,0.002} -> f8e4m3fn[4]{0x38,0xfe,0x7e,0x01}
        21 Cast<to=19, saturate=0>: f32[2]{1e6,-1.5} -> f8e5m2[2]{0x7c,0xbe}
        21 Cast<to=22>: i64[2]{9,4294967299} -> i4[2]{-7,3}
        21 Cast<to=1>: i4[3]{-8,7,-1} -> f32[3]{-8,7,-1}
        24 Cast<to=24>: f32[5]{0,1,1.1,inf,nan} -> f8e8m0[5]{0x00,0x7f,0x80,0xfe,0xff}
        24 Cast<to=24, round_mode="nearest", saturate=0>: f32[3]{1.4,1.5,inf} -> f8e8m0[3]{0x7f,0x80,0xff}
        24 Cast<to=1>: f8e8m0[2]{0x7e,0x81} -> f32[2]{0.5,4}
        28 Cast<to=27>: f32[5]{0.125,-1,7.5,100,0} -> f6e2m3[5]{0x01,0x28,0x1f,0x1f,0x00}
        28 Cast<to=1>: f6e3m2[3]{0x01,0x2c,0x1f} -> f32[3]{0.0625,-1,28}
        26 BitCast<to=6>: f32[1]{1} -> i32[1]{1065353216}
        26 BitCast<to=7>: f32[1]{1} -> error: not as wide
        21 Cast<to=99>: f32[]{1} -> error: no element type
        "#,
    );
}
