//! State that must not be used after `fork`.
//!
//! A child process has only the thread that forked. Its copies of thread handles are stale, and a lock that another
//! thread held stays locked. So the child must neither use nor drop such state: it leaks it and makes its own.

use std::sync::atomic::{AtomicU32, Ordering};

use once_cell::race::OnceBox;

fn process_id() -> u32 {
    std::process::id()
}

/// A value that only the process which made it can reach. A forked child leaks it.
#[derive(Debug)]
pub struct ProcessLocal<T> {
    process: u32,
    /// Taken only to leak it.
    value: Option<T>,
}

impl<T> ProcessLocal<T> {
    /// Ties `value` to this process.
    pub fn new(value: T) -> Self {
        Self { process: process_id(), value: Some(value) }
    }

    /// Whether this process was forked since the value was made.
    pub fn is_inherited(&self) -> bool {
        self.process != process_id()
    }

    /// The value, unless it is inherited.
    pub fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| !self.is_inherited())
    }

    /// The value, unless it is inherited.
    pub fn get_mut(&mut self) -> Option<&mut T> {
        if self.is_inherited() { None } else { self.value.as_mut() }
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}

/// A default value for each process, made on first use.
///
/// A child appends its value to a linked list. That takes no lock, which another thread might have held at the fork.
#[derive(Debug, Default)]
pub struct PerProcess<T>(OnceBox<(ProcessLocal<T>, Self)>);

impl<T: Default> PerProcess<T> {
    /// Has no value yet.
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    /// This process's value.
    pub fn get(&self) -> &T {
        let mut rest = self;
        loop {
            let (value, next) = rest.0.get_or_init(|| Box::new((ProcessLocal::new(T::default()), Self::new())));
            // Only the last can be ours. An earlier one may be that of an ancestor whose id was reused.
            if let (None, Some(value)) = (next.0.get(), value.get()) {
                return value;
            }
            rest = next;
        }
    }
}

/// A lock that counts as free in a forked child, whoever held it in the parent.
#[derive(Debug, Default)]
pub struct ProcessLock {
    /// The process in which a thread holds it, or 0.
    holder: AtomicU32,
}

/// Releases a [`ProcessLock`] when it is dropped.
#[derive(Debug)]
pub struct ProcessLockGuard<'a>(&'a ProcessLock);

impl ProcessLock {
    /// Takes the lock, unless another thread of this process holds it.
    pub fn try_lock(&self) -> Option<ProcessLockGuard<'_>> {
        let process = process_id();
        (self.holder.swap(process, Ordering::AcqRel) != process).then(|| ProcessLockGuard(self))
    }
}

impl Drop for ProcessLockGuard<'_> {
    fn drop(&mut self) {
        self.0.holder.store(0, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn inherited<T>(value: T) -> ProcessLocal<T> {
        ProcessLocal { process: process_id() + 1, value: Some(value) }
    }

    #[test]
    fn an_inherited_value_is_neither_reached_nor_dropped() {
        let shared = Arc::new(());
        assert!(ProcessLocal::new(shared.clone()).get().is_some());
        assert_eq!(Arc::strong_count(&shared), 1);
        assert!(inherited(shared.clone()).get().is_none());
        assert_eq!(Arc::strong_count(&shared), 2);
    }

    #[test]
    fn a_child_gets_one_value_of_its_own() {
        let values = PerProcess(OnceBox::with_value(Box::new((inherited(7), PerProcess::new()))));
        assert_eq!(*values.get(), 0);
        assert!(std::ptr::eq(values.get(), values.get()));
    }

    #[test]
    fn a_lock_that_the_parent_held_is_free() {
        let lock = ProcessLock { holder: (process_id() + 1).into() };
        let guard = lock.try_lock();
        assert!(guard.is_some() && lock.try_lock().is_none() && lock.try_lock().is_none());
        drop(guard);
        assert!(lock.try_lock().is_some());
    }
}
