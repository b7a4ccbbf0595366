//! A row that was skipped as a title, a header or a comment, but may be an edge. That is decided once the whole file is
//! read: if its string ids occur as nodes, the file is refused.

use tensorcell_base::{Message, Setting, message};

use super::fields::at_line;
use crate::Problem;
use crate::graphs::interner::Interner;

pub const TITLE_OR_EDGE: &str = "this may be a title or an edge; put \"# \" before a title, or write an edge like the other rows and below the header";
pub const COMMENT_OR_EDGE: &str = "this may be a comment or an edge; start a comment with \"# \", or quote the id";
pub const REPEAT_OR_EDGE: &str = "this may be the header again or an edge; remove it, or rename the columns";

pub fn header_or_edge() -> Message {
    with_header_remedy("this may be a header or an edge")
}

pub fn with_header_remedy(reason: &str) -> Message {
    message![reason, "; use ", Setting::Header(true), " or ", Setting::Header(false)]
}

#[derive(Clone)]
pub struct AmbiguousRow {
    line: usize,
    ids: Vec<Vec<u8>>,
    reason: Message,
}

impl AmbiguousRow {
    pub fn new(line: usize, ids: &[&[u8]], reason: impl Into<Message>) -> Self {
        Self { line, ids: ids.iter().map(|id| id.to_vec()).collect(), reason: reason.into() }
    }

    /// Refuses the file if all of the row's ids are nodes.
    pub fn check(&self, nodes: &Interner) -> Result<(), Problem> {
        if self.ids.iter().all(|id| nodes.contains(id)) { Err(at_line(self.line, self.reason.clone())) } else { Ok(()) }
    }
}
