//! Quantised models: conversions to and from levels, exact products of bytes, and weights of a few bits.

mod blocks;
mod dot;
mod gguf;
mod granularity;
mod lstm;
mod matmul;
pub(crate) mod product;
mod quantize_linear;
pub(crate) mod signature;
#[cfg(test)]
mod tests;

use crate::Operator;

pub(crate) fn operators() -> Vec<Operator> {
    [blocks::operators, gguf::operators, quantize_linear::operators, lstm::operators, matmul::operators]
        .iter()
        .flat_map(|part| part())
        .collect()
}
