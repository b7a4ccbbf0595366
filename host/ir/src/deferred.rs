//! Tensors whose elements are produced each time that they are read, and reading any tensor without keeping it in
//! memory.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::{Tensor, memory};

/// The bytes that [`Tensor::prefix`] has.
const PREFIX_BYTES: usize = 128;
/// It fits the second-level cache, and holds a multiple of 1,024 elements of any type.
const CHUNK_BYTES: usize = 192 << 10;

/// Fills a buffer with a tensor's bytes from an offset on. Both are aligned for the element type.
pub type Reader = Box<dyn FnMut(usize, &mut [u8]) + Send>;

/// Produces the elements of a [deferred](Tensor::deferred) tensor, the same each time.
///
/// Whether it succeeds must not depend on the elements. It may unwind if it is cancelled, if it
/// [runs out of memory](crate::memory::OutOfMemory::raise), or if [a file is unreadable](crate::Overwritten::raise).
pub trait Source: Send + Sync {
    /// Starts to read. Reading is fastest in order, and dropping the reader frees all its memory.
    fn open(self: Arc<Self>) -> Reader;

    /// All the bytes, aligned for any element type.
    fn load(self: Arc<Self>) -> Bytes;
}

/// What it takes to read a tensor once. For a stored tensor it is the default: nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    /// Units of work, of about a nanosecond.
    pub work: u64,
    /// The bytes that a reader holds.
    pub memory: usize,
    /// The sources that take part. One that is read twice counts twice.
    pub sources: usize,
    /// Whether reading a few elements may take as long as reading all.
    pub is_indivisible: bool,
}

/// The elements of a deferred tensor, which tensors of other shapes may share.
pub(crate) struct Deferred {
    pub source: Arc<dyn Source>,
    pub effort: Effort,
    pub prefix: OnceLock<Prefix>,
}

/// The first bytes of a tensor, padded with zeros.
pub type Prefix = [u64; PREFIX_BYTES / 8];

/// A tensor's bytes, one piece after the other. See [`Tensor::chunks`].
pub struct Chunks {
    contents: Contents,
    position: usize,
    len: usize,
}

enum Contents {
    Stored(Bytes),
    Deferred(Reader, Vec<u128>),
}

impl Chunks {
    /// The next piece, which may be unaligned. Tensors of one size have pieces of the same sizes.
    pub fn next_chunk(&mut self) -> Option<&[u8]> {
        let start = self.position;
        self.position = self.len.min(start + CHUNK_BYTES);
        match &mut self.contents {
            _ if start == self.len => None,
            Contents::Stored(bytes) => {
                memory::evict_passed(&bytes[start.saturating_sub(CHUNK_BYTES)..start]);
                Some(&bytes[start..self.position])
            }
            Contents::Deferred(read, buffer) => {
                let chunk = &mut bytemuck::cast_slice_mut(buffer)[..self.position - start];
                read(start, chunk);
                Some(chunk)
            }
        }
    }
}

impl Drop for Chunks {
    fn drop(&mut self) {
        if let Contents::Stored(bytes) = &self.contents
            && self.len >= Tensor::LARGE_BYTES
        {
            memory::evict(&bytes[self.position.saturating_sub(2 * CHUNK_BYTES)..self.position]);
        }
    }
}

/// Reads stored bytes, and evicts what it has read.
struct StoredReader {
    bytes: Bytes,
    end: usize,
}

impl StoredReader {
    fn read(&mut self, offset: usize, out: &mut [u8]) {
        let part = &self.bytes[offset..][..out.len()];
        out.copy_from_slice(part);
        memory::evict_passed(part);
        self.end = self.end.max(offset + out.len());
    }
}

impl Drop for StoredReader {
    fn drop(&mut self) {
        if self.bytes.len() >= Tensor::LARGE_BYTES {
            memory::evict(&self.bytes[..self.end]);
        }
    }
}

impl Tensor {
    /// From this size on, a tensor is worth deferring, and worth evicting once it has been read.
    pub const LARGE_BYTES: usize = 32 << 10;

    /// Whether its elements are produced when they are read.
    pub fn is_deferred(&self) -> bool {
        self.source().is_some()
    }

    /// What reading all of it takes.
    pub fn effort(&self) -> Effort {
        self.source().map_or_else(Effort::default, |deferred| deferred.effort)
    }

    /// Reads the bytes in order. Neither computed elements nor the pages of a mapped file stay in memory.
    pub fn chunks(&self) -> Chunks {
        let len = self.number_bytes();
        let contents = match self.unread_source() {
            Some(deferred) => {
                let buffer = memory::zeroed(len.min(CHUNK_BYTES).div_ceil(size_of::<u128>()));
                Contents::Deferred(deferred.source.clone().open(), buffer)
            }
            None => Contents::Stored(self.bytes().clone()),
        };
        Chunks { contents, position: 0, len }
    }

    /// Like [`chunks`](Self::chunks), into the caller's buffers.
    pub fn reader(&self) -> Reader {
        if let Some(deferred) = self.unread_source() {
            return deferred.source.clone().open();
        }
        let mut reader = StoredReader { bytes: self.bytes().clone(), end: 0 };
        Box::new(move |offset, out| reader.read(offset, out))
    }

    /// The first bytes, which tell most tensors apart. `None` if they could take as long as all the others.
    pub fn prefix(&self) -> Option<Prefix> {
        let read = || {
            let mut prefix = Prefix::default();
            self.reader()(0, &mut bytemuck::bytes_of_mut(&mut prefix)[..self.number_bytes().min(PREFIX_BYTES)]);
            prefix
        };
        match self.source() {
            Some(deferred) if deferred.effort.is_indivisible => None,
            Some(deferred) => Some(*deferred.prefix.get_or_init(read)),
            None => Some(read()),
        }
    }

    /// [Evicts](memory::evict) a large tensor that has been read, if it is part of a mapped file.
    pub fn evict(&self) {
        if !self.is_deferred() && self.number_bytes() >= Self::LARGE_BYTES {
            memory::evict(self.bytes());
        }
    }

    /// Orders the bytes of two tensors of one size, and adds to `read` how many it has compared.
    pub fn compare_bytes(&self, other: &Self, read: &mut u64) -> std::cmp::Ordering {
        if self.shares_data(other) {
            return std::cmp::Ordering::Equal;
        }
        let mut ours = self.chunks();
        let mut theirs = other.chunks();
        while let Some((ours, theirs)) = ours.next_chunk().zip(theirs.next_chunk()) {
            *read += ours.len() as u64;
            let order = ours.cmp(theirs);
            if order.is_ne() {
                return order;
            }
        }
        std::cmp::Ordering::Equal
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;
    use crate::DType;

    const LEN: usize = 3 * CHUNK_BYTES + 5;

    fn byte_at(offset: usize) -> u8 {
        (offset % 251) as u8
    }

    /// Counts the bytes that it has produced.
    #[derive(Default)]
    struct Counting(AtomicUsize);

    impl Source for Counting {
        fn open(self: Arc<Self>) -> Reader {
            Box::new(move |offset, out| {
                self.0.fetch_add(out.len(), Relaxed);
                (offset..).zip(out).for_each(|(offset, byte)| *byte = byte_at(offset));
            })
        }

        fn load(self: Arc<Self>) -> Bytes {
            let mut bytes = vec![0; LEN];
            self.open()(0, &mut bytes);
            bytes.into()
        }
    }

    #[test]
    fn a_deferred_tensor_is_read_only_as_far_as_needed() {
        let source = Arc::new(Counting::default());
        let produced = || source.0.swap(0, Relaxed);
        let tensor = Tensor::deferred(DType::U8, &[LEN], source.clone(), Effort::default()).unwrap();
        let stored = Tensor::vector(Vec::from_iter((0..LEN).map(byte_at)));
        let hash = |tensor| std::hash::BuildHasher::hash_one(&foldhash::fast::FixedState::default(), tensor);

        assert_eq!(tensor.byte_size(), LEN);
        assert_eq!(hash(&tensor), hash(&stored));
        assert_eq!(tensor.reshaped(&[1, LEN]).unwrap(), tensor.reshaped(&[1, LEN]).unwrap());
        assert_eq!(produced(), 0);

        assert_eq!([tensor.prefix(), tensor.prefix()], [stored.prefix(); 2]);
        assert_eq!(produced(), PREFIX_BYTES);
        assert_ne!(tensor, Tensor::vector(vec![0u8; LEN]));
        assert_eq!(produced(), CHUNK_BYTES);

        assert_eq!(tensor, stored);
        assert_eq!(tensor.loaded().bytes(), stored.bytes());
        assert_eq!(produced(), 2 * LEN);
        assert_eq!(tensor.bytes(), tensor.bytes());
        assert_eq!(produced(), LEN);
    }
}
