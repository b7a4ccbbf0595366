//! From the host's errors to `tensorcell.Error`.

use pyo3::prelude::*;
use tensorcell::{ErrorKind, Message, RunError, Setting, ValueError, escape};

pyo3::import_exception!(tensorcell._errors, Cancelled);
pyo3::import_exception!(tensorcell._errors, Error);
pyo3::import_exception!(tensorcell._errors, PluginError);
pyo3::import_exception!(tensorcell._errors, UnsupportedError);

/// A message of the host, with Python's names for its settings.
pub fn worded(message: &Message) -> String {
    message.worded(|setting| match setting {
        Setting::Fuel => "Limits.fuel",
        Setting::Memory => "Limits.memory",
        Setting::Timeout => "Limits.timeout",
        Setting::ReadGrant => "allow_read=",
        Setting::WriteGrant => "allow_write=",
        Setting::CustomOperator => "if a plugin offers it, use plugins=",
        Setting::Plugins => "plugins=",
        Setting::PluginFile => "tensorcell.load_plugin",
        Setting::CheckInputs => "check={...}",
        Setting::AllowUnchecked => "allow_unchecked=True",
        Setting::Params => "params=",
        Setting::TextIds => "ids='text'",
        Setting::LabelIds => "ids='labels'",
        Setting::Header(true) => "header=True",
        Setting::Header(false) => "header=False",
        Setting::Endpoints => "ends=",
        Setting::Bless => "tensorcell test --bless",
    })
}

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
    let message = worded(&error.message());
    match error.kind() {
        ErrorKind::Plugin => PluginError::new_err((escape(&message), log.to_vec(), error.backtrace().to_vec())),
        ErrorKind::Unsupported => UnsupportedError::new_err(escape(&message)),
        _ => refusal(message),
    }
}
