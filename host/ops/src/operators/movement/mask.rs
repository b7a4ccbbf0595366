//! Operators that select or mark positions: `Trilu`, `EyeLike`, `OneHot`, `NonZero` and `Compress`.

use tensorcell_ir::{DType, Dim, Dims, Fact, Facts, Shape, Tensor};

use super::gather::take_rows;
use crate::framework::call::{axis_index, one};
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::{Scratch, scratch};
use crate::framework::symbolic::{check_sizes, of_rank, shaped_like, split_at_axis};
use crate::kernels::convert::{convert, read, read_scalar, width, write};
use crate::kernels::strided::StridedLayout;
use crate::operators::strings;
use crate::{Call, InputRole, Kernel, Operator, Result, Threads, Traits, Value, View, aligned, allocate, cost};

pub(super) fn operators() -> Vec<Operator> {
    let non_zero_rule = |call: &Call<'_>| {
        let rank = call.input(0).dims().map_or(Dim::Unknown, |dims| dims.len().max(1).into());
        one(Fact::tensor(DType::I64, [rank, Dim::Unknown]))
    };
    vec![
        Operator::define(schemas::TRILU, trilu_rule, trilu)
            .moves_data()
            .with(Traits::FLOAT16_SAFE)
            .on_strings(strings::moving),
        Operator::define(schemas::EYE_LIKE, eye_rule, eye).with_cost(cost::linear),
        Operator::define(schemas::ONE_HOT, one_hot_rule, one_hot)
            .with(Traits::PRECISION_SENSITIVE)
            .with_role(0..1, InputRole::Class)
            .with_cost(cost::linear)
            .on_strings(strings::moving)
            .ambiguous_values(has_undefined_index),
        Operator::define(schemas::NON_ZERO, non_zero_rule, |_| Kernel::general(non_zero))
            .with(Traits::DISCONTINUOUS)
            .with_cost(non_zero_cost)
            .ambiguous_axes(rows_for_a_scalar),
        Operator::define(schemas::COMPRESS, compress_rule, compress).moves_data().on_strings(strings::moving),
    ]
}

mod schemas {
    pub const TRILU: &str = "Trilu 14; (input: T, k?: i64) -> (output: T); <upper = 1>; T: basic bf16";
    pub const EYE_LIKE: &str = "EyeLike 9 22; (input: T1) -> (output: T2);
        <dtype?: int, k = 0>;
        T1 T2: numbers bool; 22.. T1 T2: bf16";
    pub const ONE_HOT: &str = "OneHot 9 11 28; (indices: T1, depth: T2, values: T3) -> (output: T3);
        <axis = -1>;
        T1 T2: numbers; T3: basic; 28.. T3: bf16";
    pub const NON_ZERO: &str = "NonZero 9 13; (X: T) -> (Y: i64); T: basic; 13.. T: bf16";
    pub const COMPRESS: &str = "Compress 9 11 28; (input: T, condition: bool) -> (output: T);
        <axis?: int>;
        T: basic; 28.. T: bf16";
}

/// The result's size is not known beforehand: each element may need 8 bytes for each axis.
fn non_zero_cost(sizes: &cost::Sizes<'_>) -> f64 {
    cost::size(sizes.first()) * sizes.first().len() as f64 * 8.
}

fn trilu_rule(call: &Call<'_>) -> Result<Facts> {
    ensure!(call.dims(0)?.len() >= 2, "its input, {}, is no matrix", call.input(0).ty);
    one(call.input(0).ty.clone())
}

fn trilu(call: &Call<'_>) -> Result<Kernel> {
    let upper = call.flag("upper", true)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let k = inputs.optional(1).map_or(Ok(0), |k| read_scalar::<i64>(k, "k"))?;
        let [rows, columns] = [2, 1].map(|back| x.shape[x.shape.len() - back]);
        let width = width(x.dtype)?;
        let len = columns * width;
        threads.rows(outputs[0].bytes, len, columns, |first, out| {
            // Short rows are copied all at once, and long ones only where they are kept.
            let x = &x.bytes[first * len..][..out.len()];
            let is_short = len <= 256;
            if is_short {
                out.copy_from_slice(x);
            }
            let pairs = out.chunks_exact_mut(len).zip(x.chunks_exact(len));
            for (row, (out, x)) in (first % rows..rows).chain((0..rows).cycle()).zip(pairs) {
                let edge = k.saturating_add(row as i64 + i64::from(!upper)).clamp(0, columns as i64) as usize;
                let left = 0..edge * width;
                let right = edge * width..len;
                let (kept, cleared) = if upper { (right, left) } else { (left, right) };
                if !is_short {
                    out[kept.clone()].copy_from_slice(&x[kept]);
                }
                if !cleared.is_empty() {
                    out[cleared].fill(0);
                }
            }
            Ok(())
        })
    })
}

fn eye_rule(call: &Call<'_>) -> Result<Facts> {
    ensure!(call.input(0).dims().is_none_or(|dims| dims.len() == 2), "its input, {}, is no matrix", call.input(0).ty);
    one(shaped_like(call.dtype_attribute("dtype")?.unwrap_or(call.dtype(0)), call.input(0)))
}

fn eye(call: &Call<'_>) -> Result<Kernel> {
    let k = call.int("k")?.unwrap_or(0);
    Kernel::dense(move |_, outputs, _| {
        let columns = outputs[0].shape[1];
        write(&mut outputs[0], |out: &mut [u8]| {
            for (row, out) in (0..).zip(out.chunks_exact_mut(columns)) {
                (0..).zip(out).for_each(|(column, out)| *out = u8::from(column - row == k));
            }
            Ok(())
        })
    })
}

fn one_hot_rule(call: &Call<'_>) -> Result<Facts> {
    let Some(dims) = call.input(0).dims() else { return one(shaped_like(call.dtype(2), call.input(0))) };
    let holds = |index, count| !call.input(index).dims().is_some_and(|x| Dim::product(x).differs(&Dim::Known(count)));
    ensure!(holds(1, 1) && holds(2, 2), "it needs one depth and two values");
    let depth = call.input(1).elements().and_then(|mut depth| depth.pop());
    let depth = depth.or_else(|| Some(Dim::Known(call.input(1).constant()?.to_f64s()?.pop()? as i64)));
    let mut dims = Dims::from(dims);
    dims.insert(axis_index(call.int("axis")?.unwrap_or(-1), dims.len() + 1)?, depth.unwrap_or(Dim::Unknown));
    check_sizes(&dims)?;
    one(Fact::tensor(call.dtype(2), dims))
}

/// Before opset 11, ONNX gives a negative index no element. onnxruntime counts from the end in every opset.
fn has_undefined_index(call: &Call<'_>) -> Result<bool> {
    call.any_number(0, |index| !index.is_finite() || (index < 0.0 && call.version < 11))
}

fn one_hot(call: &Call<'_>) -> Result<Kernel> {
    let axis = call.int("axis")?.unwrap_or(-1);
    Kernel::dense(move |inputs, outputs, threads| {
        let indices = read::<i64>(inputs.get(0)?)?;
        let values = inputs.get(2)?;
        let out = &mut outputs[0];
        let [_, depth, inner] = split_at_axis(out.shape, axis_index(axis, out.shape.len())?);
        let width = width(out.dtype)?;
        StridedLayout::broadcast([&[]], out.shape).copy(values, out.bytes, threads)?;
        for (at, &index) in indices.iter().enumerate() {
            let index = (if index < 0 { index + depth as i64 } else { index }) as usize;
            if index < depth {
                let place = (at / inner * depth + index) * inner + at % inner;
                out.bytes[place * width..][..width].copy_from_slice(&values.bytes[width..]);
            }
        }
        Ok(())
    })
}

/// An input that must be there, aligned.
pub(crate) fn tensor(inputs: &[Option<Value>], index: usize) -> Result<Tensor> {
    aligned(inputs[index].as_ref().ok_or_else(|| invalid!("its input {index} is missing"))?.tensor()?)
}

/// The flat positions of the elements that are not zero.
fn non_zero_positions(x: &Tensor) -> Result<Scratch<usize>> {
    let mut marks = scratch::<u8>(x.shape())?;
    convert(x.dtype(), x.bytes(), DType::Bool, &mut marks)?;
    let mut places = scratch(&[marks.iter().filter(|&&mark| mark != 0).count()])?;
    let mut next = 0;
    let slots = &mut places[..];
    // Every position is written and only marked ones are kept, since a branch here could not be predicted.
    for (place, &mark) in marks.iter().enumerate() {
        let Some(slot) = slots.get_mut(next) else { break };
        *slot = place;
        next += usize::from(mark != 0);
    }
    Ok(places)
}

/// A scalar's result has no rows by ONNX's definition, and one in onnxruntime.
fn rows_for_a_scalar(call: &Call<'_>) -> Result<Shape> {
    Ok(Shape::from_iter(call.dims(0)?.is_empty().then_some(0)))
}

fn non_zero(inputs: &[Option<Value>], _: &dyn Threads) -> Result<Vec<Value>> {
    let x = tensor(inputs, 0)?;
    let mut places = non_zero_positions(&x)?;
    let shape = [x.shape().len().max(1), places.len()];
    let mut out = allocate(shape[0].saturating_mul(shape[1] * 8))?;
    for (row, &size) in out.chunks_exact_mut(shape[1].max(1) * 8).zip(x.shape()).rev() {
        for (out, place) in row.as_chunks_mut().0.iter_mut().zip(places.iter_mut()) {
            // Read once, so that one division gives both results.
            let flat = *place;
            *out = ((flat % size) as i64).to_le_bytes();
            *place = flat / size;
        }
    }
    Ok(vec![Tensor::from_bytes(DType::I64, &shape, out.freeze())?.into()])
}

fn compress_rule(call: &Call<'_>) -> Result<Facts> {
    let Some(axis) = call.int("axis")? else { return one(of_rank(call.dtype(0), 1)) };
    let mut dims = Dims::from(call.dims(0)?);
    let axis = axis_index(axis, dims.len())?;
    dims[axis] = Dim::Unknown;
    one(Fact::tensor(call.dtype(0), dims))
}

fn compress(call: &Call<'_>) -> Result<Kernel> {
    let axis = call.int("axis")?;
    Kernel::general(move |inputs, threads| {
        let x = tensor(inputs, 0)?;
        let rows = non_zero_positions(&tensor(inputs, 1)?)?;
        let View { dtype, shape, bytes } = View::from(&x);
        let mut shape = if axis.is_some() { Shape::from(shape) } else { Shape::from_elem(x.len(), 1) };
        let axis = axis_index(axis.unwrap_or(0), shape.len())?;
        let [outer, size, inner] = split_at_axis(&shape, axis);
        let width = width(dtype)?;
        ensure!(rows.last().is_none_or(|&last| last < size), "its condition selects past an axis of size {size}");
        shape[axis] = rows.len();
        let mut out = allocate(outer * rows.len() * inner * width)?;
        if !out.is_empty() {
            take_rows(bytes, size, inner * width, &rows, &mut out, threads)?;
        }
        Ok(vec![Tensor::from_bytes(dtype, &shape, out.freeze())?.into()])
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        14 Trilu: f32[2,3]{1,-2,3,4,5,-6} -> f32[2,3]{1,-2,3,0,5,-6}
        14 Trilu<upper=0>: f32[2,3]{1,-2,3,4,5,-6}; i64[]{-1} -> f32[2,3]{0,0,0,4,0,0}
        13 EyeLike<k=1, dtype=7>: f32[2,3]{1,-2,3,4,5,-6} -> i64[2,3]{0,1,0,0,0,1}
        11 OneHot<axis=0>: i64[3]{1,-1,5}; i64[]{3}; f32[2]{0,9} -> f32[3,3]{0,0,0,9,0,0,0,9,0}
        13 NonZero: f32[2,2]{nan,-0.0,0,1} -> i64[2,2]{0,1,0,1}
        13 NonZero: bool[2]{false} -> i64[1,0]{}
        11 Compress<axis=1>: f32[2,3]{1,-2,3,4,5,-6}; bool[3]{true,false,true} -> f32[2,2]{1,3,4,-6}
        11 Compress: f32[2,3]{1,-2,3,4,5,-6}; bool[2]{false,true} -> f32[1]{-2}
        "#,
    );
}
