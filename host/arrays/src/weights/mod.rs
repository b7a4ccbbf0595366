//! Tensors that the host keeps after a plugin's call, such as new weights, without keeping them in memory.
//!
//! Such a tensor is [deferred](tensorcell_ir::Tensor::deferred). If computing it is cheap and cannot go wrong, it is a
//! `computation` that runs whenever it is read. Otherwise it is computed at once, and written to a `spill` file.
//!
//! - `deferral` makes a computation from an operator, and `freeze` makes one from an array.
//! - `store` decides where a computed tensor goes, and charges for it.

mod computation;
mod deferral;
mod freeze;
mod spill;
mod store;

pub use deferral::{Deferral, fuel_for};
pub(crate) use freeze::Frozen;
pub(crate) use store::SOURCE_BYTES;
pub use store::{Store, load};
