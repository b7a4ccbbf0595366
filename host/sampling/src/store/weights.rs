//! Weights, and their running sums within each list.

use std::sync::atomic::Ordering::Relaxed;

use tensorcell_ir::Name;
use tensorcell_sandbox::Cancel;

use super::{Adjacency, Edges, NumericColumn};
use crate::error::{ensure, poll};
use crate::memory::Zeroed;
use crate::{Error, Result};

/// Weights to convert and check at a time, few enough to stay in the L1 cache.
const PAGE: usize = 2048;

/// Refuses values of the column `name` that are no weights.
pub(crate) fn check_weights(name: &str, weights: &[f64]) -> Result<()> {
    let is_valid = |weight: f64| (0.0..f64::INFINITY).contains(&weight);
    if weights.iter().fold(true, |valid, &weight| valid & is_valid(weight)) {
        return Ok(());
    }
    let found = weights.iter().copied().find(|&weight| !is_valid(weight)).unwrap_or(f64::NAN);
    let cause = format!("the weights in column {name:?} must be finite and not negative, but one is {found}");
    Err(Error::Invalid(cause).in_argument("weight"))
}

/// Checks the weights of one node's list, and turns them into their running sums.
pub(crate) fn accumulate(name: &str, node: usize, weights: &mut [f64]) -> Result<()> {
    check_weights(name, weights)?;
    let mut sum = 0.0;
    for weight in weights {
        sum += *weight;
        *weight = sum;
    }
    ensure!(sum.is_finite(), "the weights in column {name:?} overflow when those of node {node} are summed");
    Ok(())
}

impl Edges {
    /// Whether a pass over a column may be wasted, because it is short-lived or lies unread in a file.
    fn is_read_by_list(&self, name: &Name, weights: &NumericColumn) -> bool {
        self.column_indexes(name).is_short_lived || weights.is_deferred(self.pager())
    }

    /// Checks a whole column of weights, once. One that is [read by list](Self::is_read_by_list) is checked there.
    pub(crate) fn check_weight_column(&self, name: &Name, weights: &NumericColumn) -> Result<()> {
        let indexes = self.column_indexes(name);
        if self.is_read_by_list(name, weights) || indexes.has_valid_weights.load(Relaxed) {
            return Ok(());
        }
        let mut page = Vec::new();
        for first in (0..weights.len()).step_by(PAGE) {
            page.clear();
            weights.extend(first..weights.len().min(first + PAGE), &mut page);
            check_weights(name, &page)?;
        }
        indexes.has_valid_weights.store(true, Relaxed);
        Ok(())
    }

    /// At each index of `lists`, the sum of the weights in its list up to and including it.
    ///
    /// For a column that is read by list this gives `None`, and the caller sums the `wanted()` weights that it needs,
    /// until callers would have summed more than there are edges. So no use costs more than twice what it must.
    pub(crate) fn sums(
        &self,
        lists: &Adjacency,
        (name, weights): (&Name, &NumericColumn),
        wanted: impl FnOnce() -> usize,
        cancel: &Cancel,
    ) -> Result<Option<&[f64]>> {
        let indexes = self.column_indexes(name);
        if self.is_read_by_list(name, weights) && self.sums_of(lists, name).ready().is_none() {
            let wanted = wanted().min(self.len() + 1);
            if indexes.summed.fetch_add(wanted, Relaxed) + wanted <= self.len() {
                return Ok(None);
            }
        }
        self.all_sums(lists, (name, weights), cancel).map(Some)
    }

    /// Like [`sums`](Self::sums), whatever it costs.
    pub(super) fn all_sums(
        &self,
        lists: &Adjacency,
        (name, weights): (&Name, &NumericColumn),
        cancel: &Cancel,
    ) -> Result<&[f64]> {
        let sums = self.sums_of(lists, name).get(cancel, || {
            let slots = lists.verified_slots(self, cancel)?;
            self.pager().verify(lists.offsets.0.bytes(), cancel)?;
            weights.verify(self.pager(), cancel)?;
            let mut sums = Zeroed::<f64>::new(self.len())?;
            let mut page = Vec::new();
            for (at, out) in sums.chunks_mut(PAGE).enumerate() {
                poll(cancel, 0)?;
                page.clear();
                weights.extend_through(slots, at * PAGE..at * PAGE + out.len(), &mut page);
                out.copy_from_slice(&page);
            }
            for node in 0..lists.len() {
                poll(cancel, node)?;
                accumulate(name, node, &mut sums[lists.list(node)])?;
            }
            Ok(sums.into())
        });
        Ok(sums?)
    }
}
