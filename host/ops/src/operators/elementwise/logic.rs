//! Comparisons, operators on booleans and bits, and `Where`.

use bytemuck::Pod;
use tensorcell_ir::{DType, Dim, Facts};

use super::arithmetic::{Binary, kernel};
use super::engine::{Loop, map, zip, zip_into, zip_wide};
use super::{Combine, broadcast_elements, broadcast_fact, broadcasting};
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::symbolic::{at_least, propagate_values, shaped_like};
use crate::kernels::number::{compute_dtype, unsupported, with_compute_type, with_exact};
use crate::kernels::simd::{typed, typed_mut, vectorized};
use crate::operators::strings;
use crate::{Call, InputRole, Inputs, Kernel, Operator, Output, Primitive, Result, Threads, Traits};

/// A [`Binary`] that compares two numbers.
macro_rules! compare {
    ($operator:tt) => {
        |operands, out, threads| {
            with_exact!(operands[0].dtype, T => zip(operands, out, threads, |a: T, b: T| u8::from(a $operator b)))
        }
    };
}

/// A [`Binary`] on the bits of booleans or integers.
macro_rules! bitwise {
    ($operator:tt) => {
        |operands, out, threads| match out.dtype {
            DType::Bool | DType::U8 => zip(operands, out, threads, |a: u8, b: u8| a $operator b),
            dtype => with_compute_type!(dtype, [i32, i64, u64], T => {
                zip(operands, out, threads, |a: T, b: T| a $operator b)
            }),
        }
    };
}

const GREATER: Binary = compare!(>);
const GREATER_OR_EQUAL: Binary = compare!(>=);
const AND: Binary = bitwise!(&);
const OR: Binary = bitwise!(|);
const XOR: Binary = bitwise!(^);

pub(super) fn operators() -> Vec<Operator> {
    let comparison = |schema, combine: Combine, run: Binary| {
        Operator::define(schema, broadcasting(Some(DType::Bool), combine), move |_| kernel(run))
            .since(7)
            .with(Traits::BROADCASTING | Traits::DISCONTINUOUS | Traits::PRECISION_SENSITIVE)
    };
    let bits = |schema, combine: Combine, run: Binary| {
        Operator::define(schema, broadcasting(None, combine), move |_| kernel(run)).since(7).with(Traits::BROADCASTING)
    };
    let not = |_: &Call<'_>| {
        Kernel::dense(|inputs, outputs, threads| match (inputs.get(0)?, &mut outputs[0]) {
            (x, out) if x.dtype == DType::Bool => map(x, out, threads, |x: u8| u8::from(x == 0)),
            (x, out) => with_compute_type!(x.dtype, [i32, i64, u64], T => map(x, out, threads, |x: T| !x)),
        })
    };
    let and: Combine = |a, b| Some(Dim::Known(a.known()? & b.known()?));
    let or: Combine = |a, b| Some(Dim::Known(a.known()? | b.known()?));
    let xor: Combine = |a, b| Some(Dim::Known(a.known()? ^ b.known()?));
    vec![
        comparison(schemas::EQUAL, |a, b| equal(a, b).map(truth), compare!(==))
            .with(Traits::COMMUTATIVE)
            .fuses_as(|_| Some(Primitive::Equal))
            .on_strings(strings::comparing),
        comparison(schemas::GREATER, |a, b| greater(a, b).map(truth), GREATER)
            .with_role(.., InputRole::Length)
            .fuses_as(|_| Some(Primitive::Greater)),
        comparison(
            schemas::LESS,
            |a, b| greater(b, a).map(truth),
            |[a, b], out, threads| GREATER([b, a], out, threads),
        )
        .with_role(.., InputRole::Length)
        .fuses_as(|_| Some(Primitive::Less)),
        comparison(schemas::GREATER_OR_EQUAL, |a, b| greater(b, a).map(|less| truth(!less)), GREATER_OR_EQUAL)
            .with_role(.., InputRole::Length)
            .fuses_as(|_| Some(Primitive::GreaterOrEqual)),
        comparison(
            schemas::LESS_OR_EQUAL,
            |a, b| greater(a, b).map(|greater| truth(!greater)),
            |[a, b], out, threads| GREATER_OR_EQUAL([b, a], out, threads),
        )
        .with_role(.., InputRole::Length)
        .fuses_as(|_| Some(Primitive::LessOrEqual)),
        bits(schemas::AND, and, AND).with(Traits::COMMUTATIVE).fuses_as(|_| Some(Primitive::And)),
        bits(schemas::OR, or, OR).with(Traits::COMMUTATIVE).fuses_as(|_| Some(Primitive::Or)),
        bits(schemas::XOR, xor, XOR).with(Traits::COMMUTATIVE).fuses_as(|_| Some(Primitive::Xor)),
        bits(schemas::BITWISE_AND, and, AND),
        bits(schemas::BITWISE_OR, or, OR),
        bits(schemas::BITWISE_XOR, xor, XOR),
        Operator::define(schemas::NOT, not_rule, not).fuses_as(|_| Some(Primitive::Not)),
        Operator::define(schemas::BITWISE_NOT, |call| one(call.input(0).ty.clone()), not),
        Operator::define(schemas::BIT_SHIFT, broadcasting(None, |_, _| None), shift)
            .with(Traits::BROADCASTING)
            .ambiguous_values(shifts_past_width),
        Operator::define(schemas::WHERE, where_rule, |_| Kernel::dense(choose))
            .with(Traits::BROADCASTING | Traits::FLOAT16_SAFE)
            .fuses_as(|_| Some(Primitive::Choose))
            .on_strings(strings::moving),
    ]
}

mod schemas {
    pub const EQUAL: &str = "Equal 1 7 11 13 19; (A: T, B: T) -> (C: bool);
        ..7 <axis?: int, broadcast = 0>;
        T: i32 i64 bool; 11.. T: floats i8 i16 unsigned; 13.. T: bf16; 19.. T: string";
    pub const GREATER: &str = "Greater 1 7 9 13; (A: T, B: T) -> (C: bool);
        ..7 <axis?: int, broadcast = 0>;
        T: floats; 9.. T: signed unsigned; 13.. T: bf16";
    pub const LESS: &str = "Less 1 7 9 13; (A: T, B: T) -> (C: bool);
        ..7 <axis?: int, broadcast = 0>;
        T: floats; 9.. T: signed unsigned; 13.. T: bf16";
    pub const GREATER_OR_EQUAL: &str = "GreaterOrEqual 12 16; (A: T, B: T) -> (C: bool); T: numbers; 16.. T: bf16";
    pub const LESS_OR_EQUAL: &str = "LessOrEqual 12 16; (A: T, B: T) -> (C: bool); T: numbers; 16.. T: bf16";
    pub const AND: &str = "And 1 7; (A: bool, B: bool) -> (C: bool); ..7 <axis?: int, broadcast = 0>";
    pub const OR: &str = "Or 1 7; (A: bool, B: bool) -> (C: bool); ..7 <axis?: int, broadcast = 0>";
    pub const XOR: &str = "Xor 1 7; (A: bool, B: bool) -> (C: bool); ..7 <axis?: int, broadcast = 0>";
    pub const BITWISE_AND: &str = "BitwiseAnd 18; (A: T, B: T) -> (C: T); T: signed unsigned";
    pub const BITWISE_OR: &str = "BitwiseOr 18; (A: T, B: T) -> (C: T); T: signed unsigned";
    pub const BITWISE_XOR: &str = "BitwiseXor 18; (A: T, B: T) -> (C: T); T: signed unsigned";
    pub const NOT: &str = "Not 1; (X: bool) -> (Y: bool)";
    pub const BITWISE_NOT: &str = "BitwiseNot 18; (X: T) -> (Y: T); T: signed unsigned";
    pub const BIT_SHIFT: &str = "BitShift 11 28; (X: T, Y: T) -> (Z: T);
        <direction: 'LEFT' | 'RIGHT'>;
        T: unsigned; 28.. T: signed";
    pub const WHERE: &str = "Where 9 16; (condition: bool, X: T, Y: T) -> (output: T); T: basic; 16.. T: bf16";
}

fn truth(holds: bool) -> Dim {
    Dim::Known(holds.into())
}

/// Whether `a > b`, if the answer is the same in every run.
fn greater(a: &Dim, b: &Dim) -> Option<bool> {
    if at_least(b, a) { Some(false) } else { at_least(a, &(b + 1)).then_some(true) }
}

pub(super) fn equal(a: &Dim, b: &Dim) -> Option<bool> {
    if a.same(b) { Some(true) } else { (greater(a, b) == Some(true) || greater(b, a) == Some(true)).then_some(false) }
}

fn require_bool(call: &Call<'_>) -> Result<()> {
    let dtype = call.dtype(0);
    ensure!(matches!(dtype, DType::Bool | DType::Undefined), "its input 0 must hold booleans, not {dtype}");
    Ok(())
}

fn not_rule(call: &Call<'_>) -> Result<Facts> {
    require_bool(call)?;
    let flipped = |element: &Dim| &Dim::Known(1) - element;
    one(propagate_values(shaped_like(DType::Bool, call.input(0)), |_| {
        Some(call.input(0).elements()?.iter().map(flipped).collect())
    }))
}

fn shifts_past_width(call: &Call<'_>) -> Result<bool> {
    call.any_number(1, |amount| !(0.0..call.dtype(0).bits() as f64).contains(&amount))
}

fn shift(call: &Call<'_>) -> Result<Kernel> {
    let left = match call.string("direction")? {
        Some("LEFT") => true,
        Some("RIGHT") => false,
        _ => return Err(invalid!("its direction must be LEFT or RIGHT")),
    };
    Kernel::dense(move |inputs, outputs, threads| {
        let operands = [inputs.get(0)?, inputs.get(1)?];
        let out = &mut outputs[0];
        if compute_dtype(out.dtype) == DType::I32 {
            return zip_wide(operands, out, threads, move |x: i32, amount: i32| {
                if left { x.unbounded_shl(amount as u32) } else { x.unbounded_shr(amount as u32) }
            });
        }
        with_compute_type!(out.dtype, [i64, u64], T => zip(operands, out, threads, |x: T, amount: T| {
            let amount = u32::try_from(amount).unwrap_or(u32::MAX);
            if left { x.unbounded_shl(amount) } else { x.unbounded_shr(amount) }
        }))
    })
}

fn where_rule(call: &Call<'_>) -> Result<Facts> {
    require_bool(call)?;
    one(propagate_values(broadcast_fact(call, call.common_dtype([1, 2])?)?, |shape| {
        let [condition, yes, no] = [0, 1, 2].map(|index| broadcast_elements(call.input(index), shape));
        let choose = |((condition, yes), no): ((Dim, Dim), Dim)| match condition {
            Dim::Known(0) => no,
            Dim::Known(_) => yes,
            _ => {
                if yes == no {
                    yes
                } else {
                    Dim::Unknown
                }
            }
        };
        Some(condition?.into_iter().zip(yes?).zip(no?).map(choose).collect())
    }))
}

fn choose(inputs: Inputs<'_>, outputs: &mut [Output<'_>], threads: &dyn Threads) -> Result<()> {
    fn row<T: Pod>([condition, yes, no]: [&[u8]; 3], out: &mut [u8]) {
        let yes = typed::<T>(yes);
        let no = typed::<T>(no);
        let out = typed_mut::<T>(out);
        let pick = |condition: u8, yes: T, no: T| std::hint::select_unpredictable(condition != 0, yes, no);
        if let &[condition] = condition {
            return match if condition != 0 { yes } else { no } {
                &[chosen] => out.fill(chosen),
                chosen => out.copy_from_slice(chosen),
            };
        }
        vectorized!(
            f32,
            match (yes, no) {
                (&[yes], _) => zip_into(condition, no, out, |condition, no| pick(condition, yes, no)),
                (_, &[no]) => zip_into(condition, yes, out, |condition, yes| pick(condition, yes, no)),
                _ => {
                    for (((out, &condition), &yes), &no) in out.iter_mut().zip(condition).zip(yes).zip(no) {
                        *out = pick(condition, yes, no);
                    }
                }
            }
        );
    }
    let dtype = outputs[0].dtype;
    let row: fn([&[u8]; 3], &mut [u8]) = match dtype.bits() {
        8 => row::<u8>,
        16 => row::<u16>,
        32 => row::<u32>,
        64 => row::<u64>,
        _ => return Err(unsupported(dtype)),
    };
    let operands = [inputs.get(0)?, inputs.get(1)?, inputs.get(2)?];
    Loop { reads: [DType::Bool, dtype, dtype], writes: dtype, cost: 1, row: &row }.run_with(
        true,
        operands,
        &mut outputs[0],
        threads,
    )
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 Equal: f32[3]{nan,0,1}; f32[3]{nan,-0.0,2} -> bool[3]{false,true,false}
        13 Less: i64[3]{1,2,3}; i64[]{2} -> bool[3]{true,false,false}
        13 Greater: u64[2]{18446744073709551615,0}; u64[]{1} -> bool[2]{true,false}
        16 LessOrEqual: f32[3]{nan,1,2}; f32[]{1} -> bool[3]{false,true,false}
        16 GreaterOrEqual: i32[3]{0,1,2}; i32[]{1} -> bool[3]{false,true,true}
        7 And: bool[2,1]{true,false}; bool[2]{true,false} -> bool[2,2]{true,false,false,false}
        7 Xor: bool[2,1]{true,false}; bool[2]{true,false} -> bool[2,2]{false,true,true,false}
        7 Not: bool[2]{true,false} -> bool[2]{false,true}
        18 BitwiseOr: i8[2]{-128,5}; i8[]{2} -> i8[2]{-126,7}
        18 BitwiseNot: u8[2]{0,5} -> u8[2]{255,250}
        11 BitShift<direction="LEFT">: u8[3]{1,129,1}; u8[3]{2,1,40} -> u8[3]{4,2,0}
        16 Where: bool[2,1]{true,false}; i64[2]{1,2}; i64[]{9} -> i64[2,2]{1,2,9,9}
        16 Where: f32[]{1}; f32[]{1}; f32[]{1} -> error: must hold booleans
        "#,
    );
}
