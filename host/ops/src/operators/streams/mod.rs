//! Readers and channels, and their operators.
//!
//! Nothing here blocks for long. A call that is not ready waits briefly and returns [`Error::Waiting`], having done
//! nothing. The caller can therefore check for cancellation between retries, and a cancelled run has consumed no item.

mod channel;
mod operators;
mod reader;

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use channel::Channel;
pub(crate) use operators::operators;
pub use reader::Reader;

use crate::Error;

/// The longest that one call waits.
const MAX_WAIT: Duration = Duration::from_millis(10);

/// State that threads share, and wait on.
struct Monitor<T> {
    state: Mutex<T>,
    changed: Condvar,
}

impl<T> Monitor<T> {
    fn new(state: T) -> Self {
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, T> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait(&self, state: MutexGuard<'_, T>) -> Error {
        drop(self.changed.wait_timeout(state, MAX_WAIT));
        Error::Waiting
    }
}

/// Calls `attempt` until it is no longer waiting.
fn retry_while_waiting<T>(mut attempt: impl FnMut() -> crate::Result<T>) -> crate::Result<T> {
    loop {
        match attempt() {
            Err(Error::Waiting) => {}
            result => return result,
        }
    }
}
