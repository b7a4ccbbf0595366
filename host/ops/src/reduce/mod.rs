//! The `Reduce` family.

use smallvec::SmallVec;
use tensorcell_ir::{DType, Dim, Fact, Facts, Shape};

use crate::call::{axis_index, one};
use crate::convert::{read, write};
use crate::lanes::{fold, vectorized};
use crate::memory::{Scratch, scratch};
use crate::number::{Number, Real, integer_bounds, with_number, with_real};
use crate::strided::Walk;
use crate::symbolic::{follow, of_rank};
use crate::{Call, Error, Kernel, Operator, Result, Threads};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reduction {
    Sum,
    Mean,
    Prod,
    Max,
    Min,
    L1,
    L2,
    SumSquare,
    LogSum,
    LogSumExp,
}

use Reduction::*;

pub(crate) const FAMILY: [(&str, Reduction); 10] = [
    ("ReduceSum", Sum),
    ("ReduceMean", Mean),
    ("ReduceProd", Prod),
    ("ReduceMax", Max),
    ("ReduceMin", Min),
    ("ReduceL1", L1),
    ("ReduceL2", L2),
    ("ReduceSumSquare", SumSquare),
    ("ReduceLogSum", LogSum),
    ("ReduceLogSumExp", LogSumExp),
];

pub(crate) fn operators() -> Vec<Operator> {
    let operator = |(name, how)| Operator::new(name, 1..=2, move |call| rule(call, how), move |call| kernel(call, how));
    FAMILY.map(operator).into()
}

/// For each axis, whether it is reduced.
pub(crate) fn reduced_axes(axes: &[i64], rank: usize, none_means_none: bool) -> Result<SmallVec<[bool; 8]>> {
    let mut reduced = SmallVec::from_elem(axes.is_empty() && !none_means_none, rank);
    for &axis in axes {
        reduced[axis_index(axis, rank)?] = true;
    }
    Ok(reduced)
}

fn rule(call: &Call<'_>, how: Reduction) -> Result<Facts> {
    let (x, dims, keep) = (call.input(0), call.dims(0)?, call.flag("keepdims", true)?);
    let Some(axes) = call.moved_list("axes", 1, if how == Sum { 13 } else { 18 })?.fixed() else {
        return if keep { one(of_rank(x.dtype(), dims.len())) } else { Err(Error::Unranked) };
    };
    let reduced = reduced_axes(&axes, dims.len(), call.flag("noop_with_empty_axes", false)?)?;
    let left = |(dim, reduced): (&Dim, bool)| if reduced { keep.then_some(Dim::Known(1)) } else { Some(dim.clone()) };
    one(follow(Fact::tensor(x.dtype(), dims.iter().zip(reduced).filter_map(left)), |shape| {
        (how == Prod && shape.iter().all(|&size| size == 1)).then_some(())?;
        Some(vec![Dim::product(&x.elements()?)])
    }))
}

fn kernel(call: &Call<'_>, how: Reduction) -> Result<Kernel> {
    let (axes, none_means_none) =
        (call.ints("axes")?.unwrap_or_default().to_vec(), call.flag("noop_with_empty_axes", false)?);
    Kernel::dense(move |inputs, outputs, threads| {
        let (x, out, given) = (inputs.get(0)?, &mut outputs[0], inputs.optional(1).map(read::<i64>).transpose()?);
        let reduced = reduced_axes(given.as_deref().unwrap_or(&axes), x.shape.len(), none_means_none)?;
        if how == LogSumExp {
            return with_real!(x.dtype, T => {
                write(out, |out| log_sum_exp::<T>(&read(x)?, x.shape, &reduced, out, threads))
            });
        }
        if x.dtype == DType::U8 && matches!(how, Max | Min) {
            return reduce(how, x.bytes, x.shape, &reduced, out.bytes, threads);
        }
        with_number!(x.dtype, T => write::<T>(out, |out| {
            reduce(how, &read(x)?, x.shape, &reduced, out, threads)?;
            // The extremes of no elements are those of the tensor's own type, not of the wider one.
            if x.bytes.is_empty() && matches!(how, Max | Min) && !x.dtype.is_float() {
                out.fill(T::from_f64(integer_bounds(x.dtype)[usize::from(how == Min)]));
            }
            Ok(())
        }))
    })
}

/// Reduces the marked axes of `x`, one run of neighbouring axes at a time.
pub(crate) fn reduce<T: Number>(
    how: Reduction,
    x: &[T],
    shape: &[usize],
    reduced: &[bool],
    out: &mut [T],
    threads: &dyn Threads,
) -> Result<()> {
    let (mut steps, mut outer, mut inner) = (SmallVec::<[[usize; 2]; 4]>::new(), x.len(), 1);
    for (&size, &reduced) in shape.iter().zip(reduced).rev().filter(|&(&size, _)| size != 1) {
        match steps.last_mut() {
            _ if !reduced => inner *= size,
            Some([len, after]) if *after == inner => *len *= size,
            _ => steps.push([size, inner]),
        }
    }
    let [len, inner] = steps.pop().unwrap_or([1, 1]);
    let (mut partial, mut step_how) = (None::<Scratch<T>>, how);
    if x.is_empty() {
        along(how, x, 0, 1, out, threads)?;
    } else {
        for [len, inner] in steps {
            outer /= len;
            let mut next = scratch(&[outer])?;
            along(step_how, partial.as_deref().unwrap_or(x), len, inner, &mut next, threads)?;
            (partial, step_how) = (Some(next), combining(how));
        }
        along(step_how, partial.as_deref().unwrap_or(x), len, inner, out, threads)?;
    }
    let count = T::from_f64((x.len() / out.len().max(1)) as f64);
    match how {
        Mean => out.iter_mut().for_each(|sum| *sum = sum.over(count)),
        L2 => out.iter_mut().for_each(|sum| *sum = T::from_f64(sum.to_f64().sqrt())),
        LogSum => out.iter_mut().for_each(|sum| *sum = T::from_f64(sum.to_f64().ln())),
        _ => {}
    }
    Ok(())
}

/// The reduction that combines partial results of another.
fn combining(how: Reduction) -> Reduction {
    if matches!(how, Prod | Max | Min) { how } else { Sum }
}

/// Reduces the middle axis of `[_, len, inner]`, short of the last step of a mean, a root or a logarithm.
fn along<T: Number>(
    how: Reduction,
    x: &[T],
    len: usize,
    inner: usize,
    out: &mut [T],
    threads: &dyn Threads,
) -> Result<()> {
    /// A longer axis is cut into pieces of this length, which keeps sums exact and lets threads share it.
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
        // The baseline has few instructions for these, so every type gets the widest.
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
    /// Columns that are folded together, and rows after which their chains start afresh.
    const COLUMNS: usize = 1024;
    const ROWS: usize = 1024;
    if const { !matches!(T::DTYPE, DType::F32 | DType::F64) } && inner == 1 {
        // Integers may be combined in any order, so the compiler finds the vectors itself.
        for (row, out) in out.iter_mut().enumerate() {
            let mut total = identity;
            for &value in &x[(first + row) * len..][..len] {
                total = combine(total, term(value));
            }
            *out = total;
        }
        return;
    }
    if inner == 1 && (WINDOW..16 * WINDOW).contains(&len) {
        for (row, out) in x[first * len..].chunks_exact(len).zip(out) {
            *out = fold_short(row, identity, term, combine);
        }
        return;
    }
    if inner == 1 {
        for (row, out) in out.iter_mut().enumerate() {
            *out = fold(&x[(first + row) * len..][..len], identity, term, combine);
        }
        return;
    }
    let mut chains = [identity; COLUMNS];
    let (mut start, mut column) = (first / inner * len * inner, first % inner);
    while !out.is_empty() {
        let (totals, later) = out.split_at_mut(out.len().min(inner - column).min(COLUMNS));
        let (rest, left) = (&x[start..], column);
        (out, column) = (later, column + totals.len());
        if column == inner {
            (start, column) = (start + len * inner, 0);
        }
        if totals.len() <= WINDOW && len > 0 {
            let folded = fold_narrow(&rest[left..], [len, inner], identity, term, combine);
            totals.iter_mut().zip(folded).for_each(|(total, folded)| *total = folded);
            continue;
        }
        let (block, chains) = (&rest[..len * inner], &mut chains[..totals.len()]);
        totals.fill(identity);
        for rows in block.chunks(inner.saturating_mul(ROWS)) {
            for row in rows.chunks_exact(inner) {
                for (chain, &value) in chains.iter_mut().zip(&row[left..]) {
                    *chain = combine(*chain, term(value));
                }
            }
            for (total, chain) in totals.iter_mut().zip(chains.iter_mut()) {
                *total = combine(*total, std::mem::replace(chain, identity));
            }
        }
    }
}

/// The elements that short rows and few columns are read at a time.
const WINDOW: usize = 8;

/// Folds a row of at least one window. The last window overlaps the others, so no element is taken alone.
#[inline(always)]
fn fold_short<T: Copy>(row: &[T], identity: T, term: impl Fn(T) -> T, combine: impl Fn(T, T) -> T) -> T {
    let ((windows, rest), last) = (row.as_chunks::<WINDOW>(), row.last_chunk::<WINDOW>().expect("it has a window"));
    let mut chains = [identity; WINDOW];
    for lane in 0..WINDOW {
        chains[lane] = std::hint::select_unpredictable(lane + rest.len() >= WINDOW, term(last[lane]), identity);
    }
    for window in windows {
        for lane in 0..WINDOW {
            chains[lane] = combine(chains[lane], term(window[lane]));
        }
    }
    // Seeing the steps below, the compiler would narrow the loop above to match them.
    let [a, b, c, d, e, f, g, h] = std::hint::black_box(chains);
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
    /// Rows after which the chains start afresh. Short chains are exact, and the CPU overlaps them.
    const ROWS: usize = 32;
    let mut totals = [[identity; WINDOW]; 2];
    for first in (0..len).step_by(ROWS) {
        let mut chains = [identity; WINDOW];
        for row in first..len.min(first + ROWS) {
            let rest = &x[row * step..];
            let window = rest.first_chunk().copied().unwrap_or_else(|| padded(rest, identity));
            for lane in 0..WINDOW {
                chains[lane] = combine(chains[lane], term(window[lane]));
            }
        }
        for lane in 0..WINDOW {
            totals[0][lane] = combine(totals[0][lane], chains[lane]);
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

pub(crate) fn log_sum_exp<T: Real>(
    x: &[T],
    shape: &[usize],
    reduced: &[bool],
    out: &mut [T],
    threads: &dyn Threads,
) -> Result<()> {
    let (mut peaks, mut terms) = (scratch::<T>(&[out.len()])?, scratch::<T>(shape)?);
    reduce(Max, x, shape, reduced, &mut peaks, threads)?;
    peaks.iter_mut().filter(|peak| peak.magnitude() == T::HIGHEST).for_each(|peak| *peak = T::ZERO);
    let kept: Shape = shape.iter().zip(reduced).map(|(&size, &reduced)| if reduced { 1 } else { size }).collect();
    let bytes = bytemuck::cast_slice_mut(&mut terms);
    Walk::broadcast([&kept], shape).copy_from(bytemuck::cast_slice(&peaks), size_of::<T>(), 0, bytes);
    terms.iter_mut().zip(x).for_each(|(term, &x)| *term = x - *term);
    T::exponentiate(&mut terms);
    reduce(LogSum, &terms, shape, reduced, out, threads)?;
    out.iter_mut().zip(peaks.iter()).for_each(|(out, &peak)| *out = *out + peak);
    Ok(())
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 ReduceMean<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{0.6666667,1}
        13 ReduceProd<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{-6,-120}
        13 ReduceMin<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{-2,-6}
        13 ReduceL1<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{6,15}
        13 ReduceL2<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{3.741657,8.774964}
        13 ReduceSumSquare<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{14,77}
        13 ReduceLogSum<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{0.6931472,1.098612}
        13 ReduceLogSumExp<axes=[1]>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,1]{3.132845,5.313274}
        11 ReduceSum<axes=[0], keepdims=0>: f32[2,3]{1,-2,3,4,5,-6} -> f32[3]{5,3,-3}
        13 ReduceSum<noop_with_empty_axes=1>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,3]{1,-2,3,4,5,-6}
        13 ReduceProd<keepdims=0>: i64[2,3]{1,2,3,4,5,6} -> i64[]{720}
        18 ReduceMean: i64[2,3]{1,2,3,4,5,6}; i64[1]{0} -> i64[1,3]{2,3,4}
        18 ReduceMax: f32[2,0]{}; i64[1]{1} -> f32[2,1]{-inf,-inf}
        18 ReduceMin: u8[2,3]{9,200,7,255,254,255}; i64[1]{1} -> u8[2,1]{7,254}
        18 ReduceMax: i8[0]{} -> i8[1]{-128}
        18 ReduceMax: f32[3]{1,nan,2} -> f32[1]{nan}
        18 ReduceLogSumExp: f32[2,2]{1000,1000,-inf,-inf}; i64[1]{1} -> f32[2,1]{1000.693,-inf}
        13 ReduceMean<axes=[2]>: f32[2,3]{1,-2,3,4,5,-6} -> error: axis 2 is out of range
        "#,
    );
}
