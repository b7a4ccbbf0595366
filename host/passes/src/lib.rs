//! The host side of Tensorcell's graph passes.
