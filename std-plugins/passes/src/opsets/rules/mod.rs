//! The rules that [`steps`](super::steps) lists, by family of operators. Each is named for the form that it gives the node,
//! or for the operator that it decomposes.

pub mod activations;
pub mod attention;
pub mod axes;
pub mod containers;
pub mod indexing;
pub mod layers;
pub mod movement;
pub mod norms;
pub mod numbers;
pub mod quantization;
pub mod resize;
pub mod scan;
pub mod signal;
