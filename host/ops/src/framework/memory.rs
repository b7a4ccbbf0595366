//! Aligned memory: fresh buffers, a slab for packed weights, and scratch space that each thread reuses.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use bytes::{Buf, Bytes, BytesMut};
use tensorcell_ir::Tensor;

use crate::{Error, Precision, Result, capacity};

/// Buffers start on a cache line, which is also the widest vector.
pub const ALIGNMENT: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// A zeroed, aligned buffer. Too large a request is an error, not an abort.
pub fn allocate(len: usize) -> Result<BytesMut> {
    let alignment = if len < HUGE_PAGE { ALIGNMENT } else { HUGE_PAGE };
    let vec = len.checked_add(alignment).filter(|&padded| capacity::admits(padded));
    let vec = vec.and_then(|padded| tensorcell_ir::memory::fallible(|| bytemuck::try_zeroed_vec::<u8>(padded)).ok());
    let mut buffer = BytesMut::from(Bytes::from(vec.ok_or_else(|| Error::TooLarge(format!("{len} bytes")))?));
    buffer.advance(buffer.as_ptr().align_offset(alignment));
    buffer.truncate(len);
    #[cfg(target_os = "linux")]
    if alignment == HUGE_PAGE {
        // SAFETY: the range is ours and page-aligned, and this advice changes no contents.
        unsafe { libc::madvise(buffer.as_mut_ptr().cast(), len - len % HUGE_PAGE, libc::MADV_HUGEPAGE) };
    }
    Ok(buffer)
}

/// Returns the free parts of the heap to the system. glibc keeps those that lie below memory in use.
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes the allocator's locks, and touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// The tensor itself if kernels can read it in place, or else a copy that they can.
pub fn aligned(tensor: &Tensor) -> Result<Tensor> {
    let tensor = tensor.loaded();
    let bytes = tensor.bytes();
    if bytes.as_ptr().addr().is_multiple_of((tensor.dtype().bits() / 8).max(1)) {
        return Ok(tensor);
    }
    let mut copy = allocate(bytes.len())?;
    copy.copy_from_slice(bytes);
    Ok(Tensor::from_bytes(tensor.dtype(), tensor.shape(), copy.freeze())?)
}

/// Hands out pieces of large buffers, so that many small weights share huge pages.
///
/// A buffer is freed when its last piece is.
#[derive(Default)]
pub struct Slab {
    /// What is left of the current buffer, and how many bytes were handed out in all.
    state: RefCell<(BytesMut, usize)>,
    /// The precision that kernels pack weights at, and multiply in.
    pub precision: Precision,
}

impl Slab {
    /// An empty slab for kernels of this precision.
    pub fn new(precision: Precision) -> Self {
        Self { precision, ..Self::default() }
    }

    /// A zeroed, aligned piece.
    pub fn take(&self, len: usize) -> Result<BytesMut> {
        const LARGEST_SHARED: usize = 16 * HUGE_PAGE;
        if len > LARGEST_SHARED / 2 {
            return allocate(len);
        }
        let (rest, taken) = &mut *self.state.borrow_mut();
        let padded = len.next_multiple_of(ALIGNMENT).max(ALIGNMENT);
        *taken += padded;
        if rest.len() < padded {
            *rest = allocate((*taken * 2).next_power_of_two().min(LARGEST_SHARED))?;
        }
        let mut piece = rest.split_to(padded);
        piece.truncate(len);
        Ok(piece)
    }
}

thread_local! {
    /// Borrowed and returned in stack order, so each depth of nesting keeps one buffer.
    static SPARE: RefCell<Vec<BytesMut>> = const { RefCell::new(Vec::new()) };
}

/// Scratch space that is not in use and belongs to no thread, so that its owner decides how long it is kept.
#[derive(Default)]
pub struct SpareScratch(Vec<BytesMut>);

impl SpareScratch {
    /// Makes this the calling thread's scratch space for the duration of `work`.
    pub fn install<T>(&mut self, work: impl FnOnce() -> T) -> T {
        SPARE.with_borrow_mut(|spare| std::mem::swap(spare, &mut self.0));
        let result = work();
        SPARE.with_borrow_mut(|spare| std::mem::swap(spare, &mut self.0));
        result
    }
}

/// Aligned working memory that holds stale data, and goes back to its thread when dropped.
pub struct Scratch<T> {
    buffer: ScratchBuffer,
    element: PhantomData<T>,
}

/// Scratch space for as many elements as a tensor of this shape has.
pub fn scratch<T: Pod>(shape: &[usize]) -> Result<Scratch<T>> {
    Ok(Scratch { buffer: ScratchBuffer::take(shape, size_of::<T>())?, element: PhantomData })
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.buffer.bytes[..self.buffer.len])
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.buffer.bytes[..self.buffer.len])
    }
}

/// The part of a [`Scratch`] that does not depend on the element type.
struct ScratchBuffer {
    bytes: BytesMut,
    /// How many of the bytes are in use.
    len: usize,
}

impl ScratchBuffer {
    #[inline(never)]
    fn take(shape: &[usize], width: usize) -> Result<Self> {
        let len = shape.iter().try_fold(width, |len, &size| len.checked_mul(size));
        let len = len.ok_or_else(|| Error::TooLarge(format!("shape {shape:?}")))?;
        let spare = SPARE.with_borrow_mut(Vec::pop).filter(|bytes| bytes.len() >= len);
        Ok(Self { bytes: spare.map_or_else(|| allocate(len), Ok)?, len })
    }
}

impl Drop for ScratchBuffer {
    #[inline(never)]
    fn drop(&mut self) {
        /// A thread outlives its sessions, so it keeps nothing larger.
        const LARGEST_KEPT: usize = 64 << 20;
        if self.bytes.len() <= LARGEST_KEPT {
            SPARE.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.bytes)));
        }
    }
}
