//! What can go wrong with a project.

use std::io;
use std::path::{Path, PathBuf};

/// The result of anything that can fail here.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// A failure that prints as one line. Escape it for a terminal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum Error {
    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("{} exists already, so nothing was written; choose another folder", .0.display())]
    Exists(PathBuf),
    #[error("{} has no tensorcell.toml and no plugin.py; name a project's folder, or make one with `tensorcell new`", .0.display())]
    NoProject(PathBuf),
    #[error("{}: {problem}", path.display())]
    Settings { path: PathBuf, problem: String },
    #[error("the build needs {tool}, which was not found; install it with: {install}")]
    MissingTool { tool: &'static str, install: &'static str },
    /// A tool failed, or what it made is no plugin.
    #[error("{0}")]
    Build(String),
    #[error(transparent)]
    Host(#[from] tensorcell::Error),
}

impl Error {
    /// A stable lower-case name for the broad class of this error.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::File { .. } | Self::Exists(_) | Self::NoProject(_) | Self::Settings { .. } => "file",
            Self::MissingTool { .. } => "toolchain",
            Self::Build(_) => "build",
            Self::Host(error) if error.plugin_error().is_some_and(lacks_interpreter) => "toolchain",
            Self::Host(error) => error.kind().name(),
        }
    }
}

fn lacks_interpreter(error: &tensorcell::PluginError) -> bool {
    matches!(error.kind, tensorcell::PluginErrorKind::NoInterpreter(_))
}

/// Names the file that an operation failed on.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::File { path: path.into(), source })
    }
}
