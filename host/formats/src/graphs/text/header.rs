//! Finds the header of an edge list, and checks that the rows above it are titles (free text) and not edges.

use tensorcell_base::{Setting, message};

use super::ambiguous_row::{self, AmbiguousRow};
use super::column::is_missing;
use super::endpoints::{is_empty_or_arrow, may_be_index, with_endpoints_remedy};
use super::fields::{
    Fields, SEPARATORS, WHITESPACE, at_line, is_number, is_word, parse_float, parse_integer, quote_field, split,
};
use super::first_row::MIN_EVIDENCE;
use super::names::{self, EDGE_ATTRIBUTES, NODE, SOURCE};
use super::sample::{Row, Sample, distinct, hinted_positions, is_row_counter, mostly};
use super::table::Table;
use crate::Problem;
use crate::graphs::NodeIds;
use crate::graphs::times::{looks_like_date, parse_date};

/// The header, if there is one, and the index of the first row of edges.
type HeaderAndStart<'a> = (Option<Row<'a>>, usize);

impl<'a> Sample<'a> {
    pub fn header(&self) -> Result<HeaderAndStart<'a>, Problem> {
        let hints = self.hints;
        if hints.header == Some(false) {
            return Ok((None, self.first_full_row()));
        }
        if let Some(start) = self.header_above_row_names()? {
            return Ok(start);
        }
        let (header, start) = self.header_row()?;
        // SNAP and `numpy.savetxt` put the header in a comment.
        let mut comments = self.comments.iter().filter(|row| row.fields.len() == self.width);
        if let Some(header) = header {
            let is_unnamed = hints.header == Some(true) && header.named_endpoints(hints).is_none();
            let is_above = |row: &&Row| row.line + 1 == header.line && !row.text[0].is_ascii_whitespace();
            return Ok(match comments.next_back().filter(is_above) {
                Some(comment) if is_unnamed && !self.is_numeric && self.separator != WHITESPACE => {
                    (Some(comment.clone()), start - 1)
                }
                _ => (Some(header.clone()), start),
            });
        }
        Ok((comments.rfind(|row| row.named_endpoints(hints).is_some()).cloned(), start))
    }

    fn has_edge_width(&self, row: &Row) -> bool {
        if self.separator == WHITESPACE { row.fields.len() == self.width } else { row.fields.len() >= 2 }
    }

    fn first_full_row(&self) -> usize {
        self.rows.iter().position(|row| self.has_edge_width(row) || self.is_numeric && has_number(row)).unwrap_or(0)
    }

    /// Finds the header of a table whose first column holds row names. pandas leaves that column's name empty, and R
    /// omits it.
    fn header_above_row_names(&self) -> Result<Option<HeaderAndStart<'a>>, Problem> {
        let Some(full) = self.rows.iter().position(|row| row.fields.len() == self.width) else { return Ok(None) };
        let are_distinct = |rows: &[Row]| self.width > 2 && distinct(rows, 0).len() == rows.len();
        let are_integers = |rows: &[Row]| rows.iter().all(|row| parse_integer(row.get(0)).is_some());
        let below = &self.rows[full + 1..];
        if self.rows[full].get(0).is_empty() && !below.is_empty() && are_distinct(below) && are_integers(below) {
            return Ok(Some((Some(self.rows[full].clone()), full + 1)));
        }
        let (above, edges) = self.rows.split_at(full);
        let is_short = |row: &&Row| row.fields.len() + 1 == self.width && row.cells().all(is_word);
        let Some(mut header) = above.last().filter(is_short).cloned() else { return Ok(None) };
        let is_named = header.named_endpoints(self.hints).is_some();
        let is_quoted = header.text.starts_with(b"\"") && edges[0].text.starts_with(b"\"");
        if edges[0].named_endpoints(self.hints).is_some() || !are_distinct(edges) {
            return Ok(None);
        }
        // R quotes the names of rows, but not numbers.
        let is_from_r = is_quoted
            && (is_row_counter(edges, 0)
                || !edges[0].is_second_field_quoted()
                || are_integers(edges) && is_word(edges[0].get(1)));
        let is_numbered = may_be_index(edges, [0, 1, 2]);
        let is_plainly_numbered =
            is_numbered && (is_word(edges[0].get(1)) || edges.len() >= MIN_EVIDENCE && edges[0].get(0) == b"1");
        let is_header = is_named || is_numbered || self.hints.header == Some(true);
        if !(is_from_r || is_header && edges.len() > 1) {
            return Ok(None);
        }
        match hinted_positions(self.hints) {
            Some(positions) if positions.contains(&0) => header.fields.push(Default::default()),
            None if !is_from_r && !is_plainly_numbered => {
                let reason = "this header has one field fewer than the rows, whose first may be a row name or an id";
                return Err(at_line(header.line, with_endpoints_remedy(reason, [[2, 3], [1, 2]])));
            }
            _ => header.fields.insert(0, Default::default()),
        }
        Ok(Some((Some(header), full)))
    }

    fn header_row(&self) -> Result<(Option<&Row<'a>>, usize), Problem> {
        let Self { ref rows, width, hints, is_numeric, .. } = *self;
        let first = self.first_full_row();
        // With string ids, a later row such as `u,v` is an edge. Only an unmistakable name makes it a header.
        let is_unmistakable = |row: &Row| {
            is_numeric || row.hinted_endpoints(hints).is_some() || names::find(row.cells(), &SOURCE[..3]).is_some()
        };
        let is_edge = |row: &Row| row.fields.len() >= 2 && row.cells().take(2).all(is_number);
        let named = |&(at, row): &(usize, &Row)| {
            (self.has_edge_width(row) || at == 0 && !is_numeric)
                && row.named_endpoints(hints).is_some()
                && (at <= first || is_unmistakable(row))
        };
        if let Some((at, row)) = rows.iter().enumerate().take_while(|(_, row)| !is_edge(row)).find(named) {
            return Ok((Some(row), at + 1));
        }
        if is_numeric && hints.header.is_none() {
            let start = rows.iter().position(has_number).unwrap_or(0);
            let reversed = |row: &Row| row.named_endpoints(hints).is_some_and(|[source, target]| target < source);
            if let Some(row) = rows[..start].iter().find(|row| reversed(row)) {
                return Err(at_line(
                    row.line,
                    format_args!("this header does not have the {width} fields of the edges"),
                ));
            }
            if let Some(row) = rows[..start].iter().rev().filter(|row| row.fields.len() == width).nth(1) {
                return Err(at_line(
                    row.line,
                    message!["this may be a title or an edge; put \"# \" before it, or use ", Setting::TextIds],
                ));
            }
            return Ok((
                rows[..start].last().filter(|row| self.has_edge_width(row) && row.fields.len() >= width),
                start,
            ));
        }
        let row = &rows[first];
        let rest = &rows[first + 1..];
        let is_date = |field| parse_date(field).is_ok();
        let above_numbers = |column| {
            let title = row.get(column);
            !is_missing(title)
                && parse_float(title).is_none()
                && !looks_like_date(title)
                && rest.len() > 1
                && rest.iter().map(|row| row.get(column)).all(|field| is_number(field) || is_date(field))
        };
        let known = |title| names::find([title], NODE).is_some();
        if hints.header == Some(true) || (0..width).any(above_numbers) || known(row.get(0)) && known(row.get(1)) {
            return Ok((Some(row), first + 1));
        }
        if let Some(stem) = names::shared_stem(row.get(0), row.get(1))
            && !rest.is_empty()
            && !rest.iter().flat_map(Row::cells).any(|id| id.starts_with(stem))
        {
            return Err(at_line(row.line, ambiguous_row::header_or_edge()));
        }
        Ok((None, first))
    }

    /// Refuses the file if a skipped row could be an edge. Rows that can only be decided once all nodes are known are
    /// recorded in `table`.
    pub fn check_skipped_rows(&self, header: Option<&Row>, table: &mut Table) -> Result<(), Problem> {
        let is_text = table.ids == NodeIds::Text;
        let skipped_lines = table.skipped_lines;
        for row in self.rows.iter().take_while(|row| row.line <= skipped_lines) {
            if let Some(header) = header.filter(|header| header.line == row.line) {
                self.check_header(header, table)?;
                continue;
            }
            if !is_text && is_two_numbers(row.text) {
                return Err(at_line(row.line, ambiguous_row::TITLE_OR_EDGE));
            }
            table.notes.push(format!("line {}, {}, was taken for a title", row.line, quote_field(row.text)).into());
            let words = row.text.split(|byte| b" \t,;|\"".contains(byte)).filter(|word| !is_empty_or_arrow(word));
            let [first, second, ..] = Vec::from_iter(words)[..] else { continue };
            let is_above_header = header.is_some_and(|header| row.line < header.line);
            let has_shape_of_edge = match (is_text, is_above_header) {
                (false, _) => is_number(first) && is_number(second),
                (true, true) => (table.min_width..=table.width).contains(&row.fields.len()),
                (true, false) => SEPARATORS.iter().any(|&separator| splits_like_an_edge(row, separator, table.width)),
            };
            if has_shape_of_edge {
                return Err(at_line(row.line, ambiguous_row::TITLE_OR_EDGE));
            }
            table
                .ambiguous_rows
                .extend([first, second].map(|id| AmbiguousRow::new(row.line, &[id], ambiguous_row::TITLE_OR_EDGE)));
        }
        Ok(())
    }

    /// Checks that an inferred header is not an edge. It may be one if it has a number in a numeric column, or if one
    /// of its column names occurs as a node.
    fn check_header(&self, header: &Row, table: &mut Table) -> Result<(), Problem> {
        if self.hints.header.is_some() || header.hinted_endpoints(self.hints).is_some() || header.get(0).is_empty() {
            return Ok(());
        }
        let is_named = header.named_endpoints(self.hints).is_some();
        let edges = &self.rows[self.rows.partition_point(|row| row.line <= header.line)..];
        let holds_data = |column| is_number(header.get(column)) && mostly(edges, |row| is_number(row.get(column)));
        // pandas writes `source,target,0`, which is no edge if the ids are numbers.
        let may_hold_ids = table.ids == NodeIds::Text || !is_named;
        if may_hold_ids && (0..table.width).filter(|column| !table.ends.contains(column)).any(holds_data) {
            return Err(at_line(header.line, ambiguous_row::header_or_edge()));
        }
        let is_unmistakable = header.cells().any(<[u8]>::is_empty)
            || [&SOURCE[..2], EDGE_ATTRIBUTES].iter().any(|names| names::find(header.cells(), names).is_some());
        if is_unmistakable {
            return Ok(());
        }
        let titles = table.ends.map(|end| header.get(end));
        table
            .ambiguous_rows
            .extend(titles.map(|title| AmbiguousRow::new(header.line, &[title], ambiguous_row::header_or_edge())));
        if !is_named && titles.iter().any(|&title| names::find([title], NODE).is_none()) {
            let note = format!("line {}, {}, was taken for a header", header.line, quote_field(header.text));
            table.notes.push(message![note, "; if it is an edge, use ", Setting::Header(false)]);
        }
        Ok(())
    }
}

fn has_number(row: &Row) -> bool {
    row.cells().filter(|field| !field.is_empty()).take(2).any(is_number)
}

/// Whether `text` is two numbers and punctuation, such as `0-1` or `(0, 1)`.
fn is_two_numbers(text: &[u8]) -> bool {
    let groups = text.split(|byte| !byte.is_ascii_digit()).filter(|group| !group.is_empty());
    groups.count() == 2 && !text.iter().any(u8::is_ascii_alphabetic)
}

/// Whether `separator` splits the row into as many fields as an edge has, or into two ids followed only by data.
fn splits_like_an_edge(row: &Row, separator: u8, width: usize) -> bool {
    let mut fields = Fields::new();
    let is_data = |field: &[u8]| is_number(field) || field.starts_with(b"{");
    split(row.text, separator, &mut fields).is_ok()
        && fields.len() >= 2
        && (fields.len() == width || fields[2..].iter().all(|field| is_data(field)))
}
