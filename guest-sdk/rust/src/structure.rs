//! Inlining, weights, and cutting a model.

use crate::{ElementType, Graph, Node, Result, Value, wit};

pub(crate) fn ids(values: &[Value]) -> Vec<u32> {
    values.iter().map(|value| value.0).collect()
}

/// The input, constant or result of the main graph that has this name.
pub fn find_value(name: &str) -> Option<Value> {
    wit::graph::find_value(name).map(Value)
}

/// Each constant of the model that equals another which its graph can read, with that other.
pub fn duplicate_constants() -> Vec<(Value, Value)> {
    wit::graph::duplicate_constants().into_iter().map(|(copy, original)| (Value(copy), Value(original))).collect()
}

/// Removes the functions that nothing calls.
pub fn prune_functions() {
    wit::edit::prune_functions();
}

/// Turns inputs into constants that hold their defaults. The pass must declare that it changes results.
pub fn freeze_inputs(inputs: &[Value]) {
    wit::edit::freeze_inputs(&ids(inputs));
}

/// Reduces the model to what computes `outputs` from `inputs`, and from those former inputs that it still needs.
/// The pass must declare that it changes results.
pub fn extract(inputs: &[Value], outputs: &[Value]) -> Result {
    Ok(wit::edit::extract(&ids(inputs), &ids(outputs))?)
}

impl Graph {
    /// The nodes that call a function of the model.
    pub fn function_calls(self) -> Vec<Node> {
        wit::graph::function_calls(self.0).into_iter().map(Node).collect()
    }

    /// Puts this subgraph's nodes and constants in place of the node that holds it. Their handles stay valid.
    pub fn inline(self) {
        wit::edit::inline_subgraph(self.0);
    }
}

impl Node {
    /// The graph in the attribute of this name.
    pub fn subgraph(self, name: &str) -> Option<Graph> {
        wit::graph::get_subgraph(self.0, name).map(Graph)
    }

    /// Puts the body of the function that it calls in its place, and returns the calls among the new nodes.
    pub fn inline_call(self) -> Result<Vec<Self>> {
        Ok(wit::edit::inline_call(self.0)?.into_iter().map(Self).collect())
    }
}

impl Value {
    /// Whether it is an input that callers may leave out.
    pub fn has_default(self) -> bool {
        wit::graph::has_default(self.0)
    }

    /// The least and the greatest element of a constant of numbers, NaN aside. The host reads them.
    pub fn range(self) -> Option<(f64, f64)> {
        wit::graph::constant_range(self.0)
    }

    /// Changes the element type that a result, or an input of the model, is declared with. The pass must declare
    /// that it changes results.
    pub fn retype(self, element_type: ElementType) {
        wit::edit::retype(self.0, element_type.0);
    }
}
