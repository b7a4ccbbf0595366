//! Scaffolds, builds and tests plugins: what `tensorcell new`, `build` and `test` do.
//!
//! It carries the WIT and every SDK, and runs each language's own tools. It uses the host through the `tensorcell`
//! crate alone, which does not depend on it, so a program that only runs plugins carries none of this.

#![forbid(unsafe_code)]

mod build;
mod carried;
mod component;
mod error;
mod languages;
mod project;
mod scaffold;
mod tool;

pub use build::Built;
pub use error::{Error, Result};
pub use languages::Language;
pub use project::{Kind, Project};
