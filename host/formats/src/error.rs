//! What can be wrong with a file.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use tensorcell_ir::Overwritten;
use tensorcell_ir::memory::{self, OutOfMemory};
use tensorcell_ir::text::ParseError;

/// A file that cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{}{problem}", path.as_ref().filter(|_| !matches!(problem, Problem::Overwritten(_))).map_or(String::new(), |path| format!("{}: ", path.display())))]
pub struct Error {
    /// `None` for bytes in memory.
    pub path: Option<PathBuf>,
    /// What is wrong.
    pub problem: Problem,
}

/// The cause of an [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A model in the text form does not parse.
    #[error(transparent)]
    Text(#[from] ParseError),
    /// The contents are damaged, of another kind, or more than the format can hold.
    #[error("{0}")]
    Invalid(String),
    /// A mapped file has changed since it was opened.
    #[error(transparent)]
    Overwritten(#[from] Overwritten),
    /// The system refused the memory for its contents.
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
    /// The caller stopped the reading.
    #[error("cancelled")]
    Cancelled,
}

impl Problem {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    pub(crate) fn too_nested() -> Self {
        Self::invalid("its types or messages are nested more than 100 deep")
    }

    /// Says in which part of the file the problem lies.
    pub(crate) fn within(self, part: impl fmt::Display) -> Self {
        match self {
            Self::Io(error) => Self::Io(io::Error::new(error.kind(), format!("{part}: {error}"))),
            Self::Overwritten(_) | Self::OutOfMemory(_) => self,
            other => Self::Invalid(format!("{part}: {other}")),
        }
    }
}

impl From<tensorcell_ir::Error> for Problem {
    fn from(error: tensorcell_ir::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<prost::DecodeError> for Problem {
    fn from(error: prost::DecodeError) -> Self {
        // Its message lists every field on the way down.
        match error.to_string() {
            cause if cause.ends_with("recursion limit reached") => Self::too_nested(),
            cause => Self::Invalid(format!("the model is damaged ({cause})")),
        }
    }
}

impl From<Overwritten> for Error {
    fn from(error: Overwritten) -> Self {
        Self { path: Some(error.0.clone()), problem: error.into() }
    }
}

/// Runs `work`, and blames `path` if it fails.
pub(crate) fn at<T>(path: &Path, work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Error> {
    memory::catch(work).map_err(|problem| match problem {
        Problem::Overwritten(error) => error.into(),
        problem => Error { path: Some(path.into()), problem },
    })
}
