//! Why a type rule or a kernel refuses a node. The caller adds which node it was.

/// A refusal by a type rule or a kernel.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The node or its data break the operator's definition.
    #[error("{0}")]
    Invalid(String),
    /// The node breaks its operator's schema: no inputs could make it valid.
    #[error("{0}")]
    Schema(String),
    /// A rule or a kernel panicked, with this message.
    #[error("a bug in Tensorcell, please report it: {0}")]
    Panic(String),
    /// The node is valid, but we have no kernel for this form of it, described here.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// A buffer is too large for the machine, or for the caller's limit.
    #[error("a tensor of {0} is too large for the memory available")]
    TooLarge(String),
    /// A rule needs a rank that is not known yet. Inference then gives each output the element type of
    /// the first input and no shape; a rule for which that is wrong must not pass this on.
    #[error("the rank of an input is not known")]
    Unranked,
    /// A channel or a reader was not ready, and nothing was done. The call has waited a moment, or until that changed;
    /// the caller tries again unless it wants to stop.
    #[error("it is waiting for another thread")]
    Waiting,
    /// An operator that was registered from outside, or the source of a reader, has failed in terms of its own.
    #[error("{}", .0.0)]
    Foreign(Foreign),
}

/// An error of a type that this crate does not know. It equals only its own clones.
#[derive(Debug, Clone)]
pub struct Foreign(pub std::sync::Arc<dyn std::error::Error + Send + Sync>);

impl PartialEq for Foreign {
    fn eq(&self, other: &Self) -> bool {
        std::sync::Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Foreign {}

/// The result of a rule or a kernel.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Formats out of line, which keeps the hundreds of checks in rules and kernels small.
    #[cold]
    #[inline(never)]
    pub(crate) fn invalid(message: std::fmt::Arguments<'_>) -> Self {
        Self::Invalid(std::fmt::format(message))
    }
}

impl From<tensorcell_ir::Error> for Error {
    fn from(error: tensorcell_ir::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// An [`Error::Invalid`] from a format string.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::invalid(format_args!($($message)*)) };
}

/// Returns [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err($crate::framework::error::invalid!($($message)*));
        }
    };
}

pub(crate) use {ensure, invalid};
