//! Draws by weight: where a fraction falls in the running sums of a list's weights.

use tensorcell_sandbox::{ErrorKind, Meter};

use super::frontier::Frontier;
use super::reads::{FUEL_PER_CACHE_MISS, charge_temporary, same_length};
use super::{CallError, Context, require};
use crate::store::{Pager, accumulate};
use crate::{Error, NONE};

/// Below the total even after rounding, so that a search ends on an edge that has weight. It is negative if none has.
fn share(fraction: f64, total: f64) -> f64 {
    (fraction * total).min(total.next_down())
}

/// Searches the sums that all batches share.
fn search_shared(
    frontier: &Frontier,
    sums: &[f64],
    entries: &[u32],
    fractions: &[f64],
    pager: &Pager,
) -> crate::Result<Vec<u32>> {
    let starts: Vec<_> = entries.iter().map(|&entry| frontier.starts[entry as usize]).collect();
    let lens: Vec<_> = entries.iter().map(|&entry| frontier.degrees[entry as usize]).collect();
    let last = |(start, &len): (&usize, &u32)| if len == 0 { usize::MAX } else { start + len as usize - 1 };
    let lasts: Vec<_> = starts.iter().zip(&lens).map(last).collect();
    let totals = pager.gather(sums, &lasts)?.map(|total| total.unwrap_or(0.0));
    let goals: Vec<_> = totals.zip(fractions).map(|(total, &fraction)| share(fraction, total)).collect();
    let mut places = starts.clone();
    pager.search(sums, &mut places, &lens, |at, sum| sum <= goals[at])?;
    Ok((0..entries.len()).map(|at| if goals[at] < 0.0 { NONE } else { (places[at] - starts[at]) as u32 }).collect())
}

impl Context {
    pub(super) fn locate(
        &self,
        meter: &mut Meter,
        frontier: &Frontier,
        entries: &[u32],
        fractions: &[f64],
    ) -> Result<Vec<u32>, CallError> {
        same_length(("entries", entries.len()), ("fractions", fractions.len()))?;
        charge_temporary(meter, entries.len(), 40, 4 * FUEL_PER_CACHE_MISS)?;
        require!(fractions.iter().all(|fraction| (0.0..1.0).contains(fraction)), "a fraction is not from 0 to below 1");
        frontier.check_entry(entries.iter().max().map_or(0, |&entry| entry as usize))?;
        let name = self.setup.settings.weight.as_ref();
        let name = name.ok_or_else(|| ErrorKind::misuse("the caller gave no weight column"))?;
        let edges = &self.setup.graph.edge_types()[frontier.edge_type].edges;
        let lists = frontier.lists()?;
        let weights = self.granted_of_edges(edges, name)?;

        // The shared sums count excluded edges, so a list that has some is summed afresh, at the sampler's expense.
        // Other sums are free wherever they come from, so that fuel does not depend on earlier batches.
        let runs = || entries.chunk_by(PartialEq::eq).map(|run| (run[0] as usize, run.len()));
        let has_excluded = |entry| frontier.excluded.count(entry) > 0;
        for (entry, _) in runs().filter(|&(entry, _)| has_excluded(entry)) {
            let len = frontier.degrees[entry] as usize + frontier.excluded.count(entry);
            charge_temporary(meter, len, 8, 4)?;
        }
        let wanted = || runs().map(|(entry, _)| frontier.degrees[entry] as usize).sum();
        let shared = meter.untimed(|| edges.sums(lists, (name, &weights), wanted, &self.cancel))?;
        let mut positions = match shared {
            Some(sums) => search_shared(frontier, sums, entries, fractions, &lists.pager)?,
            None => vec![NONE; entries.len()],
        };
        if shared.is_some() && frontier.excluded.is_empty() {
            return Ok(positions);
        }

        let slots = meter.untimed(|| lists.slots(edges, &self.cancel))?;
        let summed = runs().map(|(entry, _)| entry).filter(|&entry| shared.is_none() || has_excluded(entry));
        let indices = |entry: usize| frontier.ranges((entry, 0), frontier.degrees[entry] as usize);
        weights.load_through(&lists.pager, slots, || summed.flat_map(indices).collect())?;
        let mut sums = Vec::new();
        let mut done = 0;
        for (entry, count) in runs() {
            let draws = done..done + count;
            done += count;
            if shared.is_some() && !has_excluded(entry) {
                continue;
            }
            if self.cancel.is_cancelled() {
                return Err(Error::Cancelled.into());
            }
            let degree = frontier.degrees[entry] as usize;
            sums.clear();
            tensorcell_ir::memory::reserve(&mut sums, degree);
            frontier.runs((entry, 0), degree, |_, run| weights.extend_through(slots, run, &mut sums));
            accumulate(name, frontier.nodes[entry] as usize, &mut sums)?;
            for at in draws {
                let goal = share(fractions[at], sums.last().copied().unwrap_or(0.0));
                positions[at] = if goal < 0.0 { NONE } else { sums.partition_point(|&sum| sum <= goal) as u32 };
            }
        }
        Ok(positions)
    }
}
