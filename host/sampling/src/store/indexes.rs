//! Shares the indexes that one process has built with others, directly or through a file, so that a machine holds them once.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tensorcell_ir::{Name, Tensor};
use tensorcell_sandbox::Cancel;

use super::lazy::Lazy;
use super::{Adjacency, Columns, Constraint, Direction, Edges};
use crate::error::ensure;
use crate::memory::SharedArray;
use crate::{Error, Result};

/// What has been built for one order of the edges. Files store these, so the names and meanings of the parts are fixed.
pub struct Index {
    /// The direction of the lists.
    pub direction: Direction,
    /// The time column that orders them, and whether it is compared as floats.
    pub clock: Option<(Name, bool)>,
    /// The parts of the lists that the edges themselves do not have.
    pub arrays: Columns,
    /// Running sums, by weight column.
    pub sums: Columns,
}

impl Edges {
    /// The indexes that have been built so far.
    #[doc(hidden)]
    pub fn indexes(&self) -> Vec<Index> {
        let index = |direction, clock: Option<(Name, bool)>, lists: &Adjacency| {
            let outward = direction == Direction::Out;
            let timed = clock.is_some();
            let parts = [
                ("offsets", (outward && !timed).then_some(&lists.offsets.0)),
                ("neighbors", (outward || timed).then_some(&lists.neighbors.0)),
                ("slots", lists.slots.as_ref().and_then(Lazy::ready).map(|slots| &slots.0)),
                ("timestamps", lists.timestamps.as_ref().map(SharedArray::tensor)),
                ("slots-by-id", self.slots_by_id.ready().filter(|_| !outward && !timed).map(|slots| &slots.0)),
            ];
            let arrays = parts.into_iter().filter_map(|(name, array)| Some((name.into(), array?.clone()))).collect();
            let sums_of = |name: &Name| Some((name.clone(), self.sums_of(lists, name).ready()?.tensor().clone()));
            let sums = self.columns.iter().filter_map(|(name, _)| sums_of(name));
            Index { direction, clock, arrays, sums: sums.collect() }
        };
        let mut all = vec![index(Direction::In, None, &self.incoming)];
        all.extend(self.outgoing.ready().map(|lists| index(Direction::Out, None, lists)));
        for (name, indexes) in self.column_indexes.ready() {
            let timed = indexes.timed.ready();
            all.extend(timed.map(|(&(direction, float), lists)| index(direction, Some((name.clone(), float)), lists)));
        }
        all
    }

    /// Borrows what [`indexes`](Self::indexes) gave for the same edges, in its order, in place of building it.
    #[doc(hidden)]
    pub fn adopt(&self, index: Index) -> Result<()> {
        self.adopt_from(index, false)
    }

    /// Like [`adopt`](Self::adopt), for an index from a file.
    #[doc(hidden)]
    pub fn adopt_stored(&self, index: Index) -> Result<()> {
        self.adopt_from(index, true)
    }

    fn adopt_from(&self, Index { direction, clock, arrays, sums }: Index, is_stored: bool) -> Result<()> {
        let fits = |(name, array): &(Name, Tensor)| {
            array.shape() == [if name == "offsets" { self.sources + 1 } else { self.len() }]
        };
        ensure!(
            arrays.iter().all(fits) && sums.iter().all(|(_, sums)| sums.shape() == [self.len()]),
            "an index belongs to other edges"
        );
        let find = |part: &str| arrays.iter().find(|(name, _)| name == part).map(|(_, array)| array);
        let need = |part| find(part).ok_or_else(|| Error::Invalid(format!("an index lacks its {part}")));
        let never = &Cancel::default();
        let ints = |part, constraint| self.pager().ints(need(part)?, constraint, part, never);
        let slots = |part| ints(part, Constraint::Below(self.len()));
        let lists = |offsets| {
            let neighbors = Constraint::Below(self.counts()[usize::from(direction == Direction::Out)]);
            // Slots can be built later only for offsets that are known to match the edges, as a file's may not.
            let is_lazy = find("slots").is_none() && clock.is_none() && !is_stored;
            let slots = if is_lazy { Lazy::default() } else { slots("slots")?.into() };
            Adjacency::new(offsets, ints("neighbors", neighbors)?, Some(slots), self.pager())
        };

        if direction == Direction::Out && clock.is_none() {
            self.outgoing.get(never, || lists(ints("offsets", Constraint::Offsets(self.len()))?).map(Arc::new))?;
        }
        let mut own = self.adjacency(direction, None, never)?;
        if let Some((name, float)) = &clock {
            let mut timed = lists(own.offsets.clone())?;
            timed.timestamps = Some(SharedArray::borrow(need("timestamps")?)?);
            timed.time_column = Some(name.clone());
            own = self.column_indexes(name).timed.get(&(direction, *float), never, || Ok(timed.into()))?;
        }
        if find("slots-by-id").is_some() {
            self.slots_by_id.get(never, || slots("slots-by-id"))?;
        }
        sums.iter().try_for_each(|(name, sums)| {
            // The weights were checked when they were summed.
            self.column_indexes(name).has_valid_weights.store(true, Relaxed);
            self.sums_of(own, name).get(never, || SharedArray::borrow(sums)).map(drop)
        })
    }
}
