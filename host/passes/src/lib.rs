//! The host's side of graph passes: what a plugin may ask and change, and which passes run in which order.
//!
//! A [`Schedule`] resolves names and options against the plugins' manifests, and runs each pass in the sandbox as a
//! transaction, partitioners included. [`Operators`] lets plugins extend a registry.
//!
//! The standard passes are a plugin like any other, embedded in this crate. It may depend on the IR, the
//! operators, the runtime and the sandbox, and knows no file format.

#![deny(unsafe_code)]

mod analysis;
mod check;
mod dynamic;
mod editor;
mod error;
mod fold;
mod formats;
mod function_bodies;
mod imports;
mod inference;
mod interface;
mod lowering;
mod observer;
mod operators;
mod opset;
mod partition;
mod report;
mod rules;
mod run;
mod schedule;
mod spec;
mod standard;
mod step;
mod wit;

pub use analysis::{Alignment, Analysis, Cell, Table, aligned_lines};
pub use dynamic::MAKE_DYNAMIC;
pub use error::Error;
pub use fold::{Unfolded, UnfoldedReason};
pub use formats::Formats;
pub use lowering::Lowering;
pub use observer::PassObserver;
pub use operators::{Operators, SessionRegistry};
pub use report::{Check, PassReport, Report};
pub use schedule::{Schedule, distinct_plugins};
pub use spec::PassSpec;
pub use standard::{extra_plugin, standard_plugin};
