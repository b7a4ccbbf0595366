//! Function overloads. The IR names each as `Name:overload`, as ONNX's text format does.
//!
//! The field itself stays among the undecoded ones.

use prost::Message;
use tensorcell_ir::Op;

#[derive(Message)]
struct OfNode {
    #[prost(string, tag = 8)]
    overload: String,
}

#[derive(Message)]
struct OfFunction {
    #[prost(string, tag = 13)]
    overload: String,
}

/// The overload among the undecoded fields of a node or a function. Empty if there is none.
pub struct Overload(String);

impl Overload {
    pub fn of_node(unparsed: &[u8]) -> Self {
        Self(OfNode::decode(unparsed).unwrap_or_default().overload)
    }

    pub fn of_function(unparsed: &[u8]) -> Self {
        Self(OfFunction::decode(unparsed).unwrap_or_default().overload)
    }

    /// Appends the overload to an operator's name.
    pub fn qualify(&self, op: Op) -> Op {
        if self.0.is_empty() { op } else { Op::new(&op.domain, &format!("{}:{}", op.name, self.0)) }
    }

    /// An operator's name without the overload.
    pub fn strip<'a>(&self, op: &'a Op) -> &'a str {
        if self.0.is_empty() {
            return &op.name;
        }
        op.name.strip_suffix(&self.0).and_then(|name| name.strip_suffix(':')).unwrap_or(&op.name)
    }
}
