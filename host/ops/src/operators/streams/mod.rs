//! Readers and channels, and their operators.
//!
//! Nothing here blocks for long. A call that is not ready waits a moment and gives [`Error::Waiting`], having done
//! nothing. So whoever retries it can also stop, and a run that is cancelled while it waits has taken nothing.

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
const MOMENT: Duration = Duration::from_millis(10);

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
        drop(self.changed.wait_timeout(state, MOMENT));
        Error::Waiting
    }
}

/// Calls `attempt` until it is no longer waiting.
fn patiently<T>(mut attempt: impl FnMut() -> crate::Result<T>) -> crate::Result<T> {
    loop {
        match attempt() {
            Err(Error::Waiting) => {}
            result => return result,
        }
    }
}
