//! What can be wrong with a tensor, an edit or a graph.

use crate::DType;

/// A refused edit, a broken invariant or a malformed tensor. Nodes and values are given as descriptions, not ids.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error("a {dtype} tensor of shape {shape:?} cannot be made of {found} {unit}")]
    DataSize { dtype: DType, shape: Vec<usize>, found: usize, unit: &'static str },
    #[error("expected {expected} elements, found {found}")]
    ElementType { expected: DType, found: DType },
    #[error("the indices of a sparse tensor do not fit its values and shape")]
    SparseIndices,
    #[error("a tensor of shape {0:?} is too large")]
    TooLarge(Vec<usize>),
    #[error("stale handle: {kind} {index} was removed or never existed")]
    Stale { kind: &'static str, index: u32 },
    #[error("{value} is not visible from {user}: it belongs to another graph")]
    OutOfScope { value: String, user: String },
    #[error("{user} would depend on its own result through {value}, which is a cycle")]
    Cycle { value: String, user: String },
    #[error("removing {value} would leave {user} undefined; replace its uses first")]
    StillUsed { value: String, user: String },
    #[error("{owner} has no {kind} {index}")]
    NoSuchSlot { owner: String, kind: &'static str, index: usize },
    #[error("the graph already has an input or output named {0:?}")]
    NameTaken(String),
    #[error("{node}: {message}")]
    Type { node: String, message: String },
    #[error("{0}")]
    Invalid(String),
}
