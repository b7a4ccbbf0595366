//! Numeric building blocks that operators share: matmul, SIMD loops, strided access and type conversion.

pub(crate) mod convert;
pub(crate) mod exponential;
pub(crate) mod gemm;
pub(crate) mod low_precision;
pub(crate) mod number;
pub(crate) mod simd;
pub(crate) mod sort;
pub(crate) mod strided;
pub(crate) mod widen;
