//! Text edge lists. The separator, the header and the columns are inferred from the first rows. An ambiguous file is
//! refused, with the line number, rather than guessed at.

mod ambiguous_row;
pub mod blocks;
pub mod column;
mod date_fields;
pub mod endpoints;
pub mod fields;
mod first_row;
mod header;
mod matrix_market;
pub mod names;
pub mod part_starts;
mod rows;
pub mod sample;
mod table;

use std::ops::ControlFlow;

use self::matrix_market::Banner;
use self::part_starts::PartStart;
use self::sample::Sample;
use self::table::Table;
use super::sink::Sink;
use super::{Hints, NodeIds, OnProgress};
use crate::Problem;

/// A file without any rows is an error only if it `is_alone`.
pub fn read(
    file: &[u8],
    hints: &Hints,
    is_alone: bool,
    sink: &mut Sink,
    on_progress: OnProgress,
) -> Result<(), Problem> {
    let mut start = Vec::new();
    blocks::for_each_block(file, &mut |_, _| (), |block| {
        start = tensorcell_ir::memory::copy(block);
        Ok(ControlFlow::Break(()))
    })?;
    if let Some(banner) = Banner::parse(&start)? {
        return banner.read(file, sink, on_progress);
    }
    // Spark writes an empty file for an empty partition.
    if !is_alone && start.len() < blocks::BLOCK_BYTES as usize / 2 && Sample::is_empty(&start) {
        return Ok(());
    }
    let table = Table::infer(&start, hints, sink.titles.as_ref())?;
    if table.ids == NodeIds::Text && !sink.accepts_text() {
        return Ok(());
    }
    sink.evidence.has_tables = true;
    let before = sink.len();
    rows::read(file, &table, sink, on_progress, &mut |_, _| Ok(()))?;
    if sink.needs_text || sink.len() == before {
        return Ok(());
    }
    if let Some(first) = &table.first_row
        && let Some(text) = first.words.clone()
    {
        let file_with_header = sink.titles.as_ref().filter(|it| it.fields.is_some()).map(|it| it.file.clone());
        let file = sink.file().into();
        sink.part_starts.push(PartStart { file, line: first.line, text, edge: before, file_with_header });
    }
    sink.set_titles(table.titles(sink.file(), hints))?;
    table.first_row.filter(|_| sink.is_first()).map_or(Ok(()), |first| first.check(sink))
}
