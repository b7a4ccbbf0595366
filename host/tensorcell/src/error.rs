//! The one error of the public API.

use std::io;

use tensorcell_base::{Message, Setting, message};
use tensorcell_ir::Type;

use crate::{FileError, FileProblem, RunError};
#[cfg(feature = "sandbox")]
use crate::{PassError, PluginError};

/// The result of anything that can fail here.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure that prints as one line. Names from a model's file may be in it, so escape it for a terminal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file cannot be read or written, or is not what it should be.
    #[error("{}", self.message().worded(rust_name))]
    File(FileError),
    /// A graph or a tensor is malformed.
    #[error(transparent)]
    Ir(#[from] tensorcell_ir::Error),
    /// A memory allocation failed.
    #[error(transparent)]
    OutOfMemory(#[from] crate::OutOfMemory),
    /// A shape was given for an input that the model lacks.
    #[error("the model has no input {name:?}; its inputs are {known:?}")]
    UnknownInput {
        /// The name that was given.
        name: String,
        /// The model's inputs.
        known: Vec<String>,
    },
    /// A shape was given that the input cannot have.
    #[error("input {name:?} is {declared}, so its shape cannot be {shape:?}; only dynamic dimensions can be fixed")]
    Shape {
        /// The input.
        name: String,
        /// Its type.
        declared: Box<Type>,
        /// The shape that was given.
        shape: Vec<usize>,
    },
    /// A fixed size of an input cannot be changed, or made dynamic.
    #[error("{request}: {reason}")]
    ShapeChange {
        /// The inputs, with their types and the shapes that were given.
        request: String,
        /// What stands in the way, with the node at which it does.
        reason: String,
    },
    /// A plugin cannot be loaded, passes cannot be chosen as asked, or one of them failed.
    #[cfg(feature = "sandbox")]
    #[error("{}", self.message().worded(rust_name))]
    Pass(PassError),
    /// A pipeline file is malformed, or names a plugin or a pass that cannot be used.
    #[cfg(feature = "sandbox")]
    #[error("{0}")]
    Pipeline(Box<crate::PipelineError>),
    /// A session cannot be made, or a run failed.
    #[error("{}", self.message().worded(rust_name))]
    Run(RunError),
    /// A graph or a sampler cannot be made, or a batch cannot be drawn.
    #[cfg(feature = "sampling")]
    #[error("{}", self.message().worded(rust_name))]
    Sampling(crate::sampling::Error),
}

/// The category of an error, for front ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file is missing, damaged or cannot be written.
    File,
    /// The model breaks an operator's rules, or fails on these inputs.
    Model,
    /// An input is missing, unknown, or of the wrong type or shape.
    Input,
    /// The model is valid, but needs a kernel that we lack.
    Unsupported,
    /// A pass or an option is unknown or ambiguous.
    Selection,
    /// A plugin cannot be loaded, failed, or broke a rule or a limit.
    Plugin,
    /// A memory allocation failed.
    Memory,
}

impl ErrorKind {
    /// A stable lower-case name.
    pub fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Model => "model",
            Self::Input => "input",
            Self::Unsupported => "unsupported",
            Self::Selection => "selection",
            Self::Plugin => "plugin",
            Self::Memory => "memory",
        }
    }
}

impl Error {
    /// The same text as it displays, but with the [settings](Message::settings) that are its remedy as data. A front
    /// end gives them [its own names](Message::worded).
    pub fn message(&self) -> Message {
        match self {
            Self::File(error) => error.message(),
            #[cfg(feature = "sandbox")]
            Self::Pass(error) => error.message(),
            #[cfg(feature = "sandbox")]
            Self::Run(RunError::Node { node, .. }) if let Some(error) = self.pass_error() => {
                message![format!("{node}: "), error.message()]
            }
            Self::Run(error) => error.message(),
            #[cfg(feature = "sampling")]
            Self::Sampling(crate::sampling::Error::Plugin(error)) => error.message(),
            #[cfg(feature = "sampling")]
            Self::Sampling(error) => message![error.to_string()],
            other => message![other.to_string()],
        }
    }

    /// The broad class of this error.
    pub fn kind(&self) -> ErrorKind {
        use RunError::*;
        match self {
            Self::OutOfMemory(_) | Self::File(FileError { problem: FileProblem::OutOfMemory(_), .. }) => {
                ErrorKind::Memory
            }
            Self::File(FileError { problem: FileProblem::Io(error), .. })
                if error.kind() == io::ErrorKind::OutOfMemory =>
            {
                ErrorKind::Memory
            }
            Self::File(_) => ErrorKind::File,
            #[cfg(feature = "sandbox")]
            Self::Pipeline(error) => error.kind,
            Self::UnknownInput { .. }
            | Self::Shape { .. }
            | Self::ShapeChange { .. }
            | Self::Run(MissingInputs(_) | UnknownInput { .. } | RepeatedInput(_) | InputType { .. }) => {
                ErrorKind::Input
            }
            Self::Run(Unsupported(_) | Node { source: tensorcell_ops::Error::Unsupported(_), .. }) => {
                ErrorKind::Unsupported
            }
            #[cfg(feature = "sandbox")]
            Self::Run(_) if self.pass_error().is_some() => ErrorKind::Plugin,
            Self::Run(Node { source: tensorcell_ops::Error::Foreign(_), .. }) => ErrorKind::Input,
            Self::Ir(_) | Self::Run(_) => ErrorKind::Model,
            #[cfg(feature = "sandbox")]
            Self::Pass(
                PassError::Plugin { .. }
                | PassError::ResultsDiffer { .. }
                | PassError::FallbackDiffers { .. }
                | PassError::Unchecked { .. }
                | PassError::OperatorTaken { .. },
            ) => ErrorKind::Plugin,
            #[cfg(feature = "sandbox")]
            Self::Pass(PassError::CheckInputs(_) | PassError::CannotResize(_)) => ErrorKind::Input,
            #[cfg(feature = "sandbox")]
            Self::Pass(
                PassError::OutdatedFallback { .. } | PassError::CannotLower(_) | PassError::CannotConvert(_),
            ) => ErrorKind::Unsupported,
            #[cfg(feature = "sandbox")]
            Self::Pass(PassError::Malformed(_)) => ErrorKind::Model,
            #[cfg(feature = "sandbox")]
            Self::Pass(_) => ErrorKind::Selection,
            #[cfg(feature = "sampling")]
            Self::Sampling(error) => match error {
                crate::sampling::Error::Plugin(_) => ErrorKind::Plugin,
                crate::sampling::Error::Unknown { .. } | crate::sampling::Error::Options { .. } => ErrorKind::Selection,
                crate::sampling::Error::Overwritten(_) | crate::sampling::Error::Damaged { .. } => ErrorKind::File,
                crate::sampling::Error::OutOfMemory(_) => ErrorKind::Memory,
                _ => ErrorKind::Input,
            },
        }
    }

    /// What a plugin had logged before it failed.
    pub fn log(&self) -> &[String] {
        #[cfg(feature = "sandbox")]
        if let Some(PassError::Plugin { log, .. }) = self.pass_error() {
            return log;
        }
        &[]
    }

    /// The call stack of a plugin that was stopped, innermost first.
    #[cfg(feature = "sandbox")]
    pub fn backtrace(&self) -> &[String] {
        self.plugin_error().map_or(&[], |error| &error.backtrace)
    }

    /// How a plugin's pass, partitioner, sampler or operator failed, if one did.
    #[cfg(feature = "sandbox")]
    pub fn plugin_error(&self) -> Option<&PluginError> {
        #[cfg(feature = "sampling")]
        if let Self::Sampling(crate::sampling::Error::Plugin(error)) = self {
            return Some(error);
        }
        if let PassError::Plugin { error, .. } = self.pass_error()? { Some(error) } else { None }
    }

    #[cfg(feature = "sandbox")]
    fn pass_error(&self) -> Option<&PassError> {
        match self {
            Self::Pass(error) => Some(error),
            Self::Run(RunError::Node { source: tensorcell_ops::Error::Foreign(cause), .. }) => cause.0.downcast_ref(),
            _ => None,
        }
    }
}

fn rust_name(setting: Setting) -> &'static str {
    match setting {
        Setting::Fuel => "Limits::fuel",
        Setting::Memory => "Limits::memory",
        Setting::Timeout => "Limits::timeout",
        Setting::ReadGrant => "Grants::read",
        Setting::WriteGrant => "Grants::write",
        Setting::CustomOperator => "if a plugin offers it, use Passes::plugins",
        Setting::Plugins if cfg!(feature = "sandbox") => "Passes::plugins",
        Setting::Plugins => "Passes::plugins, which needs the feature `sandbox`",
        Setting::PluginFile => "load_plugin",
        Setting::CheckInputs => "Passes::check_inputs",
        Setting::AllowUnchecked => "Passes::allow_unchecked",
        Setting::Params => "Model::load_mxnet",
        Setting::TextIds => "NodeIds::Text",
        Setting::LabelIds => "NodeIds::Labels",
        Setting::Header(true) => "header: Some(true)",
        Setting::Header(false) => "header: Some(false)",
        Setting::Endpoints => "GraphOptions::ends",
        Setting::Bless => "bless",
    }
}

// `#[from]` would also make the inner error the source, and its text would then be printed twice.
impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Self::File(error)
    }
}

impl From<RunError> for Error {
    fn from(error: RunError) -> Self {
        Self::Run(error)
    }
}

#[cfg(feature = "sandbox")]
impl From<PassError> for Error {
    fn from(error: PassError) -> Self {
        Self::Pass(error)
    }
}

#[cfg(feature = "sampling")]
impl From<crate::sampling::Error> for Error {
    fn from(error: crate::sampling::Error) -> Self {
        Self::Sampling(error)
    }
}

impl From<tensorcell_ir::Overwritten> for Error {
    fn from(error: tensorcell_ir::Overwritten) -> Self {
        Self::File(error.into())
    }
}

impl From<crate::ValueError> for Error {
    fn from(error: crate::ValueError) -> Self {
        Self::Run(error.into())
    }
}

#[cfg(feature = "sandbox")]
impl From<PluginError> for Error {
    fn from(error: PluginError) -> Self {
        Self::Pass(error.into())
    }
}

#[test]
fn a_remedy_is_data_and_prints_with_its_rust_name() {
    let error = crate::Model::from_bytes(b"\0asm".to_vec()).unwrap_err();
    assert_eq!(Vec::from_iter(error.message().settings()), [Setting::PluginFile]);
    assert!(error.to_string().ends_with("a plugin is for load_plugin"), "{error}");
}
