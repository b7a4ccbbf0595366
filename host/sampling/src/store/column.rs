//! Data that goes with each node or each edge.

use std::ops::Range;

use bytemuck::pod_read_unaligned;
use half::{bf16, f16};
use tensorcell_ir::{DType, Name, Tensor};

use crate::error::ensure;
use crate::memory::prefetch;
use crate::{Error, Result};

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

/// A tensor with one number in each row, of any ordinary type.
#[derive(Clone)]
pub(crate) struct NumericColumn(Tensor);

impl NumericColumn {
    /// `what` names the tensor in errors.
    pub fn new(tensor: &Tensor, what: &str) -> Result<Self> {
        let dtype = tensor.dtype();
        let shape = tensor.shape();
        let ordinary =
            dtype.bits() >= if dtype.is_float() { 16 } else { 8 } && !matches!(dtype, DType::C64 | DType::C128);
        let single = !shape.is_empty() && shape[1..].iter().all(|&size| size == 1);
        ensure!(ordinary && single, "{what} must hold one number per row, but is {}", tensor.ty());
        Ok(Self(tensor.clone()))
    }

    /// The column of this name, if there is one.
    pub fn find(columns: &Columns, name: &str) -> Result<Option<Self>> {
        let found = columns.iter().find(|(own, _)| own == name);
        found.map(|(_, tensor)| Self::new(tensor, &format!("column {name:?}"))).transpose()
    }

    pub fn len(&self) -> usize {
        self.0.shape()[0]
    }

    pub fn is_float(&self) -> bool {
        self.0.dtype().is_float()
    }

    #[inline]
    pub fn prefetch(&self, row: usize) {
        prefetch(self.0.bytes(), row.wrapping_mul(self.0.dtype().bits() / 8));
    }

    #[inline]
    fn read<T: bytemuck::Pod>(&self, row: usize) -> T {
        pod_read_unaligned(&self.0.bytes()[row * size_of::<T>()..][..size_of::<T>()])
    }

    #[inline]
    pub fn to_f64(&self, row: usize) -> f64 {
        match self.0.dtype() {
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
        if self.0.dtype() == DType::F32 {
            let floats = self.0.bytes().as_chunks().0[rows].iter();
            values.extend(floats.map(|&bytes| f64::from(f32::from_ne_bytes(bytes))));
        } else {
            values.extend(rows.map(|row| self.to_f64(row)));
        }
    }

    /// Rounded down, and clamped to the range of `i64`.
    #[inline]
    fn to_i64(&self, row: usize) -> i64 {
        match self.0.dtype() {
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
        if self.0.dtype() == DType::U64 { self.read(row) } else { self.to_i64(row) }
    }

    /// Whether [`to_i64`](Self::to_i64) gives the number in this row exactly.
    #[inline]
    fn is_exact_integer(&self, row: usize) -> bool {
        !self.is_float() && (self.0.dtype() != DType::U64 || i64::try_from(self.read::<u64>(row)).is_ok())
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

    /// Refuses times that cannot be compared exactly. `what` names them in errors.
    pub fn check_times(&self, what: &str) -> Result<()> {
        if self.is_float() {
            self.check(|time| !time.is_nan(), &format!("{what} must be numbers"))?;
        } else if self.0.dtype() == DType::U64 {
            ensure!((0..self.len()).all(|row| self.is_exact_integer(row)), "{what} must be below 2^63");
        }
        Ok(())
    }

    /// Refuses the first number that is not `valid`, saying what numbers `must` be.
    pub fn check(&self, valid: impl Fn(f64) -> bool, must: &str) -> Result<()> {
        match (0..self.len()).map(|row| self.to_f64(row)).find(|&number| !valid(number)) {
            Some(number) => Err(Error::Invalid(format!("{must}, but one is {number}"))),
            None => Ok(()),
        }
    }
}
