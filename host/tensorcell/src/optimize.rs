//! Plugins, and running their passes on a model.

use std::path::Path;

use tensorcell_ir::Module;
use tensorcell_passes::{Analysis, Operators, PassObserver, PassSpec, Report, Schedule, SessionRegistry};
use tensorcell_plugin::Plugin;
use tensorcell_sandbox::{Cancel, Limits, LoadOptions};

use crate::mxnet::LOWERING;
use crate::{Format, Model, PassError, Result, Tensor};

/// Loads a `.wasm` component, a `.py` file or a folder with a `plugin.py`. Compiled code is cached, so only the first load
/// of a component is slow, and only the first of any Python plugin.
pub fn load_plugin(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Plugin> {
    Ok(Plugin::load(path, options)?)
}

/// The built-in plugin, which offers the `standard` and `cpu` pipelines.
pub fn standard_plugin() -> Result<Plugin> {
    Ok(tensorcell_passes::standard_plugin()?)
}

/// The built-in plugin with the passes `convert-opset`, `make-dynamic` and `count-costs`, which is loaded only on request.
pub fn extra_plugin() -> Result<Plugin> {
    Ok(tensorcell_passes::extra_plugin()?)
}

/// The built-in plugins that lower other frameworks' operators to ONNX's, each with the domain that it lowers.
pub fn lowering_plugins() -> Result<Vec<(&'static str, Plugin)>> {
    Ok(vec![(LOWERING.domain, (LOWERING.plugin)()?)])
}

/// A choice of passes. The default is the `standard` pipeline.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Passes {
    /// Plugins whose operators the model may use, and whose passes and partitioners can be selected. With no selection,
    /// all of those that keep results run.
    pub plugins: Vec<Plugin>,
    /// Passes and pipelines, in order.
    pub selected: Vec<PassSpec>,
    /// Passes and pipelines to leave out.
    pub skipped: Vec<String>,
    /// The shapes to give the model's inputs before any pass runs.
    pub shapes: Vec<crate::InputShape>,
    /// Limits on the built-in passes. Other plugins run under those that they were loaded with.
    pub limits: Limits,
    /// Whether the standard passes get the numeric check too. Other passes always do.
    pub check: bool,
    /// Inputs to check and measure on, in place of generated samples. Giving any implies [`check`](Self::check).
    pub check_inputs: Vec<(String, Tensor)>,
    /// Whether to keep a change that cannot be checked, such as a vendor's operator. By default it is an error.
    pub allow_unchecked: bool,
    /// Stops the passes from another thread.
    pub cancel: Cancel,
    /// Receives the model between passes.
    pub observer: PassObserver,
}

impl Passes {
    /// Adds a plugin.
    pub fn plugin(mut self, plugin: Plugin) -> Self {
        self.plugins.push(plugin);
        self
    }

    /// Appends a pass or a pipeline to the selection.
    pub fn select(mut self, pass: PassSpec) -> Self {
        self.selected.push(pass);
        self
    }

    fn schedule(&self, selected: &[PassSpec]) -> Result<Schedule> {
        let schedule = Schedule::new(&self.plugins, selected, &self.skipped, self.limits, Some(&LOWERING))?;
        let schedule = schedule.with_observer(&self.plugins, &self.observer)?.allowing_unchecked(self.allow_unchecked);
        Ok(if self.check || !self.check_inputs.is_empty() { schedule.checked(&self.check_inputs) } else { schedule })
    }

    /// Fails if these names or options do not fit the plugins.
    pub(crate) fn validate(&self, selected: &[PassSpec], skipped: &[String]) -> Result<()> {
        Ok(Schedule::new(&self.plugins, selected, skipped, self.limits, Some(&LOWERING)).map(drop)?)
    }

    /// The standard operators, and those of the plugins in fresh instances, which take over from their fallbacks in
    /// the model. Also returns warnings about plugins that differ from the model's records.
    pub(crate) fn registry(&self, model: &mut Model) -> Result<(SessionRegistry, Vec<String>)> {
        let operators = Operators::new(&self.plugins)?;
        let warnings = operators.use_kernels(&mut model.module);
        Ok((operators.for_session(&model.module), warnings))
    }

    /// Runs what was chosen, if anything was, and then the `cpu` pipeline. Reports on the former.
    pub(crate) fn prepare(&self, model: Model) -> Result<(Model, Report)> {
        let (mut model, resized) = model.change_shapes(&self.shapes, self)?;
        let mut report = Report::default();
        if Schedule::has_passes(&self.plugins) || !self.selected.is_empty() {
            let schedule = self.schedule(&self.selected)?.for_session();
            report = model.run_schedule(schedule, |schedule, module| schedule.run(module, &self.cancel))?;
        }
        let cpu = PassSpec::new(format!("{}/cpu", standard_plugin()?.manifest().name));
        self.schedule(&[cpu])?.for_session().run(&mut model.module, &self.cancel)?;
        report.passes.splice(..0, resized.passes);
        Ok((model, report))
    }
}

impl Model {
    /// Like [`with_shapes`](Self::with_shapes), and also propagates the shapes through the operators of the chosen
    /// plugins.
    pub fn with_shapes_for(self, shapes: &[(String, Vec<usize>)], passes: &Passes) -> Result<Self> {
        let operators = Operators::new(&passes.plugins)?;
        passes.cancel.during(|| self.fix_shapes(&crate::shapes::fixed(shapes), |module| Ok(operators.infer(module)?)))
    }

    /// Runs the `standard` pipeline, whose result is portable ONNX at the model's own opset.
    pub fn optimize(self) -> Result<Self> {
        Ok(self.optimize_with(&Passes::default())?.0)
    }

    /// Like [`optimize_with`](Self::optimize_with), for a model that is to be saved in `format`. The default pipeline
    /// is left out if it would lower operators that the format needs. A lowering that the format needs is in the
    /// report.
    pub fn optimize_for(self, format: Format, passes: &Passes) -> Result<(Self, Report)> {
        let mut passes = passes.clone();
        if passes.selected.is_empty() && format == Format::Mxnet {
            passes.skipped.push("tensorcell/standard".into());
        }
        let (model, mut report) = self.optimize_with(&passes)?;
        if !model.is_mxnet() || format != Format::Onnx {
            return Ok((model, report));
        }
        passes.plugins.clear();
        passes.shapes.clear();
        passes.selected = vec![PassSpec::new(LOWERING.pass)];
        let (lowered, more) = model.optimize_with(&passes)?;
        report.passes.extend(more.passes);
        Ok((lowered, report))
    }

    /// Runs the chosen passes, and says what each did. Clone the model first to keep the original.
    pub fn optimize_with(self, passes: &Passes) -> Result<(Self, Report)> {
        self.run_passes(passes, &passes.selected, |schedule, module| schedule.run_for_saving(module, &passes.cancel))
    }

    /// Sets the shapes, and then has `run` run the `selected` passes.
    fn run_passes(
        self,
        passes: &Passes,
        selected: &[PassSpec],
        run: impl FnOnce(&Schedule, &mut Module) -> Result<Report, PassError>,
    ) -> Result<(Self, Report)> {
        let schedule = passes.schedule(selected)?;
        let (mut model, resized) = self.change_shapes(&passes.shapes, passes)?;
        let mut report = model.run_schedule(schedule, run)?;
        report.passes.splice(..0, resized.passes);
        Ok((model, report))
    }

    /// The parameters, FLOPs and activation memory of each node, with totals, as the pass `count-costs` reports them.
    ///
    /// ```
    /// let model = tensorcell::Model::from_text("graph (x: f32[2,4], w: f32[4,3]) -> (y) { y = MatMul(x, w) }")?;
    /// assert_eq!(model.analyze()?.total("flops"), Some(&tensorcell::Cell::Int(2 * 2 * 4 * 3)));
    /// # Ok::<(), tensorcell::Error>(())
    /// ```
    pub fn analyze(&self) -> Result<Analysis> {
        let report = self.clone().analyze_with(&Passes::default())?;
        Ok(report.passes.into_iter().next_back().map(|pass| pass.analysis).unwrap_or_default())
    }

    /// Runs the chosen passes for their [reports](crate::PassReport::analysis), or `count-costs` if none is chosen. Each
    /// sees the model as the passes before it have left it. Clone the model first to keep it.
    pub fn analyze_with(self, passes: &Passes) -> Result<Report> {
        let default = [PassSpec::new("tensorcell/count-costs")];
        let is_chosen = !passes.selected.is_empty() || Schedule::has_passes(&passes.plugins);
        let run = |schedule: &Schedule, module: &mut Module| {
            let warnings = Operators::new(&passes.plugins)?.use_kernels(module);
            let mut report = schedule.run(module, &passes.cancel)?;
            report.warnings.extend(warnings);
            Ok(report)
        };
        Ok(self.run_passes(passes, if is_chosen { &passes.selected } else { &default }, run)?.1)
    }
}
