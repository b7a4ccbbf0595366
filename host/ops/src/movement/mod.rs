//! Operators that move elements without looking at them. Their kernels go by width, not by type.

mod blocks;
mod concat;
mod gather;
mod mask;
mod pad;
mod scatter;
mod slice;
mod transpose;

pub(crate) use gather::take_rows;
pub(crate) use transpose::{transpose, transpose_band};

use crate::Operator;

pub(crate) fn operators() -> Vec<Operator> {
    let parts = [
        blocks::operators,
        concat::operators,
        gather::operators,
        mask::operators,
        pad::operators,
        scatter::operators,
        slice::operators,
        transpose::operators,
    ];
    parts.iter().flat_map(|part| part()).collect()
}
