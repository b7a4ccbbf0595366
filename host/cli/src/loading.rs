//! Loading a plugin, with a spinner while it is compiled.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::ProgressBar;
use tensorcell::{Compiler, Error, LoadOptions, Plugin};

/// Only a load that has to compile takes longer than this.
const PROGRESS_DELAY: Duration = Duration::from_millis(500);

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
    let options = &LoadOptions { compiler: COMPILER.get().cloned().flatten(), ..options.clone() };
    if !std::io::stderr().is_terminal() {
        return tensorcell::load_plugin(path, options);
    }
    thread::scope(|scope| {
        let (_loading, loaded) = mpsc::channel::<()>();
        scope.spawn(move || {
            let spinner = ProgressBar::new_spinner();
            let name = path.file_name().unwrap_or_default();
            while loaded.recv_timeout(PROGRESS_DELAY) == Err(RecvTimeoutError::Timeout) {
                let seconds = spinner.elapsed().as_secs();
                spinner.set_message(format!("Compiling {name:?}, which only its first load does: {seconds} s"));
                spinner.tick();
            }
            spinner.finish_and_clear();
        });
        tensorcell::load_plugin(path, options)
    })
}
