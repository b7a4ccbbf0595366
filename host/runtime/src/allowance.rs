//! How much memory the constants that a session makes for itself may take, so that a small file cannot ask for all.

use std::cell::Cell;

use tensorcell_ir::{AttributeValue, Fact, Facts, Module, SparseTensor, Tensor, ValueId};
use tensorcell_ops::Result;

/// Enough to widen a 2-bit weight, but not to keep what a few bytes expand to.
const GROWTH: usize = 16;
/// What one node may make of any inputs, and what it may still make once the allowance is spent, such as a shape.
const SMALL: usize = 1 << 20;
const TINY: usize = 1 << 10;
/// All nodes together may make this many bytes, plus [`REUSE`] times the model's weights.
const FOLDED: usize = 256 << 20;
const REUSE: usize = 64;
/// What all sparse weights may take as dense ones.
const DENSE: u64 = 4 << 30;

pub(crate) struct Allowance {
    folded: Cell<usize>,
    dense: Cell<usize>,
}

impl Allowance {
    /// For a module, and the weights that were taken out of it.
    pub fn of(module: &Module, taken: &[(ValueId, Tensor)]) -> Self {
        let mut bytes: usize = taken.iter().map(|(_, tensor)| tensor.byte_size()).sum();
        for graph in module.graphs_within(Module::MAIN) {
            bytes += module.weights(graph).filter_map(|id| module.constant(id)).map(Tensor::byte_size).sum::<usize>();
            for node in module.nodes(graph) {
                if let Some(AttributeValue::Tensor(tensor)) = module[node].attributes.get("value") {
                    bytes += tensor.byte_size();
                }
            }
        }
        let folded = bytes.saturating_mul(REUSE).saturating_add(FOLDED);
        Self { folded: folded.into(), dense: usize::try_from(DENSE).unwrap_or(usize::MAX).into() }
    }

    /// Lets `compute` make a node's results in the bytes that it is given. What it declines is left to each run.
    pub fn fold(&self, inputs: &[Option<&Fact>], compute: impl FnOnce(usize) -> Option<Facts>) -> Option<Facts> {
        let given = constant_bytes(inputs.iter().flatten().copied());
        let results = compute(given.saturating_mul(GROWTH).max(SMALL).min(self.folded.get()).max(TINY))?;
        self.folded.update(|left| left.saturating_sub(constant_bytes(results.iter())));
        Some(results)
    }

    pub fn dense(&self, sparse: &SparseTensor, max_bytes: usize) -> Result<Tensor> {
        let tensor = sparse.to_dense(max_bytes.min(self.dense.get()))?;
        self.dense.update(|left| left - tensor.byte_size());
        Ok(tensor)
    }
}

fn constant_bytes<'a>(facts: impl Iterator<Item = &'a Fact>) -> usize {
    facts.filter_map(Fact::constant).map(Tensor::byte_size).sum()
}
