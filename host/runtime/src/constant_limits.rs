//! Limits the memory of the constants that a session computes when it is created, by constant folding and by making
//! sparse weights dense. Without them, a small file could exhaust memory.

use std::cell::Cell;

use tensorcell_ir::{AttributeValue, Fact, Facts, Module, SparseTensor, Tensor, ValueId};
use tensorcell_ops::Result;

/// A folded node's results may be this many times the size of its inputs. That is enough to widen a 2-bit weight to 32
/// bits.
const MAX_GROWTH: usize = 16;
/// A node's results may always be this large, whatever its inputs, while the total allows it.
const MIN_NODE_BYTES: usize = 1 << 20;
/// Results this small, such as shapes, are folded even after the total is used up.
const ALWAYS_FOLDED_BYTES: usize = 1 << 10;
/// All folded results together may take this many bytes, plus [`TOTAL_PER_WEIGHT_BYTE`] times the size of the model's
/// weights.
const BASE_TOTAL_BYTES: usize = 256 << 20;
const TOTAL_PER_WEIGHT_BYTE: usize = 64;
/// The total size of all sparse weights once they are dense.
const MAX_DENSE_BYTES: u64 = 4 << 30;

/// The bytes that remain for each kind of constant.
pub(crate) struct ConstantLimits {
    folded: Cell<usize>,
    dense: Cell<usize>,
}

impl ConstantLimits {
    /// The limits for a module, counting the weights that were `taken` out of it.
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
        let folded = bytes.saturating_mul(TOTAL_PER_WEIGHT_BYTE).saturating_add(BASE_TOTAL_BYTES);
        Self { folded: folded.into(), dense: usize::try_from(MAX_DENSE_BYTES).unwrap_or(usize::MAX).into() }
    }

    /// Calls `compute` with the most bytes that a node's folded results may take, and charges for them. If it returns
    /// `None`, the node is computed in each run instead.
    pub fn fold(&self, inputs: &[Option<&Fact>], compute: impl FnOnce(usize) -> Option<Facts>) -> Option<Facts> {
        let input_bytes = constant_bytes(inputs.iter().flatten().copied());
        let results = compute(
            input_bytes.saturating_mul(MAX_GROWTH).max(MIN_NODE_BYTES).min(self.folded.get()).max(ALWAYS_FOLDED_BYTES),
        )?;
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
