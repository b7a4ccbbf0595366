//! The first rows of an edge list, split at the separator that fits them best. The layout is judged by them.

use foldhash::HashSet;

use super::blocks::take_line;
use super::fields::{
    BLANKS, DOUBLE_COLON, Fields, SEPARATORS, at_line, comment, has_thousands, integer, is_number, split, split_numbers,
};
use super::names::{self, SOURCE, TARGET, TRIPLES};
use crate::Problem;
use crate::graphs::{Hints, NodeIds};

/// This many rows are looked at.
pub const SAMPLE: usize = 200;
pub const MOST_COLUMNS: usize = 4096;

#[derive(Clone)]
pub struct Row<'a> {
    pub line: usize,
    pub text: &'a [u8],
    pub fields: Fields<'a>,
}

impl Row<'_> {
    pub fn get(&self, column: usize) -> &[u8] {
        self.fields.get(column).map_or(&[], |field| field)
    }

    pub fn titles(&self) -> impl Iterator<Item = &[u8]> {
        self.fields.iter().map(|field| &**field)
    }

    /// For a row whose first field is quoted.
    pub fn is_second_field_quoted(&self) -> bool {
        let mut after_first = self.text.split(|&byte| byte == b'"').skip(2);
        after_first.next().is_some_and(|gap| gap.len() == 1) && after_first.next().is_some()
    }

    /// The places of the source and the target, if this row has the titles that the caller gave them.
    pub fn given_ends(&self, hints: &Hints) -> Option<[usize; 2]> {
        let find = |name: &str| self.titles().position(|title| title.eq_ignore_ascii_case(name.as_bytes()));
        let [source, target] = hints.ends.as_ref()?;
        Some([find(source)?, find(target)?])
    }

    /// The places of the source and the target, if this row names both.
    pub fn named_ends(&self, hints: &Hints) -> Option<[usize; 2]> {
        if hints.ends.is_some() && given_places(hints).is_none() {
            return self.given_ends(hints);
        }
        let usual = || Some([names::find(self.titles(), SOURCE)?, names::find(self.titles(), TARGET)?]);
        let triple = |letters: [&str; 3]| {
            let [source, relation, target] = letters.map(|letter| names::find(self.titles(), &[letter]));
            relation.and(Some([source?, target?]))
        };
        self.given_ends(hints).or_else(usual).or_else(|| TRIPLES.into_iter().find_map(triple))
    }
}

/// The places of the source and the target, if the caller gave them by number, as `column1` and `column3`.
pub fn given_places(hints: &Hints) -> Option<[usize; 2]> {
    let place = |name: &str| name.to_ascii_lowercase().strip_prefix("column")?.parse::<usize>().ok()?.checked_sub(1);
    let [source, target] = hints.ends.as_ref()?;
    Some([place(source)?, place(target)?])
}

pub struct Sample<'a> {
    pub rows: Vec<Row<'a>>,
    /// The comments above the rows, without their marks.
    pub comments: Vec<Row<'a>>,
    pub separator: u8,
    /// The usual number of fields.
    pub width: usize,
    /// Whether the rows start with two numbers, and ids may be numbers.
    pub is_numeric: bool,
    pub hints: &'a Hints,
}

impl<'a> Sample<'a> {
    pub fn of(mut block: &'a [u8], hints: &'a Hints) -> Result<Self, Problem> {
        let mut lines = Vec::new();
        let mut comments = Vec::new();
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
        let comments = rows(&comments[comments.len().saturating_sub(SAMPLE)..], separator);
        let mut rows = rows(&lines, separator);
        let mut widths = Vec::from_iter(body(&rows).iter().map(|row| row.fields.len()));
        widths.sort_unstable();
        let width = *widths.get(widths.len() / 2).ok_or_else(|| Problem::invalid("it holds no edges"))?;
        if let Some(row) = rows.iter().find(|row| row.fields.len() > MOST_COLUMNS) {
            return Err(at_line(row.line, format_args!("it has more than the limit of {MOST_COLUMNS} fields")));
        }
        let is_numeric = fit(&rows).0 && hints.ids != NodeIds::Text;
        if is_numeric {
            rows.iter_mut().for_each(|row| split_numbers(row.text, separator, width, &mut row.fields));
        }
        Ok(Self { rows, comments, separator, width, is_numeric, hints })
    }
}

fn rows<'a>(lines: &[(usize, &'a [u8])], separator: u8) -> Vec<Row<'a>> {
    let row = |&(line, text): &(usize, &'a [u8])| {
        let mut fields = Vec::new();
        if split(text, separator, &mut fields).is_err() {
            fields = text.split(|&byte| byte == separator).map(Into::into).collect();
        }
        Some(Row { line, text, fields }).filter(|row| !row.fields.is_empty())
    };
    lines.iter().filter_map(row).collect()
}

/// The later half of the rows, in which there is surely no title.
pub fn body<'a, 'b>(rows: &'a [Row<'b>]) -> &'a [Row<'b>] {
    &rows[rows.len() / 2..]
}

pub fn mostly(rows: &[Row], holds: impl Fn(&Row) -> bool) -> bool {
    2 * rows.iter().filter(|row| holds(row)).count() > rows.len()
}

/// The distinct values of a column.
pub fn distinct<'a>(rows: &'a [Row], column: usize) -> HashSet<&'a [u8]> {
    rows.iter().map(|row| row.get(column)).collect()
}

/// Whether a column counts the rows, from 0 or from 1.
pub fn counts_rows(rows: &[Row], column: usize) -> bool {
    (0..2).any(|start| (start..).zip(rows).all(|(number, row)| integer(row.get(column)) == Some(number)))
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
    let has_double_colon = lines.last().is_some_and(|(_, text)| text.windows(2).any(|pair| pair == b"::"));
    let best = SEPARATORS.into_iter().rev().max_by_key(merit).unwrap_or(BLANKS);
    // Names often have colons, so these only separate numbers.
    if has_double_colon && !merit(&best).0.0 && merit(&DOUBLE_COLON).0.0 { DOUBLE_COLON } else { best }
}
