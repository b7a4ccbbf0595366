//! Write Tensorcell plugins in Rust.
//!
//! This crate is a thin layer over the WIT package and depends on nothing of the host. The host checks every call:
//! one that it refuses stops the plugin with a clear message, so few methods here return errors.
//!
//! ```no_run
//! use tensorcell_sdk::{Graph, Pass, Plugin, Result};
//!
//! tensorcell_sdk::export!(Plugin::new("tidy", "1.0.0").pass(Pass::new("drop-double-neg", drop_double_neg)));
//!
//! fn drop_double_neg(graph: Graph) -> Result {
//!     for found in graph.matches("Neg(Neg(x))") {
//!         found.replace_with(found["x"]);
//!     }
//!     Ok(())
//! }
//! # fn main() {}
//! ```
//!
//! For graph samplers, see [`sampling`]; for the other kinds of plugin, [`Operator`] and [`Partitioner`]. All can
//! compute in the host with [`arrays`].

#![deny(unsafe_code)]

mod arithmetic;
pub mod arrays;
mod attribute;
#[doc(hidden)]
pub mod bindings;
mod graph;
mod host;
mod json;
mod measure;
mod node;
mod operands;
mod operator;
mod opsets;
mod partitioner;
mod pass;
mod pattern;
mod plugin;
mod registry;
mod report;
pub mod sampling;
mod signature;
mod structure;
mod subgraphs;
mod tensor;
mod types;
mod value;
mod variables;

pub use arrays::Array;
pub use attribute::Attribute;
use bindings::base::tensorcell::plugin as wit;
pub use graph::{Graph, import_opset, opset};
pub use host::{OptionValue, log, option, read_file, write_file};
pub use measure::{model_runs, value_ranges};
pub use node::{NewNode, Node, Wiring, op};
pub use operands::{Element, Elements, Kernel, Operands, Rule};
pub use operator::Operator;
pub use opsets::{attribute_default, function_bodies, newest_opset, operator_versions, opset_violations, set_opset};
pub use partitioner::{Group, Partitioner};
pub use pass::Pass;
pub use pattern::{Match, Pattern};
pub use plugin::Plugin;
pub use registry::{Cost, Traits, operator_traits};
pub use report::{Cell, NewRow, discard_edits, report_row, report_total};
pub use sampling::Sampler;
pub use signature::{description, metadata, set_description, set_metadata};
pub use structure::{duplicate_constants, extract, find_value, freeze_inputs, prune_functions};
pub use subgraphs::{NestedNode, NewFunction, Parameter, ParameterType, function, load_arrays, load_model};
pub use tensor::{Dim, ElementType, Tensor};
pub use types::{Kind, Type};
pub use value::Value;
pub use variables::remove_opset;

/// What a pass or a sampler returns. Its error reaches the user, and nothing that it did takes effect.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;
