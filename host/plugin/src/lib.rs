//! What a Tensorcell plugin is: a component in a [sandbox](tensorcell_sandbox), and a [`Manifest`] of the passes,
//! partitioners, operators and samplers that it offers.
//!
//! This crate depends only on the sandbox. The crates above it implement the interfaces that plugins import.

#![forbid(unsafe_code)]

mod manifest;
mod plugin;
#[doc(hidden)]
pub mod python;

pub use manifest::{
    Expansion, Manifest, OperatorInfo, PartitionerInfo, PassInfo, PipelineInfo, SamplerInfo, SamplerKind,
    is_standard_domain,
};
pub use plugin::Plugin;
