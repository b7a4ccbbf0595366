//! The edges of one type, as lists of in-neighbours, and how they are built.

use std::sync::Arc;

use tensorcell_ir::{Name, Tensor, memory};
use tensorcell_sandbox::Cancel;

use super::adjacency::Adjacency;
use super::column::check_columns;
use super::edge_columns::{ColumnIndexes, in_slot_order};
use super::ints::filled;
use super::lazy::{Lazy, LazyMap};
use super::{Columns, Constraint, Int, Ints, Pager, with_ints};
use crate::error::{ensure, poll};
use crate::memory::{PREFETCH_DISTANCE, Zeroed, prefetch};
use crate::{NONE, Result};

/// The most nodes of one type, and the most edges of one type at one node.
pub const MAX_NODES: usize = NONE as usize;

/// Which edges of a node are meant.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Direction {
    /// Those that end at it.
    #[default]
    In,
    /// Those that start at it.
    Out,
}

/// Edges in compressed-column form, with their columns and whatever indexes have been needed.
///
/// An edge's *slot* is its place in that form; its *id* is its place in the caller's order.
pub struct Edges {
    pub(crate) incoming: Arc<Adjacency>,
    /// The id in each slot, unless the two are the same.
    pub(crate) ids: Option<Ints>,
    /// By slot, except those that `in_id_order` names.
    pub(super) columns: Columns,
    pub(super) in_id_order: Vec<Name>,
    pub(crate) sources: usize,
    /// Whether every list is in order of id, and so can be searched.
    pub(super) sorted: bool,
    pub(super) outgoing: Arc<Lazy<Arc<Adjacency>>>,
    pub(super) slots_by_id: Arc<Lazy<Ints>>,
    pub(super) column_indexes: LazyMap<Name, Arc<ColumnIndexes>>,
}

/// The arrays of [`Edges::from_csc`], with what their file says about them.
pub struct StoredEdges<'a> {
    /// Where each list starts.
    pub offsets: &'a Tensor,
    /// The sources.
    pub neighbors: &'a Tensor,
    /// The id in each slot, unless the two are the same.
    pub ids: Option<&'a Tensor>,
    /// Whether every list is in ascending order, if that is known.
    pub sorted: Option<bool>,
    /// The file's arrays.
    pub pager: &'a Pager,
}

/// The smallest node count for which all these ids are valid. `what` names an array in errors.
pub fn node_count_for(arrays: &[(&Tensor, &str)]) -> Result<usize> {
    arrays.iter().try_fold(0, |count, (array, what)| {
        let ints = Ints::below(array, MAX_NODES, what)?;
        Ok(count.max(ints.largest().map_or(0, |largest| largest + 1)))
    })
}

impl Edges {
    /// Edge `i` runs from `sources[i]` to `targets[i]`, and has row `i` of each column. All of it is copied.
    ///
    /// `counts` are the numbers of source and of target nodes.
    pub fn from_pairs(
        sources: &Tensor,
        targets: &Tensor,
        counts: [usize; 2],
        columns: Columns,
        cancel: &Cancel,
    ) -> Result<Self> {
        check_counts(counts)?;
        let sources = Ints::below(sources, counts[0], "sources")?;
        let targets = Ints::below(targets, counts[1], "targets")?;
        let len = sources.len();
        ensure!(len == targets.len(), "there are {len} sources but {} targets", targets.len());
        check_columns(&columns, len, "edges")?;

        let offsets = count_lists(&targets, counts[1], cancel)?;
        let ids = match with_ints!(targets, |targets| targets.is_sorted()) {
            true => None,
            false => Some(filled!(len, len, |ids| scatter(&targets, &offsets, ids, |id| id, cancel))?),
        };
        let neighbors = Ints::zeroed::<u32>(len, |neighbors| {
            with_ints!(sources, |sources| scatter(&targets, &offsets, neighbors, |id| sources[id].get(), cancel))
        })?;
        let arrange = |(name, column)| Ok((name, in_slot_order(&column, ids.as_ref(), cancel)?));
        let columns = columns.into_iter().map(arrange).collect::<Result<_>>()?;
        Self::assemble(
            Adjacency::new(offsets, neighbors, None, &Pager::default())?,
            ids,
            None,
            counts[0],
            columns,
            cancel,
        )
    }

    /// The in-neighbours of `v` are `neighbors[offsets[v]..offsets[v + 1]]`, among `sources` nodes.
    ///
    /// Columns and `ids`, if there are any, are parallel to `neighbors`. Nothing is copied, so the arrays must not
    /// change.
    pub fn from_csc(
        offsets: &Tensor,
        neighbors: &Tensor,
        ids: Option<&Tensor>,
        sources: usize,
        columns: Columns,
        cancel: &Cancel,
    ) -> Result<Self> {
        let arrays = StoredEdges { offsets, neighbors, ids, sorted: None, pager: &Pager::default() };
        Self::from_stored(arrays, sources, columns, cancel)
    }

    /// Like [`from_csc`](Self::from_csc), but leaves it to the pager to check each block when it is first read.
    #[doc(hidden)]
    pub fn from_stored(arrays: StoredEdges<'_>, sources: usize, columns: Columns, cancel: &Cancel) -> Result<Self> {
        let StoredEdges { offsets, neighbors, ids, sorted, pager } = arrays;
        let len = neighbors.len();
        check_counts([sources, offsets.len().saturating_sub(1)])?;
        let neighbors = pager.ints(neighbors, Constraint::Below(sources), "indices", cancel)?;
        let offsets = pager.ints(offsets, Constraint::Offsets(len), "indptr", cancel)?;
        let ids = ids.map(|ids| pager.ints(ids, Constraint::Below(len), "edge ids", cancel)).transpose()?;
        ensure!(
            ids.as_ref().is_none_or(|ids| ids.len() == len),
            "there must be an edge id for each of the {len} indices"
        );
        check_columns(&columns, len, "edges")?;
        // The file's word is taken only to leave its lists unread.
        let sorted = sorted.filter(|_| pager.is_deferred(neighbors.0.bytes()));
        Self::assemble(Adjacency::new(offsets, neighbors, None, pager)?, ids, sorted, sources, columns, cancel)
    }

    fn assemble(
        incoming: Adjacency,
        ids: Option<Ints>,
        sorted: Option<bool>,
        sources: usize,
        columns: Columns,
        cancel: &Cancel,
    ) -> Result<Self> {
        let sorted = sorted.map_or_else(|| incoming.has_sorted_lists(cancel), Ok)?;
        Ok(Self {
            incoming: incoming.into(),
            ids,
            columns,
            in_id_order: Vec::new(),
            sources,
            sorted,
            outgoing: Arc::default(),
            slots_by_id: Arc::default(),
            column_indexes: LazyMap::default(),
        })
    }

    /// How many edges there are.
    pub fn len(&self) -> usize {
        self.incoming.neighbors.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The numbers of source and of target nodes.
    pub fn counts(&self) -> [usize; 2] {
        [self.sources, self.incoming.len()]
    }

    /// Whether each target's sources are in ascending order.
    pub fn is_sorted(&self) -> bool {
        self.sorted
    }

    /// Refuses a file that wrongly says that its lists are sorted.
    pub(super) fn verify_order(&self, cancel: &Cancel) -> Result<()> {
        let is_claimed = self.sorted && self.pager().holds(self.incoming.neighbors.0.bytes());
        if is_claimed && !self.incoming.has_sorted_lists(cancel)? {
            return Err(self.pager().damaged("its lists are not sorted, though its header says so"));
        }
        Ok(())
    }

    pub(crate) fn pager(&self) -> &Pager {
        &self.incoming.pager
    }

    /// The offsets, neighbours and ids from which [`from_csc`](Self::from_csc) makes the same edges again.
    ///
    /// Call [`Graph::verify`](super::Graph::verify) before reading those of a file.
    pub fn csc(&self) -> (&Tensor, &Tensor, Option<&Tensor>) {
        (&self.incoming.offsets.0, &self.incoming.neighbors.0, self.ids.as_ref().map(|ids| &ids.0))
    }

    /// The slot of each id, unless the two are the same.
    pub(crate) fn slots_by_id(&self, cancel: &Cancel) -> Result<Option<&Ints>> {
        let Some(ids) = &self.ids else { return Ok(None) };
        let slots = self.slots_by_id.get(cancel, || {
            self.pager().verify(ids.0.bytes(), cancel)?;
            filled!(ids.len(), ids.len(), |slots| (0..ids.len()).try_for_each(|slot| {
                slots[ids.get(slot)] = Int::of(slot);
                poll(cancel, slot)
            }))
        });
        slots.map(Some)
    }

    /// The slots of the edges with these ids, which must be in range.
    pub(crate) fn slots_of(&self, ids: Vec<usize>, cancel: &Cancel) -> Result<Vec<usize>> {
        let by_id = if ids.is_empty() { None } else { self.slots_by_id(cancel)? };
        let Some(slots) = by_id else { return Ok(ids) };
        self.pager().look_up(slots, &ids)
    }

    /// Replaces slots, which must be in range, by the ids of their edges.
    pub(crate) fn slots_to_ids(&self, slots: &mut [i64]) -> Result<()> {
        let Some(ids) = &self.ids else { return Ok(()) };
        with_ints!(ids, |ids| {
            self.pager().load(ids, slots.iter().map(|&slot| slot as usize))?;
            for at in 0..slots.len() {
                prefetch(ids, slots.get(at + PREFETCH_DISTANCE).map_or(0, |&later| later as usize));
                slots[at] = ids[slots[at] as usize].get() as i64;
            }
        });
        Ok(())
    }

    /// The sources and the targets of the edges in these slots, which must be in range.
    pub(crate) fn ends(&self, slots: &[usize]) -> Result<[Vec<usize>; 2]> {
        let Adjacency { offsets, neighbors, pager, .. } = &*self.incoming;
        let mut targets = memory::zeroed(slots.len());
        let lens = memory::collect(slots.iter().map(|_| self.incoming.len() as u32));
        // Without the first offset, which is 0, a search ends at the target itself.
        with_ints!(offsets, |offsets| pager
            .search(&offsets[1..], &mut targets, &lens, |at, end| end.get() <= slots[at]))?;
        Ok([pager.look_up(neighbors, slots)?, targets])
    }
}

fn check_counts(counts: [usize; 2]) -> Result<()> {
    let most = counts[0].max(counts[1]);
    ensure!(most <= MAX_NODES, "{most} nodes of one type are more than the limit of {MAX_NODES}");
    Ok(())
}

/// The offsets of `lists` lists, when item `i` goes to list `keys[i]`.
pub(super) fn count_lists(keys: &Ints, lists: usize, cancel: &Cancel) -> Result<Ints> {
    fn count<K: Int, O: Int>(keys: &[K], offsets: &mut [O], cancel: &Cancel) -> Result<()> {
        for (at, key) in keys.iter().enumerate() {
            poll(cancel, at)?;
            prefetch(offsets, keys.get(at + PREFETCH_DISTANCE).map_or(0, |key| key.get() + 1));
            offsets[key.get() + 1] = O::of(offsets[key.get() + 1].get() + 1);
        }
        (1..offsets.len()).for_each(|list| offsets[list] = O::of(offsets[list].get() + offsets[list - 1].get()));
        Ok(())
    }
    filled!(lists + 1, keys.len(), |offsets| with_ints!(keys, |keys| count(keys, offsets, cancel)))
}

/// Writes `value(i)` into list `keys[i]`, for each `i` in order.
pub(super) fn scatter<T: Int>(
    keys: &Ints,
    offsets: &Ints,
    out: &mut [T],
    mut value: impl FnMut(usize) -> usize,
    cancel: &Cancel,
) -> Result<()> {
    fn run<K: Int, O: Int, T: Int>(
        keys: &[K],
        offsets: &[O],
        out: &mut [T],
        mut value: impl FnMut(usize) -> usize,
        cancel: &Cancel,
    ) -> Result<()> {
        let mut ends = Zeroed::new(offsets.len())?;
        let ends: &mut [O] = &mut ends;
        ends.copy_from_slice(offsets);
        for (at, key) in keys.iter().enumerate() {
            poll(cancel, at)?;
            if let Some(far) = keys.get(at + 2 * PREFETCH_DISTANCE) {
                prefetch(ends, far.get());
                prefetch(out, ends[keys[at + PREFETCH_DISTANCE].get()].get());
            }
            let end = &mut ends[key.get()];
            out[end.get()] = T::of(value(at));
            *end = O::of(end.get() + 1);
        }
        Ok(())
    }
    with_ints!(keys, |keys| with_ints!(offsets, |offsets| run(keys, offsets, out, &mut value, cancel)))
}
