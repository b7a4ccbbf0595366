//! Declaring an operator.

use crate::json::quote;
use crate::{Kernel, Result, Rule};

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
        Self { name, description: "", opset: 1, inputs: (1, 0), outputs: 1, pure: false, rule, kernel }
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

    pub(crate) fn json(&self) -> String {
        let Self { opset, inputs: (required, optional), outputs, pure, .. } = self;
        let (domain, name) = self.name.rsplit_once('.').unwrap_or(("", self.name));
        let [domain, name, description] = [domain, name, self.description].map(quote);
        format!(
            r#"{{"domain":{domain},"name":{name},"description":{description},"opset":{opset},"inputs":{required},
            "optional-inputs":{optional},"outputs":{outputs},"pure":{pure}}}"#
        )
    }
}
