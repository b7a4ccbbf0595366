//! Parses the rows of an edge list whose layout is known. Simple rows take a fast path, and all others are split into
//! fields.

use std::ops::{ControlFlow, Range};

use tensorcell_base::{Message, Setting, message};
use tensorcell_ir::Tensor;

use super::ambiguous_row::{AmbiguousRow, COMMENT_OR_EDGE, REPEAT_OR_EDGE};
use super::blocks::{for_each_block, take_line};
use super::column::{Column, is_missing};
use super::fields::{
    Fields, WHITESPACE, at_line, comment, field_len, is_lossy_as_integer, is_number, is_spreadsheet_error,
    leading_digits, parse_id, quote_field, resplit_on_whitespace, split,
};
use super::table::{self, Field, Table};
use crate::Problem;
use crate::graphs::schema::Content;
use crate::graphs::sink::Sink;
use crate::graphs::{NodeIds, OnProgress};

/// Further ambiguous rows are not recorded, which bounds their memory.
const MAX_AMBIGUOUS_ROWS: usize = 4096;

/// May change the integer ids and the columns of a block's rows, before the sink gets them.
pub type Adjust<'a> = &'a mut dyn FnMut(&mut [Vec<i64>; 2], &mut [Tensor]) -> Result<(), Problem>;

struct Reader<'a, 's> {
    table: &'a Table,
    sink: &'a mut Sink<'s>,
    /// Whether ids go to the sink's interner, and not to `ends`.
    is_text: bool,
    /// The number of the last line read.
    line: usize,
    /// The integer ids of the current block.
    ends: [Vec<i64>; 2],
    /// The columns that are kept, with their indexes in the sink.
    columns: Vec<(&'a Field, usize, Column)>,
    /// The byte range of each field in the row that a fast path has just parsed.
    spans: Vec<Range<usize>>,
    /// The columns that have held nothing so far.
    empty_columns: Vec<&'a Field>,
    ambiguous_rows: Vec<AmbiguousRow>,
    has_noted_comment: bool,
}

/// Gives the rows to `sink`, or stops with its `needs_text` set.
pub fn read(
    file: &[u8],
    table: &Table,
    sink: &mut Sink,
    on_progress: OnProgress,
    adjust: Adjust,
) -> Result<(), Problem> {
    let slots = sink.columns(&Vec::from_iter(table.columns.iter().map(|field| (field.name.clone(), field.content))))?;
    let mut columns = Vec::new();
    let mut empty_columns = Vec::new();
    for (field, slot) in table.columns.iter().zip(slots) {
        match slot {
            Some((index, content)) => {
                columns.push((field, index, Column::new(field.name.clone(), table.separator, content)))
            }
            None if field.content == Content::Empty => empty_columns.push(field),
            None => {}
        }
    }
    sink.notes.extend_from_slice(&table.notes);
    let mut reader = Reader {
        table,
        // Matrix Market's ids are numbers, even among files whose ids are text.
        is_text: sink.names.is_some() && table.ids != NodeIds::Numbers,
        sink,
        line: 0,
        ends: Default::default(),
        columns,
        spans: vec![0..0; table.width],
        empty_columns,
        ambiguous_rows: table.ambiguous_rows.clone(),
        has_noted_comment: false,
    };
    for_each_block(file, on_progress, |block| {
        if reader.read_block(block)?.is_break() {
            reader.sink.needs_text = true;
            return Ok(ControlFlow::Break(()));
        }
        reader.flush(adjust)?;
        reader.sink.scratch.advance(block.len())?;
        Ok(ControlFlow::Continue(()))
    })?;
    if reader.sink.needs_text {
        return Ok(());
    }
    if let Some(names) = &reader.sink.names {
        reader.ambiguous_rows.iter().try_for_each(|ambiguous_row| ambiguous_row.check(names))?;
    }
    reader.columns.iter().try_for_each(|(.., column)| column.check_decimal_marks())
}

impl Reader<'_, '_> {
    /// Moves a block's rows to the sink.
    fn flush(&mut self, adjust: Adjust) -> Result<(), Problem> {
        for (_, index, column) in self.columns.extract_if(.., |(.., column)| column.bad_date.is_some()) {
            let (line, reason) = column.bad_date.unwrap_or_default();
            self.sink.leave_out(index, format!("on line {line}, {reason}"));
        }
        let mut values = Vec::from_iter(self.columns.iter_mut().map(|(.., column)| column.take()));
        adjust(&mut self.ends, &mut values)?;
        self.sink.push_ids([&self.ends[0], &self.ends[1]])?;
        self.sink.flush_names()?;
        self.ends.iter_mut().for_each(Vec::clear);
        self.columns.iter().zip(&values).try_for_each(|((_, index, _), values)| self.sink.schema.append(*index, values))
    }

    /// Returns `Break` at an id such as `007`, which means that the file must be read again with string ids.
    fn read_block(&mut self, mut block: &[u8]) -> Result<ControlFlow<()>, Problem> {
        let mut fields = Fields::new();
        loop {
            while self.line >= self.table.skipped_lines
                && let Some(len) =
                    if self.is_text { self.parse_string_row(block) } else { self.parse_integer_row(block) }
            {
                self.line += 1;
                if self.is_text {
                    self.push_names(self.table.ends.map(|end| &block[self.spans[end].clone()]))?;
                }
                for (Field { position, extra_fields, .. }, _, column) in &mut self.columns {
                    let span = self.spans[*position].start..self.spans[position + *extra_fields].end;
                    column.push(block[span].trim_ascii(), self.line)?;
                }
                if self.empty_columns.iter().any(|field| !table::is_empty(&block[self.spans[field.position].clone()])) {
                    let spans = self.spans.clone();
                    self.note_filled_columns(|position| block[spans[position].clone()].trim_ascii());
                }
                block = &block[len..];
            }
            let Some(line) = take_line(&mut block) else { return Ok(ControlFlow::Continue(())) };
            self.line += 1;
            if comment(line).is_some() {
                self.check_comment(line, &mut fields)?;
            } else if self.line > self.table.skipped_lines && self.parse_general_row(line, &mut fields)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
    }

    #[inline]
    fn push_names(&mut self, edge: [&[u8]; 2]) -> Result<(), Problem> {
        self.sink.names.as_mut().map_or(Ok(()), |names| names.push(edge))
    }

    /// The fast path for integer ids: plain digits, single separators and no quotes. Returns the row's length in bytes,
    /// or `None` if it needs the slow path.
    #[inline(always)]
    fn parse_integer_row(&mut self, block: &[u8]) -> Option<usize> {
        let Table { separator, width, ends, .. } = *self.table;
        let mut ids = [0; 2];
        let mut at = 0;
        for column in 0..width {
            let rest = block.get(at..)?;
            if column == ends[0] || column == ends[1] {
                let (id, len) = leading_digits(rest.first_chunk()?).filter(|&(_, len)| len == 1 || rest[0] != b'0')?;
                ids[usize::from(column == ends[1])] = id;
                at += len;
            } else {
                let plain = |&byte: &u8| byte != separator && matches!(byte, b' ' | b'*'..=b'.' | b'0'..=b'z');
                let len = rest.iter().position(|byte| !plain(byte)).filter(|&len| len > 0)?;
                self.spans[column] = at..at + len;
                at += len;
            }
            at += self.delimiter_len(column, &block[at..])?;
        }
        self.ends[0].push(ids[0]);
        self.ends[1].push(ids[1]);
        Some(at)
    }

    /// The fast path for string ids, in a row that needs no trimming or unquoting.
    #[inline(always)]
    fn parse_string_row(&mut self, block: &[u8]) -> Option<usize> {
        let &Table { separator, width, ends, .. } = self.table;
        let mut at = 0;
        for column in 0..width {
            let rest = block.get(at..)?;
            let field = &rest[..field_len(rest, separator)?];
            // Leave padding, quotes and comments to the slow path. 0xc2 and 0xa0 may be part of a no-break space.
            if matches!(field, [] | [b' ' | b'"' | b'#' | b'%' | b'/' | b'{' | 0xc2, ..] | [.., b' ' | 0xa0]) {
                return None;
            }
            self.spans[column] = at..at + field.len();
            at += field.len() + self.delimiter_len(column, &rest[field.len()..])?;
        }
        let edge = ends.map(|end| &block[self.spans[end].clone()]);
        (!self.table.may_be_header(edge)).then_some(at)
    }

    /// The length of the separator at the start of `rest`, or of the line ending if this is the last column.
    #[inline(always)]
    fn delimiter_len(&self, column: usize, rest: &[u8]) -> Option<usize> {
        match rest {
            [byte, ..] if column + 1 < self.table.width => (*byte == self.table.separator).then_some(1),
            [b'\n', ..] => Some(1),
            [b'\r', b'\n', ..] => Some(2),
            _ => None,
        }
    }

    /// The slow path, which handles any row.
    fn parse_general_row<'a>(&mut self, text: &'a [u8], fields: &mut Fields<'a>) -> Result<ControlFlow<()>, Problem> {
        let Table { separator, width, min_width, header_fields, ends, ids: kind, .. } = self.table;
        let line = self.line;
        split(text, *separator, fields).map_err(|reason| at_line(line, reason))?;
        if !self.is_text {
            resplit_on_whitespace(text, *separator, *width, fields);
        }
        if fields.is_empty() {
            return Ok(ControlFlow::Continue(()));
        }
        if !(*min_width..=*width).contains(&fields.len()) {
            let row = quote_field(text);
            let found = fields.len();
            let expected = if header_fields.is_some() { "the header has" } else { "most rows have" };
            return Err(at_line(line, format_args!("{row} has {found} field(s), but {expected} {width}")));
        }
        let edge = ends.map(|end| &*fields[end]);
        if self.table.is_header(fields) {
            self.record_ambiguous_row(&edge, REPEAT_OR_EDGE);
            return Ok(ControlFlow::Continue(()));
        }
        for ((field, role), ids) in edge.into_iter().zip(["source", "target"]).zip(&mut self.ends) {
            let refuse = |reason, remedy: Message| {
                at_line(line, message![format!("the {role} {} {reason}; ", quote_field(field)), remedy])
            };
            ids.push(match self.is_text {
                _ if is_spreadsheet_error(field) => {
                    return Err(refuse("is a spreadsheet's error", "fix its formula".into()));
                }
                true if !field.is_empty() => continue,
                _ if is_missing(field) => return Err(at_line(line, format_args!("the {role} is missing"))),
                _ if *kind == NodeIds::Auto && is_lossy_as_integer(field) => return Ok(ControlFlow::Break(())),
                _ => match parse_id(field, *separator) {
                    Ok(id) if id >= 0 || *kind == NodeIds::Labels => id,
                    Ok(_) => {
                        return Err(refuse("is negative", message!["if it is meant to be, use ", Setting::LabelIds]));
                    }
                    Err(reason) => return Err(refuse(reason, message!["if ids are names, use ", Setting::TextIds])),
                },
            });
        }
        if self.is_text {
            self.push_names(edge)?;
        }
        let field = |position: usize| fields.get(position).map_or(&[][..], |field| field);
        for (Field { position, extra_fields, .. }, _, column) in &mut self.columns {
            match *extra_fields {
                0 => column.push(field(*position), line)?,
                extra => column.push(&Vec::from_iter((*position..=*position + extra).map(field)).join(&b' '), line)?,
            }
        }
        self.note_filled_columns(field);
        Ok(ControlFlow::Continue(()))
    }

    /// With string ids, a line that starts with `#tag` or `%` may be an edge. With integer ids, `#5,6` only causes a
    /// warning.
    fn check_comment<'a>(&mut self, text: &'a [u8], fields: &mut Fields<'a>) -> Result<(), Problem> {
        let Table { separator, width, min_width, ends, skipped_lines, header_line, .. } = *self.table;
        if Some(self.line) == header_line
            || split(text, separator, fields).is_err()
            || !(min_width..=width).contains(&fields.len())
        {
            return Ok(());
        }
        match fields[0].iter().find(|byte| !b"#%/".contains(byte)) {
            Some(byte) if byte.is_ascii_whitespace() => Ok(()),
            _ if !self.is_text => {
                if is_number(&fields[ends[0].max(ends[1])]) && !self.has_noted_comment {
                    self.has_noted_comment = true;
                    self.sink.notes.push(
                        format!("line {}, {}, and any like it were taken for comments", self.line, quote_field(text))
                            .into(),
                    );
                }
                Ok(())
            }
            None if separator == WHITESPACE => {
                self.record_ambiguous_row(&[&fields[ends[0].max(ends[1])]], COMMENT_OR_EDGE);
                Ok(())
            }
            _ if self.line == skipped_lines && header_line.is_none() && separator != WHITESPACE => Err(at_line(
                self.line,
                message![COMMENT_OR_EDGE, "; if it names the columns, use ", Setting::Header(true)],
            )),
            _ => Err(at_line(self.line, COMMENT_OR_EDGE)),
        }
    }

    fn record_ambiguous_row(&mut self, ids: &[&[u8]], reason: &'static str) {
        if self.ambiguous_rows.len() < MAX_AMBIGUOUS_ROWS {
            self.ambiguous_rows.push(AmbiguousRow::new(self.line, ids, reason));
        }
    }

    /// Warns of each column that was dropped as empty, but has a value in this row.
    fn note_filled_columns<'a>(&mut self, field: impl Fn(usize) -> &'a [u8]) {
        for Field { name, .. } in self.empty_columns.extract_if(.., |empty| !table::is_empty(field(empty.position))) {
            let name = quote_field(name.as_bytes());
            self.sink
                .notes
                .push(format!("column {name} was left out, since it is empty above line {}", self.line).into());
        }
    }
}
