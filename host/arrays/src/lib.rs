//! The WIT interface `arrays`: tensors that a plugin holds by handle, and NumPy's functions on them.
//!
//! This crate knows nothing of models or graphs. A host gives [`Arrays`] a place in its state, and passes its own data
//! in and out through a [`Context`].
//!
//! - `array` and `expression` hold the values. Element-wise results and gathers are deferred, and evaluated in tiles.
//! - `functions` has the functions. They use the registry's kernels wherever one has NumPy's meaning.
//! - `weights` has the tensors that the host keeps after a call. They take no memory until they are read.

#![deny(unsafe_code)]

mod array;
mod buffer;
mod context;
mod error;
mod expression;
mod functions;
mod imports;
mod operator;
mod promotion;
mod weights;

pub use array::{Array, Slice};
pub use buffer::{Values, prefetch};
pub use context::{Arrays, Context};
pub use error::{Error, Result};
pub use imports::{HasArrays, define, wit, write};
pub use weights::{Deferral, Store, fuel_for, load};
