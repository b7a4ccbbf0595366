//! A pass's structured report: totals, and tables with named columns.

use crate::wit;
/// A total, or one entry of a table. Numbers, booleans and text convert into it, and so does an `Option` of one.
pub use crate::wit::report::Cell;

/// Adds a number to the total of this name, which starts at 0. A boolean or a text replaces the total.
pub fn report_total(name: &str, value: impl Into<Cell>) {
    wit::report::add_total(name, &value.into());
}

/// Describes a row for the table of this name: `report_row("nodes").with("name", node.name()).add()`.
pub fn report_row(table: &str) -> NewRow<'_> {
    NewRow { table, fields: Vec::new() }
}

/// Has the host undo all of this pass's edits when it ends, and keep its report.
pub fn discard_edits() {
    wit::report::discard_edits();
}

/// A row that is not in the report yet. See [`report_row`].
#[must_use = "call `add` to put the row in the report"]
pub struct NewRow<'a> {
    table: &'a str,
    fields: Vec<wit::report::Field>,
}

impl NewRow<'_> {
    /// Sets the cell in a column. The other columns stay empty.
    pub fn with(mut self, column: &str, value: impl Into<Cell>) -> Self {
        self.fields.push(wit::report::Field { name: column.to_owned(), value: value.into() });
        self
    }

    /// Appends the row. One without cells only makes sure that the report has the table.
    pub fn add(self) {
        wit::report::add_row(self.table, &self.fields);
    }
}

macro_rules! cells_from {
    ($($source:ty),+ => |$value:ident| $cell:expr) => {
        $(impl From<$source> for Cell {
            fn from($value: $source) -> Self {
                $cell
            }
        })+
    };
}

cells_from!(bool => |value| Self::Flag(value));
cells_from!(i64 => |value| Self::Integer(value));
cells_from!(i32, u32 => |value| Self::Integer(value.into()));
cells_from!(u64, usize => |value| i64::try_from(value).map_or(Self::Real(value as f64), Self::Integer));
cells_from!(f64 => |value| Self::Real(value));
cells_from!(f32 => |value| Self::Real(value.into()));
cells_from!(String => |value| Self::Text(value));
cells_from!(&str, &String => |value| Self::Text(value.into()));

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Empty, Into::into)
    }
}
