//! The cancellation token.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use super::scope::{requested_by_caller, when};

/// A flag that stops work from another thread. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Cancel {
    flag: Arc<AtomicBool>,
    /// The thread whose scopes set the flag too.
    follows: Option<ThreadId>,
}

impl Cancel {
    /// A token that is cancelled with the work of the calling thread, to pass to code that needs a token.
    ///
    /// Only this thread can see its scopes. Other threads see the flag once this one has polled the token.
    pub fn current() -> Self {
        Self { flag: Arc::default(), follows: Some(thread::current().id()) }
    }

    /// Runs `work`, and lets this token stop the runs, saves, loads of plugins and custom operators on this thread.
    /// A call that takes a token of its own, such as a sampler's, follows that one.
    pub fn during<R>(&self, work: impl FnOnce() -> R) -> R {
        when(|| self.is_cancelled(), work)
    }

    /// Stops all work that has this token, within a few hundredths of a second.
    pub fn cancel(&self) {
        self.flag.store(true, Relaxed);
    }

    /// Whether the work should stop.
    pub fn is_cancelled(&self) -> bool {
        if self.follows.is_some_and(|thread| thread == thread::current().id()) && requested_by_caller() {
            self.cancel();
        }
        self.flag.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cancel::{limited, requested};

    #[test]
    fn a_token_cancels_its_scope_and_those_within() {
        let cancel = Cancel::default();
        cancel.during(|| {
            assert!(!requested());
            cancel.cancel();
            assert!(Cancel::default().during(requested));
        });
        assert!(!requested());
    }

    #[test]
    fn other_threads_learn_of_a_scope_through_the_current_token() {
        let token = Cancel::current();
        let elsewhere = || thread::scope(|scope| scope.spawn(|| token.is_cancelled()).join().unwrap());
        when(
            || true,
            || {
                assert!(!elsewhere());
                assert!(token.is_cancelled());
                assert!(elsewhere());
            },
        );
    }

    #[test]
    fn the_current_token_does_not_follow_a_limit() {
        assert_eq!(limited(|| true, || (requested(), Cancel::current().is_cancelled())), (true, false));
    }
}
