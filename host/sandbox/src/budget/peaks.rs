//! How near a plugin's calls come to their limits.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::Budget;
use crate::{Sandbox, Usage};

pub(crate) type Peaks = Arc<Mutex<BTreeMap<String, Peak>>>;

/// Of all calls for one task, those that used the largest share of their fuel and of their memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peak {
    /// The fuel used, and that call's limit.
    pub fuel: (u64, u64),
    /// The most bytes in use, and that call's limit.
    pub memory: (u64, u64),
}

impl Sandbox {
    /// The same component, which from now on records its [`peaks`](Self::peaks). Clones share them.
    pub fn with_peaks(&self) -> Self {
        Self { peaks: Some(Peaks::default()), ..self.clone() }
    }

    /// The peak of each task so far.
    pub fn peaks(&self) -> Vec<(String, Peak)> {
        self.peaks.iter().flat_map(|peaks| peaks.lock().unwrap_or_else(PoisonError::into_inner).clone()).collect()
    }

    pub(crate) fn record(&self, task: Option<&str>, usage: Usage, budget: Budget) {
        let (Some(peaks), Some(task)) = (&self.peaks, task) else { return };
        let mut peaks = peaks.lock().unwrap_or_else(PoisonError::into_inner);
        let peak = peaks.entry(task.into()).or_default();
        let share = |(used, limit): (u64, u64)| used as f64 / limit.max(1) as f64;
        for (old, new) in
            [(&mut peak.fuel, (usage.fuel, budget.fuel)), (&mut peak.memory, (usage.peak_memory, budget.memory))]
        {
            if share(new) >= share(*old) {
                *old = new;
            }
        }
    }
}
