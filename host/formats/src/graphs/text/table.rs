//! How an edge list is laid out, judged by its first rows: the separator, the header, and what each column holds.

use tensorcell_ir::Name;

use super::blocks::take_line;
use super::column::is_missing;
use super::fields::{
    BLANKS, Fields, SEPARATORS, at_line, comment, has_thousands, integer, is_number, is_word, shown, split,
};
use super::first_row::FirstRow;
use super::names::{self, INDEXES, MEASURES, NODE, SOURCE, TARGET};
use crate::Problem;
use crate::graphs::{Hints, NodeIds};

/// This many rows are looked at.
const SAMPLE: usize = 200;
const MOST_COLUMNS: usize = 4096;
/// What may stand between two ids.
const FILLERS: [&[u8]; 4] = [b"", b"->", b"--", "→".as_bytes()];

pub struct Table {
    pub separator: u8,
    /// The number of lines above the edges.
    pub skipped: usize,
    /// The number of fields in a row.
    pub width: usize,
    /// Those of the source and the target, if there is a header. Rows may then leave out their last fields.
    pub titles: Option<[Vec<u8>; 2]>,
    pub first: Option<FirstRow>,
    /// The places of the source and the target.
    pub ends: [usize; 2],
    /// The other columns that hold numbers.
    pub columns: Vec<(usize, Name)>,
    pub ids: NodeIds,
}

#[derive(Clone)]
struct Row<'a> {
    line: usize,
    fields: Fields<'a>,
}

impl Row<'_> {
    fn get(&self, column: usize) -> &[u8] {
        self.fields.get(column).map_or(&[], |field| field)
    }

    fn titles(&self) -> impl Iterator<Item = &[u8]> {
        self.fields.iter().map(|field| &**field)
    }

    /// The places of the source and the target, if this row names both.
    fn named_ends(&self, hints: &Hints) -> Option<[usize; 2]> {
        let given = |name: &str| self.titles().position(|title| title.eq_ignore_ascii_case(name.as_bytes()));
        match &hints.ends {
            Some([source, target]) => Some([given(source)?, given(target)?]),
            None => Some([names::find(self.titles(), SOURCE)?, names::find(self.titles(), TARGET)?]),
        }
    }
}

fn rows<'a>(lines: &[(usize, &'a [u8])], separator: u8) -> Vec<Row<'a>> {
    let row = |&(line, text): &(usize, &'a [u8])| {
        let mut fields = Vec::new();
        if split(text, separator, &mut fields).is_err() {
            fields = text.split(|&byte| byte == separator).map(Into::into).collect();
        }
        Some(Row { line, fields }).filter(|row| !row.fields.is_empty())
    };
    lines.iter().filter_map(row).collect()
}

/// The later half of the rows, in which there is surely no title.
fn body<'a, 'b>(rows: &'a [Row<'b>]) -> &'a [Row<'b>] {
    &rows[rows.len() / 2..]
}

fn mostly(rows: &[Row], holds: impl Fn(&Row) -> bool) -> bool {
    2 * rows.iter().filter(|row| holds(row)).count() > rows.len()
}

/// How well rows look like edges: whether they start with two numbers, and whether they have two fields at all.
fn fit(rows: &[Row]) -> (bool, bool) {
    let numbers = |row: &Row| {
        row.titles().filter(|field| !field.is_empty()).take(2).filter(|id| is_number(id) || has_thousands(id)).count()
    };
    (mostly(body(rows), |row| numbers(row) == 2), mostly(body(rows), |row| row.fields.len() >= 2))
}

/// The separator that fits best. Words in a column of text are not fields, so blanks must fit better than others.
fn separator(lines: &[(usize, &[u8])], hints: &Hints) -> u8 {
    let merit = |&separator: &u8| {
        let rows = rows(lines, separator);
        let heads = |row: &Row| mostly(body(&rows), |it| it.fields.len() == row.fields.len());
        (fit(&rows), rows.iter().find(|row| row.named_ends(hints).is_some()).is_some_and(heads))
    };
    SEPARATORS.into_iter().rev().max_by_key(merit).unwrap_or(BLANKS)
}

impl Table {
    /// Whether a row with these ends is the header again, as where files were joined. `u,v` may be an edge all the same.
    #[inline]
    pub fn is_header(&self, [source, target]: [&[u8]; 2]) -> bool {
        let same = |title: &[u8], field: &[u8]| title == field.strip_prefix("\u{feff}".as_bytes()).unwrap_or(field);
        self.titles
            .as_ref()
            .is_some_and(|[from, to]| same(to, target) && same(from, source) && from.len() > 1 && !is_number(from))
    }

    pub fn of(mut block: &[u8], hints: &Hints) -> Result<Self, Problem> {
        let (mut lines, mut comments) = (Vec::new(), Vec::new());
        for (line, text) in (1..).zip(std::iter::from_fn(|| take_line(&mut block))) {
            match comment(text) {
                Some(text) if lines.is_empty() => comments.push((line, text)),
                None if text.iter().any(|byte| !b" \t,;".contains(byte)) => lines.push((line, text)),
                _ => {}
            }
            if lines.len() == SAMPLE {
                break;
            }
        }
        let separator = separator(&lines, hints);
        let (all, comments) =
            (rows(&lines, separator), rows(&comments[comments.len().saturating_sub(SAMPLE)..], separator));
        let mut widths = Vec::from_iter(body(&all).iter().map(|row| row.fields.len()));
        widths.sort_unstable();
        let width = *widths.get(widths.len() / 2).ok_or_else(|| Problem::invalid("it holds no edges"))?;
        if let Some(row) = all.iter().find(|row| row.fields.len() > MOST_COLUMNS) {
            return Err(at_line(row.line, format_args!("it has more than the limit of {MOST_COLUMNS} fields")));
        }
        let sample = Sample { rows: &all, separator, width, hints };
        let (header, start) = sample.header()?;
        // SNAP and `numpy.savetxt` put the header in a comment.
        let commented = || comments.iter().rfind(|row| row.fields.len() == width && row.named_ends(hints).is_some());
        let header = header.or_else(|| commented().filter(|_| hints.header != Some(false)));
        sample.table(header, &all[start..])
    }
}

struct Sample<'a> {
    rows: &'a [Row<'a>],
    separator: u8,
    /// The usual number of fields.
    width: usize,
    hints: &'a Hints,
}

impl<'a> Sample<'a> {
    /// The header, if there is one, and the index of the first row of edges.
    fn header(&self) -> Result<(Option<&'a Row<'a>>, usize), Problem> {
        let Self { rows, width, hints, .. } = *self;
        let numeric = fit(rows).0 && hints.ids != NodeIds::Text;
        let has_number = |row: &Row| row.titles().filter(|field| !field.is_empty()).take(2).any(is_number);
        let fits = |row: &Row| if self.separator == BLANKS { row.fields.len() == width } else { row.fields.len() >= 2 };
        let first = rows.iter().position(|row| fits(row) || numeric && has_number(row)).unwrap_or(0);
        if hints.header == Some(false) {
            return Ok((None, first));
        }
        // Among text ids, `u,v` far down is an edge.
        let sure = |row: &Row| numeric || hints.ends.is_some() || names::find(row.titles(), &SOURCE[..3]).is_some();
        let is_edge = |row: &Row| row.fields.len() >= 2 && row.titles().take(2).all(is_number);
        let named = |&(at, row): &(usize, &Row)| {
            (fits(row) || at == 0 && !numeric) && row.named_ends(hints).is_some() && (at <= first || sure(row))
        };
        if let Some((at, row)) = rows.iter().enumerate().take_while(|(_, row)| !is_edge(row)).find(named) {
            return Ok((Some(row), at + 1));
        }
        if numeric && hints.header.is_none() {
            let start = rows.iter().position(has_number).unwrap_or(0);
            let reversed = |row: &Row| row.named_ends(hints).is_some_and(|[source, target]| target < source);
            if let Some(row) = rows[..start].iter().find(|row| reversed(row)) {
                return Err(at_line(
                    row.line,
                    format_args!("this header does not have the {width} fields of the edges"),
                ));
            }
            if let Some(row) = rows[..start].iter().rev().filter(|row| row.fields.len() == width).nth(1) {
                return Err(at_line(row.line, "this may be a title or an edge; put # before it, or set ids=text"));
            }
            return Ok((rows[..start].last().filter(|row| fits(row) && row.fields.len() >= width), start));
        }
        let (row, rest) = (&rows[first], &rows[first + 1..]);
        let above_numbers = |column| {
            let title = row.get(column);
            !is_missing(title)
                && !is_number(title)
                && rest.len() > 1
                && rest.iter().all(|row| is_number(row.get(column)))
        };
        let known = |title| names::find([title], NODE).is_some();
        if hints.header == Some(true) || (0..width).any(above_numbers) || known(row.get(0)) && known(row.get(1)) {
            return Ok((Some(row), first + 1));
        }
        if let Some(stem) = names::shared_stem(row.get(0), row.get(1))
            && !rest.is_empty()
            && !rest.iter().flat_map(Row::titles).any(|id| id.starts_with(stem))
        {
            return Err(at_line(row.line, "this may be a header or an edge; set header=true or header=false"));
        }
        Ok((None, first))
    }

    /// The places of the source and the target: those so named, or else the first that may hold ids.
    fn ends(&self, header: Option<&Row>, edges: &[Row], width: usize) -> Result<[usize; 2], Problem> {
        if let Some(ends) = header.and_then(|header| header.named_ends(self.hints)) {
            return Ok(ends);
        }
        if let Some([source, target]) = &self.hints.ends {
            return Err(Problem::invalid(format!("no header names the columns {source:?} and {target:?}")));
        }
        let named = |names| header.and_then(|header| names::find(header.titles(), names));
        let (source, target) = (named(&SOURCE[..3]), named(&TARGET[..3]));
        let holds_ids = |column: &usize| match header {
            Some(header) if width > 2 => {
                !header.get(*column).is_empty()
                    && [INDEXES, MEASURES].iter().all(|all| names::find([header.get(*column)], all).is_none())
            }
            Some(header) => names::find([header.get(*column)], MEASURES).is_none(),
            None => width == 2 || edges.iter().any(|row| !FILLERS.contains(&row.get(*column))),
        };
        let mut free = (0..width).filter(holds_ids).filter(|&column| ![source, target].contains(&Some(column)));
        let ends = source.or_else(|| free.next()).zip(target.or_else(|| free.next()));
        let fault = "an edge needs a source and a target, set apart by a comma, a semicolon, a tab or spaces";
        ends.map(Into::into).ok_or_else(|| at_line(header.unwrap_or(&self.rows[0]).line, fault))
    }

    fn table(&self, header: Option<&Row>, edges: &[Row]) -> Result<Table, Problem> {
        let width = header.map_or(self.width, |header| header.fields.len());
        let ends = self.ends(header, edges, width)?;
        let in_brackets = |row: &Row| {
            let (first, last) = (row.get(0), row.get(width - 1));
            let pairs = |&[open, close]: &[u8; 2]| {
                first.starts_with(&[open]) && !first.contains(&close) && last.contains(&close)
            };
            [*b"()", *b"[]"].iter().any(pairs)
        };
        if self.hints.ids != NodeIds::Text && mostly(edges, in_brackets) {
            return Err(at_line(
                edges[0].line,
                "the rows are in brackets; remove them, or set ids=text if they belong to the ids",
            ));
        }
        let is_marked = |row: &Row| matches!(row.get(0), b"a" | b"e") && is_number(row.get(1)) && is_number(row.get(2));
        if self.hints.ids != NodeIds::Text
            && header.is_none_or(|header| header.get(0) == b"p")
            && mostly(body(edges), is_marked)
            && let Some(row) = edges.iter().find(|row| is_marked(row))
        {
            let fault = "the first field may mark an edge, as in DIMACS; remove it, or set ids=text if it is a node";
            return Err(at_line(row.line, fault));
        }
        let mut columns: Vec<(usize, Name)> = Vec::new();
        for column in (0..width).filter(|column| !ends.contains(column)) {
            let values = || edges.iter().map(|row| row.get(column)).filter(|value| !is_missing(value));
            let name =
                header.map_or(format!("column{}", column + 1).into(), |row| String::from_utf8_lossy(row.get(column)));
            if name.is_empty() || 2 * values().filter(|value| is_number(value)).count() < values().count().max(1) {
                continue;
            }
            if let Some(header) = header.filter(|_| columns.iter().any(|(_, other)| other == &*name)) {
                return Err(at_line(header.line, format_args!("two columns are named {}", shown(name.as_bytes()))));
            }
            columns.push((column, name.as_ref().into()));
        }
        let is_repeat = |row: &Row| header.is_some_and(|header| header.get(ends[1]) == row.get(ends[1]));
        // A few words among numbers are more likely slips than names.
        let words = edges
            .iter()
            .filter(|row| !is_repeat(row))
            .flat_map(|row| ends.map(|end| row.get(end)))
            .filter(|id| !is_missing(id) && is_word(id));
        let text = self.hints.ids == NodeIds::Auto && 2 * words.count() > edges.len();
        let first = edges.first().filter(|_| header.is_none() && self.hints.header.is_none());
        Ok(Table {
            separator: self.separator,
            skipped: edges.first().map_or(self.rows[self.rows.len() - 1].line, |first| match header {
                Some(header) if self.rows[0].line <= header.line => header.line,
                _ => first.line - 1,
            }),
            width,
            titles: header.map(|header| ends.map(|end| header.get(end).into())),
            first: first.map(|row| FirstRow { line: row.line, last: integer(row.get(width - 1)) }),
            ends,
            columns,
            ids: if text { NodeIds::Text } else { self.hints.ids },
        })
    }
}
