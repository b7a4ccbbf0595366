//! Functions that make ranges, and that rearrange elements.

use std::sync::Arc;

use tensorcell_ir::{DType, Shape};
use tensorcell_ops::Broadcast;

use super::{axis_of, shape_of};
use crate::array::{Data, check_rank, checked_len};
use crate::error::{ensure, invalid, tuple, unsupported};
use crate::expression::{Operation, with_width};
use crate::promotion::common_type;
use crate::{Array, Context, Result};

pub(super) fn broadcast_shapes<'a>(shapes: impl Iterator<Item = &'a [usize]> + Clone) -> Result<Shape> {
    let mut common = Shape::from_elem(1, shapes.clone().map(<[usize]>::len).max().unwrap_or(0));
    for shape in shapes.clone() {
        for (common, &size) in common.iter_mut().rev().zip(shape.iter().rev()).filter(|(_, size)| **size != 1) {
            let all = || Vec::from_iter(shapes.clone().take(8).map(tuple)).join(" and ");
            ensure!(*common == 1 || *common == size, Value, "shapes {} do not broadcast", all());
            *common = size;
        }
    }
    checked_len(&common)?;
    Ok(common)
}

/// One size may be -1, and is then whatever the others leave.
pub(super) fn reshape(x: &Array, sizes: &[i64]) -> Result<Array> {
    check_rank(sizes.len())?;
    let open = sizes.iter().position(|&size| size == -1);
    let known = Vec::from_iter(sizes.iter().enumerate().map(|(axis, &size)| if Some(axis) == open { 1 } else { size }));
    let mut shape = shape_of(&known)?;
    let mismatch = || invalid!(Value, "an array of shape {} cannot take the shape {sizes:?}", tuple(&x.shape));
    if let Some(axis) = open {
        shape[axis] = x.size().checked_div(shape.iter().product()).ok_or_else(mismatch)?;
    }
    if shape.iter().product::<usize>() == x.size() { Ok(x.reshaped(&shape)) } else { Err(mismatch()) }
}

impl Context<'_> {
    pub(super) fn arange(&mut self, start: i64, stop: i64, step: i64) -> Result<Array> {
        ensure!(step != 0, Value, "the step cannot be 0");
        let distance = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
        let len = (distance.max(0) as u64).div_ceil(step.unsigned_abs());
        let len = checked_len(&[usize::try_from(len).unwrap_or(usize::MAX)])?;
        Ok(self.collect((0..len).map(|at| start.wrapping_add((at as i64).wrapping_mul(step))))?.into_vector())
    }

    /// The same bytes as elements of another type. The size of the last axis makes up for a change of width.
    pub(super) fn view(&mut self, x: &Array, dtype: DType) -> Result<Array> {
        // Kernels rely on a boolean being 0 or 1.
        if dtype.bits() == 0 || (dtype == DType::Bool && x.dtype != dtype) {
            return Err(unsupported(dtype));
        }
        let mut shape = x.shape.clone();
        if dtype.bits() != x.dtype.bits() {
            let bits = shape.pop().map(|size| size as u64 * x.dtype.bits() as u64);
            let bits = bits.filter(|bits| bits.is_multiple_of(dtype.bits() as u64));
            let bits = bits.ok_or_else(|| invalid!(Value, "shape {} has no whole rows of {dtype}", tuple(&x.shape)))?;
            shape.push(usize::try_from(bits / dtype.bits() as u64).unwrap_or(usize::MAX));
        }
        checked_len(&shape)?;
        Ok(Array::new(dtype, &shape, Data::Stored(self.store(x)?)))
    }

    /// The array repeated along its axes of size 1, and along new first axes.
    pub fn broadcast_to(&mut self, x: &Array, shape: &[usize]) -> Result<Array> {
        let from = &x.shape;
        ensure!(Broadcast::fits(from, shape), Value, "shape {} does not broadcast to {}", tuple(from), tuple(shape));
        if x.size() == shape.iter().product::<usize>() {
            return Ok(x.reshaped(shape));
        }
        let layout = Arc::new(Broadcast::new(from, shape));
        let source = self.store(x)?;
        self.defer(x.dtype, shape, Operation::Broadcast { source, layout })
    }

    /// The arrays, each in the shape that they broadcast to together.
    pub fn broadcast<const N: usize>(&mut self, mut arrays: [Array; N]) -> Result<[Array; N]> {
        let shape = broadcast_shapes(arrays.iter().map(Array::shape))?;
        for array in &mut arrays {
            *array = self.broadcast_to(array, &shape)?;
        }
        Ok(arrays)
    }

    pub(super) fn permute_dims(&mut self, x: &Array, axes: &[i64]) -> Result<Array> {
        let rank = x.shape.len();
        ensure!(axes.len() == rank, Value, "there are {} axes for an array with {rank}", axes.len());
        let order = axes.iter().map(|&axis| axis_of(axis, rank)).collect::<Result<Vec<_>>>()?;
        let is_complete = (0..rank).all(|axis| order.contains(&axis));
        ensure!(is_complete, Value, "the axes must name each of the array's {rank} axes once");
        if order.is_sorted() {
            return Ok(x.clone());
        }
        self.apply_one(&format!("Transpose<perm={order:?}>"), std::slice::from_ref(x))
    }

    pub(super) fn concat(&mut self, parts: &[Array], axis: i64) -> Result<Array> {
        let first = parts.first().ok_or_else(|| invalid!(Value, "it needs at least one array"))?;
        ensure!(!first.shape.is_empty(), Value, "arrays without axes cannot be concatenated");
        let axis = axis_of(axis, first.shape.len())?;
        let dtype = common_type(parts)?;
        let mut shape = first.shape.clone();
        shape[axis] = 0;
        for part in parts {
            let agree = |at: usize| at == axis || part.shape[at] == shape[at];
            let fits = part.shape.len() == shape.len() && (0..shape.len()).all(agree);
            ensure!(fits, Value, "shapes {} and {} differ off axis {axis}", tuple(&first.shape), tuple(&part.shape));
            shape[axis] = shape[axis].saturating_add(part.shape[axis]);
        }
        let len = checked_len(&shape)?;
        let parts = parts.iter().map(|part| self.convert(part, dtype)).collect::<Result<Vec<_>>>()?;
        if shape[..axis].iter().any(|&size| size != 1) {
            return self.apply_one(&format!("Concat<axis={axis}>"), &parts);
        }
        // The parts follow each other in memory, so deferred ones are evaluated in place.
        let mut buffer = self.buffer(len * dtype.bits() / 8)?;
        let mut rest = &mut buffer[..];
        for part in &parts {
            let fuel = self.prepare(part)?;
            self.fill(part, fuel, rest.split_off_mut(..part.byte_size()).expect("the sizes add up"))?;
        }
        Ok(Array::from_buffer(dtype, &shape, buffer))
    }

    pub(super) fn repeat(&mut self, x: &Array, counts: &Array, axis: i64) -> Result<Array> {
        let axis = axis_of(axis, x.shape.len())?;
        let size = x.shape[axis];
        if x.shape.len() > 1 {
            let positions = self.arange(0, size as i64, 1)?;
            let positions = self.repeat(&positions, counts, 0)?;
            return self.take(x, &positions, axis);
        }
        let counts = self.broadcast_to(counts, &[size])?;
        let lists = self.lists(&counts)?;
        let source = self.store(x)?;
        let mut buffer = self.buffer(lists.total * x.width())?;
        self.meter.charge_each(lists.total + 4 * size, 1)?;
        with_width!(x.width(), W => {
            let out = buffer.as_chunks_mut::<W>().0;
            lists.ranges().zip(source.as_ref().as_chunks::<W>().0).for_each(|(range, &value)| out[range].fill(value));
        });
        Ok(Array::from_buffer(x.dtype, &[lists.total], buffer))
    }
}
