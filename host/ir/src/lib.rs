//! Tensorcell's types, tensors and graphs.
