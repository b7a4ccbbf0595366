//! A module as one plain graph: inputs, nodes and outputs are all vertices, those of subgraphs and functions too.
//!
//! A subgraph's outputs feed the node that holds it. Constants are no vertices, but part of their readers.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use tensorcell_ir::{Attribute, Def, GraphId, Module, NodeId, Op, ValueId, Weight};

use super::words;

pub(super) fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// Numbers the constants of both models, equal ones alike.
#[derive(Default)]
pub(super) struct Pool(HashMap<(u64, Weight), usize>);

impl Pool {
    fn number(&mut self, weight: &Weight) -> usize {
        // A tensor's own hash reads only its ends, which many may share.
        let whole = match weight {
            Weight::Dense(tensor) => hash(tensor.bytes()),
            Weight::Sparse(sparse) => hash((sparse.values.bytes(), sparse.indices.bytes())),
        };
        let next = self.0.len();
        *self.0.entry((whole, weight.clone())).or_insert(next)
    }
}

pub(super) struct Constant {
    pub value: ValueId,
    pub weight: Weight,
    /// Its number in the [`Pool`].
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
    /// Each with the index of the operand.
    pub readers: Vec<(usize, usize)>,
    /// Only vertices of one family can be partners. A node's is its operator.
    pub family: u64,
    /// The family, with the attributes and constants.
    pub signature: u64,
    /// The signature, with those of everything upstream.
    pub history: u64,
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

pub(super) struct Flat<'a> {
    pub module: &'a Module,
    /// Each after its sources.
    pub vertices: Vec<Vertex>,
    pub constants: Vec<Constant>,
    /// By value id.
    operands: Vec<Operand>,
}

impl<'a> Flat<'a> {
    pub fn of(module: &'a Module, pool: &mut Pool) -> Self {
        let operands = vec![Operand::Omitted; module.value_bound()];
        let mut flat = Self { module, vertices: Vec::new(), constants: Vec::new(), operands };
        flat.add_graph(Module::MAIN, None, pool);
        for function in &module.header.functions {
            function.graphs().for_each(|graph| _ = flat.add_graph(graph, Some(&function.op), pool));
        }
        flat
    }

    /// Returns the vertices of the outputs.
    fn add_graph(&mut self, id: GraphId, owner: Option<&Op>, pool: &mut Pool) -> Vec<Operand> {
        let (module, graph) = (self.module, &self.module[id]);
        for value in module.weights(id) {
            self.add_constant(value, module[value].weight.clone(), pool);
        }
        // The main graph's ports are known by name, and all others by position.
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
            let attributes = attributes.iter().fold(0, |all, it| hash((all, &it.name, words::attribute(&it.value))));
            let vertex = self.add(Kind::Node(id), operands, hash(&node.op), attributes);
            for (index, output) in (0..).zip(&node.outputs) {
                output.iter().for_each(|output| self.operands[output.index()] = Operand::Result(vertex, index));
            }
        }
        let output = |(index, &output): (usize, &ValueId)| {
            let operands = vec![self.operands[output.index()]];
            Operand::Result(self.add(Kind::Output(output), operands, hash((1, owner)), port(index, output)), 0)
        };
        graph.outputs.iter().enumerate().map(output).collect()
    }

    fn add_constant(&mut self, value: ValueId, weight: Option<Weight>, pool: &mut Pool) {
        let Some(weight) = weight else { return };
        self.operands[value.index()] = Operand::Constant(self.constants.len());
        self.constants.push(Constant { value, contents: pool.number(&weight), weight });
    }

    fn add(&mut self, kind: Kind, mut operands: Vec<Operand>, family: u64, details: u64) -> usize {
        while operands.pop_if(|operand| *operand == Operand::Omitted).is_some() {}
        let (id, mut signature, mut upstream) = (self.vertices.len(), hash((family, details)), 0);
        for (index, &operand) in operands.iter().enumerate() {
            match operand {
                Operand::Omitted => {}
                // A default is no part of what an input is.
                Operand::Constant(_) if matches!(kind, Kind::Input(_)) => {}
                Operand::Constant(constant) => signature = hash((signature, index, self.constants[constant].contents)),
                Operand::Result(source, result) => {
                    self.vertices[source].readers.push((id, index));
                    upstream = hash((upstream, index, self.vertices[source].history, result));
                }
            }
        }
        let history = hash((signature, upstream));
        self.vertices.push(Vertex { kind, operands, readers: Vec::new(), family, signature, history });
        id
    }

    /// Whether it is a port or has a large constant, so that no other vertex has its signature by chance.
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
