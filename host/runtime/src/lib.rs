//! Tensorcell's graph executor.
