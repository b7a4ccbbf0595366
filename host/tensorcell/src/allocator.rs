//! A global allocator that calls a handler when an allocation fails, and gives very large buffers huge pages.
//!
//! Buffers whose size depends on the input fail with an [`Error`](crate::Error) under any allocator. Any other failed
//! allocation, including one in a library, aborts the process unless the allocator intervenes.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use tensorcell_ir::memory::{self, OutOfMemory};

/// The system's allocator, which calls a handler where the process would otherwise abort.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: tensorcell::Allocator = tensorcell::Allocator::new(|error| {
///     eprintln!("{error}");
///     std::process::exit(1)
/// });
/// ```
pub struct Allocator {
    handler: fn(OutOfMemory) -> bool,
}

impl Allocator {
    /// `handler` runs on the thread whose allocation failed, and must not allocate. It returns true if it has freed
    /// memory for another try, and false to let the process abort. It may also never return.
    pub const fn new(handler: fn(OutOfMemory) -> bool) -> Self {
        Self { handler }
    }

    #[inline]
    fn retrying(&self, size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
        let mut pointer = allocate();
        while pointer.is_null() && should_retry(self.handler, size) {
            pointer = allocate();
        }
        pointer
    }
}

/// Advises huge pages for a very large block, such as the nodes of a long graph, which would otherwise miss the TLB on
/// every walk. Zeroed blocks get no advice, since they are often written sparsely.
#[inline]
fn with_huge_pages(block: *mut u8, _size: usize) -> *mut u8 {
    // From this size on, glibc always gives a block a map of its own, so the advice ends with the block.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if _size >= 32 << 20 && !block.is_null() {
        // SAFETY: the block is live and from `malloc`, and the advice changes no contents. It covers the whole map,
        // which `realloc` could otherwise no longer move without a copy.
        unsafe {
            let offset = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let len = offset + libc::malloc_usable_size(block.cast());
            libc::madvise(block.wrapping_sub(offset).cast(), len, libc::MADV_HUGEPAGE);
        }
    }
    block
}

/// An allocator must not unwind, and this ABI turns a handler's panic into an abort.
#[cold]
#[expect(improper_ctypes_definitions, reason = "only Rust calls it")]
extern "C" fn should_retry(handler: fn(OutOfMemory) -> bool, size: usize) -> bool {
    !memory::is_fallible() && handler(OutOfMemory(size))
}

// SAFETY: every block comes from `System` and goes back to it, and nothing here unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is that of `System`.
        with_huge_pages(self.retrying(layout.size(), || unsafe { System.alloc(layout) }), layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        self.retrying(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above. A failed attempt leaves the old block valid.
        with_huge_pages(self.retrying(size, || unsafe { System.realloc(pointer, layout, size) }), size)
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}
