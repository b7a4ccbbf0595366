//! Reads nodes and their attributes, and sorts the nodes topologically if the file does not.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use prost::Message;
use smallvec::SmallVec;
use tensorcell_ir::{
    Attribute, AttributeValue, Attributes, GraphId, MAX_DEPTH, Name, NodeSpec, Op, SparseTensor, ValueId, memory,
};

use super::fields::for_each_field;
use super::overloads::Overload;
use super::proto::{self, ValueInfo, kind};
use super::read::{Reader, text, too_deep};
use super::tensors::{self, Role};
use super::types;
use super::wire::decode;
use crate::Problem;

/// A node that is not yet in its graph. Its fields are slices of `encoded`.
struct Pending<'a> {
    encoded: &'a Bytes,
    inputs: SmallVec<[&'a [u8]; 4]>,
    outputs: SmallVec<[&'a [u8]; 2]>,
    attributes: SmallVec<[&'a [u8]; 2]>,
    name: &'a [u8],
    op: &'a [u8],
    domain: &'a [u8],
    /// As from [`decode`].
    unparsed: Vec<u8>,
    /// The outer names that its subgraphs read.
    captures: Vec<Bytes>,
    /// The values of its inputs and then of its captures, as far as they are known to be defined.
    operands: SmallVec<[Option<ValueId>; 3]>,
}

impl<'a> Pending<'a> {
    fn decode(encoded: &'a Bytes, depth: usize) -> Result<Self, Problem> {
        let mut node = Self {
            encoded,
            inputs: SmallVec::new(),
            outputs: SmallVec::new(),
            attributes: SmallVec::new(),
            name: &[],
            op: &[],
            domain: &[],
            unparsed: Vec::new(),
            captures: Vec::new(),
            operands: SmallVec::new(),
        };
        for_each_field(encoded, |field| {
            match field.tag {
                proto::Node::INPUT => node.inputs.push(field.bytes()?),
                proto::Node::OUTPUT => node.outputs.push(field.bytes()?),
                proto::Node::ATTRIBUTE => node.attributes.push(field.bytes()?),
                proto::Node::NAME => node.name = field.bytes()?,
                proto::Node::OP => node.op = field.bytes()?,
                proto::Node::DOMAIN => node.domain = field.bytes()?,
                _ => memory::append(&mut node.unparsed, field.encoded),
            }
            let is_singular = matches!(field.tag, proto::Node::NAME | proto::Node::OP | proto::Node::DOMAIN);
            if is_singular && field.bytes()?.is_empty() {
                memory::append(&mut node.unparsed, field.encoded);
            }
            Ok::<_, Problem>(())
        })?;
        for attribute in &node.attributes {
            for_each_field(attribute, |field| {
                if matches!(field.tag, proto::Attribute::GRAPH | proto::Attribute::GRAPHS) {
                    node.captures.extend(free_names(&encoded.slice_ref(field.bytes()?), depth)?);
                }
                Ok::<_, Problem>(())
            })?;
        }
        Ok(node)
    }

    /// The name at `index` among its inputs followed by its captures.
    fn dependency(&self, index: usize) -> Option<&[u8]> {
        self.inputs.get(index).copied().or_else(|| Some(self.captures.get(index - self.inputs.len())?))
    }

    fn describe(&self) -> String {
        let [op, name] = [self.op, self.name].map(String::from_utf8_lossy);
        if name.is_empty() { format!("a {op} node") } else { format!("{op} node {name:?}") }
    }
}

/// The names that a subgraph reads and does not define.
fn free_names(encoded: &Bytes, depth: usize) -> Result<Vec<Bytes>, Problem> {
    if depth > MAX_DEPTH {
        return Err(too_deep());
    }
    let graph = proto::Graph::decode(encoded.clone())?;
    let info_name = |info: &Bytes| ValueInfo::decode(info.clone()).map(|info| Bytes::from(info.name));
    let mut read = graph.outputs.iter().map(info_name).collect::<Result<Vec<_>, _>>()?;
    let mut defined = graph.inputs.iter().map(info_name).collect::<Result<HashSet<_>, _>>()?;
    let sparse_values = |sparse| proto::Sparse::decode(sparse).map(|sparse| sparse.values.unwrap_or_default());
    for weight in graph.weights.into_iter().map(Ok).chain(graph.sparse_weights.into_iter().map(sparse_values)) {
        defined.insert(proto::Tensor::decode(weight?)?.name.into());
    }
    for encoded in &graph.nodes {
        let node = Pending::decode(encoded, depth + 1)?;
        let shared = |name: &[u8]| encoded.slice_ref(name);
        read.extend(node.inputs.into_iter().map(shared).chain(node.captures).filter(|name| !defined.contains(name)));
        defined.extend(node.outputs.into_iter().map(shared));
    }
    read.retain(|name| !defined.contains(name));
    Ok(read)
}

impl Reader<'_, '_> {
    /// Adds each node as soon as all its inputs are defined, so an already sorted graph keeps its order.
    pub fn nodes(&mut self, graph: GraphId, nodes: &[Bytes]) -> Result<(), Problem> {
        let mut waiting = HashMap::<Box<[u8]>, Vec<Pending>>::default();
        let mut ready = Vec::new();
        for encoded in nodes {
            let mut next = Some(Pending::decode(encoded, self.depth())?);
            while let Some(mut node) = next {
                if let Some(name) = self.first_missing(&mut node)? {
                    waiting.entry(name).or_default().push(node);
                } else {
                    if !waiting.is_empty() {
                        ready.extend(node.outputs.iter().filter_map(|&name| waiting.remove(name)).flatten().rev());
                    }
                    self.node(graph, &mut node)?;
                }
                next = ready.pop();
            }
            memory::evict_passed(encoded);
        }
        let pending_outputs: HashSet<_> = waiting.values().flatten().flat_map(|node| &node.outputs).copied().collect();
        let is_pending = |name: &[u8]| pending_outputs.contains(name);
        let Some((name, users)) = waiting.iter().min_by_key(|(name, _)| (is_pending(name), *name)) else {
            return Ok(());
        };
        let why = if is_pending(name) { "which depends on a cycle" } else { "which nothing defines" };
        Err(Problem::invalid(format!("{} reads {:?}, {why}", users[0].describe(), text(name)?)))
    }

    /// Looks up the node's operands, up to the first that is not defined yet, and returns that one's name.
    fn first_missing(&self, node: &mut Pending) -> Result<Option<Box<[u8]>>, Problem> {
        while let Some(name) = node.dependency(node.operands.len()) {
            let value = if name.is_empty() { None } else { self.look_up(name) };
            if value.is_none() && !name.is_empty() {
                return Ok(Some(text(name)?.as_bytes().into()));
            }
            node.operands.push(value);
        }
        Ok(None)
    }

    fn node(&mut self, graph: GraphId, node: &mut Pending) -> Result<(), Problem> {
        // An exact capacity, since a million nodes may each keep one of these.
        let mut attributes = Vec::with_capacity(node.attributes.len());
        let is_weight = node.op == b"Constant" && node.domain.is_empty();
        for encoded in &node.attributes {
            let attribute = self.shared_attribute(node.encoded, encoded, is_weight);
            attributes.push(attribute.map_err(|problem| problem.within(node.describe()))?);
        }
        let read_op = || Ok::<_, Problem>(Op::new(text(node.domain)?, text(node.op)?));
        let has_domain = |op: &Op| op.domain.bytes().eq(node.domain.iter().copied());
        let mut op = match self.operators.get(node.op) {
            Some(known) if has_domain(&known) => known,
            _ => read_op().inspect(|op| self.operators.insert(node.op, op))?,
        };
        let mut unparsed = std::mem::take(&mut node.unparsed);
        if !unparsed.is_empty() {
            op = Overload::of_node(&unparsed).qualify(op);
        }
        if !has_domain(&op) {
            let domain = node.encoded.slice_ref(node.domain);
            unparsed.extend(proto::Node { domain, ..Default::default() }.encode_to_vec());
        }
        let mut outputs = SmallVec::new();
        for name in &node.outputs {
            outputs.push(if name.is_empty() { None } else { Some(Name::from(text(name)?)) });
        }
        node.operands.truncate(node.inputs.len());
        let spec = NodeSpec {
            op,
            name: text(node.name)?.into(),
            inputs: std::mem::take(&mut node.operands),
            outputs,
            attributes: Attributes(attributes),
            extra: if unparsed.is_empty() { Bytes::new() } else { unparsed.into_boxed_slice().into() },
        };
        let id = self.module.push_node(graph, spec);
        self.module[id].outputs.clone().iter().flatten().try_for_each(|&output| self.define(output))
    }

    pub fn attributes(&mut self, encoded: &[Bytes]) -> Result<Attributes, Problem> {
        encoded
            .iter()
            .map(|attribute| self.attribute(decode(attribute)?, false))
            .collect::<Result<_, _>>()
            .map(Attributes)
    }

    /// The attribute that is `encoded` within `node`. It shares its data with equal ones before it.
    fn shared_attribute(&mut self, node: &Bytes, encoded: &[u8], is_weight: bool) -> Result<Attribute, Problem> {
        if let Some(known) = self.attributes[usize::from(is_weight)].get(encoded) {
            return Ok(known);
        }
        let attribute = self.attribute(decode(&node.slice_ref(encoded))?, is_weight)?;
        // A subgraph belongs to one node.
        if attribute.value.graphs().is_empty() {
            self.attributes[usize::from(is_weight)].insert(encoded, &attribute);
        }
        Ok(attribute)
    }

    fn subgraph(&mut self, encoded: &Bytes) -> Result<GraphId, Problem> {
        let graph = self.module.push_graph();
        self.graph(graph, encoded).map(|()| graph)
    }

    /// Copies the attribute out of the memory-mapped file unless it is a weight, because a session keeps its nodes'
    /// attributes.
    fn attribute(
        &mut self,
        (mut message, mut unparsed): (proto::Attribute, Vec<u8>),
        is_weight: bool,
    ) -> Result<Attribute, Problem> {
        // The IR does not model every field of a type, so the original encoding is preserved for the writer.
        let types = proto::Attribute { ty: message.ty.clone(), types: message.types.clone(), ..Default::default() };
        unparsed.extend(types.encode_to_vec());
        let name = Name::from(std::mem::take(&mut message.name));
        let value = self
            .attribute_value(message, is_weight)
            .map_err(|problem| problem.within(format_args!("attribute {name:?}")))?;
        Ok(Attribute { name, value, extra: unparsed.into() })
    }

    fn attribute_value(&mut self, message: proto::Attribute, is_weight: bool) -> Result<AttributeValue, Problem> {
        use AttributeValue::*;
        fn each<T>(items: &[Bytes], read: impl FnMut(&Bytes) -> Result<T, Problem>) -> Result<Vec<T>, Problem> {
            items.iter().map(read).collect()
        }
        let string = |string: &Bytes| Ok(Bytes::copy_from_slice(string));
        let tensor = |this: &mut Self, encoded: &Bytes| {
            let (_, tensor) = tensors::read(encoded, Role::Attribute, this.folder)?;
            Ok(if is_weight && tensor.strings().is_none() { tensor } else { tensor.copied() })
        };
        let sparse = |this: &mut Self, encoded: &Bytes| {
            let (_, sparse) = tensors::read_sparse(encoded, Role::Attribute, this.folder)?;
            let SparseTensor { shape, values, indices } = &*sparse;
            Ok(Arc::new(SparseTensor { shape: shape.clone(), values: values.copied(), indices: indices.copied() }))
        };
        Ok(match if message.kind == 0 { guess_kind(&message) } else { message.kind } {
            _ if !message.refers_to.is_empty() => Ref(message.refers_to.into(), message.kind),
            kind::FLOAT => Float(message.float.unwrap_or_default()),
            kind::INT => Int(message.int.unwrap_or_default()),
            kind::STRING => String(string(&message.string.unwrap_or_default())?),
            kind::TENSOR => Tensor(tensor(self, &message.tensor.unwrap_or_default())?),
            kind::SPARSE => Sparse(sparse(self, &message.sparse.unwrap_or_default())?),
            kind::GRAPH => Graph(self.subgraph(&message.graph.unwrap_or_default())?),
            kind::TYPE => Type(types::read(&message.ty.unwrap_or_default())?.into()),
            kind::FLOATS => Floats(message.floats),
            kind::INTS => Ints(message.ints),
            kind::STRINGS => Strings(each(&message.strings, string)?),
            kind::TENSORS => Tensors(each(&message.tensors, |item| tensor(self, item))?),
            kind::SPARSES => Sparses(each(&message.sparses, |item| sparse(self, item))?),
            kind::GRAPHS => Graphs(each(&message.graphs, |item| self.subgraph(item))?),
            kind::TYPES => Types(each(&message.types, |item| types::read(item).map(Into::into))?),
            other => return Err(Problem::invalid(format!("its kind, {other}, is unknown to this version"))),
        })
    }
}

/// The first IR version did not state an attribute's kind.
fn guess_kind(message: &proto::Attribute) -> i32 {
    let present = [
        (kind::FLOAT, message.float.is_some()),
        (kind::INT, message.int.is_some()),
        (kind::STRING, message.string.is_some()),
        (kind::TENSOR, message.tensor.is_some()),
        (kind::GRAPH, message.graph.is_some()),
        (kind::FLOATS, !message.floats.is_empty()),
        (kind::STRINGS, !message.strings.is_empty()),
        (kind::TENSORS, !message.tensors.is_empty()),
        (kind::GRAPHS, !message.graphs.is_empty()),
    ];
    present.into_iter().find(|&(_, present)| present).map_or(kind::INTS, |(kind, _)| kind)
}
