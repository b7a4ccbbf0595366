//! A sampler's reads of the columns that it was granted, as floats or as exact integers.

use std::ops::Range;

use tensorcell_ir::{Tensor, memory};
use tensorcell_sandbox::{ErrorKind, Meter};

use super::imports::Page;
use super::reads::{FUEL_PER_CACHE_MISS, charge_temporary};
use super::{CallError, Context, require};
use crate::memory::{PREFETCH_DISTANCE, gather, prefetch};
use crate::store::{Int, NumericColumn, check_weights, with_ints};
use crate::{Edges, NONE, Result};

/// A type that a sampler reads a column as.
pub(super) trait Value: Copy {
    /// The value of "no node".
    const MISSING: Self;

    fn read(column: &NumericColumn, row: usize) -> Self;

    fn extend(column: &NumericColumn, rows: Range<usize>, values: &mut Vec<Self>) {
        values.extend(rows.map(|row| Self::read(column, row)));
    }

    /// The time that has this [`timestamp`](NumericColumn::timestamp) in its own column.
    fn of_timestamp(timestamp: i64, is_float: bool) -> Self;

    /// Refuses a column that cannot be read as this type.
    fn check(column: &NumericColumn, name: &str) -> Result<(), ErrorKind>;

    /// Refuses values of the column `name` that are no weights.
    fn check_weights(name: &str, values: &[Self]) -> Result<()>;
}

impl Value for f64 {
    const MISSING: Self = f64::NAN;

    #[inline]
    fn read(column: &NumericColumn, row: usize) -> Self {
        column.to_f64(row)
    }

    #[inline]
    fn extend(column: &NumericColumn, rows: Range<usize>, values: &mut Vec<Self>) {
        column.extend(rows, values);
    }

    #[inline]
    fn of_timestamp(timestamp: i64, is_float: bool) -> Self {
        if is_float { f64::from_bits(timestamp.unsigned_abs()).copysign(timestamp as f64) } else { timestamp as f64 }
    }

    fn check(_: &NumericColumn, _: &str) -> Result<(), ErrorKind> {
        Ok(())
    }

    fn check_weights(name: &str, values: &[Self]) -> Result<()> {
        check_weights(name, values)
    }
}

impl Value for i64 {
    const MISSING: Self = i64::MIN;

    #[inline]
    fn read(column: &NumericColumn, row: usize) -> Self {
        column.bits(row)
    }

    #[inline]
    fn of_timestamp(timestamp: i64, _: bool) -> Self {
        timestamp
    }

    fn check(column: &NumericColumn, name: &str) -> Result<(), ErrorKind> {
        require!(!column.is_float(), "column `{name}` holds floats, not integers");
        Ok(())
    }

    fn check_weights(name: &str, values: &[Self]) -> Result<()> {
        check_weights(name, &[values.iter().copied().min().unwrap_or(0) as f64])
    }
}

/// An index on a node column of integers.
pub(crate) struct NodesByValue {
    /// In order of their values, and then of themselves.
    nodes: Vec<u32>,
    /// Each distinct value in ascending order, with where its nodes start.
    starts: Vec<(i64, u32)>,
}

impl NodesByValue {
    fn new(column: &NumericColumn) -> Self {
        let mut keyed = memory::collect((0..column.len()).map(|node| (column.bits(node), node as u32)));
        keyed.sort_unstable();
        let mut starts = Vec::new();
        for at in (0..keyed.len()).filter(|&at| at == 0 || keyed[at - 1].0 != keyed[at].0) {
            memory::push(&mut starts, (keyed[at].0, at as u32));
        }
        Self { nodes: memory::collect(keyed.into_iter().map(|(_, node)| node)), starts }
    }

    fn with(&self, value: i64) -> &[u32] {
        let start = |at: usize| self.starts.get(at).map_or(self.nodes.len(), |&(_, start)| start as usize);
        let found = self.starts.binary_search_by_key(&value, |&(value, _)| value);
        found.map_or(&[], |at| &self.nodes[start(at)..start(at + 1)])
    }
}

impl Context {
    fn check_granted(&self, name: &str) -> Result<(), ErrorKind> {
        require!(self.setup.grants(name), "column `{name:.600}` was not granted; the caller can list it in `columns`");
        Ok(())
    }

    pub(super) fn granted_of_edges(&self, edges: &Edges, name: &str) -> Result<NumericColumn, CallError> {
        self.check_granted(name)?;
        Ok(edges.column(name)?.ok_or_else(|| ErrorKind::misuse(format!("these edges have no column `{name}`")))?)
    }

    pub(super) fn granted_of_nodes(&self, meter: &mut Meter, name: &str, of: u32) -> Result<NumericColumn, CallError> {
        Ok(NumericColumn::new(self.granted_rows(meter, name, of)?, &format!("column {name:?}"))?)
    }

    /// A granted column of nodes, whose rows may have any shape.
    pub(super) fn granted_rows(&self, meter: &mut Meter, name: &str, node_type: u32) -> Result<&Tensor, ErrorKind> {
        self.check_granted(name)?;
        self.node_count(node_type)?;
        let columns = &self.setup.graph.node_types()[node_type as usize].columns;
        meter.charge_each(columns.len(), FUEL_PER_CACHE_MISS)?;
        let found = columns.iter().find(|(own, _)| own == name);
        found.map(|(_, rows)| rows).ok_or_else(|| ErrorKind::misuse(format!("these nodes have no column `{name}`")))
    }

    pub(super) fn holds_integers(&self, meter: &mut Meter, name: &str) -> Result<bool, CallError> {
        self.check_granted(name)?;
        let graph = &self.setup.graph;
        let of_edges = self.setup.visible_edge_types.iter().map(|&index| graph.edge_types()[index].edges.columns());
        let mut integers = true;
        for columns in of_edges.chain(graph.node_types().iter().map(|nodes| &nodes.columns)) {
            meter.charge_each(columns.len() + 1, FUEL_PER_CACHE_MISS)?;
            integers &= NumericColumn::find(columns, name)?.is_none_or(|column| !column.is_float());
        }
        Ok(integers)
    }

    pub(super) fn edge_values<T: Value>(&self, meter: &mut Meter, name: &str, page: Page) -> Result<Vec<T>, CallError> {
        let values = self.read_edges(meter, name, page)?;
        if self.setup.settings.weight.as_ref().is_some_and(|weight| weight == name) {
            T::check_weights(name, &values)?;
        }
        Ok(values)
    }

    fn read_edges<T: Value>(&self, meter: &mut Meter, name: &str, page: Page) -> Result<Vec<T>, CallError> {
        let (frontier, from, len) = self.page(meter, page, 4)?;
        let edges = &self.setup.graph.edge_types()[frontier.edge_type].edges;
        let lists = frontier.lists()?;
        let column = self.granted_of_edges(edges, name)?;
        T::check(&column, name)?;
        // Lists in order of time have their times beside them, where the column has them scattered.
        if let Some(timestamps) =
            lists.timestamps.as_ref().filter(|_| self.setup.settings.time.as_deref() == Some(name))
        {
            let runs = frontier.ranges(from, len);
            lists.pager.load_ranges(timestamps, runs.iter().cloned())?;
            runs.iter().for_each(|run| run.clone().step_by(8).for_each(|index| prefetch(timestamps, index)));
            let is_float = column.is_float();
            let mut values = Vec::with_capacity(len);
            for run in runs {
                values.extend(timestamps[run].iter().map(|&timestamp| T::of_timestamp(timestamp, is_float)));
            }
            return Ok(values);
        }
        let by_index = meter.untimed(|| lists.slots(edges, &self.cancel))?;
        column.load_through(&lists.pager, by_index, || frontier.ranges(from, len))?;
        let Some(by_index) = by_index else {
            // Prefetch all runs first, so that their cache misses overlap.
            frontier.runs(from, len, |_, run| run.step_by(16).for_each(|slot| column.prefetch(slot)));
            let mut values = Vec::with_capacity(len);
            frontier.runs(from, len, |_, run| T::extend(&column, run, &mut values));
            return Ok(values);
        };
        let mut indices = Vec::with_capacity(len);
        frontier.runs(from, len, |_, run| indices.extend(run));
        let slots: Vec<_> =
            with_ints!(by_index, |all| gather(all, &indices).map(|slot| slot.map_or(0, Int::get)).collect());
        let value = |at: usize| {
            column.prefetch(slots.get(at + 4 * PREFETCH_DISTANCE).copied().unwrap_or(0));
            T::read(&column, slots[at])
        };
        Ok((0..slots.len()).map(value).collect())
    }

    pub(super) fn node_values<T: Value>(
        &self,
        meter: &mut Meter,
        name: &str,
        node_type: u32,
        nodes: &[u32],
    ) -> Result<Vec<T>, CallError> {
        charge_temporary(meter, nodes.len(), 8, FUEL_PER_CACHE_MISS)?;
        self.check_nodes(node_type as usize, nodes)?;
        let column = self.granted_of_nodes(meter, name, node_type)?;
        T::check(&column, name)?;
        column.load(self.setup.graph.pager(), nodes.iter().map(|&node| node as usize))?;
        Ok(nodes.iter().map(|&node| if node == NONE { T::MISSING } else { T::read(&column, node as usize) }).collect())
    }

    /// The caller's numbers of the edges on a page.
    pub(super) fn edge_ids(&self, meter: &mut Meter, page: Page) -> Result<Vec<i64>, CallError> {
        let (frontier, from, len) = self.page(meter, page, FUEL_PER_CACHE_MISS)?;
        let edges = &self.setup.graph.edge_types()[frontier.edge_type].edges;
        let slots = meter.untimed(|| frontier.lists().map(|lists| lists.slots(edges, &self.cancel)))??;
        let mut indices = Vec::with_capacity(len);
        frontier.runs(from, len, |_, run| indices.extend(run));
        let mut ids = Vec::new();
        frontier.lists()?.append_slots(slots, &indices, &mut ids)?;
        edges.slots_to_ids(&mut ids)?;
        Ok(ids)
    }

    /// For each value in turn, the nodes that have it in a column of integers, in order.
    pub(super) fn nodes_with(
        &self,
        meter: &mut Meter,
        name: &str,
        node_type: u32,
        values: &[i64],
    ) -> Result<Vec<u32>, CallError> {
        let column = self.granted_of_nodes(meter, name, node_type)?;
        i64::check(&column, name)?;
        let sort = || {
            column.verify(self.setup.graph.pager(), &self.cancel)?;
            Ok(NodesByValue::new(&column))
        };
        let sorted = meter.untimed(|| self.setup.nodes_by_value.get(&(node_type, name.into()), &self.cancel, sort))?;
        let mut found = Vec::new();
        for &value in values {
            let nodes = sorted.with(value);
            meter.charge(64 * FUEL_PER_CACHE_MISS + nodes.len() as u64)?;
            meter.allocate(size_of_val(nodes))?;
            memory::append(&mut found, nodes);
        }
        meter.release(size_of_val(&found[..]));
        Ok(found)
    }
}
