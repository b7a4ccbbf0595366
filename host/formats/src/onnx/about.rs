//! A model's descriptive metadata. The IR preserves these fields without parsing them.

use bytes::Bytes;
use prost::Message;
use tensorcell_ir::{Module, Subject};

use super::description;
use super::proto::Preserved;

/// Who made a model, and for what. A field that the file lacks is empty.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct About {
    /// The tool that wrote it.
    pub producer: String,
    /// Its author's namespace.
    pub domain: String,
    /// Its own version.
    pub version: i64,
    /// The model's documentation.
    pub description: String,
    /// The main graph's documentation.
    pub graph_description: String,
}

#[derive(Message)]
struct ModelFields {
    #[prost(bytes = "bytes", tag = 2)]
    producer: Bytes,
    #[prost(bytes = "bytes", tag = 4)]
    domain: Bytes,
    #[prost(int64, tag = 5)]
    version: i64,
}

impl About {
    /// Reads the fields of a module that came from ONNX.
    pub fn of(module: &Module) -> Self {
        let model = ModelFields::decode(Preserved::of(&module.header.extra).unparsed).unwrap_or_default();
        let text = |bytes: Bytes| String::from_utf8_lossy(&bytes).into_owned();
        Self {
            producer: text(model.producer),
            domain: text(model.domain),
            version: model.version,
            description: description(module, Subject::Model),
            graph_description: description(module, Subject::Graph(Module::MAIN)),
        }
    }
}
