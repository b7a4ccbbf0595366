//! A random number for every node, as a keyed hash, so that none has to be stored.

use tensorcell_sdk::sampling::Rng;

const FACTORS: [u32; 3] = [0x9E37_79B1, 0x85EB_CA6B, 0xC2B2_AE35];

#[derive(Clone, Copy)]
pub struct Variates([u32; 2]);

impl Variates {
    pub fn new(key: u64) -> Self {
        let bits = Rng::new(key).bits();
        Self([bits as u32, (bits >> 32) as u32])
    }

    #[inline]
    fn of(self, node: u32) -> u32 {
        let mixed = (node ^ self.0[0]).wrapping_mul(FACTORS[0]);
        let mixed = (mixed ^ (mixed >> 16) ^ self.0[1]).wrapping_mul(FACTORS[1]);
        (mixed ^ (mixed >> 15)).wrapping_mul(FACTORS[2])
    }

    /// The node's variate, at least 0 and below 1.
    #[inline]
    pub fn fraction(self, node: u32) -> f64 {
        f64::from(self.of(node)) * (1.0 / (1u64 << 32) as f64)
    }

    /// Appends the positions, counted from `first`, of the nodes whose variate is below `bound / 2^32`.
    #[inline]
    #[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
    pub fn select(self, nodes: &[u32], bound: u32, first: u32, chosen: &mut Vec<u32>) {
        if nodes.len() < 16 {
            return chosen.extend((first..).zip(nodes).filter(|&(_, &node)| self.of(node) < bound).map(|(at, _)| at));
        }
        for start in (0..nodes.len()).step_by(64) {
            let mut mask = 0;
            for at in (start..nodes.len().min(start + 64)).step_by(16) {
                // The last block overlaps the one before, and drops the bits that they share.
                let from = at.min(nodes.len() - 16);
                let block = nodes[from..].first_chunk().map_or(0, |block| self.mask(block, bound));
                mask |= u64::from(block >> (at - from)) << (at - start);
            }
            while mask != 0 {
                chosen.push(first + start as u32 + mask.trailing_zeros());
                mask &= mask - 1;
            }
        }
    }

    /// Bit `i` tells whether the variate of node `i` is below the bound.
    #[cfg(not(target_arch = "wasm32"))]
    fn mask(self, nodes: &[u32; 16], bound: u32) -> u16 {
        nodes.iter().rev().fold(0, |mask, &node| mask << 1 | u16::from(self.of(node) < bound))
    }

    /// Bit `i` tells whether the variate of node `i` is below the bound.
    #[cfg(target_arch = "wasm32")]
    #[inline]
    #[target_feature(enable = "simd128")]
    fn mask(self, nodes: &[u32; 16], bound: u32) -> u16 {
        use std::arch::wasm32::*;
        let times = |lanes, factor: usize| u32x4_mul(lanes, u32x4_splat(FACTORS[factor]));
        let below = |at: usize| {
            let lanes = u32x4(nodes[at], nodes[at + 1], nodes[at + 2], nodes[at + 3]);
            let mixed = times(v128_xor(lanes, u32x4_splat(self.0[0])), 0);
            let mixed = times(v128_xor(v128_xor(mixed, u32x4_shr(mixed, 16)), u32x4_splat(self.0[1])), 1);
            u32x4_lt(times(v128_xor(mixed, u32x4_shr(mixed, 15)), 2), u32x4_splat(bound))
        };
        let halves = (i16x8_narrow_i32x4(below(0), below(4)), i16x8_narrow_i32x4(below(8), below(12)));
        i8x16_bitmask(i8x16_narrow_i16x8(halves.0, halves.1))
    }
}
