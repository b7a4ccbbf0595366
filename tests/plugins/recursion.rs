//! For the misbehaving plugins of each kind.

/// It keeps nothing in linear memory, so it is the native stack that runs out.
#[inline(never)]
pub fn recurse(depth: u32) -> u32 {
    if depth == u32::MAX { 0 } else { recurse(depth + 1).rotate_left(depth) ^ recurse(depth + 2) }
}
