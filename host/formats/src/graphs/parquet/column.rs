//! One column of a row group, as tensors.

use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{DataType, Int96};
use parquet::file::reader::RowGroupReader;
use parquet::schema::types::ColumnDescriptor;
use tensorcell_ir::{DType, Tensor, memory};

use crate::Problem;
use crate::graphs::times::DAY;

/// The limit on the strings in a chunk. Through a dictionary, a small file can repeat a long string in every row.
const MAX_TEXT_BYTES: usize = 64 << 20;

/// What the values of a column stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    /// The physical type itself: a boolean, a signed integer or a float.
    Number,
    Unsigned,
    Float16,
    /// An integer divided by ten to this power.
    Decimal {
        scale: i32,
    },
    /// A date, in units of this many nanoseconds.
    Time {
        unit: i64,
    },
    Text,
    /// The type of a column without any values.
    Null,
    Other,
}

impl Meaning {
    pub fn of(column: &ColumnDescriptor) -> Self {
        use ConvertedType as Converted;
        let physical = column.physical_type();
        // The library derives the older converted type from the logical type, where it has one.
        match (column.logical_type_ref(), column.converted_type()) {
            _ if column.max_rep_level() > 0 => Self::Other,
            (Some(LogicalType::Unknown), _) => Self::Null,
            (Some(LogicalType::Float16), _) => Self::Float16,
            (Some(LogicalType::Timestamp(timestamp)), _) => match timestamp.unit {
                TimeUnit::MILLIS => Self::Time { unit: 1_000_000 },
                TimeUnit::MICROS => Self::Time { unit: 1000 },
                TimeUnit::NANOS => Self::Time { unit: 1 },
            },
            (_, Converted::TIMESTAMP_MILLIS) => Self::Time { unit: 1_000_000 },
            (_, Converted::TIMESTAMP_MICROS) => Self::Time { unit: 1000 },
            (_, Converted::DATE) => Self::Time { unit: DAY },
            (_, Converted::DECIMAL) if column.type_precision() <= 38 => Self::Decimal { scale: column.type_scale() },
            (_, Converted::UINT_8 | Converted::UINT_16 | Converted::UINT_32 | Converted::UINT_64) => Self::Unsigned,
            (_, Converted::INT_8 | Converted::INT_16 | Converted::INT_32 | Converted::INT_64) => Self::Number,
            (_, Converted::UTF8 | Converted::ENUM) => Self::Text,
            (None, Converted::NONE) => match physical {
                Physical::INT96 => Self::Time { unit: 1 },
                Physical::BYTE_ARRAY => Self::Text,
                Physical::FIXED_LEN_BYTE_ARRAY => Self::Other,
                _ => Self::Number,
            },
            _ => Self::Other,
        }
    }

    pub fn may_be_id(self) -> bool {
        matches!(self, Self::Number | Self::Unsigned | Self::Decimal { .. } | Self::Text)
    }
}

/// Some rows of a column.
pub struct Chunk {
    /// Those of the rows that are not null. Times are in nanoseconds.
    pub values: Tensor,
    /// Zero for each row that is null. Empty if none is.
    levels: Vec<i16>,
    /// The index of the first time that nanoseconds cannot hold.
    pub first_overflow: Option<usize>,
}

impl Chunk {
    pub fn first_null(&self) -> Option<usize> {
        self.levels.iter().position(|&level| level == 0)
    }

    /// The numbers, with NaN for each null. Integers then become `f64`.
    pub fn with_nans(self) -> Tensor {
        if self.levels.is_empty() {
            return self.values;
        }
        let mut present = self.values.to_f64s().unwrap_or_default().into_iter();
        let all = self.levels.iter().map(|&level| (level > 0).then(|| present.next()).flatten().unwrap_or(f64::NAN));
        match self.values.dtype() {
            DType::F32 => Tensor::vector(all.map(|value| value as f32).collect()),
            _ => Tensor::vector(all.collect()),
        }
    }
}

pub struct Reader {
    column: ColumnReader,
    meaning: Meaning,
}

impl Reader {
    pub fn new(group: &dyn RowGroupReader, leaf: usize, meaning: Meaning) -> Result<Self, Problem> {
        Ok(Self { column: group.get_column_reader(leaf)?, meaning })
    }

    /// Reads the next `len` rows.
    pub fn read(&mut self, len: usize) -> Result<Chunk, Problem> {
        use ColumnReader as Column;
        let mut levels = Vec::new();
        let mut first_overflow = None;
        let mut times = |counts: &mut dyn Iterator<Item = Option<i64>>| {
            let or_overflow = |(index, time): (usize, Option<i64>)| {
                first_overflow = first_overflow.or(time.is_none().then_some(index));
                time.unwrap_or(0)
            };
            Tensor::vector(counts.enumerate().map(or_overflow).collect())
        };
        let mut integers = |values: Vec<i64>, meaning| match meaning {
            Meaning::Time { unit } => times(&mut values.into_iter().map(|count| count.checked_mul(unit))),
            Meaning::Decimal { scale } => decimals(values.into_iter().map(i128::from).collect(), scale),
            Meaning::Unsigned => Tensor::vector(values.into_iter().map(i64::cast_unsigned).collect()),
            _ => Tensor::vector(values),
        };
        let values = match (&mut self.column, self.meaning) {
            (Column::BoolColumnReader(column), _) => {
                let bytes = Vec::from_iter(read(column, len, &mut levels)?.into_iter().map(u8::from));
                Tensor::from_bytes(DType::Bool, &[bytes.len()], bytes.into())?
            }
            (Column::Int32ColumnReader(column), Meaning::Number) => Tensor::vector(read(column, len, &mut levels)?),
            (Column::Int32ColumnReader(column), Meaning::Unsigned) => {
                Tensor::vector(read(column, len, &mut levels)?.into_iter().map(i32::cast_unsigned).collect())
            }
            (Column::Int32ColumnReader(column), meaning) => {
                integers(read(column, len, &mut levels)?.into_iter().map(i64::from).collect(), meaning)
            }
            (Column::Int64ColumnReader(column), meaning) => integers(read(column, len, &mut levels)?, meaning),
            (Column::Int96ColumnReader(column), _) => {
                times(&mut read(column, len, &mut levels)?.iter().map(int96_time))
            }
            (Column::FloatColumnReader(column), _) => Tensor::vector(read(column, len, &mut levels)?),
            (Column::DoubleColumnReader(column), _) => Tensor::vector(read(column, len, &mut levels)?),
            (Column::ByteArrayColumnReader(column), meaning) => {
                from_byte_arrays(&read(column, len, &mut levels)?, meaning)?
            }
            (Column::FixedLenByteArrayColumnReader(column), meaning) => {
                from_byte_arrays(&read(column, len, &mut levels)?, meaning)?
            }
        };
        Ok(Chunk { values, levels, first_overflow })
    }
}

/// Returns the values of `len` rows. If some are null, it fills `levels`.
fn read<T: DataType>(
    column: &mut ColumnReaderImpl<T>,
    len: usize,
    levels: &mut Vec<i16>,
) -> Result<Vec<T::T>, Problem> {
    let mut values = Vec::with_capacity(len);
    let (rows, ..) = column.read_records(len, Some(levels), None, &mut values)?;
    if rows < len {
        return Err(Problem::invalid("the Parquet file is damaged: a column has fewer rows than it declares"));
    }
    if values.len() == len {
        levels.clear();
    }
    Ok(values)
}

/// Spark's and Impala's timestamp: the nanoseconds of the day, and a Julian day number.
fn int96_time(time: &Int96) -> Option<i64> {
    const JULIAN_DAY_OF_1970: i128 = 2_440_588;
    let &[low, high, day] = time.data() else { return None };
    let nanoseconds = i64::from(high) << 32 | i64::from(low);
    ((i128::from(day.cast_signed()) - JULIAN_DAY_OF_1970) * i128::from(DAY) + i128::from(nanoseconds)).try_into().ok()
}

fn from_byte_arrays(arrays: &[impl AsRef<[u8]>], meaning: Meaning) -> Result<Tensor, Problem> {
    let shape = [arrays.len()];
    let arrays = || arrays.iter().map(AsRef::as_ref);
    if let Meaning::Decimal { scale } = meaning {
        // They are big-endian, in two's complement.
        let sign = |bytes: &[u8]| -i128::from(bytes.first().is_some_and(|&first| first >= 0x80));
        let integer = |bytes: &[u8]| bytes.iter().fold(sign(bytes), |value, &byte| value << 8 | i128::from(byte));
        return Ok(decimals(arrays().map(integer).collect(), scale));
    }
    let size = arrays().map(<[u8]>::len).sum();
    if size > MAX_TEXT_BYTES {
        return Err(Problem::invalid(format!("{} strings of a column inflate past {MAX_TEXT_BYTES} bytes", shape[0])));
    }
    let mut joined = memory::with_capacity(size);
    arrays().for_each(|bytes| joined.extend_from_slice(bytes));
    let mut joined = Bytes::from(joined);
    Ok(match meaning {
        Meaning::Float16 => Tensor::from_bytes(DType::F16, &shape, joined)?,
        _ => Tensor::from_strings(&shape, arrays().map(|bytes| joined.split_to(bytes.len())).collect())?,
    })
}

/// They are `i64` if they have no decimals and fit, and else `f64`.
fn decimals(unscaled: Vec<i128>, scale: i32) -> Tensor {
    match unscaled.iter().map(|&value| i64::try_from(value)).collect::<Result<Vec<_>, _>>() {
        Ok(integers) if scale == 0 => Tensor::vector(integers),
        _ => Tensor::vector(unscaled.iter().map(|&value| value as f64 / 10f64.powi(scale)).collect()),
    }
}
