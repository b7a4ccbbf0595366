//! Floats of up to eight bits and integers of less than a byte, to and from `f32`.

use tensorcell_ir::DType;
use tensorcell_ir::packing::unpack;

/// Bit-packs the `code` of each element of `x`, low bits first. A code has at most `bits` bits.
#[inline(always)]
pub(crate) fn pack_into<T: Copy>(bits: usize, x: &[T], code: impl Fn(T) -> u8, out: &mut [u8]) {
    if bits == 8 {
        return crate::kernels::simd::map_into(x, out, code);
    }
    for (x, out) in x.chunks(8).zip(out.chunks_mut(bits)) {
        let word = x.iter().rev().fold(0, |word, &x| word << bits | u64::from(code(x)));
        out.iter_mut().zip(word.to_le_bytes()).for_each(|(out, byte)| *out = byte);
    }
}

/// How a float type uses the codes that IEEE 754 keeps for NaN and the infinities.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    Ieee,
    /// All ones is NaN, of either sign.
    LargestIsNan,
    /// Minus zero is the one NaN.
    MinusZeroIsNan,
    None,
}

/// The encoding of a low-precision element type.
#[derive(Clone, Copy)]
pub(crate) struct LowPrecision {
    bits: usize,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Integer {
        signed: bool,
    },
    Float {
        mantissa: i32,
        bias: i32,
        specials: Specials,
    },
    /// A power of two. A fraction of at least `rounds_up`, in units of 2⁻²³, rounds up to the next.
    Power {
        rounds_up: u32,
    },
}

/// `exponent` must be that of a normal float.
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

/// Reads `N` elements from each byte.
fn look_up<const N: usize>(values: &[f32; 256], x: &[u8], out: &mut [f32]) {
    let element = |byte: u8, i: usize| values[usize::from(byte >> (8 / N * i) & u8::MAX >> (8 - 8 / N))];
    let (whole, rest) = out.as_chunks_mut::<N>();
    rest.iter_mut().enumerate().for_each(|(i, out)| *out = element(x[whole.len()], i));
    for (out, &byte) in whole.iter_mut().zip(x) {
        *out = std::array::from_fn(|i| element(byte, i));
    }
}

impl LowPrecision {
    pub fn of(dtype: DType) -> Option<Self> {
        let float = |mantissa, bias, specials| Kind::Float { mantissa, bias, specials };
        let kind = match dtype {
            DType::U2 | DType::U4 => Kind::Integer { signed: false },
            DType::I2 | DType::I4 => Kind::Integer { signed: true },
            DType::F8E4M3FN => float(3, 7, Specials::LargestIsNan),
            DType::F8E4M3FNUZ => float(3, 8, Specials::MinusZeroIsNan),
            DType::F8E5M2 => float(2, 15, Specials::Ieee),
            DType::F8E5M2FNUZ => float(2, 16, Specials::MinusZeroIsNan),
            DType::F4E2M1 => float(1, 1, Specials::None),
            DType::F6E2M3 => float(3, 1, Specials::None),
            DType::F6E3M2 => float(2, 3, Specials::None),
            DType::F8E8M0 => Kind::Power { rounds_up: 1 },
            _ => return None,
        };
        Some(Self { bits: dtype.bits(), kind })
    }

    /// Rounds to powers of two as `Cast`'s `round_mode` says. Other types always round to the nearest.
    pub fn rounding(self, mode: &str) -> Option<Self> {
        let rounds_up = match mode {
            "up" => 1,
            "nearest" => 1 << 22,
            "down" => 1 << 23,
            _ => return None,
        };
        Some(if let Kind::Power { .. } = self.kind { Self { kind: Kind::Power { rounds_up }, ..self } } else { self })
    }

    /// Reads packed elements, low bits first.
    pub fn decode(self, x: &[u8], out: &mut [f32]) {
        let mut values = [0.0; 256];
        (0..1 << self.bits).for_each(|code| values[code] = self.value(code as i32));
        if self.bits == 6 {
            return out.iter_mut().enumerate().for_each(|(index, out)| *out = values[unpack(6, x, index) as usize]);
        }
        match 8 / self.bits {
            1 => look_up::<1>(&values, x, out),
            2 => look_up::<2>(&values, x, out),
            _ => look_up::<4>(&values, x, out),
        }
    }

    /// Writes packed elements. Unless `saturate`, a float that is too large becomes infinite or NaN.
    pub fn encode(self, x: &[f32], saturate: bool, out: &mut [u8]) {
        pack_into(self.bits, x, |x| self.code(x, saturate) as u8, out);
    }

    /// The value of an integer type that has the low bits of `x`.
    pub fn wrapped(self, x: f32) -> f32 {
        self.value(x as i32 & ((1 << self.bits) - 1))
    }

    /// The sign bit, and the code of the largest finite value.
    fn limits(self, mantissa: i32, specials: Specials) -> (i32, i32) {
        let sign = 1 << (self.bits - 1);
        let reserved = match specials {
            Specials::Ieee => 1 << mantissa,
            Specials::LargestIsNan => 1,
            Specials::MinusZeroIsNan | Specials::None => 0,
        };
        (sign, sign - 1 - reserved)
    }

    fn value(self, code: i32) -> f32 {
        let (mantissa, bias, specials) = match self.kind {
            Kind::Integer { signed: true } => return (code << (32 - self.bits) >> (32 - self.bits)) as f32,
            Kind::Integer { signed: false } => return code as f32,
            Kind::Power { .. } if code == 255 => return f32::NAN,
            Kind::Power { .. } => return 2f64.powi(code - 127) as f32,
            Kind::Float { mantissa, bias, specials } => (mantissa, bias, specials),
        };
        let (sign, largest) = self.limits(mantissa, specials);
        let size = code & (sign - 1);
        let exponent = (size >> mantissa).max(1);
        let magnitude = match specials {
            Specials::MinusZeroIsNan if code == sign => return f32::NAN,
            Specials::Ieee if size == largest + 1 => f32::INFINITY,
            _ if size > largest => f32::NAN,
            _ => (size - ((exponent - 1) << mantissa)) as f32 * power_of_two(exponent - bias - mantissa),
        };
        if code & sign == 0 { magnitude } else { -magnitude }
    }

    fn code(self, x: f32, saturate: bool) -> i32 {
        if let Kind::Power { rounds_up } = self.kind {
            // As a double, every float is normal.
            let bits = f64::from(x.abs()).to_bits() >> 29;
            let code = (bits >> 23) as i32 - 1023 + 127 + i32::from(bits as u32 & ((1 << 23) - 1) >= rounds_up);
            return if x.is_nan() || !saturate && !(0..255).contains(&code) { 255 } else { code.clamp(0, 254) };
        }
        let Kind::Float { mantissa, bias, specials } = self.kind else {
            // ONNX leaves floats out of range undefined, and its tests expect zero.
            let code = x as i32 & ((1 << self.bits) - 1);
            return if self.value(code) == x.trunc() { code } else { 0 };
        };
        let (sign, largest) = self.limits(mantissa, specials);
        let exponent = ((x.abs().to_bits() >> 23) as i32 - 127 + bias).clamp(1, 64);
        // Floats from 2^23 on are integers, so the sum rounds to even.
        let steps = (x.abs() * power_of_two(bias + mantissa - exponent)).min(1024.0) + power_of_two(23);
        let steps = (steps.to_bits() - power_of_two(23).to_bits()) as i32;
        let size = steps + ((exponent - 1) << mantissa);
        let size = match specials {
            Specials::None | Specials::MinusZeroIsNan if x.is_nan() => return sign,
            Specials::MinusZeroIsNan if size == 0 => return 0,
            _ if x.is_nan() => sign - 1,
            _ if size <= largest || saturate || specials == Specials::None => size.min(largest),
            Specials::MinusZeroIsNan => return sign,
            _ => largest + 1,
        };
        if x.is_sign_negative() { size | sign } else { size }
    }
}
