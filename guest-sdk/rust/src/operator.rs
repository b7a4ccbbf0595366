//! Declaring an operator.

use crate::json::quote;
use crate::{Graph, Kernel, Node, Result, Rule, Value};

type Fallback = Box<dyn Fn(Node) -> Result<Vec<Value>>>;

/// A type rule and a kernel, under the name that models use.
///
/// ```no_run
/// use tensorcell_sdk::{Operator, Plugin, Rule};
///
/// tensorcell_sdk::export!(operators: Plugin::new("acme", "1.0.0").operator(
///     Operator::new("com.acme.Double", Rule::like_input, |kernel| {
///         kernel.map(|values: &mut [f32]| values.iter_mut().for_each(|x| *x *= 2.0))
///     })
///     .pure()
/// ));
/// # fn main() {}
/// ```
pub struct Operator {
    pub(crate) name: &'static str,
    description: &'static str,
    opset: u32,
    inputs: (u32, u32),
    outputs: u32,
    pure: bool,
    pub(crate) fallback: Option<Fallback>,
    fallback_opset: Option<u32>,
    pub(crate) rule: Box<dyn Fn(&Rule) -> Result>,
    pub(crate) kernel: Box<dyn Fn(&Kernel) -> Result>,
}

impl Operator {
    /// An operator with one input and one output. `name` is written `com.acme.Gelu`.
    pub fn new(
        name: &'static str,
        rule: impl Fn(&Rule) -> Result + 'static,
        kernel: impl Fn(&Kernel) -> Result + 'static,
    ) -> Self {
        let rule = Box::new(rule);
        let kernel = Box::new(kernel);
        Self {
            name,
            description: "",
            opset: 1,
            inputs: (1, 0),
            outputs: 1,
            pure: false,
            fallback: None,
            fallback_opset: None,
            rule,
            kernel,
        }
    }

    /// Describes it in one line.
    pub fn about(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    /// The first version of its domain that has it; by default 1.
    pub fn opset(self, opset: u32) -> Self {
        Self { opset, ..self }
    }

    /// How many inputs a node must have, and how many more it may.
    pub fn inputs(self, required: u32, optional: u32) -> Self {
        Self { inputs: (required, optional), ..self }
    }

    /// How many outputs a node may have.
    pub fn outputs(self, outputs: u32) -> Self {
        Self { outputs, ..self }
    }

    /// Promises that equal inputs give equal results, with no other effect, so that nodes can be folded and merged.
    pub fn pure(self) -> Self {
        Self { pure: true, ..self }
    }

    /// Gives a function that computes a node's outputs with ONNX's operators, as a pass would. Saved models get the
    /// result as a function, and so also run without the plugin. It needs `export!(passes, operators: ...)`.
    pub fn fallback(self, fallback: impl Fn(Node) -> Result<Vec<Value>> + 'static) -> Self {
        Self { fallback: Some(Box::new(fallback)), ..self }
    }

    /// The version of ONNX's domain that the fallback is written for. The host converts it to the model's. Without
    /// this, it must suit the model's own.
    pub fn fallback_opset(self, opset: u32) -> Self {
        Self { fallback_opset: Some(opset), ..self }
    }

    /// Replaces the graph's one node by what the fallback makes of it.
    pub(crate) fn run_fallback(&self, graph: Graph) -> Result {
        let fallback = self.fallback.as_ref().ok_or("the operator has no fallback")?;
        let node = *graph.nodes().first().ok_or("the graph has no node")?;
        let outputs = graph.outputs();
        let results = fallback(node)?;
        if results.len() < outputs.len() {
            let returned = results.len();
            return Err(format!("the node has {} outputs, but the fallback returned {returned}", outputs.len()).into());
        }
        outputs.into_iter().zip(results).for_each(|(output, result)| output.replace_with(result));
        Ok(())
    }

    pub(crate) fn json(&self) -> String {
        let Self { opset, inputs: (required, optional), outputs, pure, .. } = self;
        let (domain, name) = self.name.rsplit_once('.').unwrap_or(("", self.name));
        let [domain, name, description] = [domain, name, self.description].map(quote);
        let fallback = self.fallback.is_some();
        let fallback_opset = self.fallback_opset.map_or("null".into(), |opset| opset.to_string());
        format!(
            r#"{{"domain":{domain},"name":{name},"description":{description},"opset":{opset},"inputs":{required},
            "optional-inputs":{optional},"outputs":{outputs},"pure":{pure},"fallback":{fallback},
            "fallback-opset":{fallback_opset}}}"#
        )
    }
}
