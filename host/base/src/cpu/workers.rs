//! The CPU time that threads spend for another thread.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::CpuTimer;

thread_local! {
    static IS_COUNTING: Cell<bool> = const { Cell::new(false) };
    static TIME: OnceCell<WorkerTime> = const { OnceCell::new() };
}

/// Runs `work`, and has this thread's timers count the threads that help with it. Outside it, workers read no clock.
pub fn count_workers<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_COUNTING.set(self.0);
        }
    }
    let _restore = Restore(IS_COUNTING.replace(true));
    work()
}

/// What this thread's workers have reported so far.
pub(crate) fn reported() -> Duration {
    TIME.with(|time| time.get().map_or(Duration::ZERO, WorkerTime::total))
}

/// A sum of CPU time that several threads add to. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct WorkerTime {
    nanoseconds: Arc<AtomicU64>,
}

impl WorkerTime {
    /// The sum to hand to this thread's workers, within [`count_workers`].
    #[inline]
    pub fn of_this_thread() -> Option<Self> {
        IS_COUNTING.get().then(|| TIME.with(|time| time.get_or_init(Self::default).clone()))
    }

    /// Starts to count the calling thread.
    pub fn timer(&self) -> WorkerTimer {
        WorkerTimer { sum: self.clone(), timer: CpuTimer::start(), reported: Cell::new(Duration::ZERO) }
    }

    /// What has been reported so far.
    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Relaxed))
    }
}

/// Adds a thread's CPU time to a [`WorkerTime`], on request and when it is dropped.
#[derive(Debug)]
pub struct WorkerTimer {
    sum: WorkerTime,
    timer: CpuTimer,
    reported: Cell<Duration>,
}

impl WorkerTimer {
    /// Adds the time since the last report. Long work should call it now and then.
    pub fn report(&self) {
        let elapsed = { self.timer }.read().max(self.reported.get());
        let new = elapsed - self.reported.replace(elapsed);
        self.sum.nanoseconds.fetch_add(new.as_nanos() as u64, Relaxed);
    }
}

impl Drop for WorkerTimer {
    fn drop(&mut self) {
        self.report();
    }
}
