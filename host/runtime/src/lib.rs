//! Runs graphs on native kernels.
//!
//! A [`Session`] holds what never changes: the order of the nodes, their kernels and packed weights. For each set of
//! input shapes it makes a plan, which precomputes the shape arithmetic and assigns every value an offset in one reused
//! buffer. A plan ends where a shape depends on data, and the remaining steps are planned once the run gets there.
//!
//! This crate depends on the IR and the operators. It never rewrites a graph, and knows no file or plugin.

mod arena;
mod buffers;
mod builder;
mod cached_program;
mod constant_limits;
mod control;
mod error;
mod execute;
mod fused;
mod inline_formula;
mod observer;
mod plan;
mod pool;
mod program;
mod session;
mod shrink_policy;
mod slots;
mod stack;
mod workspace;

pub use error::Error;
pub use fused::Loops;
pub use observer::{EventKind, NodeEvent, Observer};
pub use pool::Pool;
pub use program::Port;
pub use session::{Options, RunOptions, Session};
