//! Element types, numbered as in ONNX.

use std::fmt;

use half::{bf16, f16};

macro_rules! dtypes {
    ($($variant:ident = $number:literal, $name:literal, $bits:literal;)*) => {
        /// The type of a tensor's elements. The discriminant is ONNX's number for it.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant = $number,)*
        }

        impl DType {
            /// Every element type, `Undefined` first.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The short name used in messages and in the text form.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Bits per element; 0 for strings and for `Undefined`.
            pub const fn bits(self) -> usize {
                match self { $(Self::$variant => $bits,)* }
            }
        }
    };
}

dtypes! {
    Undefined = 0, "undefined", 0;
    F32 = 1, "f32", 32;
    U8 = 2, "u8", 8;
    I8 = 3, "i8", 8;
    U16 = 4, "u16", 16;
    I16 = 5, "i16", 16;
    I32 = 6, "i32", 32;
    I64 = 7, "i64", 64;
    String = 8, "string", 0;
    Bool = 9, "bool", 8;
    F16 = 10, "f16", 16;
    F64 = 11, "f64", 64;
    U32 = 12, "u32", 32;
    U64 = 13, "u64", 64;
    C64 = 14, "c64", 64;
    C128 = 15, "c128", 128;
    BF16 = 16, "bf16", 16;
    F8E4M3FN = 17, "f8e4m3fn", 8;
    F8E4M3FNUZ = 18, "f8e4m3fnuz", 8;
    F8E5M2 = 19, "f8e5m2", 8;
    F8E5M2FNUZ = 20, "f8e5m2fnuz", 8;
    U4 = 21, "u4", 4;
    I4 = 22, "i4", 4;
    F4E2M1 = 23, "f4e2m1", 4;
    F8E8M0 = 24, "f8e8m0", 8;
    U2 = 25, "u2", 2;
    I2 = 26, "i2", 2;
    F6E2M3 = 27, "f6e2m3", 6;
    F6E3M2 = 28, "f6e3m2", 6;
}

impl DType {
    /// The type that ONNX gives this number.
    pub fn from_number(number: i64) -> Option<Self> {
        Self::ALL.get(usize::try_from(number).ok()?).copied()
    }

    /// The type with this short name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// Bytes that `count` elements take, those narrower than a byte packed; `None` on overflow.
    pub fn bytes_for(self, count: usize) -> Option<usize> {
        Some(count.checked_mul(self.bits())?.div_ceil(8))
    }

    /// Whether this is a signed or unsigned integer of any width.
    pub fn is_integer(self) -> bool {
        use DType::*;
        matches!(self, U2 | I2 | U4 | I4 | U8 | I8 | U16 | I16 | U32 | I32 | U64 | I64)
    }

    /// Whether this is a real floating-point type of any width.
    pub fn is_float(self) -> bool {
        use DType::*;
        !self.is_integer() && !matches!(self, Undefined | String | Bool | C64 | C128)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A Rust type whose bytes are one element of a tensor. Booleans are read as `u8`, 0 or 1.
pub trait Element: bytemuck::Pod + Send + Sync + PartialOrd + fmt::Debug {
    /// The element type that this Rust type stands for.
    const DTYPE: DType;

    /// Whether elements of `dtype` can be read as this type.
    fn reads(dtype: DType) -> bool {
        dtype == Self::DTYPE || (dtype == DType::Bool && Self::DTYPE == DType::U8)
    }
}

macro_rules! elements {
    ($($rust:ty: $dtype:ident),*) => { $(impl Element for $rust { const DTYPE: DType = DType::$dtype; })* };
}

elements!(f32: F32, f64: F64, f16: F16, bf16: BF16);
elements!(i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64);
