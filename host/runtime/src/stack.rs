//! Taking a tensor apart along an axis, and stacking one up, an item per round of a loop.

use tensorcell_ir::{DType, Shape, Tensor, Type};
use tensorcell_ops::{Error, Result, allocate};

/// An axis as an index. Negative ones count from the end.
pub(crate) fn axis_index(axis: i64, rank: usize) -> Result<usize> {
    let index = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&index| index < rank);
    index.ok_or_else(|| Error::Invalid(format!("axis {axis} is out of range for rank {rank}")))
}

/// The bytes in a block of this shape. At least 1, so that it can cut up the no bytes of an empty tensor.
fn block(dtype: DType, shape: &[usize]) -> Result<usize> {
    match dtype.bits() {
        bits @ 8.. => Ok(shape.iter().product::<usize>().saturating_mul(bits / 8).max(1)),
        _ => Err(Error::Unsupported(format!("element type {dtype}"))),
    }
}

/// The item at `index` along an axis, without that axis.
pub(crate) fn item(tensor: &Tensor, axis: usize, index: usize) -> Result<Tensor> {
    let mut shape = Shape::from(tensor.shape());
    let length = shape.remove(axis);
    let block = block(tensor.dtype(), &shape[axis..])?;
    let mut bytes = allocate(tensor.bytes().len() / length)?;
    let sources = tensor.bytes().chunks(block).skip(index).step_by(length);
    bytes.chunks_mut(block).zip(sources).for_each(|(target, source)| target.copy_from_slice(source));
    Ok(Tensor::from_bytes(tensor.dtype(), &shape, bytes.freeze())?)
}

/// Items of one type and shape, back to back.
#[derive(Default)]
pub(crate) struct Stack {
    form: Option<(DType, Shape)>,
    count: usize,
    bytes: Vec<u8>,
}

impl Stack {
    pub fn push(&mut self, item: &Tensor, max_bytes: usize) -> Result<()> {
        let (dtype, shape) = self.form.get_or_insert_with(|| (item.dtype(), item.shape().into()));
        if (*dtype, &shape[..]) != (item.dtype(), item.shape()) {
            return Err(Error::Invalid(format!("it stacks {dtype}{shape:?}, but a later round gives {}", item.ty())));
        }
        let size = self.bytes.len() + item.bytes().len();
        if size > max_bytes || self.bytes.try_reserve(item.bytes().len()).is_err() {
            return Err(Error::TooLarge(format!("{size} bytes")));
        }
        self.bytes.extend_from_slice(item.bytes());
        self.count += 1;
        Ok(())
    }

    /// The items along a new axis. If there are none, `expected` tells what they would have been.
    pub fn finish(self, (axis, backwards): (i64, bool), expected: &Type) -> Result<Tensor> {
        let from_type = || {
            let tensor = expected.tensor().filter(|tensor| tensor.dtype != DType::Undefined)?;
            let sizes = tensor.dims.iter().flatten().map(|dim| dim.known().map_or(0, |size| size.max(0) as usize));
            Some((tensor.dtype, sizes.collect()))
        };
        let unknown = || Error::Invalid("it runs no round, and its body does not declare what it stacks".into());
        let (dtype, mut shape) = self.form.or_else(from_type).ok_or_else(unknown)?;
        let axis = axis_index(axis, shape.len() + 1)?;
        let mut bytes = allocate(self.bytes.len())?;
        if let Some(size) = self.bytes.len().checked_div(self.count) {
            let block = block(dtype, &shape[axis..])?;
            for (round, item) in self.bytes.chunks(size.max(1)).enumerate() {
                let index = if backwards { self.count - 1 - round } else { round };
                for (outer, source) in item.chunks(block).enumerate() {
                    bytes[(outer * self.count + index) * block..][..block].copy_from_slice(source);
                }
            }
        }
        shape.insert(axis, self.count);
        Ok(Tensor::from_bytes(dtype, &shape, bytes.freeze())?)
    }
}
