//! Queries on edges: whether they exist, which they are, and how many a node has.

use std::iter::repeat_n;
use std::num::NonZero;

use tensorcell_ir::{DType, Tensor, memory};
use tensorcell_sandbox::Cancel;

use super::{Adjacency, Direction, Edges, Int, Ints, with_ints};
use crate::error::{ensure, poll};
use crate::{Error, Result};

/// Pairs that are looked up together.
const PAGE: usize = 2048;

impl Edges {
    /// Lists that are sorted by id, and whether those are out-lists.
    #[inline]
    fn searchable(&self, cancel: &Cancel) -> Result<(&Adjacency, bool)> {
        Ok((self.adjacency(if self.sorted { Direction::In } else { Direction::Out }, None, cancel)?, !self.sorted))
    }

    /// Whether [`has_edge`](Self::has_edge) can answer without building an index first.
    pub fn can_search(&self) -> bool {
        self.sorted || self.outgoing.ready().is_some()
    }

    /// Whether [`degree`](Self::degree) can answer without building an index first.
    pub fn can_count(&self, direction: Direction) -> bool {
        direction == Direction::In || self.outgoing.ready().is_some()
    }

    /// Whether an edge runs from `source` to `target`.
    #[inline]
    pub fn has_edge(&self, source: i64, target: i64, cancel: &Cancel) -> Result<bool> {
        let [sources, targets] = self.counts();
        let source = node_below(source, sources)?;
        let target = node_below(target, targets)?;
        let (lists, outward) = self.searchable(cancel)?;
        let (owner, wanted) = if outward { (source, target) } else { (target, source) };
        let list = lists.load_list(owner)?;
        with_ints!(lists.neighbors, |neighbors| {
            lists.pager.load_ranges(neighbors, std::iter::once(list.clone()))?;
            Ok(neighbors[list].binary_search(&Int::of(wanted)).is_ok())
        })
    }

    /// Whether an edge runs from each source to the matching target. A single id is broadcast.
    pub fn has_edges(
        &self,
        sources: &Tensor,
        targets: &Tensor,
        threads: NonZero<usize>,
        cancel: &Cancel,
    ) -> Result<Tensor> {
        memory::catch(|| self.find_pairs(sources, targets, threads, cancel))
    }

    /// Checks pairs of nodes. A single id is broadcast.
    fn pairs(&self, sources: &Tensor, targets: &Tensor) -> Result<[Vec<u32>; 2]> {
        let mut sources = Ints::below(sources, self.sources, "sources")?.to_nodes();
        let mut targets = Ints::below(targets, self.incoming.len(), "targets")?.to_nodes();
        match (&sources[..], &targets[..]) {
            (&[source], _) => sources = memory::collect(repeat_n(source, targets.len())),
            (_, &[target]) => targets = memory::collect(repeat_n(target, sources.len())),
            _ => ensure!(
                sources.len() == targets.len(),
                "there are {} sources but {} targets",
                sources.len(),
                targets.len()
            ),
        }
        Ok([sources, targets])
    }

    fn find_pairs(
        &self,
        sources: &Tensor,
        targets: &Tensor,
        threads: NonZero<usize>,
        cancel: &Cancel,
    ) -> Result<Tensor> {
        let [sources, targets] = self.pairs(sources, targets)?;
        let mut found = memory::zeroed::<bool>(sources.len());
        let share = found.len().div_ceil(threads.get()).max(8 * PAGE);
        std::thread::scope(|scope| {
            let mut shares = sources.chunks(share).zip(targets.chunks(share)).zip(found.chunks_mut(share));
            let find = |((sources, targets), found)| self.find(sources, targets, found, cancel);
            let own = shares.next();
            let others: Vec<_> = shares.map(|share| scope.spawn(move || find(share))).collect();
            own.map_or(Ok(()), find)?;
            others
                .into_iter()
                .try_for_each(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        Ok(Tensor::from_bytes(DType::Bool, &[found.len()], found.into_iter().map(u8::from).collect())?)
    }

    /// A node out of range has no edges.
    pub(crate) fn find(&self, sources: &[u32], targets: &[u32], found: &mut [bool], cancel: &Cancel) -> Result<()> {
        let (lists, outward) = self.searchable(cancel)?;
        let (owners, wanted) = if outward { (sources, targets) } else { (targets, sources) };
        let mut starts = Vec::new();
        let mut lens = Vec::new();
        let mut places = Vec::new();
        for ((owners, wanted), found) in owners.chunks(PAGE).zip(wanted.chunks(PAGE)).zip(found.chunks_mut(PAGE)) {
            poll(cancel, 0)?;
            starts.clear();
            lens.clear();
            lists.lists(owners, &mut starts, &mut lens)?;
            places.clone_from(&starts);
            with_ints!(lists.neighbors, |neighbors| {
                lists
                    .pager
                    .search(neighbors, &mut places, &lens, |at, neighbor| neighbor.get() < wanted[at] as usize)?;
                for (at, found) in found.iter_mut().enumerate() {
                    *found = places[at] < starts[at] + lens[at] as usize
                        && neighbors[places[at]].get() == wanted[at] as usize;
                }
            });
        }
        Ok(())
    }

    /// All edges from each source to the matching target: the index of the pair, and the edge's id, both as `i64`.
    pub fn edges_between(&self, sources: &Tensor, targets: &Tensor, cancel: &Cancel) -> Result<[Tensor; 2]> {
        memory::catch(|| {
            let [sources, targets] = self.pairs(sources, targets)?;
            let found = self.slots_between(&sources, &targets, cancel)?;
            let mut ids = memory::collect(found.iter().map(|&(_, slot)| slot as i64));
            self.slots_to_ids(&mut ids)?;
            let pairs = memory::collect(found.iter().map(|&(pair, _)| pair as i64));
            Ok([pairs, ids].map(Tensor::vector))
        })
    }

    /// Like [`edges_between`](Self::edges_between), with slots. The nodes must be in range.
    pub(crate) fn slots_between(
        &self,
        sources: &[u32],
        targets: &[u32],
        cancel: &Cancel,
    ) -> Result<Vec<(usize, usize)>> {
        self.incoming.load_whole_lists(targets)?;
        let mut found = Vec::new();
        // In-lists are scanned unless they are sorted, which costs no more than a hop does and needs no index.
        for (pair, (&source, &target)) in sources.iter().zip(targets).enumerate() {
            poll(cancel, pair)?;
            let mut slots = self.incoming.list(target as usize);
            with_ints!(self.incoming.neighbors, |neighbors| {
                if self.sorted {
                    let list = &neighbors[slots.clone()];
                    let before = |limit: usize| slots.start + list.partition_point(|node| node.get() < limit);
                    slots = before(source as usize)..before(source as usize + 1);
                }
                let is_from_source = |&slot: &usize| neighbors[slot].get() == source as usize;
                slots.filter(is_from_source).for_each(|slot| memory::append(&mut found, &[(pair, slot)]));
            });
        }
        Ok(found)
    }

    /// How many edges a node has in one direction.
    #[inline]
    pub fn degree(&self, direction: Direction, node: i64, cancel: &Cancel) -> Result<usize> {
        let lists = self.adjacency(direction, None, cancel)?;
        Ok(lists.load_list(node_below(node, lists.len())?)?.len())
    }

    /// The degrees of these nodes, or of all, as `i64`.
    pub fn degrees(&self, direction: Direction, nodes: Option<&Tensor>, cancel: &Cancel) -> Result<Tensor> {
        let lists = self.adjacency(direction, None, cancel)?;
        memory::catch(|| {
            let Some(nodes) = nodes else {
                lists.pager.verify(lists.offsets.0.bytes(), cancel)?;
                return Ok(Tensor::vector(memory::collect((0..lists.len()).map(|node| lists.list(node).len() as i64))));
            };
            let mut degrees = Vec::new();
            lists.lists(&Ints::below(nodes, lists.len(), "nodes")?.to_nodes(), &mut Vec::new(), &mut degrees)?;
            Ok(Tensor::vector(memory::collect(degrees.into_iter().map(i64::from))))
        })
    }
}

#[inline]
fn node_below(node: i64, count: usize) -> Result<usize> {
    match usize::try_from(node) {
        Ok(node) if node < count => Ok(node),
        Ok(_) => Err(Error::Invalid(format!("id {node} is out of range; ids must be below {count}"))),
        Err(_) => Err(Error::Invalid(format!("id {node} is negative"))),
    }
}
