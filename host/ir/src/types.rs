//! The types of values.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::{DType, Dim, Name, Shape, Tensor};

/// The dimensions of a tensor type.
pub type Dims = SmallVec<[Dim; 4]>;

/// The type of a value, as far as it is known.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Type {
    /// Nothing is known.
    #[default]
    Unknown,
    /// A dense tensor.
    Tensor(TensorType),
    /// A sparse tensor.
    Sparse(TensorType),
    /// Any number of values of one type.
    Sequence(Arc<Type>),
    /// A value or none.
    Optional(Arc<Type>),
    /// Integer or string keys, each with a value.
    Map(DType, Arc<Type>),
    /// A type that only some domain's operators understand: the domain, then the name.
    Opaque(Name, Name),
    /// One boolean, integer or float. Operators read it as a tensor without axes.
    Plain(DType),
    /// Rows cut into nested sequences by this many levels of offsets. The shape is that of the padded form: the
    /// number of outermost sequences, an axis of unknown size for each level, and the shape of a row.
    Ragged(TensorType, usize),
    /// Some rows of a tall tensor of this type, with their indices.
    SelectedRows(TensorType),
    /// A fixed number of values, each of its own type.
    Tuple(Arc<[Type]>),
    /// Yields tuples with fields of these types, until it ends.
    Reader(Arc<[Type]>),
    /// A bounded queue of values of this type, which can be closed.
    Channel(Arc<Type>),
}

/// Element type and shape.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TensorType {
    /// `Undefined` when it is not known.
    pub dtype: DType,
    /// `None` when not even the rank is known.
    pub dims: Option<Dims>,
}

impl TensorType {
    /// A tensor type of known rank.
    pub fn new(dtype: DType, dims: impl IntoIterator<Item = Dim>) -> Self {
        Self { dtype, dims: Some(dims.into_iter().collect()) }
    }

    /// A tensor type of unknown rank.
    pub fn unranked(dtype: DType) -> Self {
        Self { dtype, dims: None }
    }

    /// The shape, if every dimension is a fixed size.
    pub fn shape(&self) -> Option<Shape> {
        self.dims.as_ref()?.iter().map(|dim| usize::try_from(dim.known()?).ok()).collect()
    }

    /// Whether a tensor could have this type. Negative sizes stand for unknown ones.
    pub fn admits(&self, tensor: &Tensor) -> bool {
        let fits = |(dim, &size): (&Dim, &usize)| dim.known().is_none_or(|known| known < 0 || known == size as i64);
        let dims = self.dims.as_ref();
        let shape = tensor.shape();
        (self.dtype == tensor.dtype() || self.dtype == DType::Undefined)
            && dims.is_none_or(|dims| dims.len() == shape.len() && dims.iter().zip(shape).all(fits))
    }
}

impl Type {
    /// The most levels of offsets that a ragged tensor may have.
    pub const MAX_LEVELS: usize = 32;

    /// The tensor type, if this is a dense tensor.
    pub fn tensor(&self) -> Option<&TensorType> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    /// Whether this is a plain value.
    pub fn is_pod(&self) -> bool {
        matches!(self, Self::Plain(_))
    }

    /// Whether this is a tensor in any layout: dense, sparse, ragged or selected rows.
    pub fn is_tensor(&self) -> bool {
        self.elements().is_some()
    }

    /// Whether values of this type are made of others, as tensors are too.
    pub fn is_composite(&self) -> bool {
        !matches!(self, Self::Unknown | Self::Opaque(..) | Self::Plain(_))
    }

    /// Whether it is a kind of value for which ONNX has no type.
    pub fn is_non_onnx(&self) -> bool {
        matches!(self, Self::Ragged(..) | Self::SelectedRows(_) | Self::Tuple(_) | Self::Reader(_) | Self::Channel(_))
    }

    /// The name of its kind.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Tensor(_) => "tensor",
            Self::Sparse(_) => "sparse",
            Self::Sequence(_) => "array",
            Self::Optional(_) => "optional",
            Self::Map(..) => "map",
            Self::Opaque(..) => "opaque",
            Self::Plain(_) => "plain",
            Self::Ragged(..) => "ragged",
            Self::SelectedRows(_) => "selected_rows",
            Self::Tuple(_) => "tuple",
            Self::Reader(_) => "reader",
            Self::Channel(_) => "channel",
        }
    }

    /// The element type and the shape of a tensor in any layout.
    pub fn elements(&self) -> Option<&TensorType> {
        match self {
            Self::Tensor(ty) | Self::Sparse(ty) | Self::Ragged(ty, _) | Self::SelectedRows(ty) => Some(ty),
            _ => None,
        }
    }

    /// The type of a plain value, of a tensor's elements or of a map's keys. Otherwise `Undefined`.
    pub fn dtype(&self) -> DType {
        match self {
            Self::Plain(dtype) | Self::Map(dtype, _) => *dtype,
            _ => self.elements().map_or(DType::Undefined, |ty| ty.dtype),
        }
    }

    /// The fields of a tuple or a reader, or the one type that a sequence, an optional, a map or a channel holds.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Tuple(fields) | Self::Reader(fields) => fields,
            Self::Sequence(inner) | Self::Optional(inner) | Self::Map(_, inner) | Self::Channel(inner) => {
                std::slice::from_ref(inner)
            }
            _ => &[],
        }
    }

    /// A copy in which `replace` has rewritten each of the [`parts`](Self::parts).
    fn map_parts(&self, replace: &dyn Fn(&Self) -> Self) -> Self {
        match self {
            Self::Sequence(inner) => Self::Sequence(replace(inner).into()),
            Self::Optional(inner) => Self::Optional(replace(inner).into()),
            Self::Map(key, inner) => Self::Map(*key, replace(inner).into()),
            Self::Channel(inner) => Self::Channel(replace(inner).into()),
            Self::Tuple(fields) => Self::Tuple(fields.iter().map(replace).collect()),
            Self::Reader(fields) => Self::Reader(fields.iter().map(replace).collect()),
            _ => self.clone(),
        }
    }

    /// A copy in which `replace` has rewritten each dimension, given with its axis.
    pub fn map_dims(&self, replace: &impl Fn(usize, &Dim) -> Dim) -> Self {
        let tensor = |ty: &TensorType| TensorType {
            dtype: ty.dtype,
            dims: ty.dims.as_ref().map(|dims| dims.iter().enumerate().map(|(axis, dim)| replace(axis, dim)).collect()),
        };
        match self {
            Self::Tensor(ty) => Self::Tensor(tensor(ty)),
            Self::Sparse(ty) => Self::Sparse(tensor(ty)),
            Self::Ragged(ty, levels) => Self::Ragged(tensor(ty), *levels),
            Self::SelectedRows(ty) => Self::SelectedRows(tensor(ty)),
            _ => self.map_parts(&|part| part.map_dims(replace)),
        }
    }

    /// This type without the shapes, and ranks, of its tensors.
    pub fn without_shapes(&self) -> Self {
        match self {
            Self::Tensor(ty) => TensorType::unranked(ty.dtype).into(),
            Self::Sequence(inner) => Self::Sequence(inner.without_shapes().into()),
            Self::Optional(inner) => Self::Optional(inner.without_shapes().into()),
            _ => self.clone(),
        }
    }

    /// The type that operators may assume for a value with this declared type. Runtimes do not enforce the shapes of a
    /// sequence's tensors, and a plain value is read as a scalar tensor.
    pub fn as_operand(&self) -> Self {
        match self {
            Self::Sequence(inner) => Self::Sequence(inner.as_operand().into()).without_shapes(),
            Self::Optional(inner) => Self::Optional(inner.as_operand().into()),
            Self::Plain(dtype) => TensorType::new(*dtype, []).into(),
            _ => self.clone(),
        }
    }

    /// This type with every dynamic dimension made unknown, since those may differ between the items of a reader or a
    /// channel.
    pub fn with_static_dims(&self) -> Self {
        self.map_dims(&|_, dim| dim.known().filter(|&size| size >= 0).map_or(Dim::Unknown, Dim::Known))
    }

    /// This type as a file can declare it: each dimension a size, a name or unknown.
    pub fn declarable(&self) -> Self {
        self.map_dims(&|_, dim| if dim.known().is_some() || dim.name().is_some() { dim.clone() } else { Dim::Unknown })
    }

    /// Whether kinds and element types could be the same, whatever the shapes.
    pub fn elements_agree(&self, other: &Self) -> bool {
        self.agrees_by(other, &|_, _| true)
    }

    /// Whether one value could have both types. Negative sizes stand for unknown ones.
    pub fn agrees(&self, other: &Self) -> bool {
        let clash = |(a, b): (&Dim, &Dim)| matches!((a, b), (Dim::Known(a @ 0..), Dim::Known(b @ 0..)) if a != b);
        self.agrees_by(other, &|a, b| a.len() == b.len() && !a.iter().zip(b).any(clash))
    }

    fn agrees_by(&self, other: &Self, dims_agree: &impl Fn(&[Dim], &[Dim]) -> bool) -> bool {
        let tensors_agree = |a: &TensorType, b: &TensorType| {
            (a.dtype == b.dtype || a.dtype == DType::Undefined || b.dtype == DType::Undefined)
                && a.dims.as_ref().zip(b.dims.as_ref()).is_none_or(|(a, b)| dims_agree(a, b))
        };
        match (self, other) {
            (Self::Unknown, _) | (_, Self::Unknown) => true,
            (Self::Plain(_), _) => self.as_operand().agrees_by(other, dims_agree),
            (_, Self::Plain(_)) => self.agrees_by(&other.as_operand(), dims_agree),
            (Self::Tensor(a) | Self::Sparse(a), Self::Tensor(b) | Self::Sparse(b))
            | (Self::SelectedRows(a), Self::SelectedRows(b)) => tensors_agree(a, b),
            (Self::Ragged(a, levels), Self::Ragged(b, other_levels)) => levels == other_levels && tensors_agree(a, b),
            (Self::Sequence(a), Self::Sequence(b))
            | (Self::Optional(a), Self::Optional(b))
            | (Self::Channel(a), Self::Channel(b)) => a.agrees_by(b, dims_agree),
            (Self::Tuple(a), Self::Tuple(b)) | (Self::Reader(a), Self::Reader(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.agrees_by(b, dims_agree))
            }
            (Self::Map(key, a), Self::Map(other_key, b)) => key == other_key && a.agrees_by(b, dims_agree),
            _ => self == other,
        }
    }
}

impl From<TensorType> for Type {
    fn from(tensor: TensorType) -> Self {
        Self::Tensor(tensor)
    }
}

/// `f32[batch,3]`; `f32[]` for a scalar and `f32[..]` for an unknown rank.
impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(dims) = &self.dims else { return write!(f, "{}[..]", self.dtype) };
        write!(f, "{}[{}]", self.dtype, dims.iter().map(Dim::to_string).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("?"),
            Self::Tensor(tensor) => write!(f, "{tensor}"),
            Self::Sparse(tensor) => write!(f, "sparse({tensor})"),
            Self::Sequence(inner) => write!(f, "sequence({inner})"),
            Self::Optional(inner) => write!(f, "optional({inner})"),
            Self::Map(key, inner) => write!(f, "map({key}, {inner})"),
            Self::Opaque(domain, name) => write!(f, "opaque({domain:?}, {name:?})"),
            Self::Plain(dtype) => write!(f, "{dtype}"),
            Self::Ragged(tensor, 1) => write!(f, "ragged({tensor})"),
            Self::Ragged(tensor, levels) => write!(f, "ragged({tensor}, {levels})"),
            Self::SelectedRows(tensor) => write!(f, "selected_rows({tensor})"),
            Self::Tuple(_) | Self::Reader(_) | Self::Channel(_) => {
                write!(f, "{}({})", self.kind(), Vec::from_iter(self.parts().iter().map(Self::to_string)).join(", "))
            }
        }
    }
}
