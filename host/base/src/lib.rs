//! What every other crate of the host may need: cancellation, CPU time, state that does not survive `fork`, and the
//! remedies that errors carry.
//!
//! It depends on no other crate of Tensorcell, and knows nothing of models, graphs or plugins.

#![deny(unsafe_code)]

pub mod cancel;
pub mod cpu;
pub mod fork;
mod message;

pub use cancel::Cancel;
pub use message::{Message, Setting};
