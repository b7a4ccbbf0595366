//! Finds the operators that exporters decompose. `standard` writes them as ONNX's operators, and `cpu` as our own.

pub mod attention;
pub mod gelu;
pub mod norm;
