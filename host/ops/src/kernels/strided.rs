//! Reading tensors in another order than they are stored in: broadcast, sliced or transposed.

use std::ops::Range;

use smallvec::SmallVec;
use tensorcell_ir::Shape;

use crate::kernels::convert::width;
use crate::kernels::simd::vectorized;
use crate::{Result, Threads, View};

/// Evaluates `$body` with `$W` as a constant that equals `$width`, the size in bytes of an element.
macro_rules! with_width {
    ($width:expr, $W:ident => $body:expr) => { $crate::kernels::strided::with_width!($width, $W, $body; 1 2 4 8 16) };
    ($width:expr, $W:ident, $body:expr; $($bytes:literal)*) => {
        match $width {
            $($bytes => {
                const $W: usize = $bytes;
                $body
            })*
            _ => unreachable!("no element type has this width"),
        }
    };
}

pub(crate) use with_width;

/// An axis of a [`StridedLayout`]: its size, and its stride in each source.
pub(crate) type Axis<const N: usize> = (usize, [isize; N]);

/// Maps the row-major positions of a result to element offsets in `N` sources.
#[derive(PartialEq)]
pub(crate) struct StridedLayout<const N: usize> {
    /// Every axis but the last. None has size 1, and adjacent axes are merged where their strides allow.
    pub outer: SmallVec<[Axis<N>; 6]>,
    pub inner: Axis<N>,
    pub origin: [isize; N],
}

/// The strides of a row-major tensor.
pub(crate) fn strides(shape: &[usize]) -> Shape {
    let mut strides = Shape::from_elem(1, shape.len());
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    strides
}

impl<const N: usize> StridedLayout<N> {
    pub fn new(axes: impl IntoIterator<Item = Axis<N>>, origin: [isize; N]) -> Self {
        let mut outer = SmallVec::<[Axis<N>; 6]>::new();
        for (size, steps) in axes.into_iter().filter(|&(size, _)| size != 1) {
            match outer.last_mut() {
                Some(last) if last.1 == steps.map(|step| step.wrapping_mul(size as isize)) => {
                    *last = (last.0 * size, steps);
                }
                _ => outer.push((size, steps)),
            }
        }
        Self { inner: outer.pop().unwrap_or((1, [1; N])), outer, origin }
    }

    /// The layout of sources that are broadcast to `shape`.
    pub fn broadcast(sources: [&[usize]; N], shape: &[usize]) -> Self {
        let strides = sources.map(|source| crate::framework::broadcast::broadcast_strides(source, shape.len()));
        let axis = |(axis, &size)| (size, strides.each_ref().map(|strides: &Shape| strides[axis] as isize));
        Self::new(shape.iter().enumerate().map(axis), [0; N])
    }

    /// Splits a range of positions into runs along the last axis. `visit` gets each run's offset within the range, its
    /// length, and its offset in each source.
    #[inline(always)]
    pub fn runs(&self, range: Range<usize>, mut visit: impl FnMut(usize, usize, [usize; N])) {
        if range.is_empty() {
            return;
        }
        let outer = &self.outer[..];
        let (width, inner_steps) = self.inner;
        let mut row = range.start / width;
        let mut column = range.start % width;
        let mut index = Shape::from_elem(0, outer.len());
        let mut at = self.origin;
        let index = &mut index[..];
        for (index, &(size, steps)) in index.iter_mut().zip(outer).rev() {
            *index = row % size;
            row /= size;
            at = moved(at, steps, *index as isize);
        }
        // The innermost counter stays in a register.
        let (rows, row_steps) = outer.last().copied().unwrap_or((1, [0; N]));
        let mut row = index.last().copied().unwrap_or(0);
        let mut done = 0;
        loop {
            let len = (width - column).min(range.len() - done);
            visit(done, len, unsigned(moved(at, inner_steps, column as isize)));
            done += len;
            column = 0;
            row += 1;
            if done == range.len() {
                return;
            }
            at = moved(at, row_steps, 1);
            if row == rows {
                row = 0;
                at = moved(at, row_steps, -(rows as isize));
                for (index, &(size, steps)) in index.iter_mut().zip(outer).rev().skip(1) {
                    *index += 1;
                    if *index < size {
                        at = moved(at, steps, 1);
                        break;
                    }
                    *index = 0;
                    at = moved(at, steps, 1 - size as isize);
                }
            }
        }
    }
}

/// The offsets after `count` steps. A closure in [`StridedLayout::runs`] would be instantiated for each visitor.
#[inline(always)]
fn moved<const N: usize>(offsets: [isize; N], steps: [isize; N], count: isize) -> [isize; N] {
    std::array::from_fn(|source| offsets[source] + steps[source] * count)
}

#[inline(always)]
fn unsigned<const N: usize>(offsets: [isize; N]) -> [usize; N] {
    std::array::from_fn(|source| offsets[source] as usize)
}

/// Fills `out`, which is not empty, with every `STEP`-th element of `x`.
fn copy_every_nth<T: Copy, const STEP: usize>(x: &[T], out: &mut [T]) {
    let last = out.len() - 1;
    out[last] = x[last * STEP];
    vectorized!(f32, {
        for (out, group) in out[..last].iter_mut().zip(x.as_chunks::<STEP>().0) {
            *out = group[0];
        }
    });
}

impl StridedLayout<1> {
    /// The first `count` items in this order.
    pub fn gather<T: Clone>(&self, items: &[T], count: usize) -> Vec<T> {
        let mut picked = Vec::with_capacity(count);
        let [step] = self.inner.1;
        self.runs(0..count, |_, len, [at]| {
            picked.extend((0..len as isize).map(|i| items[at.wrapping_add_signed(i * step)].clone()));
        });
        picked
    }

    /// Fills `out` with the elements from position `first` on, each of `width` bytes.
    pub fn copy_from(&self, x: &[u8], width: usize, first: usize, out: &mut [u8]) {
        with_width!(width, W => self.copy_elements::<W>(x.as_chunks().0, 0, first, out.as_chunks_mut().0));
    }

    /// Copies the elements, with a fast path for broadcast outer axes from `axis` on.
    fn copy_elements<const W: usize>(&self, x: &[[u8; W]], axis: usize, first: usize, out: &mut [[u8; W]]) {
        let range = first..first + out.len();
        let mut axes = self.outer.iter().enumerate().skip(axis);
        if let Some((axis, &(times, _))) = axes.find(|(_, (_, step))| *step == [0])
            && let period = axes.fold(self.inner.0, |period, (_, (size, _))| period * size)
            && period * times >= 128
            && out.len() > period
        {
            // Along this axis the elements repeat, so what is written can be doubled.
            let group = period * times;
            let longest = (4096 / period).max(1) * period;
            let (head, tail) = out.split_at_mut(out.len().min(group - first % group));
            let mut at = first;
            for out in [head].into_iter().chain(tail.chunks_mut(group)) {
                let mut done = period.min(out.len());
                self.copy_elements(x, axis + 1, at, &mut out[..done]);
                while done < out.len() {
                    let len = done.min(longest).min(out.len() - done);
                    out.copy_within(..len, done);
                    done += len;
                }
                at += done;
            }
            return;
        }
        match self.inner {
            (_, [0]) => self.runs(range, |done, len, [at]| out[done..done + len].fill(x[at])),
            (5.., [1]) => self.runs(range, |done, len, [at]| out[done..done + len].copy_from_slice(&x[at..at + len])),
            (32.., [2]) if W <= 4 => {
                self.runs(range, |done, len, [at]| copy_every_nth::<_, 2>(&x[at..], &mut out[done..done + len]))
            }
            (32.., [3]) if W <= 4 => {
                self.runs(range, |done, len, [at]| copy_every_nth::<_, 3>(&x[at..], &mut out[done..done + len]))
            }
            (_, [step]) => self.runs(range, |done, len, [mut at]| {
                for out in &mut out[done..done + len] {
                    *out = x[at];
                    at = at.wrapping_add_signed(step);
                }
            }),
        }
    }

    /// Fills `out` with the elements of `x` in this order.
    pub fn copy(&self, x: View<'_>, out: &mut [u8], threads: &dyn Threads) -> Result<()> {
        let width = width(x.dtype)?;
        threads.rows(out, width, 1, |first, out| {
            self.copy_from(x.bytes, width, first, out);
            Ok(())
        })
    }
}
