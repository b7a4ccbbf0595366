//! Runs graphs on native kernels.
//!
//! A [`Session`] holds what never changes: the order of the nodes, their kernels and packed weights. For
//! each set of input shapes it makes a plan, which settles shape arithmetic and gives every value a place
//! in one reused buffer. Where a shape depends on data, the plan ends, and the steps after it get their own
//! once the run has got that far.
//!
//! This crate depends on the IR and the operators. It never rewrites a graph, and knows no file or plugin.

mod allowance;
mod arena;
mod buffers;
mod builder;
mod control;
mod error;
mod execute;
mod fused;
mod observer;
mod plan;
mod pool;
mod program;
mod retention;
mod routine;
mod session;
mod slots;
mod splice;
mod stack;
mod workspace;

pub use error::Error;
pub use fused::Loops;
pub use observer::{EventKind, NodeEvent, Observer};
pub use pool::Pool;
pub use program::Port;
pub use session::{Options, RunOptions, Session};
