//! Interpolation as lists of positions and weights, which are worked out once and serve every channel.

use crate::Result;
use crate::framework::memory::{Scratch, scratch};
use crate::kernels::number::Real;

/// An index along one axis, and its weight. An index outside the axis reads as zero.
pub(crate) type Tap = (i64, f64);

/// The two taps around a position.
#[inline(always)]
pub(crate) fn linear(position: f64) -> [Tap; 2] {
    let floor = position.floor();
    // Far outside any image, an infinite position still has weights.
    let part = if position.is_infinite() { 0.0 } else { position - floor };
    [(floor as i64, 1.0 - part), ((floor as i64).saturating_add(1), part)]
}

/// For each of several points, `each` positions in a channel's plane with their weights.
pub(crate) struct Taps<T> {
    pub each: usize,
    /// `usize::MAX` for a position outside the plane.
    pub places: Scratch<usize>,
    pub weights: Scratch<T>,
}

impl<T: Real> Taps<T> {
    pub fn new(points: usize, each: usize) -> Result<Self> {
        Ok(Self { each, places: scratch(&[points, each])?, weights: scratch(&[points, each])? })
    }

    /// Sets a point's taps to every combination of the `N` that `along` gives for each axis of `shape`.
    #[inline(always)]
    pub fn set<const N: usize>(&mut self, point: usize, shape: &[usize], scale: T, along: impl Fn(usize) -> [Tap; N]) {
        let range = point * self.each..(point + 1) * self.each;
        let places = &mut self.places[range.clone()];
        let weights = &mut self.weights[range];
        let mut count = 1;
        // The usual rank gets loops of constant length.
        if let [height, width] = *shape {
            let rows = along(0);
            let columns = along(1);
            let places = &mut places[..N * N];
            let weights = &mut weights[..N * N];
            for at in 0..N * N {
                let (row, down) = rows[at / N];
                let (column, across) = columns[at % N];
                let inside = ((row as u64) < height as u64) & ((column as u64) < width as u64);
                let place = (row as usize).wrapping_mul(width).wrapping_add(column as usize);
                places[at] = if inside { place } else { usize::MAX };
                weights[at] = scale * T::from_f64(down * across);
            }
            return;
        }
        places[0] = 0;
        weights[0] = scale;
        for (axis, &size) in shape.iter().enumerate() {
            let taps = along(axis);
            for old in (0..count).rev() {
                let place = places[old];
                let weight = weights[old];
                for (new, &(index, part)) in (old * N..).zip(&taps) {
                    let inside = (index as u64) < size as u64 && place != usize::MAX;
                    places[new] = if inside { place * size + index as usize } else { usize::MAX };
                    weights[new] = weight * T::from_f64(part);
                }
            }
            count *= N;
        }
    }
}

/// Sets each of `out` to its point's weighted elements of `plane`, merged from `start` on.
#[inline(always)]
pub(crate) fn blend<T: Real>(taps: &Taps<T>, plane: &[T], out: &mut [T], start: T, merge: impl Fn(T, T) -> T) {
    let term = |place: usize, weight: T| weight * *plane.get(place).unwrap_or(&T::ZERO);
    let four = |places: &[usize; 4], weights: &[T; 4]| {
        let low = merge(term(places[0], weights[0]), term(places[1], weights[1]));
        merge(low, merge(term(places[2], weights[2]), term(places[3], weights[3])))
    };
    let places = &taps.places[..];
    let weights = &taps.weights[..];
    match taps.each {
        1 => out.iter_mut().zip(places.iter().zip(weights)).for_each(|(out, (&at, &weight))| *out = term(at, weight)),
        4 => {
            let points = places.as_chunks().0.iter().zip(weights.as_chunks().0);
            out.iter_mut().zip(points).for_each(|(out, (places, weights))| *out = four(places, weights));
        }
        each => {
            for (out, (places, weights)) in out.iter_mut().zip(places.chunks(each).zip(weights.chunks(each))) {
                let (places, rest) = places.as_chunks();
                let (weights, other) = weights.as_chunks();
                let most = places.iter().zip(weights).fold(start, |sum, (at, weight)| merge(sum, four(at, weight)));
                *out = rest.iter().zip(other).fold(most, |sum, (&at, &weight)| merge(sum, term(at, weight)));
            }
        }
    }
}
