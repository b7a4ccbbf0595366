//! The rows of an edge list whose layout is known.

use std::ops::{ControlFlow, Range};

use tensorcell_ir::Name;

use super::blocks::{each_block, take_line};
use super::column::{Column, is_missing};
use super::doubt::{COMMENT_OR_EDGE, Doubt, REPEAT_OR_EDGE};
use super::fields::{
    BLANKS, Fields, at_line, comment, field_len, is_digit_text, is_failed_cell, is_number, leading_digits, shown,
    split, split_numbers, whole,
};
use super::table::{self, Table};
use crate::Problem;
use crate::graphs::ids::Ids;
use crate::graphs::numbering::Numbering;
use crate::graphs::{Columns, NodeIds, Watcher};

/// The edges of a file: in `names` if their ids are text, and else in `ends`.
pub struct Rows {
    pub ends: [Ids; 2],
    pub names: Option<Numbering>,
    pub columns: Columns,
    /// What was left out, for the user.
    pub notes: Vec<String>,
}

/// So many rows in doubt are remembered.
const MOST_DOUBTS: usize = 4096;

struct Reader<'a> {
    table: &'a Table,
    /// The number of the last line taken.
    line: usize,
    ends: [Ids; 2],
    names: Option<Numbering>,
    columns: Vec<Column>,
    /// Where the fields of a plain row lie.
    spans: Vec<Range<usize>>,
    /// The columns that have held nothing so far.
    empty_columns: Vec<(usize, Name)>,
    doubts: Vec<Doubt>,
    notes: Vec<String>,
    has_noted_comment: bool,
}

pub fn read(file: &[u8], table: &Table, watcher: Watcher) -> Result<Rows, Problem> {
    let mut text = table.ids == NodeIds::Text;
    loop {
        let columns = table.columns.iter().map(|(_, name)| Column::new(name.clone(), table.separator)).collect();
        let (names, spans) = (text.then(Numbering::default), vec![0..0; table.width]);
        let mut reader = Reader {
            table,
            line: 0,
            ends: Default::default(),
            names,
            columns,
            spans,
            empty_columns: table.empty_columns.clone(),
            doubts: table.doubts.clone(),
            notes: table.notes.clone(),
            has_noted_comment: false,
        };
        let mut flow = ControlFlow::Continue(());
        each_block(file, watcher, |block| reader.block(block).inspect(|&next| flow = next))?;
        if flow.is_continue() {
            if let Some(names) = &mut reader.names {
                reader.doubts.iter().try_for_each(|doubt| doubt.check(names))?;
            }
            let columns = reader.columns.into_iter().map(Column::finish).collect::<Result<_, _>>()?;
            return Ok(Rows { ends: reader.ends, names: reader.names, columns, notes: reader.notes });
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
                if self.empty_columns.iter().any(|(place, _)| !table::is_empty(&block[self.spans[*place].clone()])) {
                    let spans = self.spans.clone();
                    self.note_filled_columns(|place| &block[spans[place].clone()]);
                }
                block = &block[len..];
            }
            let Some(line) = take_line(&mut block) else { return Ok(ControlFlow::Continue(())) };
            self.line += 1;
            if comment(line).is_some() {
                self.check_comment(line, &mut fields)?;
            } else if self.line > self.table.skipped && self.any_row(line, &mut fields)?.is_break() {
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
        self.names.as_mut().filter(|_| !self.table.may_be_header(edge))?.push(edge);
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
        let Table { separator, width, needed, titles, ends, ids: kind, .. } = self.table;
        let line = self.line;
        split(text, *separator, fields).map_err(|fault| at_line(line, fault))?;
        if self.names.is_none() {
            split_numbers(text, *separator, *width, fields);
        }
        if fields.is_empty() {
            return Ok(ControlFlow::Continue(()));
        }
        if !(*needed..=*width).contains(&fields.len()) {
            let (row, found, model) =
                (shown(text), fields.len(), if titles.is_some() { "the header has" } else { "most rows have" });
            return Err(at_line(line, format_args!("{row} has {found} field(s), but {model} {width}")));
        }
        let edge = ends.map(|end| &*fields[end]);
        if self.table.is_header(fields) {
            self.add_doubt(&edge, REPEAT_OR_EDGE);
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
        self.note_filled_columns(|place| fields.get(place).map_or(&[], |field| field));
        Ok(ControlFlow::Continue(()))
    }

    /// Among text ids, a line that starts with `#tag` or `%` may be an edge. Among numbers, `#5,6` is only noted.
    fn check_comment<'a>(&mut self, text: &'a [u8], fields: &mut Fields<'a>) -> Result<(), Problem> {
        let Table { separator, width, needed, ends, skipped, header_line, .. } = *self.table;
        if Some(self.line) == header_line
            || split(text, separator, fields).is_err()
            || !(needed..=width).contains(&fields.len())
        {
            return Ok(());
        }
        match fields[0].iter().find(|byte| !b"#%/".contains(byte)) {
            Some(byte) if byte.is_ascii_whitespace() => Ok(()),
            _ if self.names.is_none() => {
                if is_number(&fields[ends[0].max(ends[1])]) && !std::mem::replace(&mut self.has_noted_comment, true) {
                    self.notes.push(format!(
                        "line {}, {}, and any like it were taken for comments",
                        self.line,
                        shown(text)
                    ));
                }
                Ok(())
            }
            None if separator == BLANKS => {
                self.add_doubt(&[&fields[ends[0].max(ends[1])]], COMMENT_OR_EDGE);
                Ok(())
            }
            _ if self.line == skipped && header_line.is_none() && separator != BLANKS => {
                Err(at_line(self.line, format_args!("{COMMENT_OR_EDGE}; if it names the columns, set header=true")))
            }
            _ => Err(at_line(self.line, COMMENT_OR_EDGE)),
        }
    }

    fn add_doubt(&mut self, ids: &[&[u8]], fault: &'static str) {
        if self.doubts.len() < MOST_DOUBTS {
            self.doubts.push(Doubt::new(self.line, ids, fault));
        }
    }

    /// Notes each column that holds its first value in this row.
    fn note_filled_columns<'a>(&mut self, field: impl Fn(usize) -> &'a [u8]) {
        for (_, name) in self.empty_columns.extract_if(.., |(place, _)| !table::is_empty(field(*place))) {
            let name = shown(name.as_bytes());
            self.notes.push(format!("column {name} was left out, since it is empty above line {}", self.line));
        }
    }
}
