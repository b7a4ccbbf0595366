//! The structured report that a pass returns: totals and tables.

mod text;

pub use text::{Alignment, aligned_lines};

/// What a pass found out about the model. It displays as aligned tables, and all its text is safe to print.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Analysis {
    /// Named figures for the whole model, in the pass's order.
    pub totals: Vec<(String, Cell)>,
    /// In the pass's order.
    pub tables: Vec<Table>,
}

/// Rows with named columns.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Table {
    /// Its name, which no other table of the pass has.
    pub name: String,
    /// The names of the columns, which all differ.
    pub columns: Vec<String>,
    /// Each has a cell for every column.
    pub rows: Vec<Vec<Cell>>,
}

/// A total, or one entry of a table.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Cell {
    /// No value, such as one that is unknown.
    #[default]
    Empty,
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// Any other number.
    Float(f64),
    /// Text, with its control characters escaped.
    Text(String),
}

impl Analysis {
    /// Whether the pass reported nothing.
    pub fn is_empty(&self) -> bool {
        self.totals.is_empty() && self.tables.is_empty()
    }

    /// The total of this name.
    pub fn total(&self, name: &str) -> Option<&Cell> {
        self.totals.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    /// The table of this name.
    pub fn table(&self, name: &str) -> Option<&Table> {
        self.tables.iter().find(|table| table.name == name)
    }
}

impl Table {
    /// The cells of the column of this name, from the first row to the last.
    pub fn column(&self, name: &str) -> Option<impl Iterator<Item = &Cell>> {
        let index = self.columns.iter().position(|own| own == name)?;
        Some(self.rows.iter().map(move |row| &row[index]))
    }
}

impl Cell {
    /// The value, if it is a whole number.
    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(value) = self { Some(*value) } else { None }
    }

    /// The value, if it is a number of either kind.
    pub fn as_float(&self) -> Option<f64> {
        if let Self::Float(value) = self { Some(*value) } else { self.as_int().map(|value| value as f64) }
    }

    /// Numbers add up, and a sum that overflows becomes a float. Anything else but `Empty` replaces the cell.
    pub(crate) fn accumulate(&mut self, more: Self) {
        let whole = self.as_int().zip(more.as_int()).and_then(|(a, b)| a.checked_add(b)).map(Self::Int);
        let real = self.as_float().zip(more.as_float()).map(|(a, b)| Self::Float(a + b));
        if more != Self::Empty {
            *self = whole.or(real).unwrap_or(more);
        }
    }
}
