//! The first rows of an edge list, split at the separator that fits them best. The layout is inferred from them.

use foldhash::HashSet;

use super::blocks::take_line;
use super::fields::{
    DOUBLE_COLON, Fields, SEPARATORS, WHITESPACE, at_line, comment, has_thousands_commas, is_number, parse_integer,
    resplit_on_whitespace, split,
};
use super::names::{self, SOURCE, TARGET, TRIPLES};
use crate::Problem;
use crate::graphs::{Hints, NodeIds};

pub const SAMPLE_ROWS: usize = 200;
pub const MAX_COLUMNS: usize = 4096;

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

    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        self.fields.iter().map(|field| &**field)
    }

    /// Assumes that the first field is quoted.
    pub fn is_second_field_quoted(&self) -> bool {
        let mut after_first = self.text.split(|&byte| byte == b'"').skip(2);
        after_first.next().is_some_and(|gap| gap.len() == 1) && after_first.next().is_some()
    }

    /// The positions of the source and target columns, if this row contains the names in `hints`.
    pub fn hinted_endpoints(&self, hints: &Hints) -> Option<[usize; 2]> {
        let find = |name: &str| self.cells().position(|title| title.eq_ignore_ascii_case(name.as_bytes()));
        let [source, target] = hints.ends.as_ref()?;
        Some([find(source)?, find(target)?])
    }

    /// The positions of the source and target columns, if this row names both, by the hints or by common names.
    pub fn named_endpoints(&self, hints: &Hints) -> Option<[usize; 2]> {
        if hints.ends.is_some() && hinted_positions(hints).is_none() {
            return self.hinted_endpoints(hints);
        }
        let usual = || Some([names::find(self.cells(), SOURCE)?, names::find(self.cells(), TARGET)?]);
        let triple = |letters: [&str; 3]| {
            let [source, relation, target] = letters.map(|letter| names::find(self.cells(), &[letter]));
            relation.and(Some([source?, target?]))
        };
        let prefixed = || names::prefixed_ends(&Vec::from_iter(self.cells()));
        self.hinted_endpoints(hints).or_else(usual).or_else(|| TRIPLES.into_iter().find_map(triple)).or_else(prefixed)
    }
}

/// The positions of the source and target columns, if the hints give them by number, such as `column1` and `column3`.
pub fn hinted_positions(hints: &Hints) -> Option<[usize; 2]> {
    let position = |name: &str| name.to_ascii_lowercase().strip_prefix("column")?.parse::<usize>().ok()?.checked_sub(1);
    let [source, target] = hints.ends.as_ref()?;
    Some([position(source)?, position(target)?])
}

pub struct Sample<'a> {
    pub rows: Vec<Row<'a>>,
    /// The comments above the rows, without their `#`, `%` or `//`.
    pub comments: Vec<Row<'a>>,
    pub separator: u8,
    /// The median number of fields.
    pub width: usize,
    /// Whether the rows start with two numbers, and ids may be numbers.
    pub is_numeric: bool,
    pub hints: &'a Hints,
}

impl<'a> Sample<'a> {
    /// Whether a block has only comments and blank lines.
    pub fn is_empty(mut block: &[u8]) -> bool {
        std::iter::from_fn(|| take_line(&mut block)).all(|text| comment(text).is_some() || is_blank(text))
    }

    pub fn new(mut block: &'a [u8], hints: &'a Hints) -> Result<Self, Problem> {
        let mut lines = Vec::new();
        let mut comments = Vec::new();
        for (line, text) in (1..).zip(std::iter::from_fn(|| take_line(&mut block))) {
            match comment(text) {
                Some(text) if lines.is_empty() => comments.push((line, text)),
                None if !is_blank(text) => lines.push((line, text)),
                _ => {}
            }
            if lines.len() == SAMPLE_ROWS {
                break;
            }
        }
        let separator = separator(&lines, hints);
        let comments = rows(&comments[comments.len().saturating_sub(SAMPLE_ROWS)..], separator);
        let mut rows = rows(&lines, separator);
        let mut widths = Vec::from_iter(second_half(&rows).iter().map(|row| row.fields.len()));
        widths.sort_unstable();
        let width = *widths.get(widths.len() / 2).ok_or_else(|| Problem::invalid("it holds no edges"))?;
        if let Some(row) = rows.iter().find(|row| row.fields.len() > MAX_COLUMNS) {
            return Err(at_line(row.line, format_args!("it has more than the limit of {MAX_COLUMNS} fields")));
        }
        let is_numeric = fit(&rows).starts_with_numbers && hints.ids != NodeIds::Text;
        if is_numeric {
            for row in &mut rows {
                resplit_on_whitespace(row.text, separator, width, &mut row.fields);
            }
        }
        Ok(Self { rows, comments, separator, width, is_numeric, hints })
    }
}

fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|byte| b" \t,;".contains(byte))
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

/// The second half of the rows, which is assumed to be free of titles and headers.
pub fn second_half<'a, 'b>(rows: &'a [Row<'b>]) -> &'a [Row<'b>] {
    &rows[rows.len() / 2..]
}

pub fn mostly(rows: &[Row], predicate: impl Fn(&Row) -> bool) -> bool {
    2 * rows.iter().filter(|row| predicate(row)).count() > rows.len()
}

/// The distinct values of a column.
pub fn distinct<'a>(rows: &'a [Row], column: usize) -> HashSet<&'a [u8]> {
    rows.iter().map(|row| row.get(column)).collect()
}

/// Whether a column counts the rows, from 0 or from 1.
pub fn is_row_counter(rows: &[Row], column: usize) -> bool {
    (0..2).any(|start| (start..).zip(rows).all(|(number, row)| parse_integer(row.get(column)) == Some(number)))
}

/// How much most rows look like edges. Ordered from worst to best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    starts_with_numbers: bool,
    has_two_fields: bool,
}

fn fit(rows: &[Row]) -> Fit {
    let numbers = |row: &Row| {
        row.cells()
            .filter(|field| !field.is_empty())
            .take(2)
            .filter(|id| is_number(id) || has_thousands_commas(id))
            .count()
    };
    Fit {
        starts_with_numbers: mostly(second_half(rows), |row| numbers(row) == 2),
        has_two_fields: mostly(second_half(rows), |row| row.fields.len() >= 2),
    }
}

/// The separator that fits best. Whitespace loses ties, because a text field may contain spaces.
fn separator(lines: &[(usize, &[u8])], hints: &Hints) -> u8 {
    let score = |&separator: &u8| {
        let rows = rows(lines, separator);
        let matches_width = |row: &Row| mostly(second_half(&rows), |it| it.fields.len() == row.fields.len());
        (fit(&rows), rows.iter().find(|row| row.named_endpoints(hints).is_some()).is_some_and(matches_width))
    };
    let has_double_colon = lines.last().is_some_and(|(_, text)| text.windows(2).any(|pair| pair == b"::"));
    let best = SEPARATORS.into_iter().rev().max_by_key(score).unwrap_or(WHITESPACE);
    // String ids often contain colons, so `::` counts as a separator only between numbers.
    let yields_numbers = |separator| fit(&rows(lines, separator)).starts_with_numbers;
    if has_double_colon && !yields_numbers(best) && yields_numbers(DOUBLE_COLON) { DOUBLE_COLON } else { best }
}
