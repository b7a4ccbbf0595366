//! What can be wrong with a file.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use tensorcell_base::{Message, message};
use tensorcell_ir::Overwritten;
use tensorcell_ir::memory::{self, OutOfMemory};
use tensorcell_ir::text::ParseError;

/// A file that cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.message())]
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
    /// An I/O error.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A model in the text form does not parse.
    #[error(transparent)]
    Text(#[from] ParseError),
    /// The contents are damaged, of another kind, or more than the format can hold.
    #[error("{0}")]
    Invalid(Message),
    /// A mapped file has changed since it was opened.
    #[error(transparent)]
    Overwritten(#[from] Overwritten),
    /// Memory for the contents could not be allocated.
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
    /// The caller stopped the reading.
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// The same text as it displays, with the settings that it names left to the front end.
    pub fn message(&self) -> Message {
        match &self.path {
            // That problem names its file itself.
            Some(path) if !matches!(self.problem, Problem::Overwritten(_)) => {
                message![format!("{}: ", path.display()), self.problem.message()]
            }
            _ => self.problem.message(),
        }
    }
}

impl Problem {
    fn message(&self) -> Message {
        if let Self::Invalid(message) = self { message.clone() } else { self.to_string().into() }
    }

    pub(crate) fn invalid(message: impl Into<Message>) -> Self {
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
            other => Self::Invalid(message![format!("{part}: "), other.message()]),
        }
    }
}

impl From<tensorcell_ir::Error> for Problem {
    fn from(error: tensorcell_ir::Error) -> Self {
        Self::invalid(error.to_string())
    }
}

impl From<prost::DecodeError> for Problem {
    fn from(error: prost::DecodeError) -> Self {
        // On the recursion limit, prost's message would list every enclosing field.
        match error.to_string() {
            cause if cause.ends_with("recursion limit reached") => Self::too_nested(),
            cause => Self::invalid(format!("the model is damaged ({cause})")),
        }
    }
}

impl From<Overwritten> for Error {
    fn from(error: Overwritten) -> Self {
        Self { path: Some(error.0.clone()), problem: error.into() }
    }
}

/// Runs `work`, and attaches `path` to its error.
pub(crate) fn at<T>(path: &Path, work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Error> {
    memory::catch(work).map_err(|problem| match problem {
        Problem::Overwritten(error) => error.into(),
        problem => Error { path: Some(path.into()), problem },
    })
}
