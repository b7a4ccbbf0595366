//! `Gather`, `GatherElements` and `GatherND`.

use tensorcell_ir::{Dim, Fact, Facts};

use crate::framework::call::{axis_index, one};
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::{Scratch, scratch};
use crate::framework::symbolic::{propagate_values, shaped_like, split_at_axis};
use crate::kernels::convert::{read, width};
use crate::kernels::strided::{StridedLayout, strides, with_width};
use crate::operators::strings;
use crate::{Call, Error, InputRole, Kernel, Operator, Result, Threads, Traits, View};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::GATHER, gather_rule, gather)
            .moves_data()
            .with(Traits::FLOAT16_SAFE)
            .with_role(1..2, InputRole::Index)
            .on_strings(strings::moving),
        Operator::define(schemas::GATHER_ELEMENTS, elements_rule, gather_elements)
            .moves_data()
            .with(Traits::FLOAT16_SAFE)
            .with_role(1..2, InputRole::Index)
            .on_strings(strings::moving),
        Operator::define(schemas::GATHER_ND, nd_rule, gather_nd)
            .moves_data()
            .with(Traits::FLOAT16_SAFE)
            .on_strings(strings::moving),
    ]
}

mod schemas {
    pub const GATHER: &str = "Gather 1 11 13; (data: T, indices: Tind) -> (output: T);
        <axis = 0>;
        T: basic; Tind: i32 i64; 13.. T: bf16";
    pub const GATHER_ELEMENTS: &str = "GatherElements 11 13; (data: T, indices: Tind) -> (output: T);
        <axis = 0>;
        T: basic; Tind: i32 i64; 13.. T: bf16";
    pub const GATHER_ND: &str = "GatherND 11 12 13 29;
        ..29 (data: T, indices: i64) -> (output: T);
        29.. (data: T, indices: Tind) -> (output: T);
        12.. <batch_dims = 0>;
        T: basic; Tind: i32 i64; 13.. T: bf16";
}

/// An index into an axis of `size`. Negative ones count from the end.
#[inline]
pub(crate) fn position(index: i64, size: usize) -> Result<usize> {
    #[cold]
    fn out_of_range(index: i64, size: usize) -> Error {
        invalid!("index {index} is out of range for an axis of size {size}")
    }
    let position = (if index < 0 { index + size as i64 } else { index }) as usize;
    if position < size { Ok(position) } else { Err(out_of_range(index, size)) }
}

/// The flat positions, in a tensor of `shape`, of rows of coordinates.
pub(super) fn positions(coordinates: View<'_>, shape: &[usize]) -> Result<Scratch<usize>> {
    let coordinates = read::<i64>(coordinates)?;
    let mut flat = scratch(&[coordinates.len() / shape.len()])?;
    for (flat, row) in flat.iter_mut().zip(coordinates.chunks_exact(shape.len())) {
        *flat =
            row.iter().zip(shape).try_fold(0, |at, (&index, &size)| position(index, size).map(|i| at * size + i))?;
    }
    Ok(flat)
}

fn gather_rule(call: &Call<'_>) -> Result<Facts> {
    call.require_integer(1)?;
    let x = call.input(0);
    let dims = call.dims(0)?;
    let indices = call.dims(1)?;
    let axis = axis_index(call.int("axis")?.unwrap_or(0), dims.len())?;
    let dims = dims[..axis].iter().chain(indices).chain(&dims[axis + 1..]).cloned();
    one(propagate_values(Fact::tensor(x.dtype(), dims), |_| {
        let elements = x.elements().filter(|all| !all.is_empty())?;
        let [_, size, inner] = split_at_axis(&x.shape()?, axis);
        let indices = call.input(1).ints()?;
        let mut picked = Vec::new();
        for block in elements.chunks(size * inner) {
            for &index in &indices {
                picked.extend_from_slice(&block[position(index, size).ok()? * inner..][..inner]);
            }
        }
        Some(picked)
    }))
}

fn gather(call: &Call<'_>) -> Result<Kernel> {
    let axis = call.int("axis")?.unwrap_or(0);
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let [_, size, inner] = split_at_axis(x.shape, axis_index(axis, x.shape.len())?);
        let rows = positions(inputs.get(1)?, &[size])?;
        take_rows(x.bytes, size, inner * width(x.dtype)?, &rows, outputs[0].bytes, threads)
    })
}

/// From each block of `size` rows of `len` bytes, copies the listed rows.
pub(crate) fn take_rows(
    x: &[u8],
    size: usize,
    len: usize,
    rows: &[usize],
    out: &mut [u8],
    threads: &dyn Threads,
) -> Result<()> {
    #[inline(always)]
    fn take(block: &[u8], len: usize, rows: &[usize], out: &mut [u8]) {
        out.chunks_exact_mut(len).zip(rows).for_each(|(out, row)| out.copy_from_slice(&block[row * len..][..len]));
    }
    threads.rows(out, len, len.div_ceil(4) + 2, |first, mut out| {
        let mut listed = &rows[first % rows.len()..];
        for block in x.chunks_exact(size * len).skip(first / rows.len()) {
            let (now, later) = out.split_at_mut(out.len().min(listed.len() * len));
            // A fixed length turns each copy into one move.
            if len <= 16 && len.is_power_of_two() {
                with_width!(len, W => take(block, W, listed, now));
            } else {
                take(block, len, listed, now);
            }
            listed = rows;
            out = later;
            if out.is_empty() {
                break;
            }
        }
        Ok(())
    })
}

/// Checks that the indices have the data's rank, and lie within it on every axis but `axis`.
pub(super) fn check_element_indices(call: &Call<'_>) -> Result<()> {
    call.require_integer(1)?;
    let (Some(dims), Some(indices)) = (call.input(0).dims(), call.input(1).dims()) else { return Ok(()) };
    let axis = axis_index(call.int("axis")?.unwrap_or(0), dims.len())?;
    let larger = |other: usize| matches!((&indices[other], &dims[other]), (Dim::Known(a), Dim::Known(b)) if a > b);
    let fit = indices.len() == dims.len() && !(0..dims.len()).any(|other| other != axis && larger(other));
    ensure!(fit, "indices of shape {indices:?} do not fit data of shape {dims:?}");
    Ok(())
}

/// The offset in the data that each index would select if it were zero, and the size and stride of `axis`.
pub(super) fn element_layout(data: &[usize], indices: &[usize], axis: i64) -> Result<(StridedLayout<1>, usize, usize)> {
    let axis = axis_index(axis, data.len())?;
    let mut strides = strides(data);
    ensure!(data[axis] > 0 || indices.contains(&0), "it has indices into axis {axis}, which is empty");
    let stride = std::mem::take(&mut strides[axis]);
    Ok((
        StridedLayout::new(indices.iter().zip(strides).map(|(&size, by)| (size, [by as isize])), [0]),
        data[axis],
        stride,
    ))
}

fn elements_rule(call: &Call<'_>) -> Result<Facts> {
    check_element_indices(call)?;
    one(shaped_like(call.dtype(0), call.input(1)))
}

fn gather_elements(call: &Call<'_>) -> Result<Kernel> {
    #[inline(never)]
    fn pick<T: Copy>(x: &[T], [step, stride, size]: [usize; 3], indices: &[i64], out: &mut [T]) -> Result<()> {
        if (step, stride) == (0, 1) {
            let row = &x[..size];
            return out
                .iter_mut()
                .zip(indices)
                .try_for_each(|(out, &index)| position(index, size).map(|at| *out = row[at]));
        }
        for (i, (out, &index)) in out.iter_mut().zip(indices).enumerate() {
            *out = x[i * step + position(index, size)? * stride];
        }
        Ok(())
    }
    let axis = call.int("axis")?.unwrap_or(0);
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let indices = read::<i64>(inputs.get(1)?)?;
        let (walk, size, stride) = element_layout(x.shape, outputs[0].shape, axis)?;
        let step = walk.inner.1[0] as usize;
        let indices = &indices[..];
        with_width!(width(x.dtype)?, W => {
            let x = x.bytes.as_chunks::<W>().0;
            threads.rows(outputs[0].bytes.as_chunks_mut::<W>().0, 1, 4, |first, out| {
                let mut outcome = Ok(());
                walk.runs(first..first + out.len(), |done, len, [at]| {
                    let out = &mut out[done..done + len];
                    let indices = &indices[first + done..];
                    if let Err(error) = pick(&x[at..], [step, stride, size], indices, out) {
                        outcome = Err(error);
                    }
                });
                outcome
            })
        })
    })
}

fn nd_rule(call: &Call<'_>) -> Result<Facts> {
    call.require_integer(1)?;
    let dims = call.dims(0)?;
    let indices = call.dims(1)?;
    let batch = call.int("batch_dims")?.unwrap_or(0);
    let misfit = || invalid!("indices of shape {indices:?} do not fit data of shape {dims:?} with batch_dims {batch}");
    let (depth, leading) = indices.split_last().ok_or_else(misfit)?;
    let batch = usize::try_from(batch).ok().filter(|&batch| batch <= leading.len()).ok_or_else(misfit)?;
    let depth = depth.known().ok_or(Error::Unranked)? as usize;
    let rest = dims.get(batch + depth..).filter(|_| depth > 0).ok_or_else(misfit)?;
    if dims.iter().zip(&leading[..batch]).any(|(a, b)| a.differs(b)) {
        return Err(misfit());
    }
    one(Fact::tensor(call.dtype(0), leading.iter().chain(rest).cloned()))
}

fn gather_nd(call: &Call<'_>) -> Result<Kernel> {
    let batch = call.int("batch_dims")?.unwrap_or(0) as usize;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let indices = inputs.get(1)?;
        let (indexed, rest) = x.shape[batch..].split_at(indices.shape[indices.shape.len() - 1]);
        let batches = x.shape[..batch].iter().product::<usize>();
        let size = indexed.iter().product::<usize>();
        let mut rows = positions(indices, indexed)?;
        let per_batch = rows.len() / batches;
        for (number, rows) in rows.chunks_mut(per_batch).enumerate().skip(1) {
            rows.iter_mut().for_each(|row| *row += number * size);
        }
        let len = rest.iter().product::<usize>() * width(x.dtype)?;
        take_rows(x.bytes, batches * size, len, &rows, outputs[0].bytes, threads)
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 Gather<axis=1>: i64[2,3]{1,2,3,4,5,6}; i32[1,2]{-1,0} -> i64[2,1,2]{3,1,6,4}
        13 Gather: f32[2,3]{1,-2,3,4,5,-6}; i64[]{1} -> f32[3]{4,5,-6}
        13 Gather: f32[2,3]{1,-2,3,4,5,-6}; i64[]{2} -> error: index 2 is out of range for an axis of size 2
        13 GatherElements<axis=1>: f32[2,3]{1,-2,3,4,5,-6}; i64[2,2]{2,0,-1,1} -> f32[2,2]{3,1,-6,5}
        13 GatherElements<axis=1>: f32[2,0,3]{}; i64[2,1,2]{0} -> error: axis 1, which is empty
        13 GatherElements: f32[2,3]{1,-2,3,4,5,-6}; i64[1,2]{1,0} -> f32[1,2]{4,-2}
        13 GatherND: f32[2,3]{1,-2,3,4,5,-6}; i64[2,2]{1,-1,0,1} -> f32[2]{-6,-2}
        13 GatherND<batch_dims=1>: f32[2,3]{1,-2,3,4,5,-6}; i64[2,1]{2,0} -> f32[2]{3,4}
        13 GatherND: f32[2,3]{1,-2,3,4,5,-6}; i64[2]{0,3} -> error: out of range
        "#,
    );
}
