//! Converts one tensor element between its bits and its text. Hexadecimal text gives the raw bits of any type.

use half::{bf16, f16};

use crate::DType;

/// The type of the numbers that are written, and how many make an element: a complex one is two.
pub(super) fn parts(dtype: DType) -> (DType, usize) {
    match dtype {
        DType::C64 => (DType::F32, 2),
        DType::C128 => (DType::F64, 2),
        _ => (dtype, 1),
    }
}

fn is_signed(dtype: DType) -> bool {
    matches!(dtype, DType::I2 | DType::I4 | DType::I8 | DType::I16 | DType::I32 | DType::I64)
}

fn mask(dtype: DType) -> u64 {
    u64::MAX >> (64 - dtype.bits())
}

pub(super) fn parse(dtype: DType, word: &str) -> Option<u64> {
    if let Some(digits) = word.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok().filter(|&bits| bits <= mask(dtype));
    }
    Some(match dtype {
        DType::F16 => f16::from_f32(word.parse().ok()?).to_bits().into(),
        DType::BF16 => bf16::from_f32(word.parse().ok()?).to_bits().into(),
        DType::F32 => word.parse::<f32>().ok()?.to_bits().into(),
        DType::F64 => word.parse::<f64>().ok()?.to_bits(),
        DType::Bool => ["false", "true", "0", "1"].iter().position(|known| *known == word)? as u64 % 2,
        _ if is_signed(dtype) => {
            let value: i64 = word.parse().ok()?;
            matches!(value >> (dtype.bits() - 1), 0 | -1).then_some(value as u64 & mask(dtype))?
        }
        _ if dtype.is_integer() => word.parse().ok().filter(|&value| value <= mask(dtype))?,
        _ => return None,
    })
}

pub(super) fn print(dtype: DType, bits: u64) -> String {
    let unused = 64 - dtype.bits();
    let text = match dtype {
        DType::F16 => format!("{:?}", f16::from_bits(bits as u16).to_f32()),
        DType::BF16 => format!("{:?}", bf16::from_bits(bits as u16).to_f32()),
        DType::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        DType::F64 => format!("{:?}", f64::from_bits(bits)),
        DType::Bool => (bits != 0).to_string(),
        _ if is_signed(dtype) => ((bits << unused) as i64 >> unused).to_string(),
        _ => bits.to_string(),
    };
    let text = text.trim_end_matches(".0");
    // A value that would not round-trip, such as a NaN with a payload or a narrow float, is printed as raw bits.
    if parse(dtype, text) == Some(bits) { text.to_ascii_lowercase() } else { format!("{bits:#04x}") }
}
