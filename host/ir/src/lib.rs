//! Types, tensors and graphs: what every other Tensorcell crate talks about.
//!
//! This crate depends on no other of ours. It knows no file format and no operator: formats keep
//! what only they understand in `extra` fields, and type rules come in through [`TypeRules`].

#![forbid(unsafe_code)]

mod arena;
mod attribute;
mod backing;
mod build;
mod compact;
mod conformance;
mod copy;
mod declarations;
mod deferred;
mod detached;
mod dim;
mod dtype;
mod edit;
mod entities;
mod error;
mod fact;
mod functions;
mod infer;
mod inline;
mod interface;
pub mod memory;
mod module;
mod names;
mod op;
mod order;
mod outline;
mod output_types;
pub mod packing;
pub mod pattern;
mod plugin_records;
mod renaming;
mod split_mix;
mod tensor;
pub mod text;
mod transaction;
mod types;
mod unconfirmed;
mod verify;

pub use arena::{GraphId, NodeId, ValueId};
pub use attribute::{Attribute, AttributeValue, Attributes};
pub use backing::{Backing, Mapped, Overwritten};
pub use build::NodeSpec;
pub use bytes::Bytes;
pub use compact::{Extra, ShortList};
pub use conformance::EditRules;
pub use copy::GraphCopy;
pub use declarations::Assumptions;
pub use deferred::{Chunks, Effort, Prefix, Reader, Source};
pub use dim::Dim;
pub use dtype::{DType, Element};
pub use entities::{Def, Function, Graph, Node, Opsets, Subject, Use, Value, Variable, Weight};
pub use error::Error;
pub use fact::{Contents, Fact};
pub use infer::{Argument, Facts, NoRules, Site, TypeRules};
pub use module::{Header, MAX_DEPTH, Module};
pub use names::{NameTable, Names, Naming};
pub use op::{Op, OpName};
pub use outline::Region;
pub use output_types::Port;
pub use plugin_records::PluginRecord;
pub use split_mix::split_mix;
pub use tensor::{Shape, SparseTensor, Tensor, element_count};
pub use transaction::Changes;
pub use types::{Dims, TensorType, Type};

/// An immutable string that is cheap to clone.
pub type Name = smol_str::SmolStr;
