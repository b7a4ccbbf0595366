//! Why a graph or a sampler cannot be made, or a batch cannot be drawn.

use tensorcell_sandbox::OptionError;

/// A failure that leaves the graph and the sampler as usable as before.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The arrays or settings that the caller gave are wrong, in the way described.
    #[error("{0}")]
    Invalid(String),
    /// One argument is wrong. The message is kept in parts, so that a front end can put in its own name for it.
    #[error("{before}{argument}{after}")]
    Argument {
        /// The text before the name. It ends in no article, which might not suit another name.
        before: String,
        /// The name of a setting or of a part of a request, such as `fanout` or `seed_time`.
        argument: &'static str,
        /// The text after the name.
        after: String,
    },
    /// A name does not stand for anything.
    #[error("unknown {kind} {name:?}; {}", if known.is_empty() { "there are none".into() } else { format!("known: {}", known.join(", ")) })]
    Unknown {
        /// What was asked for, such as `edge column`.
        kind: &'static str,
        /// The name that was given.
        name: String,
        /// The names that there are, escaped.
        known: Vec<String>,
    },
    /// The options do not fit those that the sampler declares.
    #[error("sampler {sampler}: {source}")]
    Options {
        /// The sampler's name.
        sampler: String,
        /// What is wrong.
        source: OptionError,
    },
    /// The plugin failed, or the host refused its answer.
    #[error(transparent)]
    Plugin(#[from] tensorcell_sandbox::Error),
    /// The system refused this many bytes.
    #[error("cannot allocate {0} bytes of memory")]
    OutOfMemory(usize),
    /// The file that the graph is mapped from has changed.
    #[error(transparent)]
    Overwritten(#[from] tensorcell_ir::Overwritten),
    /// A part of the graph's file failed its check when it was first read.
    #[error("{}: the graph file is damaged: {how}", path.display())]
    Damaged {
        /// The file.
        path: std::path::PathBuf,
        /// What is wrong.
        how: &'static str,
    },
    /// The caller cancelled.
    #[error("cancelled")]
    Cancelled,
}

/// The result of this crate's functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn argument(before: impl Into<String>, argument: &'static str, after: impl Into<String>) -> Self {
        Self::Argument { before: before.into(), argument, after: after.into() }
    }

    /// Blames an argument for an [`Invalid`](Self::Invalid) error that checking it gave.
    pub(crate) fn in_argument(self, argument: &'static str) -> Self {
        match self {
            Self::Invalid(cause) => Self::argument("`", argument, format!("`: {cause}")),
            other => other,
        }
    }

    pub(crate) fn unknown<'a>(kind: &'static str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        // The types of a plain graph have no names.
        let named = known.into_iter().filter(|name| name.contains(|letter| letter != ':'));
        Self::Unknown { kind, name: name.into(), known: named.map(tensorcell_sandbox::escape).collect() }
    }
}

impl From<tensorcell_ir::Error> for Error {
    fn from(error: tensorcell_ir::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// Returns [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err($crate::Error::Invalid(format!($($message)*)).into());
        }
    };
}

pub(crate) use ensure;

/// Long loops call this with their counter, which looks at the flag now and then.
#[inline]
pub(crate) fn poll(cancel: &tensorcell_sandbox::Cancel, step: usize) -> Result<()> {
    if step.is_multiple_of(1 << 12) && cancel.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
}
