//! Slices a loop's scan inputs and stacks its scan outputs, one item per iteration.

use tensorcell_ir::{Bytes, DType, Shape, Tensor, Type};
use tensorcell_ops::{Error, Result, allocate, capacity};

/// An axis as an index. Negative ones count from the end.
pub(crate) fn axis_index(axis: i64, rank: usize) -> Result<usize> {
    let index = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&index| index < rank);
    index.ok_or_else(|| Error::Invalid(format!("axis {axis} is out of range for rank {rank}")))
}

/// The number of bytes, or strings, in a block of this shape. At least 1, so that it is a valid chunk size.
fn block(dtype: DType, shape: &[usize]) -> Result<usize> {
    let width = if dtype == DType::String { 1 } else { dtype.bits() / 8 };
    match width {
        0 => Err(Error::Unsupported(format!("element type {dtype}"))),
        _ => Ok(shape.iter().product::<usize>().saturating_mul(width).max(1)),
    }
}

/// The item at `index` along an axis, without that axis.
pub(crate) fn item(tensor: &Tensor, axis: usize, index: usize) -> Result<Tensor> {
    let mut shape = Shape::from(tensor.shape());
    let length = shape.remove(axis);
    let block = block(tensor.dtype(), &shape[axis..])?;
    if let Some(strings) = tensor.strings() {
        let picked = strings.chunks(block).skip(index).step_by(length).flatten();
        return Ok(Tensor::from_strings(&shape, picked.cloned().collect())?);
    }
    let mut bytes = allocate(tensor.bytes().len() / length)?;
    let sources = tensor.bytes().chunks(block).skip(index).step_by(length);
    for (target, source) in bytes.chunks_mut(block).zip(sources) {
        target.copy_from_slice(source);
    }
    Ok(Tensor::from_bytes(tensor.dtype(), &shape, bytes.freeze())?)
}

/// Items of one type and shape, back to back.
#[derive(Default)]
pub(crate) struct Stack {
    spec: Option<(DType, Shape)>,
    count: usize,
    bytes: Vec<u8>,
    strings: Vec<Bytes>,
}

/// Makes room for `more` elements.
fn grow<T>(elements: &mut Vec<T>, more: usize, max_bytes: usize) -> Result<&mut Vec<T>> {
    let size = elements.len().saturating_add(more).saturating_mul(size_of::<T>());
    if size > max_bytes
        || (elements.capacity() - elements.len() < more && !capacity::admits(size))
        || tensorcell_ir::memory::fallible(|| elements.try_reserve(more)).is_err()
    {
        return Err(Error::TooLarge(format!("{size} bytes")));
    }
    Ok(elements)
}

/// Copies `count` items into `out`, interleaving their blocks. This stacks them along an inner axis.
fn interleave<T: Clone>(items: &[T], count: usize, block: usize, backwards: bool, out: &mut [T]) {
    for (iteration, item) in items.chunks((items.len() / count.max(1)).max(1)).enumerate() {
        let index = if backwards { count - 1 - iteration } else { iteration };
        for (outer, source) in item.chunks(block).enumerate() {
            out[(outer * count + index) * block..][..block].clone_from_slice(source);
        }
    }
}

impl Stack {
    pub fn push(&mut self, item: &Tensor, max_bytes: usize) -> Result<()> {
        let (dtype, shape) = self.spec.get_or_insert_with(|| (item.dtype(), item.shape().into()));
        if (*dtype, &shape[..]) != (item.dtype(), item.shape()) {
            return Err(Error::Invalid(format!("it stacks {dtype}{shape:?}, but a later round gives {}", item.ty())));
        }
        match item.strings() {
            Some(strings) => grow(&mut self.strings, strings.len(), max_bytes)?.extend_from_slice(strings),
            None => grow(&mut self.bytes, item.bytes().len(), max_bytes)?.extend_from_slice(item.bytes()),
        }
        self.count += 1;
        Ok(())
    }

    /// Pads the stack with zero items, up to `count`.
    pub fn pad(&mut self, count: usize, max_bytes: usize) -> Result<()> {
        fn fill<T: Clone + Default>(elements: &mut Vec<T>, from: usize, to: usize, max_bytes: usize) -> Result<()> {
            let more = (elements.len() / from.max(1)).saturating_mul(to - from);
            grow(elements, more, max_bytes).map(|elements| elements.resize(elements.len() + more, T::default()))
        }
        let had = std::mem::replace(&mut self.count, count);
        fill(&mut self.bytes, had, count, max_bytes).and(fill(&mut self.strings, had, count, max_bytes))
    }

    /// Stacks the items along a new axis. If there are none, their type is taken from `expected`.
    pub fn finish(self, (axis, backwards): (i64, bool), expected: &Type) -> Result<Tensor> {
        let from_type = || {
            let tensor = expected.tensor().filter(|tensor| tensor.dtype != DType::Undefined)?;
            let sizes = tensor.dims.iter().flatten().map(|dim| dim.known().map_or(0, |size| size.max(0) as usize));
            Some((tensor.dtype, sizes.collect()))
        };
        let unknown = || Error::Invalid("it runs no round, and its body does not declare what it stacks".into());
        let (dtype, mut shape) = self.spec.or_else(from_type).ok_or_else(unknown)?;
        let axis = axis_index(axis, shape.len() + 1)?;
        let block = block(dtype, &shape[axis..])?;
        shape.insert(axis, self.count);
        if dtype == DType::String {
            let mut strings = self.strings.clone();
            interleave(&self.strings, self.count, block, backwards, &mut strings);
            return Ok(Tensor::from_strings(&shape, strings)?);
        }
        let mut bytes = allocate(self.bytes.len())?;
        interleave(&self.bytes, self.count, block, backwards, &mut bytes);
        Ok(Tensor::from_bytes(dtype, &shape, bytes.freeze())?)
    }
}
