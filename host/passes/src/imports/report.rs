//! The WIT interface `report`.

use tensorcell_sandbox::{ErrorKind, HostResult, Meter, Metered, escape};

use super::data::charge_kept;
use crate::analysis::{Analysis, Cell, Table};
use crate::editor::{Editor, FUEL_PER_VISIT};
use crate::wit;

const MAX_TOTALS: usize = 1000;
const MAX_TABLES: usize = 100;
const MAX_COLUMNS: usize = 100;
const MAX_NAME_BYTES: usize = 256;
const MAX_TEXT_BYTES: usize = 16 << 10;
/// Each cell is also charged for what printing it takes: the padding in a table, or the entry in a JSON object.
const CELL_BYTES: usize = size_of::<Cell>() + 104;

/// The report of the running pass.
#[derive(Default)]
pub(crate) struct Reporting {
    pub analysis: Analysis,
    /// Whether the pass has asked for its edits to be undone.
    pub discards_edits: bool,
}

fn cell(meter: &mut Meter, cell: wit::report::Cell) -> HostResult<Cell> {
    Ok(match cell {
        wit::report::Cell::Empty => Cell::Empty,
        wit::report::Cell::Flag(value) => Cell::Bool(value),
        wit::report::Cell::Integer(value) => Cell::Int(value),
        wit::report::Cell::Real(value) => Cell::Float(value),
        wit::report::Cell::Text(text) => {
            let text = escaped(meter, &text, MAX_TEXT_BYTES, "text")?;
            // It is kept once and printed once.
            charge_kept(meter, 2 * text.len())?;
            Cell::Text(text)
        }
    })
}

fn escaped(meter: &mut Meter, text: &str, limit: usize, what: &str) -> HostResult<String> {
    if text.len() > limit {
        return Err(ErrorKind::misuse(format!("a {what} in a report has at most {limit} bytes, not {}", text.len())));
    }
    meter.charge_each(text.len(), 4)?;
    Ok(escape(text))
}

/// The position of `name` among `names`. If it is new, there must be room for it.
fn find<'a>(
    meter: &mut Meter,
    mut names: impl ExactSizeIterator<Item = &'a String>,
    name: &str,
    limit: usize,
    what: &str,
) -> HostResult<Option<usize>> {
    let count = names.len();
    meter.charge_each(count, FUEL_PER_VISIT + name.len() as u64 / 16)?;
    match names.position(|own| own == name) {
        None if count == limit => Err(ErrorKind::misuse(format!("a report has at most {limit} {what}"))),
        found => Ok(found),
    }
}

impl wit::report::Host for Metered<'_, Editor> {
    fn add_total(&mut self, name: String, value: wit::report::Cell) -> HostResult<()> {
        let totals = &mut self.host.reporting.analysis.totals;
        let name = escaped(self.meter, &name, MAX_NAME_BYTES, "name")?;
        let value = cell(self.meter, value)?;
        match find(self.meter, totals.iter().map(|(name, _)| name), &name, MAX_TOTALS, "totals")? {
            Some(index) => totals[index].1.accumulate(value),
            None => {
                charge_kept(self.meter, CELL_BYTES + name.len())?;
                totals.push((name, value));
            }
        }
        Ok(())
    }

    fn add_row(&mut self, table: String, fields: Vec<wit::report::Field>) -> HostResult<()> {
        let tables = &mut self.host.reporting.analysis.tables;
        let name = escaped(self.meter, &table, MAX_NAME_BYTES, "name")?;
        let found = find(self.meter, tables.iter().map(|table| &table.name), &name, MAX_TABLES, "tables")?;
        let index = found.unwrap_or(tables.len());
        if found.is_none() {
            charge_kept(self.meter, size_of::<Table>() + name.len())?;
            tables.push(Table { name, ..Table::default() });
        }
        if fields.is_empty() {
            return Ok(());
        }
        let Table { columns, rows, .. } = &mut tables[index];
        // JSON repeats a column's name in every row.
        charge_kept(self.meter, columns.iter().map(|name| CELL_BYTES + name.len()).sum())?;
        let mut row = vec![Cell::Empty; columns.len()];
        for field in fields {
            let name = escaped(self.meter, &field.name, MAX_NAME_BYTES, "name")?;
            let value = cell(self.meter, field.value)?;
            match find(self.meter, columns.iter(), &name, MAX_COLUMNS, "columns in a table")? {
                Some(index) => row[index] = value,
                None => {
                    charge_kept(self.meter, (CELL_BYTES + name.len()).saturating_mul(rows.len() + 1))?;
                    rows.iter_mut().for_each(|row| row.push(Cell::Empty));
                    columns.push(name);
                    row.push(value);
                }
            }
        }
        rows.push(row);
        Ok(())
    }

    fn discard_edits(&mut self) -> HostResult<()> {
        self.host.reporting.discards_edits = true;
        Ok(())
    }
}
