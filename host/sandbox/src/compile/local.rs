//! Compilation in this process, on threads of its own, so that its caller can give up.
//!
//! Cranelift cannot be interrupted, but it tells a profiler whenever it begins a pass over a function. Ours reports the
//! thread's CPU time there, and unwinds once nobody waits for the result. How long one pass takes is for [`scan`] to
//! bound.

use std::any::Any;
use std::panic::resume_unwind;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use cranelift_codegen::timing::{Pass, Profiler, set_thread_profiler};
use tensorcell_base::cpu::{WorkerTime, WorkerTimer};

use super::{POLL_INTERVAL, Settings};
use crate::engine::engine;
use crate::error::describe;
use crate::{ErrorKind, line_tables, scan};

const STACK: usize = 8 << 20;

/// What one of the compiler's threads does between passes.
struct Checkpoint {
    /// Alive while the caller waits.
    caller: Weak<()>,
    timer: WorkerTimer,
}

impl Profiler for Checkpoint {
    fn start_pass(&self, _: Pass) -> Box<dyn Any> {
        self.timer.report();
        if cfg!(panic = "unwind") && self.caller.strong_count() == 0 {
            resume_unwind(Box::new(()));
        }
        Box::new(())
    }
}

/// Compiles until `check`, which is given the CPU time so far, fails. `on_parallel` is called first if several threads
/// will need markedly more memory than one would.
pub(super) fn compile(
    bytes: Vec<u8>,
    settings: Settings,
    on_parallel: fn(),
    mut check: impl FnMut(Duration) -> Result<(), ErrorKind>,
) -> Result<Vec<u8>, ErrorKind> {
    let waiting = Arc::new(());
    let time = WorkerTime::default();
    let checkpoint = {
        let caller = Arc::downgrade(&waiting);
        let time = time.clone();
        move || Checkpoint { caller: caller.clone(), timer: time.timer() }
    };
    let (sender, receiver) = mpsc::channel();
    let work = move || drop(sender.send(check_and_compile(&bytes, settings, on_parallel, checkpoint)));
    thread::Builder::new().name("tensorcell".into()).stack_size(STACK).spawn(work).map_err(unavailable)?;
    loop {
        match receiver.recv_timeout(POLL_INTERVAL) {
            Ok(compiled) => return compiled,
            Err(RecvTimeoutError::Timeout) => check(time.total())?,
            Err(RecvTimeoutError::Disconnected) => return Err(ErrorKind::Invalid("the compiler fails on it".into())),
        }
    }
}

fn check_and_compile(
    bytes: &[u8],
    settings: Settings,
    on_parallel: fn(),
    checkpoint: impl Fn() -> Checkpoint + Send + Sync + 'static,
) -> Result<Vec<u8>, ErrorKind> {
    let engine = engine(settings.nans)?;
    let parallelism = scan::check_cost(bytes, settings.threads)?;
    if parallelism.extra_memory > settings.memory / 16 {
        on_parallel();
    }
    let bytes = &*line_tables::sanitized(bytes);
    // A pool for this compilation alone: rayon's global one would hang in a forked child.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(parallelism.threads).stack_size(STACK);
    let pool = pool.start_handler(move |_| drop(set_thread_profiler(Box::new(checkpoint()))));
    let compiled = pool.build().map_err(unavailable)?.install(|| engine.precompile_component(bytes));
    compiled.map_err(|error| {
        if error.is::<wasmtime::OutOfMemory>() {
            return ErrorKind::CompilerOutOfMemory(settings.memory);
        }
        ErrorKind::Invalid(describe(&error))
    })
}

fn unavailable(error: impl ToString) -> ErrorKind {
    ErrorKind::Unavailable(error.to_string())
}
