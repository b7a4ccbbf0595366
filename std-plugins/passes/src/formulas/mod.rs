//! Finds the formulas that exporters spell out. `standard` writes them as ONNX's operators, and `cpu` as our own.

pub mod attention;
pub mod gelu;
pub mod norm;
