//! One run of the new model beside a recording of the old.
//!
//! It goes through the new nodes in order, and collects the pairs of values that are equal. A node that both models
//! have gives equal results from equal inputs. Any other pair is equal if it agrees on the sample, and if the
//! [`Region`] that leads to it also agrees when it runs [alone](Isolated). A pair that does not agree is no fault yet,
//! since later nodes may make up for it. The outputs of graphs and the inputs of unknown operators must agree.

use foldhash::{HashMap, HashSet};
use tensorcell_ir::{GraphId, Module, NodeId, ValueId};
use tensorcell_ops::Value;

use super::changes::{Changes, REACH};
use super::compare::{Difference, difference, first_difference, is_rounded_otherwise};
use super::evaluator::{Evaluator, Failure, Resources, stored};
use super::isolated::{Draw, Isolated};
use super::prepared::{Origin, Prepared};
use super::recording::{Recording, bind_inputs, drain_streams};
use super::region::{Cone, Region};
use super::samples::Sample;

/// An old value and a new one.
type Pair = (ValueId, ValueId);

/// A subgraph of the old model, or with `true` of the new.
type Subgraph = (bool, GraphId);

/// What the samples so far have shown.
#[derive(Clone, Default)]
pub(super) struct Coverage {
    /// Whether a sample has shown all outputs to be equal.
    is_complete: bool,
    /// Why the first sample that did not show it could not.
    pub obstacle: Option<String>,
    /// Whether the pass has written an unknown operator, which no sample can show.
    pub is_hopeless: bool,
    equal: HashSet<Pair>,
    /// The subgraphs that have run, or that equal their counterparts.
    covered: HashSet<Subgraph>,
    /// Those that lie in changed regions, each with the words for it.
    needed: Vec<(Subgraph, String)>,
    regions_passed: HashSet<u64>,
}

impl Coverage {
    /// Why something is still unchecked, if it is.
    pub fn gap(&self) -> Option<String> {
        if !self.is_complete {
            return Some(self.obstacle.clone().unwrap_or_else(|| "no sample suits the model".into()));
        }
        let (_, node) = self.needed.iter().find(|(graph, _)| !self.covered.contains(graph))?;
        Some(format!("no sample reaches every subgraph of {node}"))
    }
}

/// How the new model is wrong.
#[derive(Clone, Debug)]
pub(super) struct Mismatch {
    pub message: String,
    /// The old value that had to be equal and its difference, if they were found on the sample itself.
    pub found: Option<(ValueId, Difference)>,
}

/// What is known about a pair.
#[derive(Clone)]
enum Outcome {
    Equal,
    /// On the sample, or else on values that were drawn for the region alone.
    Differs(Difference, Option<Draw>),
    /// The sample cannot tell.
    Unknown,
}

pub(super) struct Comparison<'a> {
    changes: &'a Changes<'a>,
    recording: &'a Recording,
    coverage: &'a mut Coverage,
    evaluator: Evaluator<'a>,
    tolerance: f64,
    /// Whether the new model goes on with the old values wherever they agree, so that rounding cannot build up.
    pub synchronises: bool,
    outcomes: HashMap<Pair, Outcome>,
    /// For a new value, the first old one that was found equal.
    counterparts: HashMap<ValueId, ValueId>,
    /// The old values that equal a new one.
    paired: HashSet<ValueId>,
    /// For a new value, the old one that it last differed from.
    differing: HashMap<ValueId, ValueId>,
    /// New nodes, each with the old one that it equals.
    copies: HashMap<NodeId, NodeId>,
    failures: HashMap<NodeId, Failure>,
    /// Why this sample does not check everything.
    obstacle: Option<String>,
}

impl<'a> Comparison<'a> {
    pub fn new(
        changes: &'a Changes<'a>,
        resources: &'a Resources,
        recording: &'a Recording,
        coverage: &'a mut Coverage,
        tolerance: f64,
    ) -> Self {
        Self {
            changes,
            recording,
            coverage,
            evaluator: Evaluator::new(changes.new, resources, recording.tape.rewound()),
            tolerance,
            synchronises: false,
            outcomes: HashMap::default(),
            counterparts: HashMap::default(),
            paired: HashSet::default(),
            differing: HashMap::default(),
            copies: HashMap::default(),
            failures: HashMap::default(),
            obstacle: None,
        }
    }

    /// Returns whether this sample has checked everything.
    pub fn run(mut self, sample: &Sample) -> Result<bool, Mismatch> {
        let (old, new) = (&self.changes.old.module, &self.changes.new.module);
        let (_, guessed) = bind_inputs(&mut self.evaluator, sample);
        let inputs: HashMap<_, _> = old[Module::MAIN].inputs.iter().map(|&input| (&old[input].name, input)).collect();
        for &input in &new[Module::MAIN].inputs {
            let Some(&was) = inputs.get(&new[input].name) else { continue };
            if guessed.contains(&input) {
                self.adopt((was, input));
            } else if old[was].weight == new[input].weight {
                self.pair((was, input));
            }
        }
        self.evaluator.resources.allowance.changed(|| self.nodes(Module::MAIN, Path::Taken))?;
        self.outputs(Module::MAIN, Module::MAIN)?;
        self.effects()?;
        let Self { coverage, recording, evaluator, obstacle, .. } = self;
        coverage.covered.extend(recording.taken.iter().map(|&graph| (false, graph)));
        coverage.covered.extend(evaluator.taken.iter().map(|&graph| (true, graph)));
        coverage.is_complete |= obstacle.is_none();
        let is_complete = obstacle.is_none();
        coverage.obstacle = coverage.obstacle.take().or(obstacle);
        Ok(is_complete)
    }

    fn nodes(&mut self, graph: GraphId, path: Path) -> Result<(), Mismatch> {
        self.evaluator.taken.extend((path == Path::Taken).then_some(graph));
        for &node in self.changes.new.nodes(graph) {
            if !self.evaluator.may_go_on() {
                return Err(Mismatch { message: "the check was stopped".into(), found: None });
            }
            self.node(node, path)?;
            self.evaluator.release(node, |_, _| false);
        }
        Ok(())
    }

    fn node(&mut self, node: NodeId, path: Path) -> Result<(), Mismatch> {
        let (old, new) = (self.changes.old, self.changes.new);
        let counterpart = |value| self.counterparts.get(&value).copied();
        let partner = self.changes.old_node(node, counterpart, |old, new| self.is_equal((old, new)));
        let mut is_copy = partner.map_or(Ok(false), |partner| self.inputs(partner, node))?;
        let branch = self.evaluator.branch(node).filter(|_| path != Path::Skipped);
        let inner = self.subgraphs(partner, node, path, branch)?;
        is_copy &= inner.as_ref().is_ok_and(|&are_equal| are_equal);

        let made_up = partner.filter(|partner| is_copy && self.recording.failures.contains_key(partner));
        let results = |partner: NodeId| old.module[partner].outputs.iter().zip(&new.module[node].outputs);
        let pairs = Vec::from_iter(partner.into_iter().flat_map(results).filter_map(|(&was, &now)| was.zip(now)));
        if made_up.is_some() {
            pairs.iter().for_each(|&pair| self.adopt(pair));
        } else if let Some(branch) = branch {
            self.evaluator.take_results(node, branch);
        } else if path == Path::Taken || (path == Path::Forced && !new.has_effects(node)) {
            if let Err(failure) = self.evaluator.compute(node) {
                is_copy = false;
                self.failures.insert(node, failure);
            }
        }
        // Subgraphs may differ if later nodes make up for it, and then the node's results differ too.
        if let Err(mismatch) = inner
            && pairs.iter().all(|&pair| self.difference(pair).is_none())
        {
            return Err(mismatch);
        }
        if let Some(partner) = partner.filter(|_| is_copy) {
            self.copies.insert(node, partner);
        } else if new.is_unknown(node) {
            self.coverage.is_hopeless |= partner.is_none();
            self.note(|| format!("{} has no kernel", new.module.describe_node(node)));
        }
        for pair in pairs {
            match self.difference(pair).filter(|_| is_copy) {
                Some(difference) => _ = self.settle(pair, Outcome::Differs(difference, None)),
                None if is_copy => self.pair(pair),
                None => _ = self.compare(pair)?,
            }
        }
        for &result in new.module[node].outputs.iter().flatten() {
            if let Some(was) = self.changes.old_value(result).filter(|_| !self.counterparts.contains_key(&result)) {
                self.replacement((was, result))?;
            }
        }
        Ok(())
    }

    /// Whether a node has the inputs of its partner.
    fn inputs(&mut self, partner: NodeId, node: NodeId) -> Result<bool, Mismatch> {
        let (old, new) = (self.changes.old, self.changes.new);
        // What an unknown operator makes of other inputs cannot be found out, so they must be the same.
        let is_opaque = matches!(self.recording.failures.get(&partner), Some(Failure::NoKernel(_)));
        let mut are_equal = true;
        for (index, inputs) in old.inputs(partner).zip(new.inputs(node)).enumerate() {
            let (Some(was), Some(now)) = inputs else {
                are_equal &= inputs.0 == inputs.1;
                continue;
            };
            are_equal &= match self.compare((was, now))? {
                Outcome::Equal => true,
                Outcome::Differs(Difference::Type { .. }, _) => false,
                _ if is_opaque => {
                    // The obstacle is noted, and the nodes after this one can still be checked.
                    self.require((was, now), || format!("input {index} of {}", old.module.describe_node(partner)))?;
                    true
                }
                _ => false,
            };
        }
        Ok(are_equal)
    }

    /// Evaluates a node's subgraphs. The inner result says whether they equal those of its partner, or how they do not.
    fn subgraphs(
        &mut self,
        partner: Option<NodeId>,
        node: NodeId,
        path: Path,
        branch: Option<GraphId>,
    ) -> Result<Result<bool, Mismatch>, Mismatch> {
        let (old, new) = (&self.changes.old.module, &self.changes.new.module);
        let mut outcome = Ok(true);
        for attribute in &new[node].attributes.0 {
            for (index, &graph) in attribute.value.graphs().iter().enumerate() {
                let was =
                    partner.and_then(|partner| Some(old[partner].attributes.get(&attribute.name)?.graphs()[index]));
                let ports = |module: &Module, graph: GraphId| (module[graph].inputs.len(), module[graph].outputs.len());
                let Some(was) = was.filter(|&was| ports(old, was) == ports(new, graph)) else {
                    outcome = outcome.map(|_| false);
                    if branch == Some(graph) {
                        self.nodes(graph, path)?;
                    }
                    continue;
                };
                old[was].inputs.iter().zip(&new[graph].inputs).for_each(|(&was, &now)| self.adopt((was, now)));
                let inner_path = match self.recording.visited.contains(&was) {
                    _ if branch == Some(graph) => path,
                    true => Path::Forced,
                    false => Path::Skipped,
                };
                self.nodes(graph, inner_path)?;
                // A subgraph that stays unchecked here leaves its node changed, and that is judged in its turn.
                let obstacle = self.obstacle.clone();
                let are_equal =
                    self.outputs(was, graph).map(|are_equal| are_equal && self.has_same_effects(was, graph));
                if matches!(are_equal, Ok(true)) {
                    self.coverage.covered.extend([(false, was), (true, graph)]);
                } else if self.changes.new.has_effects(node) {
                    self.coverage.needed.push(((true, graph), new.describe_node(node)));
                }
                self.coverage.obstacle =
                    self.coverage.obstacle.take().or(std::mem::replace(&mut self.obstacle, obstacle));
                outcome = outcome.and_then(|so_far| Ok(are_equal? && so_far));
            }
        }
        Ok(outcome)
    }

    fn outputs(&mut self, was: GraphId, now: GraphId) -> Result<bool, Mismatch> {
        let (old, new) = (self.changes.old, self.changes.new);
        let mut are_equal = true;
        for (&output, pair) in old.module[was].outputs.iter().zip(old.outputs(was).zip(new.outputs(now))) {
            are_equal &= self.require(pair, || match old.module[was].parent {
                Some(holder) => format!(
                    "output {:?} of a subgraph of {}",
                    old.module[output].name,
                    old.module.describe_node(holder)
                ),
                None => format!("output {:?}", old.module[output].name),
            })?;
        }
        Ok(are_equal)
    }

    fn has_same_effects(&self, was: GraphId, now: GraphId) -> bool {
        let with_effects =
            |model: &'a Prepared, graph| model.nodes(graph).iter().filter(move |&&it| model.has_effects(it));
        let copied = with_effects(self.changes.new, now).map(|node| self.copies.get(node));
        with_effects(self.changes.old, was).map(Some).eq(copied)
    }

    /// Compares what the models have left in their readers and channels.
    fn effects(&mut self) -> Result<(), Mismatch> {
        let failure = |model: &Prepared, failures: &HashMap<NodeId, Failure>| {
            let mut nodes = model.nodes(Module::MAIN).iter().filter(|&&node| model.has_effects(node));
            nodes.find_map(|node| failures.get(node)).cloned()
        };
        match (failure(self.changes.old, &self.recording.failures), failure(self.changes.new, &self.failures)) {
            (None, Some(Failure::Refused(reason))) => return Err(Mismatch::no_longer_runs(&reason)),
            (Some(_), _) if self.has_same_effects(Module::MAIN, Module::MAIN) => {}
            (Some(failure), _) | (_, Some(failure)) => self.note(|| failure.reason().into()),
            (None, None) => {
                for ((name, expected), (_, found)) in self.recording.streams.iter().zip(drain_streams(&self.evaluator))
                {
                    if let Some(difference) = first_difference(expected.clone(), &found, self.tolerance) {
                        return Err(Mismatch {
                            message: format!("what is left in {name:?} {difference}"),
                            found: None,
                        });
                    }
                }
            }
        }
        Ok(())
    }

    /// Compares a value with the one whose name it has taken. If their region cannot be checked, the new model goes on
    /// with the old value, so that the rest of it can.
    fn replacement(&mut self, pair: Pair) -> Result<(), Mismatch> {
        let has_failures = !self.recording.failures.is_empty() || !self.failures.is_empty();
        if !matches!(self.compare(pair)?, Outcome::Equal)
            && has_failures
            && self.changes.is_new(pair.1)
            && let Some(obstacle) = self.obstacle_in(&self.region(pair))
        {
            self.note(|| obstacle);
            self.adopt(pair);
        }
        Ok(())
    }

    /// Returns whether a pair that has to be equal is known to be. `place` names it.
    fn require(&mut self, pair: Pair, place: impl Fn() -> String) -> Result<bool, Mismatch> {
        let outcome = self.compare(pair)?;
        if matches!(outcome, Outcome::Equal) {
            return Ok(true);
        }
        let region = self.region(pair);
        let refusal = region.new.nodes.iter().find_map(|node| self.failures.get(node));
        let obstacle = match (self.obstacle_in(&region).or_else(|| self.doubt_in(&region)), refusal, outcome) {
            (Some(obstacle), ..) => obstacle,
            (None, Some(failure), _) => return Err(Mismatch::no_longer_runs(failure.reason())),
            (None, None, Outcome::Differs(difference, draw)) => {
                let message = self.explain(&region, &place(), &difference, draw);
                return Err(Mismatch { message, found: draw.is_none().then_some((pair.0, difference)) });
            }
            _ => format!("{} is empty, not finite or missing on every sample", place()),
        };
        self.note(|| obstacle);
        Ok(false)
    }

    fn compare(&mut self, pair: Pair) -> Result<Outcome, Mismatch> {
        if let Some(outcome) = self.outcomes.get(&pair) {
            return Ok(outcome.clone());
        }
        if self.changes.are_equal_constants(pair.0, pair.1) {
            return Ok(Outcome::Equal);
        }
        let outcome = match self.difference(pair) {
            Some(_) if self.is_quantised_otherwise(pair) => self.confirm(pair)?,
            Some(difference) => Outcome::Differs(difference, None),
            None if self.is_telling(pair) => self.confirm(pair)?,
            None => Outcome::Unknown,
        };
        let has_agreed_before = matches!(outcome, Outcome::Unknown) && self.coverage.equal.contains(&pair);
        Ok(self.settle(pair, if has_agreed_before { Outcome::Equal } else { outcome }))
    }

    /// Goes on to the region of a pair that agrees on the sample.
    fn confirm(&mut self, pair: Pair) -> Result<Outcome, Mismatch> {
        let region = self.region(pair);
        if self.obstacle_in(&region).is_some() {
            return Ok(Outcome::Unknown);
        }
        let Self { changes, recording, tolerance, .. } = *self;
        let isolated = Isolated { changes, resources: self.evaluator.resources, recording, region: &region, tolerance };
        if !self.coverage.equal.contains(&pair)
            && let Some((difference, draw)) = isolated.counterexample(&mut self.coverage.regions_passed)
        {
            let drawn = self.differences_in(&region).filter(|(_, _, draw)| draw.is_some()).count();
            if drawn < REACH {
                return Ok(Outcome::Differs(difference, Some(draw)));
            }
            let message = self.explain(&region, &changes.old.module.describe_value(pair.0), &difference, Some(draw));
            return Err(Mismatch { message, found: None });
        }
        for (is_new, model, cone) in [(false, changes.old, &region.old), (true, changes.new, &region.new)] {
            for &node in &cone.nodes {
                let graphs = model.module[node].attributes.graphs().flat_map(|graph| model.module.graphs_within(graph));
                self.coverage.needed.extend(graphs.map(|graph| ((is_new, graph), model.module.describe_node(node))));
            }
        }
        self.coverage.equal.insert(pair);
        if self.is_quantised_otherwise(pair) {
            self.adopt(pair);
        }
        Ok(Outcome::Equal)
    }

    fn settle(&mut self, pair: Pair, outcome: Outcome) -> Outcome {
        match outcome {
            Outcome::Equal => self.pair(pair),
            Outcome::Differs(..) => _ = self.differing.insert(pair.1, pair.0),
            Outcome::Unknown => {}
        }
        self.outcomes.insert(pair, outcome.clone());
        outcome
    }

    fn pair(&mut self, (was, now): Pair) {
        self.outcomes.insert((was, now), Outcome::Equal);
        self.counterparts.entry(now).or_insert(was);
        self.paired.insert(was);
        if let Some(value) = self.recording.values.get(&was).filter(|value| self.synchronises && value.tensor().is_ok())
        {
            self.evaluator.values.insert(now, value.clone());
        }
    }

    /// Takes a pair to be equal, and goes on with the old value.
    fn adopt(&mut self, pair: Pair) {
        self.pair(pair);
        self.evaluator.values.extend(self.recorded(pair.0).map(|value| (pair.1, value)));
    }

    fn is_equal(&self, pair: Pair) -> bool {
        matches!(self.outcomes.get(&pair), Some(Outcome::Equal)) || self.changes.are_equal_constants(pair.0, pair.1)
    }

    fn recorded(&self, value: ValueId) -> Option<Value> {
        self.recording.values.get(&value).cloned().or_else(|| stored(self.changes.old, value))
    }

    /// How the two differ on the sample, if both are there.
    fn difference(&self, (was, now): Pair) -> Option<Difference> {
        difference(&self.recorded(was)?, &self.evaluator.get(now)?, self.tolerance)
    }

    /// Whether a changed node has quantised a few elements to the other side of a step, which rounding explains.
    fn is_quantised_otherwise(&self, (was, now): Pair) -> bool {
        let is_changed = self.changes.old.producer(was).is_some_and(|node| self.changes.nodes.contains(&node));
        let values = self.recorded(was).zip(self.evaluator.get(now));
        is_changed && values.is_some_and(|(expected, found)| is_rounded_otherwise(&expected, &found))
    }

    /// Whether it means something that the two do not differ.
    fn is_telling(&self, (was, now): Pair) -> bool {
        let old = self.changes.old;
        let is_always_empty =
            old.module[was].fact.dims().is_some_and(|dims| dims.iter().any(|it| it.known() == Some(0)));
        let has_finite = self.recording.summaries.get(&was).is_none_or(|summary| summary.finiteness.has_finite);
        let are_there = self.recorded(was).is_some() && self.evaluator.get(now).is_some();
        are_there && (has_finite || is_always_empty || old.origin(was) == Origin::Shapes)
    }

    fn region(&self, (was, now): Pair) -> Region {
        // A node that cannot run, and that the new model has too but no longer reads, is as good as paired.
        let is_left_alone = |node| self.recording.failures.contains_key(&node) && !self.changes.nodes.contains(&node);
        let is_input =
            |value| self.paired.contains(&value) || self.changes.old.producer(value).is_some_and(is_left_alone);
        let old = Cone::new(self.changes.old, was, is_input);
        let new = Cone::new(self.changes.new, now, |value| self.counterparts.contains_key(&value));
        let bindings = new.inputs.iter().filter_map(|&input| Some((input, *self.counterparts.get(&input)?))).collect();
        Region { old, new, bindings }
    }

    /// Why a region cannot be checked on this sample, if it cannot.
    fn obstacle_in(&self, region: &Region) -> Option<String> {
        let in_old = region.old.nodes.iter().find_map(|node| self.recording.failures.get(node));
        let in_new = region.new.nodes.iter().find_map(|node| self.failures.get(node));
        in_old
            .or(in_new.filter(|failure| !matches!(failure, Failure::Refused(_))))
            .map(|failure| failure.reason().into())
    }

    /// Why a difference in a region would prove nothing, if it would not.
    fn doubt_in(&self, region: &Region) -> Option<String> {
        let old = self.changes.old;
        let finiteness =
            |value: ValueId| self.recording.summaries.get(&value).map(|it| it.finiteness).unwrap_or_default();
        let is_infinite = |value: ValueId| match old.constant(value) {
            Some(tensor) => super::compare::Finiteness::of(&tensor.clone().into()).has_infinity,
            None => finiteness(value).has_infinity,
        };
        let spoils = |&node: &NodeId| {
            old.module[node].outputs.iter().flatten().any(|&result| {
                finiteness(result).has_nan || (finiteness(result).has_infinity && !old.operands(node).any(is_infinite))
            })
        };
        let culprit = region.old.nodes.iter().copied().find(|node| spoils(node));
        let culprit =
            culprit.or_else(|| region.inputs().find(|&it| finiteness(it).has_nan).and_then(|it| old.producer(it)));
        if let Some(node) = culprit {
            return Some(format!("{} gives NaN or infinity on the samples", old.module.describe_node(node)));
        }
        // Made-up results need not agree with their node's inputs, so both sides must read the same of them.
        let is_read_by_both =
            |value: ValueId| region.old.inputs.contains(&value) && region.bindings.iter().any(|it| it.1 == value);
        let failure = |value: ValueId| self.recording.failures.get(&old.producer(value)?);
        let one_sided = region.inputs().filter(|&input| !is_read_by_both(input)).filter_map(failure);
        one_sided
            .filter(|failure| !matches!(failure, Failure::NoKernel(_)))
            .map(|failure| failure.reason().into())
            .next()
    }

    /// The pairs within a region that differ, in the order of the new model.
    fn differences_in(&self, region: &Region) -> impl Iterator<Item = (ValueId, &Difference, Option<Draw>)> {
        let new = self.changes.new;
        let graphs = region.new.nodes.iter().flat_map(|&node| new.module[node].attributes.graphs());
        let inner = graphs.flat_map(|graph| new.module.graphs_within(graph)).flat_map(|graph| new.nodes(graph));
        let mut nodes = Vec::from_iter(region.new.nodes.iter().chain(inner).copied());
        nodes.sort_unstable_by_key(|&node| new.position(node));
        let values = |node: NodeId| new.inputs(node).chain(new.module[node].outputs.iter().copied()).flatten();
        let mut seen = HashSet::default();
        nodes.into_iter().flat_map(values).filter(move |&value| seen.insert(value)).filter_map(|now| {
            let &was = self.differing.get(&now)?;
            let Outcome::Differs(difference, draw) = self.outcomes.get(&(was, now))? else { return None };
            Some((was, difference, *draw))
        })
    }

    /// Names the first value in a region that differs, and the `place` that the difference reaches.
    fn explain(&self, region: &Region, place: &str, difference: &Difference, draw: Option<Draw>) -> String {
        let old = &self.changes.old.module;
        // A value whose type has changed on the way is more likely a step of the rewrite, such as another layout.
        let is_like_the_last = |found: &Difference| std::mem::discriminant(found) == std::mem::discriminant(difference);
        let first = self
            .differences_in(region)
            .find(|(was, found, _)| is_like_the_last(found) && old[*was].producer().is_some());
        let (was, difference, draw) = first.unwrap_or((region.old.result, difference, draw));
        let is_last = was == region.old.result;
        let mut message = if is_last { place.to_owned() } else { old.describe_value(was) };
        if let Some(node) = old[was].producer().filter(|_| is_last || !old[was].name.is_empty()) {
            let name =
                if old[node].name.is_empty() { format!("a node of {}", old[node].op) } else { old.describe_node(node) };
            message += &format!(", from {name},");
        }
        message += &format!(" {difference}");
        if let Some(draw) = draw {
            message += &format!(" when the changed nodes get {draw}");
        }
        if is_last { message } else { format!("{message}, and the difference reaches {place}") }
    }

    fn note(&mut self, obstacle: impl FnOnce() -> String) {
        self.obstacle.get_or_insert_with(obstacle);
    }
}

/// Why a graph's nodes are visited.
#[derive(Clone, Copy, PartialEq)]
enum Path {
    /// The model runs them on this sample.
    Taken,
    /// The model does not, but they are evaluated because they have changed.
    Forced,
    /// They are only matched with the old ones.
    Skipped,
}

impl Mismatch {
    fn no_longer_runs(reason: &str) -> Self {
        Self { message: format!("the model no longer runs: {reason}"), found: None }
    }
}
