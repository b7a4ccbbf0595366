//! Checks, once the whole file is read, that a first row which was read as an edge is not a header or a line of counts.

use tensorcell_base::{Setting, message};

use super::ambiguous_row::with_header_remedy;
use super::fields::at_line;
use crate::Problem;
use crate::file::Scratch;
use crate::graphs::sink::Sink;

/// The fewest rows in which a pattern counts as evidence and not as chance. Likewise, a row is unusual only if at most
/// one in this many is like it.
pub const MIN_EVIDENCE: usize = 8;

/// The first row of a file without a header, when the caller has not said that there is none.
pub struct FirstRow {
    pub line: usize,
    /// Its source, if that is an integer.
    pub source: Option<i64>,
    /// Its last field, if that is an integer.
    pub last: Option<i64>,
    /// The row, quoted for a message, if it has no number or date.
    pub words: Option<String>,
}

impl FirstRow {
    /// `sink` has the edges of this file alone.
    pub fn check(&self, sink: &mut Sink) -> Result<(), Problem> {
        let Some(names) = &sink.names else { return self.check_not_counts(sink) };
        let [sources, targets] = &mut sink.ends;
        let check = |ends: [&[[u8; 4]]; 2]| self.check_not_header(ends, names.len(), sink.scratch);
        sources.inspect_u32(|sources| targets.inspect_u32(|targets| check([sources, targets])))??
    }

    /// Refuses a first edge whose string ids occur nowhere else, if such isolated edges are rare in the file: it is
    /// probably a title or an unrecognised header. `count` is the number of nodes.
    fn check_not_header(&self, ends: [&[[u8; 4]]; 2], count: usize, scratch: &Scratch) -> Result<(), Problem> {
        let edges = || (0..ends[0].len()).map(|edge| ends.map(|nodes| u32::from_le_bytes(nodes[edge]) as usize));
        if edges().len() < MIN_EVIDENCE
            || edges().next() != Some([0, 1])
            || edges().skip(1).flatten().any(|node| node < 2)
        {
            return Ok(());
        }
        let mut degrees = scratch.table::<u8>(count)?;
        for node in edges().flatten() {
            degrees[node] = degrees[node].saturating_add(1);
        }
        if MIN_EVIDENCE * edges().filter(|ends| ends.iter().all(|&node| degrees[node] == 1)).count() > edges().len() {
            return Ok(());
        }
        let reason = "this may be a header, a title or an edge, since no other row has its ids";
        Err(at_line(self.line, with_header_remedy(reason)))
    }

    /// Refuses a first row that may hold the node count and the edge count, as some programs write.
    fn check_not_counts(&self, sink: &Sink) -> Result<(), Problem> {
        let rest = sink.len().saturating_sub(1);
        let largest_source = sink.evidence.bounds[0] as i64 - 1;
        if rest < MIN_EVIDENCE || self.last != Some(rest as i64) || self.source != Some(largest_source) {
            return Ok(());
        }
        let reason = format!("this may be an edge, or count the nodes and the {rest} edges that follow");
        Err(at_line(self.line, message![reason, "; put \"# \" before it, or use ", Setting::Header(false)]))
    }
}
