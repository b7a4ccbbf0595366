//! The buffers of values outside the arena. Large ones are taken back once their borrowers have dropped them, since
//! fresh pages cost more than most kernels do.

use bytes::{Bytes, BytesMut};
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
    /// A caller's loop holds one result while the next is computed, so buffers are kept for two runs.
    pub fn begin_run(&mut self) {
        self.run += 1;
        self.loans.retain(|loan| loan.run + 2 >= self.run);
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

    /// The same bytes, where nothing else holds them but for this list.
    pub fn unshared(&mut self, bytes: Bytes) -> Result<Bytes> {
        self.loans.retain(|loan| loan.bytes.as_ptr_range() != bytes.as_ptr_range());
        let buffer = match bytes.try_into_mut() {
            Ok(buffer) => buffer,
            Err(shared) => {
                let mut copy = self.take(shared.len())?;
                copy.copy_from_slice(&shared);
                copy
            }
        };
        Ok(self.lend(buffer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_growing_cache_seldom_needs_new_buffers() {
        let (mut buffers, mut held, mut fresh) = (Buffers::default(), Vec::new(), 0);
        for tokens in 100..200 {
            buffers.begin_run();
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
