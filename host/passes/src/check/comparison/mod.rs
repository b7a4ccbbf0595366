//! One run of the new model beside a recording of the old.
//!
//! It goes through the new nodes in order, and collects the pairs of values that are equal. A node that both models
//! have gives equal results from equal inputs. Any other pair is equal if it agrees on the sample, and if the
//! [region](super::region) that leads to it also agrees when it runs [in isolation](super::isolated). A pair that does
//! not agree is not an error yet, since later nodes may compensate for it. The outputs of graphs and the inputs of
//! unknown operators must agree.

mod diagnosis;
mod pairs;

use foldhash::{HashMap, HashSet};
use tensorcell_base::Message;
use tensorcell_ir::{GraphId, Module, NodeId, ValueId};

use super::changes::Changes;
use super::coverage::{Coverage, Pair};
use super::difference::{Difference, first_difference};
use super::draw::Draw;
use super::evaluator::{Evaluator, Failure, Resources};
use super::prepared::Prepared;
use super::recording::{Recording, bind_inputs, drain_streams};
use super::samples::Sample;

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
    /// On the sample, or else on values that were drawn for the isolated region.
    Differs(Difference, Option<Draw>),
    /// The sample is inconclusive.
    Unknown,
}

pub(super) struct Comparison<'a> {
    changes: &'a Changes<'a>,
    recording: &'a Recording,
    coverage: &'a mut Coverage,
    evaluator: Evaluator<'a>,
    /// What the pass declares, or 0.
    tolerance: f64,
    /// Whether the new model continues with the old values wherever they agree, so that rounding cannot build up.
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
    obstacle: Option<Message>,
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
        let old = &self.changes.old.module;
        let new = &self.changes.new.module;
        let guessed = HashSet::from_iter(bind_inputs(&mut self.evaluator, sample).1);
        let inputs: HashMap<_, _> = old[Module::MAIN].inputs.iter().map(|&input| (&old[input].name, input)).collect();
        for &input in &new[Module::MAIN].inputs {
            let Some(&was) = inputs.get(&new[input].name) else { continue };
            if guessed.contains(&input) {
                self.assume_equal((was, input));
            } else if old[was].weight == new[input].weight {
                self.pair((was, input));
            }
        }
        self.evaluator.resources.meter.candidate(|| self.nodes(Module::MAIN, Path::Taken))?;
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
        let old = self.changes.old;
        let new = self.changes.new;
        let counterpart = |value| self.counterparts.get(&value).copied();
        let partner = self.changes.old_node(node, counterpart, |old, new| self.is_equal((old, new)));
        let mut is_copy = partner.map_or(Ok(false), |partner| self.inputs(partner, node))?;
        let branch = self.evaluator.branch(node).filter(|_| path != Path::Skipped);
        let inner = self.subgraphs(partner, node, path, branch)?;
        is_copy &= inner.as_ref().is_ok_and(|&are_equal| are_equal);

        let synthetic = partner.filter(|partner| is_copy && self.recording.failures.contains_key(partner));
        let results = |partner: NodeId| old.module[partner].outputs.iter().zip(&new.module[node].outputs);
        let pairs = Vec::from_iter(partner.into_iter().flat_map(results).filter_map(|(&was, &now)| was.zip(now)));
        if synthetic.is_some() {
            pairs.iter().for_each(|&pair| self.assume_equal(pair));
        } else if let Some(branch) = branch {
            self.evaluator.take_results(node, branch);
        } else if (path == Path::Taken || (path == Path::Forced && !new.has_effects(node)))
            && let Err(failure) = self.evaluator.compute(node)
        {
            is_copy = false;
            self.failures.insert(node, failure);
        }
        // Subgraphs may differ if later nodes compensate for it, and then the node's results differ too.
        if let Err(mismatch) = inner
            && pairs.iter().all(|&pair| self.difference(pair).is_none())
        {
            return Err(mismatch);
        }
        if let Some(partner) = partner.filter(|_| is_copy) {
            self.copies.insert(node, partner);
        } else if new.is_unknown(node) {
            self.coverage.has_new_unknown_operator |= partner.is_none();
            self.note(|| format!("{} has no kernel", new.module.describe_node(node)));
        }
        for pair in pairs {
            match self.difference(pair).filter(|_| is_copy) {
                Some(difference) => _ = self.record_outcome(pair, Outcome::Differs(difference, None)),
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
        let old = self.changes.old;
        let new = self.changes.new;
        // An unknown operator cannot be evaluated on other inputs, so they must be the same.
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
        let old = &self.changes.old.module;
        let new = &self.changes.new.module;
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
                old[was].inputs.iter().zip(&new[graph].inputs).for_each(|(&was, &now)| self.assume_equal((was, now)));
                let inner_path = match self.recording.visited.contains(&was) {
                    _ if branch == Some(graph) => path,
                    true => Path::Forced,
                    false => Path::Skipped,
                };
                self.nodes(graph, inner_path)?;
                // A subgraph that stays unchecked here makes its node count as changed, and the node is then checked as
                // a whole.
                let obstacle = self.obstacle.clone();
                let are_equal =
                    self.outputs(was, graph).map(|are_equal| are_equal && self.has_same_effects(was, graph));
                let are_equal = match are_equal {
                    // The pass may have relied on the condition.
                    Err(Mismatch { message, .. }) if branch.is_some_and(|branch| branch != graph) => {
                        self.coverage.untaken_mismatches.push((was, format!("{message}, which no sample takes")));
                        Ok(false)
                    }
                    outcome => outcome,
                };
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
        let old = self.changes.old;
        let new = self.changes.new;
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
            (Some(failure), _) | (_, Some(failure)) => self.note(|| failure.reason()),
            (None, None) => {
                let tolerance = self.tolerance.max(self.changes.old.coarsest_tolerance());
                for ((name, expected), (_, found)) in self.recording.streams.iter().zip(drain_streams(&self.evaluator))
                {
                    if let Some(difference) = first_difference(expected.clone(), &found, tolerance) {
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

    fn note<M: Into<Message>>(&mut self, obstacle: impl FnOnce() -> M) {
        self.obstacle.get_or_insert_with(|| obstacle().into());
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
