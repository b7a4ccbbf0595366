//! Operators that sample images at positions given by other tensors, and that select among boxes.

mod grid_sample;
mod interpolation;
mod non_max_suppression;
mod roi_pool;

pub(crate) use interpolation::{Tap, Taps, blend, linear};

use crate::Operator;

pub(crate) fn operators() -> Vec<Operator> {
    [grid_sample::operator(), non_max_suppression::operator()].into_iter().chain(roi_pool::operators()).collect()
}
