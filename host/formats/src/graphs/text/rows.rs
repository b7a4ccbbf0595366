//! The rows of an edge list whose layout is known.

use std::ops::{ControlFlow, Range};

use super::blocks::{each_block, take_line};
use super::column::{Column, is_missing};
use super::fields::{
    BLANKS, Fields, at_line, comment, field_len, is_digit_text, is_failed_cell, leading_digits, shown, split, whole,
};
use super::table::Table;
use crate::Problem;
use crate::graphs::ids::Ids;
use crate::graphs::numbering::Numbering;
use crate::graphs::{Columns, NodeIds, Watcher};

/// The edges of a file: in `names` if their ids are text, and else in `ends`.
pub struct Rows {
    pub ends: [Ids; 2],
    pub names: Option<Numbering>,
    pub columns: Columns,
}

struct Reader<'a> {
    table: &'a Table,
    /// The number of the last line taken.
    line: usize,
    ends: [Ids; 2],
    names: Option<Numbering>,
    columns: Vec<Column>,
    /// Where the fields of a plain row lie.
    spans: Vec<Range<usize>>,
}

pub fn read(file: &[u8], table: &Table, watcher: Watcher) -> Result<Rows, Problem> {
    let mut text = table.ids == NodeIds::Text;
    loop {
        let columns = table.columns.iter().map(|(_, name)| Column::new(name.clone(), table.separator)).collect();
        let (names, spans) = (text.then(Numbering::default), vec![0..0; table.width]);
        let mut reader = Reader { table, line: 0, ends: Default::default(), names, columns, spans };
        let mut flow = ControlFlow::Continue(());
        each_block(file, watcher, |block| reader.block(block).inspect(|&next| flow = next))?;
        if flow.is_continue() {
            let columns = reader.columns.into_iter().map(Column::finish).collect::<Result<_, _>>()?;
            return Ok(Rows { ends: reader.ends, names: reader.names, columns });
        }
        text = true;
    }
}

impl Reader<'_> {
    /// Breaks at an id such as `007`, which shows that all ids must be read again as text.
    fn block(&mut self, mut block: &[u8]) -> Result<ControlFlow<()>, Problem> {
        let mut fields = Fields::new();
        loop {
            while self.line >= self.table.skipped
                && let Some(len) =
                    if self.names.is_some() { self.plain_names(block) } else { self.plain_numbers(block) }
            {
                self.line += 1;
                for (column, (place, _)) in self.columns.iter_mut().zip(&self.table.columns) {
                    column.push(block[self.spans[*place].clone()].trim_ascii(), self.line)?;
                }
                block = &block[len..];
            }
            let Some(line) = take_line(&mut block) else { return Ok(ControlFlow::Continue(())) };
            self.line += 1;
            if self.line > self.table.skipped && self.any_row(line, &mut fields)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
    }

    /// Takes the ids of a row as programs write them, with digits, single separators and no quotes. Returns its length.
    #[inline(always)]
    fn plain_numbers(&mut self, block: &[u8]) -> Option<usize> {
        let Table { separator, width, ends, .. } = *self.table;
        let (mut ids, mut at) = ([0; 2], 0);
        for column in 0..width {
            let rest = block.get(at..)?;
            if column == ends[0] || column == ends[1] {
                let (id, len) = leading_digits(rest.first_chunk()?).filter(|&(_, len)| len == 1 || rest[0] != b'0')?;
                (ids[usize::from(column == ends[1])], at) = (id, at + len);
            } else {
                let plain = |&byte: &u8| byte != separator && (b'*'..=b'z').contains(&byte) && byte != b'/';
                let len = rest.iter().position(|byte| !plain(byte)).filter(|&len| len > 0)?;
                (self.spans[column], at) = (at..at + len, at + len);
            }
            at += self.after_field(column, &block[at..])?;
        }
        self.ends[0].push(ids[0]);
        self.ends[1].push(ids[1]);
        Some(at)
    }

    /// The same for text ids, in a row that [`split`] would only cut at its separators.
    #[inline(always)]
    fn plain_names(&mut self, block: &[u8]) -> Option<usize> {
        let (&Table { separator, width, ends, .. }, mut at) = (self.table, 0);
        for column in 0..width {
            let rest = block.get(at..)?;
            let field = &rest[..field_len(rest, separator)?];
            // Padding, quotes, comments and the no-break space, whose bytes other letters have too.
            if matches!(field, [] | [b' ' | b'"' | b'#' | b'%' | b'/' | b'{' | 0xc2, ..] | [.., b' ' | 0xa0]) {
                return None;
            }
            self.spans[column] = at..at + field.len();
            at += field.len() + self.after_field(column, &rest[field.len()..])?;
        }
        let edge = ends.map(|end| &block[self.spans[end].clone()]);
        self.names.as_mut().filter(|_| !self.table.is_header(edge))?.push(edge);
        Some(at)
    }

    /// The length of the separator or the line's end that `rest` starts with, whichever is due.
    #[inline(always)]
    fn after_field(&self, column: usize, rest: &[u8]) -> Option<usize> {
        match rest {
            [byte, ..] if column + 1 < self.table.width => (*byte == self.table.separator).then_some(1),
            [b'\n', ..] => Some(1),
            [b'\r', b'\n', ..] => Some(2),
            _ => None,
        }
    }

    fn any_row<'a>(&mut self, text: &'a [u8], fields: &mut Fields<'a>) -> Result<ControlFlow<()>, Problem> {
        let (Table { separator, width, titles, ends, ids: kind, .. }, line) = (self.table, self.line);
        let titled = titles.is_some();
        let parsed = split(text, *separator, fields);
        if let Some(rest) = comment(text) {
            let glued = rest.first().is_some_and(|byte| !byte.is_ascii_whitespace());
            if self.names.is_some() && glued && fields.len() == *width {
                return Err(at_line(
                    line,
                    "this may be a comment or an edge; add a space after its mark, or quote the id",
                ));
            }
            return Ok(ControlFlow::Continue(()));
        }
        parsed.map_err(|fault| at_line(line, fault))?;
        if fields.is_empty() {
            return Ok(ControlFlow::Continue(()));
        }
        let needed = if titled && *separator != BLANKS { ends[0].max(ends[1]) + 1 } else { *width };
        if !(needed..=*width).contains(&fields.len()) {
            let (row, found, model) =
                (shown(text), fields.len(), if titled { "the header has" } else { "most rows have" });
            return Err(at_line(line, format_args!("{row} has {found} field(s), but {model} {width}")));
        }
        let edge = ends.map(|end| &*fields[end]);
        if self.table.is_header(edge) {
            return Ok(ControlFlow::Continue(()));
        }
        for ((field, role), ids) in edge.into_iter().zip(["source", "target"]).zip(&mut self.ends) {
            let refuse = |fault, remedy| at_line(line, format_args!("the {role} {} {fault}; {remedy}", shown(field)));
            ids.push(match &self.names {
                _ if is_failed_cell(field) => return Err(refuse("is a spreadsheet's error", "mend its formula")),
                Some(_) if !field.is_empty() => continue,
                _ if is_missing(field) => return Err(at_line(line, format_args!("the {role} is missing"))),
                _ if *kind == NodeIds::Auto && is_digit_text(field) => return Ok(ControlFlow::Break(())),
                _ => match whole(field, *separator) {
                    Ok(id) if id >= 0 || *kind == NodeIds::Labels => id,
                    Ok(_) => return Err(refuse("is negative", "if it is meant to be, set ids=labels")),
                    Err(fault) => return Err(refuse(fault, "if ids are names, set ids=text")),
                },
            });
        }
        self.names.iter_mut().for_each(|names| names.push(edge));
        for (column, (place, _)) in self.columns.iter_mut().zip(&self.table.columns) {
            column.push(fields.get(*place).map_or(&[], |field| field), line)?;
        }
        Ok(ControlFlow::Continue(()))
    }
}
