//! Where the bytes of each row of a feature lie.

use tensorcell_ir::Bytes;

use crate::Result;
use crate::error::ensure;

/// An array of bytes with any strides, such as some of a matrix's columns. Its first axis is the rows, and the bytes of
/// a larger element are its last.
#[derive(Debug, Clone)]
pub struct Strided {
    /// Memory that holds all elements.
    pub bytes: Bytes,
    /// The offset of the element whose indices are all 0.
    pub first: usize,
    /// Each axis's size, and the distance between its elements, which may be negative or zero.
    pub axes: Vec<(usize, isize)>,
}

/// Each row is `runs.len()` contiguous runs of `run_len` bytes.
pub(super) struct Layout {
    pub bytes: Bytes,
    stride: isize,
    /// The offsets of the runs of row 0.
    pub runs: Vec<usize>,
    pub run_len: usize,
}

impl Layout {
    pub fn contiguous(bytes: Bytes, width: usize) -> Self {
        Self { bytes, stride: width as isize, runs: vec![0], run_len: width }
    }

    pub fn strided(Strided { bytes, first, axes }: &Strided) -> Result<Self> {
        ensure!(!axes.is_empty(), "a feature needs an axis of rows");
        let width = axes[1..].iter().try_fold(1, |width: usize, &(size, _)| width.checked_mul(size));
        let width = width.filter(|&width| isize::try_from(width).is_ok());
        let reach = |sign: isize| {
            let mut outward = axes.iter().filter(|(_, stride)| stride.signum() == sign);
            outward.try_fold(*first, |offset, &(size, stride)| {
                offset.checked_add_signed(isize::try_from(size - 1).ok()?.checked_mul(stride)?)
            })
        };
        if let Some(width) = width.filter(|&width| width == 0 || axes[0].0 == 0) {
            return Ok(Self::contiguous(Bytes::new(), width));
        }
        let fits = width.is_some() && reach(-1).is_some() && reach(1).is_some_and(|last| last < bytes.len());
        ensure!(fits, "a feature's strides lead outside its memory");

        let mut inner = &axes[1..];
        let mut run_len = 1;
        while let [outer @ .., (size, stride)] = inner
            && (*size == 1 || *stride == run_len as isize)
        {
            run_len *= size;
            inner = outer;
        }
        let mut runs = vec![*first];
        for &(size, stride) in inner {
            let steps = |start: usize| (0..size as isize).map(move |step| start.wrapping_add_signed(step * stride));
            let mut longer = tensorcell_ir::memory::with_capacity(runs.len() * size);
            longer.extend(runs.into_iter().flat_map(steps));
            runs = longer;
        }
        Ok(Self { bytes: bytes.clone(), stride: axes[0].1, runs, run_len })
    }

    /// Bytes in each row.
    pub fn width(&self) -> usize {
        self.runs.len() * self.run_len
    }

    /// The offset of each run of these rows, in order.
    #[inline]
    pub fn offsets(&self, rows: &[i64]) -> impl Iterator<Item = usize> {
        rows.iter().flat_map(move |&row| self.runs.iter().map(move |&run| self.offset(row, run)))
    }

    /// The offset in this row of the run that is at `run` in row 0.
    #[inline]
    pub fn offset(&self, row: i64, run: usize) -> usize {
        run.wrapping_add_signed(row as isize * self.stride)
    }
}
