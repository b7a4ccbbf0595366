//! The orders in which edges are read: by target, by source, and either of those by time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tensorcell_ir::{Name, memory};
use tensorcell_sandbox::Cancel;

use super::edges::{count_lists, scatter};
use super::ints::filled;
use super::lazy::Lazy;
use super::{Direction, Edges, Int, Ints, MAX_NODES, Pager, TimeColumn, with_ints};
use crate::error::{ensure, poll};
use crate::memory::{SharedArray, Zeroed, prefetch, start_prefetching};
use crate::{Error, Result};

/// A list of neighbours for each node. An *index* is a place in `neighbors`.
///
/// Each list is in order of time, if it has times, and then of slot.
pub(crate) struct Adjacency {
    pub offsets: Ints,
    pub neighbors: Ints,
    /// The slot at each index, unless the two are the same. Random walks do not need it, so it is built lazily.
    pub(super) slots: Option<Lazy<Ints>>,
    pub timestamps: Option<SharedArray<i64>>,
    /// The column that the timestamps are from.
    pub(super) time_column: Option<Name>,
    /// Unique in the process, as the key of what is built on this order.
    pub id: u64,
    /// Loads the arrays that are in a file.
    pub pager: Pager,
}

/// A number that is higher than all earlier ones in this process.
pub(super) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Adjacency {
    pub(super) fn new(offsets: Ints, neighbors: Ints, slots: Option<Lazy<Ints>>, pager: &Pager) -> Result<Self> {
        let adjacency = Self {
            offsets,
            neighbors,
            slots,
            timestamps: None,
            time_column: None,
            id: unique_id(),
            pager: pager.clone(),
        };
        let fits = |node| adjacency.list(node).len() < MAX_NODES;
        // The pager checks the same of each block.
        let is_deferred = pager.is_deferred(adjacency.offsets.0.bytes());
        ensure!(
            adjacency.neighbors.len() < MAX_NODES || is_deferred || (0..adjacency.len()).all(fits),
            "a node has {MAX_NODES} edges or more"
        );
        Ok(adjacency)
    }

    /// The number of lists.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Verifies the offsets and the neighbours, before a scan.
    pub fn verify(&self, cancel: &Cancel) -> Result<()> {
        self.pager.verify(self.offsets.0.bytes(), cancel)?;
        self.pager.verify(self.neighbors.0.bytes(), cancel)
    }

    /// Whether every list is in ascending order.
    pub fn has_sorted_lists(&self, cancel: &Cancel) -> Result<bool> {
        self.verify(cancel)?;
        for node in 0..self.len() {
            poll(cancel, node)?;
            if !with_ints!(self.neighbors, |neighbors| neighbors[self.list(node)].is_sorted()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Like [`list`](Self::list), and loads the two offsets.
    #[inline]
    pub fn load_list(&self, node: usize) -> Result<Range<usize>> {
        Ok(self.pager.get(&self.offsets, node)?..self.pager.get(&self.offsets, node + 1)?)
    }

    /// Loads the neighbours at the ranges that `indices` gives.
    #[inline]
    pub fn load_neighbors(&self, indices: impl FnOnce() -> Vec<Range<usize>>) -> Result<()> {
        if self.pager.is_ready(self.neighbors.0.bytes()) {
            return Ok(());
        }
        with_ints!(self.neighbors, |neighbors| self.pager.load_ranges(neighbors, indices().iter().cloned()))
    }

    /// Loads the offsets and the neighbours of these nodes.
    pub fn load_whole_lists(&self, nodes: &[u32]) -> Result<()> {
        if [&self.offsets, &self.neighbors].iter().all(|ints| self.pager.is_ready(ints.0.bytes())) {
            return Ok(());
        }
        let mut starts = Vec::new();
        let mut lens = Vec::new();
        self.lists(nodes, &mut starts, &mut lens)?;
        self.load_neighbors(|| starts.iter().zip(&lens).map(|(&start, &len)| start..start + len as usize).collect())
    }

    /// The offsets must have been verified.
    #[inline]
    pub fn list(&self, node: usize) -> Range<usize> {
        with_ints!(self.offsets, |offsets| offsets[node].get()..offsets[node + 1].get())
    }

    /// Appends where each node's list starts and how long it is. A node out of range has an empty one.
    pub fn lists(&self, nodes: &[u32], starts: &mut Vec<usize>, lens: &mut Vec<u32>) -> Result<()> {
        let first = starts.len();
        memory::reserve(starts, nodes.len());
        memory::reserve(lens, nodes.len());
        starts.resize(first + nodes.len(), 0);
        with_ints!(self.offsets, |offsets| {
            self.pager.load(offsets, nodes.iter().flat_map(|&node| [node as usize, node as usize + 1]))?;
            let distance = start_prefetching(offsets, nodes.iter().map(|&node| node as usize));
            lens.extend(nodes.iter().zip(&mut starts[first..]).enumerate().map(|(at, (&node, start))| {
                if let Some(&later) = nodes.get(at + distance) {
                    prefetch(offsets, later as usize);
                    prefetch(offsets, later as usize + 1);
                }
                let Some(&[from, to]) = offsets.get(node as usize..node as usize + 2) else { return 0 };
                *start = from.get();
                to.saturating_sub(from).get() as u32
            }))
        });
        Ok(())
    }

    /// The slot at each index, unless the two are the same.
    pub fn slots(&self, edges: &Edges, cancel: &Cancel) -> Result<Option<&Ints>> {
        let sources = &edges.incoming.neighbors;
        let len = edges.len();
        let build = || {
            edges.incoming.verify(cancel)?;
            filled!(len, len, |slots| scatter(sources, &self.offsets, slots, |slot| slot, cancel))
        };
        self.slots.as_ref().map(|slots| slots.get(cancel, build)).transpose()
    }

    /// Appends the slot at each index. `slots` is what [`slots`](Self::slots) gave.
    #[inline]
    pub fn append_slots(&self, slots: Option<&Ints>, indices: &[usize], out: &mut Vec<i64>) -> Result<()> {
        memory::reserve(out, indices.len());
        match slots {
            Some(slots) => with_ints!(slots, |slots| out
                .extend(self.pager.gather(slots, indices)?.map(|slot| slot.map_or(0, Int::get) as i64))),
            None => out.extend(indices.iter().map(|&slot| slot as i64)),
        }
        Ok(())
    }

    /// Like [`slots`](Self::slots), for a scan.
    pub fn verified_slots(&self, edges: &Edges, cancel: &Cancel) -> Result<Option<&Ints>> {
        let slots = self.slots(edges, cancel)?;
        slots.map_or(Ok(()), |slots| self.pager.verify(slots.0.bytes(), cancel))?;
        Ok(slots)
    }

    fn by_time(&self, edges: &Edges, time_column: &TimeColumn, cancel: &Cancel) -> Result<Self> {
        let old_slots = self.verified_slots(edges, cancel)?;
        self.verify(cancel)?;
        time_column.times.verify(&self.pager, cancel)?;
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
        let timed = Self::new(self.offsets.clone(), Ints(neighbors.into_tensor()), Some(slots.into()), &self.pager)?;
        Ok(Self { timestamps: Some(timestamps.into()), time_column: Some(time_column.name.clone()), ..timed })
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

    /// The index of each of these slots in the lists that [`adjacency`](Self::adjacency) gives.
    pub(crate) fn indices_of(
        &self,
        slots: &[usize],
        direction: Direction,
        time_column: Option<&TimeColumn>,
        cancel: &Cancel,
    ) -> Result<Vec<usize>> {
        let lists = self.adjacency(direction, time_column, cancel)?;
        let Some(by_index) = lists.slots(self, cancel)? else { return Ok(memory::copy(slots)) };
        let pager = self.pager();
        let [sources, targets] = self.ends(slots)?;
        let (nodes, neighbors) = if direction == Direction::In { (targets, sources) } else { (sources, targets) };
        if let Some(TimeColumn { times, of_neighbors, .. }) = time_column {
            times.load(pager, if *of_neighbors { &neighbors } else { slots }.iter().copied())?;
        }
        let key_at = |index| {
            let timestamp = lists.timestamps.as_ref().map(|timestamps| pager.element(timestamps, index)).transpose()?;
            Ok::<_, Error>((timestamp, pager.get(by_index, index)?))
        };
        memory::try_collect(slots.iter().enumerate().map(|(at, &slot)| {
            poll(cancel, at)?;
            let wanted = (time_column.map(|time_column| time_column.timestamp(slot, neighbors[at])), slot);
            let mut range = lists.load_list(nodes[at])?;
            while !range.is_empty() {
                let middle = range.start.midpoint(range.end);
                match key_at(middle)?.cmp(&wanted) {
                    std::cmp::Ordering::Less => range.start = middle + 1,
                    std::cmp::Ordering::Equal => return Ok(middle),
                    std::cmp::Ordering::Greater => range.end = middle,
                }
            }
            Err(pager.damaged("an index does not match the edges"))
        }))
    }

    fn transpose(&self, cancel: &Cancel) -> Result<Arc<Adjacency>> {
        self.incoming.verify(cancel)?;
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
        Adjacency::new(offsets, targets, Some(Lazy::default()), self.pager()).map(Arc::new)
    }
}
