//! A cache of buffers for values outside the arena. A large buffer is reused once every tensor that shares it is
//! dropped, because page faults on fresh memory cost more than most kernels do.

use bytes::{Bytes, BytesMut};
use tensorcell_ir::{Shape, Tensor};
use tensorcell_ops::{Result, allocate};

/// Below this size, the allocator already reuses memory without page faults.
const MIN_CACHED_BYTES: usize = 64 << 10;
/// Enough for two generations of a deep model's key-value cache, and few enough to search.
const MAX_ENTRIES: usize = 512;
/// With more entries than this, each new allocation evicts an idle buffer.
const EVICTION_THRESHOLD: usize = 16;

/// A buffer that was handed out. It is idle once this is the only reference to its bytes.
struct Entry {
    bytes: Bytes,
    capacity: usize,
    run: u64,
}

#[derive(Default)]
pub(crate) struct BufferCache {
    /// Oldest first.
    entries: Vec<Entry>,
    run: u64,
}

impl BufferCache {
    /// Evicts the buffers that the last two runs did not use: a caller typically holds one result while the next is
    /// computed. Returns the total size of those that this run used.
    pub fn end_run(&mut self) -> usize {
        let used = self.entries.iter().filter(|entry| entry.run == self.run).map(|entry| entry.capacity).sum();
        self.run += 1;
        self.entries.retain(|entry| entry.run + 2 >= self.run);
        used
    }

    /// A buffer of `len` bytes, which may contain stale data.
    pub fn take(&mut self, len: usize) -> Result<BytesMut> {
        if len < MIN_CACHED_BYTES {
            return allocate(len);
        }
        let idle = || self.entries.iter().enumerate().filter(|(_, entry)| entry.bytes.is_unique());
        let fitting = idle().filter(|(_, entry)| len <= entry.capacity && entry.capacity / 2 <= len);
        if let Some((index, _)) = fitting.min_by_key(|(_, entry)| entry.capacity) {
            let mut buffer = BytesMut::from(self.entries.remove(index).bytes);
            buffer.resize(len, 0);
            return Ok(buffer);
        }
        // A value that has just outgrown its buffer, as a key-value cache does with each token, will probably grow
        // again.
        let outgrown = idle().find(|(_, entry)| (len - len / 4..len).contains(&entry.capacity));
        let headroom = if outgrown.is_some() { len / 2 } else { 0 };
        if let Some((index, _)) = outgrown.or_else(|| idle().next().filter(|_| self.entries.len() > EVICTION_THRESHOLD))
        {
            self.entries.remove(index);
        }
        let mut buffer = allocate(len.saturating_add(headroom))?;
        buffer.truncate(len);
        Ok(buffer)
    }

    /// Freezes a filled buffer, and tracks it for reuse if it is large.
    pub fn freeze(&mut self, buffer: BytesMut) -> Bytes {
        let capacity = buffer.capacity();
        let bytes = buffer.freeze();
        if bytes.len() >= MIN_CACHED_BYTES {
            if self.entries.len() == MAX_ENTRIES {
                self.entries.remove(0);
            }
            self.entries.push(Entry { bytes: bytes.clone(), capacity, run: self.run });
        }
        bytes
    }

    /// A buffer of `len` bytes that begins with `bytes`. It reuses their memory if only this cache shares it.
    pub fn make_mut(&mut self, bytes: Bytes, len: usize) -> Result<BytesMut> {
        let index = self.entries.iter().rposition(|entry| entry.bytes.as_ptr_range() == bytes.as_ptr_range());
        let entry = index.map(|index| self.entries.remove(index)).map(|entry| (entry.capacity, entry.run));
        match bytes.try_into_mut() {
            Ok(mut buffer) if buffer.capacity() >= len => {
                buffer.resize(len, 0);
                Ok(buffer)
            }
            Ok(outgrown) => {
                let mut buffer = allocate(len.saturating_add(len / 2))?;
                buffer.truncate(len);
                buffer[..outgrown.len()].copy_from_slice(&outgrown);
                Ok(buffer)
            }
            Err(shared) => {
                self.entries.extend(entry.map(|(capacity, run)| Entry { bytes: shared.clone(), capacity, run }));
                let mut copy = self.take(len)?;
                copy[..shared.len()].copy_from_slice(&shared);
                Ok(copy)
            }
        }
    }

    /// Returns `tensor` in memory that only this cache shares, copying it if necessary.
    pub fn unshared(&mut self, tensor: Tensor) -> Result<Tensor> {
        if tensor.strings().is_some() {
            return Ok(tensor);
        }
        let dtype = tensor.dtype();
        let shape = Shape::from(tensor.shape());
        let bytes = tensor.bytes().clone();
        drop(tensor);
        let len = bytes.len();
        let buffer = self.make_mut(bytes, len)?;
        Ok(Tensor::from_bytes(dtype, &shape, self.freeze(buffer))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_growing_cache_seldom_needs_new_buffers() {
        let mut buffers = BufferCache::default();
        let mut held = Vec::new();
        let mut fresh = 0;
        for tokens in 100..200 {
            buffers.end_run();
            let layer = |_| {
                let mut buffer = buffers.take(tokens << 10).unwrap();
                fresh += usize::from(std::mem::replace(&mut buffer[0], 1) == 0);
                buffers.freeze(buffer)
            };
            held = Vec::from_iter((0..40).map(layer));
        }
        assert!(held.iter().all(|bytes| bytes.len() == 199 << 10));
        assert!(fresh <= 6 * 40 && buffers.entries.len() <= 3 * 40, "{fresh}");
    }
}
