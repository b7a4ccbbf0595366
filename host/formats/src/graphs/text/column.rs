//! A column in a text file: dates, or numbers that are `i64` while all are integers, and `f64` from then on.

use tensorcell_ir::{Name, Tensor, memory};

use super::fields::{at_line, may_be_thousands, parse_float, parse_integer, quote_field};
use crate::Problem;
use crate::graphs::schema::Content;
use crate::graphs::times::parse_date;

pub struct Column {
    name: Name,
    separator: u8,
    content: Content,
    integers: Vec<i64>,
    floats: Vec<f64>,
    is_float: bool,
    /// The line of the first value that is no date, in a column of dates, and what is wrong with it.
    pub bad_date: Option<(usize, String)>,
    /// The line and text of the first value that contains a point, and of the first that contains a comma.
    first_with_mark: [Option<(usize, String)>; 2],
    /// Whether some value's point or comma is certainly a decimal mark, and not a thousands separator.
    has_decimal_mark: bool,
}

pub fn is_missing(field: &[u8]) -> bool {
    ["", "na", "n/a", "#n/a", "nan", "null", "none", "-"].iter().any(|word| field.eq_ignore_ascii_case(word.as_bytes()))
}

/// Parses a date. The error says what is wrong with it.
pub fn date(field: &[u8]) -> Result<i64, String> {
    parse_date(field).map_err(|reason| match is_missing(field) {
        true => "a date is missing".into(),
        false => format!("{} {reason}", quote_field(field)),
    })
}

impl Column {
    pub fn new(name: Name, separator: u8, content: Content) -> Self {
        Self {
            name,
            separator,
            content,
            is_float: false,
            bad_date: None,
            integers: Vec::new(),
            floats: Vec::new(),
            first_with_mark: [None, None],
            has_decimal_mark: false,
        }
    }

    #[inline]
    pub fn push(&mut self, field: &[u8], line: usize) -> Result<(), Problem> {
        if self.content != Content::Numbers {
            if self.bad_date.is_none() {
                match date(field) {
                    Ok(time) => memory::push(&mut self.integers, time),
                    Err(reason) => self.bad_date = Some((line, reason)),
                }
            }
            return Ok(());
        }
        if !self.is_float {
            if let Some(value) = parse_integer(field) {
                memory::push(&mut self.integers, value);
                return Ok(());
            }
            self.is_float = true;
            self.floats = std::mem::take(&mut self.integers).into_iter().map(|value| value as f64).collect();
        }
        let Some(value) = parse_float(field).or_else(|| is_missing(field).then_some(f64::NAN)) else {
            let field = quote_field(field);
            let name = &self.name;
            return Err(at_line(
                line,
                format_args!("{field} is not a plain number, as the rest of column {name:?} is"),
            ));
        };
        if let Some(&mark) = field.iter().find(|byte| matches!(byte, b'.' | b',')) {
            self.first_with_mark[usize::from(mark == b',')].get_or_insert_with(|| (line, quote_field(field)));
            self.has_decimal_mark = self.has_decimal_mark || !may_be_thousands(field);
        }
        memory::push(&mut self.floats, value);
        Ok(())
    }

    /// Removes and returns the values so far.
    pub fn take(&mut self) -> Tensor {
        match self.is_float {
            true => Tensor::vector(std::mem::take(&mut self.floats)),
            false => Tensor::vector(std::mem::take(&mut self.integers)),
        }
    }

    /// Refuses a whole column in which a point or a comma may be a thousands separator.
    pub fn check_decimal_marks(&self) -> Result<(), Problem> {
        let name = &self.name;
        let ambiguous = match (&self.first_with_mark, self.separator == b';') {
            ([Some(point), Some(comma)], _) => {
                let (first_line, first) = point.min(comma);
                let (line, value) = point.max(comma);
                let reason = format!("column {name:?} has {value}, but {first} on line {first_line}");
                return Err(at_line(*line, format_args!("{reason}; use one decimal mark, and none for thousands")));
            }
            // Semicolons go with decimal commas, and other separators with points.
            ([point, _], true) => point,
            ([_, comma], false) => comma,
        };
        if let Some((line, value)) = ambiguous.as_ref().filter(|_| !self.has_decimal_mark) {
            let reason = format!("{value} in column {name:?} may have decimals or a thousands separator");
            return Err(at_line(*line, format_args!("{reason}; drop the separators, or add a fourth decimal")));
        }
        Ok(())
    }
}
