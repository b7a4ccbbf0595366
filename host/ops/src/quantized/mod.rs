//! Quantised models: conversions to and from levels, exact products of bytes, and weights of a few bits.

mod blocks;
mod dot;
mod gguf;
mod grain;
mod levels;
mod lstm;
mod matmul;
pub(crate) mod product;
pub(crate) mod signature;
#[cfg(test)]
mod tests;

use crate::Operator;

pub(crate) fn operators() -> Vec<Operator> {
    [blocks::operators, gguf::operators, levels::operators, lstm::operators, matmul::operators]
        .iter()
        .flat_map(|part| part())
        .collect()
}
