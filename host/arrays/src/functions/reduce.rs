//! Reductions, running totals and matrix products. A deferred operand of a reduction is never stored whole.

use smallvec::SmallVec;
use tensorcell_ir::DType::{self, *};
use tensorcell_ir::{Dim, Fact, Shape, Tensor};
use tensorcell_ops::{Output, View};

use super::axis_of;
use crate::array::check_rank;
use crate::error::{ensure, tuple};
use crate::expression::{CHUNK, run};
use crate::operator::{cached, dense_kernel};
use crate::promotion::{accumulator, common_type};
use crate::{Array, Context, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reduction {
    Sum,
    Prod,
    Mean,
    Max,
    Min,
    Any,
    All,
}

impl Reduction {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "sum" => Self::Sum,
            "prod" => Self::Prod,
            "mean" => Self::Mean,
            "max" => Self::Max,
            "min" => Self::Min,
            "any" => Self::Any,
            "all" => Self::All,
            _ => return None,
        })
    }

    fn operator(self) -> &'static str {
        match self {
            Self::Sum | Self::Mean => "ReduceSum",
            Self::Prod => "ReduceProd",
            Self::Max | Self::Any => "ReduceMax",
            Self::Min | Self::All => "ReduceMin",
        }
    }

    /// The type that elements of `dtype` are reduced in, and that of the result.
    fn types(self, dtype: DType) -> (DType, DType) {
        match self {
            Self::Any | Self::All => (Bool, Bool),
            Self::Max | Self::Min => (if matches!(dtype, I16 | U16) { I32 } else { dtype }, dtype),
            _ if dtype.is_float() => (accumulator(dtype), dtype),
            Self::Mean => (F64, F64),
            Self::Sum | Self::Prod => (accumulator(dtype), accumulator(dtype)),
        }
    }
}

/// The number of elements before, along and after a range of axes.
fn split(shape: &[usize], axes: std::ops::Range<usize>) -> [usize; 3] {
    [&shape[..axes.start], &shape[axes.clone()], &shape[axes.end..]].map(|sizes| sizes.iter().product())
}

impl Context<'_> {
    /// Reduces the middle axis of an array that is read as having the shape `sizes`.
    fn reduce_middle(&mut self, operator: &'static str, x: &Array, sizes: [usize; 3], result: DType) -> Result<Array> {
        let [outer, size, inner] = sizes;
        let dtype = x.dtype;
        let takes_axes = operator.starts_with("Reduce");
        let inputs = || [Fact::tensor(dtype, [const { Dim::Unknown }; 3]), Tensor::vector(vec![1i64]).into()];
        let count = 1 + usize::from(takes_axes);
        let kernel = cached((operator, dtype, result), || dense_kernel(operator, dtype, &inputs()[..count]))?;
        let reduce = |[outer, size]: [usize; 2], bytes: &[u8], out: &mut [u8]| {
            let views = [Some(View { dtype, shape: &[outer, size, inner], bytes }), Some(View::new(&[1], &[1i64]))];
            Ok(run(&kernel, &views[..count], Output { dtype: result, shape: &[outer, 1, inner], bytes: out })?)
        };
        let row_bytes = inner * result.bits() / 8;

        let rows = CHUNK / inner.max(1);
        if takes_axes && outer == 1 && rows >= 4 && size > rows && inner > 0 {
            let parts = size.div_ceil(rows);
            let mut partial = self.buffer(parts * row_bytes)?;
            self.for_each_chunk(x, rows * inner, 1, |first, bytes| {
                let out = &mut partial[first / (rows * inner) * row_bytes..][..row_bytes];
                reduce([1, bytes.len() / x.width() / inner], bytes, out)
            })?;
            let partial = Array::from_buffer(result, &[parts, inner], partial);
            return self.reduce_middle(operator, &partial, [1, parts, inner], result);
        }

        let mut buffer = self.buffer(outer * row_bytes)?;
        let slab = size * inner;
        if slab == 0 && !buffer.is_empty() {
            reduce([outer, 0], &[], &mut buffer)?;
        }
        self.for_each_chunk(x, (CHUNK / slab.max(1)).max(1) * slab, 1, |first, bytes| {
            let slabs = bytes.len() / x.width() / slab;
            reduce([slabs, size], bytes, &mut buffer[first / slab * row_bytes..][..slabs * row_bytes])
        })?;
        Ok(Array::from_buffer(result, &[outer, inner], buffer))
    }

    pub(super) fn reduce(&mut self, how: Reduction, x: &Array, axes: &[i64], keep: bool) -> Result<Array> {
        check_rank(axes.len())?;
        let mut is_reduced = SmallVec::<[bool; 8]>::from_elem(false, x.shape.len());
        let mut count = 1;
        for &axis in axes {
            let at = axis_of(axis, x.shape.len())?;
            ensure!(!std::mem::replace(&mut is_reduced[at], true), Value, "axis {axis} is named twice");
            count *= x.shape[at];
        }
        let is_extreme = matches!(how, Reduction::Max | Reduction::Min);
        ensure!(count > 0 || !is_extreme, Value, "it needs an element, but the array has shape {}", tuple(&x.shape));

        let (dtype, result_type) = how.types(x.dtype);
        let mut result = self.cast(x, dtype)?;
        let mut shape = x.shape.clone();
        // Each run of adjacent axes is reduced as one.
        let mut start = 0;
        for run in is_reduced.chunk_by(PartialEq::eq) {
            let axes = start..start + run.len();
            start = axes.end;
            if run[0] {
                result = self.reduce_middle(how.operator(), &result, split(&shape, axes.clone()), dtype)?;
                shape[axes].fill(1);
            }
        }
        if how == Reduction::Mean {
            let count = self.scalar(count as f64)?;
            let operands = [result, self.cast(&count, dtype)?];
            result = self.function("divide", &operands)?;
        }
        let kept = shape.iter().zip(&is_reduced).filter(|&(_, &is_reduced)| keep || !is_reduced);
        Ok(self.cast(&result, result_type)?.reshaped(&Shape::from_iter(kept.map(|(&size, _)| size))))
    }

    pub(super) fn arg_reduce(&mut self, operator: &'static str, x: &Array, axis: i64) -> Result<Array> {
        let axis = axis_of(axis, x.shape.len())?;
        ensure!(x.shape[axis] > 0, Value, "it needs an element, but the array has shape {}", tuple(&x.shape));
        let numbers = self.cast(x, if x.dtype == Bool { U8 } else { x.dtype })?;
        let mut shape = x.shape.clone();
        shape.remove(axis);
        Ok(self.reduce_middle(operator, &numbers, split(&x.shape, axis..axis + 1), I64)?.reshaped(&shape))
    }

    pub(super) fn accumulate(&mut self, operator: &str, x: &Array, axis: i64) -> Result<Array> {
        let axis = axis_of(axis, x.shape.len())?;
        let dtype = if x.dtype.is_float() { x.dtype } else { accumulator(x.dtype) };
        let inputs = [self.cast(x, dtype)?, self.scalar(axis as i64)?];
        self.apply_one(operator, &inputs)
    }

    pub(super) fn matmul(&mut self, a: &Array, b: &Array) -> Result<Array> {
        let result_type = common_type([a, b])?;
        let dtype = if result_type.is_float() { result_type } else { I64 };
        let inputs = [self.cast(a, dtype)?, self.cast(b, dtype)?];
        let product = self.apply_one("MatMul", &inputs)?;
        self.cast(&product, result_type)
    }
}
