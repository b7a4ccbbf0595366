//! The values that a region gets when it runs alone.

use std::fmt;

use tensorcell_ir::split_mix;

use super::samples::unit;

/// Every region gets values within each of these bounds.
const USUAL_BOUNDS: [f64; 2] = [3., 40.];
/// Values reach this many times as far as a constant.
const BEYOND: f64 = 2.5;
/// A constant below this is taken for an epsilon, which only small values show.
const EPSILON: f64 = 2e-3;

/// How the values for one run are drawn.
#[derive(Clone, Copy, Debug)]
pub(super) enum Draw {
    /// From the first number to the second, with both among them.
    Between(f64, f64),
    /// From the constants of the region, on which comparisons turn.
    Constants,
}

impl fmt::Display for Draw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Between(a, b) => write!(f, "values from {:?} to {:?}", a.min(b) as f32, a.max(b) as f32),
            Self::Constants => f.write_str("values that equal their constants"),
        }
    }
}

/// The usual bounds, one for the largest epsilon, and some beyond the largest constants.
pub(super) fn bounds(constants: &[f64]) -> Vec<f64> {
    let mut sizes = Vec::from_iter(constants.iter().map(|constant| constant.abs()));
    sizes.sort_unstable_by(|a, b| b.total_cmp(a));
    let mut bounds = USUAL_BOUNDS.to_vec();
    bounds.extend(sizes.iter().find(|&&size| size > 0. && size < EPSILON).map(|epsilon| epsilon.sqrt()));
    let mut last = f64::INFINITY;
    for bound in sizes.into_iter().map(|size| size * BEYOND).filter(|&bound| bound > USUAL_BOUNDS[1]) {
        if bound * 10. < last && bounds.len() < 6 {
            bounds.push(bound);
            last = bound;
        }
    }
    bounds
}

impl Draw {
    pub fn element(self, seed: u64, index: usize, constants: &[f64]) -> f64 {
        let bits = split_mix(seed + 11, index as u64);
        match self {
            // Even the smallest tensors reach the ends, and two of them differ.
            Self::Between(first, second) if index < 2 => [first, second][index] * (1. - 0.1 * unit(bits)),
            Self::Between(first, second) => first + (second - first) * unit(bits),
            // A single element gets the constant that is furthest from zero.
            Self::Constants if index == 0 => {
                constants.iter().copied().fold(0., |a, b| if b.abs() > f64::abs(a) { b } else { a })
            }
            Self::Constants => constants[(index + seed as usize) % constants.len()],
        }
    }
}
