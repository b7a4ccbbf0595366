//! Sandboxed plugins and native kernels for machine-learning graphs.
