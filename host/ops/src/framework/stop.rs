//! Stopping a kernel in the middle.
//!
//! Long loops report their [`progress`], and a stop unwinds from there. So no kernel goes on with results that are
//! half made, and none needs a path for it. Where a panic would abort, kernels run to their end.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;

/// The elements between two questions: a millisecond or so.
const UNASKED: usize = 1 << 22;

type Proceed<'a> = dyn FnMut() -> bool + 'a;

struct State {
    /// That of the innermost [`stoppable`].
    proceed: Cell<Option<NonNull<Proceed<'static>>>>,
    unasked: Cell<usize>,
}

thread_local!(static STATE: State = const { State { proceed: Cell::new(None), unasked: Cell::new(0) } });

struct Stop;

/// Runs kernels, and asks `proceed` now and then on this thread. Gives nothing if that says no.
#[inline]
pub fn stoppable<T>(proceed: &mut Proceed<'_>, work: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: only the lifetime changes, and the pointer is taken back before this function ends.
    let proceed = unsafe { std::mem::transmute::<NonNull<Proceed<'_>>, NonNull<Proceed<'static>>>(proceed.into()) };
    let outer = STATE.with(|state| {
        // So a short kernel never asks, whatever ran before it.
        state.unasked.set(0);
        state.proceed.replace(Some(proceed))
    });
    let result = catch_unwind(AssertUnwindSafe(work));
    STATE.with(|state| state.proceed.set(outer));
    match result {
        Ok(result) => Some(result),
        Err(cause) if cause.is::<Stop>() => None,
        Err(cause) => resume_unwind(cause),
    }
}

/// Reports work on about this many elements. It does not return if the kernel is to stop.
#[inline]
pub fn progress(elements: usize) {
    let unasked = STATE.with(|state| {
        state.unasked.set(state.unasked.get().saturating_add(elements));
        state.unasked.get()
    });
    if unasked >= UNASKED && cfg!(panic = "unwind") {
        ask();
    }
}

#[cold]
fn ask() {
    STATE.with(|state| {
        state.unasked.set(0);
        // It may run a signal handler, whose own kernels must not ask it again.
        let Some(mut proceed) = state.proceed.take() else { return };
        // SAFETY: the `stoppable` that borrows it has not returned, and nobody else has the pointer now.
        let goes_on = unsafe { proceed.as_mut()() };
        state.proceed.set(Some(proceed));
        if !goes_on {
            resume_unwind(Box::new(Stop));
        }
    });
}

/// Counts steps that are too short to report one by one, such as a sort's comparisons.
#[derive(Default)]
pub(crate) struct Steps(Cell<u16>);

impl Steps {
    #[inline(always)]
    pub fn take(&self) {
        self.0.set(self.0.get().wrapping_add(1));
        if self.0.get() == 0 {
            progress(UNASKED);
        }
    }
}
