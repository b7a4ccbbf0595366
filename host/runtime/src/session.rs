//! A model that is ready to run, from any number of threads.

use std::num::NonZero;

use tensorcell_base::cpu::default_threads;
use tensorcell_ir::{Module, Tensor, Type, ValueId};
use tensorcell_ops::{Precision, Registry, Slab, Value, aligned};

use crate::buffers::BufferCache;
use crate::cached_program::CachedProgram;
use crate::program::{PortNames, Program};
use crate::workspace::Workspaces;
use crate::{Error, Loops, Observer, Pool, Port};

/// The thread count is capped at this, since a larger one is surely a mistake.
const MAX_THREADS: usize = 1024;

/// Settings of a [`Session`].
#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// Threads that one run uses. By default, one per physical core.
    pub threads: Option<NonZero<usize>>,
    /// A bound on a run's arena, and on each value outside it. By default, none.
    pub max_bytes: Option<usize>,
    /// The precision in which matmuls and convolutions multiply.
    pub precision: Precision,
    /// How the element-wise steps of the main graph run. For tests and timings.
    pub loops: Loops,
}

/// Settings of one run. To cancel it, run it in a [scope](tensorcell_base::cancel).
#[derive(Default)]
pub struct RunOptions<'a> {
    /// Receives an event for each node.
    pub observer: Option<&'a mut Observer<'a>>,
    /// Whether each result must have exclusive use of its bytes, so that it can be handed out as writable. A result
    /// that aliases an input, a weight or another result is then copied.
    pub exclusive_outputs: bool,
}

/// A model with its kernels, weights and plans. It shares no memory with the module that it was made from.
pub struct Session {
    main: CachedProgram,
    input_names: PortNames,
    output_names: PortNames,
    workspaces: Workspaces,
    pool: Pool,
    max_bytes: usize,
}

impl Session {
    /// Builds the kernels of a well-formed module, or names every operator that has none.
    pub fn new(module: &Module, registry: &Registry, options: Options) -> Result<Self, Error> {
        Self::with_weights(module, Vec::new(), registry, options)
    }

    /// Like [`new`](Self::new), for a module whose constants were [taken out](Module::take_constants). Each is dropped
    /// once it is packed, so the model is never in memory twice.
    pub fn with_weights(
        module: &Module,
        weights: Vec<(ValueId, Tensor)>,
        registry: &Registry,
        options: Options,
    ) -> Result<Self, Error> {
        let threads = options.threads.unwrap_or_else(default_threads);
        let pool = Pool::new(threads.get().min(MAX_THREADS));
        let max_bytes = options.max_bytes.unwrap_or(usize::MAX);
        let program = Program::new(module, weights, registry, &pool, max_bytes, Slab::new(options.precision))?;
        let program = Program { loops: options.loops, ..program };
        Ok(Self {
            input_names: PortNames::of(&program.inputs),
            output_names: PortNames::of(&program.outputs),
            main: CachedProgram::new(program),
            workspaces: Workspaces::default(),
            pool,
            max_bytes,
        })
    }

    /// The inputs, those with a default included.
    pub fn inputs(&self) -> &[Port] {
        &self.main.program.inputs
    }

    /// The outputs, in the order in which runs return them.
    pub fn outputs(&self) -> &[Port] {
        &self.main.program.outputs
    }

    /// The position in [`inputs`](Self::inputs) of the one with this name.
    pub fn input_index(&self, name: &str) -> Option<usize> {
        self.input_names.find(self.inputs(), name)
    }

    /// The position in [`outputs`](Self::outputs) of the first with this name.
    pub fn output_index(&self, name: &str) -> Option<usize> {
        self.output_names.find(self.outputs(), name)
    }

    /// Computes every output from named inputs.
    pub fn run<'a>(&self, inputs: impl IntoIterator<Item = (&'a str, Tensor)>) -> Result<Vec<Tensor>, Error> {
        self.run_then(tensors(inputs), None, |_, port, result| only_tensor(port, result))
    }

    /// Like [`run`](Self::run), with options, and for values of every kind. An optional input may be left out.
    pub fn run_with<'a>(
        &self,
        inputs: impl IntoIterator<Item = (&'a str, Value)>,
        options: RunOptions<'_>,
    ) -> Result<Vec<Value>, Error> {
        self.run_then(inputs, options.observer, |buffers, _, result| match options.exclusive_outputs {
            true => Ok(result.map_tensors(&mut |tensor| buffers.unshared(tensor))?),
            false => Ok(result),
        })
    }

    fn run_then<'a, T>(
        &self,
        inputs: impl IntoIterator<Item = (&'a str, Value)>,
        observer: Option<&mut Observer<'_>>,
        deliver: impl Fn(&mut BufferCache, &Port, Value) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut shared = Vec::new();
        let mut inputs = inputs.into_iter().inspect(|(_, value)| {
            shared.extend(matches!(value, Value::Channel(_) | Value::Tuple(_)).then(|| value.clone()));
        });
        let results: Result<Vec<T>, Error> = self.workspaces.with(&self.pool, |workspace| {
            let mut input_bytes = 0;
            let inputs = inputs.by_ref().inspect(|(_, value)| {
                if let Value::Tensor(tensor) = value {
                    input_bytes += tensor.bytes().len();
                }
            });
            let results =
                self.main.run(workspace, |slots| self.bind(inputs, slots), &self.pool, self.max_bytes, observer);
            workspace.input_bytes = input_bytes;
            let named = results?.into_iter().zip(self.outputs());
            named.map(|(result, port)| deliver(&mut workspace.buffers, port, result)).collect()
        });
        // Inputs that a failed `bind` did not reach may hold channels too.
        inputs.for_each(drop);
        results.inspect_err(|error| error.fail_channels(&shared))
    }

    fn bind<'a>(
        &self,
        inputs: impl IntoIterator<Item = (&'a str, Value)>,
        slots: &mut [Option<Value>],
    ) -> Result<(), Error> {
        let ports = self.inputs();
        for (name, value) in inputs {
            let Some(index) = self.input_index(name) else {
                let required = ports.iter().filter(|port| port.default.is_none());
                let known = required.map(|port| port.name.to_string()).collect();
                return Err(Error::UnknownInput { name: name.into(), known });
            };
            if slots[index].replace(aligned_value(check_type(&ports[index], value)?)?).is_some() {
                return Err(Error::RepeatedInput(name.into()));
            }
        }
        let mut missing = Vec::new();
        for (slot, port) in slots.iter_mut().zip(ports).filter(|(slot, _)| slot.is_none()) {
            match &port.default {
                Some(default) => *slot = Some(check_type(port, default.clone().into())?),
                None if matches!(port.ty, Type::Optional(_)) => *slot = Some(Value::Nothing),
                None => missing.push(format!("{:?} ({})", port.name, port.ty.to_string().escape_debug())),
            }
        }
        if missing.is_empty() { Ok(()) } else { Err(Error::MissingInputs(missing)) }
    }
}

fn tensors<'a>(inputs: impl IntoIterator<Item = (&'a str, Tensor)>) -> impl Iterator<Item = (&'a str, Value)> {
    inputs.into_iter().map(|(name, tensor)| (name, tensor.into()))
}

/// Checks a value against its port's type. Kernels rely on that type, so a model's own defaults are checked too.
fn check_type(port: &Port, value: Value) -> Result<Value, Error> {
    if value.fits(&port.ty) {
        return Ok(value);
    }
    let expected = port.ty.to_string().escape_debug().to_string();
    Err(Error::InputType { name: port.name.to_string(), expected, found: value.to_string() })
}

fn only_tensor(port: &Port, result: Value) -> Result<Tensor, Error> {
    match result {
        Value::Tensor(tensor) => Ok(tensor),
        other => Err(Error::OutputKind { name: port.name.to_string(), found: other.to_string() }),
    }
}

/// Aligns a value's tensors for the kernels. A sequence is rebuilt, so that a run cannot append to the caller's.
fn aligned_value(value: Value) -> tensorcell_ops::Result<Value> {
    value.map_tensors(&mut |tensor| aligned(&tensor))
}
