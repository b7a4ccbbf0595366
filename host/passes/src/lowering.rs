//! The embedded plugin that lowers MXNet's operators to ONNX's, and when it runs. It is a component of its own, so that
//! other models do not wait for it to load.

use std::sync::{Arc, OnceLock};

use tensorcell_ir::{MXNET, Module};
use tensorcell_sandbox::{Cancel, ErrorKind, Options, Plugin};

use crate::rules::Rules;
use crate::schedule::{Stage, Step};
use crate::{Error, Operators, PassReport, Schedule};

/// The name of the pass that lowers MXNet's operators.
pub const LOWER_MXNET: &str = "lower-mxnet";

/// The plugin that offers [`LOWER_MXNET`]. It is loaded once per process, on first need.
pub fn mxnet_plugin() -> Result<Plugin, Error> {
    static PLUGIN: OnceLock<Plugin> = OnceLock::new();
    Ok(Plugin::embedded(&PLUGIN, include_bytes!("../mxnet.wasm"))?)
}

impl Step {
    fn lowering(plugin: Plugin, open_ranks: bool) -> Self {
        let given = [("open-ranks".to_owned(), open_ranks.to_string())];
        let options = Options::parse(&plugin.manifest().passes[0].options, &given).expect("the pass has this option");
        let (name, options) = (LOWER_MXNET.to_owned(), Arc::new(options));
        Self {
            plugin,
            name,
            operators: Vec::new(),
            options,
            changes_results: true,
            partition_domain: None,
            is_standard: true,
            selection: 0,
        }
    }

    /// It declares that it changes results only because it completes the model's interface.
    pub(crate) fn is_lowering(&self) -> bool {
        self.is_standard && self.name == LOWER_MXNET
    }
}

impl Schedule {
    /// Has the lowering leave an input's rank open where it can. A session can run such a model, and a file needs ranks.
    pub fn for_session(mut self) -> Self {
        self.open_ranks = true;
        self
    }

    /// The same with the lowering before the first standard pass or partitioner, if the module needs that.
    pub(crate) fn with_lowering(&self, module: &Module) -> Result<Option<Self>, Error> {
        let needs_onnx = |&step: &usize| self.steps[step].is_standard || self.steps[step].partition_domain.is_some();
        let standard = |stage: &Stage| stage.steps.iter().copied().find(needs_onnx);
        let first = self.stages.iter().enumerate().find_map(|(index, stage)| Some((index, standard(stage)?)));
        let Some((stage, step)) = first.filter(|&(_, step)| module.is_mxnet() && !self.steps[step].is_lowering())
        else {
            return Ok(None);
        };
        let (mut schedule, plugin) = (self.clone(), mxnet_plugin()?.with_limits(self.steps[step].plugin.limits()));
        schedule.steps.insert(step, Step::lowering(plugin, self.open_ranks));
        let indices = schedule.stages.iter_mut().flat_map(|stage| &mut stage.steps);
        indices.filter(|index| **index >= step).for_each(|index| *index += 1);
        schedule.stages.insert(stage, Stage { steps: vec![step], pipeline: None, ends: None });
        Ok(Some(schedule))
    }
}

/// A copy that the runtime can run, for the numeric check.
pub(crate) fn lowered(module: &Module, cancel: &Cancel) -> Result<Module, Error> {
    let mut module = module.clone();
    let rules = Rules::new(&Operators::default(), &module);
    module.infer(&*rules);
    Step::lowering(mxnet_plugin()?, false).transact(&mut module, &rules, None, cancel, &mut PassReport::default())?;
    Ok(module)
}

/// The lowering goes in order, so this is the node that it failed at.
pub(crate) fn first_unlowered(module: &Module) -> Option<String> {
    module.nodes(Module::MAIN).find(|&node| module[node].op.domain == MXNET).map(|node| module.describe_node(node))
}

/// What the lowering refuses is the model's doing, and no failure of a plugin. It logs the operators that it lacks.
pub(crate) fn blame_model(error: tensorcell_sandbox::Error, log: Vec<String>, node: Option<String>) -> Error {
    match &error.kind {
        ErrorKind::Failed(message) if message.starts_with("cannot lower") => {
            Error::CannotLower(format!("{message}: {}", log.join(", ")))
        }
        ErrorKind::Failed(message) => Error::Malformed(message.clone()),
        ErrorKind::Misuse(refusal) if let Some(node) = node => Error::Malformed(format!("{node}, as {refusal}")),
        _ => Error::Plugin { error: Box::new(error), log },
    }
}
