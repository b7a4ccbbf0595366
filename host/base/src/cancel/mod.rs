//! Cancelling work. `true` means "stop" everywhere.
//!
//! A [`Cancel`] token is a flag that any thread can set. [`Cancel::during`] makes it a *scope* of the calling thread,
//! so that code far below can poll [`requested`] without being passed the token. Scopes nest, and work stops when any
//! of them says so.
//!
//! Code that returns errors polls and returns one. Kernels have no such path: they report their [`progress`], which
//! unwinds to the enclosing [`interruptible`].

mod scope;
mod token;

pub use scope::{Cancelled, ProgressCounter, detached, interruptible, limited, progress, requested, when};
pub use token::Cancel;
