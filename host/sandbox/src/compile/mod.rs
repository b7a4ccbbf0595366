//! From a component's bytes to machine code, in this process or in a child under a cap on memory.

mod child;
mod local;
mod memory_cap;
mod protocol;
mod server;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::child::Compiler;
use crate::budget::{Clock, GuestKind, Stopwatch};
use crate::engine::NanMode;
use crate::{Cancel, ErrorKind, Limits};

/// Ten times what an interpreter takes.
const CPU_TIME: Duration = Duration::from_secs(if cfg!(debug_assertions) { 1200 } else { 120 });
const MEMORY: u64 = 1 << 30;
const MEMORY_WITH_INTERPRETER: u64 = 2 << 30;
/// Each thread keeps the buffers of the largest function that it has compiled. With eight, JavaScript would not fit.
const MAX_THREADS: usize = 4;
/// How often the limits and the caller's cancellation are checked.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// How a component is compiled, and under which limits.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Settings {
    nans: NanMode,
    threads: usize,
    cpu_time: Duration,
    /// The user's timeout. Compiling may go on until both times are spent.
    wall_time: Duration,
    /// Holds only in a child process.
    memory: u64,
}

impl Settings {
    /// Limits that were set to suit the guest can raise the compiler's, and do not lower them.
    fn new(nans: NanMode, kind: GuestKind, limits: Limits) -> Self {
        let memory = match kind {
            GuestKind::Compiled | GuestKind::Native => MEMORY,
            GuestKind::Interpreted => MEMORY_WITH_INTERPRETER,
        };
        Self {
            nans,
            threads: tensorcell_base::cpu::default_threads().get().min(MAX_THREADS),
            cpu_time: CPU_TIME,
            wall_time: limits.timeout.unwrap_or_default(),
            memory: memory.max(limits.memory.unwrap_or(0)),
        }
    }

    /// A check of the time from now on, which is given the CPU time so far.
    fn time_check(self) -> impl FnMut(Duration) -> Result<(), ErrorKind> {
        let mut wall = Stopwatch::new(Clock::Wall, Duration::ZERO);
        move |cpu_time| {
            if wall.read() >= self.wall_time && cpu_time > self.cpu_time {
                return Err(ErrorKind::Timeout(self.cpu_time.max(self.wall_time)));
            }
            Ok(())
        }
    }
}

/// Returns the bytes for `Component::deserialize`.
pub(crate) fn compile(
    bytes: &[u8],
    nans: NanMode,
    limits: Limits,
    compiler: Option<&Compiler>,
    cancel: &Cancel,
) -> Result<Vec<u8>, ErrorKind> {
    let settings = Settings::new(nans, GuestKind::of_file(bytes.len()), limits);
    match compiler {
        Some(compiler) => compiler.compile(bytes.into(), settings, cancel),
        None => compile_here(bytes.into(), settings, cancel),
    }
}

fn compile_here(bytes: Vec<u8>, settings: Settings, cancel: &Cancel) -> Result<Vec<u8>, ErrorKind> {
    let mut check_time = settings.time_check();
    let check = |cpu_time| if cancel.is_cancelled() { Err(ErrorKind::Cancelled) } else { check_time(cpu_time) };
    local::compile(bytes, settings, || {}, check)
}

#[test]
fn a_caller_can_give_up() {
    let functions = "(func (result i32) i32.const 1)".repeat(50_000);
    let bytes = wat::parse_str(format!("(component (core module {functions}))")).unwrap();
    let usual = Settings::new(NanMode::Canonical, GuestKind::Compiled, Limits::default());
    let brief = Settings { cpu_time: POLL_INTERVAL, ..usual };
    assert_eq!(compile_here(bytes.clone(), brief, &Cancel::default()), Err(ErrorKind::Timeout(POLL_INTERVAL)));
    let cancel = Cancel::default();
    cancel.cancel();
    assert_eq!(compile_here(bytes, usual, &cancel), Err(ErrorKind::Cancelled));
}
