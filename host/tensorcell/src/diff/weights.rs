//! Constants that were added, removed or changed.

use foldhash::HashSet;
use tensorcell_ir::{Tensor, Weight};

use super::flat::{Constant, Operand};
use super::matching::Matching;
use super::{Change, describe};

/// Tensors are converted to `f64` in chunks of this many elements.
const CHUNK: usize = 1 << 16;

/// Two constants are the same weight if matched vertices read them as the same operand. Any other constant is
/// identified by its contents.
pub(super) fn changes(matching: &Matching<'_>) -> Vec<Change> {
    let flats = &matching.flats;
    let name = |side: usize, constant: &Constant| flats[side].module[constant.value].name.as_str();
    let mut changes = Vec::new();
    let mut compared = HashSet::default();
    let mut is_paired = flats.each_ref().map(|flat| vec![false; flat.constants.len()]);
    for pair in matching.pairs() {
        for index in 0..matching.arity(pair) {
            let [Operand::Constant(a), Operand::Constant(b)] = matching.operands(pair, index) else { continue };
            is_paired[0][a] = true;
            is_paired[1][b] = true;
            let old = &flats[0].constants[a];
            let new = &flats[1].constants[b];
            if old.contents != new.contents && compared.insert([a, b]) {
                let change = Change::new(name(0, old), [old, new].map(|it| Some(describe::weight(&it.weight))));
                changes.push(Change { largest_difference: largest_difference(&old.weight, &new.weight), ..change });
            }
        }
    }
    for side in 0..2 {
        let theirs = HashSet::from_iter(flats[1 - side].constants.iter().map(|constant| constant.contents));
        for (constant, &is_paired) in flats[side].constants.iter().zip(&is_paired[side]) {
            if !is_paired && !theirs.contains(&constant.contents) {
                let texts = [0, 1].map(|own| (own == side).then(|| describe::weight(&constant.weight)));
                changes.push(Change::new(name(side, constant), texts));
            }
        }
    }
    changes
}

fn largest_difference(old: &Weight, new: &Weight) -> Option<f64> {
    let (Weight::Dense(old), Weight::Dense(new)) = (old, new) else { return None };
    let chunk = |tensor: &Tensor, start: usize| {
        let count = CHUNK.min(tensor.len() - start);
        let width = tensor.dtype().bits() / 8;
        let bytes = tensor.bytes().slice(start * width..(start + count) * width);
        Tensor::from_bytes(tensor.dtype(), &[count], bytes).ok()?.to_f64s()
    };
    if old.shape() != new.shape() {
        return None;
    }
    let difference = |(a, b): (f64, f64)| match (a.is_nan(), b.is_nan()) {
        (false, false) if a != b => (a - b).abs(),
        (a, b) if a != b => f64::INFINITY,
        _ => 0.,
    };
    let [old, new] = &[old, new].map(Tensor::loaded);
    (0..old.len()).step_by(CHUNK).try_fold(0., |largest, start| {
        Some(chunk(old, start)?.into_iter().zip(chunk(new, start)?).map(difference).fold(largest, f64::max))
    })
}
