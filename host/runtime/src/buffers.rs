//! The buffers of values outside the arena. Large ones are taken back once their borrowers have dropped them, since
//! fresh pages cost more than most kernels do.

use bytes::{Bytes, BytesMut};
use tensorcell_ir::{Shape, Tensor};
use tensorcell_ops::{Result, allocate};

/// Below this size the allocator hands out warm memory by itself.
const WORTH_KEEPING: usize = 64 << 10;
/// Enough for two generations of a deep model's key-value cache, and few enough to search.
const MOST_KEPT: usize = 512;
/// While there are more than this, each new buffer takes the place of an idle one.
const FEW: usize = 16;

struct Loan {
    bytes: Bytes,
    capacity: usize,
    run: u64,
}

/// The oldest loan first.
#[derive(Default)]
pub(crate) struct Buffers {
    loans: Vec<Loan>,
    run: u64,
}

impl Buffers {
    /// A caller's loop holds one result while the next is computed, so buffers are kept for two more runs.
    /// Returns the size of those that this run has used.
    pub fn end_run(&mut self) -> usize {
        let used = self.loans.iter().filter(|loan| loan.run == self.run).map(|loan| loan.capacity).sum();
        self.run += 1;
        self.loans.retain(|loan| loan.run + 2 >= self.run);
        used
    }

    /// A buffer that may hold leftovers.
    pub fn take(&mut self, len: usize) -> Result<BytesMut> {
        if len < WORTH_KEEPING {
            return allocate(len);
        }
        let idle = || self.loans.iter().enumerate().filter(|(_, loan)| loan.bytes.is_unique());
        let fitting = idle().filter(|(_, loan)| len <= loan.capacity && loan.capacity / 2 <= len);
        if let Some((index, _)) = fitting.min_by_key(|(_, loan)| loan.capacity) {
            let mut buffer = BytesMut::from(self.loans.remove(index).bytes);
            buffer.resize(len, 0);
            return Ok(buffer);
        }
        // A value that has just outgrown its buffer, as a cache does with each token, will grow again.
        let outgrown = idle().find(|(_, loan)| (len - len / 4..len).contains(&loan.capacity));
        let room = if outgrown.is_some() { len / 2 } else { 0 };
        if let Some((index, _)) = outgrown.or_else(|| idle().next().filter(|_| self.loans.len() > FEW)) {
            self.loans.remove(index);
        }
        let mut buffer = allocate(len.saturating_add(room))?;
        buffer.truncate(len);
        Ok(buffer)
    }

    pub fn lend(&mut self, buffer: BytesMut) -> Bytes {
        let (capacity, bytes) = (buffer.capacity(), buffer.freeze());
        if bytes.len() >= WORTH_KEEPING {
            if self.loans.len() == MOST_KEPT {
                self.loans.remove(0);
            }
            self.loans.push(Loan { bytes: bytes.clone(), capacity, run: self.run });
        }
        bytes
    }

    /// A buffer of `len` bytes that begins with `bytes`. It is their own memory, if nothing but this list holds that.
    pub fn make_mut(&mut self, bytes: Bytes, len: usize) -> Result<BytesMut> {
        let index = self.loans.iter().rposition(|loan| loan.bytes.as_ptr_range() == bytes.as_ptr_range());
        let loan = index.map(|index| self.loans.remove(index)).map(|loan| (loan.capacity, loan.run));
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
                self.loans.extend(loan.map(|(capacity, run)| Loan { bytes: shared.clone(), capacity, run }));
                let mut copy = self.take(len)?;
                copy[..shared.len()].copy_from_slice(&shared);
                Ok(copy)
            }
        }
    }

    /// `tensor` in bytes that nothing else holds, but for this list.
    pub fn unshared(&mut self, tensor: Tensor) -> Result<Tensor> {
        if tensor.strings().is_some() {
            return Ok(tensor);
        }
        let (dtype, shape, bytes) = (tensor.dtype(), Shape::from(tensor.shape()), tensor.bytes().clone());
        drop(tensor);
        let len = bytes.len();
        let buffer = self.make_mut(bytes, len)?;
        Ok(Tensor::from_bytes(dtype, &shape, self.lend(buffer))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_growing_cache_seldom_needs_new_buffers() {
        let (mut buffers, mut held, mut fresh) = (Buffers::default(), Vec::new(), 0);
        for tokens in 100..200 {
            buffers.end_run();
            let layer = |_| {
                let mut buffer = buffers.take(tokens << 10).unwrap();
                fresh += usize::from(std::mem::replace(&mut buffer[0], 1) == 0);
                buffers.lend(buffer)
            };
            held = Vec::from_iter((0..40).map(layer));
        }
        assert!(held.iter().all(|bytes| bytes.len() == 199 << 10));
        assert!(fresh <= 6 * 40 && buffers.loans.len() <= 3 * 40, "{fresh}");
    }
}
