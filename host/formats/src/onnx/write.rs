//! From a module to a model's bytes.

use bytes::Bytes;
use prost::Message;
use tensorcell_ir::{Attribute, AttributeValue, Function, GraphId, Module, Names, NodeId, Opsets, ValueId, Weight};

use super::external::DataFile;
use super::ir_version::ir_version;
use super::overloads::Overload;
use super::proto::{self, Preserved, encoded, kind};
use super::value_infos::ValueInfoWriter;
use super::wire::{Rope, decode};
use super::{read, tensors, types};

struct Writer<'a> {
    module: &'a Module,
    names: Names<'a>,
    data: Option<&'a mut DataFile>,
    ir_version: i64,
}

/// With a `data` file, large weights go there.
pub fn model(module: &Module, data: Option<&mut DataFile>) -> Rope {
    let header = &module.header;
    let preserved = Preserved::of(&module.header.extra);
    let ir_version = ir_version(module, &preserved);
    let mut writer = Writer { module, names: Names::of(module), data, ir_version };
    // The version comes first, because programs recognise a model by it.
    let version = proto::Model { ir_version: Some(ir_version), ..Default::default() };
    let mut rope = Rope::new(&[encoded(&version), preserved.unparsed].concat());
    rope.nest(proto::Model::GRAPH, writer.graph(Module::MAIN));
    let metadata = header.metadata.iter().enumerate().map(|(index, entry)| match preserved.metadata.get(index) {
        Some(old) if read::metadata_entry(old).is_ok_and(|old| old == *entry) => old.clone(),
        _ => encoded(&proto::Entry { key: entry.0.to_string().into(), value: entry.1.to_string().into() }),
    });
    let opsets = opsets(&header.opsets, &preserved.opsets);
    let metadata = metadata.collect();
    rope = rope.with(&proto::Model { opsets, metadata, ..Default::default() });
    for function in &header.functions {
        rope.nest(proto::Model::FUNCTION, writer.function(function));
    }
    rope
}

fn opsets(opsets: &Opsets, old: &[Bytes]) -> Vec<Bytes> {
    let write = |(domain, version): &(_, i64)| {
        let opset = proto::Opset { domain: format!("{domain}"), version: *version };
        let same = old.iter().find(|old| proto::Opset::decode(&old[..]).is_ok_and(|old| old == opset));
        same.cloned().unwrap_or_else(|| encoded(&opset))
    };
    opsets.0.iter().map(write).collect()
}

fn attribute_kind(value: &AttributeValue) -> i32 {
    use AttributeValue::*;
    match value {
        Float(_) => kind::FLOAT,
        Int(_) => kind::INT,
        String(_) => kind::STRING,
        Type(_) => kind::TYPE,
        Tensor(_) => kind::TENSOR,
        Sparse(_) => kind::SPARSE,
        Graph(_) => kind::GRAPH,
        Floats(_) => kind::FLOATS,
        Ints(_) => kind::INTS,
        Strings(_) => kind::STRINGS,
        Types(_) => kind::TYPES,
        Tensors(_) => kind::TENSORS,
        Sparses(_) => kind::SPARSES,
        Graphs(_) => kind::GRAPHS,
        Ref(_, kind) => *kind,
    }
}

impl Writer<'_> {
    fn graph(&mut self, id: GraphId) -> Rope {
        let module = self.module;
        let graph = &self.module[id];
        let preserved = Preserved::of(&graph.extra);
        let mut rope = Rope::new(&preserved.unparsed);
        for node in module.nodes(id) {
            rope.nest(proto::Graph::NODE, self.node(node));
        }
        for value in module.weights(id) {
            let name = Some(self.names[value].as_str());
            match &module[value].weight {
                Some(Weight::Dense(tensor)) => {
                    rope.nest(proto::Graph::WEIGHT, tensors::write(tensor, name, self.data.as_deref_mut()));
                }
                Some(Weight::Sparse(sparse)) => {
                    rope.nest(proto::Graph::SPARSE_WEIGHT, tensors::write_sparse(sparse, name))
                }
                None => {}
            }
        }
        let value_infos = ValueInfoWriter { module, names: &self.names, graph: id, preserved: &preserved };
        // ONNX's checker requires a name, but a graph that was loaded without one is saved without one.
        let name =
            if graph.name.is_empty() && graph.extra.is_empty() { "graph".into() } else { graph.name.to_string() };
        let inputs = value_infos.inputs(self.ir_version < 4);
        let outputs = value_infos.outputs();
        rope.with(&proto::Graph {
            name,
            inputs,
            outputs,
            value_infos: value_infos.intermediates(true),
            ..Default::default()
        })
    }

    fn function(&mut self, function: &Function) -> Rope {
        let module = self.module;
        let body = function.body;
        let preserved = Preserved::of(&function.extra);
        let names = |values: &[ValueId]| values.iter().map(|&value| self.names[value].to_string()).collect();
        let message = proto::Function {
            name: Overload::of_function(&preserved.unparsed).strip(&function.op).to_string(),
            domain: function.op.domain.to_string(),
            inputs: names(&module[body].inputs),
            outputs: names(&module[body].outputs),
            parameters: function.parameters.iter().map(ToString::to_string).collect(),
            opsets: opsets(&function.opsets, &preserved.opsets),
            value_infos: ValueInfoWriter { module, names: &self.names, graph: body, preserved: &preserved }
                .intermediates(false),
            ..Default::default()
        };
        let mut rope = Rope::new(&preserved.unparsed).with(&message);
        for value in module.weights(body) {
            rope.nest(proto::Function::NODE, self.constant_node(value));
        }
        for node in module.nodes(body) {
            rope.nest(proto::Function::NODE, self.node(node));
        }
        for default in &function.defaults.0 {
            rope.nest(proto::Function::DEFAULT, self.attribute(default));
        }
        rope
    }

    /// An ONNX function cannot have initializers, so each weight becomes a `Constant` node.
    fn constant_node(&mut self, value: ValueId) -> Rope {
        let mut rope = Rope::new(&[]);
        rope.text(proto::Node::OUTPUT, &self.names[value]);
        rope.text(proto::Node::OP, "Constant");
        let (name, value) = match self.module[value].weight.clone() {
            Some(Weight::Dense(tensor)) => ("value", AttributeValue::Tensor(tensor)),
            Some(Weight::Sparse(sparse)) => ("sparse_value", AttributeValue::Sparse(sparse)),
            None => return rope,
        };
        rope.nest(proto::Node::ATTRIBUTE, self.attribute(&Attribute { name: name.into(), value, extra: Bytes::new() }));
        rope
    }

    fn node(&mut self, id: NodeId) -> Rope {
        let node = &self.module[id];
        let mut rope = Rope::new(&node.extra);
        for (tag, values) in [(proto::Node::INPUT, &node.inputs[..]), (proto::Node::OUTPUT, &node.outputs[..])] {
            for value in values {
                rope.text(tag, value.map_or("", |value| &self.names[value]));
            }
        }
        let op = Overload::of_node(&node.extra).strip(&node.op);
        let labels = [(proto::Node::NAME, &*node.name), (proto::Node::OP, op), (proto::Node::DOMAIN, &*node.op.domain)];
        for (tag, text) in labels {
            if !text.is_empty() {
                rope.text(tag, text);
            }
        }
        for attribute in &node.attributes.0 {
            rope.nest(proto::Node::ATTRIBUTE, self.attribute(attribute));
        }
        rope
    }

    fn attribute(&mut self, attribute: &Attribute) -> Rope {
        use AttributeValue::*;
        type Message = proto::Attribute;
        let mut message = Message { name: attribute.name.to_string(), ..Default::default() };
        let (old, unparsed) = decode::<Message>(&attribute.extra).unwrap_or_default();
        let mut rope = Rope::new(&unparsed);
        let write_type = |ty: &tensorcell_ir::Type, old: Option<&Bytes>| {
            old.filter(|old| types::read(old).is_ok_and(|old| old == *ty)).cloned().unwrap_or_else(|| types::write(ty))
        };
        let mut tensor = |tensor| tensors::write(tensor, None, self.data.as_deref_mut());
        let sparse = |sparse| tensors::write_sparse(sparse, None);
        message.kind = attribute_kind(&attribute.value);
        match &attribute.value {
            Float(float) => message.float = Some(*float),
            Int(int) => message.int = Some(*int),
            String(string) => message.string = Some(string.clone()),
            Type(ty) => message.ty = Some(write_type(ty, old.ty.as_ref())),
            Tensor(item) => rope.nest(Message::TENSOR, tensor(item)),
            Sparse(item) => rope.nest(Message::SPARSE, sparse(item)),
            Graph(graph) => rope.nest(Message::GRAPH, self.graph(*graph)),
            Floats(items) => message.floats = items.clone(),
            Ints(items) => message.ints = items.clone(),
            Strings(items) => message.strings = items.clone(),
            Types(items) => {
                message.types = (0..).zip(items).map(|(at, ty)| write_type(ty, old.types.get(at))).collect()
            }
            Tensors(items) => items.iter().for_each(|item| rope.nest(Message::TENSORS, tensor(item))),
            Sparses(items) => items.iter().for_each(|item| rope.nest(Message::SPARSES, sparse(item))),
            Graphs(items) => items.iter().for_each(|&item| rope.nest(Message::GRAPHS, self.graph(item))),
            Ref(name, _) => message.refers_to = name.to_string(),
        }
        rope.with(&message)
    }
}
