//! One step of many walkers, in one call.

use std::mem::take;

use tensorcell_ir::memory;
use tensorcell_sandbox::Meter;

use super::frontier::Frontier;
use super::reads::{FUEL_PER_CACHE_MISS, charge_temporary, same_length};
use super::{CallError, Context};
use crate::{Direction, NONE};

/// The position on which a draw falls, as a fraction of 2^64 of the list.
#[inline]
fn position(draw: u64, degree: u32) -> u32 {
    ((u128::from(draw) * u128::from(degree)) >> 64) as u32
}

impl Context {
    pub(super) fn step(
        &mut self,
        meter: &mut Meter,
        lists: (u32, Direction),
        nodes: &[u32],
        owners: &[u32],
        draws: &[u64],
    ) -> Result<Vec<u32>, CallError> {
        same_length(("nodes", nodes.len()), ("draws", draws.len()))?;
        charge_temporary(meter, nodes.len(), 24, FUEL_PER_CACHE_MISS)?;
        let mut frontier = take(&mut self.workspace.stepping);
        self.fill(&mut frontier, meter, lists, nodes, owners)?;
        let reached = frontier.neighbors_at(&self.drawn_indices(meter, &frontier, draws)?)?;
        self.workspace.stepping = frontier;
        Ok(reached)
    }

    /// The index on which each entry's draw falls, or `usize::MAX` if there is none.
    fn drawn_indices(&self, meter: &mut Meter, frontier: &Frontier, draws: &[u64]) -> Result<Vec<usize>, CallError> {
        let is_weighted = self.setup.settings.weight.is_some();
        let uniform = draws.iter().zip(&frontier.degrees).map(|(&draw, &degree)| match degree {
            0 => NONE,
            _ => position(draw, degree),
        });
        if !is_weighted && frontier.excluded.is_empty() {
            let index = |(position, start)| if position == NONE { usize::MAX } else { start + position as usize };
            return Ok(memory::collect(uniform.zip(frontier.starts.iter().copied()).map(index)));
        }
        let entries = memory::collect(0..draws.len() as u32);
        let positions = if is_weighted && !draws.is_empty() {
            let fractions = memory::collect(draws.iter().map(|draw| (draw >> 11) as f64 / (1u64 << 53) as f64));
            self.locate(meter, frontier, &entries, &fractions)?
        } else {
            memory::collect(uniform)
        };
        Ok(frontier.scattered(&entries, &positions)?)
    }
}
