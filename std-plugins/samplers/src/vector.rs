//! Operations on four 32-bit lanes, which the compiler does not derive from scalar code.
//!
//! In the sandbox each access to memory has a bounds check, so a vector also saves three of those in four.

pub use platform::*;

/// For each set of lanes, the bytes of those lanes, in order.
static COMPRESSIONS: [[u32; 4]; 16] = {
    let mut table = [[0; 4]; 16];
    let mut at = 0;
    while at < 64 {
        let (set, lane) = (at / 4, at % 4);
        let place = (set & ((1usize << lane) - 1)).count_ones() as usize;
        table[set][place] = 0x0302_0100 + 0x0404_0404 * lane as u32;
        at += 1;
    }
    table
};

#[inline]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
pub fn load(lanes: &[u32; 4]) -> Vector {
    from_lanes(lanes[0], lanes[1], lanes[2], lanes[3])
}

#[inline]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
pub fn load_at(lanes: &[u32], at: usize) -> Vector {
    let lanes = &lanes[at..at + 4];
    from_lanes(lanes[0], lanes[1], lanes[2], lanes[3])
}

#[inline]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
pub fn to_lanes(vector: Vector) -> [u32; 4] {
    [lane::<0>(vector), lane::<1>(vector), lane::<2>(vector), lane::<3>(vector)]
}

#[inline]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
pub fn store(out: &mut [u32], at: usize, vector: Vector) {
    out[at..at + 4].copy_from_slice(&to_lanes(vector));
}

#[inline]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
pub fn transpose([a, b, c, d]: [Vector; 4]) -> [Vector; 4] {
    let low = [shuffle::<0, 4, 1, 5>(a, b), shuffle::<0, 4, 1, 5>(c, d)];
    let high = [shuffle::<2, 6, 3, 7>(a, b), shuffle::<2, 6, 3, 7>(c, d)];
    [
        shuffle::<0, 1, 4, 5>(low[0], low[1]),
        shuffle::<2, 3, 6, 7>(low[0], low[1]),
        shuffle::<0, 1, 4, 5>(high[0], high[1]),
        shuffle::<2, 3, 6, 7>(high[0], high[1]),
    ]
}

/// The [`swizzle`] that moves the lanes of a mask to the front, and their number.
#[inline]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
pub fn compression(mask: Vector) -> (Vector, usize) {
    let set = bitmask(mask) % 16;
    (load(&COMPRESSIONS[usize::from(set)]), set.count_ones() as usize)
}

#[cfg(target_arch = "wasm32")]
mod platform {
    use std::arch::wasm32::*;
    pub use std::arch::wasm32::{
        u8x16_swizzle as swizzle, u32x4 as from_lanes, u32x4_add as add, u32x4_bitmask as bitmask, u32x4_eq as equal,
        u32x4_extract_lane as lane, u32x4_lt as less, u32x4_min as min, u32x4_mul as multiply,
        u32x4_shuffle as shuffle, u32x4_splat as splat, u32x4_sub as subtract, u64x2 as from_halves, v128 as Vector,
        v128_and as and, v128_andnot as and_not, v128_any_true as any, v128_bitselect as select, v128_or as or,
    };

    #[inline]
    #[target_feature(enable = "simd128")]
    pub fn multiply_high(a: Vector, b: Vector) -> Vector {
        u32x4_shuffle::<1, 3, 5, 7>(u64x2_extmul_low_u32x4(a, b), u64x2_extmul_high_u32x4(a, b))
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod platform {
    use std::array::from_fn;

    pub type Vector = [u32; 4];

    pub fn from_lanes(a: u32, b: u32, c: u32, d: u32) -> Vector {
        [a, b, c, d]
    }

    pub fn from_halves(low: u64, high: u64) -> Vector {
        [low, low >> 32, high, high >> 32].map(|bits| bits as u32)
    }

    pub fn splat(value: u32) -> Vector {
        [value; 4]
    }

    pub fn lane<const LANE: usize>(a: Vector) -> u32 {
        a[LANE]
    }

    pub fn any(a: Vector) -> bool {
        a != [0; 4]
    }

    pub fn bitmask(a: Vector) -> u8 {
        a.iter().rev().fold(0, |mask, lane| mask << 1 | (lane >> 31) as u8)
    }

    pub fn select(a: Vector, b: Vector, mask: Vector) -> Vector {
        or(and(a, mask), and_not(b, mask))
    }

    pub fn shuffle<const A: usize, const B: usize, const C: usize, const D: usize>(a: Vector, b: Vector) -> Vector {
        [A, B, C, D].map(|at| [a, b][at / 4][at % 4])
    }

    /// For bytes that make up whole lanes.
    pub fn swizzle(a: Vector, bytes: Vector) -> Vector {
        bytes.map(|bytes| a[bytes as usize / 4 % 4])
    }

    macro_rules! lanewise {
        ($($name:ident = $operation:expr;)*) => {$(
            pub fn $name(a: Vector, b: Vector) -> Vector {
                let operation: fn(u32, u32) -> u32 = $operation;
                from_fn(|at| operation(a[at], b[at]))
            }
        )*};
    }

    lanewise! {
        add = u32::wrapping_add;
        subtract = u32::wrapping_sub;
        multiply = u32::wrapping_mul;
        multiply_high = |a, b| ((u64::from(a) * u64::from(b)) >> 32) as u32;
        min = u32::min;
        and = |a, b| a & b;
        and_not = |a, b| a & !b;
        or = |a, b| a | b;
        equal = |a, b| u32::from(a == b).wrapping_neg();
        less = |a, b| u32::from(a < b).wrapping_neg();
    }
}
