//! Compilation, on threads of its own, so that its caller can give up.
//!
//! Cranelift cannot be interrupted, but it tells a profiler whenever it begins a pass over a function. Ours unwinds
//! from there once nobody waits for the result. How long one pass takes is for [`scan`] to bound.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::Duration;

use cranelift_codegen::timing::{Pass, Profiler, set_thread_profiler};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::error::describe;
use crate::{Cancel, ErrorKind, line_tables, scan};

/// Ten times what an interpreter takes on one core.
pub(crate) const PATIENCE: Duration = Duration::from_secs(if cfg!(debug_assertions) { 1200 } else { 120 });
/// Time is counted in these waits, so a suspended process loses none.
const LOOK_EVERY: Duration = Duration::from_millis(20);
const STACK: usize = 8 << 20;

/// Alive while the caller waits.
#[derive(Clone)]
struct Wanted(Weak<()>);

impl Profiler for Wanted {
    fn start_pass(&self, _: Pass) -> Box<dyn Any> {
        if cfg!(panic = "unwind") && self.0.strong_count() == 0 {
            resume_unwind(Box::new(()));
        }
        Box::new(())
    }
}

pub(crate) fn compile(
    engine: &'static Engine,
    bytes: &[u8],
    patience: Duration,
    cancel: &Cancel,
) -> Result<Component, ErrorKind> {
    let (waiting, bytes, (sender, receiver)) = (Arc::new(()), bytes.to_vec(), mpsc::channel());
    let wanted = Wanted(Arc::downgrade(&waiting));
    let work = move || {
        let failed = |_| Err(ErrorKind::Invalid("the compiler fails on it".into()));
        let compiled = catch_unwind(AssertUnwindSafe(|| check_and_compile(engine, &bytes, wanted)));
        let _ = sender.send(compiled.unwrap_or_else(failed));
    };
    thread::Builder::new().name("tensorcell".into()).stack_size(STACK).spawn(work).map_err(unavailable)?;
    for _ in 0..patience.as_millis() / LOOK_EVERY.as_millis() {
        match receiver.recv_timeout(LOOK_EVERY) {
            Ok(compiled) => return compiled,
            Err(_) if cancel.is_cancelled() => return Err(ErrorKind::Cancelled),
            Err(_) => {}
        }
    }
    Err(ErrorKind::Timeout(patience))
}

fn check_and_compile(engine: &Engine, bytes: &[u8], wanted: Wanted) -> Result<Component, ErrorKind> {
    let threads = scan::check_cost(bytes)?.clamp(1, thread::available_parallelism().map_or(1, usize::from));
    let bytes = &*line_tables::vetted(bytes);
    // A pool for this compilation alone: rayon's global one would hang in a forked child.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK);
    let pool = pool.start_handler(move |_| drop(set_thread_profiler(Box::new(wanted.clone()))));
    let compiled = pool.build().map_err(unavailable)?.install(|| Component::from_binary(engine, bytes));
    compiled.map_err(|error| ErrorKind::Invalid(describe(&error)))
}

fn unavailable(error: impl ToString) -> ErrorKind {
    ErrorKind::Unavailable(error.to_string())
}

#[test]
fn a_caller_can_give_up() {
    let engine = crate::engine::engine(crate::engine::Nans::Canonical).unwrap();
    let functions = "(func (result i32) i32.const 1)".repeat(50_000);
    let bytes = wat::parse_str(format!("(component (core module {functions}))")).unwrap();
    assert_eq!(compile(engine, &bytes, LOOK_EVERY, &Cancel::default()).err(), Some(ErrorKind::Timeout(LOOK_EVERY)));
    assert_eq!(compile(engine, &bytes, PATIENCE, &Cancel::asking(|| true)).err(), Some(ErrorKind::Cancelled));
}
