//! Operators that only move elements. Their kernels depend on the element width, not the type.

mod concat;
mod depth_to_space;
mod gather;
mod mask;
mod pad;
mod scatter;
mod slice;
mod time_axis;
pub(crate) mod transpose;
mod unique;

pub(crate) use gather::{position, take_rows};
pub(crate) use mask::tensor;
pub(crate) use transpose::{transpose, transpose_band};

use crate::Operator;

pub(crate) fn operators() -> Vec<Operator> {
    let parts = [
        depth_to_space::operators,
        concat::operators,
        gather::operators,
        mask::operators,
        pad::operators,
        scatter::operators,
        slice::operators,
        time_axis::operators,
        transpose::operators,
        unique::operators,
    ];
    parts.iter().flat_map(|part| part()).collect()
}
