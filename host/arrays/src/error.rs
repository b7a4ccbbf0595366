//! Why a function on arrays has no result.

use tensorcell_ir::DType;
use tensorcell_sandbox::ErrorKind;

use crate::wit::FailureKind;

/// The result of a function on arrays.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a function on arrays has no result.
#[derive(Debug)]
pub enum Error {
    /// Its arguments are wrong, which a plugin may catch.
    Invalid(FailureKind, String),
    /// The plugin reached a limit, or misused the interface.
    Stop(ErrorKind),
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self::Stop(kind)
    }
}

impl From<tensorcell_ops::Error> for Error {
    fn from(error: tensorcell_ops::Error) -> Self {
        invalid!(Value, "{error}")
    }
}

/// For a call that cannot return a failure, and so is refused.
impl From<Error> for ErrorKind {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(_, message) => Self::misuse(message),
            Error::Stop(kind) => kind,
        }
    }
}

/// A shape as Python writes it.
pub(crate) fn tuple(shape: &[usize]) -> String {
    let sizes = Vec::from_iter(shape.iter().map(usize::to_string));
    format!("({}{})", sizes.join(", "), if shape.len() == 1 { "," } else { "" })
}

pub(crate) fn unsupported(dtype: DType) -> Error {
    invalid!(ElementType, "it does not take elements of type {dtype}")
}

/// An [`Error::Invalid`] of a [`FailureKind`].
macro_rules! invalid {
    ($kind:ident, $($message:tt)*) => { $crate::Error::Invalid($crate::wit::FailureKind::$kind, format!($($message)*)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($error:tt)*) => {
        if !$holds {
            return Err($crate::error::invalid!($($error)*));
        }
    };
}

pub(crate) use {ensure, invalid};
