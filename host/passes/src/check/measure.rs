//! The ranges that a model's values take on samples, for passes that convert it to a narrower type.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use tensorcell_base::Message;
use tensorcell_ir::{GraphId, Module, Name, Tensor, ValueId};

use super::Checking;
use super::difference::{fold_floats, is_wide_float};
use super::discontinuities::Tape;
use super::evaluator::{Evaluator, Resources};
use super::prepared::{Prepared, inline_functions};
use super::recording::{Recording, RecordingOptions};
use super::samples::Sample;
use super::search::{Attempt, Search, Task};
use tensorcell_sandbox::RelativeMeter;

/// The least and the greatest finite element. The first is the larger if there is none.
type Range = (f64, f64);

const EMPTY: Range = (f64::INFINITY, f64::NEG_INFINITY);

/// What runs of a model have shown.
#[derive(Default)]
pub(crate) struct Ranges {
    values: HashMap<ValueId, Range>,
    /// Why no sample has run through the whole model, if none has.
    pub gap: Option<Message>,
}

impl Ranges {
    /// `None` for a value that no run has computed from the model's inputs. One that had no finite element is 0 to 0.
    pub fn get(&self, value: ValueId) -> Option<Range> {
        self.values.get(&value).map(|&(least, greatest)| if least <= greatest { (least, greatest) } else { (0., 0.) })
    }
}

impl Checking {
    /// Runs the model on the given inputs, or else on samples.
    pub fn measure(&self, module: &Module, meter: &Arc<RelativeMeter>) -> Ranges {
        let mut inlined = module.clone();
        if let Err(reason) = inline_functions(&mut inlined, &self.operators) {
            return Ranges { gap: Some(reason.into()), ..Ranges::default() };
        }
        let model = Prepared::new(inlined, &self.operators, meter);
        let resources = Resources::new(meter);
        let mut task =
            Measuring { model: &model, resources: &resources, ranges: HashMap::default(), gap: None, has_run: false };
        let mut search = Search::new(&model, &self.inputs, meter);
        let Ok(()) = search.run(&mut task);
        let gap = (!task.has_run).then(|| search.explain(task.gap.as_deref().unwrap_or("no sample suits it").into()));

        // What takes the place of an inlined call's result has its name.
        let alive = |module: &Module| {
            Vec::from_iter((0..module.value_bound() as u32).map(ValueId).filter(|&id| module.value(id).is_ok()))
        };
        let named: HashMap<&Name, _> =
            alive(&model.module).into_iter().map(|id| (&model.module[id].name, id)).collect();
        let range = |id: ValueId| {
            let own = if model.module.value(id).is_ok() {
                id
            } else {
                *named.get(&module[id].name).filter(|_| !module[id].name.is_empty())?
            };
            Some((id, *task.ranges.get(&model.source(own))?))
        };
        Ranges { values: alive(module).into_iter().filter_map(range).collect(), gap }
    }
}

struct Measuring<'a> {
    model: &'a Prepared,
    resources: &'a Resources,
    ranges: HashMap<ValueId, Range>,
    /// The first node of the model's own path that did not run.
    gap: Option<String>,
    /// Whether a sample has run along the whole of that path.
    has_run: bool,
}

fn widen(range: &mut Range, (least, greatest): Range) {
    *range = (range.0.min(least), range.1.max(greatest));
}

fn range_of(tensor: &Tensor) -> Range {
    fold_floats(tensor, EMPTY, |range, x| if x.is_finite() { (range.0.min(x), range.1.max(x)) } else { range })
}

impl Measuring<'_> {
    /// Collects the values that follow from synthetic results, and so say nothing about the model.
    fn find_synthetic(&self, graph: GraphId, recording: &Recording, synthetic: &mut HashSet<ValueId>) {
        for &node in self.model.nodes(graph) {
            let reads_one = self.model.inputs(node).flatten().any(|input| synthetic.contains(&input));
            for inner in self.model.module[node].attributes.graphs() {
                synthetic.extend(self.model.module[inner].inputs.iter().filter(|_| reads_one));
                self.find_synthetic(inner, recording, synthetic);
            }
            if recording.failures.contains_key(&node) || self.model.operands(node).any(|it| synthetic.contains(&it)) {
                synthetic.extend(self.model.module[node].outputs.iter().flatten());
            }
        }
    }
}

impl Task for Measuring<'_> {
    type Error = Infallible;
    const NEEDS_EXTREME_VALUES: bool = true;

    fn attempt(&mut self, sample: &Sample, ignores_refusals: bool) -> Result<Attempt, Infallible> {
        let seen = Arc::new(Mutex::new(HashMap::<ValueId, Range>::default()));
        let mut evaluator = Evaluator::new(self.model, self.resources, Tape::new(0.));
        let shared = seen.clone();
        evaluator.observer = Some(Arc::new(move |value, tensor| {
            if is_wide_float(tensor.dtype()) {
                let range = range_of(tensor);
                widen(shared.lock().unwrap_or_else(PoisonError::into_inner).entry(value).or_insert(EMPTY), range);
            }
        }));
        let recording = match Recording::new(
            evaluator,
            sample,
            RecordingOptions { graphs: None, values: None, ignores_refusals },
        ) {
            Ok(recording) => recording,
            Err(reason) => return Ok(Attempt::Refused(reason)),
        };
        let mut synthetic = HashSet::default();
        self.find_synthetic(Module::MAIN, &recording, &mut synthetic);
        let mut outputs =
            self.model.outputs(Module::MAIN).filter_map(|output| Some((output, recording.summaries.get(&output)?)));
        // What comes after a NaN is not measured.
        let unusable = outputs.find(|(_, summary)| summary.finiteness.has_nan);
        let unusable =
            unusable.map(|(output, _)| format!("{} has NaN on the samples", self.model.module.describe_value(output)));
        let is_empty = |output: ValueId| recording.summaries.get(&output).is_some_and(|it| !it.finiteness.has_finite);
        let is_blank =
            self.model.outputs(Module::MAIN).all(is_empty) && sample.inputs.iter().any(|(_, it)| it.is_empty());
        let unusable = unusable.or(is_blank.then(|| "the inputs are empty".to_owned()));
        let failure = self.model.nodes(Module::MAIN).iter().find_map(|node| recording.failures.get(node));
        let gap = failure.map(|failure| failure.reason().to_owned()).or(unusable.clone());
        for (value, range) in seen.lock().unwrap_or_else(PoisonError::into_inner).drain() {
            if !synthetic.contains(&value) {
                widen(self.ranges.entry(value).or_insert(EMPTY), range);
            }
        }
        self.has_run |= gap.is_none();
        self.gap = self.gap.take().or(gap);
        Ok(Attempt::Ran { suits: !recording.has_refusals && unusable.is_none(), dynamic_axes: recording.dynamic_axes })
    }

    fn is_done(&self) -> bool {
        self.has_run
    }
}
