//! Gives callers a graph's labels, columns and edges, verified and in their own order.

use tensorcell_ir::{Tensor, memory};
use tensorcell_sandbox::Cancel;

use super::{Columns, Edges, Graph, Ints, Pager};
use crate::error::poll;
use crate::features::FeatureRows;
use crate::pool::Pool;
use crate::{Error, Result};

fn find<'a>(columns: &'a Columns, name: &str, kind: &'static str) -> Result<&'a Tensor> {
    let found = columns.iter().find(|(own, _)| own == name).map(|(_, column)| column);
    found.ok_or_else(|| Error::unknown(kind, name, columns.iter().map(|(own, _)| own.as_str())))
}

fn of_type<T>(types: &[T], index: usize) -> Result<&T> {
    types.get(index).ok_or_else(|| Error::Invalid("a type is out of range".into()))
}

/// A copy of some rows of a column, or without `rows` the column itself.
fn take(column: &Tensor, name: &str, rows: Option<Vec<usize>>, pager: &Pager, cancel: &Cancel) -> Result<Tensor> {
    let Some(rows) = rows else { return pager.verify(column.bytes(), cancel).map(|()| column.clone()) };
    let rows = memory::collect(rows.into_iter().map(|row| row as i64));
    FeatureRows::from_tensor(0, &name.into(), column).gather(&rows, &Pool::new(0), pager, cancel)
}

impl Graph {
    /// The original id of each node of a type, if they were renumbered. The tensor does not depend on the graph's file.
    pub fn labels(&self, node_type: usize, cancel: &Cancel) -> Result<Option<Tensor>> {
        let Some(labels) = &of_type(self.node_types(), node_type)?.labels else { return Ok(None) };
        if labels.strings().is_some() || !self.pager().holds(labels.bytes()) {
            return Ok(Some(labels.clone()));
        }
        self.read(|| self.pager().verify(labels.bytes(), cancel).map(|()| Some(labels.copied())))
    }

    /// A copy of these nodes' rows of a column. Without `nodes` it is the whole column, which may be mapped from a file.
    pub fn node_data(&self, node_type: usize, name: &str, nodes: Option<&Tensor>, cancel: &Cancel) -> Result<Tensor> {
        let of = of_type(self.node_types(), node_type)?;
        let column = find(&of.columns, name, "node column")?;
        self.read(|| {
            let nodes = nodes.map(|nodes| Ints::below(nodes, of.count, "nodes")).transpose()?;
            take(column, name, nodes.as_ref().map(Ints::to_indices), self.pager(), cancel)
        })
    }

    /// Like [`node_data`](Self::node_data), for the edges with these ids. The whole column is in order of id.
    pub fn edge_data(&self, edge_type: usize, name: &str, ids: Option<&Tensor>, cancel: &Cancel) -> Result<Tensor> {
        let edges = &of_type(self.edge_types(), edge_type)?.edges;
        let column = find(edges.columns(), name, "edge column")?;
        self.read(|| {
            let ids = ids.map(|ids| Ints::below(ids, edges.len(), "edges")).transpose()?;
            let mut rows = ids.as_ref().map(Ints::to_indices);
            if edges.ids.is_some() && edges.rows_of(name).is_none() {
                rows = Some(edges.slots_of(rows.unwrap_or_else(|| memory::collect(0..edges.len())), cancel)?);
            }
            take(column, name, rows, self.pager(), cancel)
        })
    }

    /// The source and the target of each edge of a type, in order of id, as `i64` of shape `[2, edges]`.
    pub fn edge_pairs(&self, edge_type: usize, cancel: &Cancel) -> Result<Tensor> {
        let edges = &of_type(self.edge_types(), edge_type)?.edges;
        self.read(|| edges.pairs_by_id(cancel))
    }

    fn read<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.backing().reading(|| memory::catch(work))?
    }
}

impl Edges {
    fn pairs_by_id(&self, cancel: &Cancel) -> Result<Tensor> {
        self.incoming.verify(cancel)?;
        self.ids.iter().try_for_each(|ids| self.pager().verify(ids.0.bytes(), cancel))?;
        let mut pairs = memory::zeroed::<i64>(2 * self.len());
        let (sources, targets) = pairs.split_at_mut(self.len());
        for target in 0..self.incoming.len() {
            poll(cancel, target)?;
            for slot in self.incoming.list(target) {
                let id = self.ids.as_ref().map_or(slot, |ids| ids.get(slot));
                sources[id] = self.incoming.neighbors.get(slot) as i64;
                targets[id] = target as i64;
            }
        }
        Ok(Tensor::new(&[2, self.len()], pairs)?)
    }
}
