//! Ragged tensors and their operators.

mod value;

pub use value::Ragged;
pub(crate) use value::integers;
