//! The exact int8 matmul, with zero points subtracted. Sums wrap at 32 bits.
//!
//! Tiles multiply unsigned bytes on the left by signed ones on the right. An operand of the other kind is shifted by
//! 128 along with its zero points, which are taken out afterwards through the sums of rows and columns.

mod depthwise;
mod pack;
mod target;
mod tile;

use std::ops::Range;

pub(crate) use depthwise::Depthwise;
pub(crate) use pack::Weights;
pub(crate) use target::{Finish, Scales, Target};

use super::dot::DotOp;
use crate::framework::memory::scratch;
use crate::kernels::gemm::{RowStarts, split_evenly};
use crate::kernels::simd::vectorized;
use crate::{Result, Threads};

/// Columns whose weights lie together: the lanes of the widest vector.
const STRIP: usize = 16;
/// Columns that are computed together.
pub(super) const PANEL: usize = 4 * STRIP;
/// The most rows in a tile.
const TILE_ROWS: usize = 6;
/// Elements after the last that a vector may read. Their values do not matter.
pub(crate) const SLACK: usize = STRIP;

/// The left operand. Each row is `run` bytes at each of `segments`, counted from the row's start.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    /// Reaches to the end of the last run, rounded up to four bytes.
    pub data: &'a [u8],
    pub count: usize,
    pub starts: RowStarts<'a>,
    pub segments: &'a [usize],
    pub run: usize,
    /// One for all rows, or one for each.
    pub zeros: &'a [i32],
}

impl<'a> Rows<'a> {
    /// Rows of `depth` bytes that follow one another.
    pub fn dense(data: &'a [u8], count: usize, depth: usize, zeros: &'a [i32]) -> Self {
        Self { data, count, starts: RowStarts::Strided(depth), segments: &[0], run: depth, zeros }
    }

    /// Multiplies by `b`, which has a zero point for each column, followed by [`SLACK`].
    pub fn multiply(&self, b: &Weights, b_zeros: &[i32], target: &Target<'_>, threads: &dyn Threads) -> Result<()> {
        /// Bytes of the left operand that stay in cache across all panels.
        const BLOCK: usize = 256 << 10;
        let steps = self.segments.len() * self.run.div_ceil(4);
        let depth = self.segments.len() * self.run;
        assert!(steps == b.steps);
        let is_symmetric = b_zeros[..b.columns].iter().fold(0, |any, zero| any | zero) == 0;
        let block_rows = (BLOCK / depth.max(1)).clamp(8, 256).next_multiple_of(TILE_ROWS);
        in_parts([self.count, b.columns], depth / 4, threads, &|rows, panels| {
            let mut row_sums = scratch::<i32>(&[block_rows])?;
            for first in rows.clone().step_by(block_rows) {
                let rows = first..rows.end.min(first + block_rows);
                if !is_symmetric {
                    vectorized!(f32, self.sum(rows.clone(), &mut row_sums));
                }
                let offsets = (!is_symmetric).then_some((&row_sums[..], b_zeros));
                for panel in panels.clone() {
                    crate::progress(rows.len() * depth * PANEL / 16);
                    tile::Panel { a: self, b, offsets, target, rows: rows.clone(), first: panel * PANEL }.dispatch();
                }
            }
            Ok(())
        })
    }

    /// The sum of each row's bytes, minus their zero point.
    #[inline(always)]
    fn sum(&self, rows: Range<usize>, sums: &mut [i32]) {
        for (row, sum) in rows.zip(sums) {
            let start = self.starts.of(row);
            let zero = of_row(self.zeros, row);
            *sum = 0;
            for segment in self.segments {
                for &byte in &self.data[start + segment..][..self.run] {
                    *sum = sum.wrapping_add(i32::from(byte) - zero);
                }
            }
        }
    }
}

/// A row's value from a list that has one for all rows, or one for each.
#[inline(always)]
fn of_row<T: Copy>(values: &[T], row: usize) -> T {
    values[if values.len() == 1 { 0 } else { row }]
}

/// Divides the rows and panels of a result among threads. An element costs as much as `cost` float multiply-adds.
pub(super) fn in_parts(
    [rows, columns]: [usize; 2],
    cost: usize,
    threads: &dyn Threads,
    work: &(dyn Fn(Range<usize>, Range<usize>) -> Result<()> + Sync),
) -> Result<()> {
    /// Fewer multiply-adds than this are not worth handing to another thread.
    const MIN_TASK_WORK: usize = 1 << 18;
    /// Fetching a weight takes as long as using it for about this many rows.
    const FETCH: usize = 3;
    if rows == 0 || columns == 0 {
        return Ok(());
    }
    let panels = columns.div_ceil(PANEL);
    let all = (rows + FETCH).saturating_mul(columns).saturating_mul(cost);
    let tasks = threads.count().min(all / MIN_TASK_WORK).max(1);
    // A thread that takes other rows than it had in the last operator must fetch them from another core.
    let time = |&(row_parts, panel_parts): &(usize, usize)| {
        (rows.div_ceil(row_parts) + FETCH) * panels.div_ceil(panel_parts) * if panel_parts > 1 { 9 } else { 8 }
    };
    let (row_parts, panel_parts) = (1..=tasks).map(|parts| (tasks / parts, parts)).min_by_key(time).unwrap_or((1, 1));
    threads.ranges(row_parts * panel_parts, usize::MAX, |mut tasks| {
        tasks.try_for_each(|task| {
            work(
                split_evenly(rows, row_parts, task / panel_parts),
                split_evenly(panels, panel_parts, task % panel_parts),
            )
        })
    })
}
