//! Computing a model node by node, so that any value can be seen or replaced, and weights are read in place.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tensorcell_base::cancel::limited;
use tensorcell_base::cpu::default_threads;
use tensorcell_ir::{Fact, GraphId, NodeId, Site, Tensor, ValueId, Weight, split_mix};
use tensorcell_ops::{self as ops, Body, InputRole, Instance, Slab, Value};
use tensorcell_runtime::Pool;

use super::difference::{fold_floats, is_wide_float, tolerance};
use super::discontinuities::Tape;
use super::prepared::{Origin, Prepared, branch};
use super::samples::{tensor, unit};
use super::values::Streams;
use crate::rules::version;
use tensorcell_sandbox::RelativeMeter;

/// The most bytes for the results of one node.
pub(super) const MAX_BYTES: usize = 2 << 30;

/// Why a node has no results. Each holds a sentence that names the node.
#[derive(Clone, Debug)]
pub(super) enum Failure {
    /// We have no kernel for it.
    NoKernel(String),
    /// It needs more memory or time than the check has, or an input that is not there.
    NotRun(String),
    /// Its operator refuses the inputs.
    Refused(String),
}

impl Failure {
    pub fn of(node: &str, error: &ops::Error) -> Self {
        match error {
            ops::Error::Unsupported(_) => Self::NoKernel(format!("{node}: {error}")),
            ops::Error::TooLarge(_) => Self::NotRun(format!("{node} needs more than {} GiB", MAX_BYTES >> 30)),
            ops::Error::Waiting => Self::NotRun(format!("{node} is waiting for another thread")),
            _ => Self::Refused(format!("{node}: {error}")),
        }
    }

    pub fn too_slow(node: &str) -> Self {
        Self::NotRun(format!("{node} takes too long"))
    }

    pub fn reason(&self) -> &str {
        let (Self::NoKernel(reason) | Self::NotRun(reason) | Self::Refused(reason)) = self;
        reason
    }
}

/// What all runs of one check share.
pub(super) struct Resources {
    pub meter: Arc<RelativeMeter>,
    pub pool: Pool,
}

impl Resources {
    pub fn new(meter: &Arc<RelativeMeter>) -> Self {
        // Samples are small, and threads that wait for work use up CPU time.
        let threads = default_threads().get().min(8);
        Self { meter: meter.clone(), pool: Pool::new(threads) }
    }
}

/// Sees the tensors of a run, and in a loop those of every iteration.
pub(super) type Observer = Arc<dyn Fn(ValueId, &Tensor) + Send + Sync>;

/// The values of one run.
pub(super) struct Evaluator<'a> {
    pub model: &'a Prepared,
    pub resources: &'a Resources,
    pub values: HashMap<ValueId, Value>,
    /// The subgraphs that have run because the model chose them.
    pub taken: HashSet<GraphId>,
    pub streams: Streams,
    pub max_bytes: usize,
    /// When long kernels and loops are given up, on the clock of the meter.
    pub deadline: Duration,
    /// Nodes whose results are to be rounded at random, which shows how far rounding can move the model's outputs.
    pub perturbed: Option<&'a HashSet<NodeId>>,
    pub observer: Option<Observer>,
    pub(super) tape: Arc<Mutex<Tape>>,
    /// How many of a value's readers have run.
    reads: HashMap<ValueId, usize>,
}

impl<'a> Evaluator<'a> {
    pub fn new(model: &'a Prepared, resources: &'a Resources, tape: Tape) -> Self {
        Self {
            model,
            resources,
            values: HashMap::default(),
            taken: HashSet::default(),
            streams: Streams::default(),
            max_bytes: MAX_BYTES,
            deadline: Duration::MAX,
            perturbed: None,
            observer: None,
            tape: Arc::new(Mutex::new(tape)),
            reads: HashMap::default(),
        }
    }

    pub fn tape(&self) -> MutexGuard<'_, Tape> {
        self.tape.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, value: ValueId) -> Option<Value> {
        self.values.get(&value).cloned().or_else(|| stored(self.model, value))
    }

    /// The branch that an `If` takes.
    pub fn branch(&self, node: NodeId) -> Option<GraphId> {
        let condition = self.get(self.model.inputs(node).next()??)?;
        branch(&self.model.module, node, condition.tensor().ok()?)
    }

    /// Gives an `If` the results of the branch that has been evaluated for it.
    pub fn take_results(&mut self, node: NodeId, branch: GraphId) {
        for (output, result) in self.model.module[node].outputs.iter().zip(self.model.outputs(branch)) {
            if let Some((output, value)) = output.zip(self.get(result)) {
                self.values.insert(output, value);
            }
        }
    }

    /// Notes that a node has read its inputs, and drops those that nothing else will read, unless they are `kept`.
    pub fn release(&mut self, node: NodeId, mut kept: impl FnMut(ValueId, &Value) -> bool) {
        for input in self.model.operands(node) {
            let reads = self.reads.entry(input).or_default();
            *reads += 1;
            let is_last = *reads == self.model.readers[input.index()];
            if is_last && self.values.get(&input).is_some_and(|value| !kept(input, value)) {
                self.values.remove(&input);
            }
        }
    }

    pub fn may_go_on(&self) -> bool {
        let meter = &self.resources.meter;
        !meter.should_stop() && (self.deadline == Duration::MAX || meter.elapsed() < self.deadline)
    }

    /// Computes a node's results from the values that are there.
    pub fn compute(&mut self, id: NodeId) -> Result<(), Failure> {
        let module = &self.model.module;
        let node = &module[id];
        if self.model.registry.get(&node.op, version(module, &node.op)).is_none() {
            let record = module.header.plugin_records().find(|record| record.operator == node.op);
            let origin = record.map_or(String::new(), |record| format!(" (it is from {record})"));
            return Err(Failure::NoKernel(format!("{} has no kernel{origin}", module.describe_node(id))));
        }
        let is_perturbed = self.perturbed.is_some_and(|nodes| nodes.contains(&id));
        let mut inputs = Vec::new();
        for input in self.model.inputs(id) {
            inputs.push(input.map(|input| self.operand(id, input)).transpose()?);
        }
        if self.model.is_discontinuous(id) && !is_perturbed {
            self.snap(id, &mut inputs);
        }
        for (index, input) in inputs.iter_mut().enumerate() {
            if let Some(Value::Tensor(bias)) = input
                && is_perturbed
                && self.model.input_role(id, index) == InputRole::CancellingBias
            {
                *bias = perturb(bias, id.0.into());
            }
        }
        let results = self.apply(id, &inputs)?;
        inputs.iter().flatten().filter_map(|input| input.tensor().ok()).for_each(Tensor::evict);
        for (&output, mut result) in node.outputs.iter().zip(results) {
            let Some(output) = output else { continue };
            if let Value::Tensor(tensor) = &mut result
                && is_perturbed
                && is_wide_float(tensor.dtype())
                && self.model.origin(output) > Origin::Shapes
            {
                *tensor = perturb(tensor, output.0.into());
            }
            self.values.insert(output, result);
        }
        Ok(())
    }

    pub(super) fn operand(&self, node: NodeId, operand: ValueId) -> Result<Value, Failure> {
        let module = &self.model.module;
        self.get(operand).ok_or_else(|| {
            let node = module.describe_node(node);
            let value = module.describe_value(operand);
            Failure::NotRun(format!("{node} reads {value}, of which no sample can be made"))
        })
    }

    /// Arithmetic on shapes and constants is left alone: how it rounds is the same in every run, and so is part of what
    /// the model means.
    fn snap(&self, node: NodeId, inputs: &mut [Option<Value>]) {
        for (id, input) in self.model.inputs(node).zip(inputs) {
            if let (Some(id), Some(Value::Tensor(tensor))) = (id, input)
                && self.model.origin(id) > Origin::Shapes
                && is_wide_float(tensor.dtype())
            {
                *tensor = self.tape().snap(tensor.clone());
            }
        }
    }

    fn apply(&mut self, id: NodeId, inputs: &[Option<Value>]) -> Result<Vec<Value>, Failure> {
        let Prepared { module, registry, .. } = self.model;
        let node = &module[id];
        if node.attributes.graphs().next().is_some() {
            return self.run_in_session(id);
        }
        let blame = |error: ops::Error| Failure::of(&module.describe_node(id), &error);
        // Kernels pack any input that is constant, and some need their weights when they are built.
        let fact = |(id, value): (Option<ValueId>, &Option<Value>)| match value.as_ref()? {
            value if self.model.origin(id?) == Origin::Shapes => Some(value.fact()),
            value => Some(Fact::from(value.ty())),
        };
        let facts = Vec::from_iter(self.model.inputs(id).zip(inputs).map(fact));
        let site = Site {
            op: &node.op,
            version: version(module, &node.op),
            attributes: &node.attributes,
            inputs: &Vec::from_iter(facts.iter().map(Option::as_ref)),
            outputs: node.outputs.len(),
            module: Some(module),
        };
        registry.facts(&site).map_err(blame)?;
        let instance = Instance::new(registry, &site, &Slab::default()).map_err(blame)?;
        if matches!(instance.kernel.body, Body::Formula(_)) {
            return self.run_in_session(id);
        }
        let apply = || instance.apply_cancellably(inputs, &self.resources.pool, self.max_bytes);
        loop {
            match limited(|| !self.may_go_on(), apply).map_err(|_| Failure::too_slow(&module.describe_node(id)))? {
                Err(ops::Error::Waiting) if self.streams.close_empty_channels() => {}
                results => return results.map_err(blame),
            }
        }
    }
}

/// A constant, or an input's default.
pub(super) fn stored(model: &Prepared, value: ValueId) -> Option<Value> {
    match &model.module[value].weight {
        // A deferred weight is computed for each use, and does not stay in memory.
        Some(Weight::Dense(tensor)) => Some(tensor.detached().into()),
        Some(Weight::Sparse(sparse)) => sparse.to_dense(MAX_BYTES).ok().map(Value::from),
        None => model.constant(value).cloned().map(Value::from),
    }
}

/// Moves each element by up to a tenth of the tolerance of its type.
fn perturb(original: &Tensor, seed: u64) -> Tensor {
    let share = tolerance(original.dtype()).unwrap_or(0.) / 10.;
    let moved = fold_floats(original, Vec::with_capacity(original.len()), |mut moved, element| {
        moved.push(element * (1. + share * (2. * unit(split_mix(seed, moved.len() as u64)) - 1.)));
        moved
    });
    tensor(original.dtype(), original.shape(), moved.into_iter()).unwrap_or_else(|| original.clone())
}
