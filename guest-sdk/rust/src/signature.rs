//! Inputs and outputs, names, metadata and descriptions.
//!
//! A pass that changes the model's inputs or outputs, or their names, must declare that it changes results.

use crate::structure::ids;
use crate::wit::signature::{self, Subject};
use crate::{Graph, Node, Type, Value, op};

/// The model's metadata: keys and values, in order.
pub fn metadata() -> Vec<(String, String)> {
    signature::metadata()
}

/// Sets the value of a key of the metadata, or removes the key.
pub fn set_metadata<'a>(key: &str, value: impl Into<Option<&'a str>>) {
    signature::set_metadata(key, value.into());
}

/// The model's description, which ONNX calls `doc_string`.
pub fn description() -> String {
    signature::description(Subject::Model)
}

/// Sets the model's description.
pub fn set_description(text: &str) {
    signature::set_description(Subject::Model, text);
}

impl Graph {
    /// Appends an input to the main graph, or to one that is being [built](Self::build).
    pub fn append_input(self, name: &str, ty: Type) -> Value {
        Value(signature::append_input(self.0, name, ty.0))
    }

    /// Gives the name and the place of an input of the model to a new one. Nothing may read `old` when the pass ends, so
    /// [replace](Value::replace_with) it with a value that is computed from the new one.
    pub fn replace_input(self, old: Value, ty: Type) -> Value {
        Value(signature::replace_input(old.0, ty.0))
    }

    /// Puts the model's inputs in this order, and removes those that are left out.
    pub fn set_inputs(self, inputs: &[Value]) {
        signature::set_inputs(&ids(inputs));
    }

    /// Makes the main graph, or one that is being [built](Self::build), return these values under their own names.
    pub fn set_outputs(self, outputs: &[Value]) {
        signature::set_outputs(self.0, &ids(outputs));
    }

    /// Appends an output, and names it. An input, or another output, keeps its name.
    pub fn add_output(self, name: &str, value: Value) {
        let mut outputs = self.outputs();
        let is_port = self.is_main() && (outputs.contains(&value) || self.inputs().contains(&value));
        outputs.push(if is_port && value.name() != name { op("Identity", [value]).add_to(self) } else { value });
        self.set_outputs(&outputs);
        // A subgraph may return a copy of the value.
        self.outputs()[outputs.len() - 1].set_name(name);
    }
}

impl Node {
    /// Names it. When the pass ends, another node that has the name loses it.
    pub fn set_name(self, name: &str) {
        signature::set_node_name(self.0, name);
    }
}

impl Value {
    /// Names it. When the pass ends, another value that has the name loses it.
    pub fn set_name(self, name: &str) {
        signature::set_value_name(self.0, name);
    }
}

macro_rules! described {
    ($($subject:ident),*) => {$(
        impl $subject {
            /// What ONNX calls `doc_string`. It is empty if there is none.
            pub fn description(self) -> String {
                signature::description(Subject::$subject(self.0))
            }

            /// Sets its description.
            pub fn set_description(self, text: &str) {
                signature::set_description(Subject::$subject(self.0), text);
            }
        }
    )*};
}

described!(Graph, Node, Value);
