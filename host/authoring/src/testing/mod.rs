//! `tensorcell test`: the author's cases, and the checks that every plugin gets.

mod case;
mod fallbacks;
mod graphs;
mod operators;
mod passes;
mod sampler_cases;
mod samplers;
mod variations;

use std::path::Path;

use tensorcell::{Message, Peak, Plugin};
use tensorcell_ir::Module;
use tensorcell_passes::Operators;
use walkdir::WalkDir;

pub use self::case::Case;
pub use self::graphs::{STEPS, graph_of};
use crate::error::At;
use crate::{Project, Result};

/// All that a run of the tests found.
#[non_exhaustive]
pub struct Tested {
    /// The cases by name, and then the checks.
    pub outcomes: Vec<Outcome>,
    /// For each pass, sampler and operator, the calls that came nearest to their limits.
    pub peaks: Vec<(String, Peak)>,
}

/// How one case or check ended. Its text may come from the plugin or the case, so escape it.
#[non_exhaustive]
pub struct Outcome {
    /// A case's path in the project, or what was checked.
    pub name: String,
    /// Whether it passed.
    pub status: Status,
    /// What was seen, in a line.
    pub summary: Message,
    /// For a failure, the lines of a diff or of the graph at fault.
    pub details: Vec<String>,
    /// For a failure, what the plugin had logged.
    pub log: Vec<String>,
    /// For a trap, the plugin's call stack, innermost first.
    pub backtrace: Vec<String>,
}

/// The result of a case or a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// The plugin did what was expected.
    Passed,
    /// The plugin did something else.
    Failed,
    /// The case's expected text was replaced by the plugin's output.
    Blessed,
    /// The check could not be made.
    Skipped,
}

impl Status {
    /// A stable lower-case name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Blessed => "blessed",
            Self::Skipped => "skipped",
        }
    }
}

/// An outcome that has no name yet. An error ends a test early.
type Verdict<T = Outcome> = std::result::Result<T, Box<Outcome>>;

impl Outcome {
    fn new(status: Status, summary: impl Into<Message>) -> Self {
        Self { name: String::new(), status, summary: summary.into(), details: vec![], log: vec![], backtrace: vec![] }
    }

    fn named(name: impl Into<String>, verdict: Verdict) -> Self {
        Self { name: name.into(), ..verdict.unwrap_or_else(|failure| *failure) }
    }
}

fn failure(summary: impl Into<Message>) -> Box<Outcome> {
    Box::new(Outcome::new(Status::Failed, summary))
}

impl<E: Into<tensorcell::Error>> From<E> for Box<Outcome> {
    fn from(error: E) -> Self {
        let error = error.into();
        Box::new(Outcome { log: error.log().into(), backtrace: error.backtrace().into(), ..*failure(error.message()) })
    }
}

/// Infers the module's types, with the plugin's operators. The error is the first node's that is ill-typed.
fn infer(module: &mut Module, plugin: &Plugin) -> Verdict<()> {
    module.infer(&*Operators::new(std::slice::from_ref(plugin))?.registry(module));
    let mut nodes = module.graphs_within(Module::MAIN).into_iter().flat_map(|graph| module.nodes(graph));
    let fault = nodes.find_map(|node| Some((node, module[node].type_error.as_ref()?)));
    fault.map_or(Ok(()), |(node, fault)| Err(failure(format!("{}: {fault}", module.describe_node(node)))))
}

impl Project {
    /// Runs the cases in `tests/` and the checks on `plugin`. With `bless`, cases that differ are rewritten.
    pub fn test(&self, plugin: &Plugin, bless: bool) -> Result<Tested> {
        let plugin = &plugin.with_peaks();
        let mut outcomes = vec![];
        let mut for_passes = vec![];
        let mut for_samplers = vec![];
        let mut graphs = vec![];
        let folder = self.tests();
        for entry in WalkDir::new(&folder).sort_by_file_name().into_iter().filter(|_| folder.exists()) {
            let path = entry.map_err(Into::into).at(&folder)?.into_path();
            let is = |extension| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension));
            if !is("tcg") && !is("sample") {
                continue;
            }
            let case = Case::read(&path)?;
            let verdict = if is("sample") {
                sampler_cases::run(&case, plugin, bless, &mut for_samplers)
            } else if case.header("passes").is_some() {
                passes::run(&case, plugin, bless, &mut for_passes)
            } else {
                operators::run(&case, plugin, bless, &mut graphs)
            };
            let name = path.strip_prefix(&self.dir).map_or(path.as_path(), Path::new).display().to_string();
            outcomes.push(Outcome::named(name, verdict));
        }
        outcomes.extend(passes::check(plugin, &for_passes));
        outcomes.extend(samplers::check(plugin, &for_samplers));
        outcomes.extend(operators::check(plugin, &graphs));
        outcomes.extend(fallbacks::check(plugin, &graphs));
        Ok(Tested { outcomes, peaks: plugin.peaks() })
    }
}
