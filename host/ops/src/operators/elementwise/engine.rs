//! The loop that handles broadcasting, conversion and threading for every element-wise operator.

use std::array::from_fn;

use tensorcell_ir::{DType, Element};

use crate::framework::memory::scratch;
use crate::kernels::convert::{convert, width};
use crate::kernels::simd::{map_into, typed, typed_mut, vectorized};
use crate::kernels::strided::StridedLayout;
use crate::{Output, Result, Threads, View};

/// Computes a run of results from equally long runs of operands. Of two operands, either may instead be
/// one element that stands for the whole run.
///
/// Unlike `dyn Fn`, whose vtable also has `call_once`, this compiles each loop once.
pub(super) trait Row<const N: usize>: Sync {
    fn compute(&self, operands: [&[u8]; N], out: &mut [u8]);
}

impl<const N: usize, F: Fn([&[u8]; N], &mut [u8]) + Sync> Row<N> for F {
    fn compute(&self, operands: [&[u8]; N], out: &mut [u8]) {
        self(operands, out);
    }
}

/// How an operator computes.
pub(super) struct Loop<'a, const N: usize> {
    /// The types that `row` reads. Operands of other types are converted.
    pub reads: [DType; N],
    pub writes: DType,
    /// The cost of one element, relative to an addition.
    pub cost: usize,
    pub row: &'a dyn Row<N>,
}

/// Elements in a tile: operands and results stay in the first-level cache.
const TILE: usize = 1024;
const WIDEST: usize = 16;
/// Shorter runs are gathered into tiles, which costs less than a call for each.
const SHORTEST_RUN: usize = 32;

impl<const N: usize> Loop<'_, N> {
    pub fn run(&self, operands: [View<'_>; N], out: &mut Output<'_>, threads: &dyn Threads) -> Result<()> {
        self.run_with(N == 2, operands, out, threads)
    }

    /// With `singles`, the row takes one element in place of a run for any number of operands.
    pub fn run_with(
        &self,
        singles: bool,
        operands: [View<'_>; N],
        out: &mut Output<'_>,
        threads: &dyn Threads,
    ) -> Result<()> {
        let mut widths = [0; N];
        for (operand, bytes) in operands.iter().zip(&mut widths) {
            *bytes = width(operand.dtype)?;
        }
        let shape = out.shape;
        let dtype = out.dtype;
        let out_width = width(out.dtype)?;
        let count: usize = shape.iter().product();
        let whole: [bool; N] = from_fn(|i| operands[i].bytes.len() == count * widths[i]);
        let single: [bool; N] = from_fn(|i| operands[i].bytes.len() == widths[i]);
        let part = |i: usize, at: usize, len: usize| &operands[i].bytes[at * widths[i]..(at + len) * widths[i]];

        if self.writes == dtype && (0..N).all(|i| operands[i].dtype == self.reads[i]) {
            if (0..N).all(|i| whole[i] || singles && single[i]) {
                return threads.rows(out.bytes, out_width, self.cost, |first, out| {
                    let len = out.len() / out_width;
                    self.row.compute(from_fn(|i| if whole[i] { part(i, first, len) } else { operands[i].bytes }), out);
                    Ok(())
                });
            }
            let walk = StridedLayout::broadcast(operands.map(|operand| operand.shape), shape);
            let (run, steps) = walk.inner;
            if run >= SHORTEST_RUN && (singles || steps == [1; N]) {
                return threads.rows(out.bytes, out_width, self.cost, |first, out| {
                    walk.runs(first..first + out.len() / out_width, |done, len, at| {
                        let runs = from_fn(|i| part(i, at[i], if steps[i] == 0 { 1 } else { len }));
                        self.row.compute(runs, &mut out[done * out_width..(done + len) * out_width]);
                    });
                    Ok(())
                });
            }
        }

        let walks = operands.map(|operand| StridedLayout::broadcast([operand.shape], shape));
        threads.rows(out.bytes, out_width, 2 * self.cost, |first, out| {
            let mut space = scratch::<[u8; TILE * WIDEST]>(&[N + 1])?;
            let (tiles, spare) = space.split_at_mut(N);
            let spare = &mut spare[0];
            for (number, out) in out.chunks_mut(TILE * out_width).enumerate() {
                let at = first + number * TILE;
                let len = out.len() / out_width;
                let bytes = |dtype: DType| len * dtype.bits() / 8;
                for (i, tile) in tiles.iter_mut().enumerate().filter(|&(i, _)| number == 0 || !single[i]) {
                    let x = operands[i];
                    let to = self.reads[i];
                    match (whole[i], x.dtype == to) {
                        (true, true) => {}
                        (true, false) => convert(x.dtype, part(i, at, len), to, &mut tile[..bytes(to)])?,
                        (false, true) => walks[i].copy_from(x.bytes, widths[i], at, &mut tile[..bytes(to)]),
                        (false, false) => {
                            walks[i].copy_from(x.bytes, widths[i], at, &mut spare[..bytes(x.dtype)]);
                            convert(x.dtype, &spare[..bytes(x.dtype)], to, &mut tile[..bytes(to)])?;
                        }
                    }
                }
                let in_place = |i: usize| whole[i] && operands[i].dtype == self.reads[i];
                let runs = from_fn(|i| if in_place(i) { part(i, at, len) } else { &tiles[i][..bytes(self.reads[i])] });
                if self.writes == dtype {
                    self.row.compute(runs, out);
                } else {
                    self.row.compute(runs, &mut spare[..bytes(self.writes)]);
                    convert(self.writes, &spare[..bytes(self.writes)], dtype, out)?;
                }
            }
            Ok(())
        })
    }
}

/// The type to compute in for a tensor of `dtype`: booleans are bytes already.
fn storage_dtype<T: Element>(dtype: DType) -> DType {
    if T::reads(dtype) { dtype } else { T::DTYPE }
}

/// Applies a function of slices to a tensor.
pub(super) fn map_slices<A: Element, O: Element>(
    x: View<'_>,
    out: &mut Output<'_>,
    threads: &dyn Threads,
    cost: usize,
    function: impl Fn(&[A], &mut [O]) + Sync,
) -> Result<()> {
    let row = &|[x]: [&[u8]; 1], out: &mut [u8]| function(typed(x), typed_mut(out));
    Loop { reads: [storage_dtype::<A>(x.dtype)], writes: storage_dtype::<O>(out.dtype), cost, row }.run(
        [x],
        out,
        threads,
    )
}

/// Applies a cheap function to each element.
pub(super) fn map<A: Element, O: Element>(
    x: View<'_>,
    out: &mut Output<'_>,
    threads: &dyn Threads,
    function: impl Fn(A) -> O + Sync + Copy,
) -> Result<()> {
    map_slices(x, out, threads, 1, |x, out| vectorized!(A, map_into(x, out, function)))
}

/// Applies a function to each pair of elements.
pub(super) fn zip<A: Element, B: Element, O: Element>(
    [a, b]: [View<'_>; 2],
    out: &mut Output<'_>,
    threads: &dyn Threads,
    function: impl Fn(A, B) -> O + Sync + Copy,
) -> Result<()> {
    zip_rows::<A, B, O>([a, b], out, threads, &|[a, b]: [&[u8]; 2], out: &mut [u8]| {
        vectorized!(A, zip_into(typed(a), typed(b), typed_mut(out), function));
    })
}

/// [`zip`] with the widest vectors, whatever the type.
pub(super) fn zip_wide<T: Element>(
    operands: [View<'_>; 2],
    out: &mut Output<'_>,
    threads: &dyn Threads,
    function: impl Fn(T, T) -> T + Sync + Copy,
) -> Result<()> {
    zip_rows::<T, T, T>(operands, out, threads, &|[a, b]: [&[u8]; 2], out: &mut [u8]| {
        vectorized!(f32, zip_into(typed(a), typed(b), typed_mut(out), function));
    })
}

fn zip_rows<A: Element, B: Element, O: Element>(
    [a, b]: [View<'_>; 2],
    out: &mut Output<'_>,
    threads: &dyn Threads,
    row: &dyn Row<2>,
) -> Result<()> {
    let reads = [storage_dtype::<A>(a.dtype), storage_dtype::<B>(b.dtype)];
    Loop { reads, writes: storage_dtype::<O>(out.dtype), cost: 1, row }.run([a, b], out, threads)
}

#[inline(always)]
pub(super) fn zip_into<A: Copy, B: Copy, O: Copy>(a: &[A], b: &[B], out: &mut [O], function: impl Fn(A, B) -> O) {
    match (a, b) {
        (&[a], &[b]) => out.fill(function(a, b)),
        (_, &[b]) => map_into(a, out, |a| function(a, b)),
        (&[a], _) => map_into(b, out, |b| function(a, b)),
        _ => {
            for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
                *out = function(a, b);
            }
        }
    }
}
