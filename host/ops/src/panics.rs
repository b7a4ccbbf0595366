//! Panics in rules and kernels, as errors. Where a panic aborts the process, this does nothing.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::{Error, Result};

/// Runs a rule, a kernel or its constructor. None keeps state that a panic could leave inconsistent.
#[inline]
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(to_error(payload)))
}

#[cold]
fn to_error(payload: Box<dyn Any + Send>) -> Error {
    match payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied()) {
        Some(message) => Error::Panic(message.escape_debug().to_string()),
        // Cancellation and refused memory unwind too, with payloads of their own, up to whoever handles them.
        None => resume_unwind(payload),
    }
}
