//! `ScatterElements`, its older name `Scatter`, and `ScatterND`.

use tensorcell_ir::{DType, Dim, Facts};

use super::gather::{check_element_indices, element_layout, position, positions};
use crate::framework::call::{axis_index, one};
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::scratch;
use crate::framework::registry::ambiguity::reads_nan;
use crate::framework::symbolic::{shaped_like, split_at_axis};
use crate::kernels::convert::{read, width, write};
use crate::kernels::number::{Number, compute_dtype, unsupported, with_number};
use crate::kernels::strided::with_width;
use crate::operators::strings;
use crate::{Call, InPlace, InputRole, Kernel, Operator, Output, Result, View, cost};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::SCATTER, elements_rule, elements)
            .with_cost(cost::linear)
            .on_strings(strings::moving)
            .ambiguous_values(elements_are_ambiguous),
        Operator::define(schemas::SCATTER_ELEMENTS, elements_rule, elements)
            .with_role(1..2, InputRole::Index)
            .with_cost(cost::linear)
            .on_strings(strings::moving)
            .ambiguous_values(elements_are_ambiguous),
        Operator::define(schemas::SCATTER_ND, nd_rule, nd)
            .with_cost(cost::linear)
            .on_strings(strings::moving)
            .ambiguous_values(nd_is_ambiguous),
    ]
}

mod schemas {
    pub const SCATTER: &str = "Scatter 9 11; (data: T, indices: Tind, updates: T) -> (output: T);
        <axis = 0>;
        T: basic; Tind: i32 i64; 11.. deprecated";
    pub const SCATTER_ELEMENTS: &str = "ScatterElements 11 13 16 18 29;
        (data: T, indices: Tind, updates: T) -> (output: T);
        <axis = 0>; 16..29 <reduction = 'none' | 'add' | 'mul' | 'max' | 'min'>;
        29.. <reduction = 'none' | 'add' | 'mul' | 'max' | 'min' | 'mean'>;
        T: basic; Tind: i32 i64; 13.. T: bf16";
    pub const SCATTER_ND: &str = "ScatterND 11 13 16 18 29;
        ..29 (data: T, indices: i64, updates: T) -> (output: T);
        29.. (data: T, indices: Tind, updates: T) -> (output: T);
        16..29 <reduction = 'none' | 'add' | 'mul' | 'max' | 'min'>;
        29.. <reduction = 'none' | 'add' | 'mul' | 'max' | 'min' | 'mean'>;
        T: basic; Tind: i32 i64; 13.. T: bf16";
}

#[derive(Clone, Copy, PartialEq)]
enum Merge {
    Replace,
    Add,
    Mul,
    Max,
    Min,
    Mean,
}

fn merge(call: &Call<'_>) -> Result<Merge> {
    Ok(match call.string("reduction")?.unwrap_or("none") {
        "none" => Merge::Replace,
        "add" => Merge::Add,
        "mul" => Merge::Mul,
        "max" => Merge::Max,
        "min" => Merge::Min,
        "mean" => Merge::Mean,
        other => return Err(invalid!("its reduction must be none, add, mul, max, min or mean, not {other:?}")),
    })
}

/// ONNX does not say which of two updates of one position wins, nor where NaN stands in an order.
fn is_ambiguous(
    call: &Call<'_>,
    places: impl FnOnce(&[usize], &[usize], &[i64]) -> Result<Vec<usize>>,
) -> Result<bool> {
    match merge(call)? {
        Merge::Replace => {}
        Merge::Max | Merge::Min => return reads_nan(call),
        _ => return Ok(false),
    }
    let indices = call.input(1);
    let (Some(data), Some(shape), Some(indices)) = (call.input(0).shape(), indices.shape(), indices.ints()) else {
        return Ok(false);
    };
    let mut places = places(&data, &shape, &indices)?;
    places.sort_unstable();
    Ok(places.windows(2).any(|pair| pair[0] == pair[1]))
}

fn elements_are_ambiguous(call: &Call<'_>) -> Result<bool> {
    is_ambiguous(call, |data, shape, indices| {
        let axis = axis_index(call.int("axis")?.unwrap_or(0), shape.len())?;
        let [_, len, inner] = split_at_axis(shape, axis);
        let place = |(at, &index): (usize, &i64)| {
            let line = at / (len * inner) * inner + at % inner;
            Ok(line * data[axis] + position(index, data[axis])?)
        };
        indices.iter().enumerate().map(place).collect()
    })
}

fn nd_is_ambiguous(call: &Call<'_>) -> Result<bool> {
    is_ambiguous(call, |data, shape, indices| {
        let Some(&depth @ 1..) = shape.last() else { return Err(invalid!("its indices address the whole tensor")) };
        let step = |place: usize, (&index, &size): (&i64, &usize)| Ok(place * size + position(index, size)?);
        indices.chunks_exact(depth).map(|tuple| tuple.iter().zip(data).try_fold(0, step)).collect()
    })
}

/// The data's type, after checking that the updates have the shape `expected`.
fn rule(call: &Call<'_>, expected: &[Dim]) -> Result<Facts> {
    if let Some(updates) = call.input(2).dims() {
        let fit = updates.len() == expected.len() && !updates.iter().zip(expected).any(|(a, b)| a.differs(b));
        ensure!(fit, "its updates must have shape {expected:?}, not {updates:?}");
    }
    one(shaped_like(call.common_dtype([0, 2])?, call.input(0)))
}

fn elements_rule(call: &Call<'_>) -> Result<Facts> {
    check_element_indices(call)?;
    call.input(1).dims().map_or_else(|| one(call.input(0).ty.clone()), |indices| rule(call, indices))
}

fn nd_rule(call: &Call<'_>) -> Result<Facts> {
    call.require_integer(1)?;
    let (dims, Some(indices)) = (call.dims(0)?, call.input(1).dims()) else { return one(call.input(0).ty.clone()) };
    let misfit = || invalid!("indices of shape {indices:?} do not fit data of shape {dims:?}");
    let (depth, leading) = indices.split_last().ok_or_else(misfit)?;
    let Some(depth) = depth.known() else { return one(call.input(0).ty.clone()) };
    rule(call, &[leading, dims.get(depth as usize..).ok_or_else(misfit)?].concat())
}

fn elements(call: &Call<'_>) -> Result<Kernel> {
    let axis = call.int("axis")?.unwrap_or(0);
    let merge = merge(call)?;
    let kernel = Kernel::dense(move |inputs, outputs, _| {
        let shape = inputs.get(1)?.shape;
        let indices = read::<i64>(inputs.get(1)?)?;
        let (walk, size, stride) = element_layout(outputs[0].shape, shape, axis)?;
        let mut targets = scratch::<usize>(shape)?;
        for (target, &index) in targets.iter_mut().zip(indices.iter()) {
            *target = position(index, size)? * stride;
        }
        walk.runs(0..indices.len(), |done, len, [at]| {
            for (i, target) in targets[done..done + len].iter_mut().enumerate() {
                *target += at + i * walk.inner.1[0] as usize;
            }
        });
        put_rows(inputs.get(0)?, inputs.get(2)?, &targets, 1, merge, &mut outputs[0])
    });
    Ok(kernel?.working_in_place(InPlace::Update))
}

fn nd(call: &Call<'_>) -> Result<Kernel> {
    let merge = merge(call)?;
    let kernel = Kernel::dense(move |inputs, outputs, _| {
        let indices = inputs.get(1)?;
        let (leading, depth) = indices.shape.split_at(indices.shape.len() - 1);
        let (indexed, rest) = outputs[0].shape.split_at(depth[0]);
        let targets = if indexed.is_empty() {
            let mut zeros = scratch(leading)?;
            zeros.fill(0);
            zeros
        } else {
            positions(indices, indexed)?
        };
        put_rows(inputs.get(0)?, inputs.get(2)?, &targets, rest.iter().product(), merge, &mut outputs[0])
    });
    Ok(kernel?.working_in_place(InPlace::Update))
}

/// Copies `x` unless it is in place, and merges each row of `len` updates into the row that `targets` gives for it.
fn put_rows(
    x: View<'_>,
    updates: View<'_>,
    targets: &[usize],
    len: usize,
    merge: Merge,
    out: &mut Output<'_>,
) -> Result<()> {
    #[inline(always)]
    fn put<T: Copy>(updates: &[T], targets: &[usize], len: usize, out: &mut [T], merge: impl Fn(T, T) -> T) {
        for (updates, target) in updates.chunks_exact(len).zip(targets) {
            out[target * len..][..len].iter_mut().zip(updates).for_each(|(out, &update)| *out = merge(*out, update));
        }
    }
    if merge == Merge::Replace {
        out.bytes[..x.bytes.len()].copy_from_slice(x.bytes);
        with_width!(width(x.dtype)?, W => {
            let updates = updates.bytes.as_chunks::<W>().0;
            let out = out.bytes.as_chunks_mut().0;
            match len {
                1 => put(updates, targets, 1, out, |_, new| new),
                _ => put(updates, targets, len, out, |_, new| new),
            }
        });
        return Ok(());
    }
    if x.bytes.is_empty() && (merge == Merge::Mean || compute_dtype(x.dtype) != x.dtype) {
        return merge_touched_rows(updates, targets, len, merge, out);
    }
    if merge == Merge::Mean && !x.dtype.is_float() {
        return match x.dtype {
            DType::U64 => integer_means::<u64>(x, updates, targets, len, out),
            dtype if dtype.is_integer() => integer_means::<i64>(x, updates, targets, len, out),
            dtype => Err(unsupported(dtype)),
        };
    }
    with_number!(x.dtype, T => write::<T>(out, |out| {
        if !x.bytes.is_empty() {
            out.copy_from_slice(&read(x)?);
        }
        let updates = read::<T>(updates)?;
        match merge {
            Merge::Mul => put(&updates, targets, len, out, T::times),
            Merge::Max => put(&updates, targets, len, out, T::larger),
            Merge::Min => put(&updates, targets, len, out, T::smaller),
            _ => put(&updates, targets, len, out, T::plus),
        }
        if merge == Merge::Mean {
            let mut counts = scratch::<usize>(&[out.len() / len])?;
            counts.fill(1);
            targets.iter().for_each(|&target| counts[target] += 1);
            for (row, &count) in out.chunks_exact_mut(len).zip(counts.iter()) {
                row.iter_mut().for_each(|sum| *sum = sum.divided_by(count as T));
            }
        }
        Ok(())
    }))
}

/// Merges in place where [`put_rows`] would pass over every row, by giving it only those that change.
fn merge_touched_rows(
    updates: View<'_>,
    targets: &[usize],
    len: usize,
    merge: Merge,
    out: &mut Output<'_>,
) -> Result<()> {
    let mut touched = targets.to_vec();
    touched.sort_unstable();
    touched.dedup();
    if touched.is_empty() {
        return Ok(());
    }
    let targets = Vec::from_iter(targets.iter().map(|target| touched.partition_point(|row| row < target)));
    let row_bytes = len * width(out.dtype)?;
    let mut before = scratch::<u8>(&[touched.len(), row_bytes])?;
    let mut after = scratch::<u8>(&[touched.len(), row_bytes])?;
    for (copy, row) in before.chunks_exact_mut(row_bytes).zip(&touched) {
        copy.copy_from_slice(&out.bytes[row * row_bytes..][..row_bytes]);
    }
    let shape = &[touched.len(), len];
    let x = View { dtype: out.dtype, shape, bytes: &before };
    put_rows(x, updates, &targets, len, merge, &mut Output { dtype: out.dtype, shape, bytes: &mut after })?;
    for (merged, row) in after.chunks_exact(row_bytes).zip(&touched) {
        out.bytes[row * row_bytes..][..row_bytes].copy_from_slice(merged);
    }
    Ok(())
}

/// Sums cannot overflow, and means are rounded down.
fn integer_means<T: Number + Into<i128> + TryFrom<i128>>(
    x: View<'_>,
    updates: View<'_>,
    targets: &[usize],
    len: usize,
    out: &mut Output<'_>,
) -> Result<()> {
    let mut sums = scratch::<[i128; 2]>(x.shape)?;
    crate::kernels::simd::map_into(&read::<T>(x)?, &mut sums, |x| [x.into(), 1]);
    for (updates, target) in read::<T>(updates)?.chunks_exact(len).zip(targets) {
        for ([sum, count], &update) in sums[target * len..].iter_mut().zip(updates) {
            *sum += update.into();
            *count += 1;
        }
    }
    write::<T>(out, |out| {
        crate::kernels::simd::map_into(&sums, out, |[sum, count]| {
            T::try_from(sum.div_euclid(count)).unwrap_or(T::ZERO)
        });
        Ok(())
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 ScatterElements<axis=1>: f32[2,3]{1,-2,3,4,5,-6}; i64[2,1]{-1,0}; f32[2,1]{8,9} -> f32[2,3]{1,-2,8,9,5,-6}
        18 ScatterElements<reduction="add">: i64[2]{1,2}; i64[3]{1,1,0}; i64[3]{10,20,30} -> i64[2]{31,32}
        13 ScatterND: f32[2,3]{1,-2,3,4,5,-6}; i64[1,1]{1}; f32[1,3]{7,8,9} -> f32[2,3]{1,-2,3,7,8,9}
        18 ScatterND<reduction="max">: f32[2,3]{1,-2,3,4,5,-6}; i64[2,2]{0,1,0,1}; f32[2]{7,0}
           -> f32[2,3]{1,7,3,4,5,-6}
        29 ScatterElements<reduction="mean">: i8[2]{-2,127}; i64[2]{0,1}; i8[2]{-1,126} -> i8[2]{-2,126}
        13 ScatterND: f32[2]{1}; i64[1,1]{2}; f32[1]{1} -> error: out of range
        "#,
    );
}
