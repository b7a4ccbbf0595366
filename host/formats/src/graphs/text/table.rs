//! How an edge list is laid out, judged by its first rows: the separator, the header, and what each column holds.

use foldhash::HashSet;
use tensorcell_ir::Name;

use super::column::is_missing;
use super::doubt::Doubt;
use super::ends::is_filler;
use super::fields::{BLANKS, Fields, at_line, integer, is_number, is_word, shown};
use super::first_row::FirstRow;
use super::sample::{Row, Sample};
use crate::Problem;
use crate::graphs::{Hints, NodeIds};

#[derive(Default)]
pub struct Table {
    pub separator: u8,
    /// The number of lines above the edges.
    pub skipped: usize,
    /// The most and the fewest fields in a row.
    pub width: usize,
    pub needed: usize,
    pub header_line: Option<usize>,
    /// The fields of the header, if there is one.
    pub titles: Option<Vec<Vec<u8>>>,
    pub first: Option<FirstRow>,
    /// The places of the source and the target.
    pub ends: [usize; 2],
    /// The other columns that hold numbers.
    pub columns: Vec<(usize, Name)>,
    /// Those that hold nothing in the first rows.
    pub empty_columns: Vec<(usize, Name)>,
    pub ids: NodeIds,
    pub doubts: Vec<Doubt>,
    /// What is left out, for the user.
    pub notes: Vec<String>,
}

/// Whether a field holds no data. `{}` is what NetworkX writes for an edge without any.
pub fn is_empty(field: &[u8]) -> bool {
    is_filler(field) || field == b"{}" || is_missing(field)
}

/// The name of a column that has no title.
pub fn column_name(place: usize) -> Name {
    format!("column{}", place + 1).into()
}

/// Where files were joined, a header may start with a byte-order mark, which keeps its quotes from being removed.
#[inline]
fn is_title(title: &[u8], field: &[u8]) -> bool {
    match field.strip_prefix("\u{feff}".as_bytes()) {
        Some([b'"', field @ .., b'"'] | field) => title == field,
        None => title == field,
    }
}

impl Table {
    /// Whether a row with these ends may be the header again. `u,v` is an edge all the same.
    #[inline]
    pub fn may_be_header(&self, [source, target]: [&[u8]; 2]) -> bool {
        self.titles.as_ref().is_some_and(|titles| {
            let [from, to] = self.ends.map(|end| &titles[end]);
            is_title(to, target) && is_title(from, source) && from.len() > 1 && !is_number(from)
        })
    }

    /// Whether a row is the header again in every field, as where files were joined.
    pub fn is_header(&self, fields: &Fields) -> bool {
        let field = |place: usize| fields.get(place).map_or(&[][..], |field| field);
        self.may_be_header(self.ends.map(field))
            && self.titles.iter().flatten().enumerate().all(|(place, title)| is_title(title, field(place)))
    }

    pub fn of(block: &[u8], hints: &Hints) -> Result<Self, Problem> {
        let sample = Sample::of(block, hints)?;
        let (header, start) = sample.header()?;
        let header = header.as_ref();
        let edges = &sample.rows[start..];
        let width = header.map_or(sample.width, |header| header.fields.len());
        let ends = sample.ends(header, edges, width)?;
        let is_repeat = |row: &Row| header.is_some_and(|header| header.get(ends[1]) == row.get(ends[1]));
        // A few words among numbers are more likely slips than names.
        let words = edges
            .iter()
            .filter(|row| !is_repeat(row))
            .flat_map(|row| ends.map(|end| row.get(end)))
            .filter(|id| !is_missing(id) && is_word(id));
        let is_text = hints.ids == NodeIds::Auto && 2 * words.count() > edges.len();
        let first = edges.first().filter(|_| header.is_none() && hints.header.is_none());
        let mut table = Self {
            separator: sample.separator,
            skipped: edges.first().map_or(sample.rows[sample.rows.len() - 1].line, |first| match header {
                Some(header) if sample.rows[0].line <= header.line => header.line,
                _ => first.line - 1,
            }),
            width,
            // Below a header, rows may leave out their last fields.
            needed: if header.is_some() && sample.separator != BLANKS { ends[0].max(ends[1]) + 1 } else { width },
            header_line: header.map(|header| header.line),
            titles: header.map(|header| header.titles().map(Vec::from).collect()),
            first: first.map(|row| FirstRow { line: row.line, last: integer(row.get(width - 1)) }),
            ends,
            ids: if is_text { NodeIds::Text } else { hints.ids },
            ..Self::default()
        };
        sample.check_skipped_rows(header, &mut table)?;
        table.sort_columns(header, edges)?;
        Ok(table)
    }

    /// Keeps the columns of numbers, and notes each other one that holds anything.
    fn sort_columns(&mut self, header: Option<&Row>, edges: &[Row]) -> Result<(), Problem> {
        let mut names = HashSet::default();
        let ends = self.ends;
        for place in (0..self.width).filter(|place| !ends.contains(place)) {
            let title = header.map(|header| header.get(place));
            let name = match title {
                Some(title) if !title.is_empty() => String::from_utf8_lossy(title).as_ref().into(),
                _ => column_name(place),
            };
            let values = || edges.iter().map(|row| row.get(place)).filter(|value| !is_empty(value));
            if values().next().is_none() {
                self.empty_columns.push((place, name));
            } else if place == 0 && title.is_some_and(<[u8]>::is_empty) {
                self.notes.push("the first column has no title, so it was taken for row names and left out".into());
            } else if 2 * values().filter(|value| is_number(value)).count() < values().count() {
                self.notes.push(format!("column {} was left out, since it holds text", shown(name.as_bytes())));
            } else if let Some(header) = header.filter(|_| !names.insert(name.clone())) {
                return Err(at_line(header.line, format_args!("two columns are named {}", shown(name.as_bytes()))));
            } else {
                self.columns.push((place, name));
            }
        }
        Ok(())
    }
}
