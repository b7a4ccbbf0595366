//! The sandbox, on components written out by hand.

mod loading;
mod wasi;
