//! The SplitMix64 random number generator, with random access to its stream.

/// Number `index` of the stream that `seed` starts. Neighbouring seeds, like neighbouring indices, give unrelated
/// numbers.
#[inline]
pub fn split_mix(seed: u64, index: u64) -> u64 {
    let state = seed.wrapping_add(index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}
