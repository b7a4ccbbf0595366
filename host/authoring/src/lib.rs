//! Scaffolds, builds and tests plugins: what `tensorcell new`, `build` and `test` do.
//!
//! It embeds the WIT and every SDK, and runs each language's own tools. It may depend on any crate of the host but
//! the front ends. `tensorcell` does not depend on it, so a program that only runs plugins contains none of this.

#![forbid(unsafe_code)]

mod build;
mod component;
mod embedded;
mod error;
mod languages;
mod project;
mod scaffold;
mod testing;
mod tool;

pub use build::Built;
pub use error::{Error, Result};
pub use languages::Language;
pub use project::{Kind, Project};
#[doc(hidden)]
pub use testing::{Case, STEPS, graph_of};
pub use testing::{Outcome, Status, Tested};
