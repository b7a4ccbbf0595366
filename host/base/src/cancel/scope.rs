//! The scopes that can cancel the calling thread's work.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;

/// Elements to process between checks for cancellation: about a millisecond of work.
const ELEMENTS_PER_CHECK: usize = 1 << 22;

/// One entry of a linked list that lies on the thread's stack.
struct Scope<'a> {
    should_stop: &'a mut dyn FnMut() -> bool,
    is_limit: bool,
    outer: Link,
}

type Link = Option<NonNull<Scope<'static>>>;

struct State {
    innermost: Cell<Link>,
    /// Whether [`progress`] may unwind.
    is_interruptible: Cell<bool>,
    unchecked_elements: Cell<usize>,
}

thread_local!(static STATE: State = const {
    State { innermost: Cell::new(None), is_interruptible: Cell::new(false), unchecked_elements: Cell::new(0) }
});

/// The thread's former state, which it restores when it is dropped, also on a panic.
struct Replaced {
    innermost: Link,
    is_interruptible: bool,
}

impl Replaced {
    #[inline]
    fn by(innermost: Link, is_interruptible: bool) -> Self {
        STATE.with(|state| Self {
            innermost: state.innermost.replace(innermost),
            is_interruptible: state.is_interruptible.replace(is_interruptible),
        })
    }
}

impl Drop for Replaced {
    #[inline]
    fn drop(&mut self) {
        STATE.with(|state| {
            state.innermost.set(self.innermost);
            state.is_interruptible.set(self.is_interruptible);
        });
    }
}

/// The work was cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cancelled;

/// Runs `work`, and cancels it once `should_stop` returns true. That is polled on this thread.
#[inline]
pub fn when<R>(mut should_stop: impl FnMut() -> bool, work: impl FnOnce() -> R) -> R {
    enter(&mut should_stop, false, work)
}

/// Like [`when`], for a limit that the host sets itself. [`Cancel::current`](super::Cancel::current) does not follow
/// it, so work that has limits of its own is not reported as cancelled by the user.
#[inline]
pub fn limited<R>(mut is_exceeded: impl FnMut() -> bool, work: impl FnOnce() -> R) -> R {
    enter(&mut is_exceeded, true, work)
}

#[inline]
fn enter<R>(should_stop: &mut dyn FnMut() -> bool, is_limit: bool, work: impl FnOnce() -> R) -> R {
    let (outer, is_interruptible) = STATE.with(|state| (state.innermost.get(), state.is_interruptible.get()));
    let mut scope = Scope { should_stop, is_limit, outer };
    let _replaced = Replaced::by(Some(NonNull::from(&mut scope).cast()), is_interruptible);
    work()
}

/// Whether any scope of this thread wants the work to stop.
#[inline]
pub fn requested() -> bool {
    STATE.with(|state| state.innermost.get().is_some()) && poll(true)
}

pub(super) fn requested_by_caller() -> bool {
    poll(false)
}

fn poll(includes_limits: bool) -> bool {
    let mut next = STATE.with(|state| state.innermost.get());
    // A condition may run a signal handler, whose own work must not call that condition again.
    detached(|| {
        while let Some(mut link) = next {
            // SAFETY: `enter` unlinks its scope before it returns. The list is detached, so this is the only reference.
            let scope = unsafe { link.as_mut() };
            if (includes_limits || !scope.is_limit) && (scope.should_stop)() {
                return true;
            }
            next = scope.outer;
        }
        false
    })
}

/// Runs the user's code outside all scopes of this thread, so that work which it starts is not cancelled with ours.
///
/// Code that may switch stacks, as Python's greenlets do, must run this way: the scopes lie on this stack.
#[inline]
pub fn detached<R>(work: impl FnOnce() -> R) -> R {
    let _replaced = Replaced::by(None, false);
    work()
}

/// Runs a kernel, and lets [`progress`] unwind out of it. So no kernel goes on with partial results, and none needs an
/// error path for cancellation. Where a panic would abort, kernels run to their end.
#[inline]
pub fn interruptible<T>(kernel: impl FnOnce() -> T) -> Result<T, Cancelled> {
    let outer = STATE.with(|state| {
        // So a short kernel never polls, whatever ran before it.
        state.unchecked_elements.set(0);
        state.is_interruptible.replace(true)
    });
    let result = catch_unwind(AssertUnwindSafe(kernel));
    STATE.with(|state| state.is_interruptible.set(outer));
    result.map_err(|payload| if payload.is::<Cancelled>() { Cancelled } else { resume_unwind(payload) })
}

/// Reports work on about this many elements. Within [`interruptible`], it unwinds if the work is cancelled.
#[inline]
pub fn progress(elements: usize) {
    let unchecked = STATE.with(|state| {
        state.unchecked_elements.set(state.unchecked_elements.get().saturating_add(elements));
        state.unchecked_elements.get()
    });
    if unchecked >= ELEMENTS_PER_CHECK && cfg!(panic = "unwind") {
        unwind_if_requested();
    }
}

#[cold]
fn unwind_if_requested() {
    let is_interruptible = STATE.with(|state| {
        state.unchecked_elements.set(0);
        state.is_interruptible.get()
    });
    if is_interruptible && requested() {
        resume_unwind(Box::new(Cancelled));
    }
}

/// Reports [`progress`] for steps that are too short to report one by one, such as a sort's comparisons.
#[derive(Default)]
pub struct ProgressCounter(Cell<u16>);

impl ProgressCounter {
    /// Counts one step.
    #[inline(always)]
    pub fn step(&self) {
        self.0.set(self.0.get().wrapping_add(1));
        if self.0.get() == 0 {
            progress(ELEMENTS_PER_CHECK);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_unwinds_only_from_a_long_interruptible_kernel() {
        let cancelled = |kernel: fn() -> Result<(), Cancelled>| when(|| true, kernel).is_err();
        assert!(cancelled(|| interruptible(|| progress(ELEMENTS_PER_CHECK))));
        assert!(!cancelled(|| interruptible(|| progress(ELEMENTS_PER_CHECK - 1))));
        when(|| true, || progress(usize::MAX));
        assert_eq!(interruptible(|| progress(usize::MAX)), Ok(()));
    }

    #[test]
    fn a_condition_is_not_polled_by_the_work_that_it_does_itself() {
        let mut polls = 0;
        let should_stop = || {
            polls += 1;
            interruptible(|| progress(usize::MAX)).is_err()
        };
        assert!(!when(should_stop, requested));
        assert_eq!(polls, 1);
    }

    #[test]
    fn detached_work_is_not_cancelled() {
        assert_eq!(when(|| true, || (detached(requested), requested())), (false, true));
    }

    #[test]
    fn a_panic_leaves_its_scope_and_passes_through_interruptible() {
        assert!(catch_unwind(|| when(|| true, || interruptible(|| panic!("in a kernel")))).is_err());
        assert!(!requested());
    }
}
