//! Which columns of an edge list are the source and the target.

use tensorcell_base::{Message, Setting, message};

use super::fields::{at_line, is_number, is_word, parse_integer};
use super::first_row::MIN_EVIDENCE;
use super::names::{self, EDGE_ATTRIBUTES, ROW_INDEXES, SOURCE, TARGET};
use super::sample::{Row, Sample, distinct, hinted_positions, is_row_counter, mostly, second_half};
use crate::Problem;
use crate::graphs::NodeIds;

/// Suggests two pairs of columns, numbered from 1, as the source and the target.
pub fn with_endpoints_remedy(reason: &str, pairs: [[usize; 2]; 2]) -> Message {
    let [first, second] = pairs.map(|[source, target]| format!("column{source} and column{target}"));
    message![reason, "; name the source and the target with ", Setting::Endpoints, format!(", as {first}, or {second}")]
}

/// Whether a field is empty, or an arrow between two ids as in `0 -> 1`.
pub fn is_empty_or_arrow(field: &[u8]) -> bool {
    [b"", &b"->"[..], b"--", "→".as_bytes()].contains(&field)
}

/// The source and target columns of a table that is not text, by the names in its `header`.
#[cfg(feature = "parquet")]
pub fn endpoints_by_name(header: &Row, hints: &crate::graphs::Hints) -> Result<[usize; 2], Problem> {
    let width = header.fields.len();
    let rows = vec![header.clone()];
    let sample = Sample { rows, comments: Vec::new(), separator: b',', width, is_numeric: false, hints };
    sample.endpoint_columns(Some(header), &[], width)
}

impl Sample<'_> {
    /// The positions of the source and target columns: those that the hints or the header name, or else the first two
    /// that may hold ids.
    pub fn endpoint_columns(&self, header: Option<&Row>, edges: &[Row], width: usize) -> Result<[usize; 2], Problem> {
        if let Some([source, target]) = &self.hints.ends {
            let ends = header.and_then(|header| header.hinted_endpoints(self.hints)).or(hinted_positions(self.hints));
            return match ends.filter(|ends| ends.iter().all(|&end| end < width)) {
                Some(ends) if ends[0] != ends[1] => Ok(ends),
                Some(_) => Err(Problem::invalid("the source and the target must be different columns")),
                None => Err(Problem::invalid(format!(
                    "no header names the columns {source:?} and {target:?}; by place, they are column1 to column{width}"
                ))),
            };
        }
        if let Some(ends) = header.and_then(|header| header.named_endpoints(self.hints)) {
            return Ok(ends);
        }
        self.reject_other_formats(header, edges, width)?;
        let named = |names| header.and_then(|header| names::find(header.cells(), names));
        let source = named(&SOURCE[..3]);
        let target = named(&TARGET[..3]);
        let holds_ids = |column: &usize| match header {
            Some(header) if width > 2 => {
                !header.get(*column).is_empty()
                    && [ROW_INDEXES, EDGE_ATTRIBUTES]
                        .iter()
                        .all(|all| names::find([header.get(*column)], all).is_none())
            }
            Some(header) => names::find([header.get(*column)], EDGE_ATTRIBUTES).is_none(),
            None => width == 2 || edges.iter().any(|row| !is_empty_or_arrow(row.get(*column))),
        };
        let mut candidates = (0..width).filter(holds_ids).filter(|&column| ![source, target].contains(&Some(column)));
        let Some((source, target)) = source.or_else(|| candidates.next()).zip(target.or_else(|| candidates.next()))
        else {
            let reason = "an edge needs a source and a target, set apart by a comma, a semicolon, a tab or spaces";
            return Err(at_line(header.unwrap_or(&self.rows[0]).line, reason));
        };
        if let Some(next) = candidates.next().filter(|_| source < target && !edges.is_empty()) {
            check_third_column(edges, [source, target, next])?;
        }
        Ok([source, target])
    }

    /// Refuses other formats (tuples, DIMACS, Pajek) whose lines would otherwise be misread as edges with string ids.
    fn reject_other_formats(&self, header: Option<&Row>, edges: &[Row], width: usize) -> Result<(), Problem> {
        if self.hints.ids == NodeIds::Text {
            return Ok(());
        }
        let in_brackets = |row: &Row| {
            let first = row.get(0);
            let last = row.get(width - 1);
            let pairs = |&[open, close]: &[u8; 2]| {
                first.starts_with(&[open]) && !first.contains(&close) && last.contains(&close)
            };
            [*b"()", *b"[]"].iter().any(pairs)
        };
        if mostly(edges, in_brackets) {
            let reason = message![
                "the rows are in brackets; remove them, or use ",
                Setting::TextIds,
                " if they belong to the ids"
            ];
            return Err(at_line(edges[0].line, reason));
        }
        let is_marked = |row: &Row| matches!(row.get(0), b"a" | b"e") && is_number(row.get(1)) && is_number(row.get(2));
        if header.is_none_or(|header| header.get(0) == b"p")
            && mostly(second_half(edges), is_marked)
            && let Some(row) = edges.iter().find(|row| is_marked(row))
        {
            let reason = message![
                "the first field may mark an edge, as in DIMACS; remove it, or use ",
                Setting::TextIds,
                " if it is a node"
            ];
            return Err(at_line(row.line, reason));
        }
        let starts_pajek = |row: &&Row| row.text.get(..9).is_some_and(|word| word.eq_ignore_ascii_case(b"*vertices"));
        match self.rows.iter().take(2).find(starts_pajek) {
            Some(row) => Err(at_line(row.line, "this is a Pajek file; keep only its rows below *Arcs or *Edges")),
            None => Ok(()),
        }
    }
}

/// Refuses the file if its third column is as likely to be an endpoint as one of the first two.
fn check_third_column(edges: &[Row], columns: [usize; 3]) -> Result<(), Problem> {
    let [first, second, third] = columns.map(|column| column + 1);
    let (reason, likely) = if may_be_index(edges, columns) && third_column_holds_ids(edges, columns) {
        (format!("column {first} counts the rows, and may be an index or the source"), [second, third])
    } else if may_be_triples(edges, columns) {
        (format!("column {second} may be the relation of a triple or the target"), [first, third])
    } else {
        return Ok(());
    };
    let [source, target] = likely;
    Err(at_line(edges[0].line, with_endpoints_remedy(&reason, [[source, target], [first, second]])))
}

fn is_text(rows: &[Row], column: usize) -> bool {
    mostly(rows, |row| is_word(row.get(column)))
}

fn is_integers(rows: &[Row], column: usize) -> bool {
    mostly(rows, |row| parse_integer(row.get(column)).is_some())
}

/// Whether the first column looks like a row index followed by two columns of ids. A path graph (`0 1`, `1 2`, ...) is
/// excluded, although its sources also count the rows.
pub fn may_be_index(rows: &[Row], [index, source, target]: [usize; 3]) -> bool {
    let is_path_edge =
        |row: &Row| parse_integer(row.get(source)) == parse_integer(row.get(index)).map(|number| number + 1);
    is_row_counter(rows, index)
        && !mostly(rows, is_path_edge)
        && [is_text, is_integers].iter().any(|is_kind| is_kind(rows, source) && is_kind(rows, target))
}

/// Whether the third column looks like ids: it has too many distinct values for a weight, or shares values with the
/// second.
fn third_column_holds_ids(rows: &[Row], [_, source, target]: [usize; 3]) -> bool {
    let sources = distinct(rows, source);
    let targets = distinct(rows, target);
    let shared = targets.intersection(&sources).count();
    if is_text(rows, target) {
        return targets.len() > 1 || shared > 0;
    }
    // R quotes the names of rows, but not numbers.
    let is_from_r = rows[0].text.starts_with(b"\"") && !rows[0].is_second_field_quoted();
    is_from_r
        || rows.len() >= MIN_EVIDENCE && 2 * targets.len() > sources.len().max(MIN_EVIDENCE)
        || shared > 1 && 2 * shared >= targets.len()
}

/// Whether the rows may be (head, relation, tail) triples: the outer columns have the same type, and the middle one
/// does not look like nodes.
fn may_be_triples(rows: &[Row], [head, relation, tail]: [usize; 3]) -> bool {
    let is_date = |row: &Row| matches!(row.get(tail), [b'0'..=b'9', ..]) && !matches!(row.get(head), [b'0'..=b'9', ..]);
    let is_dictionary = |row: &Row| row.get(tail).starts_with(b"{");
    let [heads, relations, tails] = [head, relation, tail].map(|column| distinct(rows, column));
    let are_ends_alike = is_text(rows, head) && is_text(rows, tail) && !mostly(rows, is_date)
        || is_integers(rows, head) && is_integers(rows, tail) && is_text(rows, relation);
    let holds_nodes = relations.len() > 2 * tails.len() || !heads.is_disjoint(&relations) && heads.is_disjoint(&tails);
    are_ends_alike && !mostly(rows, is_dictionary) && !holds_nodes
}
