//! Why a session cannot be made, or a run fails.

use tensorcell_base::{Message, Setting, message};

/// A failure to make a session or to run it. After a failed run the session still works.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error("{}", self.message())]
    Unsupported(Vec<Message>),
    #[error("{node}: {source}")]
    Node { node: String, source: tensorcell_ops::Error },
    #[error("missing input{} {}", if .0.len() > 1 { "s" } else { "" }, .0.join(", "))]
    MissingInputs(Vec<String>),
    #[error("the model has no input {name:?}; its inputs are {known:?}")]
    UnknownInput { name: String, known: Vec<String> },
    #[error("input {0:?} is given twice")]
    RepeatedInput(String),
    #[error("input {name:?} must be {expected}, but is {found}{}", conversion(expected, found))]
    InputType { name: String, expected: String, found: String },
    #[error("output {name:?} is {found}, not a tensor; `Session::run_values` returns values of every kind")]
    OutputKind { name: String, found: String },
    #[error("the run needs {needed} bytes of memory, but may have {limit}")]
    MemoryLimit { needed: usize, limit: usize },
    #[error(transparent)]
    Data(#[from] tensorcell_ops::Error),
    #[error("the run was stopped")]
    Stopped,
}

impl From<tensorcell_base::cancel::Cancelled> for Error {
    fn from(_: tensorcell_base::cancel::Cancelled) -> Self {
        Self::Stopped
    }
}

/// The remedy if two tensor types, as text, have different elements.
fn conversion(expected: &str, found: &str) -> String {
    fn element(ty: &str) -> Option<&str> {
        Some(ty.split_once('[')?.0).filter(|name| !name.contains('(') && *name != "undefined")
    }
    match (element(expected), element(found)) {
        (Some(wanted), Some(given)) if wanted != given => format!("; convert it to {wanted} first"),
        _ => String::new(),
    }
}

impl Error {
    /// How [`Unsupported`](Self::Unsupported) lists an operator of an unknown domain, given its escaped name.
    pub fn custom_operator(name: String) -> Message {
        message![name, " (", Setting::CustomOperator, ")"]
    }

    /// The same text as it displays, with the settings that it names left to the front end.
    pub fn message(&self) -> Message {
        let Self::Unsupported(operators) = self else { return self.to_string().into() };
        let mut list = message!["the model needs operators that are not supported: "];
        for (index, operator) in operators.iter().enumerate() {
            list = message![list, if index > 0 { ", " } else { "" }, operator.clone()];
        }
        list
    }

    /// Closes the channels of a failed run, so that other threads do not wait on them forever. A cancelled run leaves
    /// them open, for whoever cancelled it to decide.
    pub(crate) fn fail_channels<'a>(&self, values: impl IntoIterator<Item = &'a tensorcell_ops::Value>) {
        values.into_iter().filter(|_| *self != Self::Stopped).for_each(|value| value.fail_channels(self));
    }
}
