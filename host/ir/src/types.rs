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
        let (dims, shape) = (self.dims.as_ref(), tensor.shape());
        (self.dtype == tensor.dtype() || self.dtype == DType::Undefined)
            && dims.is_none_or(|dims| dims.len() == shape.len() && dims.iter().zip(shape).all(fits))
    }
}

impl Type {
    /// The tensor type, if this is a dense tensor.
    pub fn tensor(&self) -> Option<&TensorType> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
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
            Self::Sequence(inner) => Self::Sequence(inner.map_dims(replace).into()),
            Self::Optional(inner) => Self::Optional(inner.map_dims(replace).into()),
            Self::Map(key, inner) => Self::Map(*key, inner.map_dims(replace).into()),
            Self::Unknown | Self::Opaque(..) => self.clone(),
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

    /// What can be believed of a declared type. Runtimes do not hold the tensors of a sequence to its shape.
    pub(crate) fn believed(&self) -> Self {
        match self {
            Self::Sequence(_) => self.without_shapes(),
            Self::Optional(inner) => Self::Optional(inner.believed().into()),
            _ => self.clone(),
        }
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
        match (self, other) {
            (Self::Unknown, _) | (_, Self::Unknown) => true,
            (Self::Tensor(a) | Self::Sparse(a), Self::Tensor(b) | Self::Sparse(b)) => {
                (a.dtype == b.dtype || a.dtype == DType::Undefined || b.dtype == DType::Undefined)
                    && a.dims.as_ref().zip(b.dims.as_ref()).is_none_or(|(a, b)| dims_agree(a, b))
            }
            (Self::Sequence(a), Self::Sequence(b)) | (Self::Optional(a), Self::Optional(b)) => {
                a.agrees_by(b, dims_agree)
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
        }
    }
}
