//! What the model computes on the user's inputs, or on samples.

use crate::{Value, wit};

/// Whether the host could run the model, as it was when the pass began, from its inputs to its outputs.
pub fn model_runs() -> bool {
    wit::measure::model_runs()
}

/// The least and the greatest finite element that each of these tensors of floats had when the host ran the model.
/// Constants, and values that no run computed, have none.
pub fn value_ranges(values: &[Value]) -> Vec<Option<(f64, f64)>> {
    wit::measure::value_ranges(&Vec::from_iter(values.iter().map(|value| value.0)))
}
