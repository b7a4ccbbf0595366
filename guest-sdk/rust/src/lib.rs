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

#![deny(unsafe_code)]

mod arithmetic;
mod attribute;
mod graph;
mod host;
mod node;
mod pattern;
mod plugin;
mod tensor;
mod value;

/// The generated bindings, which [`export!`] has to name.
#[doc(hidden)]
#[allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks, reason = "generated code")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "pass-plugin",
        pub_export_macro: true,
        export_macro_name: "export_bindings",
        default_bindings_module: "tensorcell_sdk::bindings",
        additional_derives: [PartialEq],
    });
}

pub use attribute::Attribute;
use bindings::tensorcell::plugin as wit;
pub use graph::{Graph, import_opset, opset};
pub use host::{OptionValue, log, option, read_file, write_file};
pub use node::{NewNode, Node, Wiring, op};
pub use pattern::{Match, Pattern};
pub use plugin::{Pass, Plugin};
pub use tensor::{Dim, ElementType, Tensor};
pub use value::Value;

/// What a pass returns. Its error reaches the user, and its edits are undone.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;
