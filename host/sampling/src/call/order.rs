//! Sorts a disjoint batch by seed, so that each subgraph is one range of its nodes and of its edges.

use std::ops::Range;

use tensorcell_ir::memory;

use super::Context;

/// Where each of `count` owners starts when items of these owners and sizes are sorted, and then where the last ends.
fn starts(count: usize, items: impl Iterator<Item = (u32, usize)>) -> Vec<usize> {
    let mut starts = memory::zeroed::<usize>(count + 1);
    items.for_each(|(owner, size)| starts[owner as usize + 1] += size);
    (1..starts.len()).for_each(|owner| starts[owner] += starts[owner - 1]);
    starts
}

/// The place of each item when they are sorted by owner, stably, and where each owner starts.
fn places(count: usize, owners: impl ExactSizeIterator<Item = u32> + Clone) -> (Vec<u32>, Vec<usize>) {
    let starts = starts(count, owners.clone().map(|owner| (owner, 1)));
    let mut next = memory::copy(&starts);
    let place = |owner: u32| {
        next[owner as usize] += 1;
        next[owner as usize] as u32 - 1
    };
    (memory::collect(owners.map(place)), starts)
}

fn scatter<T: Copy>(values: &mut [T], places: &[u32]) {
    memory::copy(values).into_iter().zip(places).for_each(|(value, &place)| values[place as usize] = value);
}

fn reorder<T: Copy>(values: &mut Vec<T>, ranges: &[Range<usize>]) {
    let old = memory::copy(values);
    values.clear();
    ranges.iter().for_each(|range| values.extend_from_slice(&old[range.clone()]));
}

impl Context {
    /// The starts of the hops become those of the seeds. No node can be looked up afterwards.
    pub(super) fn sort_by_seed(&mut self) {
        let count = self.seeds.count;
        let workspace = &mut *self.workspace;
        let mut new_ids = Vec::new();
        for (local_ids, columns) in workspace.local_ids.iter_mut().zip(&mut self.node_columns) {
            let (places, starts) = places(count, local_ids.owners.iter().copied());
            scatter(&mut local_ids.nodes, &places);
            scatter(&mut local_ids.owners, &places);
            columns.iter_mut().for_each(|(_, column)| scatter(column, &places));
            local_ids.seeds.iter_mut().for_each(|seed| *seed = places[*seed as usize].into());
            local_ids.hop_starts = starts[count.min(1)..count].to_vec();
            new_ids.push(places);
        }
        for ((builder, runs), of) in self.edges.iter_mut().zip(&mut workspace.runs).zip(self.setup.graph.edge_types()) {
            let (own_type, neighbor_type) = of.ends(self.setup.settings.direction);
            builder.ends.iter_mut().for_each(|end| *end = new_ids[neighbor_type][*end as usize].into());
            let owners = &workspace.local_ids[own_type].owners;
            let mut end = 0;
            let mut sorted = memory::collect(runs.iter().map(|&(local, len)| {
                end += len as usize;
                (new_ids[own_type][local as usize], end - len as usize..end)
            }));
            sorted.sort_unstable_by_key(|(local, range)| (*local, range.start));
            let ranges = memory::collect(sorted.iter().map(|(_, range)| range.clone()));
            reorder(&mut builder.slots, &ranges);
            reorder(&mut builder.ends, &ranges);
            builder.columns.iter_mut().for_each(|(_, column)| reorder(column, &ranges));
            runs.clear();
            runs.extend(sorted.into_iter().map(|(local, range)| (local, range.len() as u32)));
            builder.hop_starts = starts(count, runs.iter().map(|&(local, len)| (owners[local as usize], len as usize)));
            builder.hop_starts.truncate(count);
        }
    }
}
