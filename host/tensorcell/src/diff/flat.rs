//! A module flattened into one graph, whose vertices are all the inputs, nodes and outputs, including those of
//! subgraphs and functions.
//!
//! A subgraph's outputs are operands of the node that holds it. Constants are not vertices: they are part of their
//! consumers.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use tensorcell_ir::{Attribute, Def, GraphId, Module, NodeId, Op, Tensor, ValueId, Weight};

use super::describe;

pub(super) fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// Keeps none of them in memory.
fn hash_elements(tensor: &Tensor) -> u64 {
    let mut chunks = tensor.chunks();
    std::iter::from_fn(|| chunks.next_chunk().map(hash)).fold(0, |total, chunk| hash((total, chunk)))
}

/// Interns the constants of both models, so that equal constants get the same number.
#[derive(Default)]
pub(super) struct ConstantPool(HashMap<(u64, Weight), usize>);

impl ConstantPool {
    fn number(&mut self, weight: &Weight) -> usize {
        // `Tensor`'s `Hash` reads few of the elements, if any.
        let full_hash = match weight {
            Weight::Dense(tensor) => hash_elements(tensor),
            Weight::Sparse(sparse) => hash((sparse.values.bytes(), sparse.indices.bytes())),
        };
        let next = self.0.len();
        *self.0.entry((full_hash, weight.clone())).or_insert(next)
    }
}

pub(super) struct Constant {
    pub value: ValueId,
    pub weight: Weight,
    /// Its number in the [`ConstantPool`].
    pub contents: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Input(ValueId),
    Node(NodeId),
    Output(ValueId),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operand {
    Omitted,
    /// An index into the constants.
    Constant(usize),
    /// A vertex, and which of its results.
    Result(usize, u32),
}

pub(super) struct Vertex {
    pub kind: Kind,
    pub operands: Vec<Operand>,
    /// The vertices that read its results, each with the index of that operand.
    pub consumers: Vec<(usize, usize)>,
    /// A hash of the operator, or of the kind of port. Only vertices that agree in it can be matched.
    pub op_hash: u64,
    /// A hash of `op_hash`, the attributes and the constant operands.
    pub signature: u64,
    /// A hash of `signature` and the signatures of all upstream vertices.
    pub upstream_hash: u64,
}

impl Vertex {
    /// The vertices whose results it reads.
    pub fn sources(&self) -> impl Iterator<Item = usize> + '_ {
        self.operands.iter().filter_map(|operand| operand.source())
    }
}

impl Operand {
    pub fn source(self) -> Option<usize> {
        if let Self::Result(vertex, _) = self { Some(vertex) } else { None }
    }
}

pub(super) struct FlatGraph<'a> {
    pub module: &'a Module,
    /// In topological order.
    pub vertices: Vec<Vertex>,
    pub constants: Vec<Constant>,
    /// By value id.
    operands: Vec<Operand>,
}

impl<'a> FlatGraph<'a> {
    pub fn of(module: &'a Module, pool: &mut ConstantPool) -> Self {
        let operands = vec![Operand::Omitted; module.value_bound()];
        let mut flat = Self { module, vertices: Vec::new(), constants: Vec::new(), operands };
        flat.add_graph(Module::MAIN, None, pool);
        for function in &module.header.functions {
            for graph in function.graphs() {
                flat.add_graph(graph, Some(&function.op), pool);
            }
        }
        flat
    }

    /// Returns the vertices of the outputs.
    fn add_graph(&mut self, id: GraphId, owner: Option<&Op>, pool: &mut ConstantPool) -> Vec<Operand> {
        let module = self.module;
        let graph = &self.module[id];
        for value in module.weights(id) {
            self.add_constant(value, module[value].weight.clone(), pool);
        }
        // The main graph's inputs and outputs are identified by name, and all others by position.
        let port =
            |index: usize, value: ValueId| if id == Module::MAIN { hash(&module[value].name) } else { hash(index) };
        for (index, &input) in graph.inputs.iter().enumerate().filter(|&(_, &it)| module[it].def == Def::Input) {
            let default = vec![self.operands[input.index()]];
            let vertex = self.add(Kind::Input(input), default, hash((0, owner)), port(index, input));
            self.operands[input.index()] = Operand::Result(vertex, 0);
        }
        for id in module.nodes(id) {
            let node = &module[id];
            if let [Some(output)] = node.outputs[..]
                && let Some(tensor) = module.constant(output).filter(|_| node.op.is("Constant"))
            {
                self.add_constant(output, Some(tensor.clone().into()), pool);
                continue;
            }
            let operand = |input: &Option<ValueId>| input.map_or(Operand::Omitted, |it| self.operands[it.index()]);
            let mut operands = Vec::from_iter(node.inputs.iter().map(operand));
            let mut attributes = Vec::from_iter(&node.attributes.0);
            attributes.sort_by_key(|attribute| &attribute.name);
            for &graph in attributes.iter().flat_map(|attribute| attribute.value.graphs()) {
                operands.extend(self.add_graph(graph, Some(&node.op), pool));
            }
            let attributes = attributes.iter().fold(0, |all, it| hash((all, &it.name, describe::attribute(&it.value))));
            let vertex = self.add(Kind::Node(id), operands, hash(&node.op), attributes);
            for (index, output) in (0..).zip(&node.outputs) {
                if let Some(output) = output {
                    self.operands[output.index()] = Operand::Result(vertex, index);
                }
            }
        }
        let mut outputs = Vec::new();
        for (index, &output) in graph.outputs.iter().enumerate() {
            let operands = vec![self.operands[output.index()]];
            let vertex = self.add(Kind::Output(output), operands, hash((1, owner)), port(index, output));
            outputs.push(Operand::Result(vertex, 0));
        }
        outputs
    }

    fn add_constant(&mut self, value: ValueId, weight: Option<Weight>, pool: &mut ConstantPool) {
        let Some(weight) = weight else { return };
        self.operands[value.index()] = Operand::Constant(self.constants.len());
        self.constants.push(Constant { value, contents: pool.number(&weight), weight });
    }

    fn add(&mut self, kind: Kind, mut operands: Vec<Operand>, op_hash: u64, details: u64) -> usize {
        while operands.pop_if(|operand| *operand == Operand::Omitted).is_some() {}
        let id = self.vertices.len();
        let mut signature = hash((op_hash, details));
        let mut upstream = 0;
        for (index, &operand) in operands.iter().enumerate() {
            match operand {
                Operand::Omitted => {}
                // An input's default value does not affect which input it matches.
                Operand::Constant(_) if matches!(kind, Kind::Input(_)) => {}
                Operand::Constant(constant) => signature = hash((signature, index, self.constants[constant].contents)),
                Operand::Result(source, result) => {
                    self.vertices[source].consumers.push((id, index));
                    upstream = hash((upstream, index, self.vertices[source].upstream_hash, result));
                }
            }
        }
        let upstream_hash = hash((signature, upstream));
        self.vertices.push(Vertex { kind, operands, consumers: Vec::new(), op_hash, signature, upstream_hash });
        id
    }

    /// Whether the vertex is an input, an output or has a large constant, so that its signature is unlikely to match by
    /// chance.
    pub fn is_distinctive(&self, vertex: usize) -> bool {
        let is_large = |operand: &Operand| match *operand {
            Operand::Constant(it) => !matches!(&self.constants[it].weight, Weight::Dense(tensor) if tensor.len() <= 8),
            _ => false,
        };
        !matches!(self.vertices[vertex].kind, Kind::Node(_)) || self.vertices[vertex].operands.iter().any(is_large)
    }

    /// The operator, or what else the vertex is.
    pub fn title(&self, vertex: usize) -> String {
        match self.vertices[vertex].kind {
            Kind::Input(_) => "input".into(),
            Kind::Node(node) => self.module[node].op.to_string(),
            Kind::Output(_) => "output".into(),
        }
    }

    /// The value that is this result of the vertex.
    pub fn result(&self, vertex: usize, index: u32) -> Option<ValueId> {
        match self.vertices[vertex].kind {
            Kind::Input(value) | Kind::Output(value) => Some(value),
            Kind::Node(node) => *self.module[node].outputs.get(index as usize)?,
        }
    }

    /// Its own name, or else its result's. May be empty.
    pub fn name(&self, vertex: usize) -> &'a str {
        match self.vertices[vertex].kind {
            Kind::Node(node) if !self.module[node].name.is_empty() => &self.module[node].name,
            _ => self.result(vertex, 0).map_or("", |value| &self.module[value].name),
        }
    }

    pub fn attributes(&self, vertex: usize) -> &'a [Attribute] {
        if let Kind::Node(node) = self.vertices[vertex].kind { &self.module[node].attributes.0 } else { &[] }
    }
}
