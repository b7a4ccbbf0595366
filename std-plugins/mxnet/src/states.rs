//! Initial states, which MXNet writes with a size of 0 for the batch and later infers from their readers.
//!
//! Here such an axis has size 1, and is broadcast where the state meets a value that has the batch.

use std::collections::HashSet;

use tensorcell_sdk::{Result, Value};

use crate::build::{add, axis, join, list, rank, size};
use crate::call::Call;
use crate::operators::Operator;
use crate::ranks::Rank;

/// Operators that treat each item of a batch independently, besides the element-wise ones.
const PER_ITEM: &[&str] = &[
    "FullyConnected",
    "Convolution",
    "Deconvolution",
    "transpose",
    "softmax",
    "Flatten",
    "SliceChannel",
    "expand_dims",
    "SwapAxis",
    "LayerNorm",
    "BatchNorm",
    "LeakyReLU",
];

#[derive(Default)]
pub struct States(HashSet<Value>);

impl States {
    pub fn lacks_batch(&self, value: Value) -> bool {
        self.0.contains(&value)
    }

    pub fn record(&mut self, value: Value, lacks_batch: bool) {
        self.0.extend(lacks_batch.then_some(value));
    }

    /// Broadcasts the states among the inputs where the operator would not. Returns whether its results lack the batch.
    pub fn prepare(&self, call: &mut Call, operator: &Operator) -> Result<bool> {
        if call.inputs.is_empty() {
            return Ok(call.ints("shape")?.iter().any(|&size| size <= 0));
        }
        if !call.inputs.iter().any(|&input| self.lacks_batch(input)) {
            return Ok(false);
        }
        let whole = call.inputs.iter().copied().find(|&input| !self.lacks_batch(input));
        match (call.name.as_str(), operator.rank) {
            ("Concat" | "concat" | "stack", _) => {
                let Some(whole) = whole else { return Ok(true) };
                let joined = (call.name != "stack").then(|| axis(call.int("dim", 1)?, rank(whole)?)).transpose()?;
                let sizes =
                    (0..rank(whole)?).map(|axis| if Some(axis) == joined { list(&[1]) } else { size(whole, axis) });
                let shape = join(&Vec::from_iter(sizes));
                for state in call.inputs.iter_mut().filter(|input| self.lacks_batch(**input)) {
                    *state = add("Expand", [*state, shape]);
                }
                Ok(false)
            }
            ("RNN", _) if !self.lacks_batch(call.x()?) => Ok(false),
            ("dot", _) if !call.flag("transpose_a", false)? && !self.lacks_batch(call.input(1)?) => Ok(true),
            ("where" | "batch_dot", _) | (_, Rank::Same) => Ok(whole.is_none()),
            (_, Rank::Broadcast) => Ok(call.inputs.iter().all(|&input| self.lacks_batch(input) || input.is_constant())),
            (name, _) if PER_ITEM.contains(&name) => Ok(true),
            _ => Err("one of its inputs has a size that the symbol leaves unknown".into()),
        }
    }
}
