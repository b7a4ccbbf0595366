//! [Discontinuous](tensorcell_ops::Traits::DISCONTINUOUS) operators, such as quantisation, `Floor` and `ArgMax`.
//!
//! At a jump, a difference in the last bit becomes a whole step, and a few layers on, a quantised model's outputs
//! differ by several percent. A tolerance that wide would let wrong passes through. So the old model records the inputs
//! of each such operator, and the new one takes the recorded tensor in place of its own where the two differ by
//! rounding alone. Both then round the same way, and the usual tolerance holds.

use std::sync::Arc;

use tensorcell_ir::Tensor;

use super::difference::Expected;

/// The most bytes that the tape of one run records.
const MAX_BYTES: usize = 512 << 20;

/// The inputs of the discontinuous operators in one run of the old model.
#[derive(Clone)]
pub(super) struct Tape {
    records: Vec<Arc<Expected>>,
    bytes: usize,
    tolerance: f64,
    /// In the new model, how many tensors have been looked up. `None` while recording.
    played: Option<usize>,
}

impl Tape {
    pub fn new(tolerance: f64) -> Self {
        Self { records: Vec::new(), bytes: 0, tolerance, played: None }
    }

    pub fn rewound(&self) -> Self {
        Self { played: Some(0), ..self.clone() }
    }

    /// Returns the tensor to continue with. Records are found by their contents, since a pass may move or rebuild any
    /// node.
    pub fn snap(&mut self, tensor: Tensor) -> Tensor {
        let Some(played) = &mut self.played else {
            self.bytes += tensor.byte_size();
            if self.bytes <= MAX_BYTES {
                self.records.push(Expected::new(tensor.clone(), self.tolerance).into());
            }
            return tensor;
        };
        *played += 1;
        if self.records.get(*played - 1).is_some_and(|record| record.tensor == tensor) {
            return tensor;
        }
        let alike = self.records.iter().filter(|record| record.starts_alike(&tensor));
        let near = alike.filter_map(|record| Some((record.distance(&tensor).ok()?, record)));
        near.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(tensor.clone(), |(_, record)| record.tensor.clone())
    }
}
