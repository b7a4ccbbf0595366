//! A changed region run in isolation, on values that samples of the model's inputs would seldom bring to it.
//!
//! A pass may rely on what the nodes before the region compute, as when it drops a `Relu` after a `Sigmoid`. So those
//! nodes run too, back to the nearest inputs and layers with weights, and only there are values drawn. Shapes, masks
//! and indices stay as they were recorded.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::{HashMap, HashSet};
use tensorcell_ir::{AttributeValue, DType, Node, NodeId, Tensor, ValueId, element_count};
use tensorcell_ops::Value;

use super::changes::Changes;
use super::difference::{Difference, Finiteness, MASK_MAGNITUDE, difference, is_wide_float, is_within_noise};
use super::discontinuities::Tape;
use super::draw::{Draw, bounds};
use super::evaluator::{Evaluator, Failure, Resources, stored};
use super::prepared::{Origin, Prepared};
use super::recording::Recording;
use super::region::{Cone, Region};
use super::samples::tensor;

/// How many nodes before a region run with it, unless a difference has to be confirmed.
const MAX_CONTEXT_NODES: usize = 24;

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
    /// Whether the pass declares a tolerance. It then gets no values that make all results small, since the tolerance
    /// is a fraction of the largest.
    pub is_approximate: bool,
}

impl Isolated<'_> {
    /// Looks for values on which the two sides differ. `passed` remembers the regions that have none, by their
    /// structure.
    pub fn counterexample(&self, passed: &mut HashSet<u64>) -> Option<(Difference, Draw)> {
        let near = self.context(false)?;
        let structure = self.structure(&near);
        if (near.drawn.is_empty() && !self.has_conditions(&near)) || passed.contains(&structure) {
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
                let continues = match is_closed {
                    true => !old.has_weights(node) || pending.iter().any(|&(_, other)| is_data(other)),
                    false => !old.has_weights(node) && context.nodes.len() < MAX_CONTEXT_NODES,
                };
                continues && is_data(value) && old.is_pure(node) && !self.recording.failures.contains_key(&node)
            };
            let ty = self.recording.summaries.get(&value).map(|summary| &summary.ty);
            let is_numeric = ty.is_some_and(|ty| {
                ty.is_tensor() && (is_wide_float(ty.dtype()) || ty.dtype().is_integer() || ty.dtype() == DType::Bool)
            });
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
        // They choose among the branches of an `If`.
        context
            .recorded
            .iter()
            .filter(|(id, _)| self.is_condition(*id))
            .for_each(|(_, it)| it.tensor().ok().hash(&mut hasher));
        hasher.finish()
    }

    /// The nodes of both sides, each with its model.
    fn node_ids(&self) -> impl Iterator<Item = (&Prepared, NodeId)> {
        self.sides().into_iter().flat_map(|(model, cone)| cone.nodes.iter().map(move |&node| (model, node)))
    }

    fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.node_ids().map(|(model, node)| &model.module[node])
    }

    fn dtype(&self, value: ValueId) -> DType {
        self.recording.summaries.get(&value).map_or(DType::Undefined, |summary| summary.ty.dtype())
    }

    /// Whether a value holds booleans that follow from sizes.
    fn is_condition(&self, value: ValueId) -> bool {
        self.dtype(value) == DType::Bool && self.changes.old.origin(value) == Origin::Shapes
    }

    /// Whether the region reads such conditions, and both sides read the same values, so that they can safely be
    /// inverted.
    fn has_conditions(&self, context: &Context) -> bool {
        let recorded = || context.recorded.iter().map(|&(id, _)| id);
        let is_one_sided =
            |id: ValueId| self.region.inputs().any(|input| input == id) && !self.region.is_read_by_both(id);
        recorded().any(|id| self.is_condition(id))
            && !recorded().any(is_one_sided)
            && !self.nodes().any(|node| node.op.is("If"))
    }

    /// Draws the floats alone first, since the original refuses many integers.
    fn search(&self, context: &Context) -> Option<(Difference, Draw)> {
        let constants = self.constants(context);
        let has_floats = context.drawn.iter().any(|&value| is_wide_float(self.dtype(value)));
        // An integer may count the iterations of a loop.
        let has_loop = self.nodes().any(|node| node.attributes.graphs().next().is_some() && !node.op.is("If"));
        let has_integers = !has_loop && context.drawn.iter().any(|&value| !is_wide_float(self.dtype(value)));
        let floats = || has_floats.then(|| self.try_draws(context, &constants, false).err())?;
        let integers = || has_integers.then(|| self.try_draws(context, &constants, true).err())?;
        let conditions = || {
            self.has_conditions(context)
                .then(|| self.try_draw(context, Draw::OtherConditions, &constants, false).err())?
        };
        floats().or_else(integers).or_else(conditions)
    }

    fn try_draws(&self, context: &Context, constants: &[f64], draws_integers: bool) -> Result<(), (Difference, Draw)> {
        let attempt = |draw: Draw| self.try_draw(context, draw, constants, draws_integers);
        let is_small = |value: &&ValueId| self.shape(**value).is_some_and(|shape| element_count(&shape) < Some(64));
        let small = context.drawn.iter().filter(is_small).count();
        let mut bounds = bounds(constants, draws_integers);
        bounds.retain(|&bound| bound >= 1. || !self.is_approximate);
        for &bound in &bounds {
            // A few elements need several runs to meet each sign.
            let signs = [
                Draw::Between(bound, -bound),
                Draw::Between(-bound, bound),
                Draw::Opposed(bound, -bound),
                Draw::Opposed(-bound, bound),
            ];
            let mut has_run = true;
            for draw in signs.into_iter().take(1 << small.min(2)) {
                has_run &= attempt(draw)?;
            }
            if !has_run {
                attempt(Draw::Between(bound, bound / 100.))?;
            }
        }
        if self.is_approximate {
            return Ok(());
        }
        attempt(Draw::NEGATIVE)?;
        if self.node_ids().any(|(model, node)| model.compares(node)) || bounds.iter().any(|&bound| bound < 1.) {
            attempt(Draw::ZEROS)?;
        }
        let mut nodes = context.nodes.iter().map(|&node| (self.changes.old, node)).chain(self.node_ids());
        if nodes.any(|(model, node)| model.is_discontinuous(node)) {
            attempt(Draw::Constants).map(drop)
        } else {
            Ok(())
        }
    }

    /// Returns whether the two sides were compared, rather than skipped.
    fn try_draw(
        &self,
        context: &Context,
        draw: Draw,
        constants: &[f64],
        draws_integers: bool,
    ) -> Result<bool, (Difference, Draw)> {
        let run = || {
            self.inputs(context, draw, constants, draws_integers).map_or(Outcome::Skipped, |it| self.run(context, it))
        };
        match self.resources.meter.candidate(run) {
            Outcome::Differs(difference) => Err((difference, draw)),
            outcome => Ok(matches!(outcome, Outcome::Equal)),
        }
    }

    fn shape(&self, value: ValueId) -> Option<tensorcell_ir::Shape> {
        self.recording.summaries.get(&value)?.ty.tensor()?.shape()
    }

    /// The numbers in the changed nodes, and those that the nodes before them compare with. Huge ones count only where
    /// they are compared with, since others fill masks.
    fn constants(&self, context: &Context) -> Vec<f64> {
        let old = self.changes.old;
        let mut nodes =
            Vec::from_iter(context.nodes.iter().filter(|&&id| old.is_discontinuous(id)).map(|&id| (old, id)));
        for (model, cone) in self.sides() {
            nodes.extend(cone.nodes_within(model).map(|id| (model, id)));
        }
        let mut constants = vec![0.];
        for (model, id) in nodes {
            let node = &model.module[id];
            let limit = if model.compares(id) { 1e36 } else { MASK_MAGNITUDE };
            let attributes = node.attributes.0.iter().filter_map(|attribute| match attribute.value {
                AttributeValue::Float(float) => Some(f64::from(float)),
                _ => None,
            });
            let numbers = model.small_constants(id).flat_map(Tensor::to_f64s).flatten();
            // Bounds may be given by channel.
            let bounds = model.inputs(id).flatten().filter(|_| model.compares(id)).filter_map(|it| model.constant(it));
            let extremes = bounds.flat_map(Tensor::to_f64s).flat_map(|all| {
                [f64::min, f64::max].into_iter().filter_map(move |extreme| all.iter().copied().reduce(extreme))
            });
            constants.extend(numbers.chain(extremes).chain(attributes).filter(|number| number.abs() < limit));
        }
        constants.sort_unstable_by(f64::total_cmp);
        constants.dedup();
        constants
    }

    /// The values that the context starts from.
    fn inputs(
        &self,
        context: &Context,
        draw: Draw,
        constants: &[f64],
        draws_integers: bool,
    ) -> Option<HashMap<ValueId, Value>> {
        let mut inputs = HashMap::from_iter(context.recorded.iter().cloned());
        for (&id, value) in inputs.iter_mut().filter(|_| matches!(draw, Draw::OtherConditions)) {
            if let Some(condition) = value.tensor().ok().filter(|_| self.is_condition(id)) {
                let opposite = condition.bytes().iter().map(|&byte| f64::from(byte == 0));
                *value = tensor(DType::Bool, condition.shape(), opposite)?.into();
            }
        }
        for (number, &id) in context.drawn.iter().enumerate() {
            let dtype = self.dtype(id);
            let is_counter = self.changes.old.is_loop_counter(id);
            let element = |index| match draw.element(number, index, constants) {
                element if dtype == DType::Bool => f64::from(element > 0.),
                element if is_counter => element.abs(),
                element => element,
            };
            let value = match self.shape(id).filter(|_| draws_integers || is_wide_float(dtype)) {
                Some(shape) => tensor(dtype, &shape, (0..element_count(&shape)?).map(element))?.into(),
                None => self.recorded(id)?,
            };
            inputs.insert(id, value);
        }
        Some(inputs)
    }

    fn run(&self, context: &Context, inputs: HashMap<ValueId, Value>) -> Outcome {
        let old = self.changes.old;
        let new = self.changes.new;
        let tolerance = self.tolerance;
        let mut original = Evaluator::new(old, self.resources, Tape::new(tolerance));
        original.values = inputs;
        let Some(is_context_finite) = self.evaluate(&mut original, &context.nodes) else { return Outcome::Skipped };
        let inputs = original.values.clone();
        let Some(is_finite) = self.evaluate(&mut original, &self.region.old.nodes) else { return Outcome::Skipped };
        let Some(expected) = original.get(self.region.old.result) else { return Outcome::Skipped };

        let mut changed = Evaluator::new(new, self.resources, original.tape().rewound());
        changed.values.extend(self.region.bindings.iter().filter_map(|&(new, old)| Some((new, original.get(old)?))));
        for &node in &self.region.new.nodes {
            match changed.compute(node) {
                Ok(()) => {}
                Err(Failure::Refused(reason)) if is_finite => return Outcome::Differs(Difference::Refused(reason)),
                Err(_) => return Outcome::Skipped,
            }
        }
        let Some(found) = changed.get(self.region.new.result) else { return Outcome::Skipped };
        let wrong = match difference(&expected, &found, tolerance) {
            Some(wrong) if wrong.is_no_longer_finite() => return Outcome::Differs(wrong),
            None if is_finite && is_context_finite => return Outcome::Equal,
            Some(wrong) if (is_finite && is_context_finite) || self.differs_without_nan(&inputs, &expected) => wrong,
            _ => return Outcome::Skipped,
        };

        let perturbed = HashSet::from_iter(self.region.old.nodes.iter().copied());
        let mut noisy = Evaluator::new(old, self.resources, Tape::new(tolerance));
        noisy.values = inputs;
        noisy.perturbed = Some(&perturbed);
        match self.evaluate(&mut noisy, &self.region.old.nodes).and(noisy.get(self.region.old.result)) {
            Some(noisy) if !is_within_noise(&wrong, &expected, &noisy) => Outcome::Differs(wrong),
            _ => Outcome::Skipped,
        }
    }

    /// Whether the two sides still differ with 1 in place of each NaN and infinity that is computed, while the original
    /// gives what it gave. It then discards those, as a `Where` after a `Log` does, and they explain no difference.
    fn differs_without_nan(&self, inputs: &HashMap<ValueId, Value>, expected: &Value) -> bool {
        let run = |model, cone: &Cone, inputs| {
            let mut evaluator = Evaluator::new(model, self.resources, Tape::new(self.tolerance));
            evaluator.values = inputs;
            for &node in &cone.nodes {
                evaluator.values.values_mut().for_each(make_finite);
                evaluator.compute(node).ok()?;
            }
            evaluator.values.values_mut().for_each(make_finite);
            evaluator.get(cone.result)
        };
        let Region { old, new, bindings } = self.region;
        let bound = |&(new, old): &(ValueId, ValueId)| {
            Some((new, inputs.get(&old).cloned().or_else(|| stored(self.changes.old, old))?))
        };
        let agrees = |found: Value| difference(expected, &found, self.tolerance).is_none();
        run(self.changes.old, old, inputs.clone()).is_some_and(agrees)
            && run(self.changes.new, new, bindings.iter().filter_map(bound).collect()).is_some_and(|it| !agrees(it))
    }

    /// Computes old nodes, unless one refuses or gives another shape than was recorded. Returns whether their results
    /// have no NaN and no new infinity.
    fn evaluate(&self, evaluator: &mut Evaluator<'_>, nodes: &[NodeId]) -> Option<bool> {
        let mut is_finite = true;
        for &node in nodes {
            let results = || self.changes.old.module[node].outputs.iter().flatten();
            let bytes = |&value: &ValueId| self.dtype(value).bytes_for(element_count(&self.shape(value)?)?);
            evaluator.max_bytes = results().filter_map(bytes).sum::<usize>().saturating_mul(4).max(64 << 20);
            self.resources.meter.exempt(|| evaluator.compute(node)).ok()?;
            for result in results() {
                let summary = self.recording.summaries.get(result)?;
                let found = Finiteness::of(evaluator.values.get(result).filter(|value| value.ty() == summary.ty)?);
                is_finite &= !found.has_nan && (summary.finiteness.has_infinity || !found.has_infinity);
            }
        }
        Some(is_finite)
    }
}

/// Puts 1 in place of NaN and infinity.
fn make_finite(value: &mut Value) {
    let Finiteness { has_nan, has_infinity, .. } = Finiteness::of(value);
    let finite = value.tensor().ok().filter(|_| has_nan || has_infinity).and_then(|floats| {
        let numbers = floats.to_f64s()?.into_iter().map(|number| if number.is_finite() { number } else { 1. });
        tensor(floats.dtype(), floats.shape(), numbers)
    });
    if let Some(finite) = finite {
        *value = finite.into();
    }
}
