//! The orders in which edges are read: by target, by source, and either of those by time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tensorcell_ir::{Name, memory};
use tensorcell_sandbox::Cancel;

use super::edges::{count_lists, scatter};
use super::ints::filled;
use super::lazy::Lazy;
use super::{Direction, Edges, Int, Ints, MAX_NODES, NumericColumn, with_ints};
use crate::Result;
use crate::error::{ensure, poll};
use crate::memory::{PREFETCH_DISTANCE, SharedArray, Zeroed, prefetch};

/// A list of neighbours for each node. An *index* is a place in `neighbors`.
///
/// Each list is in order of time, if it has times, and then of slot.
pub(crate) struct Adjacency {
    pub offsets: Ints,
    pub neighbors: Ints,
    /// The slot at each index, unless the two are the same. Random walks do not need it, so it is built lazily.
    pub(super) slots: Option<Lazy<Ints>>,
    pub timestamps: Option<SharedArray<i64>>,
    /// Unique in the process, as the key of what is built on this order.
    pub id: u64,
}

/// Where one edge type's times come from.
#[derive(Clone)]
pub(crate) struct TimeColumn {
    pub name: Name,
    pub times: NumericColumn,
    /// Whether `times` belongs to the neighbours, and not to the edges.
    pub of_neighbors: bool,
    /// Whether times are compared as floats.
    pub float: bool,
}

impl TimeColumn {
    #[inline]
    pub fn timestamp(&self, slot: usize, neighbor: usize) -> i64 {
        self.times.timestamp(if self.of_neighbors { neighbor } else { slot }, self.float)
    }
}

impl Adjacency {
    pub(super) fn new(offsets: Ints, neighbors: Ints, slots: Option<Lazy<Ints>>) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let adjacency = Self { offsets, neighbors, slots, timestamps: None, id };
        let fits = |node| adjacency.list(node).len() < MAX_NODES;
        ensure!(
            adjacency.neighbors.len() < MAX_NODES || (0..adjacency.len()).all(fits),
            "a node has {MAX_NODES} edges or more"
        );
        Ok(adjacency)
    }

    /// The number of lists.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn list(&self, node: usize) -> Range<usize> {
        with_ints!(self.offsets, |offsets| offsets[node].get()..offsets[node + 1].get())
    }

    /// Appends where each node's list starts and how long it is. A node out of range has an empty one.
    pub fn lists(&self, nodes: &[u32], starts: &mut Vec<usize>, lens: &mut Vec<u32>) {
        let first = starts.len();
        memory::reserve(starts, nodes.len());
        memory::reserve(lens, nodes.len());
        starts.resize(first + nodes.len(), 0);
        with_ints!(self.offsets, |offsets| {
            nodes.iter().take(PREFETCH_DISTANCE).for_each(|&node| prefetch(offsets, node as usize));
            lens.extend(nodes.iter().zip(&mut starts[first..]).enumerate().map(|(at, (&node, start))| {
                if let Some(&later) = nodes.get(at + PREFETCH_DISTANCE) {
                    prefetch(offsets, later as usize);
                    prefetch(offsets, later as usize + 1);
                }
                let Some(&[from, to]) = offsets.get(node as usize..node as usize + 2) else { return 0 };
                *start = from.get();
                to.saturating_sub(from).get() as u32
            }))
        });
    }

    /// The slot at each index, unless the two are the same.
    pub fn slots(&self, edges: &Edges, cancel: &Cancel) -> Result<Option<&Ints>> {
        let sources = &edges.incoming.neighbors;
        let len = edges.len();
        let build = || filled!(len, len, |slots| scatter(sources, &self.offsets, slots, |slot| slot, cancel));
        self.slots.as_ref().map(|slots| slots.get(cancel, build)).transpose()
    }

    fn by_time(&self, edges: &Edges, time_column: &TimeColumn, cancel: &Cancel) -> Result<Self> {
        let old_slots = self.slots(edges, cancel)?;
        let len = edges.len();
        let mut timestamps = Zeroed::<i64>::new(len)?;
        let mut neighbors = Zeroed::<u32>::new(len)?;
        let mut list = Vec::new();
        let timestamp_at = &mut *timestamps;
        let neighbor_at = &mut *neighbors;
        let slots = filled!(len, len, |slots| (0..self.len()).try_for_each(|node| {
            memory::extend(
                &mut list,
                self.list(node).map(|index| {
                    let slot = old_slots.map_or(index, |slots| slots.get(index));
                    let neighbor = self.neighbors.get(index);
                    (time_column.timestamp(slot, neighbor), slot, neighbor as u32)
                }),
            );
            list.sort_unstable();
            for (index, (timestamp, slot, neighbor)) in self.list(node).zip(list.drain(..)) {
                timestamp_at[index] = timestamp;
                slots[index] = Int::of(slot);
                neighbor_at[index] = neighbor;
            }
            poll(cancel, node)
        }))?;
        let timed = Self::new(self.offsets.clone(), Ints(neighbors.into_tensor()), Some(slots.into()))?;
        Ok(Self { timestamps: Some(timestamps.into()), ..timed })
    }
}

impl Edges {
    /// The lists in one direction, in order of time if there is a time column. Otherwise, out-lists are sorted by id.
    #[inline]
    pub(crate) fn adjacency(
        &self,
        direction: Direction,
        time_column: Option<&TimeColumn>,
        cancel: &Cancel,
    ) -> Result<&Arc<Adjacency>> {
        let plain = match direction {
            Direction::In => &self.incoming,
            Direction::Out => self.outgoing.get(cancel, || self.transpose(cancel))?,
        };
        let Some(time_column) = time_column else { return Ok(plain) };
        let build = || plain.by_time(self, time_column, cancel).map(Arc::new);
        self.column_indexes(&time_column.name).timed.get(&(direction, time_column.float), cancel, build)
    }

    fn transpose(&self, cancel: &Cancel) -> Result<Arc<Adjacency>> {
        let Adjacency { offsets: by_target, neighbors: sources, .. } = &*self.incoming;
        let offsets = count_lists(sources, self.sources, cancel)?;
        let mut target = 0;
        let targets = Ints::zeroed::<u32>(self.len(), |targets| {
            with_ints!(by_target, |by_target| {
                let target_of = |slot: usize| {
                    while by_target[target + 1].get() <= slot {
                        target += 1;
                    }
                    target
                };
                scatter(sources, &offsets, targets, target_of, cancel)
            })
        })?;
        Adjacency::new(offsets, targets, Some(Lazy::default())).map(Arc::new)
    }
}
