//! Edge lists in text, as people and programs write them. What is ambiguous is refused, with its line.

pub mod blocks;
pub mod column;
mod doubt;
mod ends;
pub mod fields;
mod first_row;
mod header;
mod market;
pub mod names;
mod rows;
mod sample;
mod table;

use std::ops::ControlFlow;

use self::market::Banner;
use self::rows::Rows;
use self::table::Table;
use super::{GraphFile, Hints, Watcher, ids};
use crate::Problem;

pub fn read(file: &[u8], hints: &Hints, watcher: Watcher) -> Result<GraphFile, Problem> {
    let mut start = Vec::new();
    blocks::each_block(file, watcher, |block| {
        start = tensorcell_ir::memory::copy(block);
        Ok(ControlFlow::Break(()))
    })?;
    if let Some(banner) = Banner::of(&start)? {
        return banner.read(file, watcher);
    }
    let table = Table::of(&start, hints)?;
    let Rows { ends, names, columns, notes } = rows::read(file, &table, watcher)?;
    let (nodes, layout) = match names {
        Some(names) => {
            let (nodes, ends) = names.finish()?;
            table.first.iter().try_for_each(|first| first.check_names(&ends, nodes.count))?;
            (nodes, ids::pairs(ends))
        }
        None => {
            table.first.iter().try_for_each(|first| first.check_numbers(&ends))?;
            ids::number(ends, table.ids)?
        }
    };
    Ok(GraphFile { notes, ..GraphFile::plain(nodes, layout, columns) })
}
