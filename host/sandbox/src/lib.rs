//! Tensorcell's WebAssembly sandbox.
