//! The memory layout of the heads of queries, keys, values and results, so that none needs a transpose.

use std::ops::Range;

use tensorcell_ir::Dim;

use crate::Result;
use crate::framework::error::{ensure, invalid};

/// The order of a tensor's axes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    /// Batch, heads, rows and width.
    HeadsFirst,
    /// Batch, rows, heads and width.
    RowsFirst,
    /// Batch, rows, and this many heads concatenated in the last axis.
    Joined(usize),
}

impl Order {
    /// The order of an operand of ONNX's operators. If it has three axes, an attribute gives the number of heads.
    pub fn of_rank(rank: usize, heads: Option<i64>, attribute: &str) -> Result<Self> {
        match (rank, heads.and_then(|heads| usize::try_from(heads).ok())) {
            (4, _) => Ok(Self::HeadsFirst),
            (3, Some(heads @ 1..)) => Ok(Self::Joined(heads)),
            (3, _) => Err(invalid!("with three axes it needs a positive {attribute}")),
            _ => Err(invalid!("it needs three or four axes, but has {rank}")),
        }
    }

    /// Batch, heads, rows and width.
    pub fn dims(self, dims: &[Dim]) -> Result<[Dim; 4]> {
        match (self, dims) {
            (Self::HeadsFirst, [batch, heads, rows, width]) | (Self::RowsFirst, [batch, rows, heads, width]) => {
                Ok([batch, heads, rows, width].map(Dim::clone))
            }
            (Self::Joined(heads), [batch, rows, all]) => {
                let width = all.div_exact(&heads.into());
                ensure!(width.is_some() || all.known().is_none(), "shape {dims:?} cannot be cut into {heads} heads");
                Ok([batch.clone(), heads.into(), rows.clone(), width.unwrap_or(Dim::Unknown)])
            }
            _ => Err(invalid!("its operand of shape {dims:?} has the wrong number of axes")),
        }
    }

    /// The layout of a shape that [`dims`](Self::dims) accepts.
    pub fn layout(self, shape: &[usize]) -> Layout {
        let (heads, rows, width) = match self {
            Self::HeadsFirst => (shape[1], shape[2], shape[3]),
            Self::RowsFirst => (shape[2], shape[1], shape[3]),
            Self::Joined(heads) => (heads, shape[1], shape[2] / heads),
        };
        let (head_stride, stride) =
            if self == Self::HeadsFirst { (rows * width, width) } else { (width, heads * width) };
        Layout { batches: shape[0], heads, rows, width, head_stride, stride }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub batches: usize,
    pub heads: usize,
    pub rows: usize,
    pub width: usize,
    head_stride: usize,
    /// The stride between the rows of a head.
    pub stride: usize,
}

impl Layout {
    /// The offset of a row for one of `heads` query heads. Adjacent query heads share a head if this tensor has fewer,
    /// and a batch of one is broadcast.
    pub fn start(&self, batch: usize, head: usize, heads: usize, row: usize) -> usize {
        let batch = if self.batches == 1 { 0 } else { batch };
        batch * self.heads * self.rows * self.width + head / (heads / self.heads) * self.head_stride + row * self.stride
    }
}

/// Queries, keys or values.
#[derive(Clone, Copy)]
pub(super) struct Heads<'a> {
    pub data: &'a [f32],
    pub layout: Layout,
}

impl<'a> Heads<'a> {
    /// Some rows of one of `heads` heads.
    #[inline(always)]
    pub fn rows(self, batch: usize, head: usize, heads: usize, rows: Range<usize>) -> impl Iterator<Item = &'a [f32]> {
        let first = self.layout.start(batch, head, heads, 0);
        let rows = if self.layout.width == 0 { 0..0 } else { rows };
        rows.map(move |row| &self.data[first + row * self.layout.stride..][..self.layout.width])
    }
}

/// Rejects keys or values whose number of heads does not divide that of the queries.
pub(super) fn check_groups(heads: &Dim, groups: &Dim) -> Result<()> {
    let divides = |(heads, groups): (i64, i64)| heads == groups || groups > 0 && heads % groups == 0;
    ensure!(heads.known().zip(groups.known()).is_none_or(divides), "{heads} heads cannot share {groups} heads of keys");
    Ok(())
}
