//! Fuzz targets. Each takes arbitrary bytes, and panics if Tensorcell violates an invariant on them.
//!
//! `make fuzz` drives the targets with libFuzzer. The tests replay what that has found, and make a short seeded run.

#![forbid(unsafe_code)]

mod arrays;
mod edits;
mod graphs;
mod kernels;
mod models;
mod mutate;
mod patterns;
#[cfg(test)]
mod tests;

pub use mutate::mutate;
use tensorcell_ir::{Module, ValueId, Weight};

/// A check of any bytes. It returns whether the product accepted them.
pub type Target = fn(&[u8]) -> bool;

/// Every target, by the name of its folders.
pub const TARGETS: &[(&str, Target)] = &[
    ("arrays", arrays::arrays),
    ("edits", edits::edits),
    ("graphs", graphs::graphs),
    ("kernels", kernels::kernels),
    ("mxnet", models::mxnet),
    ("onnx", models::onnx),
    ("patterns", patterns::patterns),
    ("text", models::text),
];

/// Splits an input that has two parts, at its first zero byte.
fn split_at_nul(data: &[u8]) -> (&[u8], &[u8]) {
    data.iter().position(|&byte| byte == 0).map_or((data, &[]), |end| (&data[..end], &data[end + 1..]))
}

/// Parses a module in the text form, unless it has a large tensor. One number can fill a huge tensor, which would only
/// slow the fuzzer down.
fn small_module(text: &[u8]) -> Option<Module> {
    let module = tensorcell_ir::text::parse(str::from_utf8(text).ok()?).ok()?;
    let is_large = |id| matches!(&module[ValueId(id)].weight, Some(Weight::Dense(tensor)) if tensor.len() >= 1 << 16);
    (!(0..module.value_bound() as u32).any(is_large)).then_some(module)
}
