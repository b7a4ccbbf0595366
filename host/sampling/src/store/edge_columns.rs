//! The columns of one type of edges, and the indexes that depend on their values.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tensorcell_ir::{Bytes, Name, Tensor};
use tensorcell_sandbox::Cancel;

use super::adjacency::unique_id;
use super::column::{check_columns, merged};
use super::{Adjacency, Columns, Direction, Edges, Ints, Lazy, LazyMap, NumericColumn};
use crate::Result;
use crate::features::{copy_rows, row_width};
use crate::memory::{SharedArray, Zeroed};

/// What has been built from one column, of the edges or of the nodes at their ends. Graphs with that column share it.
pub(super) struct ColumnIndexes {
    id: u64,
    /// Whether the column was added to an existing graph, and so may be replaced after a single batch.
    pub is_short_lived: bool,
    pub has_valid_weights: AtomicBool,
    /// How many weights have been summed for lack of `sums`.
    pub summed: AtomicUsize,
    /// The running sums within each list, by the ids of the [`Adjacency`] and of the weights' indexes.
    sums: LazyMap<[u64; 2], SharedArray<f64>>,
    /// The lists in order of this column, by direction and by whether it is compared as floats.
    pub timed: LazyMap<(Direction, bool), Arc<Adjacency>>,
}

impl Default for ColumnIndexes {
    fn default() -> Self {
        Self {
            id: unique_id(),
            is_short_lived: false,
            has_valid_weights: AtomicBool::new(false),
            summed: AtomicUsize::new(0),
            sums: LazyMap::default(),
            timed: LazyMap::default(),
        }
    }
}

/// A column with its rows in order of id, in order of slot.
pub(super) fn in_slot_order(column: &Tensor, ids: Option<&Ints>, cancel: &Cancel) -> Result<Tensor> {
    let id = |slot: usize| ids.map_or(slot, |ids| ids.get(slot));
    let mut rows = Zeroed::<u8>::new(column.bytes().len())?;
    copy_rows(column.bytes(), row_width(column), column.shape()[0], id, &mut rows, cancel)?;
    Ok(Tensor::from_bytes(column.dtype(), column.shape(), Bytes::from_owner(rows))?)
}

impl Edges {
    /// The columns. Those from [`Graph::with_columns`](super::Graph::with_columns) are in order of id, and the others
    /// in the order of the neighbours in [`csc`](Self::csc).
    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// The columns, all in the order of the neighbours in [`csc`](Self::csc).
    pub fn csc_columns(&self, cancel: &Cancel) -> Result<Columns> {
        let arrange = |(name, column): &(Name, Tensor)| match self.rows_of(name) {
            Some(ids) => {
                self.pager().verify(ids.0.bytes(), cancel)?;
                Ok((name.clone(), in_slot_order(column, Some(ids), cancel)?))
            }
            None => Ok((name.clone(), column.clone())),
        };
        self.columns.iter().map(arrange).collect()
    }

    /// The row of a column for each slot, unless the two are the same.
    pub(crate) fn rows_of(&self, column: &str) -> Option<&Ints> {
        self.ids.as_ref().filter(|_| self.in_id_order.iter().any(|name| name == column))
    }

    /// The column of this name, if there is one, to be read by slot.
    pub(crate) fn column(&self, name: &str) -> Result<Option<NumericColumn>> {
        Ok(NumericColumn::find(&self.columns, name)?.map(|column| column.through(self.rows_of(name))))
    }

    pub(super) fn column_indexes(&self, name: &Name) -> &Arc<ColumnIndexes> {
        self.column_indexes.get_or_default(name)
    }

    /// The running sums of a column of weights in `lists`.
    ///
    /// In order of time they depend on two columns. The newer one holds them, so that replacing either frees them.
    pub(super) fn sums_of(&self, lists: &Adjacency, name: &Name) -> &Lazy<SharedArray<f64>> {
        let weights = self.column_indexes(name);
        let times = lists.time_column.as_ref().map(|time| self.column_indexes(time));
        let newest = times.into_iter().chain([weights]).max_by_key(|indexes| (indexes.is_short_lived, indexes.id));
        newest.unwrap_or(weights).sums.entry(&[lists.id, weights.id])
    }

    /// The same edges with these columns, in order of id. `at_ends` has each column of the nodes at their ends, and
    /// whether it is new.
    pub(super) fn with_columns(&self, added: Columns, at_ends: &[(&Name, bool)]) -> Result<Self> {
        check_columns(&added, self.len(), "edges")?;
        let is_added = |name: &Name| added.iter().any(|(own, _)| own == name);
        let is_new = |name: &Name| is_added(name) || at_ends.contains(&(name, true));
        let mut in_id_order = Vec::from_iter(self.in_id_order.iter().filter(|name| !is_added(name)).cloned());
        in_id_order.extend(added.iter().map(|(name, _)| name.clone()));
        let columns = merged(&self.columns, &added);

        let indexes_of = |name: &Name| {
            let fresh = || Arc::new(ColumnIndexes { is_short_lived: true, ..ColumnIndexes::default() });
            (name.clone(), if is_new(name) { fresh() } else { self.column_indexes(name).clone() })
        };
        let names = columns.iter().map(|(name, _)| name).chain(at_ends.iter().map(|(name, _)| *name));
        Ok(Self {
            incoming: self.incoming.clone(),
            ids: self.ids.clone(),
            sources: self.sources,
            sorted: self.sorted,
            outgoing: self.outgoing.clone(),
            slots_by_id: self.slots_by_id.clone(),
            column_indexes: names.map(indexes_of).collect(),
            columns,
            in_id_order,
        })
    }
}
