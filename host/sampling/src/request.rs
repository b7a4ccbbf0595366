//! The request for one batch: its seeds, their times, and the edges that it must not see.

use std::sync::Arc;

use tensorcell_ir::Tensor;
use tensorcell_plugin::SamplerKind;
use tensorcell_sandbox::Cancel;

use crate::error::{ensure, poll};
use crate::settings::Setup;
use crate::store::{Adjacency, Ints, LazyMap, NumericColumn, TimeColumn};
use crate::{Direction, Error, Graph, Result};

/// Seeds of one node type.
#[derive(Debug, Clone)]
pub struct Seeds {
    /// The index of the node type.
    pub node_type: usize,
    /// Their ids, in any numeric type.
    pub nodes: Tensor,
    /// A time for each. It may be left out if the nodes have times of their own.
    pub times: Option<Tensor>,
}

/// One batch to be drawn.
#[derive(Clone, Default)]
pub struct Request {
    /// The seeds. They are numbered through all groups in order.
    pub seeds: Vec<Seeds>,
    /// The seed of all randomness.
    pub seed: u64,
    /// Edges to leave out.
    pub exclude: Option<Exclusion>,
}

impl Request {
    /// A request for nodes of the first type.
    pub fn new(nodes: Tensor, seed: u64) -> Self {
        Self { seeds: vec![Seeds { node_type: 0, nodes, times: None }], seed, exclude: None }
    }
}

/// A request's seeds, checked.
#[derive(Default)]
pub(crate) struct CheckedSeeds {
    pub groups: Vec<(usize, Vec<u32>)>,
    /// Each seed's time, to compare with integer times and with float times. Empty if no type has that kind.
    pub timestamps: [Vec<i64>; 2],
    pub count: usize,
}

impl CheckedSeeds {
    pub fn new(setup: &Setup, groups: &[Seeds]) -> Result<Self> {
        let mut checked = Self::default();
        let graph = &setup.graph;
        for Seeds { node_type, nodes, times } in groups {
            let of = graph
                .node_types()
                .get(*node_type)
                .ok_or_else(|| Error::Invalid("a node type is out of range".into()))?;
            if setup.kind != SamplerKind::Neighbors {
                let wanted = &graph.node_types()[graph.edge_types()[setup.visible_edge_types[0]].source].name;
                ensure!(
                    of.name == *wanted,
                    "the seeds must be of type {wanted:?}, at which the first edge type starts"
                );
            }
            let nodes = checked_ids(nodes, of.count, "seeds")?.to_nodes();
            match (&setup.settings.time, times) {
                (None, None) => {}
                (None, Some(_)) => return Err(Error::Invalid("seed times need a sampler with a time column".into())),
                (Some(_), Some(times)) => {
                    let times = checked_times(times, nodes.len()).map_err(|error| error.in_argument("seed_time"))?;
                    checked.add_times(setup, &times, 0..nodes.len());
                }
                (Some(name), None) => {
                    let missing = || {
                        Error::argument(format!("the seeds have no column {name:?}, so they need a "), "seed_time", "")
                    };
                    let times = NumericColumn::find(&of.columns, name)?.ok_or_else(missing)?;
                    checked.add_times(setup, &times, nodes.iter().map(|&node| node as usize));
                }
            }
            checked.count += nodes.len();
            checked.groups.push((*node_type, nodes));
        }
        ensure!(checked.count < crate::MAX_NODES, "{} seeds are too many for one batch", checked.count);
        Ok(checked)
    }

    fn add_times(&mut self, setup: &Setup, times: &NumericColumn, rows: impl Iterator<Item = usize> + Clone) {
        for float in [false, true].into_iter().filter(|&float| setup.time_kinds[usize::from(float)]) {
            self.timestamps[usize::from(float)].extend(rows.clone().map(|row| times.timestamp(row, float)));
        }
    }
}

fn checked_times(times: &Tensor, seeds: usize) -> Result<NumericColumn> {
    let times = NumericColumn::new(times, "it")?;
    ensure!(times.len() == seeds, "there are {seeds} seeds but {} times", times.len());
    times.check_times("times")?;
    Ok(times)
}

fn checked_ids(ids: &Tensor, count: usize, argument: &'static str) -> Result<Ints> {
    // Its messages begin with the name that it is given.
    Ints::below(ids, count, "").map_err(|error| match error {
        Error::Invalid(after) => Error::argument("", argument, after),
        other => other,
    })
}

/// Edges of one graph that samplers must not see. Clones share the work of finding them.
#[derive(Clone)]
pub struct Exclusion(Arc<Excluded>);

struct Excluded {
    graph: Graph,
    /// By edge type, sorted.
    slots: Vec<Arc<[usize]>>,
    /// Their indices in other orderings of the edges, keyed by the address of the [`Adjacency`], which the graph keeps
    /// alive.
    indices: LazyMap<usize, Arc<[usize]>>,
}

impl Exclusion {
    /// Takes the index of an edge type with the ids of its edges to leave out.
    pub fn new(graph: &Graph, edges: &[(usize, Tensor)], cancel: &Cancel) -> Result<Self> {
        let mut slots = vec![Vec::new(); graph.edge_types().len()];
        for (index, ids) in edges {
            ensure!(*index < slots.len(), "an edge type is out of range");
            let edges = &graph.edge_types()[*index].edges;
            let ids = checked_ids(ids, edges.len(), "exclude")?;
            let by_id = graph.backing().reading_throttled(|| edges.slots_by_id(cancel))??;
            slots[*index].extend((0..ids.len()).map(|at| by_id.map_or(ids.get(at), |slots| slots.get(ids.get(at)))));
        }
        let slots = slots.into_iter().map(|mut slots| {
            slots.sort_unstable();
            slots.dedup();
            slots.into()
        });
        Ok(Self(Arc::new(Excluded { graph: graph.clone(), slots: slots.collect(), indices: LazyMap::default() })))
    }

    pub(crate) fn is_for(&self, graph: &Graph) -> bool {
        std::ptr::eq(self.0.graph.edge_types(), graph.edge_types())
    }

    pub(crate) fn slots(&self, edge_type: usize) -> &[usize] {
        &self.0.slots[edge_type]
    }

    /// The indices of the excluded edges in one order, sorted.
    pub(crate) fn excluded_indices(
        &self,
        edge_type: usize,
        direction: Direction,
        time_column: Option<&TimeColumn>,
        cancel: &Cancel,
    ) -> Result<Arc<[usize]>> {
        let edges = &self.0.graph.edge_types()[edge_type].edges;
        let excluded = &self.0.slots[edge_type];
        let lists: &Adjacency = edges.adjacency(direction, time_column, cancel)?;
        let slots = if excluded.is_empty() { None } else { lists.slots(edges, cancel)? };
        let Some(slots) = slots else { return Ok(excluded.clone()) };
        let index_of = |(step, &slot): (usize, &usize)| {
            let [source, target] = edges.ends(slot);
            let (node, neighbor) = if direction == Direction::In { (target, source) } else { (source, target) };
            let wanted = (time_column.map(|time_column| time_column.timestamp(slot, neighbor)), slot);
            let mut range = lists.list(node);
            while !range.is_empty() {
                let middle = range.start.midpoint(range.end);
                let found = (lists.timestamps.as_ref().map(|timestamps| timestamps[middle]), slots.get(middle));
                range = if found < wanted { middle + 1..range.end } else { range.start..middle };
            }
            poll(cancel, step).map(|()| range.start)
        };
        let build = || {
            let mut indices = excluded.iter().enumerate().map(index_of).collect::<Result<Vec<_>>>()?;
            indices.sort_unstable();
            Ok(indices.into())
        };
        self.0.indices.get(&std::ptr::from_ref(lists).addr(), cancel, build).cloned()
    }
}
