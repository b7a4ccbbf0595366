//! The random values that a region gets when it runs in isolation.

use std::fmt;

use tensorcell_ir::split_mix;

use super::samples::unit;

/// A bound that covers the nonlinear range of activations.
const ACTIVATION_BOUND: f64 = 3.;
/// The bound at which `Exp` overflows float32.
const EXP_OVERFLOW_BOUND: f64 = 100.;
/// The bound at which integers overflow a byte.
const BYTE_OVERFLOW_BOUND: f64 = 300.;
/// Values reach this many times as far as a constant.
const CONSTANT_MARGIN: f64 = 2.5;
/// A constant below this is assumed to be an epsilon, which matters only for small values.
const EPSILON: f64 = 2e-3;

/// How the values for one run are drawn.
#[derive(Clone, Copy, Debug)]
pub(super) enum Draw {
    /// From the first number to the second, with both among them.
    Between(f64, f64),
    /// The same, but every second tensor has the other sign.
    Opposed(f64, f64),
    /// From the constants of the region, at which comparisons change their result.
    Constants,
    /// Like `Between` the usual bounds, with the opposite of each condition that follows from sizes.
    OtherConditions,
}

impl fmt::Display for Draw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Between(a, b) | Self::Opposed(a, b) => {
                write!(f, "values from {:?} to {:?}", a.min(b) as f32, a.max(b) as f32)
            }
            Self::Constants => f.write_str("values that equal their constants"),
            Self::OtherConditions => f.write_str("conditions that other sizes would give"),
        }
    }
}

/// The usual bounds, one for the largest epsilon, and some beyond the largest constants.
pub(super) fn bounds(constants: &[f64], has_integers: bool) -> Vec<f64> {
    let mut sizes = Vec::from_iter(constants.iter().map(|constant| constant.abs()));
    sizes.sort_unstable_by(|a, b| b.total_cmp(a));
    let mut bounds = vec![ACTIVATION_BOUND, if has_integers { BYTE_OVERFLOW_BOUND } else { EXP_OVERFLOW_BOUND }];
    bounds.extend(sizes.iter().find(|&&size| size > 0. && size < EPSILON).map(|epsilon| epsilon.sqrt()));
    let mut last = f64::INFINITY;
    for bound in sizes.into_iter().map(|size| size * CONSTANT_MARGIN).filter(|&bound| bound > EXP_OVERFLOW_BOUND) {
        if bound * 10. < last && bounds.len() < 6 {
            bounds.push(bound);
            last = bound;
        }
    }
    bounds
}

impl Draw {
    /// Maxima and sums of values of both signs are seldom negative.
    pub const NEGATIVE: Self = Self::Between(-ACTIVATION_BOUND, -ACTIVATION_BOUND / 100.);
    pub const ZEROS: Self = Self::Between(0., 0.);

    /// The element at `index` of the tensor with this number.
    pub fn element(self, number: usize, index: usize, constants: &[f64]) -> f64 {
        let bits = split_mix(number as u64 + 11, index as u64);
        match self {
            // Even the smallest tensors reach the ends.
            Self::Between(first, second) if index < 2 => [first, second][index] * (1. - 0.1 * unit(bits)),
            Self::Between(first, second) => first + (second - first) * unit(bits),
            Self::Opposed(first, second) => {
                Self::Between(first, second).element(number, index, constants) * [1., -1.][number % 2]
            }
            // A single element gets the constant that is furthest from zero.
            Self::Constants if index == 0 => {
                constants.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(0.)
            }
            Self::Constants => constants[(index + number) % constants.len()],
            Self::OtherConditions => {
                Self::Between(ACTIVATION_BOUND, -ACTIVATION_BOUND).element(number, index, constants)
            }
        }
    }
}
