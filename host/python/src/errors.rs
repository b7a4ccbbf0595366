//! From the host's errors to `tensorcell.Error`.

use pyo3::prelude::*;
use tensorcell::{ErrorKind, RunError, ValueError, escape};

pyo3::import_exception!(tensorcell._errors, Cancelled);
pyo3::import_exception!(tensorcell._errors, Error);
pyo3::import_exception!(tensorcell._errors, PluginError);
pyo3::import_exception!(tensorcell._errors, UnsupportedError);

/// The host names its remedies by the command's flags.
const REMEDIES: [(&str, &str); 14] = [
    ("with --inputs", "with check={...}"),
    ("with --allow-unchecked", "with allow_unchecked=True"),
    ("use --plugin", "use plugins="),
    ("raise --fuel", "raise Limits.fuel"),
    ("raise --max-memory", "raise Limits.memory"),
    ("raise --timeout", "raise Limits.timeout"),
    ("use --allow-read", "use allow_read="),
    ("use --allow-write", "use allow_write="),
    ("a plugin goes after --plugin", "a plugin is for tensorcell.load_plugin"),
    ("set ids=text", "set ids='text'"),
    ("set ids=labels", "set ids='labels'"),
    ("set header=true", "set header=True"),
    ("set header=false", "set header=False"),
    ("or header=false", "or header=False"),
];

/// A `tensorcell.Error` with this message.
pub fn refusal(message: impl AsRef<str>) -> PyErr {
    Error::new_err(escape(message.as_ref()))
}

/// The exception for an error of the host.
pub fn raise(error: impl Into<tensorcell::Error>) -> PyErr {
    let error = error.into();
    match &error {
        tensorcell::Error::Run(RunError::Stopped) => Cancelled::new_err("the call was cancelled"),
        // What a reader's iterator raised reaches the caller as it is.
        tensorcell::Error::Run(
            RunError::Node { source: ValueError::Foreign(cause), .. } | RunError::Data(ValueError::Foreign(cause)),
        ) if let Some(raised) = cause.0.downcast_ref::<PyErr>() => Python::attach(|py| raised.clone_ref(py)),
        _ => raise_with_log(&error, error.log()),
    }
}

/// Like [`raise`], with what a plugin had logged.
pub fn raise_with_log(error: &tensorcell::Error, log: &[String]) -> PyErr {
    let message = REMEDIES.iter().fold(error.to_string(), |message, (flag, name)| message.replace(flag, name));
    match error.kind() {
        ErrorKind::Plugin => PluginError::new_err((escape(&message), log.to_vec(), error.backtrace().to_vec())),
        ErrorKind::Unsupported => UnsupportedError::new_err(escape(&message)),
        _ => refusal(message),
    }
}
