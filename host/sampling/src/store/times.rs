//! The columns that hold times.

use tensorcell_ir::Name;
use tensorcell_sandbox::Cancel;

use super::{Direction, Graph, NumericColumn};
use crate::Result;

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

impl Graph {
    /// The times of an edge type's lists: its own, or else its neighbours'.
    pub(crate) fn time_column(
        &self,
        edge_type: usize,
        direction: Direction,
        name: &Name,
    ) -> Result<Option<TimeColumn>> {
        let edge_type = &self.edge_types()[edge_type];
        let own = edge_type.edges.column(name)?;
        let of_neighbors = own.is_none();
        let times = own.or(NumericColumn::find(&self.node_types()[edge_type.ends(direction).1].columns, name)?);
        Ok(times.map(|times| TimeColumn { name: name.clone(), float: times.is_float(), times, of_neighbors }))
    }

    /// Refuses times that cannot be compared exactly, among those of the nodes and of these edge types.
    pub(crate) fn check_times(&self, name: &Name, edge_types: &[usize], cancel: &Cancel) -> Result<()> {
        let of_edges = edge_types.iter().map(|&index| &self.edge_types()[index].edges);
        // Times that an index is ordered by were checked before it was built.
        let unchecked = of_edges.filter(|edges| edges.column_indexes(name).timed.ready().next().is_none());
        let of_nodes = self.node_types().iter().map(|nodes| NumericColumn::find(&nodes.columns, name));
        for times in unchecked.map(|edges| edges.column(name)).chain(of_nodes) {
            if let Some(times) = times?.filter(NumericColumn::may_hold_invalid_times) {
                times.verify(self.pager(), cancel)?;
                times.check_times(&format!("the times in column {name:?}"))?;
            }
        }
        Ok(())
    }
}
