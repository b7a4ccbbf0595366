//! An array in a file, whose blocks are each verified once.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use tensorcell_ir::Bytes;

use crate::MAX_NODES;
use crate::store::Int;

/// The bytes that share a checksum.
pub const CHECKSUM_BLOCK: usize = 4096;

/// What the integers of an array must be, for it to be safe to index with them.
#[derive(Clone, Copy)]
pub(crate) enum Constraint {
    /// Ids, of which there are this many.
    Below(usize),
    /// The offsets of lists with this many items in all.
    Offsets(usize),
}

impl Constraint {
    /// `previous` is the integer before `ints` in their array.
    fn holds<T: Int>(self, previous: &[u8], ints: &[u8]) -> bool {
        let ints: &[T] = bytemuck::cast_slice(ints);
        match self {
            Self::Below(bound) => ints.iter().copied().reduce(Ord::max).is_none_or(|largest| largest.get() < bound),
            Self::Offsets(len) => {
                let is_list = |from: T, to: T| (from <= to) & (to.get().wrapping_sub(from.get()) < MAX_NODES);
                let continues = bytemuck::cast_slice(previous).last().is_none_or(|&from| is_list(from, ints[0]));
                let rises = ints.iter().zip(&ints[1..]).fold(true, |rises, (&from, &to)| rises & is_list(from, to));
                continues && rises && ints[ints.len() - 1].get() <= len
            }
        }
    }
}

pub(super) struct Blocks {
    pub bytes: Bytes,
    /// A little-endian CRC-32 for each block. Empty if there was nothing to verify.
    pub checksums: Bytes,
    /// With whether the integers have 64 bits. It is set before any block is verified.
    pub constraint: OnceLock<(Constraint, bool)>,
    /// A bit for each block. The bytes never change, so these need no ordering.
    verified: Box<[AtomicU64]>,
    unverified: AtomicUsize,
}

impl Blocks {
    pub fn new(bytes: Bytes, checksums: Bytes) -> Self {
        let count = checksums.len() / size_of::<u32>();
        let verified = (0..count.div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        Self { bytes, checksums, constraint: OnceLock::new(), verified, unverified: count.into() }
    }

    #[inline]
    pub fn is_verified(&self) -> bool {
        self.unverified.load(Relaxed) == 0
    }

    /// Whether the block that holds this byte is yet to be verified.
    #[inline]
    pub fn is_pending(&self, offset: usize) -> bool {
        let block = offset / CHECKSUM_BLOCK;
        self.verified.get(block / 64).is_some_and(|bits| bits.load(Relaxed) >> (block % 64) & 1 == 0)
    }

    /// Whether the block of any of these bytes is yet to be verified. An offset out of range may count as one.
    ///
    /// This loop is all that a large file costs once it is in memory, so it has no branch.
    #[inline]
    pub fn has_pending(&self, offsets: impl Iterator<Item = usize>) -> bool {
        let words = &*self.verified;
        let Some(last) = words.len().checked_sub(1) else { return false };
        let bit = |block: usize| words[(block / 64).min(last)].load(Relaxed) >> (block % 64);
        offsets.fold(1, |verified, offset| verified & bit(offset / CHECKSUM_BLOCK)) == 0
    }

    /// Whether so few blocks are left that verifying them adds little to what has been read.
    pub fn is_nearly_verified(&self) -> bool {
        self.unverified.load(Relaxed) < self.bytes.len() / CHECKSUM_BLOCK / 8
    }

    /// The blocks that hold a range of bytes, which is not empty, and are yet to be verified.
    #[inline]
    pub fn pending(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let blocks = range.start / CHECKSUM_BLOCK..range.end.div_ceil(CHECKSUM_BLOCK);
        blocks.filter(|block| self.is_pending(block * CHECKSUM_BLOCK))
    }

    /// The bytes that verifying a block reads.
    pub fn extent(&self, block: usize) -> Range<usize> {
        let start = block * CHECKSUM_BLOCK;
        let previous = if matches!(self.constraint.get(), Some((Constraint::Offsets(_), _))) { 8 } else { 0 };
        start.saturating_sub(previous)..self.bytes.len().min(start + CHECKSUM_BLOCK)
    }

    /// On failure, says what is wrong.
    pub fn verify(&self, block: usize) -> Result<(), &'static str> {
        let extent = self.extent(block);
        let (previous, bytes) = self.bytes[extent.clone()].split_at(block * CHECKSUM_BLOCK - extent.start);
        if crc32fast::hash(bytes).to_le_bytes() != self.checksums.as_chunks().0[block] {
            return Err("an array's checksum does not match");
        }
        if let Some(&(constraint, wide)) = self.constraint.get()
            && !(if wide { constraint.holds::<u64>(previous, bytes) } else { constraint.holds::<u32>(previous, bytes) })
        {
            return Err(match constraint {
                Constraint::Below(_) => "an id is out of range",
                Constraint::Offsets(_) => "the offsets of its lists do not rise to the number of edges",
            });
        }
        let bit = 1 << (block % 64);
        if self.verified[block / 64].fetch_or(bit, Relaxed) & bit == 0 {
            self.unverified.fetch_sub(1, Relaxed);
        }
        Ok(())
    }
}
