//! Large graphs, and the host side of the samplers that draw batches from them.
//!
//! A [`Graph`] stays in host memory, shared by all threads. A [`Sampler`] shows a sandboxed plugin lists of
//! neighbours from which excluded and future edges are already gone, checks the positions that it answers
//! with, and builds the batch natively.
//!
//! This crate depends on the IR, for tensors, and on the plugin and sandbox crates. It knows no file format and no
//! sampling policy.

mod batch;
mod call;
mod epoch;
mod error;
mod exclusion;
mod features;
mod memory;
mod pool;
mod prefetch;
mod request;
mod residency;
mod sampler;
mod seeds;
mod settings;
mod standard;
mod store;

pub use batch::{Batch, BatchEdges, BatchNodes, Sample, Table};
#[doc(hidden)]
pub use call::{CallError, Context, FrontierKind, Hop};
pub use epoch::{Epoch, EpochOptions};
pub use error::{Error, Result};
pub use exclusion::Exclusion;
pub use features::{FeatureSource, Strided};
pub use prefetch::PrefetchQueue;
pub use request::Request;
pub use sampler::Sampler;
pub use seeds::Seeds;
pub use settings::{Fanout, Feature, Settings};
pub use standard::standard_plugin;
#[doc(hidden)]
pub use store::{CHECKSUM_BLOCK, Index, Pager, StoredEdges};
pub use store::{Columns, Direction, EdgeType, Edges, Graph, IndexSpec, MAX_NODES, NodeType, node_count_for};
pub use tensorcell_base::cpu::default_threads;
pub use tensorcell_plugin::{Expansion, SamplerInfo, SamplerKind};

/// "No node" and "no position", on both sides of the sandbox.
const NONE: u32 = u32::MAX;
