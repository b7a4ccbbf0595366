//! How work is called, so that other Python threads run, Ctrl-C is answered and no panic gets out.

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

/// How often a long call looks for signals. Each look may have to wait for the GIL.
pub const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Work shorter than this keeps the GIL, since getting it back from a busy thread takes 5 ms.
const LIGHT: Duration = Duration::from_micros(200);

/// Runs `work`, and turns a panic into a `tensorcell.Error`.
pub fn guarded<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        if let Some(&error) = panic.downcast_ref::<OutOfMemory>() {
            return Err(raise(error));
        }
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(refusal(format!("a fault in Tensorcell itself; please report it: {}", cause.unwrap_or("no message"))))
    })
}

/// Runs `work` on a thread of its own. So Ctrl-C returns at once, even from work that is slow to heed its flag.
pub fn aside<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Cancel) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    let (cancel, (sender, receiver)) = (Cancel::default(), mpsc::channel());
    let flag = cancel.clone();
    let failure = Failure::default();
    let reported = failure.clone();
    out_of_memory::refill_reserve();
    let spawned = thread::Builder::new().name("tensorcell".into()).stack_size(8 << 20);
    let spawned = spawned.spawn(move || {
        out_of_memory::report_to(reported);
        sender.send(guarded(|| flag.during(|| work(&flag)))).is_ok()
    });
    spawned.map_err(|error| refusal(format!("cannot start a thread: {error}")))?;
    py.detach(move || {
        loop {
            match receiver.recv_timeout(LOOK_EVERY) {
                Ok(result) => return result,
                Err(_) if let Some(&error) = failure.get() => return Err(raise(error)),
                Err(RecvTimeoutError::Timeout) => look_for_signals().inspect_err(|_| cancel.cancel())?,
                Err(RecvTimeoutError::Disconnected) => unreachable!("the thread always answers"),
            }
        }
    })
}

/// Like [`aside`], for work that saves files. After Ctrl-C it replaces none.
pub fn saving(py: Python<'_>, work: impl FnOnce() -> tensorcell::Result<()> + Send + 'static) -> PyResult<()> {
    aside(py, |_| work().map_err(raise))
}

/// Runs Python's signal handlers, unless the interpreter is shutting down.
fn look_for_signals() -> PyResult<()> {
    let look = |py: Python<'_>| {
        // A call that was taken for light has the GIL, and may be waiting for a thread that needs it.
        py.detach(|| ());
        py.check_signals()
    };
    Python::try_attach(look).unwrap_or(Ok(()))
}

/// Runs the signal handlers now and then, for work on the calling thread.
struct Signals {
    checked: Instant,
    raised: Option<PyErr>,
}

impl Signals {
    fn have_raised(&mut self) -> bool {
        if self.raised.is_none() && self.checked.elapsed() > LOOK_EVERY {
            self.raised = look_for_signals().err();
            self.checked = Instant::now();
        }
        self.raised.is_some()
    }
}

/// Runs kernels on the calling thread without the GIL, until they end or a signal handler raises an exception.
pub fn computing<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    Pace::default().run(py, Pace::HEAVY, || cancel::interruptible(work).map_err(|_| raise(RunError::Stopped)))
}

/// Learns from the calls of one method up to which size of input they are light.
#[derive(Default)]
pub struct Pace {
    light_below: AtomicUsize,
}

impl Pace {
    /// The size of work that is never light.
    pub const HEAVY: usize = usize::MAX;

    /// Runs `work` on the calling thread, and without the GIL unless inputs of this `size` have proved light.
    /// An exception from a signal handler cancels it.
    pub fn run<T: Send>(&self, py: Python<'_>, size: usize, work: impl FnOnce() -> PyResult<T> + Send) -> PyResult<T> {
        let light_below = self.light_below.load(Relaxed);
        let timed = || {
            let start = Instant::now();
            let mut signals = Signals { checked: start, raised: None };
            let result = cancel::when(|| signals.have_raised(), || guarded(work));
            match (start.elapsed() < LIGHT, size < light_below) {
                (true, false) if result.is_ok() && size != Self::HEAVY => self.light_below.store(size + 1, Relaxed),
                (false, true) => self.light_below.store(size, Relaxed),
                _ => {}
            }
            signals.raised.map_or(result, Err)
        };
        if size < light_below { timed() } else { py.detach(timed) }
    }
}
