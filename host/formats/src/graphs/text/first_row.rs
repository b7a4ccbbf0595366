//! A first row that passes for an edge, until the rest of the file shows that it may be something else.

use tensorcell_ir::memory;

use super::fields::at_line;
use crate::Problem;
use crate::graphs::ids::Ids;

/// In a shorter file, or one where more than one edge in so many is like the first, it may be so by chance.
pub const RARE: usize = 8;

/// The first row of a file without a header, when the caller has not said that there is none.
pub struct FirstRow {
    pub line: usize,
    /// Its last field, if that is an integer.
    pub last: Option<i64>,
}

impl FirstRow {
    /// Among `count` text ids, a title or a header that we do not know looks like an edge that touches no other.
    pub fn check_names(&self, [sources, targets]: &[Ids; 2], count: usize) -> Result<(), Problem> {
        let edges = || sources.low.iter().zip(&targets.low).map(|(&source, &target)| [source, target]);
        if edges().len() < RARE || edges().next() != Some([0, 1]) || edges().skip(1).flatten().any(|node| node < 2) {
            return Ok(());
        }
        let mut degrees = memory::zeroed::<u8>(count);
        edges().flatten().for_each(|node| degrees[node as usize] = degrees[node as usize].saturating_add(1));
        if RARE * edges().filter(|ends| ends.iter().all(|&node| degrees[node as usize] == 1)).count() > edges().len() {
            return Ok(());
        }
        let fault = "this may be a header, a title or an edge, since no other row has its ids";
        Err(at_line(self.line, format_args!("{fault}; set header=true or header=false")))
    }

    /// Some programs start with the numbers of nodes and of edges.
    pub fn check_numbers(&self, [sources, _]: &[Ids; 2]) -> Result<(), Problem> {
        let (rest, first) = (sources.low.len().saturating_sub(1), sources.iter().next());
        if rest < RARE || self.last != Some(rest as i64) || sources.iter().max() != first {
            return Ok(());
        }
        let fault = format!("this may be an edge, or count the nodes and the {rest} edges that follow");
        Err(at_line(self.line, format_args!("{fault}; put \"# \" before it, or set header=false")))
    }
}
