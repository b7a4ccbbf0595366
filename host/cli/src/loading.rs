//! Loading a plugin, with a spinner while it is compiled.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::ProgressBar;
use tensorcell::{Compiler, Error, LoadOptions, Plugin, python};

/// Only a load that has to compile takes longer than this.
const PROGRESS_DELAY: Duration = Duration::from_secs(1);
const REFRESH_INTERVAL: Duration = Duration::from_millis(500);

pub const PREPARING_PYTHON: &str = "Preparing Python for the sandbox, which takes about half a minute the first time";

/// What compiles every plugin that the command loads. `main` sets it.
pub static COMPILER: OnceLock<Option<Compiler>> = OnceLock::new();

/// `FILE`, or `FILE@sha256:HEX`.
#[derive(Clone)]
pub struct PluginFile {
    pub path: PathBuf,
    pub sha256: Option<String>,
}

impl From<std::ffi::OsString> for PluginFile {
    /// Everything after `@sha256:` is the expected hash, so a mistyped hash makes the load fail.
    fn from(word: std::ffi::OsString) -> Self {
        let text = word.to_string_lossy();
        let lower = word.to_string_lossy().to_ascii_lowercase();
        match lower.rsplit_once("@sha256:") {
            Some((path, pin)) => Self { path: text[..path.len()].into(), sha256: Some(pin.into()) },
            None => Self { path: word.into(), sha256: None },
        }
    }
}

impl PluginFile {
    pub fn load(&self, options: &LoadOptions) -> Result<Plugin, Error> {
        plugin(&self.path, &LoadOptions { sha256: self.sha256.clone(), ..options.clone() })
    }
}

pub fn plugin(path: &Path, options: &LoadOptions) -> Result<Plugin, Error> {
    let name = path.file_name().unwrap_or_default();
    let compiling = format!("Compiling {name:?}, which only its first load does");
    let task = if python::is_source(path) { PREPARING_PYTHON } else { &compiling };
    with_spinner(task, || tensorcell::load_plugin(path, &with_compiler(options)))
}

pub fn with_compiler(options: &LoadOptions) -> LoadOptions {
    LoadOptions { compiler: COMPILER.get().cloned().flatten(), ..options.clone() }
}

/// Does `work` while another thread loads the standard passes, which takes about as long as reading a model.
pub fn beside_standard_plugin<R>(work: impl FnOnce() -> R) -> R {
    thread::scope(|scope| {
        // After a failure here, their first use loads them and reports any error.
        let _ = thread::Builder::new().spawn_scoped(scope, || drop(tensorcell::standard_plugin()));
        work()
    })
}

/// Shows `task` and the seconds so far, if `work` takes long and standard error is a terminal.
pub fn with_spinner<R>(task: &str, work: impl FnOnce() -> R) -> R {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            let spinner = ProgressBar::new_spinner();
            let mut wait = PROGRESS_DELAY;
            while done.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                spinner.set_message(format!("{task}: {} s", spinner.elapsed().as_secs()));
                spinner.tick();
                wait = REFRESH_INTERVAL;
            }
            spinner.finish_and_clear();
        });
        work()
    })
}
