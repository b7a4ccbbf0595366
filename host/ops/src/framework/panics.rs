//! Panics in rules and kernels, as errors. Where a panic aborts the process, this does nothing.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use tensorcell_ir::memory::OutOfMemory;

use crate::{Error, Result};

/// Runs a rule, a kernel or its constructor. None keeps state that a panic could leave inconsistent.
#[inline]
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(to_error(payload)))
}

#[cold]
fn to_error(payload: Box<dyn Any + Send>) -> Error {
    if let Some(OutOfMemory(bytes)) = payload.downcast_ref() {
        return Error::TooLarge(format!("{bytes} bytes"));
    }
    match payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied()) {
        Some(message) => Error::Panic(message.escape_debug().to_string()),
        // Cancellation unwinds too, with a payload of its own, up to whoever handles it.
        None => resume_unwind(payload),
    }
}

#[test]
fn refused_memory_is_an_error() {
    let result = catch_panic::<()>(|| OutOfMemory(7).raise());
    assert!(matches!(result, Err(Error::TooLarge(size)) if size == "7 bytes"));
}
