//! Files in and out: ONNX and MXNet models, the text form, NumPy's arrays, and the large graphs that samplers draw
//! from.
//!
//! This crate depends on the IR and the base crate alone, and knows no operator. Large files are mapped and their
//! weights never copied. Every declared size is checked against the file first, and every file is replaced atomically.

#![deny(unsafe_code)]

mod error;
mod file;
#[cfg(feature = "graphs")]
pub mod graphs;
mod model;
#[cfg(feature = "mxnet")]
mod mxnet;
#[cfg(feature = "numpy")]
pub mod numpy;
pub mod onnx;
#[cfg(feature = "safetensors")]
pub mod safetensors;

pub use error::{Error, Problem};
pub use file::replace_file;
pub use model::{Format, Origin, SaveOptions, load, load_mxnet, save};

/// The domain that MXNet's operators are read into.
pub const MXNET_DOMAIN: &str = "mxnet";

/// The size in bytes of a tensor with this shape and `bits` per element. Fails on overflow.
fn byte_size(bits: usize, shape: &[usize]) -> Result<usize, Problem> {
    let bits = tensorcell_ir::element_count(shape).and_then(|count| count.checked_mul(bits));
    Ok(bits.ok_or_else(|| tensorcell_ir::Error::TooLarge(shape.into()))?.div_ceil(8))
}
