//! `Concat` and `Split`.

use tensorcell_ir::{Dim, Dims, Fact, Facts};

use crate::framework::call::{axis_index, one};
use crate::framework::error::{ensure, invalid};
use crate::framework::symbolic::{List, check_sizes, elements, propagate_values, split_at_axis};
use crate::kernels::convert::width;
use crate::kernels::strided::{StridedLayout, with_width};
use crate::operators::strings;
use crate::{Call, Error, InPlace, InputRole, Kernel, Operator, Result, Traits};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::CONCAT, concat_rule, concat)
            .since(4)
            .moves_data()
            .with(Traits::FLOAT16_SAFE)
            .with_role(.., InputRole::Concatenated)
            .on_strings(strings::moving),
        Operator::define(schemas::SPLIT, split_rule, split)
            .since(2)
            .moves_data()
            .with(Traits::FLOAT16_SAFE)
            .on_strings(strings::moving),
    ]
}

mod schemas {
    pub const CONCAT: &str = "Concat 1 4 11 13; (inputs...: T) -> (concat_result: T);
        ..4 <axis?: int>; 4.. <axis: int>;
        T: floats; 4.. T: signed unsigned bool string c64 c128; 13.. T: bf16";
    pub const SPLIT: &str = "Split 1 2 11 13 18;
        ..2 (input: T, split?: T) -> (outputs...: T);
        2..13 (input: T) -> (outputs...: T);
        13.. (input: T, split?: i64) -> (outputs...: T);
        ..2 <axis?: int>; ..13 <split?: ints>; 2.. <axis = 0>; 18.. <num_outputs?: int>;
        T: floats; 2.. T: signed unsigned bool string c64 c128; 13.. T: bf16";
}

fn concat_axis(call: &Call<'_>) -> Result<i64> {
    call.int("axis")?.ok_or_else(|| invalid!("it needs the attribute axis"))
}

fn concat_rule(call: &Call<'_>) -> Result<Facts> {
    let dtype = call.common_dtype(0..call.inputs.len())?;
    let parts = || call.inputs.iter().flatten();
    let first = parts().find_map(|part| part.dims()).ok_or(Error::Unranked)?;
    let axis = axis_index(concat_axis(call)?, first.len())?;
    let mismatch = |a: &[Dim], b: &[Dim]| invalid!("shapes {a:?} and {b:?} cannot be joined along axis {axis}");
    let mut length = Dim::Known(0);
    // The sizes that are shared by the parts that are never empty along the axis.
    let mut shared = None::<Dims>;
    for part in parts() {
        length = &length + part.dims().and_then(|part| part.get(axis)).unwrap_or(&Dim::Unknown);
        let Some(part) = part.dims() else { continue };
        if part.len() != first.len() {
            return Err(mismatch(first, part));
        }
        if part[axis].lower_bound() < Some(1) {
            continue;
        }
        let dims = shared.get_or_insert_with(|| part.into());
        for other in (0..part.len()).filter(|&other| other != axis) {
            if dims[other].differs(&part[other]) {
                return Err(mismatch(dims, part));
            }
            if part[other].known().is_some() || dims[other] == Dim::Unknown {
                dims[other] = part[other].clone();
            }
        }
    }
    let mut dims = shared.unwrap_or_else(|| (0..first.len()).map(|other| size_across(call, axis, other)).collect());
    dims[axis] = length;
    one(propagate_values(Fact::tensor(dtype, dims), |shape| {
        let rows = split_at_axis(shape, axis)[0];
        let parts = parts().map(|part| elements(part)).collect::<Option<Vec<_>>>()?;
        let row =
            |row| parts.iter().flat_map(move |part| part[row * (part.len() / rows)..][..part.len() / rows].to_vec());
        Some((0..if shape.contains(&0) { 0 } else { rows }).flat_map(row).collect())
    }))
}

/// The result's size on an `other` axis, if each part may be empty along `axis`. As in onnxruntime, such a part need
/// not match the rest, and the first part decides if all are empty.
fn size_across(call: &Call<'_>, axis: usize, other: usize) -> Dim {
    let size = |part: &Fact, axis: usize| part.dims().map_or(Dim::Unknown, |dims| dims[axis].clone());
    let mut parts = call.inputs.iter().flatten();
    let first = parts.next().map_or(Dim::Unknown, |part| size(part, other));
    let agrees = parts.all(|part| size(part, axis) == Dim::Known(0) || size(part, other).same(&first));
    if agrees { first } else { Dim::Unknown }
}

fn concat(call: &Call<'_>) -> Result<Kernel> {
    /// Rows are written part by part, in blocks of about this many bytes, which stay in the cache meanwhile.
    const BLOCK: usize = 16 << 10;
    let axis = concat_axis(call)?;
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let out = &mut outputs[0];
        let width = width(out.dtype)?;
        let [rows, ..] = split_at_axis(out.shape, axis_index(axis, out.shape.len())?);
        let parts = || inputs.0.iter().flatten().map(|part| part.bytes).filter(|part| !part.is_empty());
        if rows == 1 {
            // When working in place, the first part is there already.
            let start = out.bytes.len() - parts().map(<[u8]>::len).sum::<usize>();
            return threads.rows(&mut out.bytes[start..], width, 1, |first, mut out| {
                let mut skip = first * width;
                for part in parts() {
                    let rest = part.get(skip..).unwrap_or_default();
                    let (piece, after) = out.split_at_mut(rest.len().min(out.len()));
                    piece.copy_from_slice(&rest[..piece.len()]);
                    skip = skip.saturating_sub(part.len());
                    out = after;
                }
                Ok(())
            });
        }
        let row = out.bytes.len() / rows;
        let block = (BLOCK / row).max(1);
        threads.rows(out.bytes, row, row / width, |first, out| {
            for (number, out) in out.chunks_mut(block * row).enumerate() {
                let mut column = 0;
                for part in parts() {
                    let len = part.len() / rows;
                    place_rows(&part[(first + number * block) * len..], len, &mut out[column..], row);
                    column += len;
                }
            }
            Ok(())
        })
    });
    Ok(kernel?.working_in_place(InPlace::Append { axis }))
}

/// Copies rows of `len` bytes to every `step` bytes of `out`.
fn place_rows(x: &[u8], len: usize, out: &mut [u8], step: usize) {
    #[inline(always)]
    fn place(x: &[u8], len: usize, out: &mut [u8], step: usize) {
        out.chunks_mut(step).zip(x.chunks_exact(len)).for_each(|(out, row)| out[..len].copy_from_slice(row));
    }
    // A fixed length turns each copy into one move.
    if len <= 16 && len.is_power_of_two() {
        with_width!(len, W => place(x, W, out, step))
    } else {
        place(x, len, out, step)
    }
}

fn split_sizes(call: &Call<'_>, total: &Dim) -> Result<Vec<Dim>> {
    let count = call.outputs as i64;
    let sizes = match (call.list_input_or_attribute("split", 1, 13)?, call.int("num_outputs")?) {
        (List::Given(sizes), _) if !sizes.is_empty() => sizes,
        (List::Unknown, _) => vec![Dim::Unknown; call.outputs],
        (_, None) => vec![total.div_floor(count); call.outputs],
        (_, Some(declared)) => {
            ensure!(declared == count, "its num_outputs is {declared}, but it has {count} outputs");
            let mut sizes = vec![(total + (count - 1)).div_floor(count); call.outputs];
            sizes[call.outputs - 1] = total - &(&sizes[0] * (count - 1));
            sizes
        }
    };
    check_sizes(&sizes)?;
    let sum = sizes.iter().fold(Dim::Known(0), |sum, size| &sum + size);
    let overflows = sum == Dim::Unknown && sizes.iter().all(|size| size.known().is_some());
    let fits = sizes.len() == call.outputs && !overflows && !sum.differs(total);
    ensure!(fits, "size {total} cannot be split into {count} parts of sizes {sizes:?}");
    Ok(sizes)
}

/// The part of `shape` that has `size` positions along `axis`, from `start` on.
fn part(shape: &[usize], axis: usize, start: usize, size: usize) -> StridedLayout<1> {
    let [rows, total, inner] = split_at_axis(shape, axis);
    StridedLayout::new([(rows, [(total * inner) as isize]), (size * inner, [1])], [(start * inner) as isize])
}

fn split_rule(call: &Call<'_>) -> Result<Facts> {
    let x = call.input(0);
    let dims = call.dims(0)?;
    let axis = axis_index(call.int("axis")?.unwrap_or(0), dims.len())?;
    let mut start = Dim::Known(0);
    let output = |size: Dim| {
        let mut dims = Dims::from(dims);
        let end = &start + &size;
        let start = std::mem::replace(&mut start, end);
        dims[axis] = size;
        propagate_values(Fact::tensor(x.dtype(), dims), |shape| {
            let whole = x.shape()?;
            let start = start.known()? as usize;
            (start.checked_add(shape[axis])? <= whole[axis]).then_some(())?;
            let elements = x.elements()?;
            Some(part(&whole, axis, start, shape[axis]).gather(&elements, shape.iter().product()))
        })
    };
    Ok(split_sizes(call, &dims[axis])?.into_iter().map(output).collect())
}

fn split(call: &Call<'_>) -> Result<Kernel> {
    let axis = call.int("axis")?.unwrap_or(0);
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let axis = axis_index(axis, x.shape.len())?;
        let mut start = 0;
        for out in outputs {
            part(x.shape, axis, start, out.shape[axis]).copy(x, out.bytes, threads)?;
            start += out.shape[axis];
        }
        Ok(())
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 Concat<axis=-1>: i64[2,3]{1,2,3,4,5,6}; i64[2,0]{}; i64[2,1]{7,8} -> i64[2,4]{1,2,3,7,4,5,6,8}
        13 Concat<axis=1>: i64[1,0]{}; i64[2,1]{7,8}; i64[3,0]{} -> i64[2,1]{7,8}
        13 Concat<axis=1>: i64[1,0]{}; i64[3,0]{} -> i64[1,0]{}
        13 Concat<axis=1>: i64[0,2]{}; i64[2,1]{7,8} -> error: cannot be joined
        13 Concat<axis=0>: f32[1]{1}; f32[2]{2,3} -> f32[3]{1,2,3}
        13 Concat<axis=0>: f32[2,3]{1,-2,3,4,5,-6}; f32[1,2]{1} -> error: cannot be joined
        11 Split<axis=1, split=[1, 2]>: i64[2,3]{1,2,3,4,5,6} -> i64[2,1]{1,4}; i64[2,2]{2,3,5,6}
        13 Split: f32[2,3]{1,-2,3,4,5,-6} -> f32[1,3]{1,-2,3}; f32[1,3]{4,5,-6}
        18 Split<num_outputs=3>: f32[5]{1,2,3,4,5} -> f32[2]{1,2}; f32[2]{3,4}; f32[1]{5}
        13 Split: f32[3]{1} -> error: cannot be split;
        "#,
    );
}
