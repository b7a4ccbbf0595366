//! When a model in a foreign dialect is lowered to ONNX's operators. The caller supplies the plugin that does it.

use std::sync::Arc;

use tensorcell_ir::{DType, Dim, Module, TensorType, ValueId};
use tensorcell_plugin::Plugin;
use tensorcell_sandbox::{Account, Cancel, ErrorKind, Limits, Options};

use crate::check::Checking;
use crate::rules::Rules;
use crate::schedule::{Stage, Step};
use crate::step::workload;
use crate::{Error, Operators, PassReport, PassSpec, Schedule};

/// A domain whose operators have no kernels or type rules, and the built-in pass that replaces them with ONNX's.
///
/// The pass has the option `open-ranks`, and removes the domain's import when it is done. If it cannot lower some
/// operators, it logs one line for each and leaves the import. It fails only if the model is malformed.
#[derive(Debug)]
pub struct Lowering {
    /// The dialect, as messages name it.
    pub dialect: &'static str,
    /// The domain of its operators.
    pub domain: &'static str,
    /// The name of the pass.
    pub pass: &'static str,
    /// Loads the plugin. It is called only for models that need it.
    pub plugin: fn() -> Result<Plugin, Error>,
}

impl Step {
    /// Whether it works on ONNX's operators alone. `extract` does not, so what it cuts off need not be lowered.
    fn needs_onnx(&self) -> bool {
        (self.is_standard && self.name != "extract") || self.partition_domain.is_some() || self.opset.is_some()
    }
}

impl Checking {
    /// The lowering, if the module needs it.
    pub(crate) fn lowering_for(&self, module: &Module) -> Option<&'static Lowering> {
        self.lowering.filter(|lowering| module.imports(lowering.domain))
    }
}

impl Schedule {
    /// Has the lowering leave an input's rank open where it can. A session can run such a model, and a file needs ranks.
    pub fn for_session(mut self) -> Self {
        self.open_ranks = true;
        self
    }

    /// The same with the lowering before the first step that needs ONNX's operators, if the module needs one.
    pub(crate) fn with_lowering(&self, module: &Module) -> Result<Option<Self>, Error> {
        let Some(lowering) = self.checking.lowering_for(module) else { return Ok(None) };
        if self.steps.iter().any(|step| step.changes_results) {
            // Such a pass may need `type_of`, and should not pay for compiling the plugin.
            (lowering.plugin)()?;
        }
        let standard = |stage: &Stage| stage.steps.iter().copied().find(|&step| self.steps[step].needs_onnx());
        let first = self.stages.iter().enumerate().find_map(|(index, stage)| Some((index, standard(stage)?)));
        let Some((stage, step)) = first.filter(|&(_, step)| self.steps[step].lowering.is_none()) else {
            return Ok(None);
        };
        let plugin = (lowering.plugin)()?.with_limits(self.steps[step].plugin.limits());
        let mut schedule = self.clone();
        schedule.steps.insert(step, lowering.step(plugin, self.open_ranks));
        let indices = schedule.stages.iter_mut().flat_map(|stage| &mut stage.steps);
        indices.filter(|index| **index >= step).for_each(|index| *index += 1);
        schedule.stages.insert(stage, Stage { steps: vec![step], pipeline: None, ends: None });
        Ok(Some(schedule))
    }
}

impl Lowering {
    fn step(&'static self, plugin: Plugin, open_ranks: bool) -> Step {
        let given = [("open-ranks".to_owned(), open_ranks.to_string())];
        let options = Options::parse(&plugin.manifest().passes[0].options, &given).expect("the pass has this option");
        Step {
            plugin,
            name: self.pass.to_owned(),
            operators: Vec::new(),
            options: Arc::new(options),
            changes_results: true,
            tolerance: None,
            visits_functions: false,
            opset: None,
            partition_domain: None,
            is_standard: true,
            lowering: Some(self),
            selection: 0,
        }
    }

    /// A copy that the runtime can run, for the numeric check.
    pub(crate) fn lowered(&'static self, module: &Module) -> Result<Module, Error> {
        let mut module = module.clone();
        let rules = Rules::new(&Operators::default(), &module);
        module.infer(&*rules);
        let mut account = Account::new(workload(&module));
        let step = self.step((self.plugin)()?, false);
        step.transact(&mut module, &rules, &Checking::default(), &mut account, &mut PassReport::default())?;
        Ok(module)
    }

    /// The type of a result of one of the dialect's nodes, from lowering a copy of what computes it. If that fails, it
    /// is the default type of the dialect's inputs: float32 of any rank.
    pub(crate) fn type_of(&'static self, module: &Module, value: ValueId) -> TensorType {
        let infer = || {
            let mut part = module.clone();
            // The copy is within the transaction of the pass that asks.
            part.rollback();
            part.extract(&[], &[value], true).ok()?;
            let schedule = Schedule::new(&[], &[PassSpec::new(self.pass)], &[], Limits::default(), Some(self)).ok()?;
            let report = schedule.run(&mut part, &Cancel::default()).ok()?;
            let ty = part[part[Module::MAIN].outputs[0]].fact.ty.tensor().filter(|ty| ty.dtype != DType::Undefined)?;
            // The lowering logs each rank that it had to assume.
            let dims = ty.dims.as_ref().filter(|_| report.passes.iter().all(|pass| pass.log.is_empty()));
            let fixed = |dim: &Dim| dim.known().map_or(Dim::Unknown, Dim::Known);
            Some(TensorType { dtype: ty.dtype, dims: dims.map(|dims| dims.iter().map(fixed).collect()) })
        };
        infer().unwrap_or(TensorType { dtype: DType::F32, dims: None })
    }

    /// The lowering goes in order, so this is the node that it failed at.
    pub(crate) fn first_unlowered(&self, module: &Module) -> Option<String> {
        let node = module.nodes(Module::MAIN).find(|&node| module[node].op.domain == self.domain)?;
        Some(module.describe_node(node))
    }

    /// The error for a model whose import the pass has left, from the pass's log.
    pub(crate) fn unsupported(&self, log: &[String]) -> Error {
        Error::CannotLower(format!("cannot lower these {} operators to ONNX: {}", self.dialect, log.join(", ")))
    }
}

/// What the lowering refuses is the model's fault, and no failure of a plugin.
pub(crate) fn blame_model(error: tensorcell_sandbox::Error, log: Vec<String>, node: Option<String>) -> Error {
    match &error.kind {
        ErrorKind::Failed(message) => Error::Malformed(message.clone()),
        ErrorKind::Misuse(refusal) if let Some(node) = node => Error::Malformed(format!("{node}, as {refusal}")),
        _ => Error::Plugin { error: Box::new(error), log },
    }
}
