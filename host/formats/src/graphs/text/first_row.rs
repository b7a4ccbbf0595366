//! Checks, once the whole file is read, that a first row which was read as an edge is not a header or a line of counts.

use tensorcell_base::{Setting, message};
use tensorcell_ir::memory;

use super::ambiguous_row::with_header_remedy;
use super::fields::at_line;
use crate::Problem;
use crate::graphs::ids::Ids;

/// The fewest rows in which a pattern counts as evidence and not as chance. Likewise, a row is unusual only if at most
/// one in this many is like it.
pub const MIN_EVIDENCE: usize = 8;

/// The first row of a file without a header, when the caller has not said that there is none.
pub struct FirstRow {
    pub line: usize,
    /// Its last field, if that is an integer.
    pub last: Option<i64>,
}

impl FirstRow {
    /// Refuses a first edge whose string ids occur nowhere else, if such isolated edges are rare in the file: it is
    /// probably a title or an unrecognised header. `count` is the number of nodes.
    pub fn check_not_header(&self, [sources, targets]: &[Ids; 2], count: usize) -> Result<(), Problem> {
        let edges = || sources.low.iter().zip(&targets.low).map(|(&source, &target)| [source, target]);
        if edges().len() < MIN_EVIDENCE
            || edges().next() != Some([0, 1])
            || edges().skip(1).flatten().any(|node| node < 2)
        {
            return Ok(());
        }
        let mut degrees = memory::zeroed::<u8>(count);
        for edge in edges() {
            for node in edge {
                degrees[node as usize] = degrees[node as usize].saturating_add(1);
            }
        }
        if MIN_EVIDENCE * edges().filter(|ends| ends.iter().all(|&node| degrees[node as usize] == 1)).count()
            > edges().len()
        {
            return Ok(());
        }
        let reason = "this may be a header, a title or an edge, since no other row has its ids";
        Err(at_line(self.line, with_header_remedy(reason)))
    }

    /// Refuses a first row that may hold the node count and the edge count, as some programs write.
    pub fn check_not_counts(&self, [sources, _]: &[Ids; 2]) -> Result<(), Problem> {
        let rest = sources.low.len().saturating_sub(1);
        let first = sources.iter().next();
        if rest < MIN_EVIDENCE || self.last != Some(rest as i64) || sources.iter().max() != first {
            return Ok(());
        }
        let reason = format!("this may be an edge, or count the nodes and the {rest} edges that follow");
        Err(at_line(self.line, message![reason, "; put \"# \" before it, or use ", Setting::Header(false)]))
    }
}
