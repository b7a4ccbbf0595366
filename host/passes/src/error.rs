//! Why passes cannot be scheduled or run.

use tensorcell_base::{Message, Setting, message};
use tensorcell_sandbox::OptionError;

/// A failure that prints as one line. The pass that failed has left no trace in the model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A plugin failed, broke a rule or spent its budget.
    #[error("{error}")]
    Plugin {
        /// What happened.
        error: Box<tensorcell_sandbox::Error>,
        /// What it had logged until then.
        log: Vec<String>,
    },
    /// The text given here does not select a pass.
    #[error("`{0}` is not of the form NAME[:KEY=VALUE,...]")]
    Syntax(String),
    /// No plugin offers a pass or pipeline of this name.
    #[error("unknown pass `{name}`{}; known passes and pipelines: {}", nearest(name, known), known.join(", "))]
    UnknownPass {
        /// The name that was given.
        name: String,
        /// The names that are offered.
        known: Vec<String>,
    },
    /// Several plugins offer a pass or pipeline of this name.
    #[error("more than one plugin offers `{name}`; write {}", choices.join(" or "))]
    AmbiguousPass {
        /// The name that was given.
        name: String,
        /// The names that tell them apart.
        choices: Vec<String>,
    },
    /// Two different plugins give themselves one name.
    #[error("plugins {first} and {second} are both named `{name}`; load only one of them")]
    DuplicatePlugin {
        /// The name in their manifests.
        name: String,
        /// The label of one.
        first: String,
        /// The label of the other.
        second: String,
    },
    /// A plugin offers an operator that has a definition already.
    #[error("plugin {plugin} offers the operator {operator}, but so does {owner}; one of them needs another domain")]
    OperatorTaken {
        /// Domain and name.
        operator: String,
        /// The plugin's label.
        plugin: String,
        /// Who else defines it.
        owner: String,
    },
    /// The options do not fit the pass.
    #[error("pass {pass}: {error}")]
    Options {
        /// The pass or pipeline.
        pass: String,
        /// What is wrong.
        error: OptionError,
    },
    /// The inputs that were given for the numeric check do not suit the model.
    #[error("inputs for the check: {0}")]
    CheckInputs(tensorcell_runtime::Error),
    /// A model in a foreign dialect has operators, or forms of them, that cannot be lowered. It names them all.
    #[error("{0}")]
    CannotLower(String),
    /// A model cannot be converted to an opset. It names the nodes that do not allow it.
    #[error("{0}")]
    CannotConvert(String),
    /// A fixed size cannot be made dynamic, for this reason.
    #[error("{0}")]
    CannotResize(String),
    /// A node breaks its operator's rules.
    #[error("{0}")]
    Malformed(String),
    /// A pass that did not declare so has changed what the model computes.
    #[error("plugin {plugin}, pass {pass}: changes results {}: {difference}", beyond(*tolerance))]
    ResultsDiffer {
        /// The plugin's label.
        plugin: String,
        /// The pass.
        pass: String,
        /// The tolerance that it declares.
        tolerance: Option<f64>,
        /// How the model differs.
        difference: String,
    },
    /// An operator's fallback does not compute what its kernel does.
    #[error("plugin {plugin}: with the fallback of {operator} in place of its kernel, {difference}")]
    FallbackDiffers {
        /// The plugin's label.
        plugin: String,
        /// Domain and name.
        operator: String,
        /// How the model differs.
        difference: String,
    },
    /// Passes have changed or added a call of a fallback, whose plugin is not there to build it again.
    #[error("{}", self.message())]
    OutdatedFallback {
        /// The call.
        node: String,
        /// The plugin that the model was saved with.
        plugin: String,
    },
    /// A pass has made a change that cannot be checked, and such changes were not allowed.
    #[error("{}", self.message())]
    Unchecked {
        /// The plugin's label.
        plugin: String,
        /// The pass.
        pass: String,
        /// What stands in the way.
        reason: Message,
    },
}

impl Error {
    /// The same text as it displays, with the settings that it names left to the front end.
    pub fn message(&self) -> Message {
        match self {
            Self::Plugin { error, .. } => error.message(),
            Self::Unchecked { plugin, pass, reason } => message![
                format!("plugin {plugin}, pass {pass}: its result cannot be checked: "),
                reason.clone(),
                "; keep it anyway with ",
                Setting::AllowUnchecked,
            ],
            Self::OutdatedFallback { node, plugin } => message![
                format!(
                    "{node} has other attributes or inputs than its fallback was built for, by {plugin}; load it with "
                ),
                Setting::Plugins,
            ],
            other => other.to_string().into(),
        }
    }
}

impl From<tensorcell_sandbox::Error> for Error {
    fn from(error: tensorcell_sandbox::Error) -> Self {
        let log = match &error.kind {
            tensorcell_sandbox::ErrorKind::TopLevel { log, .. } => log.to_vec(),
            _ => Vec::new(),
        };
        Self::Plugin { error: Box::new(error), log }
    }
}

fn beyond(tolerance: Option<f64>) -> String {
    tolerance.map_or("without declaring it".into(), |tolerance| format!("by more than its tolerance of {tolerance}"))
}

/// A suggestion in parentheses, if `name` is a misspelling of a known name.
fn nearest(name: &str, known: &[String]) -> String {
    let name = name.to_lowercase().replace('_', "-");
    let near = known.iter().map(|it| (strsim::osa_distance(&name, it), it)).filter(|(edits, it)| edits * 4 <= it.len());
    near.min().map_or(String::new(), |(_, it)| format!(" (did you mean `{it}`?)"))
}
