//! The totals and tables that passes return, as JSON.

use serde_json::{Value, json};
use tensorcell::{Analysis, Cell, Table};

/// Adds the keys `totals` and `tables` to an object.
pub fn extend_json(analysis: &Analysis, object: &mut Value) {
    object["totals"] = named(analysis.totals.iter().map(|(name, value)| (name, value)));
    object["tables"] = Value::from_iter(analysis.tables.iter().map(|table| (table.name.as_str(), rows(table))));
}

fn rows(table: &Table) -> Value {
    table.rows.iter().map(|row| named(table.columns.iter().zip(row))).collect()
}

fn named<'a>(cells: impl Iterator<Item = (&'a String, &'a Cell)>) -> Value {
    cells.map(|(name, value)| (name.as_str(), cell(value))).collect()
}

fn cell(cell: &Cell) -> Value {
    match cell {
        Cell::Empty => Value::Null,
        Cell::Bool(value) => json!(value),
        Cell::Int(value) => json!(value),
        Cell::Float(value) if value.is_finite() => json!(value),
        // JSON has no such numbers, and null would say that there is no value.
        Cell::Float(value) => json!(value.to_string()),
        Cell::Text(text) => json!(text),
    }
}
