//! Functions of one name that differ by an overload. The IR knows each as `Name:overload`, as ONNX's own text does.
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
    pub fn of_node(rest: &[u8]) -> Self {
        Self(OfNode::decode(rest).unwrap_or_default().overload)
    }

    pub fn of_function(rest: &[u8]) -> Self {
        Self(OfFunction::decode(rest).unwrap_or_default().overload)
    }

    /// Adds it to the name of an operator.
    pub fn qualify(&self, mut op: Op) -> Op {
        if !self.0.is_empty() {
            op.name = format!("{}:{}", op.name, self.0).into();
        }
        op
    }

    /// The name of an operator without it.
    pub fn strip<'a>(&self, op: &'a Op) -> &'a str {
        let bare = op.name.strip_suffix(&self.0).and_then(|name| name.strip_suffix(':'));
        bare.filter(|_| !self.0.is_empty()).unwrap_or(&op.name)
    }
}
