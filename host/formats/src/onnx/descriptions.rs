//! The `doc_string` of a model, a graph, a node or a value. The IR preserves it among the fields that it does not parse.

use bytes::Bytes;
use prost::encoding::{self, DecodeContext};
use tensorcell_ir::{GraphId, Module, Subject, ValueId};

use super::proto::{Preserved, ValueInfo, encoded};
use super::wire::decode;

/// The field's number in the message of each subject.
fn tag(subject: Subject) -> u32 {
    match subject {
        Subject::Model | Subject::Node(_) => 6,
        Subject::Graph(_) => 10,
        Subject::Value(_) => 3,
    }
}

/// The description, which is empty if there is none.
pub fn description(module: &Module, subject: Subject) -> String {
    let fields = match subject {
        Subject::Model => Preserved::of(&module.header.extra).unparsed,
        Subject::Graph(graph) => Preserved::of(&module[graph].extra).unparsed,
        Subject::Node(node) => module[node].extra.clone().into(),
        Subject::Value(value) if module[value].extra.is_empty() => original_fields(module, module[value].graph, value),
        Subject::Value(value) => module[value].extra.clone().into(),
    };
    String::from_utf8_lossy(&split(&fields, tag(subject)).0).into_owned()
}

/// Sets the description.
pub fn set_description(module: &mut Module, subject: Subject, text: &str) {
    let with_text = |fields: &Bytes| {
        let mut fields = split(fields, tag(subject)).1;
        encoding::string::encode(tag(subject), &text.to_owned(), &mut fields);
        Bytes::from(fields)
    };
    let within = |extra: &Bytes| {
        let preserved = Preserved::of(extra);
        encoded(&Preserved { unparsed: with_text(&preserved.unparsed), ..preserved })
    };
    match subject {
        Subject::Model => module.header.extra = within(&module.header.extra),
        Subject::Graph(graph) => {
            let name = Some(module[graph].name.clone()).filter(|name| !name.is_empty()).unwrap_or("graph".into());
            module.label_graph(graph, name, within(&module[graph].extra));
        }
        Subject::Node(node) => module.set_node_extra(node, with_text(&module[node].extra)),
        Subject::Value(value) => {
            module.label_value(value, module[value].name.clone(), with_text(&module[value].extra).into())
        }
    }
}

/// The unparsed fields of the entry that the file had under the value's name.
fn original_fields(module: &Module, graph: GraphId, value: ValueId) -> Bytes {
    let preserved = Preserved::of(&module[graph].extra);
    let entries = preserved.inputs.iter().chain(&preserved.outputs).chain(&preserved.value_infos);
    let mut decoded = entries.filter_map(|entry| decode::<ValueInfo>(entry).ok());
    decoded.find(|(info, _)| module[value].name == info.name).map(|(_, unparsed)| unparsed.into()).unwrap_or_default()
}

/// The last text under `tag`, and the other fields.
fn split(fields: &Bytes, tag: u32) -> (Bytes, Vec<u8>) {
    let mut text = Bytes::new();
    let mut others = Vec::new();
    let mut unread = fields.clone();
    loop {
        let start = fields.len() - unread.len();
        let Ok((found, wire_type)) = encoding::decode_key(&mut unread) else { return (text, others) };
        if found != tag || encoding::bytes::merge(wire_type, &mut text, &mut unread, DecodeContext::default()).is_err()
        {
            if encoding::skip_field(wire_type, found, &mut unread, DecodeContext::default()).is_err() {
                return (text, others);
            }
            others.extend_from_slice(&fields[start..fields.len() - unread.len()]);
        }
    }
}
