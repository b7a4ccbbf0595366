//! Declaring a pass.

use crate::host::Declaration;
use crate::json::{array, quote, strings};
use crate::{Graph, OptionValue, Result};

/// A function over a graph, with a name and what the host needs to know about it.
pub struct Pass {
    pub(crate) name: &'static str,
    description: &'static str,
    operators: &'static [&'static str],
    options: Vec<Declaration>,
    changes_results: bool,
    visits_functions: bool,
    /// As text, so that only the plugins that have one carry the code that prints floats.
    tolerance: Option<String>,
    opset: Option<i64>,
    pub(crate) run: Box<dyn Fn(Graph) -> Result>,
}

impl Pass {
    /// A pass that calls `run` for the main graph and then for each nested one.
    pub fn new(name: &'static str, run: impl Fn(Graph) -> Result + 'static) -> Self {
        Self {
            name,
            description: "",
            operators: &[],
            options: Vec::new(),
            changes_results: false,
            visits_functions: false,
            tolerance: None,
            opset: None,
            run: Box::new(run),
        }
    }

    /// Describes it in one line.
    pub fn about(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    /// Lets the host skip it when none of these operators occurs in the model.
    pub fn operators(self, operators: &'static [&'static str]) -> Self {
        Self { operators, ..self }
    }

    /// Declares an option of the default's type. Read it with [`option`](crate::option).
    pub fn option<T: OptionValue>(mut self, name: &str, default: T, help: &str) -> Self {
        self.options.push(Declaration::new(name, Some(default), help));
        self
    }

    /// Declares an option that the user must give.
    pub fn required_option<T: OptionValue>(mut self, name: &str, help: &str) -> Self {
        self.options.push(Declaration::new(name, None::<T>, help));
        self
    }

    /// Declares that the model may compute something else afterwards. The pass then runs only when it is named.
    pub fn changes_results(self) -> Self {
        Self { changes_results: true, ..self }
    }

    /// Has it called for the bodies of the model's functions too.
    pub fn visits_functions(self) -> Self {
        Self { visits_functions: true, ..self }
    }

    /// Declares that it approximates: results may move by this share of a tensor's largest element, such as 1e-2. The
    /// pass is checked to that tolerance, and runs only when it is named.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(format!("{tolerance:e}")), ..self }
    }

    /// Declares the opset that it is written for. The host converts the model to it first, or says why it cannot.
    pub fn opset(self, opset: i64) -> Self {
        Self { opset: Some(opset), ..self }
    }

    pub(crate) fn json(&self) -> String {
        format!(
            r#"{{"name":{},"description":{},"operators":{},"options":{},"changes-results":{},"tolerance":{},"visits-functions":{},"opset":{}}}"#,
            quote(self.name),
            quote(self.description),
            strings(self.operators),
            array(self.options.iter().map(Declaration::json)),
            self.changes_results,
            self.tolerance.as_deref().unwrap_or("null"),
            self.visits_functions,
            self.opset.map_or("null".into(), |opset| opset.to_string()),
        )
    }
}
