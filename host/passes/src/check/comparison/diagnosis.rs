//! Diagnosing a pair that does not agree: either the sample is inconclusive, or the error has a first value.

use foldhash::HashSet;
use tensorcell_ir::{NodeId, ValueId};

use super::{Comparison, Outcome};
use crate::check::coverage::Pair;
use crate::check::difference::{Difference, Finiteness};
use crate::check::draw::Draw;
use crate::check::evaluator::Failure;
use crate::check::region::Region;

impl Comparison<'_> {
    /// Why a region cannot be checked on this sample, if it cannot.
    pub(super) fn why_uncheckable(&self, region: &Region) -> Option<String> {
        let in_old = region.old.nodes.iter().find_map(|node| self.recording.failures.get(node));
        let in_new = region.new.nodes.iter().find_map(|node| self.failures.get(node));
        in_old
            .or(in_new.filter(|failure| !matches!(failure, Failure::Refused(_))))
            .map(|failure| failure.reason().into())
    }

    /// Why a difference in a region would prove nothing, if it would not.
    pub(super) fn why_inconclusive(&self, region: &Region) -> Option<String> {
        let old = self.changes.old;
        let finiteness =
            |value: ValueId| self.recording.summaries.get(&value).map(|it| it.finiteness).unwrap_or_default();
        let is_infinite = |value: ValueId| match old.constant(value) {
            Some(tensor) => Finiteness::of(&tensor.clone().into()).has_infinity,
            None => finiteness(value).has_infinity,
        };
        let makes_non_finite = |&node: &NodeId| {
            old.module[node].outputs.iter().flatten().any(|&result| {
                finiteness(result).has_nan || (finiteness(result).has_infinity && !old.operands(node).any(is_infinite))
            })
        };
        let cause = region.old.nodes.iter().copied().find(|node| makes_non_finite(node));
        let cause =
            cause.or_else(|| region.inputs().find(|&it| finiteness(it).has_nan).and_then(|it| old.producer(it)));
        if let Some(node) = cause {
            return Some(format!("{} gives NaN or infinity on the samples", old.module.describe_node(node)));
        }
        // Synthetic results need not agree with their node's inputs, so both sides must read the same of them.
        let one_sided =
            region.inputs().filter(|&input| !region.is_read_by_both(input)).filter_map(|it| old.producer(it));
        let synthetic = Vec::from_iter(one_sided.filter_map(|node| Some((node, self.recording.failures.get(&node)?))));
        let has_duplicate = |node: NodeId| {
            synthetic.iter().any(|&(other, _)| other != node && old.module[other].op == old.module[node].op)
        };
        let unreliable =
            synthetic.iter().find(|&&(node, failure)| !matches!(failure, Failure::NoKernel(_)) || has_duplicate(node));
        unreliable.map(|(_, failure)| failure.reason().into())
    }

    /// The pairs within a region that differ, in the order of the new model.
    pub(super) fn differences_in<'r>(
        &'r self,
        region: &'r Region,
    ) -> impl Iterator<Item = (Pair, &'r Difference, Option<Draw>)> {
        let new = self.changes.new;
        let mut nodes = Vec::from_iter(region.new.nodes_within(new));
        nodes.sort_unstable_by_key(|&node| new.position(node));
        let values = |node: NodeId| new.inputs(node).chain(new.module[node].outputs.iter().copied()).flatten();
        let mut seen = HashSet::default();
        nodes.into_iter().flat_map(values).filter(move |&value| seen.insert(value)).filter_map(|now| {
            let &was = self.differing.get(&now)?;
            let Outcome::Differs(difference, draw) = self.outcomes.get(&(was, now))? else { return None };
            Some(((was, now), difference, *draw))
        })
    }

    /// Names the first value in a region that differs, and the `place` that the difference reaches.
    pub(super) fn explain(&self, region: &Region, place: &str, difference: &Difference, draw: Option<Draw>) -> String {
        let old = &self.changes.old.module;
        // A value whose type has changed on the way is more likely a step of the rewrite, such as another layout.
        let is_like_the_last = |found: &Difference| std::mem::discriminant(found) == std::mem::discriminant(difference);
        let first = self
            .differences_in(region)
            .find(|&((was, _), found, _)| is_like_the_last(found) && old[was].producer().is_some())
            .map(|((was, _), difference, draw)| (was, difference, draw));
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
}
