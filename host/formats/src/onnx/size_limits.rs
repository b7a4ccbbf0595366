//! Refuses, before decoding it, a model that would take far more memory than its file size suggests.
//!
//! An empty node takes two bytes in a file and hundreds in memory, so a small malicious file could exhaust memory. Real
//! nodes have names and operators, which gives them a minimum size.

use prost::encoding::{self, DecodeContext, WireType};

use super::read::too_deep;
use crate::Problem;

/// The limit on the total number of objects: nodes, attributes, graphs, functions and tensors.
const MAX_OBJECTS: usize = 1 << 24;
/// The file must have this many bytes for each object.
const MIN_OBJECT_BYTES: usize = 6;
/// The file must have this many bytes for each name, axis or other list entry.
const MIN_ENTRY_BYTES: usize = 3;
/// Added to the file's size, so that small files always pass.
const SLACK_BYTES: usize = 2 << 20;
/// Three messages (graph, node, attribute) for each level of subgraph, plus prost's recursion limit for types.
const MAX_NESTING: usize = 3 * (tensorcell_ir::MAX_DEPTH + 1) + 110;

#[derive(Clone, Copy, PartialEq)]
enum Message {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    /// Its elements are data, whose size is checked against the file.
    Tensor,
    ValueInfo,
    Type,
    /// Of a sequence or an optional value.
    Wrapper,
    Map,
    TensorType,
    Shape,
}

impl Message {
    /// The type of field `tag`, if it is a message that contains lists. The tags are those in [`super::proto`].
    fn field(self, tag: u32) -> Option<Self> {
        use Message::*;
        Some(match (self, tag) {
            (Model, 25) => Function,
            (Model, 7) | (Attribute, 6 | 11) => Graph,
            (Graph, 1) | (Function, 7) => Node,
            (Node, 5) | (Function, 11) => Attribute,
            (Graph, 5 | 15) | (Attribute, 5 | 10 | 22 | 23) => Tensor,
            (Graph, 11..=13) | (Function, 12) => ValueInfo,
            (ValueInfo | Map, 2) | (Attribute, 14 | 15) | (Wrapper, 1) => Type,
            (Type, 4 | 9) => Wrapper,
            (Type, 5) => Map,
            (Type, 1 | 8) => TensorType,
            (TensorType, 2) => Shape,
            _ => return None,
        })
    }
}

#[derive(Default)]
struct Count {
    objects: usize,
    entries: usize,
}

pub fn check(model: &[u8]) -> Result<(), Problem> {
    Count::default().add(Message::Model, model, 0, model.len())
}

impl Count {
    /// Counts a message's contents. It stops at malformed data, which the decoder reports later.
    fn add(&mut self, message: Message, mut unread: &[u8], depth: usize, file_size: usize) -> Result<(), Problem> {
        use Message::*;
        if depth > MAX_NESTING {
            let is_type = !matches!(message, Graph | Node | Attribute);
            return Err(if is_type { Problem::too_nested() } else { too_deep() });
        }
        while !unread.is_empty()
            && let Ok((tag, wire_type)) = encoding::decode_key(&mut unread)
        {
            if wire_type != WireType::LengthDelimited {
                match encoding::skip_field(wire_type, tag, &mut unread, DecodeContext::default()) {
                    Ok(()) => continue,
                    Err(_) => break,
                }
            }
            let len = encoding::decode_varint(&mut unread).ok().and_then(|len| usize::try_from(len).ok());
            let Some(contents) = len.and_then(|len| unread.split_off(..len)) else { break };
            let field = message.field(tag);
            match field {
                Some(Function | Graph | Node | Attribute | Tensor) => self.objects += 1,
                // These wrap one another with few bytes of their own, so they do not count separately.
                Some(Type | Wrapper | Map | TensorType | Shape) if message != Attribute => {}
                _ => self.entries += 1,
            }
            if self.objects > MAX_OBJECTS {
                let objects = "nodes, attributes, graphs, functions and tensors";
                return Err(Problem::invalid(format!("it has more than the limit of {MAX_OBJECTS} {objects}")));
            }
            if MIN_OBJECT_BYTES * self.objects + MIN_ENTRY_BYTES * self.entries > SLACK_BYTES + file_size {
                return Err(Problem::invalid(format!(
                    "it has more nodes, attributes and list entries than a model of {file_size} bytes can; most are empty"
                )));
            }
            if let Some(field) = field.filter(|&field| field != Tensor) {
                self.add(field, contents, depth + 1, file_size)?;
            }
            tensorcell_ir::memory::evict_passed(contents);
        }
        Ok(())
    }
}
