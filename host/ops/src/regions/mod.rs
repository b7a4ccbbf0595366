//! Operators that read images at places that other tensors give, and that choose among boxes.

mod grid;
mod pool;
mod suppress;
mod taps;

pub(crate) use taps::{Tap, Taps, blend, linear};

use crate::Operator;

pub(crate) fn operators() -> Vec<Operator> {
    [grid::operator(), suppress::operator()].into_iter().chain(pool::operators()).collect()
}
