//! Ending the command with an error, not an abort, when an allocation fails that has no error path.
//!
//! Outputs are renamed into place only when they are complete, so exiting at any point is safe.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use tensorcell::{ErrorKind, OutOfMemory};

static IS_RUNNING: AtomicBool = AtomicBool::new(false);
static WANTS_JSON: AtomicBool = AtomicBool::new(false);

/// While this lives, a command is running.
pub struct Running(());

impl Running {
    pub fn start(json: bool) -> Self {
        // Its first use allocates a buffer.
        _ = io::stdout();
        WANTS_JSON.store(json, Relaxed);
        IS_RUNNING.store(true, Relaxed);
        Self(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        IS_RUNNING.store(false, Relaxed);
    }
}

/// A handler for [`tensorcell::Allocator`]. If a command is running, it reports the error and exits with code 1.
pub fn exit_if_running(error: OutOfMemory) -> bool {
    /// Other threads that run out meanwhile wait here for the exit.
    static REPORTING: Mutex<()> = Mutex::new(());
    if !IS_RUNNING.load(Relaxed) {
        return false;
    }
    let _reporting = REPORTING.lock().unwrap_or_else(PoisonError::into_inner);
    if WANTS_JSON.load(Relaxed) {
        let kind = ErrorKind::Memory.name();
        let rest = r#""log": [], "backtrace": []"#;
        _ = writeln!(io::stdout(), r#"{{"error": {{"kind": "{kind}", "message": "{error}", {rest}}}}}"#);
    }
    _ = writeln!(io::stderr(), "error: {error}");
    std::process::exit(1)
}
