//! Refuses a model whose parts would take far more memory than its file does, before any of them is decoded.
//!
//! An empty node takes two bytes in a file and hundreds in memory. Real parts have names and operators, and so a size.

use prost::encoding::{self, DecodeContext, WireType};

use super::read::too_deep;
use crate::Problem;

/// The most nodes, attributes, graphs, functions and tensors, all together.
const MOST_PARTS: usize = 1 << 24;
/// The bytes of the file that each of those must account for, and those of a name, an axis or another list entry.
const PART: usize = 6;
const ENTRY: usize = 3;
/// A file counts as this much larger than it is, so that a small one may be as terse as it likes.
const ALLOWANCE: usize = 2 << 20;
/// As deep as prost reads types, below the three messages that each subgraph is within.
const DEEPEST: usize = 3 * (tensorcell_ir::MAX_DEPTH + 1) + 110;

#[derive(Clone, Copy, PartialEq)]
enum Message {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    /// Its elements are data, whose size is checked against the file.
    Tensor,
    Info,
    Type,
    /// Of a sequence or an optional value.
    Wrapper,
    Map,
    TensorType,
    Shape,
}

impl Message {
    /// What the field of this number holds, if that is a message with lists in it. The numbers are those of `proto`.
    fn field(self, tag: u32) -> Option<Self> {
        use Message::*;
        Some(match (self, tag) {
            (Model, 25) => Function,
            (Model, 7) | (Attribute, 6 | 11) => Graph,
            (Graph, 1) | (Function, 7) => Node,
            (Node, 5) | (Function, 11) => Attribute,
            (Graph, 5 | 15) | (Attribute, 5 | 10 | 22 | 23) => Tensor,
            (Graph, 11..=13) | (Function, 12) => Info,
            (Info | Map, 2) | (Attribute, 14 | 15) | (Wrapper, 1) => Type,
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
    parts: usize,
    entries: usize,
}

pub fn check(model: &[u8]) -> Result<(), Problem> {
    Count::default().add(Message::Model, model, 0, model.len())
}

impl Count {
    /// Stops at damage, which decoding then reports.
    fn add(&mut self, message: Message, mut unread: &[u8], depth: usize, file: usize) -> Result<(), Problem> {
        use Message::*;
        if depth > DEEPEST {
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
                Some(Function | Graph | Node | Attribute | Tensor) => self.parts += 1,
                // These stand one within the other, and share their bytes.
                Some(Type | Wrapper | Map | TensorType | Shape) if message != Attribute => {}
                _ => self.entries += 1,
            }
            if self.parts > MOST_PARTS {
                let parts = "nodes, attributes, graphs, functions and tensors";
                return Err(Problem::invalid(format!("it has more than the limit of {MOST_PARTS} {parts}")));
            }
            if PART * self.parts + ENTRY * self.entries > ALLOWANCE + file {
                return Err(Problem::invalid(format!(
                    "it has more nodes, attributes and list entries than a model of {file} bytes can; most are empty"
                )));
            }
            if let Some(field) = field.filter(|&field| field != Tensor) {
                self.add(field, contents, depth + 1, file)?;
            }
        }
        Ok(())
    }
}
