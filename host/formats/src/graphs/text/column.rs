//! A column of numbers in a text file: `i64` while all are integers, and `f64` from then on.

use tensorcell_ir::{Name, Tensor, memory};

use super::fields::{at_line, integer, may_be_thousands, real, shown};
use crate::Problem;

pub struct Column {
    name: Name,
    separator: u8,
    integers: Vec<i64>,
    reals: Vec<f64>,
    /// For the point and for the comma: the first value that has it, with its line.
    marked: [Option<(usize, String)>; 2],
    /// Whether some value's mark cannot be setting off thousands.
    decimal: bool,
}

pub fn is_missing(field: &[u8]) -> bool {
    ["", "na", "n/a", "#n/a", "nan", "null", "none", "-"].iter().any(|word| field.eq_ignore_ascii_case(word.as_bytes()))
}

impl Column {
    pub fn new(name: Name, separator: u8) -> Self {
        Self { name, separator, integers: Vec::new(), reals: Vec::new(), marked: [None, None], decimal: false }
    }

    #[inline]
    pub fn push(&mut self, field: &[u8], line: usize) -> Result<(), Problem> {
        if self.reals.is_empty() {
            if let Some(value) = integer(field) {
                memory::push(&mut self.integers, value);
                return Ok(());
            }
            self.reals = std::mem::take(&mut self.integers).into_iter().map(|value| value as f64).collect();
        }
        let Some(value) = real(field).or_else(|| is_missing(field).then_some(f64::NAN)) else {
            let (field, name) = (shown(field), &self.name);
            return Err(at_line(
                line,
                format_args!("{field} is not a plain number, as the rest of column {name:?} is"),
            ));
        };
        if let Some(&mark) = field.iter().find(|byte| matches!(byte, b'.' | b',')) {
            self.marked[usize::from(mark == b',')].get_or_insert_with(|| (line, shown(field)));
            self.decimal = self.decimal || !may_be_thousands(field);
        }
        memory::push(&mut self.reals, value);
        Ok(())
    }

    pub fn finish(self) -> Result<(Name, Tensor), Problem> {
        let name = self.name;
        let doubtful = match (&self.marked, self.separator == b';') {
            ([Some(point), Some(comma)], _) => {
                let ((first_line, first), (line, value)) = (point.min(comma), point.max(comma));
                let fault = format!("column {name:?} has {value}, but {first} on line {first_line}");
                return Err(at_line(*line, format_args!("{fault}; use one decimal mark, and none for thousands")));
            }
            // Semicolons go with decimal commas, and other separators with points.
            ([point, _], true) => point,
            ([_, comma], false) => comma,
        };
        if let Some((line, value)) = doubtful.as_ref().filter(|_| !self.decimal) {
            let fault = format!("{value} in column {name:?} may have decimals or a thousands separator");
            return Err(at_line(*line, format_args!("{fault}; drop the separators, or add a fourth decimal")));
        }
        Ok((name, if self.reals.is_empty() { Tensor::vector(self.integers) } else { Tensor::vector(self.reals) }))
    }
}
