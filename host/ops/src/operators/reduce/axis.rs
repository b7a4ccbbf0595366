//! The loops that reduce one axis.

use tensorcell_ir::DType;

use super::Reduction::{self, *};
use crate::framework::memory::scratch;
use crate::kernels::number::Number;
use crate::kernels::simd::{fold, vectorized};
use crate::{Result, Threads};

/// The reduction that combines partial results of another.
pub(super) fn combining(how: Reduction) -> Reduction {
    if matches!(how, Prod | Max | Min) { how } else { Sum }
}

/// Reduces the middle axis of `[_, len, inner]`, without the final division, root or logarithm.
pub(super) fn along<T: Number>(
    how: Reduction,
    x: &[T],
    len: usize,
    inner: usize,
    out: &mut [T],
    threads: &dyn Threads,
) -> Result<()> {
    /// A longer axis is split into pieces of this length, which keeps sums accurate and lets threads share it.
    const PIECE: usize = 1 << 14;
    if let ([total], true) = (&mut *out, len >= 2 * PIECE) {
        let mut partial = scratch::<T>(&[len / PIECE + 1])?;
        let (pieces, last) = partial.split_at_mut(len / PIECE);
        along(how, x, PIECE, 1, pieces, threads)?;
        fold_into(how, &x[len - len % PIECE..], len % PIECE, 1, 0, last);
        return along(combining(how), &partial, partial.len(), 1, std::slice::from_mut(total), threads);
    }
    threads.rows(out, 1, len, |first, out| {
        fold_into(how, x, len, inner, first, out);
        Ok(())
    })
}

/// Computes the results of [`along`] from number `first` on.
pub(crate) fn fold_into<T: Number>(how: Reduction, x: &[T], len: usize, inner: usize, first: usize, out: &mut [T]) {
    macro_rules! folded {
        ($identity:expr, $term:expr, $combine:expr) => {
            folded!($identity, $term, $combine, T)
        };
        ($identity:expr, $term:expr, $combine:expr, $like:ty) => {
            vectorized!($like, fold_axis(x, [len, inner, first], out, $identity, $term, $combine))
        };
    }
    match how {
        // The baseline instruction set has few integer min and max instructions, so every type is multiversioned.
        Max => folded!(T::LOWEST, |x| x, T::larger, f32),
        Min => folded!(T::HIGHEST, |x| x, T::smaller, f32),
        _ if const { size_of::<T>() == 1 } => unreachable!("bytes are widened for all but their extremes"),
        Sum | Mean | LogSum | LogSumExp => folded!(T::ZERO, |x| x, T::plus),
        L1 => folded!(T::ZERO, T::magnitude, T::plus),
        L2 | SumSquare => folded!(T::ZERO, |x: T| x.times(x), T::plus),
        Prod => folded!(T::ONE, |x| x, T::times),
    }
}

#[inline(always)]
fn fold_axis<T: Number>(
    x: &[T],
    [len, inner, first]: [usize; 3],
    mut out: &mut [T],
    identity: T,
    term: impl Fn(T) -> T + Copy,
    combine: impl Fn(T, T) -> T + Copy,
) {
    /// Columns that are reduced together, and rows after which their accumulators restart.
    const COLUMNS: usize = 1024;
    const ROWS: usize = 1024;
    if inner == 1 {
        if const { !matches!(T::DTYPE, DType::F32 | DType::F64) } {
            // Integers may be combined in any order, so the compiler vectorises this by itself.
            for (row, out) in out.iter_mut().enumerate() {
                let mut total = identity;
                for &value in &x[(first + row) * len..][..len] {
                    total = combine(total, term(value));
                }
                *out = total;
            }
        } else if (WINDOW..16 * WINDOW).contains(&len) {
            for (row, out) in x[first * len..].chunks_exact(len).zip(out) {
                *out = fold_short(row, identity, term, combine);
            }
        } else {
            for (row, out) in out.iter_mut().enumerate() {
                *out = fold(&x[(first + row) * len..][..len], identity, term, combine);
            }
        }
        return;
    }
    let mut partials = [identity; COLUMNS];
    let mut start = first / inner * len * inner;
    let mut column = first % inner;
    while !out.is_empty() {
        let (totals, later) = out.split_at_mut(out.len().min(inner - column).min(COLUMNS));
        let rest = &x[start..];
        let left = column;
        out = later;
        column += totals.len();
        if column == inner {
            start += len * inner;
            column = 0;
        }
        if totals.len() <= WINDOW && len > 0 {
            let folded = fold_narrow(&rest[left..], [len, inner], identity, term, combine);
            totals.iter_mut().zip(folded).for_each(|(total, folded)| *total = folded);
            continue;
        }
        let block = &rest[..len * inner];
        let partials = &mut partials[..totals.len()];
        totals.fill(identity);
        for rows in block.chunks(inner.saturating_mul(ROWS)) {
            for row in rows.chunks_exact(inner) {
                for (partial, &value) in partials.iter_mut().zip(&row[left..]) {
                    *partial = combine(*partial, term(value));
                }
            }
            for (total, partial) in totals.iter_mut().zip(partials.iter_mut()) {
                *total = combine(*total, std::mem::replace(partial, identity));
            }
        }
    }
}

/// The elements that short rows and few columns are read at a time.
const WINDOW: usize = 8;

/// Folds a row of at least one window. The last window overlaps the others, so no element is taken alone.
#[inline(always)]
fn fold_short<T: Copy>(row: &[T], identity: T, term: impl Fn(T) -> T, combine: impl Fn(T, T) -> T) -> T {
    let (windows, rest) = row.as_chunks::<WINDOW>();
    let last = row.last_chunk::<WINDOW>().expect("it has a window");
    let mut partials = [identity; WINDOW];
    for lane in 0..WINDOW {
        partials[lane] = std::hint::select_unpredictable(lane + rest.len() >= WINDOW, term(last[lane]), identity);
    }
    for window in windows {
        for lane in 0..WINDOW {
            partials[lane] = combine(partials[lane], term(window[lane]));
        }
    }
    // Without this barrier, the compiler would use the narrower vectors of the steps below in the loop above.
    let [a, b, c, d, e, f, g, h] = std::hint::black_box(partials);
    combine(combine(combine(a, e), combine(c, g)), combine(combine(b, f), combine(d, h)))
}

/// Folds a window from each of `len` rows that are `step` apart. Lanes past a row's end hold no result.
#[inline(always)]
fn fold_narrow<T: Copy>(
    x: &[T],
    [len, step]: [usize; 2],
    identity: T,
    term: impl Fn(T) -> T,
    combine: impl Fn(T, T) -> T,
) -> [T; WINDOW] {
    /// Rows after which the accumulators restart. Short sums are more accurate, and the CPU overlaps them.
    const ROWS: usize = 32;
    let mut totals = [[identity; WINDOW]; 2];
    for first in (0..len).step_by(ROWS) {
        let mut partials = [identity; WINDOW];
        for row in first..len.min(first + ROWS) {
            let rest = &x[row * step..];
            let window = rest.first_chunk().copied().unwrap_or_else(|| padded(rest, identity));
            for lane in 0..WINDOW {
                partials[lane] = combine(partials[lane], term(window[lane]));
            }
        }
        for lane in 0..WINDOW {
            totals[0][lane] = combine(totals[0][lane], partials[lane]);
        }
        if first + ROWS >= len || (first + ROWS).is_multiple_of(ROWS * ROWS) {
            totals = [[identity; WINDOW], std::array::from_fn(|lane| combine(totals[1][lane], totals[0][lane]))];
        }
    }
    std::hint::black_box(totals[1])
}

#[cold]
fn padded<T: Copy>(values: &[T], filler: T) -> [T; WINDOW] {
    std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(filler))
}
