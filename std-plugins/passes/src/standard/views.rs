//! Two nodes in a row that change only the shape.

use tensorcell_sdk::{Dim, ElementType, Match, Node, Value, op};

use crate::operands::{add_list, same_dims};
use crate::permutation;
use crate::rules::{require, since};

pub fn merge(found: &Match) -> Option<Value> {
    let outer = found.root();
    let inner = found["inner"];
    let x = found["x"];
    let wiring = outer.wiring();
    require(is_view(found.node("inner"), x)? && is_view(outer, inner)?)?;
    let from = x.shape();
    let to = wiring.outputs[0]?.shape();
    if from.as_ref().zip(to.as_ref()).is_some_and(|(from, to)| same_dims(from, to)) {
        return Some(x);
    }
    if wiring.operator == "Reshape" && target_holds(outer, from.as_deref(), inner, to.as_deref()) == Some(true) {
        return Some(op("Reshape", [x, wiring.input(1)?]).like(outer).add());
    }
    // A new constant of sizes or axes is only worth adding if a node is removed.
    require(inner.use_count() == 1)?;
    view(x, &from?, &to?)
}

fn is_view(node: Node, input: Value) -> Option<bool> {
    Some(node.operator() != "Transpose" || permutation::keeps_order(&permutation::of(node)?, &input.shape()?))
}

/// Whether a Reshape's target means the same for an input of shape `from`. A zero in it copies the input's size.
fn target_holds(reshape: Node, from: Option<&[Dim]>, input: Value, to: Option<&[Dim]>) -> Option<bool> {
    let target = reshape.input(1)?.ints();
    if reshape.attribute("allowzero") == Some(1) || target.as_ref().is_some_and(|target| !target.contains(&0)) {
        return Some(true);
    }
    let from = from?;
    let middle = input.shape()?;
    let to = to?;
    Some(middle.iter().zip(to).enumerate().all(|(axis, (middle, to))| {
        let is_no_copy = match &target {
            Some(target) => target.get(axis) != Some(&0),
            None => to.fixed().is_some() && to != middle,
        };
        is_no_copy || from.get(axis).is_some_and(|from| from.same(middle))
    }))
}

/// One node that takes `x` from one shape to the other, in every run.
fn view(x: Value, from: &[Dim], to: &[Dim]) -> Option<Value> {
    let with_axes = |operator, axes: Vec<i64>| {
        if since(13) { op(operator, [x, add_list(&axes)]) } else { op(operator, [x]).with("axes", axes) }.add()
    };
    // In opsets 19 and 20, Reshape takes 8-bit floats and these two do not.
    let takes_type = x.element_type().0 <= ElementType::BF16.0 || since(21);
    if let Some(axes) = inserted_ones(from, to).filter(|_| takes_type) {
        return Some(with_axes("Unsqueeze", axes));
    }
    if let Some(axes) = inserted_ones(to, from).filter(|_| takes_type) {
        return Some(with_axes("Squeeze", axes));
    }
    let size = |(axis, dim): (usize, &Dim)| match dim {
        &Dim::Fixed(size @ 1..) => size,
        _ if from.get(axis).is_some_and(|own| own.same(dim)) => 0,
        _ => -1,
    };
    let target = Vec::from_iter(to.iter().enumerate().map(size));
    // Beside a copied size, which may be zero, a -1 would be undecided.
    require(!target.contains(&-1) || target.iter().filter(|&&size| size < 1).count() == 1)?;
    Some(x.reshape(&target))
}

/// Where `long` has the axes of size 1 that are all that sets it apart from `short`.
fn inserted_ones(short: &[Dim], long: &[Dim]) -> Option<Vec<i64>> {
    let mut rest = short.iter().peekable();
    let mut axes = Vec::new();
    for (axis, dim) in (0..).zip(long) {
        if rest.next_if(|own| own.same(dim)).is_none() {
            require(*dim == Dim::Fixed(1))?;
            axes.push(axis);
        }
    }
    rest.next().is_none().then_some(axes)
}
