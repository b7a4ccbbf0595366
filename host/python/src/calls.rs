//! Ways to call native code so that other Python threads keep running, Ctrl-C works, and no panic reaches Python.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use tensorcell::{Cancel, OutOfMemory, RunError};
use tensorcell_base::cancel;

use crate::errors::{raise, refusal};
use crate::out_of_memory::{self, Failure};

/// How often a long call polls for signals. Each poll may have to wait for the GIL.
pub const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Work shorter than this keeps the GIL, because reacquiring it from a busy thread takes Python's 5 ms switch interval.
const MAX_GIL_HOLD: Duration = Duration::from_micros(200);

thread_local!(static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) });

/// Makes the enclosing [`catch_raised`] return what a plugin's Python function raised. [`GilPolicy::run`] stops early.
///
/// The exception does not travel with the host's errors, since the host turns some of those into text or goes on.
pub fn raise_in_caller(exception: PyErr) {
    RAISED.set(RAISED.take().or(Some(exception)));
}

/// Runs `work`, and turns a panic into a `tensorcell.Error`.
pub fn catch_panic<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        if let Some(&error) = panic.downcast_ref::<OutOfMemory>() {
            return Err(raise(error));
        }
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(refusal(format!("a fault in Tensorcell itself; please report it: {}", cause.unwrap_or("no message"))))
    })
}

/// Runs `work` on a new thread, so that Ctrl-C returns at once even if the work is slow to notice its cancellation.
pub fn run_in_background<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Cancel) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    let cancel = Cancel::default();
    let (sender, receiver) = mpsc::channel();
    let worker_cancel = cancel.clone();
    let failure = Failure::default();
    let reported = failure.clone();
    out_of_memory::refill_reserve();
    let spawned = thread::Builder::new().name("tensorcell".into()).stack_size(8 << 20);
    let spawned = spawned.spawn(move || {
        out_of_memory::report_to(reported);
        sender.send(catch_panic(|| worker_cancel.during(|| work(&worker_cancel)))).is_ok()
    });
    spawned.map_err(|error| refusal(format!("cannot start a thread: {error}")))?;
    py.detach(move || {
        loop {
            match receiver.recv_timeout(SIGNAL_POLL_INTERVAL) {
                Ok(result) => return result,
                Err(_) if let Some(&error) = failure.get() => return Err(raise(error)),
                Err(RecvTimeoutError::Timeout) => poll_signals().inspect_err(|_| cancel.cancel())?,
                Err(RecvTimeoutError::Disconnected) => unreachable!("the thread always answers"),
            }
        }
    })
}

/// Like [`run_in_background`], for work that saves files. After Ctrl-C it replaces none.
pub fn save_in_background(
    py: Python<'_>,
    work: impl FnOnce() -> tensorcell::Result<()> + Send + 'static,
) -> PyResult<()> {
    run_in_background(py, |_| work().map_err(raise))
}

/// Runs Python's signal handlers, unless the interpreter is shutting down.
fn poll_signals() -> PyResult<()> {
    let poll = |py: Python<'_>| {
        // A call that was predicted to be short still holds the GIL, and may be waiting for a thread that needs it.
        py.detach(|| ());
        py.check_signals()
    };
    Python::try_attach(poll).unwrap_or(Ok(()))
}

/// Runs the signal handlers periodically, for work on the calling thread.
struct SignalPoller {
    checked: Instant,
    raised: Option<PyErr>,
}

impl SignalPoller {
    fn have_raised(&mut self) -> bool {
        if let Some(exception) = RAISED.take() {
            self.raised.get_or_insert(exception);
        }
        if self.raised.is_none() && self.checked.elapsed() > SIGNAL_POLL_INTERVAL {
            self.raised = poll_signals().err();
            self.checked = Instant::now();
        }
        self.raised.is_some()
    }
}

/// Like [`run_in_background`], but on the calling thread, for work that calls the user's Python functions.
pub fn run_on_this_thread<T: Send>(py: Python<'_>, work: impl FnOnce(&Cancel) -> PyResult<T> + Send) -> PyResult<T> {
    GilPolicy::default().run(py, GilPolicy::ALWAYS_RELEASE, || work(&Cancel::current()))
}

/// Runs `work`, and returns in place of its result what [`raise_in_caller`] was given meanwhile.
pub fn catch_raised<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    let result = work();
    RAISED.take().map_or(result, Err)
}

/// Runs kernels on the calling thread without the GIL, until they end or a signal handler raises an exception.
pub fn run_without_gil<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    GilPolicy::default()
        .run(py, GilPolicy::ALWAYS_RELEASE, || cancel::interruptible(work).map_err(|_| raise(RunError::Stopped)))
}

/// Decides whether a method releases the GIL. It learns from past calls which input sizes are fast enough to keep it.
#[derive(Default)]
pub struct GilPolicy {
    keep_gil_below: AtomicUsize,
}

impl GilPolicy {
    /// The `size` of work that always releases the GIL.
    pub const ALWAYS_RELEASE: usize = usize::MAX;

    /// Runs `work` on the calling thread, and releases the GIL unless inputs of this `size` have proved fast. An
    /// exception from a signal handler cancels it.
    pub fn run<T: Send>(&self, py: Python<'_>, size: usize, work: impl FnOnce() -> PyResult<T> + Send) -> PyResult<T> {
        let keep_gil_below = self.keep_gil_below.load(Relaxed);
        let timed = || {
            let start = Instant::now();
            let mut signals = SignalPoller { checked: start, raised: None };
            let result = catch_raised(|| cancel::when(|| signals.have_raised(), || catch_panic(work)));
            match (start.elapsed() < MAX_GIL_HOLD, size < keep_gil_below) {
                (true, false) if result.is_ok() && size != Self::ALWAYS_RELEASE => {
                    self.keep_gil_below.store(size + 1, Relaxed)
                }
                (false, true) => self.keep_gil_below.store(size, Relaxed),
                _ => {}
            }
            signals.raised.map_or(result, Err)
        };
        if size < keep_gil_below { timed() } else { py.detach(timed) }
    }
}
