//! Tensorcell's file formats.
