//! The embedded plugin that lowers MXNet's operators to ONNX's, and when it runs. It is a component of its own, so that
//! other models do not wait for it to load.

use std::sync::{Arc, OnceLock};

use tensorcell_ir::{DType, Dim, MXNET, Module, TensorType, ValueId};
use tensorcell_plugin::Plugin;
use tensorcell_sandbox::{Account, Cancel, ErrorKind, Options};

use crate::check::Checking;
use crate::rules::Rules;
use crate::schedule::{Stage, Step};
use crate::step::workload;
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
            tolerance: None,
            partition_domain: None,
            is_standard: true,
            selection: 0,
        }
    }

    /// Whether it works on ONNX's operators alone. `extract` does not, so what it cuts off need not be lowered.
    fn needs_onnx(&self) -> bool {
        (self.is_standard && self.name != "extract") || self.partition_domain.is_some()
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

    /// The same with the lowering before the first step that needs ONNX's operators, if the module has MXNet's.
    pub(crate) fn with_lowering(&self, module: &Module) -> Result<Option<Self>, Error> {
        if module.is_mxnet() && self.steps.iter().any(|step| step.changes_results) {
            // Such a pass may need `lowered_type`, and should not pay for compiling the plugin.
            mxnet_plugin()?;
        }
        let standard = |stage: &Stage| stage.steps.iter().copied().find(|&step| self.steps[step].needs_onnx());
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
pub(crate) fn lowered(module: &Module) -> Result<Module, Error> {
    let mut module = module.clone();
    let rules = Rules::new(&Operators::default(), &module);
    module.infer(&*rules);
    let mut account = Account::new(workload(&module));
    Step::lowering(mxnet_plugin()?, false).transact(
        &mut module,
        &rules,
        &Checking::default(),
        &mut account,
        &mut PassReport::default(),
    )?;
    Ok(module)
}

/// The type of a result of an MXNet node, from lowering a copy of what computes it. If that fails, it is the type of
/// any input of which a symbol says nothing.
pub(crate) fn lowered_type(module: &Module, value: ValueId) -> TensorType {
    let infer = || {
        let mut part = module.clone();
        // The copy is within the transaction of the pass that asks.
        part.rollback();
        part.extract(&[], &[value]).ok()?;
        let report = Schedule::named(LOWER_MXNET).ok()?.run(&mut part, &Cancel::default()).ok()?;
        let ty = part[part[Module::MAIN].outputs[0]].fact.ty.tensor().filter(|ty| ty.dtype != DType::Undefined)?;
        // The lowering logs each rank that it had to assume.
        let dims = ty.dims.as_ref().filter(|_| report.passes.iter().all(|pass| pass.log.is_empty()));
        let fixed = |dim: &Dim| dim.known().map_or(Dim::Unknown, Dim::Known);
        Some(TensorType { dtype: ty.dtype, dims: dims.map(|dims| dims.iter().map(fixed).collect()) })
    };
    infer().unwrap_or(TensorType { dtype: DType::F32, dims: None })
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
