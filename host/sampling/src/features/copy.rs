//! Copies rows that lie far apart.

use tensorcell_ir::Tensor;
use tensorcell_sandbox::Cancel;

use crate::Result;
use crate::error::poll;
use crate::memory::{PREFETCH_DISTANCE, prefetch};

const CACHE_LINE: usize = 64;

/// Bytes in each row of a tensor with whole-byte elements.
pub(crate) fn row_width(table: &Tensor) -> usize {
    table.shape()[1..].iter().product::<usize>() * table.dtype().bits() / 8
}

/// Copies `count` rows of `width` bytes, the numbers of which `row` gives.
pub(crate) fn copy_rows(
    from: &[u8],
    width: usize,
    count: usize,
    row: impl Fn(usize) -> usize,
    to: &mut [u8],
    cancel: &Cancel,
) -> Result<()> {
    copy_runs(from, width, count, |index| row(index) * width, to, cancel)
}

/// Copies `count` runs of `width` bytes, the offsets of which `offset` gives.
pub(super) fn copy_runs(
    from: &[u8],
    width: usize,
    count: usize,
    offset: impl Fn(usize) -> usize,
    to: &mut [u8],
    cancel: &Cancel,
) -> Result<()> {
    #[inline(always)]
    fn copy(
        from: &[u8],
        width: usize,
        count: usize,
        offset: impl Fn(usize) -> usize,
        to: &mut [u8],
        cancel: &Cancel,
    ) -> Result<()> {
        // The hardware prefetcher takes over in a long row.
        let lines = width.div_ceil(CACHE_LINE).min(PREFETCH_DISTANCE);
        let ahead = PREFETCH_DISTANCE.div_ceil(lines).max(2);
        for (index, to) in to.chunks_exact_mut(width).enumerate() {
            poll(cancel, index)?;
            if index + ahead < count {
                let start = offset(index + ahead);
                (0..lines).for_each(|line| prefetch(from, start + line * CACHE_LINE));
                prefetch(from, start + width - 1);
            }
            to.copy_from_slice(&from[offset(index)..][..width]);
        }
        Ok(())
    }
    match width {
        0 => Ok(()),
        4 => copy(from, 4, count, offset, to, cancel),
        8 => copy(from, 8, count, offset, to, cancel),
        _ => copy(from, width, count, offset, to, cancel),
    }
}
