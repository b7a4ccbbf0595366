//! What is known about a value before it is computed.

use std::hash::BuildHasher;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::fast::FixedState;

use crate::{DType, Dim, Shape, Tensor, TensorType, Type};

/// A value's type, and its elements where they are known.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Fact {
    /// The type.
    pub ty: Type,
    /// The elements.
    pub contents: Contents,
}

/// What is known about a tensor's elements.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Contents {
    /// Nothing.
    #[default]
    Unknown,
    /// The tensor itself.
    Constant(Tensor),
    /// The elements of a small `i64`, `i32` or `bool` tensor, in terms of dimensions.
    Symbolic(Arc<[Dim]>),
}

impl Fact {
    /// Elements are tracked symbolically in tensors of up to this many elements.
    pub const MAX_SYMBOLIC: usize = 64;

    /// A tensor of known rank and unknown elements.
    pub fn tensor(dtype: DType, dims: impl IntoIterator<Item = Dim>) -> Self {
        TensorType::new(dtype, dims).into()
    }

    /// Adds symbolic elements, unless there are none, too many, or they cannot be of this element type.
    pub fn with_elements(mut self, elements: Option<Vec<Dim>>) -> Self {
        let is_trackable = matches!(self.dtype(), DType::I64 | DType::I32 | DType::Bool);
        if let Some(elements) = elements.filter(|elements| is_trackable && elements.len() <= Self::MAX_SYMBOLIC) {
            self.contents = Contents::Symbolic(elements.into());
        }
        self
    }

    /// The element type; `Undefined` if it is unknown or this is no tensor.
    pub fn dtype(&self) -> DType {
        self.ty.tensor().map_or(DType::Undefined, |tensor| tensor.dtype)
    }

    /// The dimensions, if this is a tensor of known rank.
    #[inline]
    pub fn dims(&self) -> Option<&[Dim]> {
        self.ty.tensor()?.dims.as_deref()
    }

    /// The shape, if this is a tensor with fixed dimensions.
    pub fn shape(&self) -> Option<Shape> {
        self.ty.tensor()?.shape()
    }

    /// The tensor, if it is stored in the model.
    #[inline]
    pub fn constant(&self) -> Option<&Tensor> {
        if let Contents::Constant(tensor) = &self.contents { Some(tensor) } else { None }
    }

    /// The elements of a small integer tensor, constant or symbolic.
    pub fn elements(&self) -> Option<Vec<Dim>> {
        match &self.contents {
            Contents::Symbolic(elements) => Some(elements.to_vec()),
            Contents::Constant(tensor) if tensor.len() <= Self::MAX_SYMBOLIC => {
                Some(tensor.to_i64s()?.into_iter().map(Dim::Known).collect())
            }
            _ => None,
        }
    }

    /// The elements of an integer tensor, if all are fixed.
    pub fn ints(&self) -> Option<Vec<i64>> {
        match &self.contents {
            Contents::Symbolic(elements) => elements.iter().map(Dim::known).collect(),
            Contents::Constant(tensor) => tensor.to_i64s(),
            Contents::Unknown => None,
        }
    }

    /// The tensor, if it is constant or all of its symbolic elements are fixed.
    pub fn to_tensor(&self) -> Option<Tensor> {
        if let Some(tensor) = self.constant() {
            return Some(tensor.clone());
        }
        let ints = self.ints()?;
        let shape = self.shape()?;
        match self.dtype() {
            DType::I64 => Tensor::new(&shape, ints),
            DType::I32 => Tensor::new(&shape, ints.into_iter().map(|int| int as i32).collect()),
            dtype => Tensor::from_bytes(dtype, &shape, ints.into_iter().map(|int| u8::from(int != 0)).collect()),
        }
        .ok()
    }
}

impl From<Type> for Fact {
    fn from(ty: Type) -> Self {
        Self { ty, contents: Contents::Unknown }
    }
}

impl From<TensorType> for Fact {
    fn from(ty: TensorType) -> Self {
        Type::Tensor(ty).into()
    }
}

impl From<Tensor> for Fact {
    fn from(tensor: Tensor) -> Self {
        Self { ty: tensor.ty().into(), contents: Contents::Constant(tensor) }
    }
}

/// The facts that a module has stored lately, so that values with equal facts can share one.
#[derive(Debug, Clone, Default)]
pub(crate) struct FactCache {
    pub unknown: Arc<Fact>,
    /// A direct-mapped cache, indexed by hash. Empty until it is used.
    recent: Vec<Option<Arc<Fact>>>,
}

impl FactCache {
    const SLOTS: usize = 256;
    /// The cache would keep a larger constant in memory after its value is gone.
    const MAX_ELEMENTS: usize = 8;

    pub fn share(&mut self, fact: Fact) -> Arc<Fact> {
        if fact.constant().is_some_and(|tensor| tensor.len() > Self::MAX_ELEMENTS || tensor.dtype() == DType::String) {
            return Arc::new(fact);
        }
        // Equality ignores it, but a folded constant is saved with it.
        fn extra(fact: &Fact) -> Option<&Bytes> {
            fact.constant().map(Tensor::extra).filter(|extra| !extra.is_empty())
        }
        self.recent.resize(Self::SLOTS, None);
        match &mut self.recent[FixedState::default().hash_one(&fact) as usize % Self::SLOTS] {
            Some(known) if **known == fact && extra(known) == extra(&fact) => known.clone(),
            slot => slot.insert(Arc::new(fact)).clone(),
        }
    }
}
