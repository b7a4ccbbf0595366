//! Nodes, values, graphs and functions. A module exposes them read-only, so every change goes through its edit methods.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use crate::{Attributes, Fact, GraphId, Name, NodeId, SparseTensor, Tensor, Type, ValueId};

/// An operator's domain and name. Its version is the one that the module imports for the domain.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Op {
    /// Empty for ONNX's default domain.
    pub domain: Name,
    /// The name within the domain.
    pub name: Name,
}

/// Files may write the default domain as `ai.onnx`.
fn canonical(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

impl Op {
    /// An operator of any domain.
    pub fn new(domain: &str, name: &str) -> Self {
        Self { domain: canonical(domain).into(), name: name.into() }
    }

    /// Whether this is the default domain's operator of that name.
    pub fn is(&self, name: &str) -> bool {
        self.name == name && self.domain.is_empty()
    }
}

/// Reads `Relu` or `com.example.Gelu`.
impl From<&str> for Op {
    fn from(qualified: &str) -> Self {
        let (domain, name) = qualified.rsplit_once('.').unwrap_or(("", qualified));
        Self::new(domain, name)
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.domain.is_empty() { f.write_str(&self.name) } else { write!(f, "{}.{}", self.domain, self.name) }
    }
}

/// The version of each imported domain, with the order and the domain names that the file has.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Opsets(pub Vec<(Name, i64)>);

impl Opsets {
    /// The version at which `domain` is imported.
    pub fn version(&self, domain: &str) -> Option<i64> {
        self.0.iter().filter(|(own, _)| canonical(own) == canonical(domain)).map(|(_, version)| *version).max()
    }
}

/// One application of an operator.
#[derive(Debug, Clone)]
pub struct Node {
    /// The operator.
    pub op: Op,
    /// May be empty.
    pub name: Name,
    /// `None` is an omitted optional input.
    pub inputs: SmallVec<[Option<ValueId>; 3]>,
    /// `None` is an omitted optional output.
    pub outputs: SmallVec<[Option<ValueId>; 2]>,
    /// Attributes, subgraphs among them.
    pub attributes: Attributes,
    /// The graph that holds the node.
    pub graph: GraphId,
    /// Format-specific data, which the IR preserves without interpreting it.
    pub extra: Bytes,
    /// Why the type rule rejects the node, if it does. A file may hold such a node in a branch never taken.
    pub type_error: Option<Name>,
    /// For each input, its position in that value's use list, so that a use is removed in constant time.
    pub(crate) use_slots: SmallVec<[u32; 3]>,
    /// Increases along the graph's node list, so that two nodes can be ordered in constant time.
    pub(crate) order_key: u64,
    pub(crate) previous: Option<NodeId>,
    pub(crate) next: Option<NodeId>,
    pub(crate) alive: bool,
}

/// Where a value comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Def {
    /// An input of its graph. Its weight, if any, is a default that the caller may override.
    Input,
    /// A constant, held in its weight.
    Constant,
    /// This output of this node.
    Node(NodeId, u32),
}

/// One use of a value, in the value's own graph or in one nested in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// This input of this node.
    Input(NodeId, u32),
    /// This output of this graph.
    Output(GraphId, u32),
}

/// Data stored in the model.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Weight {
    /// Every element is stored.
    Dense(Tensor),
    /// Zeros are left out.
    Sparse(Arc<SparseTensor>),
}

impl From<Tensor> for Weight {
    fn from(tensor: Tensor) -> Self {
        Self::Dense(tensor)
    }
}

/// An input, a constant or a node's result.
#[derive(Debug, Clone)]
pub struct Value {
    /// May be empty or repeated; [`Names`](crate::Names) gives the names to write.
    pub name: Name,
    /// Where it comes from.
    pub def: Def,
    /// The graph that defines it.
    pub graph: GraphId,
    /// A constant's data, or an input's default.
    pub weight: Option<Weight>,
    /// The type that the file states. It is saved again, but only an input's is trusted in full.
    pub declared: Option<Arc<Type>>,
    /// What inference found.
    pub fact: Fact,
    /// All its uses, in no particular order.
    pub uses: SmallVec<[Use; 2]>,
    /// Format-specific data about the name and the declared type. It moves with an output's name.
    pub extra: Bytes,
    /// What a training framework records about it.
    pub variable: Option<Arc<Variable>>,
    /// Whether `declared` holds an inferred type, saved when the producing node moved into a function. Calls have no
    /// type rule, so it cannot be inferred again.
    pub(crate) is_declared_by_inference: bool,
    pub(crate) alive: bool,
}

/// What a training framework records about an input or a constant.
#[derive(Debug, Clone)]
pub struct Variable {
    /// Whether it is an auxiliary state, and not an argument.
    pub auxiliary: bool,
    /// Keys such as `__lr_mult__`, with their text.
    pub options: Vec<(Name, Name)>,
}

impl Value {
    /// The node that computes it.
    pub fn producer(&self) -> Option<NodeId> {
        if let Def::Node(node, _) = self.def { Some(node) } else { None }
    }

    /// Whether some graph returns it.
    pub fn is_output(&self) -> bool {
        self.uses.iter().any(|usage| matches!(usage, Use::Output(..)))
    }
}

/// Inputs, constants, nodes in topological order, and outputs.
#[derive(Debug, Clone, Default)]
pub struct Graph {
    /// May be empty.
    pub name: Name,
    /// The inputs, in order.
    pub inputs: Vec<ValueId>,
    /// The outputs, in order. An output's name is its value's.
    pub outputs: Vec<ValueId>,
    /// The node whose attribute this is. `None` for the main graph and for functions.
    pub parent: Option<NodeId>,
    /// Format-specific data, which the IR preserves without interpreting it.
    pub extra: Bytes,
    /// Values with a weight, in order. Removed ones stay listed and are skipped.
    pub(crate) weights: Vec<ValueId>,
    pub(crate) first: Option<NodeId>,
    pub(crate) last: Option<NodeId>,
    pub(crate) removed: bool,
    pub(crate) detached: Option<crate::detached::Detached>,
}

/// An operator that the model defines by a body.
#[derive(Debug, Clone)]
pub struct Function {
    /// The operator that it defines.
    pub op: Op,
    /// A graph with no parent.
    pub body: GraphId,
    /// Attributes that have no default.
    pub parameters: Vec<Name>,
    /// Attributes that have one.
    pub defaults: Attributes,
    /// The domains that the body imports.
    pub opsets: Opsets,
    /// Format-specific data, which the IR preserves without interpreting it.
    pub extra: Bytes,
}

/// A part of a model that a file can describe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants name their contents")]
pub enum Subject {
    Model,
    Graph(GraphId),
    Node(NodeId),
    Value(ValueId),
}
