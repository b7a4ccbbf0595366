//! What every operator is built on: the registry, schemas, the kernel interface, values, memory and threads.

pub(crate) mod broadcast;
pub(crate) mod call;
pub mod capacity;
pub(crate) mod deferral;
pub mod dispatch;
pub(crate) mod error;
pub(crate) mod inlining;
pub(crate) mod instance;
pub(crate) mod kernel;
pub(crate) mod memory;
pub(crate) mod panics;
pub(crate) mod registry;
pub(crate) mod schema;
pub(crate) mod symbolic;
pub(crate) mod threads;
pub(crate) mod value;
