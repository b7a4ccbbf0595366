//! The layout of a tensor's bytes, for elements of any width up to 64 bits.

/// Bit-packs numbers of `width` bits, low bits first. Their higher bits are dropped.
pub fn pack(width: usize, numbers: impl Iterator<Item = u64>) -> Vec<u8> {
    let mut bytes = crate::memory::with_capacity(numbers.size_hint().0.saturating_mul(width).div_ceil(8));
    let mut pending = 0u128;
    let mut pending_bits = 0;
    for number in numbers {
        pending |= u128::from(number & u64::MAX >> (64 - width)) << pending_bits;
        pending_bits += width;
        bytes.extend_from_slice(&pending.to_le_bytes()[..pending_bits / 8]);
        pending >>= pending_bits / 8 * 8;
        pending_bits %= 8;
    }
    bytes.extend((pending_bits > 0).then_some(pending as u8));
    bytes
}

/// The number at `index` of those that [`pack`] laid out.
pub fn unpack(width: usize, bytes: &[u8], index: usize) -> u64 {
    let start = index * width;
    let span = &bytes[start / 8..(start + width).div_ceil(8)];
    span.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)) >> (start % 8) & u64::MAX >> (64 - width)
}
