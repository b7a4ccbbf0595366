//! One run of the model as it was before the pass.
//!
//! A node that cannot be computed gets synthetic results, so the run reaches the nodes after it. Subgraphs that the
//! model does not choose are evaluated too, if they are wanted.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tensorcell_ir::{DType, Dim, GraphId, Module, Name, NodeId, Site, Tensor, TensorType, Type, ValueId};
use tensorcell_ops::{ScanLayout, Value};

use super::difference::{Finiteness, fold_floats, is_wide_float};
use super::discontinuities::Tape;
use super::evaluator::{Evaluator, Failure};
use super::prepared::{Origin, Prepared};
use super::samples::Sample;
use super::synthesis::synthetic_value;
use super::values::{Generator, drain};
use crate::rules::version;

/// Values of up to this many bytes are always kept.
const ALWAYS_KEPT_BYTES: usize = 1 << 14;
/// The most bytes for all larger values that are kept.
const MAX_KEPT: usize = 1 << 30;
/// After this long, plus some time for each byte of the weights, loops and long kernels are given up.
const MAX_TIME: Duration = Duration::from_secs(20);
const NANOSECONDS_PER_BYTE: u64 = 20;

/// What is recorded about every value, also of those that are not kept.
#[derive(Clone)]
pub(super) struct Summary {
    pub ty: Type,
    pub finiteness: Finiteness,
}

/// The values that the original model computed from a sample.
pub(super) struct Recording {
    pub values: HashMap<ValueId, Value>,
    pub summaries: HashMap<ValueId, Summary>,
    /// The nodes whose results are synthetic, or missing.
    pub failures: HashMap<NodeId, Failure>,
    /// The subgraphs that were evaluated.
    pub visited: HashSet<GraphId>,
    /// Those that the model chose.
    pub taken: HashSet<GraphId>,
    pub tape: Tape,
    /// What was left in the readers and channels among the inputs and the outputs.
    pub streams: Vec<(Name, Vec<Tensor>)>,
    /// Whether the model's own path had a node that refused synthetic values.
    pub has_refusals: bool,
    /// How many dynamic axes the sample and the synthetic values have.
    pub dynamic_axes: usize,
}

/// What a recording is for.
pub(super) struct RecordingOptions<'a> {
    /// The subgraphs to evaluate even if the model does not choose them. `None` stands for all.
    pub graphs: Option<&'a HashSet<GraphId>>,
    /// The large values to keep, beside outputs and whatever cannot be drawn anew. `None` keeps no large value.
    pub values: Option<&'a HashSet<ValueId>>,
    /// Whether to continue where a node refuses the sample, or selects nothing from it.
    pub ignores_refusals: bool,
}

struct Recorder<'a> {
    evaluator: Evaluator<'a>,
    generator: Generator,
    wanted: RecordingOptions<'a>,
    recording: Recording,
    /// How many nodes on the model's own path had no results, and how many values were guessed for it.
    guesses: usize,
    kept_bytes: usize,
}

/// Gives the inputs their values, and returns those that must be synthesised.
pub(super) fn bind_inputs(evaluator: &mut Evaluator<'_>, sample: &Sample) -> (Generator, Vec<ValueId>) {
    let module = &evaluator.model.module;
    let mut generator = Generator::new(sample.recipe, sample.dynamic_axes);
    let given: HashMap<_, _> = sample.inputs.iter().map(|(name, tensor)| (name, tensor)).collect();
    let mut open = Vec::new();
    for &input in &module[Module::MAIN].inputs {
        let Some(&tensor) = given.get(&module[input].name) else {
            open.extend(module[input].weight.is_none().then_some(input));
            continue;
        };
        note_sizes(&mut generator, module[input].declared.as_deref(), tensor);
        evaluator.values.insert(input, tensor.clone().into());
    }
    open.retain(|&input| {
        let declared = module[input].declared.as_deref().filter(|ty| ty.is_non_onnx());
        let value = declared.and_then(|ty| generator.value(&module[input].name, ty));
        value.map(|value| evaluator.values.insert(input, value)).is_none()
    });
    evaluator.streams = std::mem::take(&mut generator.streams);
    (generator, open)
}

fn note_sizes(generator: &mut Generator, ty: Option<&Type>, tensor: &Tensor) {
    let dims = ty.and_then(|ty| ty.tensor()?.dims.as_deref()).unwrap_or_default();
    for (dim, &size) in dims.iter().zip(tensor.shape()).filter(|(dim, _)| matches!(dim, Dim::Symbolic(_))) {
        generator.sizes.entry(dim.clone()).or_insert(size);
    }
}

/// What is left in the readers and channels that a run was given, or gives.
pub(super) fn drain_streams(evaluator: &Evaluator<'_>) -> Vec<(Name, Vec<Tensor>)> {
    let module = &evaluator.model.module;
    let mut streams = evaluator.streams.drain();
    for (&output, source) in module[Module::MAIN].outputs.iter().zip(evaluator.model.outputs(Module::MAIN)) {
        if let Some(value @ (Value::Reader(_) | Value::Channel(_) | Value::Tuple(_))) = &evaluator.get(source) {
            streams.push((module[output].name.clone(), drain(value)));
        }
    }
    streams
}

impl Recording {
    /// The error says why the model refuses the sample.
    pub fn new<'a>(
        mut evaluator: Evaluator<'a>,
        sample: &Sample,
        wanted: RecordingOptions<'a>,
    ) -> Result<Self, String> {
        let meter = evaluator.resources.meter.clone();
        let for_weights = NANOSECONDS_PER_BYTE.saturating_mul(evaluator.model.module.weight_bytes() as u64);
        evaluator.deadline = meter.elapsed() + MAX_TIME + Duration::from_nanos(for_weights);
        let (generator, open) = bind_inputs(&mut evaluator, sample);
        let recording = Self {
            values: HashMap::default(),
            summaries: HashMap::default(),
            failures: HashMap::default(),
            visited: HashSet::default(),
            taken: HashSet::default(),
            tape: evaluator.tape().clone(),
            streams: Vec::new(),
            has_refusals: false,
            dynamic_axes: 0,
        };
        let mut recorder = Recorder { evaluator, generator, wanted, recording, guesses: open.len(), kept_bytes: 0 };
        meter.baseline(|| {
            recorder.synthesize(&open);
            recorder.graph(Module::MAIN, true)
        })?;
        let Recorder { evaluator, generator, recording, .. } = recorder;
        let tape = evaluator.tape().clone();
        let streams = drain_streams(&evaluator);
        let Evaluator { values, taken, .. } = evaluator;
        Ok(Self { values, taken, tape, streams, dynamic_axes: generator.dynamic_axes, ..recording })
    }
}

impl Recorder<'_> {
    /// `is_taken` says whether the graph is on the model's own path.
    fn graph(&mut self, graph: GraphId, is_taken: bool) -> Result<(), String> {
        let model = self.evaluator.model;
        self.recording.visited.insert(graph);
        self.evaluator.taken.extend(is_taken.then_some(graph));
        model.module[graph].inputs.iter().for_each(|&input| self.summarise(input));
        for &node in model.nodes(graph) {
            if self.evaluator.resources.meter.should_stop() {
                return Err("the check was stopped".into());
            }
            if let Err(failure) = self.node(node, is_taken)? {
                let is_refusal = is_taken && matches!(failure, Failure::Refused(_));
                if is_refusal && !self.wanted.ignores_refusals && self.guesses == 0 {
                    return Err(failure.reason().into());
                }
                self.recording.has_refusals |= is_refusal;
                self.guesses += usize::from(is_taken);
                self.recording.failures.insert(node, failure);
                let results = model.module[node].outputs.iter().flatten().copied();
                self.synthesize(&Vec::from_iter(results.filter(|result| !self.evaluator.values.contains_key(result))));
            }
            model.module[node].outputs.iter().flatten().for_each(|&output| self.summarise(output));
            self.release(node);
        }
        Ok(())
    }

    fn node(&mut self, node: NodeId, is_taken: bool) -> Result<Result<(), Failure>, String> {
        let model = self.evaluator.model;
        let branch = self.evaluator.branch(node);
        let guesses = self.guesses;
        for inner in model.module[node].attributes.graphs() {
            if branch == Some(inner) && is_taken {
                self.graph(inner, true)?;
            } else if branch == Some(inner) || self.wanted.graphs.is_none_or(|graphs| graphs.contains(&inner)) {
                self.bind_first_iteration(node, inner);
                self.graph(inner, false)?;
            }
        }
        let not_run = |why: &str| Err(Failure::NotRun(format!("{} {why}", model.module.describe_node(node))));
        if let Some(branch) = branch {
            self.evaluator.take_results(node, branch);
            let failure = model.nodes(branch).iter().find_map(|inner| self.recording.failures.get(inner));
            let failure = failure.map(|failure| Failure::NotRun(failure.reason().into()));
            return Ok(failure.filter(|_| self.guesses > guesses || !is_taken).map_or(Ok(()), Err));
        }
        if !is_taken && model.has_effects(node) {
            return Ok(not_run("has effects, and no sample reaches it"));
        }
        let outcome = self.evaluator.compute(node);
        if outcome.is_ok() && self.wanted.ignores_refusals && self.has_selected_nothing(node) {
            model.module[node].outputs.iter().flatten().for_each(|output| _ = self.evaluator.values.remove(output));
            return Ok(not_run("selects nothing from any sample"));
        }
        Ok(outcome)
    }

    /// Whether a result whose size depends on the data has come out empty, as a detector's do on noise.
    fn has_selected_nothing(&self, node: NodeId) -> bool {
        let module = &self.evaluator.model.module;
        module[node].outputs.iter().flatten().any(|output| {
            let Some(Value::Tensor(tensor)) = self.evaluator.values.get(output) else { return false };
            let mut axes = module[*output].fact.dims().unwrap_or_default().iter().zip(tensor.shape());
            axes.any(|(dim, &size)| size == 0 && dim.is_unconstrained() && self.generator.known_size(dim).is_none())
        })
    }

    /// Gives a body the inputs of its first iteration. Zeros show little, so a state that starts as zeros is replaced
    /// by a synthetic one.
    fn bind_first_iteration(&mut self, node: NodeId, body: GraphId) {
        let model = self.evaluator.model;
        let given = Vec::from_iter(model.inputs(node).map(|input| self.evaluator.get(input?)));
        let first_iteration = first_iteration(model, node, given, &mut self.generator);
        let mut open = Vec::new();
        for (index, &input) in model.module[body].inputs.iter().enumerate() {
            let value = first_iteration.get(index).cloned().flatten().and_then(|value| match value.tensor() {
                Ok(tensor) if is_wide_float(tensor.dtype()) && fold_floats(tensor, true, |all, it| all && it == 0.) => {
                    self.generator.value(&model.module[input].name, &value.ty())
                }
                _ => Some(value),
            });
            match value {
                Some(value) => _ = self.evaluator.values.insert(input, value),
                None => open.push(input),
            }
        }
        self.synthesize(&open);
    }

    fn synthesize(&mut self, values: &[ValueId]) {
        for &id in values {
            if let Some(value) = synthetic_value(&self.evaluator, &mut self.generator, id) {
                self.evaluator.values.insert(id, value);
            }
        }
    }

    fn summarise(&mut self, id: ValueId) {
        let Some(value) = self.evaluator.get(id) else { return };
        if let Value::Tensor(tensor) = &value {
            note_sizes(&mut self.generator, Some(&self.evaluator.model.module[id].fact.ty), tensor);
            self.evaluator.observer.iter().for_each(|observer| observer(id, tensor));
        }
        self.recording.summaries.insert(id, Summary { ty: value.ty(), finiteness: Finiteness::of(&value) });
    }

    fn release(&mut self, node: NodeId) {
        let Self { evaluator, wanted, recording, kept_bytes, .. } = self;
        let model = evaluator.model;
        evaluator.release(node, |id, value| {
            let Value::Tensor(tensor) = value else { return true };
            let is_computed = model.producer(id).is_some_and(|producer| !recording.failures.contains_key(&producer));
            let Some(wanted) = wanted.values.filter(|_| is_computed && tensor.byte_size() > ALWAYS_KEPT_BYTES) else {
                return wanted.values.is_some();
            };
            let can_be_drawn = model.origin(id) == Origin::Data && is_wide_float(tensor.dtype());
            let is_kept = (wanted.contains(&id) || !can_be_drawn) && *kept_bytes < MAX_KEPT;
            *kept_bytes += if is_kept { tensor.byte_size() } else { 0 };
            is_kept
        });
    }
}

/// What ONNX's loops give their bodies in the first iteration, from the node's inputs. Scanned items are synthetic.
fn first_iteration(
    model: &Prepared,
    id: NodeId,
    given: Vec<Option<Value>>,
    generator: &mut Generator,
) -> Vec<Option<Value>> {
    let node = &model.module[id];
    if node.op.is("Loop") {
        let continues = Tensor::from_bytes(DType::Bool, &[], (&[1u8][..]).into()).ok();
        return [Some(Tensor::scalar(0i64).into()), continues.map(Value::from)]
            .into_iter()
            .chain(given.into_iter().skip(2))
            .collect();
    }
    if node.op.is("SequenceMap") {
        let first = |value: Value| value.sequence().map_or(Some(value.clone()), |it| Some(it.get(0)?.clone().into()));
        return given.into_iter().map(|value| first(value?)).collect();
    }
    let facts = Vec::from_iter(node.inputs.iter().map(|&input| Some(&*model.module[input?].fact)));
    let op = &node.op;
    let attributes = &node.attributes;
    let outputs = node.outputs.len();
    let site = Site { op, version: version(&model.module, op), attributes, inputs: &facts, outputs, module: None };
    let Some(layout) = ScanLayout::of(&site).ok().filter(|layout| op.is("Scan") && !layout.batched) else {
        return Vec::new();
    };
    let item = |(value, &(axis, _)): (&Option<Value>, &(i64, bool))| {
        let tensor = value.as_ref()?.tensor().ok()?;
        let axis = axis.checked_rem_euclid(tensor.shape().len() as i64)? as usize;
        let dims = tensor.shape().iter().enumerate().filter(|&(index, _)| index != axis).map(|(_, &size)| size.into());
        generator.value(&node.name, &TensorType::new(tensor.dtype(), dims).into())
    };
    let items = Vec::from_iter(given[layout.carried..].iter().zip(&layout.inputs).map(item));
    given.into_iter().take(layout.carried).chain(items).collect()
}
