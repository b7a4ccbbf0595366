//! A model's inputs, outputs, operator counts and size.

use std::collections::BTreeMap;

use tensorcell_ir::{AttributeValue, Module, Op, Type, ValueId, Weight};
use tensorcell_ops::Registry;

use crate::Model;

/// An input or an output.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// Its name.
    pub name: String,
    /// The type that the model declares.
    pub ty: Type,
    /// Whether it is an input with a default, which callers may leave out.
    pub optional: bool,
}

/// How often an operator occurs, in subgraphs and functions too.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct OperatorCount {
    /// The operator.
    pub op: Op,
    /// The number of nodes.
    pub nodes: usize,
    /// Whether there is a kernel for it at the model's opset, or a function. Some of its forms may still be refused.
    pub has_kernel: bool,
    /// Whether it is another framework's, which a session lowers to ONNX's operators first.
    pub is_lowered: bool,
}

/// The size of a model.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// Sorted by domain and name.
    pub operators: Vec<OperatorCount>,
    /// All nodes.
    pub nodes: usize,
    /// The bytes of all weights, those in `Constant` nodes included.
    pub weight_bytes: u64,
}

impl Summary {
    /// Each operator's count here and in `after`, those that differ most first.
    pub fn beside<'a>(&'a self, after: &'a Self) -> Vec<(&'a Op, [usize; 2])> {
        let mut counts = BTreeMap::<_, [usize; 2]>::new();
        for (side, summary) in [self, after].into_iter().enumerate() {
            for count in &summary.operators {
                counts.entry(&count.op).or_default()[side] = count.nodes;
            }
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, [old, new])| std::cmp::Reverse(old.abs_diff(new)));
        counts
    }
}

impl Model {
    /// The inputs, in order.
    pub fn inputs(&self) -> Vec<Port> {
        let port = |&input: &ValueId| self.port(input, self.module[input].weight.is_some());
        self.module[Module::MAIN].inputs.iter().map(port).collect()
    }

    /// The outputs, in order.
    pub fn outputs(&self) -> Vec<Port> {
        self.module[Module::MAIN].outputs.iter().map(|&output| self.port(output, false)).collect()
    }

    fn port(&self, id: ValueId, optional: bool) -> Port {
        let value = &self.module[id];
        Port { name: value.name.to_string(), ty: value.declared.as_deref().cloned().unwrap_or_default(), optional }
    }

    /// Counts operators and weights.
    pub fn summary(&self) -> Summary {
        let module = &self.module;
        let functions = module.function_table();
        let count = |(op, nodes): (&Op, usize)| {
            let version = module.header.opsets.version(&op.domain).unwrap_or(0);
            let has_kernel = Registry::standard().get(op, version).is_some() || functions.contains_key(op);
            OperatorCount {
                op: op.clone(),
                nodes,
                has_kernel,
                is_lowered: op.domain == tensorcell_formats::MXNET_DOMAIN,
            }
        };
        let operators: Vec<_> = module.op_counts().into_iter().map(count).collect();
        let mut weight_bytes = 0;
        for graph in module.graphs_within(Module::MAIN) {
            for weight in module.weights(graph).filter_map(|value| module[value].weight.as_ref()) {
                weight_bytes += match weight {
                    Weight::Dense(tensor) => tensor.byte_size(),
                    Weight::Sparse(sparse) => sparse.values.byte_size() + sparse.indices.byte_size(),
                } as u64;
            }
            for attribute in module.nodes(graph).flat_map(|node| &module[node].attributes.0) {
                if let AttributeValue::Tensor(tensor) = &attribute.value {
                    weight_bytes += tensor.byte_size() as u64;
                }
            }
        }
        Summary { nodes: operators.iter().map(|count| count.nodes).sum(), operators, weight_bytes }
    }
}
