//! Operators that make constants, or read or change shapes, and move no element.

mod generate;
mod view;

pub(crate) use generate::steps_between;

use crate::Operator;

pub(crate) fn operators() -> Vec<Operator> {
    generate::operators().into_iter().chain(view::operators()).collect()
}
