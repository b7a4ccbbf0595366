//! Operators that move elements without looking at them. Their kernels go by width, not by type.

mod concat;
mod gather;
mod slice;
mod transpose;

pub(crate) use transpose::transpose;

use crate::Operator;

pub(crate) fn operators() -> Vec<Operator> {
    let parts = [concat::operators, gather::operators, slice::operators, transpose::operators];
    parts.iter().flat_map(|part| part()).collect()
}
