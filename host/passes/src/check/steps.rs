//! Operators whose results jump, such as quantisation, `Floor` and `ArgMax`.
//!
//! At a jump, a difference in the last bit becomes a whole step, and a few layers on, a quantised model's outputs
//! differ by several percent. A tolerance that wide would let wrong passes through. So the first model records what
//! enters each such operator, and the second takes the recorded tensor in place of its own where the two differ by
//! rounding alone. Both then round the same way, and the usual tolerance holds.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tensorcell_ir::{AttributeValue, Bytes, DType, Fact, Module, Node, NodeSpec, Tensor};
use tensorcell_ops::{Call, Kernel, Operator, Registry};

use super::compare::{Expected, share};

const DOMAIN: &str = "ai.tensorcell.check";
const SNAP: &str = "ai.tensorcell.check.Snap";
/// For the tape of one run.
const MAX_BYTES: usize = 512 << 20;

const JUMPING: &[&str] = &[
    "ArgMax",
    "ArgMin",
    "Bernoulli",
    "Ceil",
    "DynamicQuantizeLinear",
    "Equal",
    "Floor",
    "Greater",
    "GreaterOrEqual",
    "Hardmax",
    "Less",
    "LessOrEqual",
    "Mod",
    "NonMaxSuppression",
    "NonZero",
    "QuantizeLinear",
    "Round",
    "Shrink",
    "Sign",
    "ThresholdedRelu",
    "TopK",
];

fn jumps(node: &Node) -> bool {
    let is_whole = |&to: &i64| DType::from_number(to).is_some_and(|to| share(to).is_none());
    match node.attributes.get("to") {
        Some(AttributeValue::Int(to)) if node.op.is("Cast") => is_whole(to),
        _ => JUMPING.iter().any(|name| node.op.is(name)),
    }
}

/// What entered the jumping operators in one run of the first model.
#[derive(Default)]
pub(super) struct Tape {
    records: Vec<Expected>,
    bytes: usize,
    /// In the second model, how many tensors have been looked up. `None` while recording.
    played: Option<usize>,
}

impl Tape {
    pub fn rewound(self) -> Self {
        Self { played: Some(0), ..self }
    }

    /// The tensor to go on with. Records are found by their contents, since a pass may move or rebuild any node.
    fn snap(&mut self, tensor: Tensor, share: f64) -> Tensor {
        let Some(played) = &mut self.played else {
            self.bytes += tensor.byte_size();
            if self.bytes <= MAX_BYTES {
                self.records.push(Expected::new(tensor.clone(), share));
            }
            return tensor;
        };
        *played += 1;
        if self.records.get(*played - 1).is_some_and(|record| record.tensor == tensor) {
            return tensor;
        }
        let alike = self.records.iter().filter(|record| record.tensor.shape() == tensor.shape());
        let near = alike.filter_map(|record| Some((record.distance(&tensor).ok()?, record)));
        near.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(tensor.clone(), |(_, record)| record.tensor.clone())
    }
}

/// Holds the tape of the run in progress.
#[derive(Clone, Default)]
pub(super) struct Deck(Arc<Mutex<Tape>>);

impl Deck {
    pub fn tape(&self) -> MutexGuard<'_, Tape> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Leads the floats that enter jumping operators through this deck, and adds to `registry` what `module` then
    /// needs. Arithmetic on shapes and constants is left alone: how it rounds is the same in every run, and so is part
    /// of what the model means.
    pub fn connect(
        &self,
        module: &mut Module,
        mut registry: Registry,
        least_share: f64,
    ) -> Result<Registry, tensorcell_ir::Error> {
        registry.register(self.operator(least_share));
        module.header.opsets.0.push((DOMAIN.into(), 1));

        let mut is_data = vec![false; module.value_bound()];
        let graphs = module.graphs_within(Module::MAIN);
        graphs.iter().flat_map(|&graph| &module[graph].inputs).for_each(|input| is_data[input.index()] = true);
        let mut places = Vec::new();
        for id in graphs.iter().flat_map(|&graph| module.nodes(graph)) {
            let node = &module[id];
            let reads_data = module.operands(id).any(|operand| is_data[operand.index()]);
            let gives_data =
                (reads_data && !node.op.is("Shape") && !node.op.is("Size")) || node.op.name.starts_with("Random");
            node.outputs.iter().flatten().for_each(|output| is_data[output.index()] = gives_data);
            for (index, &input) in node.inputs.iter().enumerate().filter(|_| jumps(node)) {
                let is_float = input.filter(|&it| is_data[it.index()] && share(module[it].fact.dtype()).is_some());
                places.extend(is_float.map(|input| (id, index, input)));
            }
        }
        for (node, index, input) in places {
            let snap = module.add_node(module[node].graph, NodeSpec::new(SNAP, [input]), &registry)?;
            module.set_input(node, index, module[snap].outputs[0])?;
        }
        Ok(registry)
    }

    fn operator(&self, share: f64) -> Operator {
        let deck = self.clone();
        let rule = |call: &Call<'_>| Ok([Fact::from(call.input(0).ty.clone())].into_iter().collect());
        let kernel = move |_: &Call<'_>| {
            let deck = deck.clone();
            Kernel::dense(move |inputs, outputs, _| {
                let input = inputs.get(0)?;
                let tensor = Tensor::from_bytes(input.dtype, input.shape, Bytes::copy_from_slice(input.bytes))?;
                outputs[0].bytes.copy_from_slice(deck.tape().snap(tensor, share).bytes());
                Ok(())
            })
        };
        Operator::new(SNAP, 1..=1, rule, kernel).impure()
    }
}
