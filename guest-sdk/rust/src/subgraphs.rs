//! New subgraphs and functions, copies of graphs, and other models.

use crate::wit::structure::{self, Reference, Subgraph};
use crate::{Array, Attribute, Graph, NewNode, Node, Result, Value, wit};

/// Reads a model from the folder granted with `--allow-read`, at this model's opset. [`Graph::copy`] puts it to use.
pub fn load_model(path: &str) -> Result<Graph> {
    Ok(Graph(structure::load_model(path)?))
}

/// Reads the named arrays of a `.safetensors` or `.npz` file in the folder granted with `--allow-read`.
pub fn load_arrays(path: &str) -> Result<Vec<(String, Array)>> {
    Ok(structure::load_arrays(path)?.into_iter().map(|(name, handle)| (name, Array(handle))).collect())
}

impl Graph {
    /// Builds a subgraph for a new node of the current graph, whose values it may read. While `fill` runs, new nodes go
    /// to the subgraph. `fill` returns its outputs.
    pub fn build(fill: impl FnOnce(Self) -> Vec<Value>) -> Self {
        Self::filled(Some(Self::current().0), fill)
    }

    fn filled(outer: Option<u32>, fill: impl FnOnce(Self) -> Vec<Value>) -> Self {
        let previous = Self::current();
        let graph = Self::enter(structure::new_graph(outer));
        graph.set_outputs(&fill(graph));
        Self::enter(previous.0);
        graph
    }

    /// Copies the nodes that compute this graph's outputs into the current graph, and returns the copies of the outputs.
    /// They read `inputs` in place of this graph's own. Weights are shared.
    pub fn copy(self, inputs: impl IntoIterator<Item = impl Into<Option<Value>>>) -> Vec<Value> {
        let inputs = Vec::from_iter(inputs.into_iter().map(|input| input.into().map(|value| value.0)));
        Value::list(structure::copy_graph(self.0, Self::current().0, &inputs))
    }

    /// The function whose body is this graph, or holds it.
    pub fn function_name(self) -> Option<String> {
        structure::function_of(self.0)
    }
}

/// Describes a function, such as `com.acme.Block`, which [`op`](crate::op) can call once it is defined.
pub fn function(operator: &str) -> NewFunction {
    NewFunction { operator: operator.to_owned(), defaults: Vec::new() }
}

/// A function that is not in the model yet. See [`function`].
#[must_use = "call `define` to put the function in the model"]
pub struct NewFunction {
    operator: String,
    defaults: Vec<wit::graph::Attribute>,
}

impl NewFunction {
    /// Gives one of its attributes a default.
    pub fn with(mut self, name: &str, value: impl Attribute) -> Self {
        self.defaults.push(wit::graph::Attribute { name: name.to_owned(), value: value.into_wit() });
        self
    }

    /// Defines it. While `fill` runs, new nodes go to its body. `fill` returns its outputs.
    pub fn define(self, fill: impl FnOnce(Graph) -> Vec<Value>) {
        structure::define_function(&self.operator, Graph::filled(None, fill).0, &self.defaults);
    }
}

/// ONNX's number for the type of an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParameterType(pub u32);

#[allow(missing_docs, reason = "the names say it")]
impl ParameterType {
    pub const FLOAT: Self = Self(1);
    pub const INT: Self = Self(2);
    pub const STRING: Self = Self(3);
    pub const TENSOR: Self = Self(4);
    pub const FLOATS: Self = Self(6);
    pub const INTS: Self = Self(7);
    pub const STRINGS: Self = Self(8);
}

/// An attribute of a function, whose value each call supplies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: ParameterType,
}

impl Parameter {
    /// The attribute of this name and type.
    pub fn new(name: &str, ty: ParameterType) -> Self {
        Self { name: name.to_owned(), ty }
    }
}

impl Node {
    /// Those of its attributes that refer to its function's. [`attribute`](Self::attribute) cannot read them.
    pub fn references(self) -> Vec<(String, Parameter)> {
        let lift = |it: Reference| (it.name, Parameter { name: it.parameter, ty: ParameterType(it.kind) });
        structure::references(self.0).into_iter().map(lift).collect()
    }
}

impl NewNode {
    /// Gives it a subgraph from [`Graph::build`].
    pub fn subgraph(self, name: &str, graph: Graph) -> NestedNode {
        NestedNode::from(self).subgraph(name, graph)
    }

    /// In the body of a function: has an attribute take its value from one of the function's.
    pub fn reference(self, name: &str, parameter: Parameter) -> NestedNode {
        NestedNode::from(self).reference(name, parameter)
    }
}

/// A [`NewNode`] with subgraphs or references.
#[must_use = "call `add` to put the node in the graph"]
pub struct NestedNode {
    node: NewNode,
    subgraphs: Vec<Subgraph>,
    references: Vec<Reference>,
}

impl From<NewNode> for NestedNode {
    fn from(node: NewNode) -> Self {
        Self { node, subgraphs: Vec::new(), references: Vec::new() }
    }
}

impl NestedNode {
    /// See [`NewNode::subgraph`].
    pub fn subgraph(mut self, name: &str, graph: Graph) -> Self {
        self.subgraphs.push(Subgraph { name: name.to_owned(), graph: graph.0 });
        self
    }

    /// See [`NewNode::reference`].
    pub fn reference(mut self, name: &str, parameter: Parameter) -> Self {
        self.references.push(Reference { name: name.to_owned(), parameter: parameter.name, kind: parameter.ty.0 });
        self
    }

    /// Adds the node and returns its result.
    pub fn add(self) -> Value {
        self.add_with_outputs(1)[0]
    }

    /// Adds a node with several results.
    pub fn add_with_outputs(self, count: usize) -> Vec<Value> {
        let NewNode { operator, inputs, attributes } = &self.node;
        let graph = Graph::current().0;
        let count = count as u32;
        Value::list(structure::add_nested_node(
            graph,
            operator,
            inputs,
            attributes,
            &self.subgraphs,
            &self.references,
            count,
        ))
    }
}
