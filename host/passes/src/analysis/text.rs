//! Reports as aligned columns of text.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::{Analysis, Cell, Table};

/// One very long cell does not widen its whole column.
const MAX_COLUMN_WIDTH: usize = 80;
const SIGNIFICANT_DIGITS: i32 = 4;

/// The side of a column at which its cells line up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alignment {
    /// For text.
    Left,
    /// For numbers.
    Right,
}

/// A line for each row, which has a cell for each of `alignments`. `rows` is traversed twice.
pub fn aligned_lines<Row: AsRef<[String]>>(
    alignments: &[Alignment],
    rows: impl Iterator<Item = Row> + Clone,
) -> impl Iterator<Item = String> {
    let mut widths = vec![0; alignments.len()];
    for row in rows.clone() {
        for (width, cell) in widths.iter_mut().zip(row.as_ref()) {
            *width = cell.width().clamp(*width, MAX_COLUMN_WIDTH);
        }
    }
    rows.map(move |row| {
        let mut line = String::new();
        for ((cell, width), alignment) in row.as_ref().iter().zip(&widths).zip(alignments) {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            line.extend(
                if *alignment == Alignment::Left { [cell, &padding] } else { [&padding, cell] }.map(String::as_str),
            );
            line += "  ";
        }
        line.truncate(line.trim_end().len());
        line
    })
}

/// The tables, and then the totals, with an empty line between them. It does not end in a newline.
impl fmt::Display for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for table in &self.tables {
            f.write_str(std::mem::replace(&mut separator, "\n\n"))?;
            if self.tables.len() > 1 {
                writeln!(f, "{}:", table.name)?;
            }
            table.fmt(f)?;
        }
        // Numbers line up at their last digit. A text starts where the widest number does.
        let is_number = |value: &Cell| value.as_float().is_some();
        let numbers = self.totals.iter().filter(|(_, value)| is_number(value));
        let digits = numbers.map(|(_, value)| value.to_string().len()).max().unwrap_or(0);
        let totals = self.totals.iter().map(|(name, value)| {
            [name.clone(), if is_number(value) { format!("{:>digits$}", value.to_string()) } else { value.to_string() }]
        });
        for line in aligned_lines(&[Alignment::Left; 2], totals) {
            write!(f, "{}{line}", std::mem::replace(&mut separator, "\n"))?;
        }
        Ok(())
    }
}

/// A line of headings and a line for each row. A column that is empty in every row is left out.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = |column: usize| self.rows.iter().map(move |row| &row[column]).filter(|cell| **cell != Cell::Empty);
        let shown = Vec::from_iter((0..self.columns.len()).filter(|&column| cells(column).next().is_some()));
        if shown.is_empty() {
            return f.write_str("(no rows)");
        }
        let alignment = |&column: &usize| {
            if cells(column).all(|cell| cell.as_float().is_some()) { Alignment::Right } else { Alignment::Left }
        };
        let alignments = Vec::from_iter(shown.iter().map(alignment));
        let headings = Vec::from_iter(shown.iter().map(|&column| self.columns[column].clone()));
        let rows = self.rows.iter().map(|row| Vec::from_iter(shown.iter().map(|&column| row[column].to_string())));
        for (index, line) in aligned_lines(&alignments, [headings].into_iter().chain(rows)).enumerate() {
            write!(f, "{}{line}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}

/// For people: a whole number has all its digits, in groups of three, and a float has four significant ones.
impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("-"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => f.write_str(&grouped(*value)),
            Self::Float(value) => f.write_str(&rounded(*value)),
            Self::Text(text) => f.write_str(text),
        }
    }
}

fn grouped(value: i64) -> String {
    let mut text = value.to_string();
    let first_digit = usize::from(value < 0);
    for position in (first_digit + 1..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(position, ',');
    }
    text
}

fn rounded(value: f64) -> String {
    match value.abs() {
        size if size == 0.0 || !size.is_finite() => value.to_string(),
        1e3..1e15 => grouped(value.round() as i64),
        size @ 1e-3..1e3 => format!("{value:.*}", (SIGNIFICANT_DIGITS - 1 - size.log10().floor() as i32) as usize),
        _ => format!("{value:.*e}", SIGNIFICANT_DIGITS as usize - 1),
    }
}
