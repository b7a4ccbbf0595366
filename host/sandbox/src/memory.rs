//! Guests' linear memories. Mapping one and faulting its pages in costs more than a small call does, so each
//! thread zeroes a small one and keeps it for its next guest.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use memmap2::MmapMut;
use wasmtime::{LinearMemory, MemoryCreator, MemoryType};

/// Address space beyond a memory's size, into which it grows without moving.
const GROWTH_RESERVE: usize = 64 << 20;
/// Past this size, zeroing takes longer than fresh pages do.
const MAX_RECYCLED_BYTES: usize = 4 << 20;

thread_local! {
    /// All zeros.
    static SPARE: Cell<Option<MmapMut>> = const { Cell::new(None) };
    static INSTANTIATION: RefCell<Instantiation> = RefCell::default();
}

/// What [`observe`] exchanges with the allocator, because wasmtime gives no access to a component's memories.
#[derive(Default)]
struct Instantiation {
    first_size: usize,
    made: Vec<MemoryView>,
}

/// Where a memory is now. It is empty once the memory has been dropped.
#[derive(Default)]
struct Extent {
    base: AtomicPtr<u8>,
    size: AtomicUsize,
}

/// The host's access to a guest's memory.
pub(crate) struct MemoryView(Arc<Extent>);

impl MemoryView {
    pub fn size(&self) -> usize {
        self.0.size.load(Ordering::Relaxed)
    }

    /// # Safety
    ///
    /// While the slice lives, the memory's store must be neither used nor dropped, and no guest of it may be running.
    pub unsafe fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the extent is current, its base is never null, and the caller excludes all other access.
        unsafe { std::slice::from_raw_parts_mut(self.0.base.load(Ordering::Relaxed), self.size()) }
    }
}

/// Runs `instantiate`, and returns the memories that it made. The first starts with at least `first_size` bytes, as if
/// it had grown. Every instantiation must go through here, or it would be taken for part of an enclosing one.
pub(crate) fn observe<R>(first_size: usize, instantiate: impl FnOnce() -> R) -> (R, Vec<MemoryView>) {
    struct Restore(Instantiation);
    impl Drop for Restore {
        fn drop(&mut self) {
            INSTANTIATION.set(std::mem::take(&mut self.0));
        }
    }
    let _enclosing = Restore(INSTANTIATION.replace(Instantiation { first_size, made: Vec::new() }));
    let result = instantiate();
    (result, INSTANTIATION.take().made)
}

pub(crate) struct RecyclingAllocator;

struct Memory {
    /// Zeros from `size` on. It is there until the drop.
    map: Option<MmapMut>,
    size: usize,
    extent: Arc<Extent>,
}

impl Memory {
    fn resize(&mut self, size: usize) {
        self.size = size;
        self.extent.base.store(self.as_ptr(), Ordering::Relaxed);
        self.extent.size.store(size, Ordering::Relaxed);
    }
}

fn zeros(size: usize) -> std::io::Result<MmapMut> {
    let map = MmapMut::map_anon(size.saturating_add(size.max(GROWTH_RESERVE)))?;
    if size > MAX_RECYCLED_BYTES {
        use_huge_pages(&map);
    }
    Ok(map)
}

/// An interpreter's heap is copied into each instance, and faulting small pages in would be most of that. A pass's
/// tables are read at random, and would miss the TLB.
fn use_huge_pages(_map: &MmapMut) {
    #[cfg(target_os = "linux")]
    let _ = _map.advise(memmap2::Advice::HugePage);
}

// SAFETY: each memory is page-aligned, zeroed and its guest's alone. It has neither a guard nor a fixed
// address, so requests for those are refused; our engine checks bounds explicitly and makes none.
unsafe impl MemoryCreator for RecyclingAllocator {
    fn new_memory(
        &self,
        _: MemoryType,
        size: usize,
        _: Option<usize>,
        reserved: Option<usize>,
        guard: usize,
    ) -> Result<Box<dyn LinearMemory>, String> {
        if guard > 0 || reserved.is_some_and(|reserved| reserved > 0) {
            return Err("guest memories have no guard pages".into());
        }
        let size = size.max(INSTANTIATION.with_borrow_mut(|current| std::mem::take(&mut current.first_size)));
        let map = (size <= MAX_RECYCLED_BYTES).then(|| SPARE.take()).flatten().map_or_else(|| zeros(size), Ok);
        let mut memory = Memory { map: Some(map.map_err(|error| error.to_string())?), size, extent: Arc::default() };
        memory.resize(size);
        INSTANTIATION.with_borrow_mut(|current| current.made.push(MemoryView(memory.extent.clone())));
        Ok(Box::new(memory))
    }
}

// SAFETY: the pointer is good for the capacity, and changes only when the memory grows past that.
unsafe impl LinearMemory for Memory {
    fn byte_size(&self) -> usize {
        self.size
    }

    fn byte_capacity(&self) -> usize {
        self.map.as_ref().map_or(0, |map| map.len())
    }

    fn grow_to(&mut self, size: usize) -> wasmtime::Result<()> {
        if let Some(old) = self.map.as_mut().filter(|map| map.len() < size) {
            let mut new = zeros(size)?;
            new[..self.size].copy_from_slice(&old[..self.size]);
            *old = new;
        } else if self.size <= MAX_RECYCLED_BYTES && size > MAX_RECYCLED_BYTES {
            self.map.iter().for_each(use_huge_pages);
        }
        self.resize(size);
        Ok(())
    }

    fn as_ptr(&self) -> *mut u8 {
        self.map.as_ref().map_or(std::ptr::null_mut(), |map| map.as_ptr().cast_mut())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.extent.size.store(0, Ordering::Relaxed);
        if let Some(mut map) = self.map.take().filter(|_| self.size <= MAX_RECYCLED_BYTES) {
            map[..self.size].fill(0);
            // The thread may be ending.
            let _ = SPARE.try_with(|spare| spare.set(Some(map)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(memory: &mut dyn LinearMemory) -> &mut [u8] {
        // SAFETY: the memory is this long, and is borrowed.
        unsafe { std::slice::from_raw_parts_mut(memory.as_ptr(), memory.byte_size()) }
    }

    #[test]
    fn nothing_carries_over_and_growth_keeps_the_contents() {
        let fresh = || RecyclingAllocator.new_memory(MemoryType::new(1, None), 1 << 16, None, None, 0).unwrap();
        let mut first = fresh();
        first.grow_to(1 << 18).unwrap();
        bytes(&mut *first).fill(7);
        let address = first.as_ptr();
        drop(first);

        let mut second = fresh();
        second.grow_to(1 << 19).unwrap();
        assert!(second.as_ptr() == address && bytes(&mut *second).iter().all(|&byte| byte == 0));
        bytes(&mut *second)[5] = 9;
        second.grow_to(2 * GROWTH_RESERVE).unwrap();
        assert_eq!((bytes(&mut *second)[5], bytes(&mut *second)[2 * GROWTH_RESERVE - 1]), (9, 0));
    }
}
