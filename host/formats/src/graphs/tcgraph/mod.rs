//! The `.tcgraph` file, whose layout `docs/graphs.md` gives: a prefix, a JSON header, and aligned arrays.
//!
//! Readers ignore unknown keys, so the version changes only for something that an old reader would misread.

mod array_writer;
mod header;
mod read;
mod write;

pub use self::header::{BLOCK, MAGIC};
pub use self::read::decode;
pub use self::write::{Contents, write, write_to};
