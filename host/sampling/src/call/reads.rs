//! A sampler's reads of the graph. Each is checked and charged for before it is done.

use std::mem::take;

use tensorcell_sandbox::{ErrorKind, Meter};

use super::frontier::{Frontier, prefix_reaching};
use super::imports::Page;
use super::{CallError, Context, FrontierKind, require};
use crate::store::{Int, with_ints};
use crate::{Direction, EdgeType, NONE};

/// The approximate cost of a cache miss when many overlap.
pub(super) const FUEL_PER_CACHE_MISS: u64 = 10;

pub(super) fn same_length(first: (&str, usize), second: (&str, usize)) -> Result<(), ErrorKind> {
    require!(first.1 == second.1, "there are {} {}, but {} {}", first.1, first.0, second.1, second.0);
    Ok(())
}

/// Charges for a result that lives only until the guest has its copy.
pub(super) fn charge_temporary(meter: &mut Meter, count: usize, bytes: usize, fuel: u64) -> Result<(), ErrorKind> {
    meter.charge_each(count, fuel)?;
    meter.allocate(count.saturating_mul(bytes))?;
    meter.release(count * bytes);
    Ok(())
}

impl Context {
    pub(super) fn frontier(&self, which: FrontierKind) -> &Frontier {
        if which == FrontierKind::Hop { &self.workspace.hop } else { &self.workspace.own }
    }

    /// The index in the graph of an edge type that the sampler sees, and the type.
    pub(super) fn visible_edge_type(&self, edge_type: u32) -> Result<(usize, &EdgeType), ErrorKind> {
        let shown = &self.setup.visible_edge_types;
        require!(
            (edge_type as usize) < shown.len(),
            "edge type {edge_type} is out of range; there are {}",
            shown.len()
        );
        Ok((shown[edge_type as usize], &self.setup.graph.edge_types()[shown[edge_type as usize]]))
    }

    pub(super) fn node_count(&self, node_type: u32) -> Result<u32, ErrorKind> {
        let types = self.setup.graph.node_types();
        require!(
            (node_type as usize) < types.len(),
            "node type {node_type} is out of range; there are {}",
            types.len()
        );
        Ok(types[node_type as usize].count as u32)
    }

    pub(super) fn check_nodes(&self, node_type: usize, nodes: &[u32]) -> Result<(), ErrorKind> {
        let count = self.node_count(node_type as u32)?;
        // `NONE` wraps around to zero.
        let is_valid = |node: &u32| node.wrapping_add(1) <= count;
        let invalid = || nodes.iter().find(|node| !is_valid(node)).unwrap_or(&NONE);
        let are_valid = nodes.iter().fold(true, |all, node| all & is_valid(node));
        require!(are_valid, "node {} is out of range; its type has {count}", invalid());
        Ok(())
    }

    /// The seeds that `count` nodes are read for, or none unless sampling is disjoint.
    pub(super) fn check_owners<'a>(&self, owners: &'a [u32], count: usize) -> Result<&'a [u32], ErrorKind> {
        if !self.disjoint {
            return Ok(&[]);
        }
        require!(
            owners.len() == count,
            "with a time column, disjoint sampling or groups, `seeds` must give the index of the seed that each of the \
             {count} nodes is read for, but it has {}",
            owners.len()
        );
        let seeds = self.seeds.count;
        require!(owners.iter().all(|&owner| (owner as usize) < seeds), "a seed is out of range; there are {seeds}");
        Ok(owners)
    }

    pub(super) fn fill(
        &self,
        frontier: &mut Frontier,
        meter: &mut Meter,
        (edge_type, direction): (u32, Direction),
        nodes: &[u32],
        owners: &[u32],
    ) -> Result<(), CallError> {
        let (index, edge_type) = self.visible_edge_type(edge_type)?;
        let plain = self.exclusion.is_empty(index) && !self.disjoint;
        meter.charge_each(owners.len(), 1)?;
        charge_temporary(meter, nodes.len(), 48, if plain { FUEL_PER_CACHE_MISS } else { 8 * FUEL_PER_CACHE_MISS })?;
        self.check_nodes(edge_type.ends(direction).0, nodes)?;
        frontier.close();
        frontier.nodes.extend_from_slice(nodes);
        frontier.owners.extend_from_slice(self.check_owners(owners, nodes.len())?);
        Ok(self.open(frontier, index, direction, meter)?)
    }

    pub(super) fn look(
        &mut self,
        meter: &mut Meter,
        lists: (u32, Direction),
        nodes: &[u32],
        owners: &[u32],
    ) -> Result<Vec<u32>, CallError> {
        let mut own = take(&mut self.workspace.own);
        self.fill(&mut own, meter, lists, nodes, owners)?;
        self.workspace.own = own;
        Ok(self.workspace.own.degrees.clone())
    }

    fn entries(
        &self,
        meter: &mut Meter,
        which: FrontierKind,
        first: u32,
        count: u32,
    ) -> Result<std::ops::Range<usize>, ErrorKind> {
        let len = self.frontier(which).len();
        let entries = (first as usize).min(len)..(first as usize + count as usize).min(len);
        meter.charge(entries.len() as u64)?;
        Ok(entries)
    }

    pub(super) fn nodes(
        &self,
        meter: &mut Meter,
        which: FrontierKind,
        first: u32,
        count: u32,
    ) -> Result<Vec<u32>, CallError> {
        Ok(self.frontier(which).nodes[self.entries(meter, which, first, count)?].to_vec())
    }

    pub(super) fn entry_seeds(
        &self,
        meter: &mut Meter,
        which: FrontierKind,
        first: u32,
        count: u32,
    ) -> Result<Vec<u32>, CallError> {
        Ok(self.frontier(which).owners.get(self.entries(meter, which, first, count)?).unwrap_or_default().to_vec())
    }

    /// The lengths of the lists of up to `count` entries.
    pub fn degrees(
        &self,
        meter: &mut Meter,
        which: FrontierKind,
        first: u32,
        count: u32,
    ) -> Result<Vec<u32>, CallError> {
        Ok(self.frontier(which).degrees[self.entries(meter, which, first, count)?].to_vec())
    }

    /// Checks and charges for a page. Returns its frontier, its start and its actual length.
    pub(super) fn page(
        &self,
        meter: &mut Meter,
        page: Page,
        fuel: u64,
    ) -> Result<(&Frontier, (usize, usize), usize), ErrorKind> {
        let frontier = self.frontier(page.frontier);
        let entry = page.entry as usize;
        let position = page.position as usize;
        frontier.check_entry(entry)?;
        let degree = frontier.degrees[entry] as usize;
        require!(position <= degree, "position {position} is out of range; the list has {degree} neighbours");
        let end = position + page.limit as usize;
        let (entries, reach) = prefix_reaching(&frontier.degrees[entry..], end);
        let len = reach.min(end) - position;
        // Stepping over an excluded edge is work too.
        let excluded_indices: usize =
            (entry..entry + entries).map(|entry| frontier.excluded.count(entry).min(64 * len)).sum();
        meter.charge_each(entries + excluded_indices / 8, FUEL_PER_CACHE_MISS)?;
        charge_temporary(meter, len, 8, fuel)?;
        Ok((frontier, (entry, position), len))
    }

    pub(super) fn neighbors(&self, meter: &mut Meter, page: Page) -> Result<Vec<u32>, CallError> {
        let (frontier, from, len) = self.page(meter, page, 1)?;
        let mut neighbors = Vec::with_capacity(len);
        frontier.read(from, len, &mut neighbors, |_, _| {})?;
        Ok(neighbors)
    }

    pub(super) fn neighbors_at(
        &self,
        meter: &mut Meter,
        which: FrontierKind,
        entries: &[u32],
        positions: &[u32],
    ) -> Result<Vec<u32>, CallError> {
        same_length(("entries", entries.len()), ("positions", positions.len()))?;
        charge_temporary(meter, entries.len(), 12, FUEL_PER_CACHE_MISS)?;
        let frontier = self.frontier(which);
        frontier.neighbors_at(&frontier.scattered(entries, positions)?)
    }

    pub(super) fn has_edges(
        &self,
        meter: &mut Meter,
        shown: u32,
        sources: &[u32],
        targets: &[u32],
        owners: &[u32],
    ) -> Result<Vec<bool>, CallError> {
        same_length(("sources", sources.len()), ("targets", targets.len()))?;
        meter.charge_each(owners.len(), 1)?;
        charge_temporary(meter, sources.len(), 1, 4 * FUEL_PER_CACHE_MISS)?;
        let (index, edge_type) = self.visible_edge_type(shown)?;
        self.check_nodes(edge_type.source, sources)?;
        self.check_nodes(edge_type.target, targets)?;
        let mut found = vec![false; sources.len()];
        if !edge_type.edges.can_search() {
            meter.untimed(|| edge_type.edges.adjacency(Direction::Out, None, &self.cancel))?;
        }
        edge_type.edges.find(sources, targets, &mut found, &self.cancel)?;
        if self.setup.settings.time.is_none() && self.exclusion.is_empty(index) {
            return Ok(found);
        }

        // The edge is in the graph, but it may be one that this seed must not see.
        let mut frontier = Frontier::default();
        let mut list = Vec::new();
        self.fill(&mut frontier, meter, (shown, Direction::Out), sources, owners)?;
        for (entry, found) in found.iter_mut().enumerate().filter(|(_, found)| **found) {
            if frontier.lists()?.timestamps.is_some() || frontier.excluded.count(entry) > 0 {
                charge_temporary(meter, frontier.degrees[entry] as usize + frontier.excluded.count(entry), 4, 1)?;
                list.clear();
                frontier.read((entry, 0), frontier.degrees[entry] as usize, &mut list, |_, _| {})?;
                *found = list.contains(&targets[entry]);
            }
        }
        Ok(found)
    }

    /// The sources of the edges with these numbers.
    pub(super) fn sources(&self, meter: &mut Meter, shown: u32, slots: &[u64]) -> Result<Vec<u32>, CallError> {
        require!(self.setup.settings.time.is_none(), "edges cannot be read by number when there is a time column");
        require!(!self.exclusion.is_by_seed(), "edges cannot be read by number when each seed excludes its own");
        let (index, EdgeType { edges, .. }) = self.visible_edge_type(shown)?;
        let excluded = self.exclusion.shared_slots(index);
        charge_temporary(meter, slots.len(), 12, if excluded.is_empty() { 1 } else { 8 } * FUEL_PER_CACHE_MISS)?;
        require!(
            slots.iter().all(|&slot| slot < edges.len() as u64),
            "an edge is out of range; there are {}",
            edges.len()
        );
        let visible =
            |&slot: &u64| if excluded.binary_search(&(slot as usize)).is_ok() { usize::MAX } else { slot as usize };
        let slots = Vec::from_iter(slots.iter().map(visible));
        Ok(with_ints!(edges.incoming.neighbors, |all| edges
            .incoming
            .pager
            .gather(all, &slots)?
            .map(|source| source.map_or(NONE, |source| source.get() as u32))
            .collect()))
    }

    pub(super) fn endpoints(
        &self,
        meter: &mut Meter,
        shown: u32,
        slots: &[u64],
    ) -> Result<(Vec<u32>, Vec<u32>), CallError> {
        charge_temporary(meter, slots.len(), 32, 19 * FUEL_PER_CACHE_MISS)?;
        let sources = self.sources(meter, shown, slots)?;
        let slots = Vec::from_iter(slots.iter().map(|&slot| slot as usize));
        let [_, targets] = self.visible_edge_type(shown)?.1.edges.ends(&slots)?;
        let targets = (0..slots.len()).map(|at| if sources[at] == NONE { NONE } else { targets[at] as u32 }).collect();
        Ok((sources, targets))
    }

    /// The caller's fanout for an edge type at each hop, with [`NONE`] for all.
    pub(super) fn fanouts(&self, meter: &mut Meter, shown: u32) -> Result<Vec<u32>, CallError> {
        self.visible_edge_type(shown)?;
        meter.charge_each(self.setup.fanouts.len(), FUEL_PER_CACHE_MISS)?;
        Ok(self.setup.fanouts.iter().map(|fanouts| fanouts[shown as usize].unwrap_or(NONE)).collect())
    }
}
