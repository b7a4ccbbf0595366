//! Reading a frontier's lists, a page at a time.

use super::{Entry, PAGE};
use crate::wit::topology::{Frontier, Page};

/// Reads the lists of a frontier's entries, of any length, in constant memory.
///
/// It reads ahead into the following entries, so going through them in order costs few calls.
pub struct Lists<'a, T> {
    frontier: Frontier,
    column: &'a str,
    read: fn(&str, Page) -> Vec<T>,
    reads_ahead: bool,
    page: Vec<T>,
    /// Where the page starts in the lists, joined end to end.
    start: u64,
}

impl<'a, T: Copy> Lists<'a, T> {
    pub(super) fn new(frontier: Frontier, column: &'a str, read: fn(&str, Page) -> Vec<T>) -> Self {
        Self { frontier, column, read, reads_ahead: true, page: Vec::new(), start: 0 }
    }

    /// Stops it from reading ahead, which is quicker if most entries are skipped.
    pub fn sparse(self) -> Self {
        Self { reads_ahead: false, ..self }
    }

    /// The entry's whole list.
    pub fn of(&mut self, entry: Entry) -> impl Iterator<Item = T> {
        (0..entry.degree).map(move |position| self.piece(entry, position)[0])
    }

    /// Calls `visit` with the entry's list in pieces, each with the position at which it starts. This is the fastest
    /// way.
    #[inline]
    pub fn pieces(&mut self, entry: Entry, mut visit: impl FnMut(u32, &[T])) {
        let mut position = 0;
        while position < entry.degree {
            let piece = self.piece(entry, position);
            visit(position, piece);
            position += piece.len() as u32;
        }
    }

    /// The entry's list from `position`, which is below its degree, to the end of the list or of the page.
    #[inline]
    pub fn piece(&mut self, entry: Entry, position: u32) -> &[T] {
        let at = entry.start + u64::from(position);
        let left = entry.degree - position;
        if at.wrapping_sub(self.start) >= self.page.len() as u64 {
            self.turn(entry.index, position, if self.reads_ahead { u32::MAX } else { left });
            self.start = at;
        }
        let rest = &self.page[(at - self.start) as usize..];
        &rest[..rest.len().min(left as usize)]
    }

    #[cold]
    fn turn(&mut self, entry: u32, position: u32, wanted: u32) {
        // Freed first, so that the next page lands on memory that is already touched.
        self.page = Vec::new();
        let limit = wanted.min((8 * PAGE / size_of::<T>()) as u32);
        self.page = (self.read)(self.column, Page { frontier: self.frontier, entry, position, limit });
    }
}
