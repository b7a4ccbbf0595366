//! The operators: for each, a schema, a type rule and a kernel.
//!
//! This crate depends on the IR alone. An operator sees one node at a time, and knows nothing of plans, files or
//! plugins. One rule serves both symbolic inference and the exact shapes that a kernel's outputs get.

mod activation;
mod attention;
mod broadcast;
mod call;
pub mod capacity;
#[cfg(test)]
mod cases;
mod codes;
mod control;
mod conv;
mod convert;
mod cumulative;
mod determinant;
pub mod dispatch;
mod einsum;
mod elementwise;
mod error;
mod exponential;
mod formula;
mod fused_matmul;
mod gemm;
mod inlining;
mod instance;
mod kernel;
mod lanes;
mod matmul;
mod memory;
mod movement;
mod narrow;
mod normalize;
mod number;
mod optional;
mod panics;
#[cfg(test)]
mod properties;
mod quantized;
mod ragged;
mod random;
mod rank;
mod recurrent;
mod reduce;
mod regions;
mod registry;
mod residual;
mod resize;
mod schema;
mod selected_rows;
mod sequence;
mod shape;
mod signal;
mod softmax;
mod stop;
mod streams;
mod strided;
mod strings;
mod symbolic;
mod threads;
mod tuple;
mod value;
mod widen;

pub use broadcast::Broadcast;
pub use call::Call;
pub use control::ScanLayout;
pub use elementwise::Primitive;
pub use error::{Error, Foreign, Result};
pub use formula::Formula;
pub use gemm::Precision;
pub use inlining::Functions;
pub use instance::{Instance, dense_size, evaluate};
pub use kernel::{Body, InPlace, Inputs, Kernel, Output, View};
pub use memory::{ALIGNMENT, Scratch, Slab, SpareScratch, aligned, allocate, scratch, trim_heap};
pub use ragged::Ragged;
pub use registry::{DOMAIN, DOMAIN_VERSION, NEWEST_OPSET, Operator, Registry};
pub use schema::{AttributeKind, AttributeSchema, DTypes, Parameter, Revision, Schema, is_unrevised};
pub use selected_rows::SelectedRows;
pub use stop::{progress, stoppable};
pub use streams::{Channel, Reader};
pub use threads::{Serial, Threads};
pub use value::{Sequence, Value};

/// Every operator that we ship, family by family.
fn standard_operators() -> Vec<Operator> {
    let families: &[fn() -> Vec<Operator>] = &[
        activation::operators,
        attention::operators,
        codes::operators,
        control::operators,
        conv::operators,
        cumulative::operators,
        determinant::operators,
        einsum::operators,
        elementwise::operators,
        formula::operators,
        fused_matmul::operators,
        matmul::operators,
        movement::operators,
        normalize::operators,
        optional::operators,
        quantized::operators,
        ragged::operators,
        random::operators,
        rank::operators,
        recurrent::operators,
        reduce::operators,
        regions::operators,
        resize::operators,
        selected_rows::operators,
        sequence::operators,
        shape::operators,
        signal::operators,
        softmax::operators,
        streams::operators,
        strings::operators,
        tuple::operators,
    ];
    let mut operators = Vec::from_iter(families.iter().flat_map(|family| family()));
    operators.extend(ragged::targets(&operators));
    operators
}
