//! Messages that name a setting as their remedy, and leave its name to the front end.
//!
//! One setting is a flag of the command, a keyword argument in Python and a field in Rust. So a [`Message`] holds
//! it as a [`Setting`], between pieces of text.

use std::fmt;

/// A setting that the user can change to get past an error. It displays in words that suit any front end.
///
/// Every front end matches on all variants, so a new one does not compile until each has named it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    /// A plugin's limit on fuel.
    Fuel,
    /// A plugin's limit on memory.
    Memory,
    /// A plugin's limit on time.
    Timeout,
    /// The folder that a plugin may read.
    ReadGrant,
    /// The folder that a plugin may write.
    WriteGrant,
    /// How to supply an operator that is not built in. Its name is a whole clause.
    CustomOperator,
    /// Where plugins are given for their operators.
    Plugins,
    /// Where the path of a plugin's file is expected.
    PluginFile,
    /// The inputs that the numeric check runs on.
    CheckInputs,
    /// Keeping a change that cannot be checked.
    AllowUnchecked,
    /// The file with a model's parameters.
    Params,
    /// Reading the ids in a table as text.
    TextIds,
    /// Reading the ids in a table as labels.
    LabelIds,
    /// Whether the first row of a table is a header.
    Header(bool),
    /// The source and target columns of a table.
    Endpoints,
    /// Accepting a test case's new result.
    Bless,
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fuel => "the limit on fuel",
            Self::Memory => "the limit on memory",
            Self::Timeout => "the timeout",
            Self::ReadGrant => "a grant to read",
            Self::WriteGrant => "a grant to write",
            Self::CustomOperator => "it is not built in",
            Self::Plugins => "the setting `plugins`",
            Self::PluginFile => "loading as a plugin",
            Self::CheckInputs => "the check's inputs",
            Self::AllowUnchecked => "the setting that allows unchecked changes",
            Self::Params => "the setting `params`",
            Self::TextIds => "text ids",
            Self::LabelIds => "label ids",
            Self::Header(true) => "header=true",
            Self::Header(false) => "header=false",
            Self::Endpoints => "the setting `ends`",
            Self::Bless => "the setting `bless`",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Text(String),
    Setting(Setting),
}

/// Text with settings in it, made with [`message!`](crate::message!).
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Message(Vec<Part>);

/// Joins text, [`Setting`]s and other messages into a [`Message`].
#[macro_export]
macro_rules! message {
    ($($part:expr),* $(,)?) => {
        $crate::Message::default()$(.then($part))*
    };
}

impl Message {
    /// Appends text, a setting or another message.
    pub fn then(mut self, next: impl Into<Self>) -> Self {
        self.0.extend(next.into().0);
        self
    }

    /// The settings that it names.
    pub fn settings(&self) -> impl Iterator<Item = Setting> + '_ {
        self.0.iter().filter_map(|part| if let Part::Setting(setting) = part { Some(*setting) } else { None })
    }

    /// The text, with a front end's `name` for each setting.
    pub fn worded<N: fmt::Display>(&self, name: impl Fn(Setting) -> N) -> String {
        let word = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Setting(setting) => name(*setting).to_string(),
        };
        self.0.iter().map(word).collect()
    }

    /// The same with `change` applied to each piece of text, such as to escape it.
    pub fn map_text(mut self, change: impl Fn(&str) -> String) -> Self {
        for part in &mut self.0 {
            if let Part::Text(text) = part {
                *text = change(text);
            }
        }
        self
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.worded(|setting| setting))
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self(vec![Part::Text(text)])
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<fmt::Arguments<'_>> for Message {
    fn from(text: fmt::Arguments<'_>) -> Self {
        text.to_string().into()
    }
}

impl From<Setting> for Message {
    fn from(setting: Setting) -> Self {
        Self(vec![Part::Setting(setting)])
    }
}

#[test]
fn only_settings_are_worded_and_never_text_that_looks_like_one() {
    let message = message!["it says the timeout; ", message!["raise ", Setting::Timeout]];
    assert_eq!(message.worded(|_| "it"), "it says the timeout; raise it");
    assert_eq!(Vec::from_iter(message.settings()), [Setting::Timeout]);
    assert_eq!(message.map_text(str::to_uppercase).to_string(), "IT SAYS THE TIMEOUT; RAISE the timeout");
}
