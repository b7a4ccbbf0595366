//! Assigns local ids to a batch's nodes of one type, in the order in which they are reached.

use std::hint::select_unpredictable;

use foldhash::HashMap;
use tensorcell_ir::memory;

use crate::memory::{Zeroed, prefetch, start_prefetching};
use crate::{NONE, Result};

enum Table {
    /// For each node of the graph, `base` plus its local id. What is below `base` is left from earlier
    /// batches, so starting a batch costs nothing.
    Dense { marks: Zeroed<u32>, base: u32 },
    /// By seed and node.
    Disjoint(HashMap<(u32, u32), u32>),
}

pub(super) struct LocalIds {
    table: Table,
    /// By local id.
    pub nodes: Vec<u32>,
    /// By local id, the seed that each node belongs to in disjoint mode.
    pub owners: Vec<u32>,
    /// The local id of each seed.
    pub seeds: Vec<i64>,
    /// How many nodes there were when each hop began.
    pub hop_starts: Vec<usize>,
}

impl LocalIds {
    pub fn new(count: usize, disjoint: bool) -> Result<Self> {
        let table = if disjoint {
            Table::Disjoint(HashMap::default())
        } else {
            Table::Dense { marks: Zeroed::new(count)?, base: 1 }
        };
        Ok(Self { table, nodes: Vec::new(), owners: Vec::new(), seeds: Vec::new(), hop_starts: Vec::new() })
    }

    pub fn is_disjoint(&self) -> bool {
        matches!(self.table, Table::Disjoint(_))
    }

    pub fn clear(&mut self) {
        match &mut self.table {
            Table::Disjoint(map) => map.clear(),
            Table::Dense { marks, base } => {
                // The next batch may have every node, and repeated seeds on top.
                let next = *base as usize + self.nodes.len();
                *base = if next + marks.len() < 1 << 31 { next as u32 } else { 1 };
                if *base == 1 && next > 1 {
                    marks.fill(0);
                }
            }
        }
        self.nodes.clear();
        self.owners.clear();
        self.seeds.clear();
        self.hop_starts.clear();
    }

    /// Adds seeds, the first of which has number `first`.
    pub fn add_seeds(&mut self, nodes: &[u32], first: u32, repeat: bool) {
        memory::reserve(&mut self.seeds, nodes.len());
        memory::reserve(&mut self.nodes, nodes.len());
        if let (Table::Dense { marks, base }, true) = (&mut self.table, repeat) {
            for &node in nodes {
                let mark = &mut marks[node as usize];
                let local = self.nodes.len() as u32;
                *mark = if *mark < *base { *base + local } else { *mark };
                self.seeds.push(local.into());
                self.nodes.push(node);
            }
            return;
        }
        let mut locals = memory::copy(nodes);
        self.assign(&mut locals, &memory::collect(first..first + nodes.len() as u32));
        self.seeds.extend(locals.into_iter().map(i64::from));
    }

    /// Adds groups of `width` seeds, in disjoint mode. Each seed is a node, so that samplers know their local ids. If a
    /// group has one twice, edges lead to the first.
    pub fn add_groups(&mut self, nodes: &[u32], width: usize) {
        let Table::Disjoint(map) = &mut self.table else { unreachable!("groups are disjoint") };
        memory::extend(&mut self.owners, (0..nodes.len()).map(|at| (at / width) as u32));
        memory::extend(&mut self.seeds, 0..nodes.len() as i64);
        memory::append(&mut self.nodes, nodes);
        memory::reserve_map(map, nodes.len());
        for (local, (&owner, &node)) in self.owners.iter().zip(nodes).enumerate() {
            map.entry((owner, node)).or_insert(local as u32);
        }
    }

    /// Turns nodes into local ids, and adds those that are new. `owners` is read only in disjoint mode.
    pub fn assign(&mut self, nodes: &mut [u32], owners: &[u32]) {
        memory::reserve(&mut self.nodes, nodes.len());
        match &mut self.table {
            Table::Disjoint(map) => {
                memory::reserve(&mut self.owners, nodes.len());
                memory::reserve_map(map, nodes.len());
                for (node, &owner) in nodes.iter_mut().zip(owners) {
                    *node = *map.entry((owner, *node)).or_insert_with(|| {
                        self.nodes.push(*node);
                        self.owners.push(owner);
                        self.nodes.len() as u32 - 1
                    });
                }
            }
            Table::Dense { marks, base } => {
                let marks = &mut **marks;
                let base = *base;
                let mut count = self.nodes.len();
                self.nodes.resize(count + nodes.len(), 0);
                let known = &mut self.nodes[..];
                let distance = start_prefetching(marks, nodes.iter().map(|&node| node as usize));
                // Whether a node is new is unpredictable, so this loop does not branch on it.
                for at in 0..nodes.len() {
                    if let Some(&later) = nodes.get(at + distance) {
                        prefetch(marks, later as usize);
                    }
                    let node = nodes[at];
                    let mark = &mut marks[nodes[at] as usize];
                    let new = *mark < base;
                    *mark = select_unpredictable(new, base + count as u32, *mark);
                    nodes[at] = *mark - base;
                    known[count] = node;
                    count += usize::from(new);
                }
                self.nodes.truncate(count);
            }
        }
    }

    /// Turns nodes into local ids, and those that the batch does not have into [`NONE`].
    pub fn find(&self, nodes: &mut [u32], owners: &[u32]) {
        match &self.table {
            Table::Disjoint(map) => {
                (nodes.iter_mut().zip(owners))
                    .for_each(|(node, &owner)| *node = map.get(&(owner, *node)).map_or(NONE, |local| *local));
            }
            Table::Dense { marks, base } => {
                let marks: &[u32] = marks;
                let distance = start_prefetching(marks, nodes.iter().map(|&node| node as usize));
                for at in 0..nodes.len() {
                    prefetch(marks, nodes.get(at + distance).map_or(0, |&later| later as usize));
                    nodes[at] = marks[nodes[at] as usize].checked_sub(*base).unwrap_or(NONE);
                }
            }
        }
    }
}
