//! The permutations of `Transpose`: axis `i` of the result is axis `perm[i]` of the input.

use tensorcell_sdk::{Dim, Node, Value};

use crate::rules::is_valid;

/// A `Transpose` node's permutation, which by default reverses the axes.
pub fn of(transpose: Node) -> Option<Vec<i64>> {
    let perm: Vec<i64> =
        transpose.attribute("perm").or_else(|| Some((0..transpose.input(0)?.rank()? as i64).rev().collect()))?;
    // Nothing has checked it if the input's rank is unknown.
    (0..perm.len() as i64).all(|axis| perm.contains(&axis)).then_some(perm)
}

/// The input and the permutation of the `Transpose` that computes a value.
pub fn behind(value: Value) -> Option<(Value, Vec<i64>)> {
    let node = value.producer()?;
    let wiring = node.wiring();
    // A faulty node's result has no rank, which is cheaper to test.
    if wiring.operator != "Transpose" || (value.rank().is_none() && !is_valid(node, "Transpose")) {
        return None;
    }
    let x = wiring.input(0)?;
    let perm = of(node)?;
    x.rank().is_none_or(|rank| rank == perm.len()).then_some((x, perm))
}

/// The one permutation that does what both do in turn.
pub fn compose(first: &[i64], second: &[i64]) -> Option<Vec<i64>> {
    (first.len() == second.len()).then(|| second.iter().map(|&axis| first[axis as usize]).collect())
}

pub fn inverse(perm: &[i64]) -> Vec<i64> {
    let mut inverse = Vec::from_iter(0..perm.len() as i64);
    inverse.sort_by_key(|&axis| perm[axis as usize]);
    inverse
}

pub fn is_identity(perm: &[i64]) -> bool {
    perm.iter().copied().eq(0..perm.len() as i64)
}

/// Whether it moves only axes of size 1, and so leaves the elements in their order.
pub fn keeps_order(perm: &[i64], dims: &[Dim]) -> bool {
    perm.len() == dims.len() && perm.iter().filter(|&&axis| dims[axis as usize] != Dim::Fixed(1)).is_sorted()
}

/// Transposes a value, in one step with the `Transpose` that computes it, and in none if the two cancel.
pub fn apply(value: Value, perm: &[i64]) -> Value {
    let merged = behind(value).and_then(|(x, first)| Some((x, compose(&first, perm)?)));
    let (x, perm) = merged.unwrap_or_else(|| (value, perm.to_vec()));
    if is_identity(&perm) { x } else { x.transpose(&perm) }
}
