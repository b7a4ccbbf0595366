//! Guards the fallbacks of a plugin that is not loaded, which cannot be built again.

use foldhash::{HashMap, HashSet};
use tensorcell_ir::{AttributeValue, Module, NodeId, Op, PluginRecord, Tensor};
use tensorcell_sandbox::escape;

use crate::Error;
use crate::operators::records::all_nodes;

/// A description of a call, and the tensors among its attributes, whose elements that leaves out.
type Signature = (String, Vec<Tensor>);

/// The ways in which a model calls its fallbacks. Each was built for those attributes and inputs, and suits no others.
pub(crate) struct FallbackCalls {
    records: HashMap<Op, PluginRecord>,
    signatures: HashSet<Signature>,
}

impl FallbackCalls {
    pub fn of(module: &Module) -> Self {
        let mut records = HashMap::default();
        for mut record in module.header.plugin_records() {
            let functions = std::mem::take(&mut record.fallbacks);
            records.extend(functions.into_iter().map(|function| (function, record.clone())));
        }
        let mut calls = Self { records, signatures: HashSet::default() };
        calls.signatures = calls.nodes(module).map(|node| signature(module, node)).collect();
        calls
    }

    /// Refuses a model in which passes have made a call of another kind.
    pub fn check(&self, module: &Module) -> Result<(), Error> {
        match self.nodes(module).find(|&node| !self.signatures.contains(&signature(module, node))) {
            Some(node) => Err(Error::OutdatedFallback {
                node: escape(&module.describe_node(node)),
                plugin: self.records[&module[node].op].to_string(),
            }),
            None => Ok(()),
        }
    }

    fn nodes(&self, module: &Module) -> impl Iterator<Item = NodeId> {
        let nodes = (!self.records.is_empty()).then(|| all_nodes(module)).into_iter().flatten();
        nodes.filter(|&node| self.records.contains_key(&module[node].op))
    }
}

fn signature(module: &Module, node: NodeId) -> Signature {
    let node = &module[node];
    let mut attributes = Vec::from_iter(node.attributes.0.iter().map(|attribute| (&attribute.name, &attribute.value)));
    attributes.sort_by_key(|&(name, _)| name);
    let given = Vec::from_iter((0..node.inputs.len()).filter(|&index| node.inputs[index].is_some()));
    let tensors = attributes.iter().filter_map(|(_, value)| match value {
        AttributeValue::Tensor(tensor) => Some(tensor.clone()),
        _ => None,
    });
    (format!("{:?}", (&node.op, &attributes, given)), tensors.collect())
}
