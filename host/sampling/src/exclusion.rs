//! The edges that a batch must not see: those hidden from all of its seeds, and those hidden from one.

use std::sync::Arc;

use tensorcell_ir::{Tensor, memory};
use tensorcell_sandbox::Cancel;

use crate::epoch::take_rows;
use crate::error::{ensure, poll};
use crate::seeds::{CheckedSeeds, checked_ids};
use crate::store::{Adjacency, Ints, LazyMap, TimeColumn};
use crate::{Direction, Edges, Error, Graph, Result};

/// The largest group whose links can be excluded. Each pair of its seeds is looked up.
const MAX_LINKED_GROUP: usize = 64;

/// Edges of one graph that samplers must not see. Clones share the work of finding them.
#[derive(Clone)]
pub struct Exclusion {
    shared: Arc<Shared>,
    /// Edge types, each with a row of ids for each seed.
    by_seed: Vec<(usize, Tensor)>,
}

struct Shared {
    /// By edge type, the id of its in-lists, which all graphs with those edges share.
    topology: Vec<u64>,
    /// By edge type, sorted.
    slots: Vec<Arc<[usize]>>,
    /// Their indices in other orders of the edges, by the id of the [`Adjacency`].
    indices: LazyMap<u64, Arc<[usize]>>,
}

fn topology(graph: &Graph) -> impl Iterator<Item = u64> {
    graph.edge_types().iter().map(|of| of.edges.incoming.id)
}

impl Exclusion {
    /// Takes the index of an edge type with the ids of its edges to leave out.
    ///
    /// Ids with two axes have a row for each seed or group, with -1 for none, and are hidden from that one alone.
    pub fn new(graph: &Graph, edges: &[(usize, Tensor)], cancel: &Cancel) -> Result<Self> {
        let mut slots = vec![Vec::new(); graph.edge_types().len()];
        let mut by_seed = Vec::new();
        for (index, ids) in edges {
            ensure!(*index < slots.len(), "an edge type is out of range");
            let edges = &graph.edge_types()[*index].edges;
            if ids.shape().len() == 2 {
                listed(edges, ids)?;
                by_seed.push((*index, ids.clone()));
            } else {
                let ids = checked_ids(ids, edges.len(), "exclude")?;
                slots[*index].extend(graph.backing().reading_throttled(|| edges.slots_of(ids.to_indices(), cancel))??);
            }
        }
        let slots = slots.into_iter().map(|mut slots| {
            slots.sort_unstable();
            slots.dedup();
            slots.into()
        });
        let shared =
            Shared { topology: topology(graph).collect(), slots: slots.collect(), indices: LazyMap::default() };
        Ok(Self { shared: Arc::new(shared), by_seed })
    }

    /// Refuses a graph with other edges, and rows that are not one for each of `seeds`.
    pub(crate) fn check(&self, graph: &Graph, seeds: usize) -> Result<()> {
        ensure!(topology(graph).eq(self.shared.topology.iter().copied()), "the excluded edges belong to another graph");
        match self.by_seed.iter().map(|(_, ids)| ids.shape()).find(|shape| shape[0] != seeds) {
            Some(shape) => {
                let cause =
                    format!(" must have one axis, or a row for each of {seeds} seeds, but its shape is {shape:?}");
                Err(Error::argument("", "exclude", cause))
            }
            None => Ok(()),
        }
    }

    /// What is hidden from the seeds at these positions.
    pub(crate) fn of_seeds(&self, positions: &[i64]) -> Self {
        let by_seed = self.by_seed.iter().map(|(of, ids)| (*of, take_rows(ids, positions))).collect();
        Self { shared: self.shared.clone(), by_seed }
    }
}

/// The rows and the ids of the elements that are not -1.
fn listed(edges: &Edges, ids: &Tensor) -> Result<(Vec<u32>, Ints)> {
    let whole = ids.to_i64s().filter(|_| ids.dtype().is_integer());
    let whole =
        whole.ok_or_else(|| Error::argument("", "exclude", format!(" must be integers, not {}", ids.dtype())))?;
    let given = || whole.iter().enumerate().filter(|(_, id)| **id != -1);
    let rows = given().map(|(at, _)| (at / ids.shape()[1]) as u32).collect();
    Ok((rows, checked_ids(&Tensor::vector(given().map(|(_, &id)| id).collect()), edges.len(), "exclude")?))
}

/// An edge that is hidden from one seed: the seed, and the edge's slot or index.
pub(crate) type OwnEdge = (u32, usize);

/// The excluded edges of one type as sorted indices into one [`Adjacency`].
#[derive(Default)]
pub(crate) struct ExcludedIndices {
    pub shared: Option<Arc<[usize]>>,
    pub own: Option<Arc<[OwnEdge]>>,
}

/// The excluded edges of one batch.
#[derive(Default)]
pub(crate) struct BatchExclusion {
    shared: Option<Arc<Shared>>,
    /// By edge type, with slots. It is empty unless seeds have exclusions of their own.
    own: Vec<Vec<OwnEdge>>,
    own_indices: LazyMap<u64, Arc<[OwnEdge]>>,
}

impl BatchExclusion {
    /// With `links`, the edges between the seeds of a group are hidden from that group too.
    pub fn new(
        graph: &Graph,
        given: Option<&Exclusion>,
        seeds: &CheckedSeeds,
        links: bool,
        cancel: &Cancel,
    ) -> Result<Self> {
        given.map_or(Ok(()), |given| given.check(graph, seeds.count))?;
        let by_seed = given.map_or(&[][..], |given| &given.by_seed);
        let mut own = vec![Vec::new(); if links || !by_seed.is_empty() { graph.edge_types().len() } else { 0 }];
        for (index, ids) in by_seed {
            let edges = &graph.edge_types()[*index].edges;
            let (rows, ids) = listed(edges, ids)?;
            own[*index].extend(rows.into_iter().zip(edges.slots_of(ids.to_indices(), cancel)?));
        }
        if links {
            check_linked_groups(seeds)?;
            for (of, own) in graph.edge_types().iter().zip(&mut own) {
                for [sources, targets] in seeds.column_pairs(of.source, of.target) {
                    let found = of.edges.slots_between(&sources, &targets, cancel)?;
                    memory::extend(own, found.into_iter().map(|(group, slot)| (group as u32, slot)));
                }
            }
        }
        Ok(Self { shared: given.map(|given| given.shared.clone()), own, own_indices: LazyMap::default() })
    }

    /// Whether seeds may differ in what they see.
    pub fn is_by_seed(&self) -> bool {
        !self.own.is_empty()
    }

    /// The slots that are hidden from all seeds, sorted.
    pub fn shared_slots(&self, edge_type: usize) -> &[usize] {
        self.shared.as_ref().map_or(&[], |shared| &shared.slots[edge_type])
    }

    fn own_slots(&self, edge_type: usize) -> &[OwnEdge] {
        self.own.get(edge_type).map_or(&[], Vec::as_slice)
    }

    pub fn is_empty(&self, edge_type: usize) -> bool {
        self.shared_slots(edge_type).is_empty() && self.own_slots(edge_type).is_empty()
    }

    pub fn indices(
        &self,
        (edge_type, edges): (usize, &Edges),
        direction: Direction,
        time_column: Option<&TimeColumn>,
        cancel: &Cancel,
    ) -> Result<ExcludedIndices> {
        let mut found = ExcludedIndices::default();
        if self.is_empty(edge_type) {
            return Ok(found);
        }
        let lists: &Adjacency = edges.adjacency(direction, time_column, cancel)?;
        let slots = lists.slots(edges, cancel)?;
        let indices_of = |slots: &[usize]| edges.indices_of(slots, direction, time_column, cancel);
        if let Some(shared) = self.shared.as_ref().filter(|shared| !shared.slots[edge_type].is_empty()) {
            let excluded = &shared.slots[edge_type];
            let build = || sorted(indices_of(excluded)?.into_iter(), cancel);
            found.shared =
                Some(if slots.is_none() { excluded } else { shared.indices.get(&lists.id, cancel, build)? }.clone());
        }
        if let own @ [_, ..] = self.own_slots(edge_type) {
            let build = || {
                let indices = indices_of(&memory::collect(own.iter().map(|&(_, slot)| slot)))?;
                sorted(own.iter().map(|&(seed, _)| seed).zip(indices), cancel)
            };
            found.own = Some(self.own_indices.get(&lists.id, cancel, build)?.clone());
        }
        Ok(found)
    }
}

fn check_linked_groups(seeds: &CheckedSeeds) -> Result<()> {
    let size = seeds.group_size;
    let cause = match size {
        1 if seeds.count > 0 => " must be pairs or groups, of shape [batch, 2], for their links to be excluded".into(),
        ..=MAX_LINKED_GROUP => return Ok(()),
        _ => format!(
            " are groups of {size}, but links can be excluded in groups of at most {MAX_LINKED_GROUP}; pairs have the \
             shape [batch, 2]"
        ),
    };
    Err(Error::argument("", "seeds", cause))
}

/// Sorted, and each once.
fn sorted<T: Ord>(items: impl Iterator<Item = T>, cancel: &Cancel) -> Result<Arc<[T]>> {
    let mut all =
        items.enumerate().map(|(step, item)| poll(cancel, step).map(|()| item)).collect::<Result<Vec<_>>>()?;
    all.sort_unstable();
    all.dedup();
    Ok(all.into())
}
