//! Runs untrusted WebAssembly components under limits on fuel, memory and time.
//!
//! This crate does not know what plugins work on, and depends only on `tensorcell-clock`. It loads a component into a
//! [`Sandbox`] and implements the imports that every plugin shares: the log, options, files and WASI. Each kind of
//! plugin adds its own imports with [`bindgen!`] and [`Host`]. It then runs a guest with [`Sandbox::call`], or keeps
//! one alive as a [`PersistentInstance`]. A [`native`] guest is called the same way.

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
mod interpreter;
mod line_tables;
mod link;
mod load;
mod log;
mod memory;
pub mod native;
mod options;
mod persistent;
mod refusals;
mod scan;
mod services;
mod ticker;
mod wasi;

#[doc(hidden)]
pub use bindgen::runtime as bindgen_runtime;
pub use borrowed::{BorrowedBuffers, BufferRange};
pub use budget::{Account, Budget, Limits, Meter, Peak, RelativeMeter, Workload};
pub use cache::{Cache, CacheEntry, CacheLock};
pub use call::{Call, Guest, Outcome, Running, Usage};
pub use compile::Compiler;
pub use engine::with_enough_stack;
pub use error::{Error, ErrorKind};
pub use files::{GrantedFile, Grants};
pub use host::{Host, HostResult, Imports, Metered};
pub use interpreter::{Reuse, SourceFile, Sources};
pub use load::{Contract, LoadOptions, Sandbox};
pub use log::{escape, one_line};
pub use options::{OptionError, OptionInfo, OptionType, OptionValue, Options};
pub use persistent::PersistentInstance;
pub use scan::MAX_FILE_BYTES;
pub use tensorcell_base::{Cancel, cpu::count_workers};

/// The version that plugins are told, so that they can decline a host that is too old.
pub const HOST_VERSION: &str = env!("CARGO_PKG_VERSION");
