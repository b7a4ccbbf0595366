//! Which columns of an edge list are the source and the target.

use super::fields::{at_line, integer, is_number, is_word};
use super::first_row::RARE;
use super::names::{self, INDEXES, MEASURES, SOURCE, TARGET};
use super::sample::{Row, Sample, body, counts_rows, distinct, given_places, mostly};
use crate::Problem;
use crate::graphs::NodeIds;

/// The start of a remedy, which goes on with the names of two columns.
pub const NAME_THE_ENDS: &str = "name the source and the target with ends=, as";

/// Whether it is nothing, or what may stand between two ids.
pub fn is_filler(field: &[u8]) -> bool {
    [b"", &b"->"[..], b"--", "→".as_bytes()].contains(&field)
}

impl Sample<'_> {
    /// The places of the source and the target: those so named, or else the first that may hold ids.
    pub fn ends(&self, header: Option<&Row>, edges: &[Row], width: usize) -> Result<[usize; 2], Problem> {
        if let Some([source, target]) = &self.hints.ends {
            let ends = header.and_then(|header| header.given_ends(self.hints)).or(given_places(self.hints));
            return match ends.filter(|ends| ends.iter().all(|&end| end < width)) {
                Some(ends) if ends[0] != ends[1] => Ok(ends),
                Some(_) => Err(Problem::invalid("the source and the target must be different columns")),
                None => Err(Problem::invalid(format!(
                    "no header names the columns {source:?} and {target:?}; by place, they are column1 to column{width}"
                ))),
            };
        }
        if let Some(ends) = header.and_then(|header| header.named_ends(self.hints)) {
            return Ok(ends);
        }
        self.check_syntax(header, edges, width)?;
        let named = |names| header.and_then(|header| names::find(header.titles(), names));
        let source = named(&SOURCE[..3]);
        let target = named(&TARGET[..3]);
        let holds_ids = |column: &usize| match header {
            Some(header) if width > 2 => {
                !header.get(*column).is_empty()
                    && [INDEXES, MEASURES].iter().all(|all| names::find([header.get(*column)], all).is_none())
            }
            Some(header) => names::find([header.get(*column)], MEASURES).is_none(),
            None => width == 2 || edges.iter().any(|row| !is_filler(row.get(*column))),
        };
        let mut free = (0..width).filter(holds_ids).filter(|&column| ![source, target].contains(&Some(column)));
        let Some((source, target)) = source.or_else(|| free.next()).zip(target.or_else(|| free.next())) else {
            let fault = "an edge needs a source and a target, set apart by a comma, a semicolon, a tab or spaces";
            return Err(at_line(header.unwrap_or(&self.rows[0]).line, fault));
        };
        if let Some(next) = free.next().filter(|_| source < target && !edges.is_empty()) {
            check_third_column(edges, [source, target, next])?;
        }
        Ok([source, target])
    }

    /// Refuses other formats whose lines would pass for edges with text ids.
    fn check_syntax(&self, header: Option<&Row>, edges: &[Row], width: usize) -> Result<(), Problem> {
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
            let fault = "the rows are in brackets; remove them, or set ids=text if they belong to the ids";
            return Err(at_line(edges[0].line, fault));
        }
        let is_marked = |row: &Row| matches!(row.get(0), b"a" | b"e") && is_number(row.get(1)) && is_number(row.get(2));
        if header.is_none_or(|header| header.get(0) == b"p")
            && mostly(body(edges), is_marked)
            && let Some(row) = edges.iter().find(|row| is_marked(row))
        {
            let fault = "the first field may mark an edge, as in DIMACS; remove it, or set ids=text if it is a node";
            return Err(at_line(row.line, fault));
        }
        let starts_pajek = |row: &&Row| row.text.get(..9).is_some_and(|word| word.eq_ignore_ascii_case(b"*vertices"));
        match self.rows.iter().take(2).find(starts_pajek) {
            Some(row) => Err(at_line(row.line, "this is a Pajek file; keep only its rows below *Arcs or *Edges")),
            None => Ok(()),
        }
    }
}

/// Refuses to take the first two of three columns for the ends, if the third may as well be one.
fn check_third_column(edges: &[Row], columns: [usize; 3]) -> Result<(), Problem> {
    let [first, second, third] = columns.map(|column| column + 1);
    let (fault, likely) = if may_be_index(edges, columns) && are_ids_alike(edges, columns) {
        (format!("column {first} counts the rows, and may be an index or the source"), [second, third])
    } else if may_be_triples(edges, columns) {
        (format!("column {second} may be the relation of a triple or the target"), [first, third])
    } else {
        return Ok(());
    };
    let [source, target] = likely;
    Err(at_line(
        edges[0].line,
        format_args!("{fault}; {NAME_THE_ENDS} column{source} and column{target}, or column{first} and column{second}"),
    ))
}

fn is_text(rows: &[Row], column: usize) -> bool {
    mostly(rows, |row| is_word(row.get(column)))
}

fn is_integers(rows: &[Row], column: usize) -> bool {
    mostly(rows, |row| integer(row.get(column)).is_some())
}

/// Whether the first of the columns counts the rows, and the other two could be ids. A path's sources count them too.
pub fn may_be_index(rows: &[Row], [index, source, target]: [usize; 3]) -> bool {
    let is_step = |row: &Row| integer(row.get(source)) == integer(row.get(index)).map(|number| number + 1);
    counts_rows(rows, index)
        && !mostly(rows, is_step)
        && [is_text, is_integers].iter().any(|is_kind| is_kind(rows, source) && is_kind(rows, target))
}

/// Whether the last column is too varied for a weight, or has the values of the one before it.
fn are_ids_alike(rows: &[Row], [_, source, target]: [usize; 3]) -> bool {
    let sources = distinct(rows, source);
    let targets = distinct(rows, target);
    let shared = targets.intersection(&sources).count();
    if is_text(rows, target) {
        return targets.len() > 1 || shared > 0;
    }
    // R quotes the names of rows, but not numbers.
    let is_from_r = rows[0].text.starts_with(b"\"") && !rows[0].is_second_field_quoted();
    is_from_r
        || rows.len() >= RARE && 2 * targets.len() > sources.len().max(RARE)
        || shared > 1 && 2 * shared >= targets.len()
}

/// Whether the middle column may be a relation between two columns of one kind, and nothing shows that it holds nodes.
fn may_be_triples(rows: &[Row], [head, relation, tail]: [usize; 3]) -> bool {
    let is_date = |row: &Row| matches!(row.get(tail), [b'0'..=b'9', ..]) && !matches!(row.get(head), [b'0'..=b'9', ..]);
    let is_dictionary = |row: &Row| row.get(tail).starts_with(b"{");
    let [heads, relations, tails] = [head, relation, tail].map(|column| distinct(rows, column));
    let are_ends_alike = is_text(rows, head) && is_text(rows, tail) && !mostly(rows, is_date)
        || is_integers(rows, head) && is_integers(rows, tail) && is_text(rows, relation);
    let holds_nodes = relations.len() > 2 * tails.len() || !heads.is_disjoint(&relations) && heads.is_disjoint(&tails);
    are_ends_alike && !mostly(rows, is_dictionary) && !holds_nodes
}
