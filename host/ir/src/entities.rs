//! Nodes, values, graphs and functions. A module exposes them read-only, so every change goes through its edit methods.

use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use crate::arena::Entity;
use crate::op::canonical;
use crate::{Attributes, Extra, Fact, GraphId, Name, NodeId, Op, ShortList, SparseTensor, Tensor, Type, ValueId};

/// The version of each imported domain, with the order and the domain names that the file has.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Opsets(pub Vec<(Name, i64)>);

impl Opsets {
    /// The version at which `domain` is imported.
    pub fn version(&self, domain: &str) -> Option<i64> {
        let domain = canonical(domain);
        // Comparing two empty strings can take as long as a cache miss, where `memcmp` uses masked loads.
        let is_same = |own: &str| if domain.is_empty() { own.is_empty() } else { own == domain };
        self.0.iter().filter(|(own, _)| is_same(canonical(own))).map(|(_, version)| *version).max()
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
    pub outputs: ShortList<Option<ValueId>, 1>,
    /// Attributes, subgraphs among them.
    pub attributes: Attributes,
    /// The graph that holds the node.
    pub graph: GraphId,
    /// Format-specific data, which the IR preserves without interpreting it.
    pub extra: Extra,
    /// Why the type rule rejects the node, if it does. A file may hold such a node in a branch never taken.
    pub type_error: Option<Arc<String>>,
    /// For each input, its position in that value's use list, so that a use is removed in constant time.
    pub(crate) use_slots: ShortList<u32, 3>,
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
    /// What inference found. Values with equal facts tend to share one.
    pub fact: Arc<Fact>,
    /// All its uses, in no particular order.
    pub uses: ShortList<Use, 1>,
    /// Format-specific data about the name and the declared type. It moves with an output's name.
    pub extra: Extra,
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

/// Lists the [hot fields](Entity) of each kind of entity.
macro_rules! hot_fields {
    ($($entity:ident $id:ident $hot:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Debug, Clone)]
        pub(crate) struct $hot {
            $(pub $field: $type,)*
        }

        impl Entity for $entity {
            type Id = $id;
            type Hot = $hot;

            fn hot(&self) -> $hot {
                $hot { $($field: self.$field.clone(),)* }
            }

            fn restore(&mut self, hot: $hot) {
                $(self.$field = hot.$field;)*
            }
        }
    )*};
}

hot_fields! {
    Node NodeId HotNode {
        inputs: SmallVec<[Option<ValueId>; 3]>,
        use_slots: ShortList<u32, 3>,
        order_key: u64,
        previous: Option<NodeId>,
        next: Option<NodeId>,
        alive: bool
    }
    Value ValueId HotValue { fact: Arc<Fact>, uses: ShortList<Use, 1>, alive: bool }
    Graph GraphId HotGraph { first: Option<NodeId>, last: Option<NodeId> }
}

// These sizes decide how much memory a long graph takes.
const _: () = assert!(size_of::<Node>() <= 168 && size_of::<Value>() <= 112);
