//! Options that a plugin declares, and the values that a user gives them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One option in a manifest.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct OptionInfo {
    /// The key that users write.
    pub name: String,
    /// What its values are.
    #[serde(rename = "type")]
    pub ty: OptionType,
    /// The value when none is given. An option without one is required.
    #[serde(default)]
    pub default: Option<OptionValue>,
    /// One line for users.
    #[serde(default)]
    pub help: String,
}

/// The type of an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OptionType {
    /// True or false.
    Bool,
    /// A 64-bit integer.
    Int,
    /// A 64-bit float.
    Float,
    /// Text.
    String,
}

/// The value of an option.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum OptionValue {
    /// True or false.
    Bool(bool),
    /// A 64-bit integer.
    Int(i64),
    /// A 64-bit float.
    Float(f64),
    /// Text.
    String(String),
}

/// A value for every option that a plugin declares for one task.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options(Vec<(String, OptionValue)>);

/// Why the options that a user gave do not fit those declared.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum OptionError {
    /// No such option is declared.
    #[error("unknown option `{name}`; {}", if known.is_empty() { "it takes none".into() } else { format!("known options: {}", known.join(", ")) })]
    Unknown {
        /// The name that was given.
        name: String,
        /// The declared names.
        known: Vec<String>,
    },
    /// The text is no value of the option's type.
    #[error("option `{name}` has type {ty}, which `{text}` is not")]
    Malformed {
        /// The option.
        name: String,
        /// Its type.
        ty: OptionType,
        /// What was given.
        text: String,
    },
    /// The option named here has no default and was not given.
    #[error("option `{0}` is required; add {0}=VALUE")]
    Missing(String),
    /// The option named here was given more than once.
    #[error("option `{0}` is given twice")]
    Repeated(String),
}

impl Options {
    /// Reads `given`, pairs of a name and a text, against `declared`, and fills in the defaults. In a name, `_` and
    /// `-` stand for each other, since Python's keywords cannot hold the latter.
    pub fn parse(declared: &[OptionInfo], given: &[(String, String)]) -> Result<Self, OptionError> {
        let meant = |name: &str| {
            let names = || declared.iter().map(|option| &option.name);
            names().find(|it| *it == name).or_else(|| names().find(|it| it.replace('_', "-") == name.replace('_', "-")))
        };
        if let Some((name, _)) = given.iter().find(|(name, _)| meant(name).is_none()) {
            let known = declared.iter().map(|option| option.name.clone()).collect();
            return Err(OptionError::Unknown { name: crate::escape(name), known });
        }
        let value_of = |option: &OptionInfo| {
            let name = || option.name.clone();
            let mut texts = given.iter().filter(|(name, _)| meant(name) == Some(&option.name)).map(|(_, text)| text);
            let value = match (texts.next(), texts.next()) {
                (None, _) => option.default.clone().ok_or_else(|| OptionError::Missing(name()))?,
                (Some(text), None) => option.ty.parse(text).ok_or_else(|| OptionError::Malformed {
                    name: name(),
                    ty: option.ty,
                    text: crate::escape(text),
                })?,
                _ => return Err(OptionError::Repeated(name())),
            };
            Ok((name(), value))
        };
        declared.iter().map(value_of).collect::<Result<_, _>>().map(Self)
    }

    /// The value of the option with this name.
    pub fn get(&self, name: &str) -> Option<&OptionValue> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }
}

impl OptionType {
    fn parse(self, text: &str) -> Option<OptionValue> {
        match self {
            Self::Bool => match text.trim().to_ascii_lowercase().as_str() {
                "true" | "yes" | "on" | "1" => Some(OptionValue::Bool(true)),
                "false" | "no" | "off" | "0" => Some(OptionValue::Bool(false)),
                _ => None,
            },
            Self::Int => {
                // Such as 1e3, as long as a float holds it exactly.
                let whole = || text.trim().parse::<f64>().ok().filter(|it| it.fract() == 0.0 && it.abs() < 9e15);
                text.trim().parse().ok().or_else(|| Some(whole()? as i64)).map(OptionValue::Int)
            }
            Self::Float => text.trim().parse().ok().map(OptionValue::Float),
            Self::String => Some(OptionValue::String(text.to_owned())),
        }
    }

    /// `value` as one of this type. JSON writes a whole float as an integer.
    pub fn coerce(self, value: &OptionValue) -> Option<OptionValue> {
        match (self, value) {
            (Self::Float, &OptionValue::Int(whole)) => Some(OptionValue::Float(whole as f64)),
            (Self::Bool, OptionValue::Bool(_))
            | (Self::Int, OptionValue::Int(_))
            | (Self::Float, OptionValue::Float(_))
            | (Self::String, OptionValue::String(_)) => Some(value.clone()),
            _ => None,
        }
    }
}

impl fmt::Display for OptionType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Float => "float",
            Self::String => "string",
        })
    }
}

impl fmt::Display for OptionValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::String(value) => write!(f, "\"{}\"", crate::escape(value)),
        }
    }
}
