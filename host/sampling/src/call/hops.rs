//! Grows a batch: hop by hop from a sampler's picks, or all at once from the edges among its nodes.

use std::mem::take;

use foldhash::HashMap;
use tensorcell_ir::memory;
use tensorcell_plugin::{Expansion, SamplerKind};
use tensorcell_sandbox::{Meter, Workload};

use super::buffers::{Ids, Workspace};
use super::frontier::{prefix_reaching, repeat_each};
use super::reads::{FUEL_PER_CACHE_MISS, charge_temporary};
use super::{CallError, Context, Floats, Hop, require};
use crate::memory::reserve_output;
use crate::pool::Pooled;
use crate::store::{Adjacency, Ints};
use crate::{Direction, Error, NONE};

/// Edges to process together, few enough to stay in the L1 and L2 caches.
const PAGE: usize = 4096;
/// The memory that a batch takes for each edge, its node included.
pub(super) const BYTES_PER_EDGE: usize = 48;
/// The default limits grow with each frontier. In disjoint mode a sampler could inflate one by giving every seed the
/// whole graph, so the entries that count are capped: at the graph's node count, or at this many times the size that
/// the fanouts imply, whichever is more. With 100 seeds and a first fanout of 10, the second hop's cap is 4 * 1,100.
const MAX_FRONTIER_FACTOR: u64 = 4;

/// The position in the sequence of hops.
#[derive(Default)]
pub(super) struct Progress {
    /// The hop times the number of visible edge types, plus the position among those.
    step: usize,
    /// How many of the frontier's entries the sampler has picked edges for.
    answered: usize,
    /// How many edges the fanouts so far have asked for.
    asked: u64,
    /// The nodes that the sampler has chosen for this hop, and for the next.
    chosen: Chosen,
    chosen_next: Chosen,
    /// Whether the sampler has been given a frontier of this hop.
    has_seen_hop: bool,
}

/// By node type, and then by local id: whether to expand the node. A type that is absent is not narrowed.
type Chosen = HashMap<usize, Vec<bool>>;

impl Progress {
    pub fn has_picked(&self) -> bool {
        self.answered > 0
    }
}

/// The edges of one type so far.
pub(super) struct EdgesBuilder {
    /// They become ids at the end, once the columns that are in order of slot have been gathered.
    pub slots: Pooled<Vec<i64>>,
    /// The local id of each edge's neighbour. Those of its entry are written out at the end.
    pub ends: Pooled<Vec<i64>>,
    /// How many edges there were when each hop began.
    pub hop_starts: Vec<usize>,
    pub columns: Floats,
    pub is_induced: bool,
    /// While the sampler chooses where to induce edges, for how many of the batch's nodes it has done so.
    pub induced_targets: Option<usize>,
}

impl EdgesBuilder {
    pub fn new([ids, ends]: &[Ids; 2]) -> Self {
        Self {
            slots: ids.empty(),
            ends: ends.empty(),
            hop_starts: Vec::new(),
            columns: Floats::new(),
            is_induced: false,
            induced_targets: None,
        }
    }

    /// Appends edges by their indices in `lists`, which has these `slots`, and their neighbours' local ids.
    pub fn extend(
        &mut self,
        indices: &[usize],
        locals: &[u32],
        lists: &Adjacency,
        slots: Option<&Ints>,
    ) -> Result<(), Error> {
        // Each edge's other end follows at the end.
        let room = self.ends.len() + 2 * locals.len();
        reserve_output(&mut self.ends, room);
        reserve_output(&mut self.slots, indices.len());
        self.ends.extend(locals.iter().map(|&local| i64::from(local)));
        lists.append_slots(slots, indices, &mut self.slots)
    }
}

/// The caller may have modified the arrays that the graph borrows.
pub(super) fn check_neighbors(neighbors: &[u32], count: usize) -> Result<(), Error> {
    let intact = neighbors.iter().fold(true, |intact, &neighbor| intact & (neighbor < count as u32));
    if intact { Ok(()) } else { Err(Error::Invalid("the graph's arrays have changed since it was made".into())) }
}

/// Checks that there are counts for at most `left` lists, and a position for each edge that they count.
pub(super) fn check_picks(counts: &[u32], positions: &[u32], left: usize, kind: &str) -> Result<(), CallError> {
    require!(counts.len() <= left, "there are {} counts, but only {left} {kind} are left", counts.len());
    let total: u64 = counts.iter().map(|&count| u64::from(count)).sum();
    require!(
        total == positions.len() as u64,
        "the counts add up to {total}, but there are {} positions",
        positions.len()
    );
    Ok(())
}

impl Context {
    /// Opens the next frontier that has entries and a fanout.
    pub fn next_hop(&mut self, meter: &mut Meter) -> Result<Option<Hop>, CallError> {
        require!(self.setup.kind == SamplerKind::Neighbors, "only a sampler of kind \"neighbors\" has hops");
        let setup = self.setup.clone();
        let width = setup.visible_edge_types.len().max(1);
        let direction = setup.settings.direction;
        self.workspace.hop.close();
        while let Some(fanouts) = setup.fanouts.get(self.progress.step / width) {
            let hop = self.progress.step / width;
            let shown = self.progress.step % width;
            self.progress.step += 1;
            if shown == 0 {
                self.begin_hop();
            }
            let Some(&fanout) = fanouts.get(shown).filter(|&&fanout| fanout != Some(0)) else { continue };
            let node_type = setup.graph.edge_types()[setup.visible_edge_types[shown]].ends(direction).0;
            let Workspace { local_ids, hop_locals, .. } = &mut *self.workspace;
            let starts = &local_ids[node_type].hop_starts;
            let locals = if setup.frontier == Expansion::New && hop > 0 { starts[hop - 1] } else { 0 }..starts[hop];
            hop_locals.clear();
            memory::extend(hop_locals, locals.start as u32..locals.end as u32);
            if let Some(chosen) = self.progress.chosen.get(&node_type) {
                meter.charge_each(locals.len(), 1)?;
                hop_locals.retain(|&local| chosen.get(local as usize) == Some(&true));
            }
            let size = hop_locals.len() as u64;
            if size == 0 {
                continue;
            }
            self.open_batch_nodes(setup.visible_edge_types[shown], direction, meter)?;
            self.progress.has_seen_hop = true;
            // Raise the limits by the work of reading every neighbour, and of drawing the fanout with replacement.
            let expected = self.progress.asked.saturating_add(self.seeds.node_count() as u64);
            let entries = size.min(expected.saturating_mul(MAX_FRONTIER_FACTOR).max(setup.graph.node_count() as u64));
            let volume = (u128::from(self.workspace.hop.volume()) * u128::from(entries) / u128::from(size)) as u64;
            let draws = entries * u64::from(fanout.unwrap_or(0).min(4096) + 4);
            let asked = fanout.map_or(volume, |fanout| entries.min(expected) * u64::from(fanout));
            self.progress.asked = self.progress.asked.saturating_add(asked);
            meter.extend(Workload { elements: volume + draws, ..Workload::default() });
            meter.charge(10 * size)?;
            return Ok(Some(Hop {
                index: hop as u32,
                edge_type: shown as u32,
                direction: direction.into(),
                fanout,
                size: size as u32,
            }));
        }
        Ok(None)
    }

    /// Adds to the nodes of a type that the next hop is narrowed to.
    pub(super) fn narrow_next_hop(
        &mut self,
        meter: &mut Meter,
        node_type: u32,
        nodes: &[u32],
        owners: &[u32],
    ) -> Result<(), CallError> {
        require!(self.workspace.hop.lists().is_ok(), "there is no open hop");
        self.check_nodes(node_type as usize, nodes)?;
        let local_ids = &self.workspace.local_ids[node_type as usize];
        charge_temporary(meter, nodes.len() + local_ids.seeds.len(), 4, FUEL_PER_CACHE_MISS)?;
        let mut locals = memory::copy(nodes);
        let mut owners = memory::copy(self.check_owners(owners, nodes.len())?);
        let mut is_node = nodes.iter().map(|&node| node != NONE);
        owners.retain(|_| is_node.next() == Some(true));
        locals.retain(|&node| node != NONE);
        local_ids.find(&mut locals, &owners);

        let first = if self.setup.frontier == Expansion::New { local_ids.hop_starts.last().copied() } else { None };
        let chosen = self.progress.chosen_next.entry(node_type as usize).or_default();
        memory::extend(chosen, std::iter::repeat_n(false, local_ids.nodes.len() - chosen.len()));
        for (&local, node) in locals.iter().zip(nodes.iter().filter(|&&node| node != NONE)) {
            require!(local != NONE, "node {node} is not in the batch; pick an edge to it first");
            require!(
                local as usize >= first.unwrap_or(0),
                "node {node} was reached before this hop; to expand it again, the sampler's frontier must be \"all\""
            );
            chosen[local as usize] = true;
        }
        if self.setup.settings.repeat_seeds && !self.disjoint {
            let mut originals = memory::copy(&local_ids.nodes[..local_ids.seeds.len()]);
            local_ids.find(&mut originals, &[]);
            originals.into_iter().enumerate().for_each(|(copy, original)| chosen[copy] = chosen[original as usize]);
        }
        Ok(())
    }

    fn begin_hop(&mut self) {
        // After a hop that had nothing to expand, the sampler's choice still stands.
        if take(&mut self.progress.has_seen_hop) {
            self.progress.chosen = take(&mut self.progress.chosen_next);
        }
        self.workspace.local_ids.iter_mut().for_each(|local_ids| local_ids.hop_starts.push(local_ids.nodes.len()));
        self.edges.iter_mut().for_each(|builder| builder.hop_starts.push(builder.slots.len()));
    }

    /// Opens the hop's frontier on the nodes in `hop_locals`.
    pub(super) fn open_batch_nodes(
        &mut self,
        edge_type: usize,
        direction: Direction,
        meter: &mut Meter,
    ) -> Result<(), CallError> {
        let mut frontier = take(&mut self.workspace.hop);
        let local_ids = &self.workspace.local_ids[self.setup.graph.edge_types()[edge_type].ends(direction).0];
        frontier.close();
        let locals = || self.workspace.hop_locals.iter().map(|&local| local as usize);
        memory::extend(&mut frontier.nodes, locals().map(|local| local_ids.nodes[local]));
        if self.disjoint {
            memory::extend(&mut frontier.owners, locals().map(|local| local_ids.owners[local]));
        }
        self.open(&mut frontier, edge_type, direction, meter)?;
        self.workspace.hop = frontier;
        self.progress.answered = 0;
        Ok(())
    }

    /// Takes `counts[i]` of `positions` for each of the next entries.
    pub fn pick(&mut self, meter: &mut Meter, mut counts: &[u32], mut positions: &[u32]) -> Result<(), CallError> {
        let Workspace { local_ids, hop, hop_locals, runs, entries, indices, owners, .. } = &mut *self.workspace;
        let lists = hop.lists()?;
        let left = hop.len() - self.progress.answered;
        meter.charge_each(counts.len() + 8 * positions.len(), 2)?;
        meter.allocate(positions.len().saturating_mul(BYTES_PER_EDGE))?;
        check_picks(counts, positions, left, "entries")?;

        let edge_type = &self.setup.graph.edge_types()[hop.edge_type];
        let neighbor_type = edge_type.ends(self.setup.settings.direction).1;
        let keep = !self.setup.induced;
        let slots = if keep { meter.untimed(|| lists.slots(&edge_type.edges, &self.cancel))? } else { None };
        while !counts.is_empty() {
            let first = self.progress.answered;
            // The usual answer is about a page, and is not split.
            let (taken, len) = if positions.len() < 2 * PAGE {
                (counts.len(), positions.len())
            } else {
                prefix_reaching(counts, PAGE)
            };
            let page = counts.split_off(..taken).expect("they were just counted");
            self.progress.answered += taken;

            entries.clear();
            repeat_each(entries, len, (first as u32..).zip(page.iter().copied()));
            hop.indices(entries, positions.split_off(..len).expect("the counts add up"), false, indices)?;
            let neighbors = &mut hop.neighbors_at(indices)?;
            check_neighbors(neighbors, self.setup.graph.node_types()[neighbor_type].count)?;
            owners.clear();
            if self.disjoint {
                memory::extend(owners, entries.iter().map(|&entry| hop.owners[entry as usize]));
            }
            local_ids[neighbor_type].assign(neighbors, owners);
            if keep {
                self.edges[hop.edge_type].extend(indices, neighbors, lists, slots)?;
                memory::extend(&mut runs[hop.edge_type], hop_locals[first..].iter().copied().zip(page.iter().copied()));
            }
        }
        Ok(())
    }

    /// Ends the hops, those that the sampler did not ask for included, and induces the edges if that is wanted.
    pub(super) fn close_subgraph(&mut self, meter: &mut Meter) -> Result<(), CallError> {
        let begun = self.progress.step.div_ceil(self.setup.visible_edge_types.len().max(1));
        (begun..self.setup.fanouts.len()).for_each(|_| self.begin_hop());
        if self.setup.kind == SamplerKind::Subgraph {
            let seeds = |local_ids: &super::local_ids::LocalIds| {
                local_ids.seeds.iter().max().map_or(0, |last| *last as usize + 1)
            };
            self.workspace.local_ids.iter_mut().for_each(|local_ids| local_ids.hop_starts = vec![seeds(local_ids)]);
        }
        if self.setup.induced {
            for builder in &mut self.edges {
                builder.hop_starts = vec![0];
                // Columns for picked edges do not fit the induced ones.
                if !builder.is_induced {
                    builder.columns.clear();
                }
            }
            let edge_types = self.setup.visible_edge_types.clone();
            edge_types.into_iter().try_for_each(|edge_type| self.induce(edge_type, meter))?;
        }
        Ok(())
    }
}
