//! Quantised models: quantisation and dequantisation, exact int8 matmuls, and low-bit weights.

mod blocks;
mod dot;
mod gguf;
mod granularity;
pub(crate) mod int8_gemm;
mod lstm;
mod matmul;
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
