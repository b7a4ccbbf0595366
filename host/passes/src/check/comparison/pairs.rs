//! Finding out whether an old value and a new one are equal.

use tensorcell_base::{Setting, message};
use tensorcell_ir::ValueId;
use tensorcell_ops::Value;

use super::{Comparison, Mismatch, Outcome};
use crate::check::changes::NEARBY_NODES;
use crate::check::coverage::Pair;
use crate::check::difference::{Difference, difference, differs_by_one_step};
use crate::check::evaluator::stored;
use crate::check::isolated::Isolated;
use crate::check::prepared::Origin;
use crate::check::region::{Cone, Region};

impl Comparison<'_> {
    /// Compares a value with the one whose name it has taken. If their region cannot be checked, the new model
    /// continues with the old value, so that the nodes after it can be checked.
    pub(super) fn replacement(&mut self, pair: Pair) -> Result<(), Mismatch> {
        let has_failures = !self.recording.failures.is_empty() || !self.failures.is_empty();
        let has_failed = self.changes.new.producer(pair.1).is_some_and(|node| self.failures.contains_key(&node));
        if !matches!(self.compare(pair)?, Outcome::Equal)
            && has_failures
            && (self.changes.is_new(pair.1) || has_failed)
            && let region = self.region(pair)
            && let Some(obstacle) = self.why_uncheckable(&region)
        {
            self.check_before_failure(&region)?;
            self.note(|| obstacle);
            self.assume_equal(pair);
        }
        Ok(())
    }

    /// Returns whether a pair that has to be equal is known to be. `place` names it.
    pub(super) fn require(&mut self, pair: Pair, place: impl Fn() -> String) -> Result<bool, Mismatch> {
        let outcome = self.compare(pair)?;
        if matches!(outcome, Outcome::Equal) {
            return Ok(true);
        }
        let region = self.region(pair);
        let refusal = region.new.nodes.iter().find_map(|node| self.failures.get(node));
        let obstacle = self.why_uncheckable(&region);
        if obstacle.is_some() {
            self.check_before_failure(&region)?;
        }
        let is_certain = matches!(&outcome, Outcome::Differs(difference, _) if difference.is_no_longer_finite());
        let obstacle =
            match (obstacle.or_else(|| self.why_inconclusive(&region).filter(|_| !is_certain)), refusal, outcome) {
                (Some(obstacle), ..) => obstacle.into(),
                (None, Some(failure), _) => return Err(Mismatch::no_longer_runs(failure.reason())),
                (None, None, Outcome::Differs(difference, draw)) => {
                    let message = self.explain(&region, &place(), &difference, draw);
                    return Err(Mismatch { message, found: draw.is_none().then_some((pair.0, difference)) });
                }
                _ => message![
                    place(),
                    " is empty, not finite or missing on every sample (give others with ",
                    Setting::CheckInputs,
                    ")"
                ],
            };
        self.note(|| obstacle);
        Ok(false)
    }

    /// Reports a difference that arises before a node that cannot run. The node might compensate for it, but that is
    /// unlikely.
    fn check_before_failure(&self, region: &Region) -> Result<(), Mismatch> {
        let old = &self.changes.old.module;
        let is_computed = |was: ValueId| old[was].producer().is_some();
        let mut differences = self.differences_in(region);
        let Some(((was, now), difference, draw)) = differences
            .find(|&((was, _), difference, _)| is_computed(was) && matches!(difference, Difference::Element { .. }))
        else {
            return Ok(());
        };
        let before = self.region((was, now));
        if self.why_uncheckable(&before).or_else(|| self.why_inconclusive(&before)).is_some() {
            return Ok(());
        }
        let message = self.explain(&before, &old.describe_value(was), difference, draw);
        Err(Mismatch { message, found: draw.is_none().then(|| (was, difference.clone())) })
    }

    pub(super) fn compare(&mut self, pair: Pair) -> Result<Outcome, Mismatch> {
        if let Some(outcome) = self.outcomes.get(&pair) {
            return Ok(outcome.clone());
        }
        if self.changes.are_equal_constants(pair.0, pair.1) {
            return Ok(Outcome::Equal);
        }
        let outcome = match self.difference(pair) {
            Some(_) if self.is_quantization_noise(pair) => self.confirm(pair)?,
            Some(difference) => Outcome::Differs(difference, None),
            None if self.is_conclusive(pair) => self.confirm(pair)?,
            None => Outcome::Unknown,
        };
        let has_agreed_before = matches!(outcome, Outcome::Unknown) && self.coverage.equal.contains(&pair);
        Ok(self.record_outcome(pair, if has_agreed_before { Outcome::Equal } else { outcome }))
    }

    /// Runs the region of a pair that agrees on the sample in isolation.
    fn confirm(&mut self, pair: Pair) -> Result<Outcome, Mismatch> {
        let region = self.region(pair);
        if self.why_uncheckable(&region).is_some() {
            return Ok(Outcome::Unknown);
        }
        let Self { changes, recording, .. } = *self;
        let tolerance = self.tolerance_of(pair.0);
        let is_approximate = self.tolerance > 0.;
        // Another sample may take another branch.
        let has_branches = region.old.nodes.iter().any(|&node| changes.old.module[node].op.is("If"));
        let isolated = Isolated {
            changes,
            resources: self.evaluator.resources,
            recording,
            region: &region,
            tolerance,
            is_approximate,
        };
        if (has_branches || !self.coverage.equal.contains(&pair))
            && let Some((difference, draw)) = isolated.counterexample(&mut self.coverage.regions_passed)
        {
            let drawn = self.differences_in(&region).filter(|(_, _, draw)| draw.is_some()).count();
            if drawn < NEARBY_NODES {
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
        if self.is_quantization_noise(pair) {
            self.assume_equal(pair);
        }
        Ok(Outcome::Equal)
    }

    pub(super) fn record_outcome(&mut self, pair: Pair, outcome: Outcome) -> Outcome {
        match outcome {
            Outcome::Equal => self.pair(pair),
            Outcome::Differs(..) => _ = self.differing.insert(pair.1, pair.0),
            Outcome::Unknown => {}
        }
        self.outcomes.insert(pair, outcome.clone());
        outcome
    }

    pub(super) fn pair(&mut self, (was, now): Pair) {
        self.outcomes.insert((was, now), Outcome::Equal);
        self.counterparts.entry(now).or_insert(was);
        self.paired.insert(was);
        if let Some(value) = self.recording.values.get(&was).filter(|value| self.synchronises && value.tensor().is_ok())
        {
            self.evaluator.values.insert(now, value.clone());
        }
    }

    /// Assumes that a pair is equal, and continues with the old value.
    pub(super) fn assume_equal(&mut self, pair: Pair) {
        self.pair(pair);
        self.evaluator.values.extend(self.recorded(pair.0).map(|value| (pair.1, value)));
    }

    pub(super) fn is_equal(&self, pair: Pair) -> bool {
        matches!(self.outcomes.get(&pair), Some(Outcome::Equal)) || self.changes.are_equal_constants(pair.0, pair.1)
    }

    fn recorded(&self, value: ValueId) -> Option<Value> {
        self.recording.values.get(&value).cloned().or_else(|| stored(self.changes.old, value))
    }

    /// How the two differ on the sample, if both are there.
    pub(super) fn difference(&self, (was, now): Pair) -> Option<Difference> {
        difference(&self.recorded(was)?, &self.evaluator.get(now)?, self.tolerance_of(was))
    }

    fn tolerance_of(&self, value: ValueId) -> f64 {
        self.tolerance.max(self.changes.old.tolerance(value))
    }

    /// Whether a changed node has quantised a few elements to the other side of a step, which rounding explains.
    fn is_quantization_noise(&self, (was, now): Pair) -> bool {
        let is_changed = self.changes.old.producer(was).is_some_and(|node| self.changes.nodes.contains(&node));
        let values = self.recorded(was).zip(self.evaluator.get(now));
        is_changed && values.is_some_and(|(expected, found)| differs_by_one_step(&expected, &found))
    }

    /// Whether agreement is evidence: both values exist, and have elements that could have differed.
    fn is_conclusive(&self, (was, now): Pair) -> bool {
        let old = self.changes.old;
        let is_always_empty =
            old.module[was].fact.dims().is_some_and(|dims| dims.iter().any(|it| it.known() == Some(0)));
        let has_finite = self.recording.summaries.get(&was).is_none_or(|summary| summary.finiteness.has_finite);
        let are_there = self.recorded(was).is_some() && self.evaluator.get(now).is_some();
        are_there && (has_finite || is_always_empty || old.origin(was) == Origin::Shapes)
    }

    fn region(&self, (was, now): Pair) -> Region {
        // A node that cannot run, and that the new model has too but no longer reads, counts as paired.
        let is_unchanged_failure =
            |node| self.recording.failures.contains_key(&node) && !self.changes.nodes.contains(&node);
        let is_input =
            |value| self.paired.contains(&value) || self.changes.old.producer(value).is_some_and(is_unchanged_failure);
        let old = Cone::new(self.changes.old, was, is_input);
        let new = Cone::new(self.changes.new, now, |value| self.counterparts.contains_key(&value));
        let bindings = new.inputs.iter().filter_map(|&input| Some((input, *self.counterparts.get(&input)?))).collect();
        Region { old, new, bindings }
    }
}
