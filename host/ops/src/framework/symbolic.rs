//! For type rules: reading lists of sizes and axes, and propagating the values of small integer tensors.

use smallvec::SmallVec;
use tensorcell_ir::{DType, Dim, Fact, Shape, TensorType, element_count};

use crate::framework::call::axis_index;
use crate::framework::error::{ensure, invalid};
use crate::{Call, Error, Result};

/// Whether `a >= b` in every run.
pub(crate) fn at_least(a: &Dim, b: &Dim) -> bool {
    match (a, b) {
        (Dim::Known(a), Dim::Known(b)) => a >= b,
        _ => (a - b).lower_bound().is_some_and(|gap| gap >= 0),
    }
}

/// Adds to a fact the elements that `compute` returns for its shape, if inference propagates such values.
pub(crate) fn propagate_values(fact: Fact, compute: impl FnOnce(&[usize]) -> Option<Vec<Dim>>) -> Fact {
    match propagated_shape(&fact).and_then(|shape| compute(&shape)) {
        Some(elements) => with_propagated_values(fact, elements),
        None => fact,
    }
}

/// The shape of a tensor whose values inference propagates: a small one of integers or booleans.
#[inline(never)]
fn propagated_shape(fact: &Fact) -> Option<Shape> {
    let is_propagated = matches!(fact.dtype(), DType::I64 | DType::I32 | DType::Bool);
    let small = |shape: &Shape| element_count(shape).is_some_and(|count| count <= Fact::MAX_SYMBOLIC);
    is_propagated.then(|| fact.shape()).flatten().filter(small)
}

#[inline(never)]
fn with_propagated_values(fact: Fact, mut elements: Vec<Dim>) -> Fact {
    if fact.dtype() == DType::I32 {
        // Fixed values wrap as the kernels' do. A dynamic dimension in 32 bits is assumed to fit.
        for element in &mut elements {
            if let Dim::Known(value) = element {
                *value = i64::from(*value as i32);
            }
        }
    }
    let informative = elements.is_empty() || elements.iter().any(|element| *element != Dim::Unknown);
    fact.with_elements(informative.then_some(elements))
}

/// The elements of a small tensor of fixed shape, `Unknown` where they are not known.
pub(crate) fn elements(fact: &Fact) -> Option<Vec<Dim>> {
    fact.elements().or_else(|| {
        let count = element_count(&fact.shape()?).filter(|&count| count <= Fact::MAX_SYMBOLIC)?;
        Some(vec![Dim::Unknown; count])
    })
}

/// A tensor of this element type, with the dimensions of another if those are known.
pub(crate) fn shaped_like(dtype: DType, other: &Fact) -> Fact {
    TensorType { dtype, dims: other.dims().map(Into::into) }.into()
}

/// A tensor of which only element type and rank are known.
pub(crate) fn of_rank(dtype: DType, rank: usize) -> Fact {
    Fact::tensor(dtype, std::iter::repeat_n(Dim::Unknown, rank))
}

/// Axes as indices. None may occur twice.
pub(crate) fn axis_indices(axes: &[i64], rank: usize) -> Result<Shape> {
    let mut seen = SmallVec::<[bool; 16]>::from_elem(false, rank);
    let index = |&axis| {
        let index = axis_index(axis, rank)?;
        ensure!(!std::mem::replace(&mut seen[index], true), "axis {axis} is listed twice");
        Ok(index)
    };
    axes.iter().map(index).collect()
}

/// Refuses sizes that are known to be negative.
pub(crate) fn check_sizes(sizes: &[Dim]) -> Result<()> {
    ensure!(sizes.iter().all(|size| size.known().is_none_or(|size| size >= 0)), "{sizes:?} has a negative size");
    Ok(())
}

/// A list of integers that a node may give.
pub(crate) enum List {
    Omitted,
    /// Given, but not even its length is known.
    Unknown,
    Given(Vec<Dim>),
}

impl List {
    /// The values if all are fixed; none for an omitted list.
    pub fn fixed(&self) -> Option<SmallVec<[i64; 8]>> {
        match self {
            Self::Omitted => Some(SmallVec::new()),
            Self::Unknown => None,
            Self::Given(values) => values.iter().map(Dim::known).collect(),
        }
    }

    /// The values of a list that must be there, or [`Error::Unranked`].
    pub fn required(self, name: &str) -> Result<Vec<Dim>> {
        match self {
            Self::Omitted => Err(invalid!("it needs {name}")),
            Self::Unknown => Err(Error::Unranked),
            Self::Given(values) => Ok(values),
        }
    }
}

impl Call<'_> {
    /// The list of integers in an input.
    pub(crate) fn list(&self, index: usize) -> Result<List> {
        let Some(fact) = self.optional(index) else { return Ok(List::Omitted) };
        self.require_integer(index)?;
        ensure!(fact.dims().is_none_or(|dims| dims.len() <= 1), "its input {index} must be a list, but is {}", fact.ty);
        /// A list has a value for each axis or each output, and takes up to 24 times the bytes of its tensor.
        const LONGEST: usize = 1 << 20;
        ensure!(fact.constant().is_none_or(|list| list.len() <= LONGEST), "its input {index} is too long for a list");
        let values = elements(fact).or_else(|| Some(fact.ints()?.into_iter().map(Dim::Known).collect()));
        Ok(values.map_or(List::Unknown, List::Given))
    }

    /// The one integer in the input called `name`, unless that is omitted.
    pub(crate) fn scalar(&self, index: usize, name: &str) -> Result<Option<Dim>> {
        Ok(match self.list(index)? {
            List::Omitted => None,
            List::Unknown => Some(Dim::Unknown),
            List::Given(mut values) if values.len() == 1 => values.pop(),
            List::Given(_) => return Err(invalid!("its {name} must be one value")),
        })
    }

    /// A list that is an input from opset `since` on, and an attribute before.
    pub(crate) fn list_input_or_attribute(&self, attribute: &str, index: usize, since: i64) -> Result<List> {
        if self.version >= since {
            return self.list(index);
        }
        let given = |ints: &[i64]| List::Given(ints.iter().map(|&int| Dim::Known(int)).collect());
        Ok(self.ints(attribute)?.map_or(List::Omitted, given))
    }

    /// Refuses an input that is known not to hold integers.
    pub(crate) fn require_integer(&self, index: usize) -> Result<()> {
        let dtype = self.dtype(index);
        ensure!(dtype.is_integer() || dtype == DType::Undefined, "its input {index} must hold integers, not {dtype}");
        Ok(())
    }

    /// Refuses an input whose shape is known not to be `expected`.
    pub(crate) fn expect_dims<'d>(&self, index: usize, expected: impl IntoIterator<Item = &'d Dim>) -> Result<()> {
        let (Some(dims), expected) = (self.input(index).dims(), SmallVec::<[_; 6]>::from_iter(expected)) else {
            return Ok(());
        };
        let fits = dims.len() == expected.len() && !dims.iter().zip(&expected).any(|(a, b)| a.differs(b));
        ensure!(fits, "its input {index} must have shape {expected:?}, not {dims:?}");
        Ok(())
    }

    /// An attribute that names an element type.
    pub(crate) fn dtype_attribute(&self, name: &str) -> Result<Option<DType>> {
        let dtype =
            |number| DType::from_number(number).ok_or_else(|| invalid!("its {name}, {number}, is no element type"));
        Ok(self.int(name)?.map(dtype).transpose()?.filter(|&dtype| dtype != DType::Undefined))
    }
}

/// The numbers of elements before an axis, along it and after it.
pub(crate) fn split_at_axis(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}
