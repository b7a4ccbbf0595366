//! The layout of an edge list, inferred from its first rows: the separator, the header, and what each column holds.

use foldhash::HashSet;
use tensorcell_base::{Message, Setting, message};
use tensorcell_ir::Name;

use super::ambiguous_row::AmbiguousRow;
use super::column::{date, is_missing};
use super::date_fields;
use super::endpoints::is_empty_or_arrow;
use super::fields::{Fields, WHITESPACE, at_line, is_number, is_word, parse_integer, quote_field};
use super::first_row::FirstRow;
use super::sample::{Row, Sample};
use crate::Problem;
use crate::graphs::schema::Content;
use crate::graphs::times::{DATES, looks_like_date, parse_date};
use crate::graphs::titles::Titles;
use crate::graphs::{Hints, NodeIds};

#[derive(Default)]
pub struct Table {
    pub separator: u8,
    /// The number of lines above the edges.
    pub skipped_lines: usize,
    /// The most fields that a row may have.
    pub width: usize,
    /// The fewest fields that a row may have.
    pub min_width: usize,
    pub header_line: Option<usize>,
    /// The fields of the header, if there is one.
    pub header_fields: Option<Vec<Vec<u8>>>,
    pub first_row: Option<FirstRow>,
    /// The positions of the source and target columns.
    pub ends: [usize; 2],
    /// The other columns.
    pub columns: Vec<Field>,
    /// The titles of the earlier file whose header this one takes, since it has none.
    pub inherited: Option<Titles>,
    pub ids: NodeIds,
    pub ambiguous_rows: Vec<AmbiguousRow>,
    /// Warnings for the user about data that is skipped.
    pub notes: Vec<Message>,
}

/// A column that is not an endpoint.
pub struct Field {
    pub position: usize,
    pub name: Name,
    /// What it holds in the first rows.
    pub content: Content,
    /// How many of the next fields belong to it. Only a date has any, if spaces separate the columns.
    pub extra_fields: usize,
}

/// Whether a field holds no data. `{}` is what NetworkX writes for an edge without any.
pub fn is_empty(field: &[u8]) -> bool {
    is_empty_or_arrow(field) || field == b"{}" || is_missing(field)
}

/// The name of a column that the header does not name.
pub fn column_name(position: usize) -> Name {
    format!("column{}", position + 1).into()
}

/// Whether `field` equals the header's `title`. In concatenated files, a repeated header may start with a byte-order
/// mark, which also keeps its quotes from being removed.
#[inline]
fn matches_header_field(title: &[u8], field: &[u8]) -> bool {
    match field.strip_prefix("\u{feff}".as_bytes()) {
        Some([b'"', field @ .., b'"'] | field) => title == field,
        None => title == field,
    }
}

impl Table {
    /// Whether a row with these ids may repeat the header. One-letter names such as `u,v` always count as an edge.
    #[inline]
    pub fn may_be_header(&self, [source, target]: [&[u8]; 2]) -> bool {
        self.header_fields.as_ref().is_some_and(|header_fields| {
            let [from, to] = self.ends.map(|end| &header_fields[end]);
            matches_header_field(to, target) && matches_header_field(from, source) && from.len() > 1 && !is_number(from)
        })
    }

    /// Whether a row repeats the header in every field, as happens in concatenated files.
    pub fn is_header(&self, fields: &Fields) -> bool {
        let field = |position: usize| fields.get(position).map_or(&[][..], |field| field);
        self.may_be_header(self.ends.map(field))
            && self
                .header_fields
                .iter()
                .flatten()
                .enumerate()
                .all(|(position, title)| matches_header_field(title, field(position)))
    }

    /// `earlier` describes the file before this one, if the graph has several.
    pub fn infer(block: &[u8], hints: &Hints, earlier: Option<&Titles>) -> Result<Self, Problem> {
        let mut sample = Sample::new(block, hints)?;
        let by_name = Hints { ends: earlier.and_then(Titles::end_hints), ..hints.clone() };
        if hints.ends.is_none() && sample.rows[0].hinted_endpoints(&by_name).is_some() {
            sample.hints = &by_name;
        }
        let (header, start) = sample.header()?;
        let header = header.as_ref();
        let edges = &sample.rows[start..];
        let width = header.map_or(sample.width, |header| header.fields.len());
        // As after `split`, only the first file may have the header.
        let inherited = earlier.filter(|earlier| header.is_none() && earlier.width == width);
        let ends =
            inherited.map_or_else(|| sample.endpoint_columns(header, edges, width), |earlier| Ok(earlier.ends))?;
        let is_repeat = |row: &Row| header.is_some_and(|header| header.get(ends[1]) == row.get(ends[1]));
        // A few words among numeric ids are more likely typos than string ids.
        let words = edges
            .iter()
            .filter(|row| !is_repeat(row))
            .flat_map(|row| ends.map(|end| row.get(end)))
            .filter(|id| !is_missing(id) && is_word(id));
        let is_text = hints.ids == NodeIds::Auto && 2 * words.count() > edges.len();
        let first = edges.first().filter(|_| header.is_none() && hints.header.is_none());
        let mut table = Self {
            separator: sample.separator,
            skipped_lines: edges.first().map_or(sample.rows[sample.rows.len() - 1].line, |first| match header {
                Some(header) if sample.rows[0].line <= header.line => header.line,
                _ => first.line - 1,
            }),
            width,
            // Below a header, rows may leave out their last fields.
            min_width: if header.is_some() && sample.separator != WHITESPACE {
                ends[0].max(ends[1]) + 1
            } else {
                width
            },
            header_line: header.map(|header| header.line),
            header_fields: header.map(|header| header.cells().map(Vec::from).collect()),
            first_row: first.map(|row| FirstRow {
                line: row.line,
                source: parse_integer(row.get(ends[0])),
                last: parse_integer(row.get(width - 1)),
                words: row
                    .cells()
                    .all(|cell| !is_number(cell) && !looks_like_date(cell))
                    .then(|| quote_field(row.text)),
            }),
            inherited: inherited.cloned(),
            ends,
            ids: if is_text { NodeIds::Text } else { hints.ids },
            ..Self::default()
        };
        sample.check_skipped_rows(header, &mut table)?;
        table.classify_columns(header, edges)?;
        let is_by_position = |header: &&Row| sample.hints.ends.is_none() && header.named_endpoints(hints).is_none();
        if let Some(header) = header.filter(is_by_position).filter(|_| width > 2) {
            let [source, target] = ends.map(|end| quote_field(header.get(end)));
            let note = format!("edges were taken to run from {source} to {target}; if not, ");
            table.notes.push(message![note, "name the source and the target with ", Setting::Endpoints]);
        }
        Ok(table)
    }

    pub fn titles(&self, file: &str, hints: &Hints) -> Titles {
        let own = || Titles::new(file, self.header_fields.clone(), self.width, self.ends, hints);
        self.inherited.clone().unwrap_or_else(own)
    }

    /// Keeps the columns of numbers and of dates, and warns of every other column that is not empty.
    fn classify_columns(&mut self, header: Option<&Row>, edges: &[Row]) -> Result<(), Problem> {
        let mut names = HashSet::default();
        let titles = self.header_fields.as_ref().or(self.inherited.as_ref().and_then(|titles| titles.fields.as_ref()));
        let mut positions = (0..self.width).filter(|position| !self.ends.contains(position));
        while let Some(position) = positions.next() {
            let title = titles.map(|titles| &titles[position]);
            let name = match title {
                Some(title) if !title.is_empty() => String::from_utf8_lossy(title).as_ref().into(),
                _ => column_name(position),
            };
            let quoted = quote_field(name.as_bytes());
            let values = || edges.iter().map(|row| row.get(position)).filter(|value| !is_empty(value));
            let mostly =
                |is_kind: fn(&[u8]) -> bool| 2 * values().filter(|value| is_kind(value)).count() >= values().count();
            let content = if values().next().is_none() {
                Content::Empty
            } else if position == 0 && title.is_some_and(Vec::is_empty) {
                self.notes.push("the first column has no title, so it was taken for row names and left out".into());
                Content::Other
            } else if mostly(is_number) {
                Content::Numbers
            } else if mostly(|value| parse_date(value).is_ok()) {
                Content::Times(DATES)
            } else {
                let bad_date = values().find_map(|value| date(value).err()).filter(|_| mostly(looks_like_date));
                let cause = bad_date.unwrap_or_else(|| "it holds text".into());
                self.notes.push(format!("column {quoted} was left out, since {cause}").into());
                Content::Other
            };
            if let Some(header) = header.filter(|_| content.is_kept() && !names.insert(name.clone())) {
                return Err(at_line(header.line, format_args!("two columns are named {quoted}")));
            }
            let mut extra_fields = 0;
            if content == Content::Times(DATES) && self.separator == WHITESPACE && titles.is_none() {
                let available = (position + 1..self.width).take_while(|next| !self.ends.contains(next)).count();
                extra_fields = date_fields::extra_fields(edges, position, available);
                positions.by_ref().take(extra_fields).for_each(drop);
            }
            self.columns.push(Field { position, name, content, extra_fields });
        }
        Ok(())
    }
}
