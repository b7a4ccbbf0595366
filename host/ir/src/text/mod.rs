//! A form of a module for people to read and write. `docs/text-form.md` has the grammar.
//!
//! ```
//! use tensorcell_ir::text;
//!
//! let module = text::parse("graph (x: f32[N,3]) -> (y) { w = f32[3]{1,2,3}  t = Add(x, w)  y = Softmax<axis=-1>(t)
//! }")?; assert_eq!(
//!     text::print(&module),
//!     "opset 21
//! graph (x: f32[N,3]) -> (y) {
//!   w = f32[3]{1, 2, 3}
//!   t = Add(x, w)
//!   y = Softmax<axis=-1>(t)
//! }
//! "
//! );
//! # Ok::<(), text::ParseError>(())
//! ```
//!
//! It holds everything in a module but the `extra` fields.

mod elements;
mod literals;
mod parser;
mod printer;
mod scanner;

pub use parser::{DEFAULT_OPSET, parse, parse_operator, parse_tensor, parse_type};
pub use printer::{Style, print, print_elements, print_type, print_with};
pub use scanner::ParseError;

/// The name of each kind of attribute, at ONNX's number for it.
const ATTRIBUTE_KINDS: [&str; 15] = [
    "undefined",
    "float",
    "int",
    "string",
    "tensor",
    "graph",
    "floats",
    "ints",
    "strings",
    "tensors",
    "graphs",
    "sparse",
    "sparses",
    "type",
    "types",
];

#[cfg(test)]
mod tests;
