//! Selected rows at run time.

use std::sync::Arc;

use tensorcell_ir::{Dim, Tensor, TensorType, Type};

use crate::Result;
use crate::framework::error::ensure;
use crate::operators::ragged::integers;

/// A sparse tensor that stores only some rows: the others are zero. Rows of the same index add up. Cloning shares the
/// data.
#[derive(Debug, Clone, PartialEq)]
pub struct SelectedRows {
    pub(crate) indices: Arc<[usize]>,
    pub(crate) values: Tensor,
    pub(crate) height: usize,
}

impl SelectedRows {
    /// Takes row `i` of `values` for row `indices[i]` of a tensor with `height` rows.
    pub fn new(indices: &Tensor, values: Tensor, height: usize) -> Result<Self> {
        let indices = integers(indices, "indices")?;
        let count = indices.len();
        let found = values.ty();
        ensure!(
            values.shape().first() == Some(&count),
            "{count} indices need as many rows, but the values are {found}"
        );
        ensure!(i64::try_from(height).is_ok(), "a height of {height} is out of range");
        for (at, index) in indices.iter().enumerate() {
            ensure!((0..height as i64).contains(index), "indices[{at}] is {index}, but there are {height} rows");
        }
        Ok(Self { indices: indices.iter().map(|&index| index as usize).collect(), values, height })
    }

    /// For each row of the values, its index in the dense tensor.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// The same as a new `i64` vector.
    pub fn index_tensor(&self) -> Tensor {
        Tensor::vector(self.indices.iter().map(|&index| index as i64).collect())
    }

    /// The rows.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// How many rows the dense tensor has.
    pub fn height(&self) -> usize {
        self.height
    }

    /// The type.
    pub fn ty(&self) -> Type {
        let sizes = [&self.height].into_iter().chain(&self.values.shape()[1..]);
        Type::SelectedRows(TensorType::new(self.values.dtype(), sizes.map(|&size| Dim::Known(size as i64))))
    }
}
