//! Fallible allocation, for buffers whose size depends on the input, and the eviction of mapped pages.
//!
//! The standard collections abort the process when an allocation fails. These functions instead unwind to the nearest
//! [`catch`], as a cancelled kernel does, so the code in between needs no error path. In a build with `panic =
//! "abort"`, they abort too.

use std::cell::Cell;
use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;

use bytemuck::Zeroable;

/// An allocation of this many bytes failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("out of memory: cannot allocate {0} bytes")]
pub struct OutOfMemory(pub usize);

thread_local! {
    static IS_FALLIBLE: Cell<bool> = const { Cell::new(false) };
    static DEFERRED: Cell<Option<OutOfMemory>> = const { Cell::new(None) };
}

impl OutOfMemory {
    /// Unwinds to the nearest [`catch`].
    #[cold]
    pub fn raise(self) -> ! {
        #[cfg(panic = "abort")]
        eprintln!("{self}");
        resume_unwind(Box::new(self))
    }

    /// Makes this thread's next [`check`] raise the error. This is for an allocator, which must not unwind.
    pub fn defer(self) {
        DEFERRED.set(Some(self));
    }
}

/// Raises an error that was [deferred](OutOfMemory::defer). Call it in loops that make many small allocations.
#[inline]
pub fn check() {
    if let Some(error) = DEFERRED.take() {
        error.raise();
    }
}

/// Runs `work`, and returns an error if one of this module's functions fails to allocate within it.
#[inline]
pub fn catch<T, E: From<OutOfMemory>>(work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|cause| match cause.downcast_ref::<OutOfMemory>() {
        Some(&error) => Err(error.into()),
        None => resume_unwind(cause),
    })
}

/// Runs one allocation that handles its own failure, such as `try_reserve`. The global allocator reads [`is_fallible`]
/// to tell such allocations from others.
#[inline]
pub fn fallible<T>(allocate: impl FnOnce() -> T) -> T {
    IS_FALLIBLE.set(true);
    let result = allocate();
    IS_FALLIBLE.set(false);
    result
}

/// Whether this thread is within [`fallible`].
pub fn is_fallible() -> bool {
    IS_FALLIBLE.get()
}

fn raise_out_of_memory<T>(count: usize) -> ! {
    OutOfMemory(count.saturating_mul(size_of::<T>())).raise()
}

/// Like `Vec::reserve`.
#[inline]
pub fn reserve<T>(vec: &mut Vec<T>, additional: usize) {
    if vec.capacity() - vec.len() < additional {
        grow(vec, additional);
    }
}

#[cold]
fn grow<T>(vec: &mut Vec<T>, additional: usize) {
    if fallible(|| vec.try_reserve(additional)).is_err() {
        raise_out_of_memory::<T>(vec.len().saturating_add(additional).max(vec.capacity().saturating_mul(2)));
    }
}

/// Like `HashMap::reserve`.
#[inline]
pub fn reserve_map<K: Eq + Hash, V, S: BuildHasher>(map: &mut HashMap<K, V, S>, additional: usize) {
    if map.capacity() - map.len() < additional && fallible(|| map.try_reserve(additional)).is_err() {
        raise_out_of_memory::<(K, V)>(map.len().saturating_add(additional).saturating_mul(2));
    }
}

/// Like `Vec::push`.
#[inline]
pub fn push<T>(vec: &mut Vec<T>, item: T) {
    // With a push of its own on each path, the compiler drops the second test of the capacity.
    if vec.len() == vec.capacity() {
        grow(vec, 1);
        vec.push(item);
        return;
    }
    vec.push(item);
}

/// Like `Vec::extend`, for an iterator that knows its length.
#[inline]
pub fn extend<T>(vec: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    let items = items.into_iter();
    reserve(vec, items.size_hint().0);
    vec.extend(items);
}

/// Like `Vec::extend_from_slice`.
#[inline]
pub fn append<T: Clone>(vec: &mut Vec<T>, items: &[T]) {
    reserve(vec, items.len());
    vec.extend_from_slice(items);
}

/// Like `Vec::with_capacity`.
#[inline]
pub fn with_capacity<T>(capacity: usize) -> Vec<T> {
    // A request this small fails only when all others do, and is not worth the slower path.
    const SMALL: usize = 4096;
    if capacity.saturating_mul(size_of::<T>()) <= SMALL {
        return Vec::with_capacity(capacity);
    }
    let mut vec = Vec::new();
    grow(&mut vec, capacity);
    vec
}

/// Like `Iterator::collect`, for an iterator that knows its length.
#[inline]
pub fn collect<T>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let items = items.into_iter();
    let mut vec = with_capacity(items.size_hint().0);
    vec.extend(items);
    vec
}

/// Like `Iterator::collect` into a `Result`, for an iterator of any length.
pub fn try_collect<T, E>(items: impl IntoIterator<Item = Result<T, E>>) -> Result<Vec<T>, E> {
    let items = items.into_iter();
    let mut vec = with_capacity(items.size_hint().0);
    for item in items {
        check();
        push(&mut vec, item?);
    }
    Ok(vec)
}

/// Like `slice::to_vec`.
#[inline]
pub fn copy<T: Clone>(items: &[T]) -> Vec<T> {
    let mut vec = with_capacity(items.len());
    vec.extend_from_slice(items);
    vec
}

/// Like `vec![0; len]`.
pub fn zeroed<T: Zeroable>(len: usize) -> Vec<T> {
    fallible(|| bytemuck::try_zeroed_vec(len)).unwrap_or_else(|()| raise_out_of_memory::<T>(len))
}

/// Pages are evicted in aligned blocks of this size, because reading one byte may make a whole block resident.
pub const EVICTION_BLOCK: usize = 2 << 20;

static EVICTOR: OnceLock<fn(&[u8])> = OnceLock::new();

/// Sets the function behind [`evict`]. Whoever maps files calls it, and only the first call counts.
pub fn evict_with(evictor: fn(&[u8])) {
    EVICTOR.get_or_init(|| evictor);
}

/// If these bytes are part of a mapped file, removes the blocks that hold them from the process's resident memory. They
/// can still be read, which pages them in again.
pub fn evict(bytes: &[u8]) {
    if let Some(evictor) = EVICTOR.get().filter(|_| !bytes.is_empty()) {
        evictor(bytes);
    }
}

/// Like [`evict`], for a reader that goes on where `bytes` end: that block stays. Within one block it costs nothing.
#[inline]
pub fn evict_passed(bytes: &[u8]) {
    let in_last_block = bytes.as_ptr_range().end.addr() % EVICTION_BLOCK;
    if bytes.len() > in_last_block {
        evict(&bytes[..bytes.len() - in_last_block]);
    }
}

#[test]
fn a_failed_allocation_is_an_error_and_leaves_the_vector_intact() {
    let huge = isize::MAX as usize / 2;
    let mut vec = vec![1u8];
    let grow = || {
        reserve(&mut vec, huge);
        Ok(())
    };
    assert_eq!(catch(grow), Err(OutOfMemory(huge + 1)));
    assert_eq!(vec, [1]);
    assert_eq!(catch(|| Ok(zeroed::<u8>(huge).len())), Err(OutOfMemory(huge)));
    OutOfMemory(7).defer();
    assert_eq!(catch(|| try_collect([Ok(0)])), Err(OutOfMemory(7)));
    assert_eq!(catch(|| try_collect([Ok::<_, OutOfMemory>(0)])), Ok(vec![0]));
}
