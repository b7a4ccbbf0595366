//! NumPy's broadcasting, on symbolic dimensions and on exact shapes.

use tensorcell_ir::{Dim, Dims, Shape};

use crate::Result;
use crate::framework::error::invalid;
use crate::kernels::strided::StridedLayout;

/// How to read a tensor as if it had a larger shape, one range of elements at a time.
#[derive(PartialEq)]
pub struct Broadcast(StridedLayout<1>);

impl Broadcast {
    /// Whether `source` can be broadcast to `shape` without changing it.
    pub fn fits(source: &[usize], shape: &[usize]) -> bool {
        source.len() <= shape.len() && source.iter().rev().zip(shape.iter().rev()).all(|(a, b)| *a == 1 || a == b)
    }

    /// For a source that [`fits`](Self::fits).
    pub fn new(source: &[usize], shape: &[usize]) -> Self {
        Self(StridedLayout::broadcast([source], shape))
    }

    /// The number of elements after which the broadcast tensor repeats, or its length if it does not.
    pub fn period(&self) -> usize {
        let axes = self.0.outer.iter().chain([&self.0.inner]);
        axes.skip_while(|(_, step)| *step == [0]).map(|(size, _)| size).product()
    }

    /// Whether the `len` elements from `first` on are followed by the same again, whatever the tensor holds.
    pub fn repeats(&self, first: usize, len: usize) -> bool {
        let (run, step) = self.0.inner;
        len.is_multiple_of(self.period()) || step == [0] && first % run + 2 * len <= run
    }

    /// Fills `out` with the elements from number `first` on, each of `width` bytes.
    pub fn copy(&self, source: &[u8], width: usize, first: usize, out: &mut [u8]) {
        self.0.copy_from(source, width, first, out);
    }
}

/// The dimensions of the result of broadcasting two tensors.
pub(crate) fn broadcast_dims(a: &[Dim], b: &[Dim]) -> Result<Dims> {
    let rank = a.len().max(b.len());
    let at =
        |dims: &[Dim], axis: usize| (axis + dims.len()).checked_sub(rank).map_or(Dim::Known(1), |i| dims[i].clone());
    let merge = |axis| match (at(a, axis), at(b, axis)) {
        (Dim::Known(1), dim) | (dim, Dim::Known(1)) => Ok(dim),
        (Dim::Known(x), Dim::Known(y)) if x != y => Err(invalid!("shapes {a:?} and {b:?} do not broadcast")),
        (dim @ Dim::Known(_), _) | (_, dim @ Dim::Known(_)) => Ok(dim),
        (x, y) => Ok(if x.same(&y) { x } else { x.broadcast(&y) }),
    };
    (0..rank).map(merge).collect()
}

/// The strides, in elements, that read a row-major tensor of `shape` as if it were broadcast to `rank` axes.
pub(crate) fn broadcast_strides(shape: &[usize], rank: usize) -> Shape {
    let mut strides = Shape::from_elem(0, rank);
    let mut step = 1;
    for (stride, &size) in strides.iter_mut().rev().zip(shape.iter().rev()) {
        *stride = if size == 1 { 0 } else { step };
        step *= size;
    }
    strides
}

/// Where element number `index` of a row-major `shape` lies under other strides.
pub(crate) fn strided_offset(mut index: usize, shape: &[usize], strides: &[usize]) -> usize {
    let mut offset = 0;
    for (&size, &stride) in shape.iter().zip(strides).rev() {
        offset += index % size * stride;
        index /= size;
    }
    offset
}

/// Refuses `dims` if they cannot be broadcast to `target` without changing it.
pub(crate) fn check_broadcasts_to(dims: &[Dim], target: &[Dim]) -> Result<()> {
    let clash = |(dim, target): (&Dim, &Dim)| dim.known().is_some_and(|size| size != 1) && dim.differs(target);
    let fits = dims.len() <= target.len() && !dims.iter().rev().zip(target.iter().rev()).any(clash);
    if fits { Ok(()) } else { Err(invalid!("shape {dims:?} does not broadcast to {target:?}")) }
}
