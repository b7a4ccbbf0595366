//! Reads nodes and their attributes, and sorts the nodes topologically if the file does not.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use prost::Message;
use tensorcell_ir::{Attribute, AttributeValue, Attributes, GraphId, MAX_DEPTH, Name, NodeSpec, Op, SparseTensor};

use super::overloads::Overload;
use super::proto::{self, ValueInfo, kind};
use super::read::{Reader, too_deep};
use super::tensors::{self, Role};
use super::types;
use super::wire::decode;
use crate::Problem;

/// A decoded node that is not yet in its graph.
struct Pending {
    message: proto::Node,
    unparsed: Vec<u8>,
    attributes: Vec<(proto::Attribute, Vec<u8>)>,
    /// The outer names that its subgraphs read.
    captures: Vec<Bytes>,
    /// How many of its inputs and captures are known to be defined.
    defined_count: usize,
}

impl Pending {
    fn decode(encoded: &Bytes, depth: usize) -> Result<Self, Problem> {
        let (message, unparsed) = decode::<proto::Node>(encoded)?;
        let attributes: Vec<(proto::Attribute, _)> = message.attributes.iter().map(decode).collect::<Result<_, _>>()?;
        let mut captures = Vec::new();
        for graph in attributes.iter().flat_map(|(attribute, _)| attribute.graph.iter().chain(&attribute.graphs)) {
            captures.extend(free_names(graph, depth)?);
        }
        Ok(Self { message, unparsed, attributes, captures, defined_count: 0 })
    }

    /// The name at `index` among its inputs followed by its captures.
    fn dependency(&self, index: usize) -> Option<&Bytes> {
        self.message.inputs.get(index).or_else(|| self.captures.get(index - self.message.inputs.len()))
    }

    fn describe(&self) -> String {
        let [op, name] = [&self.message.op, &self.message.name].map(|bytes| String::from_utf8_lossy(bytes));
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
    for node in &graph.nodes {
        let node = Pending::decode(node, depth + 1)?;
        read.extend(node.message.inputs.into_iter().chain(node.captures).filter(|name| !defined.contains(name)));
        defined.extend(node.message.outputs);
    }
    read.retain(|name| !defined.contains(name));
    Ok(read)
}

fn text(name: &[u8]) -> Result<&str, Problem> {
    str::from_utf8(name).map_err(|_| Problem::invalid(format!("the name \"{}\" is not UTF-8", name.escape_ascii())))
}

impl Reader<'_, '_> {
    /// Adds each node as soon as all its inputs are defined, so an already sorted graph keeps its order.
    pub fn nodes(&mut self, graph: GraphId, nodes: &[Bytes]) -> Result<(), Problem> {
        let mut waiting = HashMap::<Bytes, Vec<Pending>>::default();
        let mut ready = Vec::new();
        for node in nodes {
            ready.push(Pending::decode(node, self.depth())?);
            while let Some(mut node) = ready.pop() {
                if let Some(name) = self.first_missing(&mut node)? {
                    waiting.entry(name).or_default().push(node);
                    continue;
                }
                if !waiting.is_empty() {
                    ready.extend(node.message.outputs.iter().filter_map(|name| waiting.remove(name)).flatten().rev());
                }
                self.node(graph, node)?;
            }
        }
        let pending_outputs: HashSet<_> = waiting.values().flatten().flat_map(|node| &node.message.outputs).collect();
        let Some((name, users)) = waiting.iter().min_by_key(|(name, _)| (pending_outputs.contains(name), *name)) else {
            return Ok(());
        };
        let why = if pending_outputs.contains(name) { "which depends on a cycle" } else { "which nothing defines" };
        Err(Problem::invalid(format!("{} reads {:?}, {why}", users[0].describe(), text(name)?)))
    }

    fn first_missing(&self, node: &mut Pending) -> Result<Option<Bytes>, Problem> {
        while let Some(name) = node.dependency(node.defined_count) {
            if !name.is_empty() && self.look_up(text(name)?).is_none() {
                return Ok(Some(name.clone()));
            }
            node.defined_count += 1;
        }
        Ok(None)
    }

    fn node(&mut self, graph: GraphId, mut node: Pending) -> Result<(), Problem> {
        // An exact capacity, since a million nodes may each keep one of these.
        let mut attributes = Vec::with_capacity(node.attributes.len());
        let is_weight = node.message.op == "Constant" && node.message.domain.is_empty();
        for parts in std::mem::take(&mut node.attributes) {
            attributes.push(self.attribute(parts, is_weight).map_err(|problem| problem.within(node.describe()))?);
        }
        let Pending { message, mut unparsed, .. } = node;
        let op = Overload::of_node(&unparsed).qualify(Op::new(text(&message.domain)?, text(&message.op)?));
        if op.domain.as_bytes() != message.domain {
            unparsed.extend(proto::Node { domain: message.domain, ..Default::default() }.encode_to_vec());
        }
        let input = |name: &Bytes| Ok(if name.is_empty() { None } else { self.look_up(text(name)?) });
        let output = |name: &Bytes| Ok(if name.is_empty() { None } else { Some(Name::from(text(name)?)) });
        let spec = NodeSpec {
            op,
            name: text(&message.name)?.into(),
            inputs: message.inputs.iter().map(input).collect::<Result<_, Problem>>()?,
            outputs: message.outputs.iter().map(output).collect::<Result<_, Problem>>()?,
            attributes: Attributes(attributes),
            extra: unparsed.into(),
        };
        let id = self.module.push_node(graph, spec);
        self.module[id].outputs.clone().into_iter().flatten().try_for_each(|output| self.define(output))
    }

    pub fn attributes(&mut self, encoded: &[Bytes]) -> Result<Attributes, Problem> {
        encoded
            .iter()
            .map(|attribute| self.attribute(decode(attribute)?, false))
            .collect::<Result<_, _>>()
            .map(Attributes)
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
