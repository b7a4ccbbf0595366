//! A set of nodes, and the search for its members in a frontier's lists.

use tensorcell_sdk::sampling::{Frontier, NONE, PAGE};

use super::Edge;
use crate::node_ids::NodeIds;

/// Neighbours that are tested together, without a branch.
const BLOCK: usize = 32;

type Filter = [u8; 1 << 16];

pub struct Layer {
    pub members: NodeIds,
    /// During a search, a bit for each member: its low 16 bits choose the byte, and the next 3 the bit. This spares most
    /// neighbours a look at the hash table.
    filter: Box<Filter>,
}

impl Layer {
    pub fn new() -> Self {
        Self { members: NodeIds::new(), filter: vec![0; 1 << 16].try_into().expect("the lengths are equal") }
    }

    /// All edges of a frontier whose neighbour is a member, in order.
    pub fn edges(&mut self, frontier: Frontier, degrees: &[u32]) -> Vec<Edge> {
        let filter = &mut *self.filter;
        self.members.nodes().iter().for_each(|&node| filter[usize::from(node as u16)] |= 1 << (node >> 16 & 7));
        let volume = degrees.iter().map(|&degree| u64::from(degree)).sum();
        let mut cursor = Cursor { degrees, entry: 0, start: 0 };
        let mut edges = Vec::new();
        let mut passed = Vec::new();
        let mut offset = 0;
        while offset < volume {
            let (entry, position) = cursor.seek(offset);
            let mut page = frontier.neighbor_page(entry, position, 4 * PAGE as u32);
            let len = page.len();
            page.resize(len.next_multiple_of(BLOCK), NONE);
            passed.clear();
            select(&self.filter, &page, &mut passed);
            for &at in &passed {
                if let Some(member) = self.members.find(page[at as usize]) {
                    let (entry, position) = cursor.seek(offset + u64::from(at));
                    edges.push(Edge { entry, position, member: member as u32 });
                }
            }
            offset += len as u64;
        }
        let filter = &mut *self.filter;
        self.members.nodes().iter().for_each(|&node| filter[usize::from(node as u16)] = 0);
        edges
    }
}

/// Appends the places of the nodes that pass the filter.
#[inline(never)]
fn select(filter: &Filter, nodes: &[u32], passed: &mut Vec<u32>) {
    for (first, block) in (0..).step_by(BLOCK).zip(nodes.as_chunks::<BLOCK>().0) {
        let mut mask = 0;
        for &node in block.iter().rev() {
            mask = 2 * mask + (u32::from(filter[usize::from(node as u16)]) >> (node >> 16 & 7) & 1);
        }
        while mask != 0 {
            passed.push(first + mask.trailing_zeros());
            mask &= mask - 1;
        }
    }
}

/// A place in lists that are joined end to end. It only moves forward.
struct Cursor<'a> {
    degrees: &'a [u32],
    entry: usize,
    /// Where the entry's list starts.
    start: u64,
}

impl Cursor<'_> {
    /// The entry and the position at an offset.
    #[inline]
    fn seek(&mut self, offset: u64) -> (u32, u32) {
        while offset - self.start >= u64::from(self.degrees[self.entry]) {
            self.start += u64::from(self.degrees[self.entry]);
            self.entry += 1;
        }
        (self.entry as u32, (offset - self.start) as u32)
    }
}
