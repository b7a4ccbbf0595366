//! Keeps the host's own threads out of Python while it shuts down, which would crash the process.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use pyo3::prelude::*;
use tensorcell_base::fork::PerProcess;

use crate::errors::Cancelled;

#[derive(Default)]
struct Jobs {
    running: AtomicUsize,
    is_exiting: AtomicBool,
}

static JOBS: PerProcess<Jobs> = PerProcess::new();

/// Runs a job that calls Python functions on a thread which Python did not start, and so would not wait for.
pub fn before_exit<T>(job: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    struct Running(&'static Jobs);
    impl Drop for Running {
        fn drop(&mut self) {
            self.0.running.fetch_sub(1, SeqCst);
        }
    }
    let jobs = JOBS.get();
    jobs.running.fetch_add(1, SeqCst);
    let _running = Running(jobs);
    if jobs.is_exiting.load(SeqCst) { Err(Cancelled::new_err("Python is exiting")) } else { job() }
}

/// Waits for the jobs of [`before_exit`], and lets no more begin. It is for `atexit`.
#[pyfunction]
pub fn finish_jobs(py: Python<'_>) -> PyResult<()> {
    let jobs = JOBS.get();
    jobs.is_exiting.store(true, SeqCst);
    while jobs.running.load(SeqCst) > 0 {
        py.detach(|| std::thread::sleep(Duration::from_millis(1)));
        py.check_signals()?;
    }
    Ok(())
}
