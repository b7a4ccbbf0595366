//! Many lists that are concatenated in one array, and reductions of each.

use std::ops::Range;

use tensorcell_ir::{DType, Element};

use crate::array::checked_len;
use crate::error::{ensure, tuple};
use crate::promotion::accumulator;
use crate::{Array, Context, Result, Slice};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ListReduction {
    Sum,
    Max,
    Min,
}

/// The lengths of some lists, which are not negative.
pub(super) struct Lists {
    pub lengths: Slice<i64>,
    pub total: usize,
}

impl Lists {
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        let mut end = 0;
        self.lengths.iter().map(move |&len| {
            end += len as usize;
            end - len as usize..end
        })
    }

    pub fn check(&self, values: &Array, what: &str) -> Result<()> {
        let (shape, total) = (values.shape(), self.total);
        ensure!(shape == [total], Value, "the lists have {total} elements, but {what} have shape {}", tuple(shape));
        Ok(())
    }
}

impl Context<'_> {
    pub(super) fn lists(&mut self, lengths: &Array) -> Result<Lists> {
        ensure!(lengths.shape.len() == 1, Value, "the lengths must have one axis, not shape {}", tuple(&lengths.shape));
        let lengths = self.integers(lengths, "the lengths")?;
        self.meter.charge_each(lengths.len(), 8)?;
        let (total, signs) =
            lengths.iter().fold((0u64, 0), |(total, signs), &len| (total.saturating_add(len as u64), signs | len));
        ensure!(signs >= 0, Value, "a length cannot be negative");
        Ok(Lists { total: checked_len(&[usize::try_from(total).unwrap_or(usize::MAX)])?, lengths })
    }

    fn fold_lists<T: Element>(
        &mut self,
        lists: &Lists,
        values: &Array,
        start: T,
        step: impl Fn(T, T) -> T,
    ) -> Result<Array> {
        let values = self.values::<T>(values)?;
        self.meter.charge_each(values.len(), 1)?;
        Ok(self.collect(lists.ranges().map(|range| values[range].iter().copied().fold(start, &step)))?.into_vector())
    }

    /// An empty list gives 0 for the sum, and the lowest or the highest value of the type for the others.
    pub(super) fn reduce_lists(&mut self, how: ListReduction, lengths: &Array, values: &Array) -> Result<Array> {
        use ListReduction::*;
        let lists = self.lists(lengths)?;
        lists.check(values, "the values")?;
        let dtype = values.dtype;
        let highest = match dtype {
            DType::Bool => 1,
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => u64::MAX >> (65 - dtype.bits()),
            _ => u64::MAX >> (64 - dtype.bits()),
        };
        let (lists, is_signed) = (&lists, accumulator(dtype) == DType::I64 && dtype != DType::Bool);
        let results = match how {
            Sum if dtype.is_float() => self.fold_lists(lists, values, 0.0, |a: f64, b| a + b),
            Max if dtype.is_float() => {
                self.fold_lists(lists, values, f64::NEG_INFINITY, |a, b| if b > a || b.is_nan() { b } else { a })
            }
            Min if dtype.is_float() => {
                self.fold_lists(lists, values, f64::INFINITY, |a, b| if b < a || b.is_nan() { b } else { a })
            }
            Sum => self.fold_lists(lists, values, 0, i64::wrapping_add),
            Max if is_signed => self.fold_lists(lists, values, !highest as i64, i64::max),
            Min if is_signed => self.fold_lists(lists, values, highest as i64, i64::min),
            Max => self.fold_lists(lists, values, 0, u64::max),
            Min => self.fold_lists(lists, values, highest, u64::min),
        }?;
        self.cast(&results, if how == Sum && !dtype.is_float() { accumulator(dtype) } else { dtype })
    }

    pub(super) fn list_softmax(&mut self, lengths: &Array, values: &Array) -> Result<Array> {
        let values = self.cast(values, if values.dtype.is_float() { values.dtype } else { DType::F64 })?;
        let combine = |context: &mut Self, function, x: Array, how| {
            let reduced = context.reduce_lists(how, lengths, &x)?;
            let operands = [x, context.repeat(&reduced, lengths, 0)?];
            context.function(function, &operands)
        };
        let shifted = combine(self, "subtract", values, ListReduction::Max)?;
        let exponentials = self.function("exp", &[shifted])?;
        combine(self, "divide", exponentials, ListReduction::Sum)
    }
}
