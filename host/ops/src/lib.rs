//! Tensorcell's operators: signatures, type rules and kernels.
