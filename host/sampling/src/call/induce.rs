//! Finds the edges among a batch's nodes.

use tensorcell_ir::memory;
use tensorcell_plugin::SamplerKind;
use tensorcell_sandbox::{Meter, Workload};

use super::buffers::Workspace;
use super::frontier::repeat_each;
use super::hops::{BYTES_PER_EDGE, check_neighbors, check_picks};
use super::local_ids::LocalIds;
use super::reads::{FUEL_PER_CACHE_MISS, charge_temporary};
use super::{CallError, Context, require};
use crate::store::{Int, with_ints};
use crate::{Direction, NONE};

/// Neighbours to read at a time, few enough to stay in the L1 cache.
const PAGE: usize = 2048;
const FILTER_BITS_PER_NODE: usize = 32;

/// A Bloom filter with one hash, for the batch's nodes. Most neighbours are not in the batch, and it says so from the
/// cache, where the table of local ids would miss it.
struct Filter(Vec<u64>);

impl Filter {
    fn new(local_ids: &LocalIds) -> Self {
        let bits = local_ids.nodes.len().saturating_mul(FILTER_BITS_PER_NODE).clamp(64, 1 << 31).next_power_of_two();
        let mut words = memory::zeroed::<u64>(bits / 64);
        for (local, &node) in local_ids.nodes.iter().enumerate() {
            let bit = node.wrapping_add(Self::salt(local_ids.owners.get(local))) as usize % bits;
            words[bit / 64] |= 1 << (bit % 64);
        }
        Self(words)
    }

    fn salt(owner: Option<&u32>) -> u32 {
        owner.map_or(0, |owner| owner.wrapping_mul(0x9E37_79B1))
    }

    /// Adds those of an entry's `nodes`, whose indices start at `first`, that may be in the owner's subgraph.
    #[inline]
    fn select<T: Int>(&self, nodes: &[T], first: usize, entry: u32, owner: Option<&u32>, passed: &mut Passed) {
        let words = &self.0[..];
        let Some(mask) = words.len().checked_sub(1) else { return };
        let salt = Self::salt(owner);
        let mut count = passed.count;
        let mut largest = passed.largest;
        for (index, &node) in (first..).zip(nodes) {
            let node = node.get() as u32;
            let bit = node.wrapping_add(salt) as usize;
            largest = largest.max(node);
            passed.indices[count % PAGE] = index;
            passed.entries[count % PAGE] = entry;
            count += (words[(bit / 64) & mask] >> (bit % 64)) as usize & 1;
        }
        passed.count = count;
        passed.largest = largest;
    }
}

/// The edges of a page that have passed the filter.
struct Passed {
    count: usize,
    indices: [usize; PAGE],
    entries: [u32; PAGE],
    /// The largest neighbour of any edge.
    largest: u32,
}

impl Context {
    /// For the sampler: induces the edges of a type that it sees, and returns the local ids of their ends.
    pub(super) fn induce_now(&mut self, meter: &mut Meter, shown: u32) -> Result<(Vec<u32>, Vec<u32>), CallError> {
        require!(self.setup.kind == SamplerKind::Subgraph, "only a sampler of kind \"subgraph\" induces edges");
        let (index, _) = self.visible_edge_type(shown)?;
        self.induce(index, meter)?;
        self.edges[index].induced_targets = None;
        self.last_induced = Some(index);
        let sources = &self.edges[index].ends;
        charge_temporary(meter, sources.len(), 8, 2)?;
        let mut targets = Vec::new();
        repeat_each(&mut targets, sources.len(), self.workspace.runs[index].iter().copied());
        Ok((memory::collect(sources.iter().map(|&local| local as u32)), targets))
    }

    /// Adds those edges at `counts[i]` of `positions`, in the lists of the batch's next nodes, whose source is in it too.
    pub(super) fn induce_at(
        &mut self,
        meter: &mut Meter,
        shown: u32,
        counts: &[u32],
        positions: &[u32],
    ) -> Result<(), CallError> {
        require!(self.setup.kind == SamplerKind::Subgraph, "only a sampler of kind \"subgraph\" induces edges");
        let setup = self.setup.clone();
        let (index, _) = self.visible_edge_type(shown)?;
        let edge_type = &setup.graph.edge_types()[index];
        charge_temporary(meter, counts.len(), 48, 8 * FUEL_PER_CACHE_MISS)?;
        charge_temporary(meter, positions.len(), 24, 2 * FUEL_PER_CACHE_MISS)?;
        let builder = &mut self.edges[index];
        require!(!builder.is_induced || builder.induced_targets.is_some(), "the edges of that type are complete");
        let first = builder.induced_targets.unwrap_or(0);
        let left = self.workspace.local_ids[edge_type.target].nodes.len() - first;
        check_picks(counts, positions, left, "nodes")?;
        builder.is_induced = true;
        builder.induced_targets = Some(first + counts.len());
        self.last_induced = Some(index);

        self.workspace.hop_locals.clear();
        memory::extend(&mut self.workspace.hop_locals, first as u32..(first + counts.len()) as u32);
        self.open_batch_nodes(index, Direction::In, meter)?;
        let Workspace { local_ids, hop, runs, indices, owners, .. } = &mut *self.workspace;
        let lists = hop.lists()?;
        let slots = meter.untimed(|| lists.slots(&edge_type.edges, &self.cancel))?;
        let mut entries = Vec::new();
        repeat_each(&mut entries, positions.len(), (0..).zip(counts.iter().copied()));
        hop.indices(&entries, positions, false, indices)?;
        let neighbors = &mut hop.neighbors_at(indices)?;
        check_neighbors(neighbors, setup.graph.node_types()[edge_type.source].count)?;
        owners.clear();
        if self.disjoint {
            memory::extend(owners, entries.iter().map(|&entry| hop.owners[entry as usize]));
        }
        entries.iter_mut().for_each(|entry| *entry += first as u32);
        local_ids[edge_type.source].find(neighbors, owners);
        let kept = keep_found(meter, neighbors, indices, &mut entries, &mut runs[index])?;
        self.edges[index].extend(&indices[..kept], &neighbors[..kept], hop.lists()?, slots)?;
        hop.close();
        Ok(())
    }

    /// Adds every edge of a type that the seeds may see and whose ends are both in the batch, unless that is done.
    pub(super) fn induce(&mut self, index: usize, meter: &mut Meter) -> Result<(), CallError> {
        if std::mem::replace(&mut self.edges[index].is_induced, true) {
            return Ok(());
        }
        let setup = self.setup.clone();
        let edge_type = &setup.graph.edge_types()[index];
        let direction = setup.settings.direction;
        let (own_type, neighbor_type) = edge_type.ends(direction);
        let count = self.workspace.local_ids[own_type].nodes.len() as u32;
        self.workspace.hop_locals.clear();
        memory::extend(&mut self.workspace.hop_locals, 0..count);
        self.open_batch_nodes(index, direction, meter)?;
        let Workspace { local_ids, hop, runs, neighbors, owners, .. } = &mut *self.workspace;
        // In disjoint mode, a sampler could add one hub to every seed's subgraph, so the limits grow by at most a
        // multiple of the graph's size.
        meter.extend(Workload { elements: hop.volume().min(64 * edge_type.edges.len() as u64), ..Workload::default() });
        let slots = meter.untimed(|| hop.lists().map(|lists| lists.slots(&edge_type.edges, &self.cancel)))??;
        let local_ids = &local_ids[neighbor_type];
        meter.charge_each(local_ids.nodes.len(), 1)?;
        let filter = Filter::new(local_ids);
        let mut from = (0, 0);
        let mut unread = hop.volume();
        let mut passed = Passed { count: 0, indices: [0; PAGE], entries: [0; PAGE], largest: 0 };
        let lists = hop.lists()?;
        while unread > 0 {
            let len = unread.min(PAGE as u64);
            let first = from.0;
            unread -= len;
            passed.count = 0;
            neighbors.clear();
            with_ints!(lists.neighbors, |all| {
                from = hop.scan(all, from, PAGE, |entry, run| {
                    filter.select(&all[run.clone()], run.start, entry as u32, hop.owners.get(entry), &mut passed);
                })?;
                neighbors.extend(passed.indices[..passed.count].iter().map(|&index| all[index].get() as u32));
            });
            meter.charge_each(len as usize + (from.0 - first), 4)?;
            let count = setup.graph.node_types()[neighbor_type].count;
            check_neighbors(&[passed.largest], count)?;
            check_neighbors(neighbors, count)?;

            let entries = &mut passed.entries[..passed.count];
            owners.clear();
            if self.disjoint {
                owners.extend(entries.iter().map(|&entry| hop.owners[entry as usize]));
            }
            local_ids.find(neighbors, owners);
            let kept = keep_found(meter, neighbors, &mut passed.indices, entries, &mut runs[index])?;
            self.edges[index].extend(&passed.indices[..kept], &neighbors[..kept], lists, slots)?;
        }
        hop.close();
        Ok(())
    }
}

/// Moves to the front the edges whose neighbour has a local id, appends their entries to `runs`, and counts them.
fn keep_found(
    meter: &mut Meter,
    locals: &mut [u32],
    indices: &mut [usize],
    entries: &mut [u32],
    runs: &mut Vec<(u32, u32)>,
) -> Result<usize, CallError> {
    let mut kept = 0;
    for at in 0..locals.len() {
        let local = locals[at];
        locals[kept] = local;
        indices[kept] = indices[at];
        entries[kept] = entries[at];
        kept += usize::from(local != NONE);
    }
    meter.allocate(kept * BYTES_PER_EDGE)?;
    memory::reserve(runs, kept);
    runs.extend(entries[..kept].chunk_by(PartialEq::eq).map(|run| (run[0], run.len() as u32)));
    Ok(kept)
}
