//! The sizes and indices at which changed nodes behave differently, as a `Slice` does once its axis is longer than its
//! end.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use tensorcell_ir::{Dim, NodeId, Tensor, ValueId};

use super::changes::Changes;
use super::prepared::{Origin, Prepared};

/// The thresholds worth trying. Every model is run with smaller sizes anyway, and larger ones take too long.
const SIZES: RangeInclusive<usize> = 3..=4096;
/// How many thresholds are tried.
const MAX_THRESHOLDS: usize = 3;
const MAX_INDICES: usize = 16;

/// Sizes for dynamic axes: the largest thresholds, each with a size beyond it.
pub(super) fn thresholds(changes: &Changes<'_>) -> Vec<usize> {
    let mut found = BTreeSet::from_iter(changes.nodes_of_both().flat_map(|(model, node)| thresholds_of(model, node)));
    let kept = changes.nodes.iter().filter(|&&node| changes.is_kept(node));
    found.extend(kept.flat_map(|&node| shortened_axes(changes, node)));
    let largest = found.into_iter().rev().filter(|size| SIZES.contains(size)).take(MAX_THRESHOLDS);
    largest.flat_map(|size| [size + 2, size]).collect()
}

/// The constants with which either model compares indices, such as the id of a special token.
pub(super) fn compared_indices(changes: &Changes<'_>) -> Vec<i64> {
    let compares_indices = |&(model, node): &(&Prepared, NodeId)| {
        let is_index = |it: ValueId| model.origin(it) == Origin::Discrete && model.module[it].fact.dtype().is_integer();
        model.compares(node) && model.inputs(node).flatten().any(is_index)
    };
    let constants = [changes.old, changes.new]
        .into_iter()
        .flat_map(|model| model.all_nodes().map(move |node| (model, node)))
        .filter(compares_indices)
        .flat_map(|(model, it)| model.small_constants(it));
    // Every sample has the first rows of a table.
    let found = BTreeSet::from_iter(constants.flat_map(Tensor::to_i64s).flatten().filter(|&index| index > 1));
    found.into_iter().rev().take(MAX_INDICES).collect()
}

fn thresholds_of(model: &Prepared, id: NodeId) -> impl Iterator<Item = usize> {
    let node = &model.module[id];
    let dims =
        |value: Option<&Option<ValueId>>| value.and_then(|&value| model.module[value?].fact.dims()).unwrap_or_default();
    let is_dynamic = |dim: &Dim| dim.known().is_none();
    let input = dims(node.inputs.first());
    let result = dims(node.outputs.first());
    let cuts_a_dynamic_axis = node.op.is("Slice") && input.iter().zip(result).any(|(a, b)| a != b && is_dynamic(a));
    let compares_sizes = (model.compares(id) || node.op.is("Div"))
        && model.inputs(id).flatten().all(|input| model.origin(input) == Origin::Shapes);
    let has_thresholds = cuts_a_dynamic_axis || compares_sizes || (node.op.is("Trilu") && input.iter().any(is_dynamic));
    let numbers = model.small_constants(id).filter(move |_| has_thresholds).flat_map(Tensor::to_i64s).flatten();
    numbers.filter_map(|number| number.unsigned_abs().try_into().ok())
}

/// The new lengths of the tables that a node reads, such as one of positions.
fn shortened_axes(changes: &Changes<'_>, node: NodeId) -> Vec<usize> {
    let inputs = changes.old.inputs(node).zip(changes.new.inputs(node));
    let tables = inputs.filter_map(|(was, now)| changes.old.constant(was?).zip(changes.new.constant(now?)));
    let axes = tables.flat_map(|(was, now)| was.shape().iter().zip(now.shape()));
    axes.filter(|(was, now)| now < was).map(|(_, &now)| now).collect()
}
