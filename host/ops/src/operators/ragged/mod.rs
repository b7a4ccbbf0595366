//! Ragged tensors and their operators.

mod gather;
mod layout;
mod pointwise;
mod pool;
mod softmax;
mod value;

pub(crate) use pointwise::targets;
use tensorcell_ir::{Attributes, DType, Dim, Dims, Fact, Facts, Op, Site, Tensor, TensorType, Type};
pub use value::Ragged;
pub(crate) use value::integers;

use crate::framework::dispatch::{Checker, Kind};
use crate::framework::error::invalid;
use crate::{Call, Instance, Operator, Registry, Result, Slab, Threads, Value};

const RAGGED: Checker<Kind> = Kind::checker("ragged", |ty| matches!(ty, Type::Ragged(..)));

pub(crate) fn operators() -> Vec<Operator> {
    let parts = [layout::operators, pool::operators, softmax::operators, gather::operators];
    parts.iter().flat_map(|part| part()).map(Operator::any_kinds).collect()
}

/// What a rule knows of a ragged tensor.
#[derive(Clone, Copy)]
struct Known<'a> {
    dtype: DType,
    levels: usize,
    dims: Option<&'a [Dim]>,
}

impl<'a> Known<'a> {
    fn of(ty: &'a Type) -> Option<Self> {
        let Type::Ragged(ty, levels) = ty else { return None };
        Some(Self { dtype: ty.dtype, levels: *levels, dims: ty.dims.as_deref().filter(|dims| dims.len() > *levels) })
    }

    /// The type of the rows of all sequences.
    fn values(self) -> TensorType {
        let dims = self.dims.map(|dims| [&[Dim::Unknown], &dims[self.levels + 1..]].concat().into());
        TensorType { dtype: self.dtype, dims }
    }

    /// The type of the same sequences with other rows.
    fn with_values(self, values: &Fact) -> Type {
        cut(values, self.dims.map_or(Dim::Unknown, |dims| dims[0].clone()), self.levels)
    }
}

/// Applies `rule` to an input that must be ragged, unless nothing is known of it.
fn with_ragged(call: &Call<'_>, index: usize, rule: impl FnOnce(Known<'_>) -> Result<Facts>) -> Result<Facts> {
    match &call.input(index).ty {
        Type::Unknown => Ok(Facts::new()),
        ty => rule(Known::of(ty).ok_or_else(|| call.mismatch(index, "ragged(..)"))?),
    }
}

/// The type of `values` split into this many outermost sequences.
fn cut(values: &Fact, sequences: Dim, levels: usize) -> Type {
    let outer = [sequences].into_iter().chain(std::iter::repeat_n(Dim::Unknown, levels));
    let dims = values.dims().map(|dims| outer.chain(dims.iter().skip(1).cloned()).collect());
    Type::Ragged(TensorType { dtype: values.dtype(), dims }, levels)
}

/// A ragged type, or a dense one if it has no levels.
fn with_levels(dtype: DType, dims: Option<Dims>, levels: usize) -> Type {
    if levels == 0 { TensorType { dtype, dims }.into() } else { Type::Ragged(TensorType { dtype, dims }, levels) }
}

impl Ragged {
    /// The same sequences with other rows, of which there are as many.
    fn with_values(&self, values: Tensor) -> Value {
        Self { values, offsets: self.offsets.clone() }.into()
    }

    fn rank(&self) -> usize {
        self.offsets.len() + self.values.shape().len()
    }

    /// Where the rows of each sequence of a level start, and where the last one's end.
    fn row_offsets(&self, level: usize) -> std::sync::Arc<[usize]> {
        let inner = &self.offsets[level + 1..];
        inner.iter().fold(self.offsets[level].clone(), |outer, inner| outer.iter().map(|&at| inner[at]).collect())
    }
}

/// A node's dense operator, to apply to the rows of ragged tensors.
#[derive(Clone)]
struct Dense {
    op: Op,
    version: i64,
    attributes: Attributes,
}

impl Dense {
    fn of(call: &Call<'_>) -> Self {
        Self { op: call.op.clone(), version: call.version, attributes: call.attributes.clone() }
    }

    /// An operator of the newest opset along an axis.
    fn along(name: &str, axis: usize) -> Self {
        let mut attributes = Attributes::default();
        attributes.set("axis", axis as i64);
        Self { op: name.into(), version: crate::NEWEST_OPSET, attributes }
    }

    fn at<T>(&self, inputs: &[Option<Fact>], work: impl FnOnce(&Site<'_>) -> T) -> T {
        let Self { op, version, attributes } = self;
        let inputs = &Vec::from_iter(inputs.iter().map(Option::as_ref));
        work(&Site { op, version: *version, attributes, inputs, outputs: 1, module: None })
    }

    fn infer(&self, inputs: &[Option<Fact>]) -> Result<Fact> {
        let operator = Registry::standard().get(&self.op, self.version).ok_or_else(|| invalid!("it has no kernel"))?;
        Ok(self.at(inputs, |site| operator.infer(site))?.pop().unwrap_or_default())
    }

    fn run(&self, inputs: &[Option<Value>], threads: &dyn Threads) -> Result<Tensor> {
        let facts = Vec::from_iter(inputs.iter().map(|input| input.as_ref().map(Value::fact)));
        let instance = self.at(&facts, |site| Instance::new(Registry::standard(), site, &Slab::default()))?;
        instance.apply(inputs, threads, usize::MAX)?[0].tensor().cloned()
    }
}

/// The rows of `table` at `indices`.
pub(crate) fn take(table: &Tensor, indices: Tensor, threads: &dyn Threads) -> Result<Tensor> {
    Dense::along("Gather", 0).run(&[Some(table.clone().into()), Some(indices.into())], threads)
}
