//! Comparing the items of a batch, wherever a tensor keeps them.

use std::ops::Range;

use tensorcell_ir::{Dim, Shape, Tensor};

use super::difference::{Difference, Expected};

/// A tensor of `count` items, some of which are to be compared.
#[derive(Clone)]
pub(super) struct Items<'a> {
    pub tensor: &'a Tensor,
    pub count: usize,
    pub chosen: Range<usize>,
}

impl Items<'_> {
    /// The chosen items as a vector, if each has runs of `stride` elements.
    fn gather(&self, stride: usize) -> Option<Tensor> {
        let length = self.tensor.len() / self.count * self.chosen.len();
        gather(self.tensor, self.count, stride, self.chosen.clone(), &[length])
    }
}

/// The slices at these indices of an axis, which wrap around.
pub(super) fn take(tensor: &Tensor, axis: usize, indices: Range<usize>) -> Option<Tensor> {
    let mut shape = Shape::from(tensor.shape());
    let count = std::mem::replace(shape.get_mut(axis)?, indices.len());
    gather(tensor, count, shape[axis + 1..].iter().product(), indices, &shape)
}

/// Reads the tensor as `[_, count, stride]`, and picks along the middle axis.
fn gather(tensor: &Tensor, count: usize, stride: usize, indices: Range<usize>, shape: &[usize]) -> Option<Tensor> {
    fn pick<T: Clone>(all: &[T], count: usize, run: usize, indices: Range<usize>) -> Vec<T> {
        let mut picked = Vec::new();
        for block in all.chunks_exact((count * run).max(1)) {
            indices.clone().for_each(|index| picked.extend_from_slice(&block[index % count * run..][..run]));
        }
        picked
    }
    match tensor.strings() {
        Some(strings) => Tensor::from_strings(shape, pick(strings, count, stride, indices)).ok(),
        None => {
            let width = Some(tensor.dtype().bits() / 8).filter(|&width| width > 0)?;
            Tensor::from_bytes(tensor.dtype(), shape, pick(tensor.bytes(), count, stride * width, indices).into()).ok()
        }
    }
}

/// The distances at which the `count` items of a tensor may lie: they may be folded into any of its dynamic axes.
pub(super) fn strides(tensor: &Tensor, count: usize, dims: Option<&[Dim]>) -> Vec<usize> {
    let shape = tensor.shape();
    let is_dynamic = |axis: usize| dims.and_then(|dims| dims.get(axis)?.known()).is_none();
    let mut strides = Vec::new();
    for axis in (0..shape.len()).filter(|&axis| is_dynamic(axis) && shape[axis].is_multiple_of(count)) {
        let folded = shape[axis] / count;
        let trailing: usize = shape[axis + 1..].iter().product();
        strides.extend((1..=folded).rev().filter(|&it| folded.is_multiple_of(it)).map(|inner| inner * trailing));
    }
    strides
}

/// Succeeds if, at one of the strides, each pair agrees. The error is the difference at the first stride.
pub(super) fn agree(pairs: &[[Items<'_>; 2]], strides: &[usize], tolerance: f64) -> Result<(), Difference> {
    let mut first = None;
    for &stride in strides {
        let compare = |[expected, found]: &[Items<'_>; 2]| {
            let (expected, found) = expected.gather(stride).zip(found.gather(stride)).ok_or(Difference::Other)?;
            Expected::new(expected, tolerance).distance(&found).map(drop)
        };
        match pairs.iter().try_for_each(compare) {
            Ok(()) => return Ok(()),
            Err(difference) => _ = first.get_or_insert(difference),
        }
    }
    Err(first.unwrap_or(Difference::Other))
}

/// Whether `larger` has `count` items where `smaller` has `fewer`, along one axis.
pub(super) fn grows_in_proportion(smaller: &Tensor, fewer: usize, larger: &Tensor, count: usize) -> bool {
    let mut different = smaller.shape().iter().zip(larger.shape()).filter(|(a, b)| a != b);
    smaller.shape().len() == larger.shape().len()
        && different.next().is_some_and(|(small, large)| small * count == large * fewer)
        && different.next().is_none()
}
