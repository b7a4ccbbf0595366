//! What the passes did.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use tensorcell_base::{Message, message};
use tensorcell_ir::{Changes, Def, Module, NodeId, Op, ValueId};
use tensorcell_sandbox::escape;

/// The account of one run of a [`Schedule`](crate::Schedule). All its text is safe to print.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// One entry for each pass of each selection, summed over the rounds of a pipeline.
    pub passes: Vec<PassReport>,
    /// Passes that did not run because they change results and were not named.
    pub left_out: Vec<String>,
    /// Pipelines that were still changing the model after the last round that they are given.
    pub unsettled: Vec<String>,
    /// What the user should know, such as that a plugin is not the one that the model was saved with.
    pub warnings: Vec<String>,
}

/// What one pass did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PassReport {
    /// The name in the plugin's manifest.
    pub plugin: String,
    /// The pass.
    pub pass: String,
    /// How often it ran; 0 if none of its operators occurred.
    pub runs: usize,
    /// The operators that occur more often than before, and by how much.
    pub added: BTreeMap<String, usize>,
    /// The operators that occur less often than before, and by how much.
    pub removed: BTreeMap<String, usize>,
    /// How many nodes got other inputs or attributes.
    pub edited: usize,
    /// How many constants are new.
    pub constants_added: usize,
    /// How many constants are gone.
    pub constants_removed: usize,
    /// The names of new inputs.
    pub inputs_added: Vec<String>,
    /// A line for each change to the model's inputs, outputs, opsets, functions, metadata, names and descriptions.
    pub model_changes: Vec<String>,
    /// The nodes on constants that it added, and that could not be folded.
    pub unfolded: Vec<crate::Unfolded>,
    /// Wall-clock time, without the numeric check.
    pub time: Duration,
    /// Fuel used.
    pub fuel: u64,
    /// The most bytes that counted against the memory limit at once.
    pub peak_memory: u64,
    /// The lines that it logged.
    pub log: Vec<String>,
    /// The totals and tables that it reported, in its last run.
    pub analysis: crate::Analysis,
    /// What is known about its effect on results.
    pub check: Check,
    /// The tolerance that it declares, and to which it was checked.
    pub tolerance: Option<f64>,
}

/// What is known about a pass's effect on the model's results.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Check {
    /// The model is as it was.
    #[default]
    Unchanged,
    /// It is a standard pass, which is checked only on request.
    Standard,
    /// The model gave the same outputs on sample inputs before and after.
    Passed,
    /// The pass declares that it changes results.
    ChangesResults,
    /// A change could not be checked, for this reason, and was kept because the caller allowed that.
    Impossible(Message),
}

impl Check {
    /// A stable lower-case name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::Standard => "standard",
            Self::Passed => "passed",
            Self::ChangesResults => "changes-results",
            Self::Impossible(_) => "impossible",
        }
    }

    /// The same text as it displays, with the settings that it names left to the front end.
    pub fn message(&self) -> Message {
        match self {
            Self::Unchanged => "no change".into(),
            Self::Standard => "standard pass".into(),
            Self::Passed => "checked: same results on sample inputs".into(),
            Self::ChangesResults => "declared to change results".into(),
            Self::Impossible(reason) => message!["not checked: ", reason.clone()],
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message().fmt(f)
    }
}

impl PassReport {
    /// Whether the pass changed the model.
    pub fn changed(&self) -> bool {
        self.check != Check::Unchanged
    }

    /// What is known about its effect on results, in words.
    pub fn check_summary(&self) -> Message {
        match self.tolerance.filter(|_| self.check == Check::Passed) {
            Some(tolerance) => format!("checked: results on sample inputs within its tolerance of {tolerance}").into(),
            None => self.check.message(),
        }
    }

    pub(crate) fn count(&mut self, module: &Module, changes: &Changes) {
        let tally = |total: &mut BTreeMap<String, usize>, nodes: &[NodeId]| {
            let mut counts = foldhash::HashMap::<&Op, usize>::default();
            nodes.iter().for_each(|&node| *counts.entry(&module[node].op).or_default() += 1);
            counts.into_iter().for_each(|(op, count)| *total.entry(escape(&op.to_string())).or_default() += count);
        };
        tally(&mut self.added, &changes.added);
        tally(&mut self.removed, &changes.removed);
        // A node that was rebuilt under the same operator counts as edited.
        for (op, added) in &mut self.added {
            if let Some(removed) = self.removed.get_mut(op) {
                let rebuilt = (*added).min(*removed);
                *added -= rebuilt;
                *removed -= rebuilt;
                self.edited += rebuilt;
            }
        }
        self.added.retain(|_, count| *count > 0);
        self.removed.retain(|_, count| *count > 0);
        self.edited += changes.edited.len();
        let is_constant = |value: &&ValueId| module[**value].def == Def::Constant;
        self.constants_added += changes.added_leaves.iter().filter(is_constant).count();
        self.constants_removed += changes.removed_leaves.iter().filter(is_constant).count();
        let inputs = changes.added_leaves.iter().filter(|value| !is_constant(value));
        self.inputs_added.extend(inputs.map(|&input| escape(&module[input].name)));
    }
}
