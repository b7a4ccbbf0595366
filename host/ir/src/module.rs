//! The module, which owns every graph of a model, and the ways to read it.

use std::iter::successors;
use std::ops::Index;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};

use crate::arena::Arena;
use crate::fact::FactCache;
use crate::inline::Inlined;
use crate::transaction::Snapshot;
use crate::{
    Assumptions, Error, Function, Graph, GraphId, Name, Node, NodeId, Op, Opsets, Tensor, Use, Value, ValueId,
};
use crate::{AttributeValue, Weight};

/// Subgraphs nest at most this deep. Code may recurse over nesting, but never over the length of a graph.
pub const MAX_DEPTH: usize = 32;

/// Model-level data: opsets, functions and metadata.
#[derive(Debug, Clone, Default)]
pub struct Header {
    /// The imported domains.
    pub opsets: Opsets,
    /// Operators that the model defines.
    pub functions: Vec<Function>,
    /// The author's keys and values, in order.
    pub metadata: Vec<(Name, Name)>,
    /// Format-specific data, which the IR preserves without interpreting it.
    pub extra: Bytes,
}

/// A main graph with its subgraphs and functions. Index it with an id to read a graph, a node or a value.
///
/// Cloning copies the structure and shares the weights.
#[derive(Debug, Clone)]
pub struct Module {
    /// Opsets, functions and metadata.
    pub header: Header,
    pub(crate) graphs: Arena<Graph>,
    pub(crate) nodes: Arena<Node>,
    pub(crate) values: Arena<Value>,
    /// How many live nodes apply each operator.
    pub(crate) op_counts: HashMap<Op, usize>,
    /// Nodes whose inputs or attributes changed since their types were inferred.
    pub(crate) dirty: Vec<NodeId>,
    pub(crate) facts: FactCache,
    pub(crate) assumptions: Assumptions,
    pub(crate) inlined: Inlined,
    pub(crate) snapshot: Option<Snapshot>,
}

macro_rules! access {
    ($($arena:ident $id:ident $entity:ident $check:ident $bound:ident $kind:literal |$it:ident| $alive:expr;)*) => {$(
        impl Index<$id> for Module {
            type Output = $entity;
            #[inline]
            fn index(&self, id: $id) -> &$entity {
                &self.$arena[id]
            }
        }

        impl Module {
            #[doc = concat!("The ", $kind, " with this id, which may come from outside: a stale one is an error.")]
            #[inline]
            pub fn $check(&self, id: $id) -> Result<&$entity, Error> {
                self.$arena.items.get(id.index()).filter(|$it| $alive).ok_or(Error::Stale { kind: $kind, index: id.0 })
            }

            #[doc = concat!("The length of a table indexed by ", $kind, " id.")]
            pub fn $bound(&self) -> usize {
                self.$arena.items.len()
            }
        }
    )*};
}

access! {
    graphs GraphId Graph graph graph_bound "graph" |graph| !graph.removed;
    nodes NodeId Node node node_bound "node" |node| node.alive;
    values ValueId Value value value_bound "value" |value| value.alive;
}

impl Module {
    /// The main graph.
    pub const MAIN: GraphId = GraphId(0);

    /// Whether it imports the operators of this domain.
    pub fn imports(&self, domain: &str) -> bool {
        self.header.opsets.version(domain).is_some()
    }

    /// The nodes of one graph, each after those whose results it or its subgraphs read.
    pub fn nodes(&self, graph: GraphId) -> impl Iterator<Item = NodeId> + '_ {
        successors(self[graph].first, |&node| self[node].next)
    }

    /// A key that sorts a graph's nodes in the order of [`nodes`](Self::nodes). Edits may change it.
    pub fn order_key(&self, node: NodeId) -> u64 {
        self[node].order_key
    }

    /// The constants of one graph and its inputs that have a default, in order.
    pub fn weights(&self, graph: GraphId) -> impl Iterator<Item = ValueId> + '_ {
        self[graph].weights.iter().copied().filter(|&value| self[value].alive)
    }

    /// `graph` and every graph nested in it, each after the one that holds it.
    pub fn graphs_within(&self, graph: GraphId) -> Vec<GraphId> {
        let mut graphs = vec![graph];
        let mut done = 0;
        while let Some(&graph) = graphs.get(done).filter(|_| self.graph_bound() > 1) {
            graphs.extend(self.nodes(graph).flat_map(|node| self[node].attributes.graphs()));
            done += 1;
        }
        graphs
    }

    /// The tensor behind a dense constant or, once types are inferred, a `Constant` node's result.
    #[inline]
    pub fn constant(&self, value: ValueId) -> Option<&Tensor> {
        self[value].fact.constant()
    }

    /// The bytes of the dense weights and the `Constant` nodes in the main graph and its subgraphs.
    pub fn weight_bytes(&self) -> usize {
        let graphs = self.graphs_within(Self::MAIN);
        let weights = graphs.iter().flat_map(|&graph| self.weights(graph)).filter_map(|id| match &self[id].weight {
            Some(Weight::Dense(tensor)) => Some(tensor),
            _ => None,
        });
        let constant = Op::from("Constant");
        let nodes = graphs.iter().filter(|_| self.count(&constant) > 0).flat_map(|&graph| self.nodes(graph));
        let held = nodes.filter(|&node| self[node].op == constant).filter_map(|node| {
            match self[node].attributes.get("value") {
                Some(AttributeValue::Tensor(tensor)) => Some(tensor),
                _ => None,
            }
        });
        weights.chain(held).map(Tensor::byte_size).sum()
    }

    /// How many nodes apply `op`, in subgraphs and functions too.
    pub fn count(&self, op: &Op) -> usize {
        self.op_counts.get(op).copied().unwrap_or(0)
    }

    /// Each operator that occurs, with its count, sorted.
    pub fn op_counts(&self) -> Vec<(&Op, usize)> {
        let mut counts: Vec<_> =
            self.op_counts.iter().map(|(op, &count)| (op, count)).filter(|(_, n)| *n > 0).collect();
        counts.sort();
        counts
    }

    /// The values that the subgraphs of `node` read from outside it, each once.
    pub fn captures(&self, node: NodeId) -> Vec<ValueId> {
        self.captures_of(self[node].attributes.graphs())
    }

    /// The values that these graphs read from outside themselves, each once.
    pub(crate) fn captures_of(&self, graphs: impl Iterator<Item = GraphId>) -> Vec<ValueId> {
        let inner: Vec<_> = graphs.flat_map(|graph| self.graphs_within(graph)).collect();
        if inner.is_empty() {
            return Vec::new();
        }
        let own: HashSet<_> = inner.iter().copied().collect();
        let mut seen = HashSet::default();
        let read_in = |&graph: &GraphId| {
            let inputs = self.nodes(graph).flat_map(|node| self[node].inputs.iter().flatten());
            inputs.chain(&self[graph].outputs).copied()
        };
        inner
            .iter()
            .flat_map(read_in)
            .filter(|&value| !own.contains(&self[value].graph) && seen.insert(value))
            .collect()
    }

    /// Everything that `node` needs before it can run: its inputs, then its captures.
    pub fn operands(&self, node: NodeId) -> impl Iterator<Item = ValueId> + '_ {
        self[node].inputs.iter().flatten().copied().chain(self.captures(node))
    }

    /// `node`, then the nodes whose subgraphs hold it, from the inside out.
    pub(crate) fn enclosing(&self, node: Option<NodeId>) -> impl Iterator<Item = NodeId> + '_ {
        successors(node, |&node| self[self[node].graph].parent)
    }

    /// Whether the values of `outer` can be read in `inner`.
    #[inline]
    pub fn encloses(&self, outer: GraphId, inner: GraphId) -> bool {
        self.scopes(inner).any(|graph| graph == outer)
    }

    /// The graph that contains a use.
    pub fn graph_of(&self, usage: Use) -> GraphId {
        match usage {
            Use::Input(node, _) => self[node].graph,
            Use::Output(graph, _) => graph,
        }
    }

    /// The node of `graph` that is, or holds, this use. `None` for the graph's own outputs.
    pub fn user_in(&self, graph: GraphId, usage: Use) -> Option<NodeId> {
        let innermost = match usage {
            Use::Input(node, _) => Some(node),
            Use::Output(graph, _) => self[graph].parent,
        };
        self.enclosing(innermost).find(|&node| self[node].graph == graph)
    }

    /// Names a node for a message, such as `Conv node "conv1"`.
    pub fn describe_node(&self, id: NodeId) -> String {
        let node = &self[id];
        let op = node.op.to_string();
        let op = op.escape_debug();
        match node.outputs.iter().flatten().map(|&output| &self[output].name).find(|name| !name.is_empty()) {
            _ if !node.name.is_empty() => format!("{op} node {:?}", node.name),
            Some(output) => format!("the {op} node that computes {output:?}"),
            None => format!("{op} node {}", id.0),
        }
    }

    /// Names a value for a message.
    pub fn describe_value(&self, id: ValueId) -> String {
        match self[id].producer() {
            _ if !self[id].name.is_empty() => format!("value {:?}", self[id].name),
            Some(node) => format!("the result of {}", self.describe_node(node)),
            None => format!("value {}", id.0),
        }
    }

    pub(crate) fn describe_use(&self, usage: Use) -> String {
        match usage {
            Use::Input(node, index) => format!("input {index} of {}", self.describe_node(node)),
            Use::Output(graph, index) => format!("output {:?}", self[self[graph].outputs[index as usize]].name),
        }
    }
}
