//! MXNet's arguments and auxiliary states, and the types of a model's inputs and outputs.

use crate::{Dim, ElementType, Graph, Tensor, Value, wit};

/// Ends the import of a domain, none of whose operators may be left.
pub fn remove_opset(domain: &str) {
    wit::variables::remove_opset(domain);
}

impl Graph {
    /// Adds a named constant to the main graph, which an MXNet model saves as `arg:NAME`.
    pub fn add_parameter(self, name: &str, data: &Tensor) -> Value {
        Value(wit::variables::add_variable(name, false, &data.0))
    }

    /// Adds a named constant to the main graph, which an MXNet model saves as `aux:NAME`.
    pub fn add_auxiliary(self, name: &str, data: &Tensor) -> Value {
        Value(wit::variables::add_variable(name, true, &data.0))
    }

    /// Removes an input that nothing reads. The pass must declare that it changes results.
    pub fn remove_input(self, input: Value) {
        wit::variables::remove_input(input.0);
    }
}

impl Value {
    /// Whether it is an auxiliary state of an MXNet model. Other inputs and constants are arguments.
    pub fn is_auxiliary(self) -> bool {
        wit::variables::is_auxiliary(self.0)
    }

    /// What an MXNet variable says about itself, such as `__lr_mult__`.
    pub fn variable_options(self) -> Vec<(String, String)> {
        wit::variables::variable_options(self.0)
    }

    /// Declares the type of an input or an output. The pass must declare that it changes results.
    pub fn declare(self, element_type: ElementType, shape: Option<&[Dim]>) {
        wit::variables::declare(self.0, element_type.0, shape);
    }
}
