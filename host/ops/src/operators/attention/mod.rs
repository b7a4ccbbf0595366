//! Attention: one kernel under ONNX's operator and our own, and the rotary embedding that prepares its operands.

mod fused;
mod heads;
mod kernel;
mod mask;
mod rotary;
mod rows;
mod standard;

use crate::Operator;

pub(crate) fn operators() -> Vec<Operator> {
    vec![fused::operator(), standard::operator(), rotary::operator()]
}
