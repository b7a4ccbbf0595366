//! A model that is ready to run.

use std::num::NonZero;

use tensorcell_ir::{Assumptions, Dim, Module, Type};
use tensorcell_ops::{Functions, Registry};
use tensorcell_runtime as runtime;

use crate::{Cancel, Model, Port, Precision, Profile, Result, Tensor, Value, plugin_records};
#[cfg(feature = "sandbox")]
use crate::{Passes, Report};

/// Settings of a [`Session`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SessionOptions {
    /// The threads that one run uses. By default, one per physical core.
    pub threads: Option<NonZero<usize>>,
    /// The precision in which matmuls and convolutions multiply. By default, float32.
    pub precision: Precision,
    /// Plugins with operators, passes to run before the `cpu` pipeline, and passes to leave out of it.
    #[cfg(feature = "sandbox")]
    pub passes: Passes,
}

/// Settings of one call of [`Session::run_with`].
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct RunOptions<'a> {
    /// Ends the run with [`Stopped`](crate::RunError::Stopped). It is checked between nodes, and every few milliseconds
    /// while one computes or waits.
    pub cancel: Option<&'a Cancel>,
    /// Gets the time of each node.
    pub profile: Option<&'a mut Profile>,
    /// Whether each output must have exclusive use of its bytes, so that it can be handed out as writable.
    pub exclusive_outputs: bool,
}

/// A model with its kernels built and its weights packed. Several threads may run it at once.
pub struct Session {
    runtime: runtime::Session,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    #[cfg(feature = "sandbox")]
    report: Report,
}

impl Session {
    /// Prepares a model with the default settings, or names every operator that has no kernel.
    pub fn new(model: Model) -> Result<Self> {
        Self::with_options(model, &SessionOptions::default())
    }

    /// Prepares a model. The session no longer needs the model's files.
    pub fn with_options(model: Model, options: &SessionOptions) -> Result<Self> {
        model.backing().reading(|| tensorcell_ir::memory::catch(|| Self::prepare(model, options)))?
    }

    fn prepare(model: Model, options: &SessionOptions) -> Result<Self> {
        #[cfg(feature = "sandbox")]
        {
            let mut model = model;
            let (registry, warnings) = options.passes.registry(&mut model)?;
            let (model, mut report) = options.passes.prepare(model)?;
            report.warnings.extend(warnings);
            Ok(Self { report, ..options.passes.cancel.during(|| Self::build(model, &registry, options))? })
        }
        #[cfg(not(feature = "sandbox"))]
        Self::build(model, Registry::standard(), options)
    }

    fn build(model: Model, registry: &Registry, options: &SessionOptions) -> Result<Self> {
        let model = without_calls(model, registry)?;
        let settings =
            runtime::Options { threads: options.threads, precision: options.precision, ..Default::default() };
        let inputs = model.inputs();
        let outputs = inferred_outputs(&model);
        let Model { mut module, origin } = model;
        let weights = origin.take_weights(&mut module);
        let runtime = runtime::Session::with_weights(&module, weights, registry, settings);
        Ok(Self {
            runtime: runtime.map_err(|error| plugin_records::quote(error, &module))?,
            inputs,
            outputs,
            #[cfg(feature = "sandbox")]
            report: Report::default(),
        })
    }

    /// The inputs, those that passes added included.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// The outputs, in the order in which runs return them. Inference fills in what their declared types leave open.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// The position in [`inputs`](Self::inputs) of the one with this name.
    pub fn input_index(&self, name: &str) -> Option<usize> {
        self.runtime.input_index(name)
    }

    /// The position in [`outputs`](Self::outputs) of the first with this name.
    pub fn output_index(&self, name: &str) -> Option<usize> {
        self.runtime.output_index(name)
    }

    /// What the passes chosen in [`SessionOptions::passes`] did, and warnings about the plugins.
    #[cfg(feature = "sandbox")]
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Computes every output. The first run at each input shape also plans memory, and so takes longer.
    pub fn run(&self, inputs: &[(impl AsRef<str>, Tensor)]) -> Result<Vec<Tensor>> {
        Ok(self.runtime.run(inputs.iter().map(|(name, tensor)| (name.as_ref(), tensor.clone())))?)
    }

    /// Like [`run`](Self::run), for values of every kind. An optional input may be left out.
    pub fn run_values(&self, inputs: &[(impl AsRef<str>, Value)]) -> Result<Vec<Value>> {
        self.run_with(inputs, RunOptions::default())
    }

    /// Like [`run_values`](Self::run_values), with options. The inputs may be tensors or values.
    pub fn run_with(
        &self,
        inputs: &[(impl AsRef<str>, impl Clone + Into<Value>)],
        options: RunOptions<'_>,
    ) -> Result<Vec<Value>> {
        let RunOptions { cancel, profile, exclusive_outputs } = options;
        if cancel.is_some_and(Cancel::is_cancelled) {
            return Err(runtime::Error::Stopped.into());
        }
        let inputs = inputs.iter().map(|(name, value)| (name.as_ref(), value.clone().into()));
        let mut observer = profile.map(Profile::observe_run);
        let observer = observer.as_mut().map(|observer| observer as &mut runtime::Observer<'_>);
        let run = || self.runtime.run_with(inputs, runtime::RunOptions { observer, exclusive_outputs });
        Ok(match cancel {
            Some(cancel) => cancel.during(run)?,
            None => run()?,
        })
    }
}

/// The model with its functions inlined and its types inferred. The `cpu` pipeline has done that, if it has run.
fn without_calls(mut model: Model, registry: &Registry) -> Result<Model> {
    let module = &mut model.module;
    if !module.header.functions.is_empty() || module.assumptions() != Assumptions::OwnRuntime {
        let refusal =
            |(op, why)| runtime::Error::Unsupported(vec![format!("{op} ({why})").escape_debug().to_string().into()]);
        Functions::of(module).inline_all(module).map_err(refusal)?;
        module.infer_assuming(Assumptions::OwnRuntime, registry);
    }
    Ok(model)
}

fn inferred_outputs(model: &Model) -> Vec<Port> {
    let mut ports = model.outputs();
    for (port, &output) in ports.iter_mut().zip(&model.module[Module::MAIN].outputs) {
        let inferred = model.module[output].fact.ty.declarable();
        match (&mut port.ty, inferred) {
            (declared @ Type::Unknown, inferred) => *declared = inferred,
            (Type::Tensor(declared), Type::Tensor(inferred)) => match (&mut declared.dims, inferred.dims) {
                (None, found) => declared.dims = found,
                (Some(dims), Some(found)) if dims.len() == found.len() => {
                    let is_more_precise = |(dim, found): &(&mut Dim, Dim)| {
                        **dim == Dim::Unknown || dim.known().is_none() && found.known().is_some()
                    };
                    for (dim, found) in dims.iter_mut().zip(found).filter(is_more_precise) {
                        *dim = found;
                    }
                }
                _ => {}
            },
            _ => {}
        }
    }
    ports
}
