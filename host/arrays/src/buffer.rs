//! Memory that counts against a plugin's limit until its last owner drops it.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::Pod;
use bytes::BytesMut;
use foldhash::HashMap;
use tensorcell_ir::Element;

use crate::{Array, Context, Result};

/// What a thread keeps of dropped buffers. A new buffer costs a page fault for every 4 KiB, which takes longer than
/// most functions do.
const MAX_POOLED_BYTES: usize = 48 << 20;
/// A larger buffer is in huge pages, and has few faults.
const LARGEST_POOLED: usize = 16 << 20;
/// The bookkeeping of a buffer or an expression.
const OVERHEAD: usize = 384;

/// Bytes that the meter has counted. Dropping it adds them to a total that the next call gives back.
pub(crate) struct Charge {
    bytes: AtomicUsize,
    freed: Arc<AtomicUsize>,
}

impl Charge {
    /// Gives the bytes back now, because another owner has been charged for them.
    pub fn release(&self) {
        self.freed.fetch_add(self.bytes.swap(0, Relaxed), Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.release();
    }
}

#[derive(Default)]
pub(crate) struct Pool {
    by_size: HashMap<usize, Vec<BytesMut>>,
    bytes: usize,
}

thread_local! {
    static POOL: RefCell<Pool> = RefCell::default();
}

impl Pool {
    /// There are four sizes between powers of two.
    pub fn size_for(len: usize) -> usize {
        if len > LARGEST_POOLED { len } else { len.max(1).next_multiple_of((len.next_power_of_two() / 8).max(64)) }
    }

    fn take(&mut self, size: usize) -> Option<BytesMut> {
        let bytes = self.by_size.get_mut(&size)?.pop()?;
        self.bytes -= size + OVERHEAD;
        Some(bytes)
    }

    fn put(&mut self, bytes: BytesMut) {
        // Starting again lets the pool follow a change of sizes.
        if self.bytes + bytes.len() > MAX_POOLED_BYTES {
            *self = Self::default();
        }
        self.bytes += bytes.len() + OVERHEAD;
        self.by_size.entry(bytes.len()).or_default().push(bytes);
    }
}

/// Aligned bytes. A new buffer holds stale data, so whoever makes one must write all of it.
pub(crate) struct Buffer {
    bytes: BytesMut,
    len: usize,
    pub charge: Charge,
}

impl Buffer {
    /// Whether it takes more memory than a new buffer of its length would.
    pub fn is_truncated(&self) -> bool {
        self.bytes.len() > Pool::size_for(self.len)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.bytes.len() <= LARGEST_POOLED {
            // The pool is gone if the thread is ending.
            let _ = POOL.try_with(|pool| pool.borrow_mut().put(std::mem::take(&mut self.bytes)));
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];
    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.len]
    }
}

/// A buffer of elements that counts against the memory limit. A new one holds stale data.
pub struct Values<T>(Buffer, PhantomData<T>);

impl<T: Pod> Values<T> {
    /// Drops the elements after the first `len`.
    pub fn truncate(&mut self, len: usize) {
        self.0.len = self.0.len.min(len * size_of::<T>());
    }
}

impl<T: Element> Values<T> {
    /// An array of a shape that has as many elements.
    pub fn into_array(self, shape: &[usize]) -> Array {
        Array::from_buffer(T::DTYPE, shape, self.0)
    }

    /// An array with one axis.
    pub fn into_vector(self) -> Array {
        let len = self.len();
        self.into_array(&[len])
    }
}

impl<T: Pod> Deref for Values<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Pod> DerefMut for Values<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

impl Context<'_> {
    /// Counts bytes against the memory limit, until the result is dropped.
    pub(crate) fn reserve(&mut self, bytes: usize) -> Result<Charge> {
        let bytes = bytes.saturating_add(OVERHEAD);
        self.release_freed();
        self.meter.allocate(bytes)?;
        Ok(Charge { bytes: bytes.into(), freed: self.arrays.freed.get_or_insert_default().clone() })
    }

    /// Gives back the memory of what has been dropped.
    pub(crate) fn release_freed(&mut self) {
        self.meter.release(self.arrays.freed.as_ref().map_or(0, |freed| freed.swap(0, Relaxed)));
    }

    pub(crate) fn buffer(&mut self, len: usize) -> Result<Buffer> {
        let size = Pool::size_for(len);
        let charge = self.reserve(size)?;
        self.meter.charge(100 + len as u64 / 16)?;
        let pooled = POOL.with_borrow_mut(|pool| pool.take(size));
        let mut bytes = pooled.map_or_else(|| tensorcell_ops::allocate(size), Ok)?;
        if cfg!(debug_assertions) {
            // Tests then see an element that a function leaves unwritten.
            bytes.fill(0xA5);
        }
        Ok(Buffer { bytes, len, charge })
    }

    /// Room for `len` elements, all of which the caller must write or truncate.
    pub fn uninitialized<T: Pod>(&mut self, len: usize) -> Result<Values<T>> {
        Ok(Values(self.buffer(len.saturating_mul(size_of::<T>()))?, PhantomData))
    }

    /// `len` zeros.
    pub fn zeros<T: Pod>(&mut self, len: usize) -> Result<Values<T>> {
        let mut values = self.uninitialized::<T>(len)?;
        values.0.fill(0);
        Ok(values)
    }

    /// The items of an iterator, each of which takes little work.
    pub fn collect<T: Pod>(&mut self, items: impl ExactSizeIterator<Item = T>) -> Result<Values<T>> {
        let mut values = self.uninitialized(items.len())?;
        self.meter.charge_each(items.len(), 1)?;
        values.iter_mut().zip(items).for_each(|(value, item)| *value = item);
        Ok(values)
    }
}

/// Starts fetching an element. An index out of range does nothing.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch<T>(data: &[T], index: usize) {
    let address = data.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect that a program can see, at any address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
