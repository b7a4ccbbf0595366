//! The arithmetic of one run of a node, from the registry's cost and traits.

use tensorcell_sdk::{Node, Wiring};

use super::sizes::Size;
use crate::traits::{ATTENTION, CONTRACTION, ELEMENT_WISE, MOVES_DATA, READS_ONLY_SHAPES, RECURRENT, has};

#[derive(Clone, Copy, Default)]
pub struct Work {
    /// Two for each multiply-add of a matmul or a convolution, also within attention and recurrent layers.
    pub flops: u64,
    /// An estimate for any other operator.
    pub other_flops: u64,
}

impl Work {
    /// `None` if the operator, or the shape of an operand, is unknown.
    pub fn of(node: Node, wiring: &Wiring, outputs: &[Option<Size>]) -> Option<Self> {
        let is = |name| has(&wiring.operator, name);
        if is(MOVES_DATA) || is(READS_ONLY_SHAPES) {
            return Some(Self::default());
        }
        let largest_output = outputs.iter().try_fold(0, |largest, size| Some(largest.max(size.as_ref()?.elements)))?;
        let operations = node.cost()?.operations;
        if is(CONTRACTION) || is(ATTENTION) || is(RECURRENT) {
            return Some(Self { flops: operations.saturating_mul(2), other_flops: 0 });
        }
        // One operation for each element: of the result, or of what a reduction reads.
        let read = wiring.input(0).filter(|_| !is(ELEMENT_WISE)).and_then(Size::of).map_or(0, |size| size.elements);
        Some(Self { flops: 0, other_flops: if operations > 0 { operations } else { largest_output.max(read) } })
    }
}
