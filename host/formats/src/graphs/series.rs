//! An array that grows by chunks of rows, and reading an array in such chunks.

use std::ops::Range;

use tensorcell_ir::{DType, Tensor};

use super::times;
use crate::Problem;
use crate::file::{MAX_BUFFER, Scratch, Spool};
use crate::numpy::view::View;

/// Its element type is that of the chunks. If they differ, it is `i64` while all are integers, and else `f64`.
pub struct Series<'a> {
    scratch: &'a Scratch,
    spool: Spool<'a>,
    /// `None` before the first chunk.
    dtype: Option<DType>,
    shape: Vec<usize>,
}

impl<'a> Series<'a> {
    pub fn new(scratch: &'a Scratch) -> Self {
        Self { scratch, spool: scratch.spool(), dtype: None, shape: vec![0] }
    }

    pub fn len(&self) -> usize {
        self.shape[0]
    }

    pub fn append(&mut self, chunk: &Tensor) -> Result<(), Problem> {
        let Some(dtype) = self.dtype.filter(|_| self.len() > 0) else {
            self.dtype = Some(chunk.dtype());
            self.shape = chunk.shape().into();
            return Ok(self.spool.append(chunk.bytes())?);
        };
        let (row, earlier_row) = (&chunk.shape()[1..], &self.shape[1..]);
        if row != earlier_row {
            return Err(Problem::invalid(format!("its rows have shape {row:?}, but earlier ones {earlier_row:?}")));
        }
        if chunk.shape()[0] == 0 {
            return Ok(());
        }
        let is_float = dtype.is_float() || chunk.dtype().is_float();
        let common = [DType::I64, DType::F64][usize::from(is_float)];
        if dtype != chunk.dtype() && dtype != common {
            let earlier = std::mem::replace(self, Self::new(self.scratch)).finish()?;
            for_each_chunk(&view_of(&earlier)?, self.scratch, |_, rows| self.append(&cast(&rows, common)?))?;
        }
        let chunk = if self.dtype == Some(chunk.dtype()) { chunk.clone() } else { cast(chunk, common)? };
        self.shape[0] += chunk.shape()[0];
        Ok(self.spool.append(chunk.bytes())?)
    }

    /// Shows `read` the elements so far, which must be `u32`.
    pub fn inspect_u32<T>(&mut self, read: impl FnOnce(&[[u8; 4]]) -> T) -> Result<T, Problem> {
        Ok(self.spool.inspect(|bytes| read(bytes.as_chunks().0))?)
    }

    /// Without any chunk, it is an empty vector of `u32`.
    pub fn finish(self) -> Result<Tensor, Problem> {
        Ok(Tensor::from_bytes(self.dtype.unwrap_or(DType::U32), &self.shape, self.spool.finish()?)?)
    }
}

fn cast(tensor: &Tensor, dtype: DType) -> Result<Tensor, Problem> {
    let shape = tensor.shape();
    let converted = match dtype {
        DType::I64 => tensor.to_i64s().map(|values| Tensor::new(shape, values)),
        _ => tensor.to_f64s().map(|values| Tensor::new(shape, values)),
    };
    let from = tensor.dtype();
    Ok(converted.ok_or_else(|| Problem::invalid(format!("values of type {from} cannot be joined with others")))??)
}

pub fn view_of(tensor: &Tensor) -> Result<View, Problem> {
    let view = View::of_tensor(tensor).filter(|view| !view.shape.is_empty());
    view.ok_or_else(|| Problem::invalid(format!("expected rows of numbers, but found {}", tensor.ty())))
}

/// Splits `0..len` into ranges of rows of `row_size` bytes, each small enough for the CPU's cache.
pub fn chunks(len: usize, row_size: usize) -> impl Iterator<Item = Range<usize>> {
    let step = (MAX_BUFFER / row_size.max(size_of::<i64>())).max(1);
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

/// Calls `visit` with the index of each chunk's first row, and the chunk. An empty array has one empty chunk.
pub fn for_each_chunk(
    view: &View,
    scratch: &Scratch,
    mut visit: impl FnMut(usize, Tensor) -> Result<(), Problem>,
) -> Result<(), Problem> {
    if view.row_count() == 0 {
        return visit(0, view.to_tensor()?);
    }
    chunks(view.row_count(), view.row_size()).try_for_each(|rows| {
        scratch.advance(rows.len() * view.row_size())?;
        visit(rows.start, view.rows(rows).to_tensor()?)
    })
}

/// Converts a chunk of `view` to nanoseconds, if it holds dates or durations. The error completes "a value ...".
pub fn with_nanoseconds(view: &View, chunk: Tensor) -> Result<Tensor, &'static str> {
    let Some(code) = &view.time_code else { return Ok(chunk) };
    let mut counts = chunk.to_i64s().expect("NumPy's times are i64");
    times::from_numpy(code, &mut counts)?;
    Ok(Tensor::new(chunk.shape(), counts).expect("the length has not changed"))
}

/// The whole array as numbers, with times in nanoseconds. It is copied to scratch storage only if it needs decoding.
pub fn decoded(view: &View, scratch: &Scratch) -> Result<Tensor, Problem> {
    if view.is_decoded() && view.time_code.is_none() {
        return view.to_tensor();
    }
    let mut series = Series::new(scratch);
    for_each_chunk(view, scratch, |_, chunk| series.append(&with_nanoseconds(view, chunk).map_err(bad_time)?))?;
    series.finish()
}

pub fn bad_time(reason: &str) -> Problem {
    Problem::invalid(format!("a value {reason}"))
}
