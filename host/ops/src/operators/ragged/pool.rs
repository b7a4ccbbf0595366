//! `RaggedPool`, and the `Reduce` family on ragged tensors.

use smallvec::SmallVec;
use tensorcell_ir::{Dim, Dims, Facts, Shape, Tensor, TensorType, Type};

use super::{Dense, RAGGED, Ragged, with_levels, with_ragged};
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::kernel::{new_tensor, required_input};
use crate::kernels::convert::{read, write};
use crate::kernels::number::{Number, integer_bounds, with_number, with_real};
use crate::kernels::simd::{fold, vectorized};
use crate::operators::reduce::Reduction::{self, *};
use crate::operators::reduce::{FAMILY, log_sum_exp, reduce, reduced_axes};
use crate::{Call, Kernel, Operator, Result, Schema, Serial, Threads, Value, View, cost};

pub(super) fn operators() -> Vec<Operator> {
    let target = |(schema, how)| {
        Operator::target(
            Schema::new(schema).op(),
            move |call| reduce_rule(call, how),
            move |call| reduce_kernel(call, how),
        )
        .when([(0, RAGGED)])
    };
    let pool = Operator::define(schemas::RAGGED_POOL, pool_rule, pool_kernel).with_cost(cost::linear);
    FAMILY.map(target).into_iter().chain([pool]).collect()
}

mod schemas {
    pub const RAGGED_POOL: &str = "ai.tensorcell.RaggedPool 1; (x) -> (y);
        <mode = 'sum' | 'mean' | 'max' | 'min' | 'sqrt' | 'first' | 'last'>";
}

#[derive(Clone, Copy)]
enum Mode {
    Fold(Reduction),
    /// The sum over the square root of the length.
    Sqrt,
    First,
    Last,
}

fn mode(call: &Call<'_>) -> Result<Mode> {
    Ok(match call.string("mode")?.unwrap_or("sum") {
        "sum" => Mode::Fold(Sum),
        "mean" => Mode::Fold(Mean),
        "max" => Mode::Fold(Max),
        "min" => Mode::Fold(Min),
        "sqrt" => Mode::Sqrt,
        "first" => Mode::First,
        "last" => Mode::Last,
        other => return Err(invalid!("its mode must be sum, mean, max, min, sqrt, first or last, not {other:?}")),
    })
}

fn pool_rule(call: &Call<'_>) -> Result<Facts> {
    mode(call)?;
    with_ragged(call, 0, |x| {
        let dims = x.dims.map(|dims| [&dims[..x.levels], &dims[x.levels + 1..]].concat().into());
        one(with_levels(x.dtype, dims, x.levels - 1))
    })
}

fn pool_kernel(call: &Call<'_>) -> Result<Kernel> {
    let mode = mode(call)?;
    Kernel::general(move |inputs, threads| {
        let x = required_input(inputs, 0)?.ragged()?;
        let level = x.offsets.len() - 1;
        let values = View::from(&x.values);
        let ends = &x.offsets[level];
        let row = &values.shape[1..];
        let pooled = new_tensor(values.dtype, &[&[ends.len() - 1], row].concat(), |out| {
            with_number!(values.dtype, T => write::<T>(out, |out| {
                pool(mode, &read(values)?, ends, row.iter().product(), out, threads)
            }))
        })?;
        Ok(vec![outer_levels(x, level, pooled)])
    })
}

/// The first `levels` of `x` around new rows.
fn outer_levels(x: &Ragged, levels: usize, values: Tensor) -> Value {
    if levels == 0 { values.into() } else { Ragged { values, offsets: x.offsets[..levels].into() }.into() }
}

/// An empty sequence gives zeros.
fn pool<T: Number>(
    mode: Mode,
    x: &[T],
    ends: &[usize],
    width: usize,
    out: &mut [T],
    threads: &dyn Threads,
) -> Result<()> {
    threads.rows(out, width, x.len() / (ends.len() - 1) + width + 8, |first, out| {
        let ends = &ends[first..][..=out.len() / width];
        match mode {
            Mode::Fold(how) => fold_each(how, x, ends, width, out)?,
            Mode::Sqrt => fold_each(Sum, x, ends, width, out)?,
            Mode::First | Mode::Last => {}
        }
        for (out, ends) in out.chunks_exact_mut(width).zip(ends.windows(2)) {
            match (mode, ends[1] - ends[0]) {
                (_, 0) => out.fill(T::ZERO),
                (Mode::First, _) => out.copy_from_slice(&x[ends[0] * width..][..width]),
                (Mode::Last, _) => out.copy_from_slice(&x[(ends[1] - 1) * width..][..width]),
                (Mode::Sqrt, len) => {
                    let root = (len as f64).sqrt();
                    out.iter_mut().for_each(|sum| *sum = T::from_f64(sum.to_f64() / root));
                }
                (Mode::Fold(_), _) => {}
            }
        }
        Ok(())
    })
}

/// The sum, mean, maximum or minimum of the rows of each sequence.
pub(super) fn fold_each<T: Number>(how: Reduction, x: &[T], ends: &[usize], width: usize, out: &mut [T]) -> Result<()> {
    match how {
        Max => vectorized!(T, fold_short(how, x, ends, width, out, T::LOWEST, T::larger)),
        Min => vectorized!(T, fold_short(how, x, ends, width, out, T::HIGHEST, T::smaller)),
        _ => vectorized!(T, fold_short(how, x, ends, width, out, T::ZERO, T::plus)),
    }
}

#[inline(always)]
fn fold_short<T: Number>(
    how: Reduction,
    x: &[T],
    ends: &[usize],
    width: usize,
    out: &mut [T],
    identity: T,
    combine: impl Fn(T, T) -> T + Copy,
) -> Result<()> {
    /// A longer sequence goes to the dense kernel, which keeps long sums accurate and is worth its set-up.
    const SHORT: usize = 256;
    for (out, ends) in out.chunks_exact_mut(width).zip(ends.windows(2)) {
        let rows = &x[ends[0] * width..ends[1] * width];
        let len = ends[1] - ends[0];
        if len > SHORT {
            reduce(how, rows, &[len, width], &[true, false], out, &Serial)?;
            continue;
        }
        if let [total] = out {
            *total = fold(rows, identity, |x| x, combine);
        } else {
            out.fill(identity);
            for row in rows.chunks_exact(width) {
                out.iter_mut().zip(row).for_each(|(total, &x)| *total = combine(*total, x));
            }
        }
        if how == Mean {
            let count = T::from_f64(len as f64);
            out.iter_mut().for_each(|sum| *sum = sum.divided_by(count));
        }
    }
    Ok(())
}

/// The axes that a node reduces.
struct Axes {
    reduced: SmallVec<[bool; 8]>,
    /// How many of the outer axes, which are the first and the ragged ones, are kept.
    outer: usize,
    keep: bool,
}

impl Axes {
    fn new(axes: &[i64], rank: usize, levels: usize, [keep, none_means_none]: [bool; 2]) -> Result<Self> {
        let reduced = reduced_axes(axes, rank, none_means_none)?;
        let outer = reduced[..=levels].iter().take_while(|&&reduced| !reduced).count();
        let is_whole = reduced[outer..=levels].iter().all(|&reduced| reduced);
        ensure!(is_whole, "it cannot reduce axis {outer} and keep the ragged axis {levels}; pad the tensor first");
        Ok(Self { reduced, outer, keep })
    }

    fn of<D: Clone>(&self, dims: impl IntoIterator<Item = (D, bool)>, one: D) -> impl Iterator<Item = D> {
        let keep = self.keep;
        dims.into_iter().filter_map(move |(dim, reduced)| if reduced { keep.then(|| one.clone()) } else { Some(dim) })
    }
}

fn flags(call: &Call<'_>) -> Result<[bool; 2]> {
    Ok([call.flag("keepdims", true)?, call.flag("noop_with_empty_axes", false)?])
}

fn reduce_rule(call: &Call<'_>, how: Reduction) -> Result<Facts> {
    with_ragged(call, 0, |x| {
        call.expect_type(1, &TensorType::unranked(tensorcell_ir::DType::I64).into())?;
        let axes = call.list_input_or_attribute("axes", 1, if how == Sum { 13 } else { 18 })?.fixed();
        let Some((axes, dims)) = axes.zip(x.dims) else { return one(Type::Unknown) };
        let axes = Axes::new(&axes, dims.len(), x.levels, flags(call)?)?;
        let dims = Dims::from_iter(axes.of(dims.iter().cloned().zip(axes.reduced.clone()), Dim::Known(1)));
        one(with_levels(x.dtype, Some(dims), axes.outer.saturating_sub(1)))
    })
}

fn reduce_kernel(call: &Call<'_>, how: Reduction) -> Result<Kernel> {
    let listed = call.ints("axes")?.unwrap_or_default().to_vec();
    let flags = flags(call)?;
    let mut dense = Dense { version: crate::NEWEST_OPSET, attributes: Default::default(), ..Dense::of(call) };
    dense.attributes.set("noop_with_empty_axes", 1i64);
    Kernel::general(move |inputs, threads| {
        let x = required_input(inputs, 0)?.ragged()?;
        let given = inputs.get(1).and_then(Option::as_ref);
        let levels = x.offsets.len();
        let values = View::from(&x.values);
        let given = given.map(Value::tensor).transpose()?.and_then(Tensor::to_i64s);
        let axes = Axes::new(given.as_deref().unwrap_or(&listed), x.rank(), levels, flags)?;
        // As the rows see them: the first stands for all outer axes.
        let reduced = &axes.reduced[levels..];
        let ones = std::iter::repeat_n((1, true), levels + 1 - axes.outer);
        let row = axes.of(ones.chain(values.shape.iter().copied().zip(reduced.iter().copied()).skip(1)), 1);
        let rows =
            axes.outer.checked_sub(1).map(|level| x.offsets.get(level).map_or(values.shape[0], |it| it.len() - 1));
        let shape = Shape::from_iter(rows.into_iter().chain(row));
        let result = if (1..=levels).contains(&axes.outer) {
            let ends = x.row_offsets(axes.outer - 1);
            new_tensor(values.dtype, &shape, |out| reduce_each(how, values, &ends, reduced, out, threads))?
        } else {
            let listed =
                Tensor::vector((0..).zip(reduced).filter_map(|(axis, &is): (i64, _)| is.then_some(axis)).collect());
            dense.run(&[Some(x.values.clone().into()), Some(listed.into())], threads)?.reshaped(&shape)?
        };
        Ok(vec![outer_levels(x, axes.outer.saturating_sub(1), result)])
    })
}

/// Each sequence gives what the dense kernel would, also if it is empty.
fn reduce_each(
    how: Reduction,
    x: View<'_>,
    ends: &[usize],
    reduced: &[bool],
    out: &mut crate::Output<'_>,
    threads: &dyn Threads,
) -> Result<()> {
    let row = x.shape[1..].iter().product::<usize>();
    let count = ends.len() - 1;
    let width = out.shape[1..].iter().product();
    let cost = x.shape[0] * row / count + 8;
    let shape = |at: usize| Shape::from_iter([ends[at + 1] - ends[at]].into_iter().chain(x.shape[1..].iter().copied()));
    macro_rules! each {
        ($T:ty, |$first:ident, $values:ident, $out:ident| $work:expr) => {{
            let $values = &*read::<$T>(x)?;
            write::<$T>(out, |out| threads.rows(out, width, cost, |$first, $out| $work))
        }};
    }
    if how == LogSumExp {
        return with_real!(x.dtype, T => each!(T, |first, values, out| {
            (first..).zip(out.chunks_exact_mut(width)).try_for_each(|(at, out)| {
                log_sum_exp(&values[ends[at] * row..ends[at + 1] * row], &shape(at), reduced, out, &Serial)
            })
        }));
    }
    with_number!(x.dtype, T => each!(T, |first, values, out| {
        let is_plain = matches!(how, Sum | Mean | Max | Min) && width == row;
        if is_plain {
            fold_each(how, values, &ends[first..], width, out)?;
        }
        for (at, out) in (first..).zip(out.chunks_exact_mut(width)) {
            let rows = &values[ends[at] * row..ends[at + 1] * row];
            if rows.is_empty() && matches!(how, Max | Min) && !x.dtype.is_float() {
                out.fill(T::from_f64(integer_bounds(x.dtype)[usize::from(how == Min)]));
            } else if !is_plain {
                reduce(how, rows, &shape(at), reduced, out, &Serial)?;
            }
        }
        Ok(())
    }))
}
