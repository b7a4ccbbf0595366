//! The float32 matmul (GEMM) behind every dense layer, convolution and attention head.
//!
//! The right operand is packed into panels. The left one is read in place, as rows that may be scattered and made of
//! several contiguous runs, so a channels-last convolution needs no im2col. Bias, residual and activation are applied
//! to each tile as it is finished. "Depth" is the dimension that is summed over, often called K.

mod bf16;
pub(crate) mod gemv;
mod pack;
mod panels;
mod tile;
mod transpose;

use std::ops::Range;

pub(crate) use pack::Matrix;
use panels::Geometry;
pub(crate) use panels::{Packed, PackedScratch, PackedWeights};
use tile::{Block, TILE_ROWS};

use crate::Threads;
use crate::framework::memory::scratch;
use crate::framework::threads::SharedSlice;
use crate::operators::activation::Activation;

/// The depth of one block of the right operand. Two blocks and their rows fit a level-2 cache.
const BLOCK_DEPTH: usize = 768;
/// Elements of the left operand that stay in cache while all panels are multiplied with them.
const BLOCK_ELEMENTS: usize = 96 << 10;
/// Fewer multiply-adds than this are not worth handing to another thread.
const MIN_TASK_WORK: usize = 1 << 18;

/// The type in which matmuls and convolutions of float32 tensors multiply. Sums and results are float32 either way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Float32 throughout.
    #[default]
    F32,
    /// Operands are rounded to bfloat16 where this CPU is faster that way.
    Bf16,
}

impl std::str::FromStr for Precision {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_ascii_lowercase().as_str() {
            "f32" | "fp32" | "float32" => Ok(Self::F32),
            "bf16" | "bfloat16" => Ok(Self::Bf16),
            _ => Err(format!("the precision must be f32 or bf16, not {name:?}")),
        }
    }
}

/// Where the rows of the left operand start.
#[derive(Clone, Copy)]
pub(crate) enum RowStarts<'a> {
    /// This many elements apart.
    Strided(usize),
    /// At these offsets, the largest one last.
    Listed(&'a [usize]),
}

impl RowStarts<'_> {
    #[inline(always)]
    pub fn of(self, row: usize) -> usize {
        match self {
            Self::Strided(stride) => row * stride,
            Self::Listed(starts) => starts[row],
        }
    }
}

/// The left operand. Each row is `run` elements at each of `segments`, counted from the row's start.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub data: &'a [f32],
    pub count: usize,
    pub starts: RowStarts<'a>,
    pub segments: &'a [usize],
    pub run: usize,
}

impl<'a> Rows<'a> {
    /// Rows of `depth` contiguous elements, `stride` apart.
    pub fn strided(data: &'a [f32], count: usize, depth: usize, stride: usize) -> Self {
        Self { data, count, starts: RowStarts::Strided(stride), segments: &[0], run: depth }
    }

    fn depth(&self) -> usize {
        self.segments.len() * self.run
    }

    /// Splits the depth into blocks of whole segments, or of parts of one. There is at least one block.
    fn blocks(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let segments = self.segments.len();
        let run = self.run;
        let groups = segments.div_ceil((BLOCK_DEPTH / run.max(1)).max(1)).max(1);
        let parts = run.div_ceil(BLOCK_DEPTH).max(1);
        (0..groups * parts)
            .map(move |i| (split_evenly(segments, groups, i / parts), split_evenly(run, parts, i % parts)))
    }
}

/// Part `index` of `0..len`, split into `parts` that differ in length by at most one.
pub(crate) fn split_evenly(len: usize, parts: usize, index: usize) -> Range<usize> {
    len * index / parts..len * (index + 1) / parts
}

/// What is applied to the result before it is stored: `activation(product + bias + residual)`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Epilogue<'a> {
    /// One element per column.
    pub bias: Option<&'a [f32]>,
    /// Laid out like the result.
    pub residual: Option<&'a [f32]>,
    pub activation: Activation,
}

impl Epilogue<'_> {
    /// The epilogue of the part of the result that starts at `column`, `offset` elements down.
    pub fn from(self, column: usize, offset: usize) -> Self {
        let bias = self.bias.map(|bias| &bias[column..]);
        let residual = self.residual.map(|all| &all[offset + column..]);
        Self { bias, residual, ..self }
    }
}

/// One matmul. Rows of the result lie `stride` elements apart.
#[derive(Clone, Copy)]
pub(crate) struct Gemm<'a> {
    pub a: Rows<'a>,
    pub b: Packed<'a>,
    pub epilogue: Epilogue<'a>,
    pub stride: usize,
}

impl<'a> Gemm<'a> {
    /// A matmul with a contiguous result and no epilogue.
    pub fn new(a: Rows<'a>, b: Packed<'a>) -> Self {
        Self { a, b, epilogue: Epilogue::default(), stride: b.columns }
    }

    /// Computes the result into `out`.
    pub fn run(&self, out: &mut [f32], threads: &dyn Threads) {
        // SAFETY: `out` is borrowed for this matmul alone.
        unsafe { self.run_shared(SharedSlice::new(out), 0, threads) }
    }

    /// Computes the result into `out`, from element `start` on.
    ///
    /// # Safety
    /// Nothing else may touch the result's elements meanwhile. Those between its rows are left alone.
    pub unsafe fn run_shared(&self, out: SharedSlice<'_, f32>, start: usize, threads: &dyn Threads) {
        let Self { a, b, epilogue, stride } = self;
        if a.count == 0 || b.columns == 0 {
            return;
        }
        // Tiles use raw pointers, so every bound is checked here.
        let span = (a.count - 1) * stride + b.columns;
        let last_start = match a.starts {
            RowStarts::Strided(_) => a.starts.of(a.count - 1),
            RowStarts::Listed(starts) => starts[..a.count].iter().copied().max().unwrap_or(0),
        };
        assert!(a.run == 0 || a.segments.iter().all(|segment| last_start + segment + a.run <= a.data.len()));
        assert!(a.depth() == b.depth && b.columns <= *stride);
        assert!(epilogue.bias.is_none_or(|bias| bias.len() >= b.columns));
        assert!(epilogue.residual.is_none_or(|residual| residual.len() >= span));

        let panels = b.panels();
        let (row_parts, panel_parts) = self.partition(panels, threads.count());
        threads.run(row_parts * panel_parts, &|task| {
            let rows = split_evenly(a.count, row_parts, task / panel_parts);
            // SAFETY: the bounds hold, and each task has its own rows and panels.
            unsafe {
                self.run_part(
                    rows,
                    split_evenly(panels, panel_parts, task % panel_parts),
                    out.pointer(start..start + span),
                )
            }
        });
    }

    /// Chooses how many parts to split the rows and the panels into.
    fn partition(&self, panels: usize, threads: usize) -> (usize, usize) {
        let rows = self.a.count;
        let depth = self.b.depth;
        let width = Geometry::get().panel;
        // Below a tile's height, the time goes into reading the weights.
        let work = rows.max(TILE_ROWS) * depth * self.b.columns;
        let tasks = threads.min(work / MIN_TASK_WORK).max(1);
        if tasks == 1 {
            return (1, 1);
        }
        // A task's time in multiply-adds, where fetching an element from another cache is worth eight. The previous
        // layer left each thread's rows in its own cache, so splitting by panels makes threads fetch each other's rows.
        let cost = |&(row_parts, panel_parts): &(usize, usize)| {
            let rows = rows.div_ceil(row_parts);
            let columns = panels.div_ceil(panel_parts) * width;
            rows * columns + 8 * columns + if panel_parts > 1 { 32 * rows } else { 0 }
        };
        (1..=tasks).map(|parts| (tasks / parts, parts)).min_by_key(cost).unwrap_or((1, 1))
    }

    unsafe fn run_part(&self, rows: Range<usize>, panels: Range<usize>, out: *mut f32) {
        let Self { a: given, b, mut epilogue, stride } = *self;
        // A transcendental activation works on several vectors at once, so short rows are activated block by block.
        let is_short = stride == b.columns && stride < 512 && panels.len() == b.panels();
        let activation =
            (is_short && epilogue.activation.is_transcendental()).then(|| std::mem::take(&mut epilogue.activation));
        let steps = b.steps();
        let block_rows = (BLOCK_ELEMENTS / steps.clamp(1, BLOCK_DEPTH)).min(32 * TILE_ROWS);
        let row_blocks = rows.len().div_ceil(block_rows);
        // A bfloat16 matmul rounds each block of the left operand into dense rows, and multiplies those.
        let a = if b.is_bf16 { Rows::strided(&[], given.count, steps, 0) } else { given };
        let mut pairs = b.is_bf16.then(|| bf16_scratch(BLOCK_ELEMENTS));
        for part in (0..row_blocks).map(|block| split_evenly(rows.len(), row_blocks, block)) {
            let part = rows.start + part.start..rows.start + part.end;
            for (segments, run) in a.blocks() {
                let from = segments.start * a.run + run.start;
                let to = from + segments.len() * run.len();
                let mut first = a.data.as_ptr().wrapping_add(run.start);
                let mut starts = a.starts;
                if let Some(pairs) = &mut pairs {
                    bf16::round_rows(&given, part.clone(), 2 * from..b.depth.min(2 * to), run.len(), pairs);
                    first = pairs.as_ptr().wrapping_sub(part.start * run.len());
                    starts = RowStarts::Strided(run.len());
                }
                for panel in panels.clone() {
                    let columns = b.panel(panel);
                    crate::progress(part.len() * (to - from) * columns.len() / 8);
                    // After the last block comes whatever was packed next, which is usually the next layer.
                    let next = match () {
                        () if panel + 1 < panels.end => b.block(panel + 1, from),
                        () if to < steps => b.block(panels.start, to),
                        () if part.end < rows.end => b.block(panels.start, 0),
                        () => b.block(panel, steps),
                    };
                    let block = Block {
                        a: first,
                        starts,
                        segments: &a.segments[segments.clone()],
                        run: run.len(),
                        b: b.block(panel, from),
                        is_bf16: b.is_bf16,
                        next,
                        columns: columns.len(),
                        out: out.wrapping_add(columns.start),
                        stride,
                        accumulate: from > 0,
                        epilogue: if to == steps { epilogue.from(columns.start, 0) } else { Epilogue::default() },
                    };
                    // SAFETY: the block lies within the operands, which the caller has checked.
                    unsafe { block.run(part.clone()) };
                }
            }
            if let Some(activation) = activation {
                // SAFETY: these are the rows that were just stored, whole.
                activation.apply(unsafe {
                    std::slice::from_raw_parts_mut(out.add(part.start * stride), part.len() * stride)
                });
            }
        }
    }
}

fn bf16_scratch(count: usize) -> crate::framework::memory::Scratch<f32> {
    scratch(&[count + bf16::SLACK]).expect("a block fits in a cache")
}

/// Multiplies each of a batch of `[rows, depth]` matrices by its own `depth` rows of one panel of `b`.
///
/// Operands and results are dense, and come with the stride between the matrices of the batch. `depth` is even.
pub(crate) fn batched_matmul(
    a: (&[f32], usize),
    rows: usize,
    depth: usize,
    b: Packed<'_>,
    panel: usize,
    out: (&mut [f32], usize),
) {
    let columns = b.panel(panel).len();
    let steps = if b.is_bf16 { depth / 2 } else { depth };
    let mut pairs = b.is_bf16.then(|| bf16_scratch(rows * steps));
    for index in 0..b.depth / depth {
        let mut a = &a.0[index * a.1..][..rows * depth];
        if let Some(pairs) = &mut pairs {
            bf16::round_rows(&Rows::strided(a, 1, a.len(), 0), 0..1, 0..a.len(), rows * steps, pairs);
            a = pairs;
        }
        let block = Block {
            a: a.as_ptr(),
            starts: RowStarts::Strided(steps),
            segments: &[0],
            run: steps,
            b: b.block(panel, index * steps),
            is_bf16: b.is_bf16,
            next: b.block(panel, (index + 1) * steps),
            columns,
            out: out.0[index * out.1..][..rows * columns].as_mut_ptr(),
            stride: columns,
            accumulate: false,
            epilogue: Epilogue::default(),
        };
        // SAFETY: the pointers come from slices of the right lengths.
        unsafe { block.run(0..rows) };
    }
}
