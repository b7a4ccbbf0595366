//! `DequantizePacked`, for the GGUF formats that need no codebook of vectors.

use half::f16;
use tensorcell_ir::{DType, Dim, Fact, Facts};

use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::kernels::convert::write;
use crate::{Call, Error, Kernel, Operator, Result, cost};

pub(super) fn operators() -> Vec<Operator> {
    vec![Operator::define(schemas::DEQUANTIZE_PACKED, rule, kernel).with_cost(cost::linear)]
}

mod schemas {
    pub const DEQUANTIZE_PACKED: &str = "DequantizePacked 29; (x: u8) -> (y: T);
        <format: string, output_dtype = 1, shape: ints>;
        T: floats bf16";
}

/// The elements and the bytes of a block, and what decodes a run of blocks.
struct Format(usize, usize, fn(&[u8], &mut [f32]));

/// The sixteen values of the non-uniform formats.
const NON_UNIFORM: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// Field `i` of `BITS` bits. Each `SPAN` bytes give their lowest fields in turn, then their next ones.
#[inline(always)]
fn field<const BITS: usize, const SPAN: usize>(bytes: &[u8], i: usize) -> u8 {
    let plane = i / SPAN;
    let planes = 8 / BITS;
    bytes[plane / planes * SPAN + i % SPAN] >> (plane % planes * BITS) & ((1 << BITS) - 1)
}

#[inline(always)]
fn half(block: &[u8], at: usize) -> f32 {
    f16::from_le_bytes([block[at], block[at + 1]]).to_f32_const()
}

/// A quantised value minus its zero point.
#[inline(always)]
fn less(level: u8, zero: i16) -> f32 {
    (i16::from(level) - zero).into()
}

#[inline(always)]
fn signed(byte: u8) -> f32 {
    (byte as i8).into()
}

/// Twice the value of a float of four bits.
#[inline(always)]
fn doubled(code: u8) -> f32 {
    let size: i8 = [0, 1, 2, 3, 4, 6, 8, 12][usize::from(code & 7)];
    if code < 8 { size } else { -size }.into()
}

/// Half the value of an unsigned float with four bits of exponent and three of mantissa. Its NaN counts as zero.
fn half_of_e4m3(code: u8) -> f32 {
    match (code >> 3 & 15, code & 7) {
        _ if code == 127 => 0.0,
        (0, mantissa) => f32::from(mantissa) / 1024.0,
        (exponent, mantissa) => (u32::from(8 + mantissa) << exponent) as f32 / 2048.0,
    }
}

/// Element `i` of a `Q4_K` or `Q5_K` block. Each 32 have a scale and an offset of six bits.
#[inline(always)]
fn with_six_bits(b: &[u8], i: usize, level: u8) -> f32 {
    let six = |side: usize| match i / 32 {
        group @ 0..4 => b[4 + 4 * side + group] & 63,
        group => b[8 + group] >> (4 * side) & 15 | b[4 * side + group] >> 6 << 4,
    };
    half(b, 0) * less(six(0), 0) * less(level, 0) - half(b, 2) * less(six(1), 0)
}

/// Digit `i` of a `TQ1_0` block, whose bytes are fractions in base three.
fn ternary(b: &[u8], i: usize) -> u8 {
    let (start, span, i) = match i {
        0..160 => (0, 32, i),
        160..240 => (32, 16, i - 160),
        _ => (48, 4, i - 240),
    };
    ((u16::from(b[start + i % span].wrapping_mul(3u8.pow((i / span) as u32))) * 3) >> 8) as u8
}

fn format(call: &Call<'_>) -> Result<Format> {
    /// `$value` is element `$i` of the block `$b`.
    macro_rules! blocks {
        ($elements:literal, $bytes:literal, |$b:ident, $i:ident| $value:expr) => {
            Format($elements, $bytes, |bytes, out| {
                for ($b, out) in bytes.as_chunks::<$bytes>().0.iter().zip(out.as_chunks_mut::<$elements>().0) {
                    out.iter_mut().enumerate().for_each(|($i, out)| *out = $value);
                }
            })
        };
    }
    fn five(b: &[u8], i: usize) -> u8 {
        field::<1, 1>(b, i) << 4 | field::<4, 16>(&b[4..], i)
    }
    fn uneven(b: &[u8], i: usize) -> f32 {
        NON_UNIFORM[usize::from(field::<4, 16>(b, i))].into()
    }
    let name = call.string("format")?.ok_or_else(|| invalid!("its attribute format is missing"))?;
    Ok(match name.strip_prefix("gguf:").unwrap_or_default() {
        "q1_0" => blocks!(128, 18, |b, i| half(b, 0) * less(2 * field::<1, 1>(&b[2..], i), 1)),
        "q2_0" => blocks!(64, 18, |b, i| half(b, 0) * less(field::<2, 1>(&b[2..], i), 1)),
        "q4_0" => blocks!(32, 18, |b, i| half(b, 0) * less(field::<4, 16>(&b[2..], i), 8)),
        "q4_1" => blocks!(32, 20, |b, i| half(b, 0) * less(field::<4, 16>(&b[4..], i), 0) + half(b, 2)),
        "q5_0" => blocks!(32, 22, |b, i| half(b, 0) * less(five(&b[2..], i), 16)),
        "q5_1" => blocks!(32, 24, |b, i| half(b, 0) * less(five(&b[4..], i), 0) + half(b, 2)),
        "q8_0" => blocks!(32, 34, |b, i| half(b, 0) * signed(b[2 + i])),
        "q8_1" => blocks!(32, 36, |b, i| half(b, 0) * signed(b[4 + i])),
        "q8_k" => blocks!(256, 292, |b, i| f32::from_le_bytes([b[0], b[1], b[2], b[3]]) * signed(b[4 + i])),
        "q2_k" => blocks!(256, 84, |b, i| {
            let scale = half(b, 80) * less(b[i / 16] & 15, 0);
            let offset = half(b, 82) * less(b[i / 16] >> 4, 0);
            scale * less(field::<2, 32>(&b[16..], i), 0) - offset
        }),
        "q3_k" => blocks!(256, 110, |b, i| {
            let scale = less(field::<2, 4>(&b[104..], i / 16) << 4 | field::<4, 8>(&b[96..], i / 16), 32);
            half(b, 108) * scale * less(field::<1, 32>(b, i) << 2 | field::<2, 32>(&b[32..], i), 4)
        }),
        "q4_k" => blocks!(256, 144, |b, i| with_six_bits(b, i, field::<4, 32>(&b[16..], i))),
        "q5_k" => blocks!(256, 176, |b, i| {
            with_six_bits(b, i, field::<1, 32>(&b[16..], i) << 4 | field::<4, 32>(&b[48..], i))
        }),
        "q6_k" => blocks!(256, 210, |b, i| {
            half(b, 208) * signed(b[192 + i / 16]) * less(field::<2, 32>(&b[128..], i) << 4 | field::<4, 64>(b, i), 32)
        }),
        "iq4_nl" => blocks!(32, 18, |b, i| half(b, 0) * uneven(&b[2..], i)),
        "iq4_xs" => blocks!(256, 136, |b, i| {
            let scale = less(field::<2, 1>(&b[2..], i / 32) << 4 | field::<4, 1>(&b[4..], i / 32), 32);
            half(b, 0) * scale * uneven(&b[8..], i)
        }),
        "tq1_0" => blocks!(256, 54, |b, i| half(b, 52) * less(ternary(b, i), 1)),
        "tq2_0" => blocks!(256, 66, |b, i| half(b, 64) * less(field::<2, 32>(b, i), 1)),
        "mxfp4" => blocks!(32, 17, |b, i| {
            f64::from_bits((u64::from(b[0]) + 1023 - 128) << 52) as f32 * doubled(field::<4, 16>(&b[1..], i))
        }),
        "nvfp4" => blocks!(64, 36, |b, i| half_of_e4m3(b[i / 16]) * doubled(field::<4, 8>(&b[4..], i))),
        _ => return Err(Error::Unsupported(format!("format {name:?}"))),
    })
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let Format(elements, bytes, _) = format(call)?;
    let shape = call.ints("shape")?.unwrap_or_default();
    let is_whole = shape.last().is_some_and(|last| last % elements as i64 == 0) && shape.iter().all(|&size| size >= 0);
    ensure!(is_whole, "its shape {shape:?} does not end in whole blocks of {elements}");
    let count = shape.iter().try_fold(1i64, |count, &size| count.checked_mul(size));
    let length = count.and_then(|count| (count / elements as i64).checked_mul(bytes as i64));
    let length = length.ok_or_else(|| Error::TooLarge(format!("shape {shape:?}")))?;
    call.require(0, &[DType::U8])?;
    let fits = call.input(0).dims().is_none_or(|dims| matches!(dims, [size] if !size.differs(&Dim::Known(length))));
    ensure!(fits, "its input must be a list of {length} bytes");
    let dtype = call.dtype_attribute("output_dtype")?.unwrap_or(DType::F32);
    ensure!(dtype.is_float() && dtype.bits() >= 16, "its output_dtype cannot be {dtype}");
    one(Fact::tensor(dtype, shape.iter().map(|&size| Dim::Known(size))))
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    call.require(0, &[DType::U8])?;
    let Format(elements, bytes, decode) = format(call)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?.bytes;
        write(&mut outputs[0], |out| {
            threads.rows(out, elements, 4 * elements, |first, out| {
                decode(&x[first * bytes..], out);
                Ok(())
            })
        })
    })
}
