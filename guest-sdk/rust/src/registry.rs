//! What the host knows about operators, so that a pass needs no lists of operator names.

use crate::{Node, wit};

/// The promises that an operator makes, such as `pure`, `element-wise` and `commutative`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Traits(Vec<String>);

impl Traits {
    /// Whether the operator has the trait of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|own| own == name)
    }

    /// The names of all its traits. Later hosts may know more.
    pub fn names(&self) -> &[String] {
        &self.0
    }
}

/// The work of a node: exact for matmuls and convolutions, and otherwise right to within a small factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    /// The elements that it reads and writes.
    pub elements: u64,
    /// The arithmetic operations beyond a constant amount for each element, such as the multiply-adds of a matmul.
    pub operations: u64,
}

/// The traits of an operator such as `Relu` or `com.acme.Gelu` at the model's opset. An unknown operator has none.
pub fn operator_traits(operator: &str) -> Traits {
    let (domain, name) = operator.rsplit_once('.').unwrap_or(("", operator));
    Traits(wit::registry::operator_traits(domain, name))
}

impl Node {
    /// The [traits](operator_traits) of its operator.
    pub fn traits(self) -> Traits {
        operator_traits(&self.operator())
    }

    /// Its estimated work, if the host knows its operator and the shapes of its inputs.
    pub fn cost(self) -> Option<Cost> {
        wit::registry::node_cost(self.0).map(|(elements, operations)| Cost { elements, operations })
    }
}
