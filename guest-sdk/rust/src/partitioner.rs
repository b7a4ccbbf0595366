//! Declaring a partitioner.

use crate::host::Declaration;
use crate::json::{array, quote};
use crate::{Graph, Node, OptionValue, Result, Value};

/// Nodes that the host offers to turn into one call of a function.
#[non_exhaustive]
pub struct Group {
    /// Its nodes, each after those that it reads.
    pub nodes: Vec<Node>,
    /// What it reads from outside, constants included.
    pub inputs: Vec<Value>,
    /// What it gives to the rest of the model.
    pub outputs: Vec<Value>,
}

type Accept = dyn Fn(&Group) -> Result<bool>;

/// Says which nodes a backend supports. The host groups them, and turns each group into a call of a function.
pub struct Partitioner {
    pub(crate) name: &'static str,
    description: &'static str,
    domain: &'static str,
    options: Vec<Declaration>,
    pub(crate) supported: Box<dyn Fn(Graph) -> Result<Vec<Node>>>,
    pub(crate) accept: Box<Accept>,
}

impl Partitioner {
    /// A partitioner that calls `supported` for the main graph and each nested one, and accepts every group.
    pub fn new(name: &'static str, supported: impl Fn(Graph) -> Result<Vec<Node>> + 'static) -> Self {
        let supported = Box::new(supported);
        let accept = Box::new(|_: &Group| Ok(true));
        Self { name, description: "", domain: "", options: Vec::new(), supported, accept }
    }

    /// Describes it in one line.
    pub fn about(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    /// The domain of the functions that the host makes; by default `partition.NAME`.
    pub fn domain(self, domain: &'static str) -> Self {
        Self { domain, ..self }
    }

    /// Declares an option of the default's type. Read it with [`option`](crate::option).
    pub fn option<T: OptionValue>(mut self, name: &str, default: T, help: &str) -> Self {
        self.options.push(Declaration::new(name, Some(default), help));
        self
    }

    /// Passes each group to a function that can refuse it. A refused group stays as it is.
    pub fn accept(self, accept: impl Fn(&Group) -> Result<bool> + 'static) -> Self {
        Self { accept: Box::new(accept), ..self }
    }

    pub(crate) fn json(&self) -> String {
        let [name, description, domain] = [self.name, self.description, self.domain].map(quote);
        let options = array(self.options.iter().map(Declaration::json));
        format!(r#"{{"name":{name},"description":{description},"domain":{domain},"options":{options}}}"#)
    }
}
