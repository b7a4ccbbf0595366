//! The versions of operators, for a pass that converts between them. Others declare [`Pass::opset`](crate::Pass::opset).

use crate::{Attribute, Graph, Node, Result, wit};

/// The newest version of a domain whose operators the host knows in full. The default domain is `""`.
pub fn newest_opset(domain: &str) -> Option<i64> {
    wit::opsets::newest_version(domain)
}

/// The versions that added or revised an operator, in ascending order. There are none if the host has no schema for it.
pub fn operator_versions(operator: &str) -> Vec<i64> {
    wit::opsets::operator_versions(operator)
}

/// The value of an attribute that a node leaves out, at this version of the operator's domain.
pub fn attribute_default<T: Attribute>(operator: &str, version: i64, name: &str) -> Option<T> {
    T::from_wit(wit::opsets::attribute_default(operator, version, name)?)
}

/// The bodies of the model's functions. Only a pass that visits functions may read them.
pub fn function_bodies() -> Vec<Graph> {
    wit::opsets::function_bodies().into_iter().map(Graph).collect()
}

/// Changes the version at which the model and its functions import a domain, and no node. There must be no
/// [violations](opset_violations) when the pass ends.
///
/// Values keep their types until the next edit of an existing node, so add all new nodes first.
pub fn set_opset(domain: &str, version: i64) -> Result {
    Ok(wit::opsets::set_version(domain, version)?)
}

/// The nodes that are not valid at the versions from [`set_opset`], each with the reason.
pub fn opset_violations() -> Vec<(Node, String)> {
    wit::opsets::violations().into_iter().map(|(node, reason)| (Node(node), reason)).collect()
}

impl Graph {
    /// Calls `build` with this graph as the [current](Self::current) one.
    pub fn within<R>(self, build: impl FnOnce() -> R) -> R {
        let outer = Self::current();
        Self::enter(self.0);
        let result = build();
        Self::enter(outer.0);
        result
    }
}
