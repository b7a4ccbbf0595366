//! The ragged tensor at run time.

use std::sync::Arc;

use tensorcell_ir::{Dim, Tensor, TensorType, Type};

use crate::Result;
use crate::framework::error::{ensure, invalid};

/// The offsets of each level, the outermost first.
pub(crate) type Levels = Arc<[Arc<[usize]>]>;

/// A tensor whose rows are split into nested sequences. Cloning shares its data.
///
/// Sequence `i` of a level holds the items from `offsets[i]` up to `offsets[i + 1]`. Those are the sequences of the next
/// level, or for the last level the rows.
#[derive(Debug, Clone, PartialEq)]
pub struct Ragged {
    pub(crate) values: Tensor,
    pub(crate) offsets: Levels,
}

impl Ragged {
    /// Splits the rows of `values` by a vector of integer offsets for each level, the outermost first. Each starts at
    /// 0, never decreases, and ends at the number of items that it splits.
    pub fn new(values: Tensor, offsets: &[Tensor]) -> Result<Self> {
        let levels = offsets.len();
        ensure!((1..=Type::MAX_LEVELS).contains(&levels), "a ragged tensor has 1 to {} levels", Type::MAX_LEVELS);
        let mut items = *values.shape().first().ok_or_else(|| invalid!("{} has no rows to cut", values.ty()))?;
        let mut checked = Vec::with_capacity(levels);
        for (level, offsets) in offsets.iter().enumerate().rev() {
            let name = if levels == 1 { "offsets".into() } else { format!("offsets[{level}]") };
            let offsets = integers(offsets, &name)?;
            let (first, last) =
                offsets.first().zip(offsets.last()).ok_or_else(|| invalid!("{name} must start at 0"))?;
            ensure!(*first == 0, "{name} must start at 0, not {first}");
            if let Some(at) = offsets.windows(2).position(|pair| pair[0] > pair[1]) {
                let before = offsets[at];
                let after = offsets[at + 1];
                return Err(invalid!("{name} must not fall, but {name}[{}] is {after} after {before}", at + 1));
            }
            let cut = if level + 1 == levels { "rows" } else { "sequences in the next level" };
            ensure!(*last as u64 == items as u64, "{name} must end at {items}, the number of {cut}, not {last}");
            items = offsets.len() - 1;
            checked.push(offsets.iter().map(|&offset| offset as usize).collect());
        }
        Ok(Self { values, offsets: checked.into_iter().rev().collect() })
    }

    /// The rows of all sequences, one after another.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// The offsets of each level, the outermost first.
    pub fn offsets(&self) -> impl ExactSizeIterator<Item = &[usize]> {
        self.offsets.iter().map(|level| &level[..])
    }

    /// The same as new `i64` vectors.
    pub fn offset_tensors(&self) -> impl Iterator<Item = Tensor> {
        self.offsets().map(|level| Tensor::vector(level.iter().map(|&offset| offset as i64).collect()))
    }

    /// The type.
    pub fn ty(&self) -> Type {
        let levels = self.offsets.len();
        let size = |&size: &usize| Dim::Known(size as i64);
        let outer = [size(&(self.offsets[0].len() - 1))].into_iter().chain(std::iter::repeat_n(Dim::Unknown, levels));
        Type::Ragged(
            TensorType::new(self.values.dtype(), outer.chain(self.values.shape()[1..].iter().map(size))),
            levels,
        )
    }
}

/// The elements of a vector of integers, which messages call `name`.
pub(crate) fn integers(tensor: &Tensor, name: &str) -> Result<Vec<i64>> {
    let elements = (tensor.shape().len() == 1 && tensor.dtype().is_integer()).then(|| tensor.to_i64s()).flatten();
    elements.ok_or_else(|| invalid!("{name} must be a vector of integers, such as i64[?], not {}", tensor.ty()))
}
