//! Where the variable factors of a shape land when it is reshaped.
//!
//! A reshape keeps the order of elements, so each factor keeps its offset: the product of the old sizes before it. That
//! places a factor above 1. A factor of 1 that lies between two axes may join either, or any axis of size 1 there.

use super::axis::{Axis, Factor, Layout, Variable};

/// The most layouts that are offered for one reshape.
const MAX_LAYOUTS: usize = 16;

/// How a reshape's target gives one size.
#[derive(Clone, Copy, PartialEq)]
pub enum Written {
    Constant,
    /// As 0: the input's size.
    Copied,
    /// As -1.
    Rest,
    /// From sizes that are not fixed.
    Computed,
}

#[derive(Clone, Copy)]
struct Placement {
    axis: usize,
    offset: i64,
    variable: Variable,
}

/// The layouts that `from` may have under the old sizes `to`, the likeliest first. The error is a variable that fits in
/// no axis, if one is to blame.
pub fn regroup(from: &[Axis], to: &[i64], written: &[Written]) -> Result<Vec<Layout>, Option<Variable>> {
    let from_bounds = bounds(from.iter().map(Axis::old)).ok_or(None)?;
    let bounds = bounds(to.iter().copied()).filter(|bounds| bounds.last() == from_bounds.last()).ok_or(None)?;
    let mut plans = vec![Vec::<Placement>::new()];
    let mut offset = 1;
    for (source, axis) in from.iter().enumerate() {
        for &factor in &axis.factors {
            if let Factor::Variable(variable) = factor {
                let options = if variable.old == 1 {
                    let axes = axes_for_one(offset, source, &from_bounds, &bounds, written);
                    Vec::from_iter(axes.into_iter().map(|axis| Placement { axis, offset, variable }))
                } else {
                    Vec::from_iter(place(variable, offset, &bounds, written))
                };
                let extended = plans.iter().flat_map(|plan| {
                    let in_order = options.iter().filter(|next| plan.last().is_none_or(|last| last.axis <= next.axis));
                    in_order.map(|&next| [&plan[..], &[next]].concat())
                });
                plans = extended.take(MAX_LAYOUTS).collect();
                if plans.is_empty() {
                    return Err(Some(variable));
                }
            }
            offset *= factor.old();
        }
    }
    let doubt = |index: usize| {
        let same = (0..from.len()).find(|&source| from_bounds[source..=source + 1] == bounds[index..=index + 1]);
        from[same?].doubt
    };
    let layout = |plan: &Vec<Placement>| {
        (0..to.len()).map(|index| Axis { doubt: doubt(index), ..assemble(plan, index, &bounds) }).collect()
    };
    Ok(plans.iter().map(layout).collect())
}

/// The offset of each axis, and then the number of elements. An empty shape has no offsets.
fn bounds(sizes: impl Iterator<Item = i64>) -> Option<Vec<i64>> {
    let mut bounds = vec![1i64];
    for size in sizes {
        bounds.push(bounds.last()?.checked_mul(size).filter(|&end| end > 0)?);
    }
    Some(bounds)
}

/// Places a factor above 1. If it is split over several axes, the target has to say which of them varies.
fn place(variable: Variable, start: i64, bounds: &[i64], written: &[Written]) -> Option<Placement> {
    let end = start * variable.old;
    let span = |axis: usize| (start.max(bounds[axis]), end.min(bounds[axis + 1]));
    let overlapping = Vec::from_iter((0..written.len()).filter(|&axis| span(axis).0 < span(axis).1));
    let only = |kind: Written| {
        let mut axes = overlapping.iter().copied().filter(|&axis| written[axis] == kind);
        axes.next().filter(|_| axes.next().is_none())
    };
    let axis = if let [axis] = overlapping[..] { axis } else { only(Written::Computed).or(only(Written::Rest))? };
    let (low, high) = span(axis);
    let chain = [(start, low), (bounds[axis], low), (low, high), (high, end), (high, bounds[axis + 1])];
    let divides = chain.iter().all(|(small, large)| large % small == 0);
    divides.then(|| Placement { axis, offset: low, variable: variable.divided(variable.old / (high / low)) })
}

/// The axes that a factor of 1 at this offset may join, the likeliest first.
fn axes_for_one(offset: i64, source: usize, from: &[i64], to: &[i64], written: &[Written]) -> Vec<usize> {
    let ones = |bounds: &[i64]| Vec::from_iter((0..bounds.len() - 1).filter(|&it| bounds[it..=it + 1] == [offset; 2]));
    let from_ones = ones(from);
    let to_ones = ones(to);
    let rank_among_ones = from_ones.iter().position(|&axis| axis == source);
    let counterpart = rank_among_ones.filter(|_| from_ones.len() == to_ones.len()).map_or(source, |it| to_ones[it]);
    // Beside an axis of size 1, only the model's own arithmetic can show that the factor is folded.
    let is_offered = |axis: usize| to_ones.is_empty() || to_ones.contains(&axis) || written[axis] == Written::Computed;
    let axes = (0..written.len()).filter(|&it| offset % to[it] == 0 && to[it + 1] % offset == 0 && is_offered(it));
    let unlikelihood = |axis: usize| {
        let is_one = to_ones.contains(&axis);
        // The last axis usually holds features. Before it, a batch is usually the outer factor, as of heads.
        let is_outer_factor = to[axis] == offset && axis + 1 < written.len();
        [is_one && axis == counterpart, is_one, is_outer_factor, axis + 1 < written.len()].map(|holds| !holds)
    };
    let mut sorted = Vec::new();
    for axis in axes {
        sorted.insert(sorted.partition_point(|&it| unlikelihood(it) <= unlikelihood(axis)), axis);
    }
    sorted
}

/// An axis from the variables that were placed in it, with fixed factors between them.
fn assemble(plan: &[Placement], axis: usize, bounds: &[i64]) -> Axis {
    let mut factors = Vec::new();
    let mut offset = bounds[axis];
    for placement in plan.iter().filter(|placement| placement.axis == axis) {
        factors.extend([Factor::Fixed(placement.offset / offset), Factor::Variable(placement.variable)]);
        offset = placement.offset * placement.variable.old;
    }
    factors.push(Factor::Fixed(bounds[axis + 1] / offset));
    Axis::new(factors)
}
