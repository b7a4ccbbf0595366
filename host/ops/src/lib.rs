//! The operators: for each, a schema, a type rule, a kernel, a cost and traits.
//!
//! This crate depends on the IR alone. An operator sees one node at a time, and knows nothing of plans, files or
//! plugins. One rule serves both symbolic inference and the exact shapes that a kernel's outputs get.
//!
//! - `framework` has the registry, and the interfaces that operators implement and that the runtime calls.
//! - `kernels` has the numeric building blocks that operators share.
//! - `operators` has the operators, one module for each family.

#[cfg(test)]
mod cases;
mod framework;
mod kernels;
mod operators;
#[cfg(test)]
mod properties;

pub use framework::broadcast::Broadcast;
pub use framework::call::Call;
pub use framework::deferral::Pieces;
pub use framework::error::{Error, Foreign, Result};
pub use framework::inlining::Functions;
pub use framework::instance::{Instance, dense_size};
pub use framework::kernel::{Body, InPlace, Inputs, Kernel, Output, View};
pub use framework::memory::{ALIGNMENT, Scratch, Slab, SpareScratch, aligned, allocate, scratch, trim_heap};
pub use framework::registry::cost::{self, Cost};
pub use framework::registry::{DOMAIN, DOMAIN_VERSION, InputRole, NEWEST_OPSET, Operator, Registry, Traits};
pub use framework::schema::{
    AttributeKind, AttributeSchema, DTypes, Parameter, Revision, Schema, is_unrevised, newest_version,
};
pub use framework::threads::{Serial, Threads};
pub use framework::value::{Sequence, Value};
pub use framework::{capacity, dispatch};
pub use kernels::gemm::Precision;
pub use kernels::simd::with_widest_vectors;
pub use operators::control::ScanLayout;
pub use operators::elementwise::Primitive;
pub use operators::formula::Formula;
pub use operators::ragged::Ragged;
pub use operators::selected_rows::SelectedRows;
pub use operators::streams::{Channel, Reader};
use tensorcell_base::cancel::progress;
