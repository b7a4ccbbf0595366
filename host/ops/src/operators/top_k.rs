//! The largest or smallest elements along an axis: `ArgMax`, `ArgMin`, `Hardmax` and `TopK`.
//!
//! As in NumPy, `ArgMax` and `ArgMin` stop at a NaN, and `TopK` sorts it above every number.

use tensorcell_base::cancel::ProgressCounter;
use tensorcell_ir::{DType, Dim, Dims, Fact, Facts};

use crate::framework::call::{axis_index, one};
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::scratch;
use crate::framework::registry::ambiguity::reads_nan;
use crate::framework::symbolic::{shaped_like, split_at_axis};
use crate::kernels::convert::{read, write};
use crate::kernels::number::{Number, with_number};
use crate::operators::reduce::{Reduction, fold_into};
use crate::{Call, Kernel, Operator, Result, Threads, Traits, View, cost};

pub(crate) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::ARG_MAX, arg_rule, |call| arg(call, Reduction::Max))
            .with(Traits::DISCONTINUOUS | Traits::TAKES_ANY_FLOAT)
            .with_cost(cost::linear)
            .ambiguous_values(reads_nan),
        Operator::define(schemas::ARG_MIN, arg_rule, |call| arg(call, Reduction::Min))
            .with(Traits::DISCONTINUOUS | Traits::TAKES_ANY_FLOAT)
            .with_cost(cost::linear)
            .ambiguous_values(reads_nan),
        Operator::define(schemas::HARDMAX, crate::operators::softmax::rule, hardmax)
            .with(Traits::DISCONTINUOUS)
            .with_cost(cost::linear)
            .ambiguous_values(reads_nan),
        Operator::define(schemas::TOP_K, top_rule, top)
            .with(Traits::DISCONTINUOUS)
            .with_cost(top_cost)
            .ambiguous_values(|call| Ok(!call.flag("sorted", true)? || reads_nan(call)?)),
    ]
}

mod schemas {
    pub const ARG_MAX: &str = "ArgMax 1 11 12 13; (data: T) -> (reduced: i64);
        <axis = 0, keepdims = 1>; 12.. <select_last_index = 0>;
        T: numbers; 13.. T: bf16";
    pub const ARG_MIN: &str = "ArgMin 1 11 12 13; (data: T) -> (reduced: i64);
        <axis = 0, keepdims = 1>; 12.. <select_last_index = 0>;
        T: numbers; 13.. T: bf16";
    pub const HARDMAX: &str = "Hardmax 1 11 13; (input: T) -> (output: T);
        ..13 <axis = 1>; 13.. <axis = -1>;
        T: floats; 13.. T: bf16";
    pub const TOP_K: &str = "TopK 1 10 11 24;
        ..10 (X: T) -> (Values: T, Indices: i64);
        10.. (X: T, K: i64) -> (Values: T, Indices: i64);
        <axis = -1>; ..10 <k: int>; 11.. <largest = 1, sorted = 1>;
        T: floats; 11.. T: signed unsigned; 24.. T: bf16";
}

fn arg_rule(call: &Call<'_>) -> Result<Facts> {
    let Some(mut dims) = call.input(0).dims().map(Dims::from) else {
        return one(shaped_like(DType::I64, call.input(0)));
    };
    let axis = axis_index(call.int("axis")?.unwrap_or(0), dims.len())?;
    ensure!(dims.remove(axis) != Dim::Known(0), "axis {axis} is empty");
    if call.flag("keepdims", true)? {
        dims.insert(axis, Dim::Known(1));
    }
    one(Fact::tensor(DType::I64, dims))
}

fn arg(call: &Call<'_>, how: Reduction) -> Result<Kernel> {
    let axis = call.int("axis")?.unwrap_or(0);
    let last = call.flag("select_last_index", false)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let [_, len, inner] = split_at_axis(x.shape, axis_index(axis, x.shape.len())?);
        find_extremes(x, [len, inner], how, last, outputs[0].values()?, threads)
    })
}

/// The positions of the extremes along the middle axis of `[_, len, inner]`: first their values, then a search.
fn find_extremes(
    x: View<'_>,
    [len, inner]: [usize; 2],
    how: Reduction,
    last: bool,
    out: &mut [i64],
    threads: &dyn Threads,
) -> Result<()> {
    with_number!(x.dtype, T => {
        let x = &read::<T>(x)?[..];
        threads.rows(out, 1, 2 * len, |first, out| {
            let mut extremes = scratch::<T>(&[out.len()])?;
            fold_into(how, x, len, inner, first, &mut extremes);
            search(x, [len, inner, first], &extremes, last, out);
            Ok(())
        })
    })
}

fn search<T: Number>(x: &[T], [len, inner, mut first]: [usize; 3], mut wanted: &[T], last: bool, mut out: &mut [i64]) {
    const GROUP: usize = 32;
    let matches = |value: T, wanted: T| (value == wanted) | value.is_nan();
    if inner == 1 && len > GROUP {
        for ((row, &wanted), out) in x[first * len..].chunks_exact(len).zip(wanted).zip(out) {
            let found = |value: &T| matches(*value, wanted);
            let mut groups = row.chunks(GROUP);
            let holds = |group: &[T]| group.iter().fold(false, |any, value| any | found(value));
            let start = GROUP * if last { groups.rposition(holds) } else { groups.position(holds) }.unwrap_or(0);
            let mut group = row[start..].iter().take(GROUP);
            *out = (start + if last { group.rposition(found) } else { group.position(found) }.unwrap_or(0)) as i64;
        }
        return;
    }
    if inner == 1 {
        for ((row, &wanted), out) in x[first * len..].chunks_exact(len).zip(wanted).zip(out) {
            let hits = row.iter().rev().fold(0u32, |hits, &value| hits << 1 | u32::from(matches(value, wanted)));
            *out = if last { 31 - hits.leading_zeros() } else { hits.trailing_zeros() }.into();
        }
        return;
    }
    if inner < 8 {
        let mut start = first / inner * len * inner;
        let mut column = first % inner;
        for (&wanted, out) in wanted.iter().zip(out) {
            let rows = &x[start + column..start + len * inner];
            let keep = |position, row: usize| {
                std::hint::select_unpredictable(matches(rows[row * inner], wanted), row, position)
            };
            *out = if last { (0..len).fold(0, keep) } else { (0..len).rev().fold(0, keep) } as i64;
            (start, column) = if column + 1 == inner { (start + len * inner, 0) } else { (start, column + 1) };
        }
        return;
    }
    while !out.is_empty() {
        let block = &x[first / inner * len * inner..];
        let column = first % inner;
        let (positions, later) = out.split_at_mut(out.len().min(inner - column));
        for row in (0..len).map(|step| if last { step } else { len - 1 - step }) {
            for ((position, &value), &wanted) in positions.iter_mut().zip(&block[row * inner + column..]).zip(wanted) {
                *position = std::hint::select_unpredictable(matches(value, wanted), row as i64, *position);
            }
        }
        first += positions.len();
        wanted = &wanted[positions.len()..];
        out = later;
    }
}

fn hardmax(call: &Call<'_>) -> Result<Kernel> {
    let extent = crate::operators::softmax::extent(call)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let [len, inner] = extent(x.shape)?;
        write(&mut outputs[0], |out: &mut [u8]| {
            let mut positions = scratch::<i64>(&[out.len() / len])?;
            find_extremes(x, [len, inner], Reduction::Max, false, &mut positions, threads)?;
            out.fill(0);
            for (at, &position) in positions.iter().enumerate() {
                out[(at / inner * len + position as usize) * inner + at % inner] = 1;
            }
            Ok(())
        })
    })
}

fn top_rule(call: &Call<'_>) -> Result<Facts> {
    let Some(mut dims) = call.input(0).dims().map(Dims::from) else {
        return Ok([call.dtype(0), DType::I64].map(|dtype| shaped_like(dtype, call.input(0))).into_iter().collect());
    };
    let axis = axis_index(call.int("axis")?.unwrap_or(-1), dims.len())?;
    let k = match (call.version < 10, call.list(1)?.required("k").as_deref()) {
        (true, _) => call.int("k")?.ok_or_else(|| invalid!("it needs the attribute k"))?.into(),
        (_, Ok([k])) => k.clone(),
        (_, Err(crate::Error::Unranked)) => Dim::Unknown,
        _ => return Err(invalid!("it needs one k")),
    };
    let possible = k.known().is_none_or(|k| (0..=dims[axis].known().unwrap_or(k)).contains(&k));
    ensure!(possible, "there are no {k} top elements in an axis of size {}", dims[axis]);
    dims[axis] = k;
    Ok([call.dtype(0), DType::I64].map(|dtype| Fact::tensor(dtype, dims.clone())).into_iter().collect())
}

/// A selection among all elements, and a sort of those that it keeps.
fn top_cost(sizes: &cost::Sizes<'_>) -> f64 {
    let kept = sizes.written / 2.;
    12. * cost::size(sizes.first()) + 3. * kept * kept.max(2.).log2()
}

fn top(call: &Call<'_>) -> Result<Kernel> {
    let axis = call.int("axis")?.unwrap_or(-1);
    let largest = call.flag("largest", true)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let axis = axis_index(axis, x.shape.len())?;
        let [outer, len, inner] = split_at_axis(x.shape, axis);
        let k = outputs[0].shape[axis];
        let mut positions = scratch::<usize>(&[outer, inner, k])?;
        // Where a position of the results, `[outer, k, inner]`, lies in `positions`.
        let listed = |at: usize| (at / (k * inner) * inner + at % inner) * k + at / inner % k;
        with_number!(x.dtype, T => {
            let x = &read::<T>(x)?[..];
            threads.rows(&mut positions, k, 4 * len, |first, positions| {
                for (line, positions) in (first..).zip(positions.chunks_exact_mut(k)) {
                    let line = &x[line / inner * len * inner + line % inner..];
                    select(|position| line[position * inner], len, largest, positions)?;
                }
                Ok(())
            })?;
            write::<T>(&mut outputs[0], |out| {
                let steps = ProgressCounter::default();
                for (at, out) in out.iter_mut().enumerate() {
                    steps.step();
                    *out = x[(at / (k * inner) * len + positions[listed(at)]) * inner + at % inner];
                }
                Ok(())
            })
        })?;
        if let Some(indices) = outputs.get_mut(1) {
            indices.values::<i64>()?.iter_mut().enumerate().for_each(|(at, out)| *out = positions[listed(at)] as i64);
        }
        Ok(())
    })
}

/// Fills `best` with the positions of the best of `len` values, in order. Of equal values, the first is better.
fn select<T: Number>(value: impl Fn(usize) -> T, len: usize, largest: bool, best: &mut [usize]) -> Result<()> {
    /// Up to this many are kept sorted by insertion.
    const FEW: usize = 64;
    let above = |a: T, b: T| (a > b) | (a.is_nan() & !b.is_nan());
    let better = |a: T, b: T| if largest { above(a, b) } else { above(b, a) };
    let k = best.len();
    if k > FEW {
        let mut positions = scratch::<usize>(&[len])?;
        let beats = |a: &usize, b: &usize| better(value(*a), value(*b));
        let steps = ProgressCounter::default();
        let order = |a: &usize, b: &usize| {
            steps.step();
            beats(b, a).cmp(&beats(a, b)).then(a.cmp(b))
        };
        positions.iter_mut().enumerate().for_each(|(position, slot)| *slot = position);
        positions.select_nth_unstable_by(k - 1, order);
        best.copy_from_slice(&positions[..k]);
        best.sort_unstable_by(order);
        return Ok(());
    }
    let mut insert = |position: usize| {
        let mut rank = position.min(k - 1);
        while rank > 0 && better(value(position), value(best[rank - 1])) {
            best[rank] = best[rank - 1];
            rank -= 1;
        }
        best[rank] = position;
        value(best[position.min(k - 1)])
    };
    let mut threshold = (0..k).fold(T::ZERO, |_, position| insert(position));
    for position in k..len {
        let candidate = value(position);
        let beaten = if largest { candidate <= threshold } else { candidate >= threshold };
        if !beaten && better(candidate, threshold) {
            threshold = insert(position);
        }
    }
    Ok(())
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 ArgMax: f32[2,3]{1,-2,3,4,5,-6} -> i64[1,3]{1,1,0}
        13 ArgMin<axis=1, keepdims=0, select_last_index=1>: i32[1,3]{1,2,1} -> i64[1]{2}
        13 ArgMax: f32[3]{1,nan,2} -> i64[1]{1}
        13 Hardmax<axis=0>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,3]{0,0,1,1,1,0}
        11 TopK: f32[5]{1,3,2,3,0}; i64[1]{3} -> f32[3]{3,3,2}; i64[3]{1,3,2}
        11 TopK<axis=0, largest=0>: i64[2,3]{1,2,3,4,5,6}; i64[1]{1} -> i64[1,3]{1,2,3}; i64[1,3]{0,0,0}
        9 TopK<k=2>: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,2]{3,1,5,4}; i64[2,2]{2,0,1,0}
        11 TopK: f32[2]{1}; i64[1]{3} -> error: no 3 top elements;
        "#,
    );
}

#[test]
fn sorting_agrees_with_insertion() {
    fn check<T: Number>(values: &[T]) {
        for largest in [false, true] {
            let mut inserted = [0; 64];
            let mut sorted = [0; 65];
            let value = |index: usize| values[index % values.len()];
            select(value, 66, largest, &mut inserted).unwrap();
            select(value, 66, largest, &mut sorted).unwrap();
            assert_eq!(inserted, sorted[..64]);
        }
    }
    check(&[0.0, f32::NAN, -0.0, f32::INFINITY, -1.5, -f32::NAN, f32::NEG_INFINITY, 1e-45]);
    check(&[i64::MAX, 0, i64::MIN, -1, i64::MAX - 1]);
    check(&[u64::MAX - 1, 0, u64::MAX, 1 << 63]);
}
