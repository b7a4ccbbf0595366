//! Converts a module to a symbol and its arrays. Whatever has not changed since loading keeps its position and its
//! bytes.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde_json::json;
use tensorcell_ir::{AttributeValue, DType, Module, Names, NodeId, Use, ValueId, Weight};

use super::Source;
use super::params::{Array, DTYPES};
use super::symbol::{Entry, Node, Symbol, VARIABLE, auxiliary_at};
use crate::Problem;

/// The version of MXNet whose operators a symbol has, unless it was read with another.
const VERSION: i64 = 10901;

struct Writer<'a> {
    module: &'a Module,
    source: &'a Source,
    names: Names<'a>,
    symbol: Symbol,
    rows: Vec<usize>,
    entries: HashMap<ValueId, (usize, usize)>,
    /// From positions in the source to those here.
    moved: HashMap<usize, usize>,
}

pub fn files(module: &Module, source: &Source) -> Result<(Symbol, Vec<Array>), Problem> {
    let op_counts = module.op_counts().into_iter().map(|(op, _)| op);
    let foreign = Vec::from_iter(
        op_counts.filter(|op| op.domain != crate::MXNET_DOMAIN && !op.is("Identity")).map(|op| op.to_string()),
    );
    if !foreign.is_empty() {
        let foreign = foreign.join(", ");
        return Err(Problem::invalid(format!("the model has operators that are not MXNet's ({foreign}); use .onnx")));
    }
    let (symbol, entries, moved) = Default::default();
    let mut writer = Writer { module, source, names: Names::of(module), symbol, rows: vec![0], entries, moved };
    writer.graph()?;
    let arrays = writer.arrays()?;
    Ok((writer.symbol, arrays))
}

impl Writer<'_> {
    fn graph(&mut self) -> Result<(), Problem> {
        let module = self.module;
        let source = self.source;
        let position = |value: &ValueId| source.variables.get(value).copied().unwrap_or(usize::MAX);
        let inputs = module[Module::MAIN].inputs.iter().copied().filter(|&input| module[input].weight.is_none());
        let mut variables = Vec::from_iter(inputs.chain(module.weights(Module::MAIN)));
        variables.sort_by_key(position);
        let mut variables = variables.into_iter().peekable();
        for node in module.nodes(Module::MAIN) {
            let own = source.nodes.get(&node).copied().unwrap_or(0);
            while let Some(variable) = variables.next_if(|variable| position(variable) < own) {
                self.entry(variable, 0);
            }
            self.node(node)?;
        }
        for variable in variables {
            self.entry(variable, 0);
        }
        let version = |index: usize| source.symbol.heads.get(index).map_or(0, |head| head.2);
        let heads = module[Module::MAIN].outputs.iter().enumerate();
        self.symbol.heads = heads.map(|(index, &output)| self.entry(output, version(index))).collect();

        let was_read = !source.symbol.nodes.is_empty();
        let has_rows = !was_read || source.symbol.node_row_ptr.is_some();
        self.symbol.node_row_ptr = has_rows.then(|| self.rows.clone());
        let new = || [("mxnet_version".into(), json!(["int", VERSION]))].into();
        self.symbol.attrs = if was_read { source.symbol.attrs.clone() } else { new() };
        Ok(())
    }

    fn push(&mut self, node: Node, outputs: usize, original_position: Option<&usize>) -> usize {
        let position = self.symbol.nodes.len();
        self.moved.extend(original_position.map(|&original_position| (original_position, position)));
        self.rows.push(self.rows[position] + outputs);
        self.symbol.nodes.push(node);
        position
    }

    /// Writes a variable when it is first needed.
    fn entry(&mut self, id: ValueId, version: u64) -> Entry {
        if !self.entries.contains_key(&id) {
            let name = self.names[id].to_string();
            let attrs = self.variable_options(id);
            let node = Node { op: VARIABLE.into(), name, attrs, ..Node::default() };
            let position = self.push(node, 1, self.source.variables.get(&id));
            self.symbol.arg_nodes.push(position);
            self.entries.insert(id, (position, 0));
        }
        let (node, output) = self.entries[&id];
        Entry(node, output, version)
    }

    /// A variable's original options, plus its shape and element type if it is an input or is new.
    fn variable_options(&self, id: ValueId) -> BTreeMap<String, String> {
        let value = &self.module[id];
        let given = value.variable.iter().flat_map(|variable| &variable.options);
        let mut options = BTreeMap::from_iter(given.map(|(key, text)| (key.to_string(), text.to_string())));
        let is_known = self.source.variables.contains_key(&id);
        if let Some(ty) = value.fact.ty.tensor().filter(|_| value.weight.is_none() || !is_known) {
            if let Some(shape) = ty.shape().filter(|shape| !shape.is_empty()) {
                options.insert("__shape__".into(), tuple(&shape));
            }
            if let Some(flag) = DTYPES.iter().position(|&dtype| dtype == ty.dtype && dtype != DType::F32) {
                options.insert("__dtype__".into(), flag.to_string());
            }
        }
        options
    }

    fn node(&mut self, id: NodeId) -> Result<(), Problem> {
        let module = self.module;
        let original_position = self.source.nodes.get(&id);
        let node = &module[id];
        let old = original_position.map(|&position| &self.source.symbol.nodes[position]);
        let refuse = |what: String| Problem::invalid(format!("{}: MXNet cannot hold {what}", module.describe_node(id)));
        let op = if node.op.domain == crate::MXNET_DOMAIN { node.op.name.as_str() } else { "_copy" };
        // Reading made the names unique.
        let name = old.map_or_else(|| node.name.to_string(), |old| old.name.clone());
        let mut written = Node { op: op.into(), name, ..Node::default() };
        if written.name.is_empty() && old.is_none() {
            let output = node.outputs.iter().flatten().next().map_or("", |&output| self.names[output].as_str());
            written.name = output.strip_suffix("_output").map_or_else(|| format!("{op}{output}"), Into::into);
        }
        for attribute in &node.attributes.0 {
            let text = option(&attribute.value).ok_or_else(|| refuse(format!("attribute {:?}", attribute.name)))?;
            written.attrs.insert(attribute.name.to_string(), text);
        }
        let given = node.inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        for (index, input) in node.inputs[..given].iter().enumerate() {
            let input = input.ok_or_else(|| refuse(format!("an omitted input {index}")))?;
            let version = old.and_then(|old| old.inputs.get(index)).map(|entry| entry.2);
            written.inputs.push(self.entry(input, version.unwrap_or(auxiliary_at(op, index).is_some().into())));
        }
        if let Some(old) = old {
            written.control_deps = old.control_deps.iter().filter_map(|other| self.moved.get(other).copied()).collect();
            written.subgraphs = old.subgraphs.clone();
        }
        let position = self.push(written, node.outputs.len(), original_position);
        let outputs = node.outputs.iter().enumerate();
        self.entries.extend(outputs.filter_map(|(index, output)| Some(((*output)?, (position, index)))));
        Ok(())
    }

    fn arrays(&self) -> Result<Vec<Array>, Problem> {
        let module = self.module;
        let numpy_shapes = self.source.symbol.number("is_np_shape").is_some_and(|it| it != 0);
        let variables: HashSet<_> = self.symbol.variables().collect();
        // An array that no variable used is kept, unless a new variable now has its name.
        let is_kept = |(array, constant): &&(Array, Option<ValueId>)| match *constant {
            Some(constant) => module.value(constant).is_ok() && self.names[constant] == array.name(),
            None => !variables.contains(array.name()),
        };
        let (mut arrays, kept): (Vec<_>, HashSet<_>) = self.source.arrays.iter().filter(is_kept).cloned().unzip();
        for id in module.weights(Module::MAIN).filter(|&id| !kept.contains(&Some(id))) {
            let value = &module[id];
            let name = &self.names[id];
            let Some(Weight::Dense(tensor)) = &value.weight else {
                return Err(Problem::invalid(format!("weight {name:?} is sparse; use .onnx")));
            };
            let is_state = |place: &Use| match *place {
                Use::Input(node, index) => auxiliary_at(&module[node].op.name, index as usize).is_some(),
                Use::Output(..) => false,
            };
            let auxiliary = value.variable.as_ref().is_some_and(|it| it.auxiliary) || value.uses.iter().any(is_state);
            arrays.push(Array::new(format!("{}:{name}", if auxiliary { "aux" } else { "arg" }), tensor, numpy_shapes)?);
        }
        Ok(arrays)
    }
}

fn tuple(items: &[impl ToString]) -> String {
    let comma = if items.len() == 1 { "," } else { "" };
    format!("({}{comma})", Vec::from_iter(items.iter().map(ToString::to_string)).join(", "))
}

/// An attribute as MXNet's text. A pass may have set it as a number or a list.
fn option(value: &AttributeValue) -> Option<String> {
    match value {
        AttributeValue::String(text) => String::from_utf8(text.to_vec()).ok(),
        AttributeValue::Int(number) => Some(number.to_string()),
        AttributeValue::Float(number) => Some(number.to_string()),
        AttributeValue::Ints(numbers) => Some(tuple(numbers)),
        AttributeValue::Floats(numbers) => Some(tuple(numbers)),
        _ => None,
    }
}
