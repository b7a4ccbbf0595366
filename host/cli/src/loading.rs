//! Loading a plugin, with a sign of life while it is compiled.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::ProgressBar;
use tensorcell::{Error, LoadOptions, Plugin};

/// Only a load that has to compile takes longer than this.
const PATIENCE: Duration = Duration::from_millis(500);

pub fn plugin(path: &Path, options: &LoadOptions) -> Result<Plugin, Error> {
    if !std::io::stderr().is_terminal() {
        return tensorcell::load_plugin(path, options);
    }
    thread::scope(|scope| {
        let (_loading, loaded) = mpsc::channel::<()>();
        scope.spawn(move || {
            let (spinner, name) = (ProgressBar::new_spinner(), path.file_name().unwrap_or_default());
            while loaded.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                let seconds = spinner.elapsed().as_secs();
                spinner.set_message(format!("Compiling {name:?}, which only its first load does: {seconds} s"));
                spinner.tick();
            }
            spinner.finish_and_clear();
        });
        tensorcell::load_plugin(path, options)
    })
}
