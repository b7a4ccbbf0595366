//! The types of values, of every kind.

use std::fmt;

use crate::{Dim, ElementType, Node, Value, wit};

/// A type, as it was known when it was asked for. It prints in the text form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type(pub(crate) u32);

/// What kind of value a type describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// One boolean, integer or float.
    Plain,
    /// A dense tensor.
    Tensor,
    /// Rows cut into nested sequences.
    Ragged,
    /// Some rows of a tall tensor.
    SelectedRows,
    /// Any number of values of one type: ONNX's sequence.
    Array,
    /// A fixed number of values, each of its own type.
    Tuple,
    /// A source of tuples.
    Reader,
    /// A bounded queue.
    Channel,
    /// A sparse tensor.
    Sparse,
    /// A value or none.
    Optional,
    /// Keys, each with a value.
    Map,
    /// A type that only some domain's operators understand.
    Opaque,
    /// Nothing is known, or the kind is newer than this SDK.
    Unknown,
}

impl Value {
    /// Its type.
    pub fn ty(self) -> Type {
        Type(wit::types::of_value(self.0))
    }
}

impl Node {
    /// The type that an attribute names, or else that of its number, tensor or list of numbers.
    pub fn attribute_type(self, name: &str) -> Option<Type> {
        wit::types::of_attribute(self.0, name).map(Type)
    }
}

impl Type {
    /// A dense tensor, for a new input. Without a shape, its rank is unknown.
    pub fn tensor(element_type: ElementType, shape: Option<&[Dim]>) -> Self {
        Self(wit::types::tensor(element_type.0, shape))
    }

    /// Its kind.
    pub fn kind(self) -> Kind {
        match wit::types::kind(self.0).as_str() {
            "plain" => Kind::Plain,
            "tensor" => Kind::Tensor,
            "ragged" => Kind::Ragged,
            "selected_rows" => Kind::SelectedRows,
            "array" => Kind::Array,
            "tuple" => Kind::Tuple,
            "reader" => Kind::Reader,
            "channel" => Kind::Channel,
            "sparse" => Kind::Sparse,
            "optional" => Kind::Optional,
            "map" => Kind::Map,
            "opaque" => Kind::Opaque,
            _ => Kind::Unknown,
        }
    }

    /// Whether it is a plain value.
    pub fn is_pod(self) -> bool {
        wit::types::is_pod(self.0)
    }

    /// Whether it is a tensor in any layout: dense, sparse, ragged or selected rows.
    pub fn is_tensor(self) -> bool {
        wit::types::is_tensor(self.0)
    }

    /// Whether its values are made of others, as tensors are too.
    pub fn is_composite(self) -> bool {
        wit::types::is_composite(self.0)
    }

    /// The type of a plain value, of a tensor's elements or of a map's keys.
    pub fn element_type(self) -> ElementType {
        ElementType(wit::types::element_type(self.0))
    }

    /// The dimensions of a tensor of known rank. A ragged one has an unknown size for each level after the first axis.
    pub fn shape(self) -> Option<Vec<Dim>> {
        wit::types::shape(self.0)
    }

    /// How many levels of offsets a ragged tensor has. Any other type has 0.
    pub fn levels(self) -> usize {
        wit::types::levels(self.0) as usize
    }

    /// The fields of a tuple or a reader, or the one type that an array, an optional, a map or a channel holds.
    pub fn parts(self) -> Vec<Self> {
        wit::types::parts(self.0).into_iter().map(Self).collect()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&wit::types::text(self.0))
    }
}
