//! Constants that are new, gone or different.

use foldhash::HashSet;
use tensorcell_ir::{Tensor, Weight};

use super::flat::{Constant, Operand};
use super::matching::Matching;
use super::{Change, words};

/// Tensors are widened in pieces of this many elements.
const PIECE: usize = 1 << 16;

/// Two constants are one weight if partners read them in the same place. Others are known by their contents.
pub(super) fn changes(matching: &Matching<'_>) -> Vec<Change> {
    let flats = &matching.flats;
    let name = |side: usize, constant: &Constant| flats[side].module[constant.value].name.as_str();
    let (mut changes, mut compared) = (Vec::new(), HashSet::default());
    let mut is_paired = flats.each_ref().map(|flat| vec![false; flat.constants.len()]);
    for pair in matching.pairs() {
        for index in 0..matching.arity(pair) {
            let [Operand::Constant(a), Operand::Constant(b)] = matching.operands(pair, index) else { continue };
            (is_paired[0][a], is_paired[1][b]) = (true, true);
            let (old, new) = (&flats[0].constants[a], &flats[1].constants[b]);
            if old.contents != new.contents && compared.insert([a, b]) {
                let change = Change::new(name(0, old), [old, new].map(|it| Some(words::weight(&it.weight))));
                changes.push(Change { largest_difference: largest_difference(&old.weight, &new.weight), ..change });
            }
        }
    }
    for side in 0..2 {
        let theirs = HashSet::from_iter(flats[1 - side].constants.iter().map(|constant| constant.contents));
        for (constant, &is_paired) in flats[side].constants.iter().zip(&is_paired[side]) {
            if !is_paired && !theirs.contains(&constant.contents) {
                let texts = [0, 1].map(|own| (own == side).then(|| words::weight(&constant.weight)));
                changes.push(Change::new(name(side, constant), texts));
            }
        }
    }
    changes
}

fn largest_difference(old: &Weight, new: &Weight) -> Option<f64> {
    let (Weight::Dense(old), Weight::Dense(new)) = (old, new) else { return None };
    let piece = |tensor: &Tensor, start: usize| {
        let (count, width) = (PIECE.min(tensor.len() - start), tensor.dtype().bits() / 8);
        let bytes = tensor.bytes().slice(start * width..(start + count) * width);
        Tensor::from_bytes(tensor.dtype(), &[count], bytes).ok()?.to_f64s()
    };
    if old.shape() != new.shape() {
        return None;
    }
    let gap = |(a, b): (f64, f64)| match (a.is_nan(), b.is_nan()) {
        (false, false) if a != b => (a - b).abs(),
        (a, b) if a != b => f64::INFINITY,
        _ => 0.,
    };
    (0..old.len()).step_by(PIECE).try_fold(0., |largest, start| {
        Some(piece(old, start)?.into_iter().zip(piece(new, start)?).map(gap).fold(largest, f64::max))
    })
}
