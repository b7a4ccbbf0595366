//! Reading, changing and adding nodes.

use crate::{Attribute, Graph, Value, wit};

/// One application of an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node(pub(crate) u32);

/// A node's operator, inputs and outputs at one moment. `None` is an omitted optional one.
#[derive(Clone, Debug)]
pub struct Wiring {
    /// Such as `Relu` or `com.acme.Gelu`.
    pub operator: String,
    /// What it reads.
    pub inputs: Vec<Option<Value>>,
    /// What it computes.
    pub outputs: Vec<Option<Value>>,
}

impl Wiring {
    pub(crate) fn from_wit(info: wit::graph::NodeInfo) -> Self {
        let values = |ids: Vec<Option<u32>>| ids.into_iter().map(|id| id.map(Value)).collect();
        Self { operator: info.operator, inputs: values(info.inputs), outputs: values(info.outputs) }
    }

    /// One input, unless it is omitted.
    pub fn input(&self, index: usize) -> Option<Value> {
        self.inputs.get(index).copied().flatten()
    }
}

impl Node {
    /// Whether it is still in the model. Any other method of a removed node stops the plugin.
    pub fn exists(self) -> bool {
        wit::graph::node_exists(self.0)
    }

    /// Its operator, inputs and outputs.
    pub fn wiring(self) -> Wiring {
        Wiring::from_wit(wit::graph::describe_nodes(&[self.0]).remove(0))
    }

    /// Such as `Relu` or `com.acme.Gelu`.
    pub fn operator(self) -> String {
        self.wiring().operator
    }

    /// One input, unless it is omitted.
    pub fn input(self, index: usize) -> Option<Value> {
        self.wiring().input(index)
    }

    /// Its first result.
    pub fn output(self) -> Value {
        self.wiring().outputs.into_iter().flatten().next().expect("the node has no output")
    }

    /// Its name, which may be empty.
    pub fn name(self) -> String {
        wit::graph::node_name(self.0)
    }

    /// The graph that holds it.
    pub fn graph(self) -> Graph {
        Graph(wit::graph::node_graph(self.0))
    }

    /// The graphs among its attributes.
    pub fn subgraphs(self) -> Vec<Graph> {
        wit::graph::subgraphs(self.0).into_iter().map(Graph).collect()
    }

    /// An attribute, if the node has one of this name and type.
    pub fn attribute<T: Attribute>(self, name: &str) -> Option<T> {
        T::from_wit(wit::graph::get_attribute(self.0, name)?)
    }

    /// The names of its attributes, apart from subgraphs and types.
    pub fn attribute_names(self) -> Vec<String> {
        wit::graph::attributes(self.0).into_iter().map(|attribute| attribute.name).collect()
    }

    /// A hash that is equal for [`interchangeable`](Self::interchangeable) nodes; `None` if it can never be merged with
    /// another.
    pub fn fingerprint(self) -> Option<u64> {
        wit::graph::fingerprint(self.0)
    }

    /// Whether both nodes always give the same results.
    pub fn interchangeable(self, other: Self) -> bool {
        wit::graph::interchangeable(self.0, other.0)
    }

    /// Sets or omits one input. The index after the last one appends.
    pub fn set_input(self, index: usize, value: impl Into<Option<Value>>) {
        wit::edit::set_input(self.0, index as u32, value.into().map(|value| value.0));
    }

    /// Sets an attribute.
    pub fn set_attribute(self, name: &str, value: impl Attribute) {
        wit::edit::set_attribute(self.0, name, Some(&value.into_wit()));
    }

    /// Removes an attribute.
    pub fn remove_attribute(self, name: &str) {
        wit::edit::set_attribute(self.0, name, None);
    }

    /// Removes the node, whose results nothing may read.
    pub fn remove(self) {
        wit::edit::remove_node(self.0);
    }
}

/// Describes a node for the [current](Graph::current) graph: `op("Softmax", [x]).with("axis", -1).add()`.
///
/// An input is a [`Value`], or an `Option` of one where some are omitted.
pub fn op(operator: &str, inputs: impl IntoIterator<Item = impl Into<Option<Value>>>) -> NewNode {
    let inputs = inputs.into_iter().map(|input| input.into().map(|value| value.0)).collect();
    NewNode { operator: operator.to_owned(), inputs, attributes: Vec::new() }
}

/// A node that is not in the graph yet. See [`op`].
#[must_use = "call `add` to put the node in the graph"]
pub struct NewNode {
    pub(crate) operator: String,
    pub(crate) inputs: Vec<Option<u32>>,
    pub(crate) attributes: Vec<wit::graph::Attribute>,
}

impl NewNode {
    /// Sets an attribute. Of two with one name, the later counts.
    pub fn with(mut self, name: &str, value: impl Attribute) -> Self {
        self.attributes.push(wit::graph::Attribute { name: name.to_owned(), value: value.into_wit() });
        self
    }

    /// Copies the attributes of another node, apart from subgraphs and types.
    pub fn like(mut self, other: Node) -> Self {
        self.attributes.extend(wit::graph::attributes(other.0));
        self
    }

    /// Leaves out an attribute that was set or copied.
    pub fn without(mut self, name: &str) -> Self {
        self.attributes.retain(|attribute| attribute.name != name);
        self
    }

    /// Adds the node and returns its result. If all inputs are constant, the host computes it when the pass ends.
    pub fn add(self) -> Value {
        self.add_with_outputs(1)[0]
    }

    /// Like [`add`](Self::add), in another graph of the model, such as a branch of an `If`.
    pub fn add_to(self, graph: Graph) -> Value {
        Value(wit::edit::add_node(graph.0, &self.operator, &self.inputs, &self.attributes, 1)[0])
    }

    /// Adds a node with several results.
    pub fn add_with_outputs(self, count: usize) -> Vec<Value> {
        Value::list(wit::edit::add_node(
            Graph::current().0,
            &self.operator,
            &self.inputs,
            &self.attributes,
            count as u32,
        ))
    }
}
