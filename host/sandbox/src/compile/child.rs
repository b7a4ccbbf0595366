//! The parent's side of compiling in a child process.
//!
//! The program around us may ignore `SIGCHLD`, die of `SIGPIPE`, or fork at any moment. So nothing here depends on the
//! child's exit status, writes to a pipe without a reader, or waits without limit for a pipe to close.

use std::ffi::OsString;
use std::io::{self, BufReader, PipeReader, PipeWriter, Read};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{fmt, thread};

use super::protocol::{self, Reply};
use super::{POLL_INTERVAL, Settings, memory_cap};
use crate::log::one_line;
use crate::{Cancel, ErrorKind};

/// How long the output of a child that has ended may take to arrive.
const OUTPUT_DELAY: Duration = Duration::from_secs(5);
const MAX_STDERR_BYTES: u64 = 16 << 10;
/// What Rust's allocator and Cranelift's arenas print when the system refuses memory.
const OUT_OF_MEMORY: [&str; 2] = ["memory allocation of", "out of memory"];

/// A program that compiles plugins in a child process, under a hard cap on its memory: the `tensorcell` command of this
/// version, or a program that calls [`serve`](Self::serve). What it answers is run as native code, so it must be
/// trusted.
#[derive(Clone)]
pub struct Compiler {
    command: Arc<dyn Fn() -> io::Result<Command> + Send + Sync>,
}

impl Compiler {
    /// The argument that is added to the command, to ask it to compile.
    pub const ARGUMENT: &str = "--compile-for-parent";

    /// The program at this path. A bare name is looked up on the `PATH`.
    pub fn new(program: impl Into<OsString>) -> Self {
        let program = program.into();
        Self::from_fn(move || Ok(Command::new(&program)))
    }

    /// A command with arguments or an environment of its own. It is made each time that a plugin must be compiled.
    pub fn from_fn(command: impl Fn() -> io::Result<Command> + Send + Sync + 'static) -> Self {
        Self { command: Arc::new(command) }
    }

    pub(super) fn compile(&self, bytes: Arc<[u8]>, settings: Settings, cancel: &Cancel) -> Result<Vec<u8>, ErrorKind> {
        let command = (self.command)().map_err(|error| ErrorKind::Compiler(one_line(&error.to_string())))?;
        let mut process = Process::spawn(command, bytes.clone(), settings)?;
        let result = process.wait_for_code(settings, cancel);
        let may_fit_serially = process.is_parallel && settings.threads > 1;
        drop(process);
        match result {
            // Whether a file fits must not depend on the number of cores.
            Err(ErrorKind::CompilerOutOfMemory(_)) if may_fit_serially => {
                self.compile(bytes, Settings { threads: 1, ..settings }, cancel)
            }
            Err(ErrorKind::CompilerOutOfMemory(cap)) => Err(out_of_memory(cap)),
            result => result,
        }
    }
}

/// Names the lower of our cap and the inherited limit, since raising the other would not help.
fn out_of_memory(cap: u64) -> ErrorKind {
    match memory_cap::inherited().filter(|&limit| limit < cap) {
        Some(limit) => ErrorKind::Compiler(format!(
            "the compiler needs more than the {:.1} MiB of memory that the system allows; raise `ulimit -d`",
            limit as f64 / f64::from(1 << 20)
        )),
        None => ErrorKind::CompilerOutOfMemory(cap),
    }
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiler").finish_non_exhaustive()
    }
}

enum Output {
    Handshake(String),
    Reply(Reply, Vec<u8>),
}

/// A running child. Dropping it kills and reaps the child.
struct Process {
    child: Child,
    program: OsString,
    /// The child ends when this closes.
    stdin: Arc<PipeWriter>,
    stdout: Receiver<Output>,
    stderr: Receiver<String>,
    is_parallel: bool,
}

impl Process {
    fn spawn(command: Command, bytes: Arc<[u8]>, settings: Settings) -> Result<Self, ErrorKind> {
        let program = command.get_program().to_owned();
        let failed = |error| ErrorKind::Compiler(one_line(&format!("cannot start {}: {error}", program.display())));
        Self::try_spawn(command, bytes, settings).map_err(failed)
    }

    fn try_spawn(mut command: Command, bytes: Arc<[u8]>, settings: Settings) -> io::Result<Self> {
        let (unread, stdin) = io::pipe()?;
        let (stdout_reader, stdout_writer) = io::pipe()?;
        let (stderr_reader, stderr_writer) = io::pipe()?;
        command.stdin(Stdio::from(unread.try_clone()?)).stdout(stdout_writer).stderr(stderr_writer);
        // Printing a backtrace needs memory.
        command.arg(Compiler::ARGUMENT).env("RUST_BACKTRACE", "0");
        detach_from_terminal(&mut command);
        let (stdout_sender, stdout) = mpsc::channel();
        let (stderr_sender, stderr) = mpsc::channel();
        let program = command.get_program().to_owned();
        let process =
            Self { child: command.spawn()?, program, stdin: Arc::new(stdin), stdout, stderr, is_parallel: false };
        drop(command);

        in_background(move || drop(stderr_sender.send(read_text(stderr_reader))))?;
        in_background(move || {
            let _ = forward_output(stdout_reader, stdout_sender);
            // This lets the request be written to its end, though the child has not read it.
            let _ = io::copy(&mut &unread, &mut io::sink());
        })?;
        let stdin = process.stdin.clone();
        in_background(move || drop(protocol::send(&*stdin, &settings, &bytes)))?;
        Ok(process)
    }

    /// The child holds itself to the time limits, once it has sent its handshake.
    fn wait_for_code(&mut self, settings: Settings, cancel: &Cancel) -> Result<Vec<u8>, ErrorKind> {
        let expected = protocol::handshake()?;
        let mut has_handshake = false;
        // Time is counted in waits, so a suspended process loses none.
        let mut time_left = Some(settings.cpu_time);
        loop {
            match self.stdout.recv_timeout(POLL_INTERVAL) {
                Ok(Output::Handshake(handshake)) if handshake == expected => {
                    has_handshake = true;
                    time_left = None;
                }
                Ok(Output::Handshake(other)) => {
                    return Err(self.error(format_args!("must be {expected}, but says {other:?}")));
                }
                Ok(Output::Reply(Reply::Parallel, _)) => self.is_parallel = true,
                Ok(Output::Reply(Reply::Compiled, code)) => return Ok(code),
                Ok(Output::Reply(reply, _)) => return Err(self.explain_failure(reply.into_error(), settings)),
                Err(RecvTimeoutError::Disconnected) => return Err(self.explain_failure(None, settings)),
                Err(RecvTimeoutError::Timeout) if cancel.is_cancelled() => return Err(ErrorKind::Cancelled),
                Err(RecvTimeoutError::Timeout) => {
                    if !self.is_running() {
                        time_left = Some(time_left.map_or(OUTPUT_DELAY, |left| left.min(OUTPUT_DELAY)));
                    }
                    time_left = time_left.map(|left| left.saturating_sub(POLL_INTERVAL));
                    match time_left {
                        Some(Duration::ZERO) if has_handshake => return Err(self.explain_failure(None, settings)),
                        Some(Duration::ZERO) => return Err(self.error(format_args!("does not answer"))),
                        _ => {}
                    }
                }
            }
        }
    }

    /// A refused allocation aborts the child or makes it panic, and only its error stream tells of that.
    fn explain_failure(&mut self, reported: Option<ErrorKind>, settings: Settings) -> ErrorKind {
        self.stop();
        let stderr = self.stderr.recv_timeout(OUTPUT_DELAY).unwrap_or_default();
        if OUT_OF_MEMORY.iter().any(|words| stderr.contains(words)) {
            return ErrorKind::CompilerOutOfMemory(settings.memory);
        }
        reported.unwrap_or_else(|| {
            let status = self.child.try_wait().ok().flatten().map(|status| format!(" ({status})")).unwrap_or_default();
            let separator = if stderr.trim().is_empty() { "" } else { ": " };
            self.error(format_args!("ended without an answer{status}{separator}{}", stderr.trim()))
        })
    }

    fn error(&self, problem: fmt::Arguments<'_>) -> ErrorKind {
        ErrorKind::Compiler(one_line(&format!("{} {problem}", self.program.display())))
    }

    /// Where `SIGCHLD` is ignored, asking about a child that has ended is an error.
    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    fn stop(&mut self) {
        // The id of a child that the system has reaped may be another process's by now.
        if self.is_running() {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Ctrl-C is for the parent to act on, which may choose to go on.
fn detach_from_terminal(command: &mut Command) {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(
        command,
        windows_sys::Win32::System::Threading::CREATE_NO_WINDOW,
    );
}

fn in_background(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("tensorcell".into()).spawn(work).map(drop)
}

fn forward_output(stdout: PipeReader, sender: Sender<Output>) -> io::Result<()> {
    let mut stdout = BufReader::new(stdout);
    let mut output = Output::Handshake(protocol::read_line(&mut stdout)?);
    while sender.send(output).is_ok() {
        let (reply, bytes) = protocol::receive(&mut stdout)?;
        output = Output::Reply(reply, bytes);
    }
    Ok(())
}

/// The beginning of the stream. The rest is read too, so that the child never waits to write.
fn read_text(stream: PipeReader) -> String {
    let mut text = Vec::new();
    let _ = (&stream).take(MAX_STDERR_BYTES).read_to_end(&mut text);
    let _ = io::copy(&mut &stream, &mut io::sink());
    String::from_utf8_lossy(&text).into()
}
