//! The child process: it compiles one component under a cap on its memory, and never outlives its parent's wait.

use std::io::{self, Read, Write};
use std::process::exit;
use std::thread;

use tensorcell_base::cpu::process_cpu_time;

use super::protocol::{self, Reply};
use super::{Compiler, Settings, local, memory_cap};
use crate::ErrorKind;

impl Compiler {
    /// Compiles a plugin for the parent process, over the standard streams, and ends this process. A program can be its
    /// own compiler by calling this when its last argument is [`ARGUMENT`](Self::ARGUMENT).
    pub fn serve() -> ! {
        let sent = match compile_request() {
            Ok(code) => protocol::send(io::stdout(), &Reply::Compiled, &code),
            Err(error) => protocol::send(io::stdout(), &Reply::from(error), &[]),
        };
        exit(sent.is_err().into())
    }
}

fn compile_request() -> Result<Vec<u8>, ErrorKind> {
    let parent = parent_id();
    let failed = |error: io::Error| ErrorKind::Compiler(error.to_string());
    writeln!(io::stdout(), "{}", protocol::handshake()?).map_err(failed)?;
    let (settings, bytes): (Settings, _) = protocol::receive(&mut io::stdin().lock()).map_err(failed)?;
    let uncapped = |error| ErrorKind::Compiler(format!("its memory cannot be limited: {error}"));
    memory_cap::set(settings.memory).map_err(uncapped)?;
    thread::Builder::new().spawn(exit_at_end_of_input).map_err(failed)?;

    let mut check_time = settings.time_check();
    let check = |_| {
        // A forked copy of the parent may keep the input open after the parent has gone.
        if parent_id() != parent {
            exit(1);
        }
        if memory_cap::resident_bytes().is_some_and(|bytes| bytes > settings.memory) {
            return Err(ErrorKind::CompilerOutOfMemory(settings.memory));
        }
        check_time(process_cpu_time())
    };
    let on_parallel = || drop(protocol::send(io::stdout(), &Reply::Parallel, &[]));
    local::compile(bytes, settings, on_parallel, check)
}

/// The parent keeps our input open for as long as it waits, and the system closes it if the parent is killed.
fn exit_at_end_of_input() {
    let _ = io::stdin().read_to_end(&mut Vec::new());
    exit(1);
}

#[cfg(unix)]
fn parent_id() -> Option<u32> {
    Some(std::os::unix::process::parent_id())
}

#[cfg(not(unix))]
fn parent_id() -> Option<u32> {
    None
}
