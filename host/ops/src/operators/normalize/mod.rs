//! Normalisations: by channel, over the last axes, and without weights.

mod channel;
mod layer;
mod local;
mod skip;

use crate::kernels::number::Real;
use crate::kernels::simd::fold;
use crate::{Call, Operator, Result};

pub(crate) fn operators() -> Vec<Operator> {
    channel::operators()
        .into_iter()
        .chain(layer::operators())
        .chain(local::operators())
        .chain(skip::operators())
        .collect()
}

fn epsilon(call: &Call<'_>) -> Result<f64> {
    Ok(call.float("epsilon")?.unwrap_or(1e-5).into())
}

/// The mean, or zero unless `centred`, and the inverse of the standard deviation. Two passes avoid cancellation when
/// the mean is large and the variance small.
#[inline(always)]
fn moments<T: Real>(x: &[T], centred: bool, epsilon: T) -> (T, T) {
    let mean = mean(x, centred);
    (mean, inverse_deviation(x, mean, epsilon))
}

#[inline(always)]
fn mean<T: Real>(x: &[T], centred: bool) -> T {
    if centred { fold(x, T::ZERO, |x| x, T::plus) / T::from_f64(x.len() as f64) } else { T::ZERO }
}

#[inline(always)]
fn inverse_deviation<T: Real>(x: &[T], mean: T, epsilon: T) -> T {
    let variance = fold(x, T::ZERO, |x| (x - mean) * (x - mean), T::plus) / T::from_f64(x.len() as f64);
    T::ONE / (variance + epsilon).sqrt()
}
