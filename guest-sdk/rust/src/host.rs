//! The log, options and files.

use crate::json::quote;
use crate::{Result, wit};

/// Adds a line to the report, formatted as by [`format!`].
#[macro_export]
macro_rules! log {
    ($($arguments:tt)*) => { $crate::log(&::std::format!($($arguments)*)) };
}

/// Adds a line to the report.
pub fn log(text: &str) {
    wit::log::write(text);
}

/// The value of an option that the running pass or sampler declares with this type.
pub fn option<T: OptionValue>(name: &str) -> T {
    T::get(name)
}

/// Reads a file from the folder that the user granted with `--allow-read`.
pub fn read_file(path: &str) -> Result<Vec<u8>> {
    Ok(wit::files::read(path)?)
}

/// Writes a file in the folder that the user granted with `--allow-write`.
pub fn write_file(path: &str, data: &[u8]) -> Result {
    Ok(wit::files::write(path, data)?)
}

/// The type of an option: `bool`, `i64`, `f64` or `String`.
pub trait OptionValue: 'static {
    #[doc(hidden)]
    const TYPE: &'static str;
    #[doc(hidden)]
    fn get(name: &str) -> Self;
    #[doc(hidden)]
    fn json(&self) -> String;
}

macro_rules! option_values {
    ($($type:ty, $name:literal, $get:path, $json:expr;)*) => {$(
        impl OptionValue for $type {
            const TYPE: &'static str = $name;

            fn get(name: &str) -> Self {
                $get(name)
            }

            fn json(&self) -> String {
                $json(self)
            }
        }
    )*};
}

option_values! {
    bool, "bool", wit::options::get_bool, ToString::to_string;
    i64, "int", wit::options::get_int, ToString::to_string;
    f64, "float", wit::options::get_float, ToString::to_string;
    String, "string", wit::options::get_string, quote;
}

/// An option in a manifest. Every call declares the plugin anew, so the JSON waits until the host asks for it.
pub(crate) struct Declaration {
    name: String,
    help: String,
    ty: &'static str,
    default: Box<dyn Fn() -> String>,
}

impl Declaration {
    pub fn new<T: OptionValue>(name: &str, default: Option<T>, help: &str) -> Self {
        let default = Box::new(move || default.as_ref().map_or_else(|| "null".into(), T::json));
        Self { name: name.into(), help: help.into(), ty: T::TYPE, default }
    }

    pub fn json(&self) -> String {
        let name = quote(&self.name);
        let ty = self.ty;
        let default = (self.default)();
        let help = quote(&self.help);
        format!(r#"{{"name":{name},"type":"{ty}","default":{default},"help":{help}}}"#)
    }
}
