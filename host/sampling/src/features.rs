//! Copies the rows of a feature matrix that a batch needs.

use tensorcell_ir::{Bytes, Shape, Tensor};
use tensorcell_sandbox::Cancel;

use crate::error::poll;
use crate::memory::{PREFETCH_DISTANCE, Zeroed, prefetch};
use crate::pool::{Pool, Pooled};
use crate::{Error, Result};

const CACHE_LINE: usize = 64;

impl AsRef<[u8]> for Pooled<Zeroed<u8>> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// The rows of `table` with these numbers, in a buffer from `pool`.
pub(crate) fn gather(table: &Tensor, rows: &[i64], pool: &Pool<Zeroed<u8>>, cancel: &Cancel) -> Result<Tensor> {
    let width = row_width(table);
    let len = rows.len().checked_mul(width).ok_or(Error::OutOfMemory(usize::MAX))?;
    // Batches differ a little in size, and pages that are never touched cost nothing.
    let fresh = || Zeroed::new(len.saturating_add(len / 4));
    let mut buffer = pool.wrap(pool.take().filter(|spare| spare.len() >= len).map_or_else(fresh, Ok)?);
    copy_rows(table.bytes(), width, rows.len(), |index| rows[index] as usize, &mut buffer[..len], cancel)?;
    let mut shape = Shape::from_slice(table.shape());
    shape[0] = rows.len();
    Ok(Tensor::from_bytes(table.dtype(), &shape, Bytes::from_owner(buffer).slice(..len))?)
}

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
    #[inline(always)]
    fn copy(
        from: &[u8],
        width: usize,
        count: usize,
        row: impl Fn(usize) -> usize,
        to: &mut [u8],
        cancel: &Cancel,
    ) -> Result<()> {
        // The hardware prefetcher takes over in a long row.
        let lines = width.div_ceil(CACHE_LINE).min(PREFETCH_DISTANCE);
        let ahead = PREFETCH_DISTANCE.div_ceil(lines).max(2);
        for (index, to) in to.chunks_exact_mut(width).enumerate() {
            poll(cancel, index)?;
            if index + ahead < count {
                let start = row(index + ahead) * width;
                (0..lines).for_each(|line| prefetch(from, start + line * CACHE_LINE));
                prefetch(from, start + width - 1);
            }
            to.copy_from_slice(&from[row(index) * width..][..width]);
        }
        Ok(())
    }
    match width {
        0 => Ok(()),
        4 => copy(from, 4, count, row, to, cancel),
        8 => copy(from, 8, count, row, to, cancel),
        _ => copy(from, width, count, row, to, cancel),
    }
}
