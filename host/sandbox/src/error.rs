//! What can go wrong with a plugin.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use tensorcell_base::{Message, Setting, message};

/// A failure of a plugin, which prints as one line. Any text from the guest in it is already escaped.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Error {
    /// The plugin's file name or label.
    pub plugin: String,
    /// The name of the call that was running; nothing while the plugin loads.
    pub task: Option<String>,
    /// What went wrong.
    pub kind: ErrorKind,
    /// The grant that the guest asked for and lacked, which may be why it failed.
    pub missing_grant: Option<Setting>,
    /// The guest's call stack, innermost first, if it was stopped.
    pub backtrace: Box<[String]>,
}

impl Error {
    /// The plugin, the task, the cause and the remedy.
    pub fn message(&self) -> Message {
        let task = self.task.as_ref().map_or(String::new(), |task| format!(", {task}"));
        let message = message![format!("plugin {}{task}: ", self.plugin), self.kind.message()];
        match self.missing_grant {
            Some(grant) => message![message, "; use ", grant],
            None => message,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message().fmt(f)
    }
}

/// The cause of an [`Error`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file cannot be read.
    #[error("cannot read the file: {0}")]
    Unreadable(String),
    /// The file is not WebAssembly.
    #[error("not a WebAssembly file; a plugin is a .wasm component, a .py file or a folder with a plugin.py")]
    NotWasm,
    /// The file is a core module.
    #[error("this is a core WebAssembly module, not a component; wrap it with `wasm-tools component new`")]
    CoreModule,
    /// The component is damaged or uses a feature that is turned off.
    #[error("not a valid component: {0}")]
    Invalid(String),
    /// The component would be too expensive to compile.
    #[error("too large to compile: more than {limit} {what}")]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// The most that is accepted.
        limit: usize,
    },
    /// The compiler's process has reached its cap on memory, given here in bytes.
    #[error("{}", self.message())]
    CompilerOutOfMemory(u64),
    /// The compiler's process cannot be started, is of another version, or has ended without an answer.
    #[error("cannot compile it in a child process: {0}")]
    Compiler(String),
    /// The file is not the one that was pinned.
    #[error("its SHA-256 is {actual}, not the pinned {expected}")]
    DigestMismatch {
        /// The pinned digest.
        expected: Box<str>,
        /// The file's digest.
        actual: Box<str>,
    },
    /// The component imports what the host does not offer.
    #[error("imports {}, which this host does not offer", .0.join(", "))]
    UnknownImports(Vec<String>),
    /// The component's imports or exports do not fit the WIT.
    #[error("does not fit tensorcell:plugin@1 as this host knows it: {0}")]
    Incompatible(String),
    /// The manifest is malformed.
    #[error("its manifest is not valid: {0}")]
    Manifest(String),
    /// The plugin refuses to work with this host.
    #[error("declines to run on Tensorcell {version}: {0}", version = crate::HOST_VERSION)]
    Declined(String),
    /// A granted folder cannot be opened.
    #[error("cannot grant the folder {}: {reason}", folder.display())]
    Grant {
        /// The folder.
        folder: PathBuf,
        /// The system's reason.
        reason: Box<str>,
    },
    /// The fuel, given here, is spent.
    #[error("{}", self.message())]
    OutOfFuel(u64),
    /// The guest asked for more memory than its limit, given here in bytes.
    #[error("{}", self.message())]
    OutOfMemory(u64),
    /// The time, given here, is spent.
    #[error("{}", self.message())]
    Timeout(Duration),
    /// The caller cancelled.
    #[error("cancelled")]
    Cancelled,
    /// The guest's calls nest too deeply.
    #[error("overflowed its stack; it probably recurses without end")]
    StackOverflow,
    /// The guest panicked with this message.
    #[error("panicked: {0}")]
    Panicked(String),
    /// The guest called WASI's `exit` with this status.
    #[error("exited with status {0}; a plugin must return instead")]
    Exited(u8),
    /// The guest did what WebAssembly forbids.
    #[error("crashed: {0}")]
    Trapped(String),
    /// The guest called the host with arguments that it refuses.
    #[error("{0}")]
    Misuse(String),
    /// The guest returned an error of its own.
    #[error("failed: {0}")]
    Failed(String),
    /// The top level of an interpreted plugin did not get to its end.
    #[error("{cause}")]
    TopLevel {
        /// Why not.
        cause: Box<Self>,
        /// The lines that it had logged, such as a traceback.
        log: Box<[String]>,
    },
    /// This machine has no interpreter for Python plugins yet, and cannot build one.
    #[error("Python plugins need an interpreter: {0}")]
    NoInterpreter(String),
    /// This machine cannot run the sandbox.
    #[error("the sandbox cannot start: {0}")]
    Unavailable(String),
}

impl ErrorKind {
    /// The cause, and the limit to raise if one was reached.
    pub fn message(&self) -> Message {
        let mebibytes = |bytes: &u64| *bytes as f64 / f64::from(1 << 20);
        let (cause, limit) = match self {
            Self::OutOfFuel(fuel) => (format!("out of fuel after {:.1e} units", *fuel as f64), Setting::Fuel),
            Self::OutOfMemory(bytes) => {
                (format!("needs more than its {:.1} MiB of memory", mebibytes(bytes)), Setting::Memory)
            }
            Self::CompilerOutOfMemory(bytes) => (
                format!("too large to compile: the compiler needs more than its {:.1} MiB of memory", mebibytes(bytes)),
                Setting::Memory,
            ),
            Self::Timeout(time) => (format!("still running after {time:.1?}"), Setting::Timeout),
            Self::TopLevel { cause, .. } => return cause.message(),
            other => return other.to_string().into(),
        };
        message![cause, "; raise ", limit]
    }

    /// A refusal of what the guest asked for. The reason may quote the guest, so it is escaped.
    pub fn misuse(reason: impl fmt::Display) -> Self {
        Self::Misuse(crate::log::one_line(&reason.to_string()))
    }

    /// An error that the guest returned.
    pub fn failed(message: &str) -> Self {
        Self::Failed(crate::log::one_line(message))
    }

    /// The error of the plugin with this label.
    pub fn of(self, plugin: &str) -> Error {
        Error { plugin: crate::escape(plugin), task: None, kind: self, missing_grant: None, backtrace: Box::default() }
    }
}

/// A wasmtime error with its causes, on one line. It may quote names from the guest.
pub(crate) fn describe(error: &wasmtime::Error) -> String {
    crate::log::one_line(&format!("{error:#}"))
}
