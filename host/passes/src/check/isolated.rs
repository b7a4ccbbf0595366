//! A changed region run alone, on values that samples of the model's inputs would seldom bring to it.
//!
//! A pass may rely on what the nodes before the region compute, as when it drops a `Relu` after a `Sigmoid`. So those
//! nodes run too, back to the nearest inputs and layers with weights, and only there are values drawn. Shapes, masks and
//! indices stay as they were recorded.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::{HashMap, HashSet};
use tensorcell_ir::{AttributeValue, Node, NodeId, Tensor, ValueId, element_count};
use tensorcell_ops::Value;

use super::changes::Changes;
use super::compare::{Difference, Finiteness, HUGE, difference, is_real, is_within_noise};
use super::discontinuities::{Tape, is_discontinuous};
use super::draw::{Draw, bounds};
use super::evaluator::{Evaluator, Failure, Resources, stored};
use super::prepared::{Origin, Prepared};
use super::recording::Recording;
use super::region::{Cone, Region};
use super::samples::tensor;

/// How many nodes before a region run with it, unless a difference has to be confirmed.
const CONTEXT: usize = 24;
/// Constants of more elements than this are weights.
const FEW: usize = 16;

/// The old nodes that run before the region, and where their inputs come from.
struct Context {
    nodes: Vec<NodeId>,
    drawn: Vec<ValueId>,
    recorded: Vec<(ValueId, Value)>,
}

enum Outcome {
    Equal,
    /// The original refuses the values, or makes them non-finite.
    Skipped,
    Differs(Difference),
}

pub(super) struct Isolated<'a> {
    pub changes: &'a Changes<'a>,
    pub resources: &'a Resources,
    pub recording: &'a Recording,
    pub region: &'a Region,
    pub tolerance: f64,
}

impl Isolated<'_> {
    /// Looks for values on which the two sides differ. `passed` remembers the regions that have none, by their structure.
    pub fn counterexample(&self, passed: &mut HashSet<u64>) -> Option<(Difference, Draw)> {
        let near = self.context(false)?;
        let structure = self.structure(&near);
        if near.drawn.is_empty() || passed.contains(&structure) {
            return None;
        }
        // Drawn values are independent, but one may be computed from another, and the pass may have used that.
        let found = self.search(&near).and_then(|_| self.search(&self.context(true)?));
        passed.extend(found.is_none().then_some(structure));
        found
    }

    /// With `is_closed`, it goes back until no drawn value can depend on another.
    fn context(&self, is_closed: bool) -> Option<Context> {
        let old = self.changes.old;
        let key = |value: ValueId| (old.producer(value).map_or(0, |node| old.position(node)), value);
        let mut pending = BTreeSet::from_iter(self.region.inputs().map(key));
        let mut context = Context { nodes: Vec::new(), drawn: Vec::new(), recorded: Vec::new() };
        while let Some((_, value)) = pending.pop_last() {
            let is_data = |value: ValueId| old.origin(value) == Origin::Data;
            let is_followed = |&node: &NodeId| {
                let goes_on = match is_closed {
                    true => !old.has_weights(node) || pending.iter().any(|&(_, other)| is_data(other)),
                    false => !old.has_weights(node) && context.nodes.len() < CONTEXT,
                };
                goes_on && is_data(value) && old.is_pure(node) && !self.recording.failures.contains_key(&node)
            };
            let ty = self.recording.summaries.get(&value).map(|summary| &summary.ty);
            let is_numeric = ty.is_some_and(|ty| ty.is_tensor() && (is_real(ty.dtype()) || ty.dtype().is_integer()));
            match old.producer(value).filter(is_followed) {
                Some(node) if context.nodes.last() == Some(&node) => {}
                Some(node) => {
                    context.nodes.push(node);
                    pending.extend(old.operands(node).filter(|&operand| !old.is_constant(operand)).map(key));
                }
                None if is_data(value) && is_numeric => context.drawn.push(value),
                None => context.recorded.push((value, self.recorded(value)?)),
            }
        }
        context.nodes.reverse();
        let has_effects = |model: &Prepared, cone: &Cone| cone.nodes.iter().any(|&node| model.has_effects(node));
        (!has_effects(old, &self.region.old) && !has_effects(self.changes.new, &self.region.new)).then_some(context)
    }

    fn recorded(&self, value: ValueId) -> Option<Value> {
        self.recording.values.get(&value).cloned().or_else(|| stored(self.changes.old, value))
    }

    fn sides(&self) -> [(&Prepared, &Cone); 2] {
        [(self.changes.old, &self.region.old), (self.changes.new, &self.region.new)]
    }

    /// A hash that is equal for regions that do the same to the same types, as those of a model's layers often do.
    fn structure(&self, context: &Context) -> u64 {
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        let mut numbers = HashMap::default();
        let bindings: HashMap<_, _> = self.region.bindings.iter().copied().collect();
        let old_nodes = [&context.nodes[..], &self.region.old.nodes].concat();
        for (is_new, model, nodes) in
            [(false, self.changes.old, &old_nodes), (true, self.changes.new, &self.region.new.nodes)]
        {
            let mut describe = |value: ValueId, hasher: &mut dyn Hasher| {
                let bound = bindings.get(&value).filter(|_| is_new);
                let key = bound.map_or((is_new, value), |&old| (false, old));
                let next = numbers.len();
                let ty = self.recording.summaries.get(&key.1).filter(|_| !key.0).map(|summary| &summary.ty);
                (numbers.entry(key).or_insert(next), ty, model.constant(value)).hash(&mut &mut *hasher);
            };
            for &id in nodes {
                let node = &model.module[id];
                (&node.op, format!("{:?}", node.attributes)).hash(&mut hasher);
                model
                    .operands(id)
                    .chain(node.outputs.iter().flatten().copied())
                    .for_each(|it| describe(it, &mut hasher));
            }
            describe(if is_new { self.region.new.result } else { self.region.old.result }, &mut hasher);
        }
        hasher.finish()
    }

    fn search(&self, context: &Context) -> Option<(Difference, Draw)> {
        let constants = self.constants();
        let is_small = |value: &ValueId| self.shape(*value).is_some_and(|shape| element_count(&shape) < Some(64));
        let nodes =
            || self.sides().into_iter().flat_map(|(model, cone)| cone.nodes.iter().map(|&it| &model.module[it]));
        // An integer may count the rounds of a loop.
        let has_loop = nodes().any(|node| node.attributes.graphs().next().is_some() && !node.op.is("If"));
        let count = |is_counted: fn(bool) -> bool| {
            context
                .drawn
                .iter()
                .filter(|value| is_counted(self.recording.summaries[*value].ty.dtype().is_integer()))
                .count()
        };
        let with_integers =
            [(count(|is_integer| !is_integer) > 0).then_some(false), (count(|it| it) > 0 && !has_loop).then_some(true)];
        for draws_integers in with_integers.into_iter().flatten() {
            let attempt = |draw: Draw| match self
                .resources
                .allowance
                .changed(|| self.run(context, draw, &constants, draws_integers))
            {
                Outcome::Differs(difference) => Err((difference, draw)),
                outcome => Ok(matches!(outcome, Outcome::Equal)),
            };
            let attempts = || {
                for bound in bounds(&constants) {
                    let mut has_run = attempt(Draw::Between(bound, -bound))?;
                    if context.drawn.iter().any(is_small) {
                        has_run &= attempt(Draw::Between(-bound, bound))?;
                    }
                    if !has_run {
                        attempt(Draw::Between(bound, bound / 100.))?;
                    }
                }
                if nodes().any(is_discontinuous) {
                    attempt(Draw::Constants)?;
                }
                Ok(())
            };
            if let Err(found) = attempts() {
                return Some(found);
            }
        }
        None
    }

    fn shape(&self, value: ValueId) -> Option<tensorcell_ir::Shape> {
        self.recording.summaries.get(&value)?.ty.tensor()?.shape()
    }

    /// The numbers in the changed nodes. Huge ones count only where they are compared with, since others fill masks.
    fn constants(&self) -> Vec<f64> {
        let mut constants = vec![0.];
        for (model, cone) in self.sides() {
            let graphs = cone.nodes.iter().flat_map(|&node| model.module[node].attributes.graphs());
            let inner = graphs.flat_map(|graph| model.module.graphs_within(graph)).flat_map(|graph| model.nodes(graph));
            for &id in cone.nodes.iter().chain(inner) {
                let node = &model.module[id];
                let limit = if compares(node) { 1e36 } else { HUGE };
                let tensors = model.inputs(id).flatten().filter_map(|input| model.constant(input));
                let numbers = tensors.filter(|tensor| tensor.len() <= FEW).flat_map(Tensor::to_f64s).flatten();
                let attributes = node.attributes.0.iter().filter_map(|attribute| match attribute.value {
                    AttributeValue::Float(float) => Some(f64::from(float)),
                    _ => None,
                });
                constants.extend(numbers.chain(attributes).filter(|number| number.abs() < limit));
            }
        }
        constants.sort_unstable_by(f64::total_cmp);
        constants.dedup();
        constants
    }

    fn run(&self, context: &Context, draw: Draw, constants: &[f64], draws_integers: bool) -> Outcome {
        let (old, new) = (self.changes.old, self.changes.new);
        let mut original = Evaluator::new(old, self.resources, Tape::new(self.tolerance));
        original.values.extend(context.recorded.iter().cloned());
        for (seed, &id) in (0..).zip(&context.drawn) {
            let dtype = self.recording.summaries[&id].ty.dtype();
            let value = match self.shape(id) {
                Some(shape) if draws_integers || is_real(dtype) => {
                    let elements =
                        (0..element_count(&shape).unwrap_or(0)).map(|index| draw.element(seed, index, constants));
                    tensor(dtype, &shape, elements).map(Value::from)
                }
                _ => self.recorded(id),
            };
            let Some(value) = value else { return Outcome::Skipped };
            original.values.insert(id, value);
        }
        if !self.evaluate(&mut original, &context.nodes) {
            return Outcome::Skipped;
        }
        let inputs = original.values.clone();
        if !self.evaluate(&mut original, &self.region.old.nodes) {
            return Outcome::Skipped;
        }
        let Some(expected) = original.get(self.region.old.result) else { return Outcome::Skipped };
        let mut changed = Evaluator::new(new, self.resources, original.tape().rewound());
        changed.values.extend(self.region.bindings.iter().filter_map(|&(new, old)| Some((new, original.get(old)?))));
        for &node in &self.region.new.nodes {
            match changed.compute(node) {
                Ok(()) => {}
                Err(Failure::Refused(reason)) => return Outcome::Differs(Difference::Refused(reason)),
                Err(_) => return Outcome::Skipped,
            }
        }
        let Some(found) = changed.get(self.region.new.result) else { return Outcome::Skipped };
        let Some(wrong) = difference(&expected, &found, self.tolerance) else { return Outcome::Equal };

        let perturbed = HashSet::from_iter(self.region.old.nodes.iter().copied());
        let mut noisy = Evaluator::new(old, self.resources, Tape::new(self.tolerance));
        (noisy.values, noisy.perturbed) = (inputs, Some(&perturbed));
        let has_run = self.evaluate(&mut noisy, &self.region.old.nodes);
        match noisy.get(self.region.old.result) {
            Some(noisy) if has_run && !is_within_noise(&wrong, &expected, &noisy) => Outcome::Differs(wrong),
            _ => Outcome::Skipped,
        }
    }

    /// Computes old nodes. Returns whether their results have the recorded shapes, and no NaN or new infinity.
    fn evaluate(&self, evaluator: &mut Evaluator<'_>, nodes: &[NodeId]) -> bool {
        let summaries = &self.recording.summaries;
        nodes.iter().all(|&node| {
            let results = || self.changes.old.module[node].outputs.iter().flatten();
            let bytes =
                |value: &ValueId| summaries.get(value)?.ty.dtype().bytes_for(element_count(&self.shape(*value)?)?);
            evaluator.max_bytes = results().filter_map(bytes).sum::<usize>().saturating_mul(4).max(64 << 20);
            self.resources.allowance.exempt(|| evaluator.compute(node)).is_ok()
                && results().all(|result| {
                    evaluator.values.get(result).zip(summaries.get(result)).is_some_and(|(value, summary)| {
                        let Finiteness { has_nan, has_infinity, .. } = Finiteness::of(value);
                        value.ty() == summary.ty && !has_nan && (summary.finiteness.has_infinity || !has_infinity)
                    })
                })
        })
    }
}

fn compares(node: &Node) -> bool {
    is_discontinuous(node) || ["Clip", "Max", "Min"].iter().any(|name| node.op.is(name))
}
