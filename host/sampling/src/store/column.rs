//! Data that goes with each node or each edge.

use std::ops::Range;

use bytemuck::pod_read_unaligned;
use half::{bf16, f16};
use tensorcell_ir::{DType, Name, Tensor};
use tensorcell_sandbox::Cancel;

use super::{Int, Ints, Pager, with_ints};
use crate::Result;
use crate::error::ensure;
use crate::memory::{PREFETCH_DISTANCE, prefetch};

/// Named tensors, each with one row per node or per edge.
pub type Columns = Vec<(Name, Tensor)>;

pub(crate) fn check_columns(columns: &Columns, rows: usize, kind: &str) -> Result<()> {
    let mut names = foldhash::HashSet::default();
    for (name, column) in columns {
        let shape = column.shape();
        let dtype = column.dtype();
        ensure!(shape.first() == Some(&rows), "column {name:?} has shape {shape:?}, but there are {rows} {kind}");
        ensure!(dtype.bits() >= 8, "column {name:?} cannot hold elements of type {dtype}");
        ensure!(names.insert(name), "there are two columns named {name:?}");
    }
    Ok(())
}

/// The `old` columns and the `added` ones, which replace those of the same name.
pub(super) fn merged(old: &Columns, added: &Columns) -> Columns {
    let kept = old.iter().filter(|(name, _)| added.iter().all(|(own, _)| own != name));
    kept.chain(added).cloned().collect()
}

/// A tensor with one number in each row, of any ordinary type.
#[derive(Clone)]
pub(crate) struct NumericColumn {
    tensor: Tensor,
    /// The tensor's row for each of the column's, unless the two are the same.
    rows: Option<Ints>,
}

impl NumericColumn {
    /// `what` names the tensor in errors.
    pub fn new(tensor: &Tensor, what: &str) -> Result<Self> {
        let dtype = tensor.dtype();
        let shape = tensor.shape();
        let ordinary =
            dtype.bits() >= if dtype.is_float() { 16 } else { 8 } && !matches!(dtype, DType::C64 | DType::C128);
        let single = !shape.is_empty() && shape[1..].iter().all(|&size| size == 1);
        ensure!(ordinary && single, "{what} must hold one number per row, but is {}", tensor.ty());
        Ok(Self { tensor: tensor.clone(), rows: None })
    }

    /// The column with the rows at these places, if there are any.
    pub fn through(self, rows: Option<&Ints>) -> Self {
        Self { rows: rows.cloned(), ..self }
    }

    /// The column of this name, if there is one.
    pub fn find(columns: &Columns, name: &str) -> Result<Option<Self>> {
        let found = columns.iter().find(|(own, _)| own == name);
        found.map(|(_, tensor)| Self::new(tensor, &format!("column {name:?}"))).transpose()
    }

    pub fn len(&self) -> usize {
        self.tensor.shape()[0]
    }

    pub fn is_float(&self) -> bool {
        self.tensor.dtype().is_float()
    }

    /// Verifies all of it, before a scan.
    pub fn verify(&self, pager: &Pager, cancel: &Cancel) -> Result<()> {
        self.rows.iter().try_for_each(|rows| pager.verify(rows.0.bytes(), cancel))?;
        pager.verify(self.tensor.bytes(), cancel)
    }

    /// Whether some of it is yet to be verified.
    pub fn is_deferred(&self, pager: &Pager) -> bool {
        pager.is_deferred(self.paged().bytes())
    }

    /// The array that is indexed by row. With `rows`, the tensor is the caller's and is not in the graph's file.
    fn paged(&self) -> &Tensor {
        self.rows.as_ref().map_or(&self.tensor, |rows| &rows.0)
    }

    /// Loads these rows. One that is out of range is ignored.
    #[inline]
    pub fn load(&self, pager: &Pager, rows: impl Iterator<Item = usize> + Clone) -> Result<()> {
        pager.load_rows(self.paged().bytes(), self.paged().dtype().bits() / 8, rows.map(|row| row..row.wrapping_add(1)))
    }

    /// Loads what [`extend_through`](Self::extend_through) reads for each of the ranges that `indices` gives.
    #[inline]
    pub fn load_through(
        &self,
        pager: &Pager,
        slots: Option<&Ints>,
        indices: impl FnOnce() -> Vec<Range<usize>>,
    ) -> Result<()> {
        let paged = self.paged();
        if pager.is_ready(paged.bytes()) && slots.is_none_or(|slots| pager.is_ready(slots.0.bytes())) {
            return Ok(());
        }
        let indices = indices();
        let indices = indices.iter().cloned();
        let Some(slots) = slots else { return pager.load_rows(paged.bytes(), paged.dtype().bits() / 8, indices) };
        with_ints!(slots, |slots| pager.load_ranges(slots, indices.clone()))?;
        self.load(pager, indices.flatten().map(|index| slots.get(index)))
    }

    #[inline]
    pub fn prefetch(&self, row: usize) {
        let row = self.rows.as_ref().map_or(row, |rows| if row < rows.len() { rows.get(row) } else { 0 });
        prefetch(self.tensor.bytes(), row.wrapping_mul(self.tensor.dtype().bits() / 8));
    }

    #[inline]
    fn read<T: bytemuck::Pod>(&self, row: usize) -> T {
        let row = self.rows.as_ref().map_or(row, |rows| rows.get(row));
        pod_read_unaligned(&self.tensor.bytes()[row * size_of::<T>()..][..size_of::<T>()])
    }

    #[inline]
    pub fn to_f64(&self, row: usize) -> f64 {
        match self.tensor.dtype() {
            DType::F32 => self.read::<f32>(row).into(),
            DType::F64 => self.read(row),
            DType::F16 => self.read::<f16>(row).into(),
            DType::BF16 => self.read::<bf16>(row).into(),
            DType::U64 => self.read::<u64>(row) as f64,
            _ => self.to_i64(row) as f64,
        }
    }

    /// Appends [`to_f64`](Self::to_f64) of each of these rows.
    #[inline]
    pub fn extend(&self, rows: Range<usize>, values: &mut Vec<f64>) {
        match &self.rows {
            Some(places) => with_ints!(places, |places| self.extend_from(places, rows, values)),
            None if self.tensor.dtype() == DType::F32 => {
                let floats = self.tensor.bytes().as_chunks().0[rows].iter();
                values.extend(floats.map(|&bytes| f64::from(f32::from_ne_bytes(bytes))));
            }
            None => values.extend(rows.map(|row| self.to_f64(row))),
        }
    }

    /// Appends the tensor's numbers at `places[range]`.
    fn extend_from<T: Int>(&self, places: &[T], range: Range<usize>, values: &mut Vec<f64>) {
        if self.tensor.dtype() != DType::F32 {
            return values.extend(range.map(|row| self.to_f64(row)));
        }
        let floats: &[[u8; 4]] = self.tensor.bytes().as_chunks().0;
        values.extend(places[range].iter().map(|place| f64::from(f32::from_ne_bytes(floats[place.get()]))));
    }

    /// Like [`extend`](Self::extend), for the rows `slots[indices]`, or without `slots` for `indices` themselves.
    pub fn extend_through(&self, slots: Option<&Ints>, indices: Range<usize>, values: &mut Vec<f64>) {
        let Some(slots) = slots else { return self.extend(indices, values) };
        with_ints!(slots, |slots| {
            let slots = &slots[indices];
            values.extend(slots.iter().enumerate().map(|(at, slot)| {
                self.prefetch(slots.get(at + PREFETCH_DISTANCE).map_or(0, |later| later.get()));
                self.to_f64(slot.get())
            }));
        });
    }

    /// Rounded down, and clamped to the range of `i64`.
    #[inline]
    fn to_i64(&self, row: usize) -> i64 {
        match self.tensor.dtype() {
            DType::I64 => self.read(row),
            DType::U64 => self.read::<u64>(row).try_into().unwrap_or(i64::MAX),
            DType::I32 => self.read::<i32>(row).into(),
            DType::U32 => self.read::<u32>(row).into(),
            DType::I16 => self.read::<i16>(row).into(),
            DType::U16 => self.read::<u16>(row).into(),
            DType::I8 => self.read::<i8>(row).into(),
            DType::U8 | DType::Bool => self.read::<u8>(row).into(),
            _ => self.to_f64(row).floor() as i64,
        }
    }

    /// The integer in this row. One of 2^63 or more keeps its bits, and so is negative.
    #[inline]
    pub fn bits(&self, row: usize) -> i64 {
        if self.tensor.dtype() == DType::U64 { self.read(row) } else { self.to_i64(row) }
    }

    /// Whether [`to_i64`](Self::to_i64) gives the number in this row exactly.
    #[inline]
    fn is_exact_integer(&self, row: usize) -> bool {
        !self.is_float() && (self.tensor.dtype() != DType::U64 || i64::try_from(self.read::<u64>(row)).is_ok())
    }

    /// An integer sort key for the time in this row, for comparison with float times or with integer times.
    ///
    /// A time of the other kind is rounded down, so "at most this time" holds for exactly the same times as before.
    #[inline]
    pub fn timestamp(&self, row: usize, float: bool) -> i64 {
        if !float {
            return self.to_i64(row);
        }
        let mut time = self.to_f64(row);
        if self.is_exact_integer(row) && time as i128 > i128::from(self.to_i64(row)) {
            time = time.next_down();
        }
        let size = time.abs().to_bits() as i64;
        if time < 0.0 { -size } else { size }
    }

    /// Whether [`check_times`](Self::check_times) has to read it.
    pub fn may_hold_invalid_times(&self) -> bool {
        self.is_float() || self.tensor.dtype() == DType::U64
    }

    /// Refuses times that cannot be compared exactly. `what` names them in errors.
    pub fn check_times(&self, what: &str) -> Result<()> {
        if self.is_float() {
            let has_nan = (0..self.len()).any(|row| self.to_f64(row).is_nan());
            ensure!(!has_nan, "{what} must be numbers, but one is NaN");
        } else if self.tensor.dtype() == DType::U64 {
            ensure!((0..self.len()).all(|row| self.is_exact_integer(row)), "{what} must be below 2^63");
        }
        Ok(())
    }
}
