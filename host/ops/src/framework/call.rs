//! A node as its operator's rule and constructor read it.

use std::ops::Deref;

use tensorcell_ir::{AttributeValue, Contents, DType, Dim, Fact, Facts, Site, Tensor, Type};

use crate::framework::error::{ensure, invalid};
use crate::{Error, Result, Slab};

/// A [`Site`] that meets its schema, with typed access to its attributes and inputs.
pub struct Call<'a> {
    pub(crate) site: Site<'a>,
    /// Where a kernel keeps its packed weights.
    pub slab: &'a Slab,
}

impl<'a> Deref for Call<'a> {
    type Target = Site<'a>;
    fn deref(&self) -> &Site<'a> {
        &self.site
    }
}

macro_rules! attributes {
    ($($method:ident -> $type:ty, $kind:literal, $pattern:pat => $value:expr;)*) => {$(
        #[doc = concat!("The attribute of this name, if it is given. It must be ", $kind, ".")]
        pub fn $method(&self, name: &str) -> Result<Option<$type>> {
            let wrong = || invalid!("its attribute {name} must be {}", $kind);
            match self.site.attributes.get(name) {
                None => Ok(None),
                Some($pattern) => $value.map(Some).ok_or_else(wrong),
                Some(_) => Err(wrong()),
            }
        }
    )*};
}

impl<'a> Call<'a> {
    attributes! {
        int -> i64, "an integer", AttributeValue::Int(int) => Some(*int);
        float -> f32, "a float", AttributeValue::Float(float) => Some(*float);
        string -> &'a str, "a string", AttributeValue::String(bytes) => str::from_utf8(bytes).ok();
        tensor -> &'a Tensor, "a tensor", AttributeValue::Tensor(tensor) => Some(tensor);
        ints -> &'a [i64], "a list of integers", AttributeValue::Ints(ints) => Some(&ints[..]);
        floats -> &'a [f32], "a list of floats", AttributeValue::Floats(floats) => Some(&floats[..]);
    }

    /// An integer attribute read as yes or no.
    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name)?.map_or(default, |int| int != 0))
    }

    /// The input, unless it is omitted.
    pub fn optional(&self, index: usize) -> Option<&'a Fact> {
        *self.site.inputs.get(index)?
    }

    /// The input. Nothing is known about an omitted one.
    pub fn input(&self, index: usize) -> &'a Fact {
        static UNKNOWN: Fact = Fact { ty: Type::Unknown, contents: Contents::Unknown };
        self.optional(index).unwrap_or(&UNKNOWN)
    }

    /// An input's element type, which may be `Undefined`.
    pub fn dtype(&self, index: usize) -> DType {
        self.input(index).dtype()
    }

    /// An input's dimensions, or [`Error::Unranked`].
    pub fn dims(&self, index: usize) -> Result<&'a [Dim]> {
        let fact = self.input(index);
        ensure!(matches!(fact.ty, Type::Unknown | Type::Tensor(_)), "its input {index} is {}, not a tensor", fact.ty);
        fact.dims().ok_or(Error::Unranked)
    }

    /// The error for an input of another type than `expected`.
    pub(crate) fn mismatch(&self, index: usize, expected: impl std::fmt::Display) -> Error {
        invalid!("its input {index} must be {expected}, but is {}", self.input(index).ty.declarable())
    }

    /// Refuses an input that cannot have this type.
    pub(crate) fn expect_type(&self, index: usize, expected: &Type) -> Result<()> {
        if self.input(index).ty.agrees(expected) { Ok(()) } else { Err(self.mismatch(index, expected)) }
    }

    /// An input that must be a dense tensor with at least one axis.
    pub(crate) fn with_rows(&self, index: usize) -> Result<&'a Fact> {
        let fact = self.input(index);
        let has_rows =
            matches!(fact.ty, Type::Unknown | Type::Tensor(_)) && fact.dims().is_none_or(|it| !it.is_empty());
        if has_rows { Ok(fact) } else { Err(self.mismatch(index, "a dense tensor with rows")) }
    }

    /// The length of an input that must be a vector of integers.
    pub(crate) fn index_vector(&self, index: usize) -> Result<Dim> {
        ensure!(self.optional(index).is_some(), "its input {index} is missing");
        let dtype = Some(self.dtype(index)).filter(|dtype| dtype.is_integer() || *dtype == DType::Undefined);
        self.expect_type(index, &tensorcell_ir::TensorType::new(dtype.unwrap_or(DType::I64), [Dim::Unknown]).into())?;
        Ok(self.input(index).dims().map_or(Dim::Unknown, |dims| dims[0].clone()))
    }

    /// The element type that these inputs must share.
    pub fn common_dtype(&self, indices: impl IntoIterator<Item = usize>) -> Result<DType> {
        let mut known = indices.into_iter().map(|index| self.dtype(index)).filter(|&dtype| dtype != DType::Undefined);
        let first = known.next().unwrap_or(DType::Undefined);
        match known.find(|&dtype| dtype != first) {
            Some(other) => Err(invalid!("its inputs must have one element type, but are {first} and {other}")),
            None => Ok(first),
        }
    }

    /// Refuses an input whose element type is known and not among `supported`.
    pub fn require(&self, index: usize, supported: &[DType]) -> Result<()> {
        match self.dtype(index) {
            dtype if dtype == DType::Undefined || supported.contains(&dtype) => Ok(()),
            dtype => Err(Error::Unsupported(format!("element type {dtype}"))),
        }
    }
}

/// The result of a rule for an operator with one output.
pub(crate) fn one(fact: impl Into<Fact>) -> Result<Facts> {
    Ok([fact.into()].into())
}

/// An axis as an index. Negative ones count from the end.
pub(crate) fn axis_index(axis: i64, rank: usize) -> Result<usize> {
    let index = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis });
    index.ok().filter(|&index| index < rank).ok_or_else(|| invalid!("axis {axis} is out of range for rank {rank}"))
}
