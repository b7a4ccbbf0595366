//! Graphs, and what belongs to the model as a whole.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Array, Dim, ElementType, Match, Node, Pattern, Tensor, Value, Wiring, wit};

/// The graph that gets the new nodes.
static CURRENT: AtomicU32 = AtomicU32::new(0);

/// The main graph or a nested one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Graph(pub(crate) u32);

/// The version at which the model imports a domain. The default domain is `""`.
pub fn opset(domain: &str) -> Option<i64> {
    wit::graph::opset(domain)
}

/// Imports a domain, so that its operators can be added.
pub fn import_opset(domain: &str, version: i64) {
    wit::edit::import_opset(domain, version);
}

impl Graph {
    pub(crate) fn enter(id: u32) -> Self {
        CURRENT.store(id, Ordering::Relaxed);
        Self(id)
    }

    /// The graph that gets the new nodes: the one being [built](Self::build), or else the one that the pass was called for.
    pub fn current() -> Self {
        Self(CURRENT.load(Ordering::Relaxed))
    }

    /// Whether this is the model's main graph.
    pub fn is_main(self) -> bool {
        self.0 == 0
    }

    /// The nodes in topological order.
    pub fn nodes(self) -> Vec<Node> {
        wit::graph::nodes(self.0).into_iter().map(Node).collect()
    }

    /// The nodes in topological order, with their operators and wiring, in one batch of calls to the host.
    pub fn walk(self) -> Vec<(Node, Wiring)> {
        let nodes = wit::graph::nodes(self.0);
        let wirings = wit::graph::describe_nodes(&nodes).into_iter().map(Wiring::from_wit);
        nodes.into_iter().map(Node).zip(wirings).collect()
    }

    /// The inputs, in order.
    pub fn inputs(self) -> Vec<Value> {
        Value::list(wit::graph::graph_inputs(self.0))
    }

    /// The outputs, in order.
    pub fn outputs(self) -> Vec<Value> {
        Value::list(wit::graph::graph_outputs(self.0))
    }

    /// The constants. An input with a default is not one.
    pub fn constants(self) -> Vec<Value> {
        Value::list(wit::graph::graph_constants(self.0))
    }

    /// The results and constants that nothing reads.
    pub fn unused_values(self) -> Vec<Value> {
        Value::list(wit::graph::unused_values(self.0))
    }

    /// The matches of a pattern such as `Relu(Conv(x, w, b?))`, in topological order of their roots. Each is found
    /// lazily, so the loop may edit the graph.
    pub fn matches(self, pattern: &str) -> impl Iterator<Item = Match> + use<> {
        Pattern::new(pattern).search(self)
    }

    /// Adds a constant.
    pub fn add_constant(self, tensor: &Tensor) -> Value {
        Value(wit::edit::add_constant(self.0, &tensor.0))
    }

    /// Adds a constant from an array.
    pub fn add_array(self, array: &Array) -> Value {
        Value(wit::edit::add_array(self.0, array.0))
    }

    /// Adds a constant without axes, converted to a float type, `I32` or `I64`.
    pub fn add_scalar(self, element_type: ElementType, value: f64) -> Value {
        Value(wit::edit::add_reals(self.0, element_type.0, &[], &[value]))
    }

    /// Appends an input to the main graph, which callers must give.
    pub fn add_input(self, name: &str, element_type: ElementType, shape: &[Dim]) -> Value {
        Value(wit::edit::add_input(name, element_type.0, shape, None))
    }

    /// Appends an input to the main graph, which has this value unless callers give another.
    pub fn add_argument(self, name: &str, default: &Tensor) -> Value {
        let shape = Vec::from_iter(default.shape().iter().map(|&size| Dim::Fixed(size as i64)));
        Value(wit::edit::add_input(name, default.0.element_type, &shape, Some(&default.0)))
    }

    /// Returns another value under the same output name.
    pub fn set_output(self, index: usize, value: Value) {
        wit::edit::set_output(self.0, index as u32, value.0);
    }

    /// Removes those of `values` that nothing reads, with whatever only they needed.
    pub fn prune(self, values: &[Value]) {
        wit::edit::prune(&Vec::from_iter(values.iter().map(|value| value.0)));
    }

    /// Makes the host compute those of `nodes` that read only constants, unless the model would grow. Returns how many.
    pub fn fold(self, nodes: &[Node]) -> usize {
        wit::edit::fold(&Vec::from_iter(nodes.iter().map(|node| node.0))) as usize
    }
}
