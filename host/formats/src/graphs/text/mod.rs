//! Text edge lists. The separator, the header and the columns are inferred from the first rows. An ambiguous file is
//! refused, with the line number, rather than guessed at.

mod ambiguous_row;
pub mod blocks;
pub mod column;
mod endpoints;
pub mod fields;
mod first_row;
mod header;
mod matrix_market;
pub mod names;
mod rows;
mod sample;
mod table;

use std::ops::ControlFlow;

use self::matrix_market::Banner;
use self::rows::Rows;
use self::table::Table;
use super::{GraphFile, Hints, OnProgress, ids};
use crate::Problem;

pub fn read(file: &[u8], hints: &Hints, on_progress: OnProgress) -> Result<GraphFile, Problem> {
    let mut start = Vec::new();
    blocks::for_each_block(file, on_progress, |block| {
        start = tensorcell_ir::memory::copy(block);
        Ok(ControlFlow::Break(()))
    })?;
    if let Some(banner) = Banner::parse(&start)? {
        return banner.read(file, on_progress);
    }
    let table = Table::infer(&start, hints)?;
    let Rows { ends, names, columns, notes } = rows::read(file, &table, on_progress)?;
    let (nodes, layout) = match names {
        Some(names) => {
            let (nodes, ends) = names.finish()?;
            if let Some(first) = &table.first_row {
                first.check_not_header(&ends, nodes.count)?;
            }
            (nodes, ids::pairs(ends))
        }
        None => {
            if let Some(first) = &table.first_row {
                first.check_not_counts(&ends)?;
            }
            ids::number_nodes(ends, table.ids)?
        }
    };
    Ok(GraphFile { notes, ..GraphFile::homogeneous(nodes, layout, columns) })
}
