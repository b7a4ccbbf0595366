//! From a module to a model's bytes.

use bytes::Bytes;
use prost::Message;
use tensorcell_ir::{Attribute, AttributeValue, Function, GraphId, Module, Names, NodeId, Opsets, ValueId, Weight};

use super::external::DataFile;
use super::infos::Infos;
use super::overloads::Overload;
use super::proto::{self, Notes, encoded, kind};
use super::wire::{Rope, decode};
use super::{read, tensors, types};

struct Writer<'a> {
    module: &'a Module,
    names: Names,
    data: Option<&'a mut DataFile>,
    ir_version: i64,
}

/// With a `data` file, large weights go there.
pub fn model(module: &Module, data: Option<&mut DataFile>) -> Rope {
    let (header, notes) = (&module.header, Notes::of(&module.header.extra));
    let ir_version = ir_version(module, notes.ir_version);
    let mut writer = Writer { module, names: Names::of(module), data, ir_version };
    // The version comes first, by which programs recognise a model.
    let version = proto::Model { ir_version: Some(ir_version), ..Default::default() };
    let mut rope = Rope::new(&[encoded(&version), notes.rest].concat());
    rope.nest(proto::Model::GRAPH, writer.graph(Module::MAIN));
    let metadata = header.metadata.iter().enumerate().map(|(index, entry)| match notes.metadata.get(index) {
        Some(old) if read::metadata_entry(old).is_ok_and(|old| old == *entry) => old.clone(),
        _ => encoded(&proto::Entry { key: entry.0.to_string().into(), value: entry.1.to_string().into() }),
    });
    let (opsets, metadata) = (opsets(&header.opsets, &notes.opsets), metadata.collect());
    rope = rope.with(&proto::Model { opsets, metadata, ..Default::default() });
    for function in &header.functions {
        rope.nest(proto::Model::FUNCTION, writer.function(function));
    }
    rope
}

/// The version that was read, unless it cannot express the module. With none, the one that came with the opset.
fn ir_version(module: &Module, read: i64) -> i64 {
    let needs_4 = || {
        module[Module::MAIN].inputs.iter().any(|&input| module[input].weight.is_some())
            || module.graphs_within(Module::MAIN)[1..].iter().any(|&graph| module.weights(graph).next().is_some())
    };
    match (read, module.header.opsets.version("").unwrap_or(0)) {
        (1..8, _) if !module.header.functions.is_empty() => 8,
        (1..4, _) if needs_4() => 4,
        (1.., _) => read,
        (_, ..=18) => 8,
        (_, 19..=20) => 9,
        (_, 21..=22) => 10,
        (_, 23) => 11,
        (_, 24) => 12,
        (_, 25..=27) => 13,
        _ => 14,
    }
}

fn opsets(opsets: &Opsets, old: &[Bytes]) -> Vec<Bytes> {
    let write = |(domain, version): &(_, i64)| {
        let opset = proto::Opset { domain: format!("{domain}"), version: *version };
        let same = old.iter().find(|old| proto::Opset::decode(&old[..]).is_ok_and(|old| old == opset));
        same.cloned().unwrap_or_else(|| encoded(&opset))
    };
    opsets.0.iter().map(write).collect()
}

impl Writer<'_> {
    fn graph(&mut self, id: GraphId) -> Rope {
        let (module, graph) = (self.module, &self.module[id]);
        let notes = Notes::of(&graph.extra);
        let mut rope = Rope::new(&notes.rest);
        module.nodes(id).for_each(|node| rope.nest(proto::Graph::NODE, self.node(node)));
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
        let infos = Infos { module, names: &self.names, graph: id, notes: &notes };
        // ONNX's checker wants a name, but a graph that came without one leaves without one.
        let name =
            if graph.name.is_empty() && graph.extra.is_empty() { "graph".into() } else { graph.name.to_string() };
        let (inputs, outputs) = (infos.inputs(self.ir_version < 4), infos.outputs());
        rope.with(&proto::Graph { name, inputs, outputs, infos: infos.others(true), ..Default::default() })
    }

    fn function(&mut self, function: &Function) -> Rope {
        let (module, body, notes) = (self.module, function.body, Notes::of(&function.extra));
        let names = |values: &[ValueId]| values.iter().map(|&value| self.names[value].to_string()).collect();
        let message = proto::Function {
            name: Overload::of_function(&notes.rest).strip(&function.op).to_string(),
            domain: function.op.domain.to_string(),
            inputs: names(&module[body].inputs),
            outputs: names(&module[body].outputs),
            parameters: function.parameters.iter().map(ToString::to_string).collect(),
            opsets: opsets(&function.opsets, &notes.opsets),
            infos: Infos { module, names: &self.names, graph: body, notes: &notes }.others(false),
            ..Default::default()
        };
        let mut rope = Rope::new(&notes.rest).with(&message);
        module.weights(body).for_each(|value| rope.nest(proto::Function::NODE, self.constant_node(value)));
        module.nodes(body).for_each(|node| rope.nest(proto::Function::NODE, self.node(node)));
        function.defaults.0.iter().for_each(|default| rope.nest(proto::Function::DEFAULT, self.attribute(default)));
        rope
    }

    /// A function has no weights of its own, so a node stands for each.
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
            values.iter().for_each(|value| rope.text(tag, value.map_or("", |value| &self.names[value])));
        }
        let op = Overload::of_node(&node.extra).strip(&node.op);
        let labels = [(proto::Node::NAME, &*node.name), (proto::Node::OP, op), (proto::Node::DOMAIN, &*node.op.domain)];
        labels.into_iter().filter(|(_, text)| !text.is_empty()).for_each(|(tag, text)| rope.text(tag, text));
        node.attributes.0.iter().for_each(|attribute| rope.nest(proto::Node::ATTRIBUTE, self.attribute(attribute)));
        rope
    }

    fn attribute(&mut self, attribute: &Attribute) -> Rope {
        use AttributeValue::*;
        type Message = proto::Attribute;
        let mut message = Message { name: attribute.name.to_string(), ..Default::default() };
        let (old, rest) = decode::<Message>(&attribute.extra).unwrap_or_default();
        let mut rope = Rope::new(&rest);
        let write_type = |ty: &tensorcell_ir::Type, old: Option<&Bytes>| {
            old.filter(|old| types::read(old).is_ok_and(|old| old == *ty)).cloned().unwrap_or_else(|| types::write(ty))
        };
        let mut tensor = |tensor| tensors::write(tensor, None, self.data.as_deref_mut());
        let sparse = |sparse| tensors::write_sparse(sparse, None);
        (message.kind, ()) = match &attribute.value {
            Float(float) => (kind::FLOAT, message.float = Some(*float)),
            Int(int) => (kind::INT, message.int = Some(*int)),
            String(string) => (kind::STRING, message.string = Some(string.clone())),
            Type(ty) => (kind::TYPE, message.ty = Some(write_type(ty, old.ty.as_ref()))),
            Tensor(item) => (kind::TENSOR, rope.nest(Message::TENSOR, tensor(item))),
            Sparse(item) => (kind::SPARSE, rope.nest(Message::SPARSE, sparse(item))),
            Graph(graph) => (kind::GRAPH, rope.nest(Message::GRAPH, self.graph(*graph))),
            Floats(items) => (kind::FLOATS, message.floats = items.clone()),
            Ints(items) => (kind::INTS, message.ints = items.clone()),
            Strings(items) => (kind::STRINGS, message.strings = items.clone()),
            Types(items) => (
                kind::TYPES,
                message.types = (0..).zip(items).map(|(at, ty)| write_type(ty, old.types.get(at))).collect(),
            ),
            Tensors(items) => (kind::TENSORS, items.iter().for_each(|item| rope.nest(Message::TENSORS, tensor(item)))),
            Sparses(items) => (kind::SPARSES, items.iter().for_each(|item| rope.nest(Message::SPARSES, sparse(item)))),
            Graphs(items) => {
                (kind::GRAPHS, items.iter().for_each(|&item| rope.nest(Message::GRAPHS, self.graph(item))))
            }
            Ref(name, kind) => (*kind, message.refers_to = name.to_string()),
        };
        rope.with(&message)
    }
}
