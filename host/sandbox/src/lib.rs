//! Runs WebAssembly components that nobody vouches for, under limits on fuel, memory and time.
//!
//! This crate knows no graphs and depends only on `tensorcell-base`. It loads a [`Plugin`], reads its
//! [`Manifest`] and answers the imports that every plugin shares: the log, options, files and WASI. Each kind of
//! plugin adds its own imports by implementing [`Host`], and runs a guest with [`Plugin::call`], or keeps one as a
//! [`Resident`].

#![deny(unsafe_code)]

// Generated bindings name this crate the same way here as in the crates above.
extern crate self as tensorcell_sandbox;

mod backtrace;
mod bindgen;
mod borrowed;
mod budget;
mod cache;
mod call;
mod compile;
mod engine;
mod error;
mod files;
mod host;
mod line_tables;
mod link;
mod log;
mod manifest;
mod memory;
mod options;
mod plugin;
mod resident;
mod scan;
mod services;
mod ticker;
mod wasi;

#[doc(hidden)]
pub use bindgen::runtime as bindgen_runtime;
pub use borrowed::{BorrowedBuffers, BufferRange};
pub use budget::{Account, Budget, Limits, Meter, Peak, RelativeMeter, Workload};
pub use call::{Call, Guest, Outcome, Running, Usage};
pub use compile::Compiler;
pub use engine::with_enough_stack;
pub use error::{Error, ErrorKind};
pub use files::Grants;
pub use host::{Host, HostResult, Imports, Metered};
pub use log::escape;
pub use manifest::{
    Expansion, Manifest, OperatorInfo, PartitionerInfo, PassInfo, PipelineInfo, SamplerInfo, SamplerKind,
};
pub use options::{OptionError, OptionInfo, OptionType, OptionValue, Options};
pub use plugin::{LoadOptions, Plugin};
pub use resident::Resident;
pub use tensorcell_base::{Cancel, cpu::count_workers};

/// The version that plugins are told, so that they can decline a host that is too old.
pub const HOST_VERSION: &str = env!("CARGO_PKG_VERSION");
