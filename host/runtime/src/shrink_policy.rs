//! Decides when a session releases memory that only an earlier, larger run needed.

/// Releasing less than this is not worth the page faults of allocating it again.
const MIN_SURPLUS_BYTES: usize = 32 << 20;
/// How many consecutive small runs trigger a release: initially, and at most.
const INITIAL_DELAY: u32 = 2;
const MAX_DELAY: u32 = 16;

/// A run is small if it needs less than half of the peak. The delay doubles whenever a release proves premature
/// (exponential backoff), so a workload that alternates sizes soon keeps its memory.
pub(crate) struct ShrinkPolicy {
    /// The most that a run has needed since the last release.
    peak: usize,
    small_runs: u32,
    delay: u32,
    /// The peak before the last release, and how many consecutive runs have been small compared with it.
    released: Option<(usize, u32)>,
}

impl Default for ShrinkPolicy {
    fn default() -> Self {
        Self { peak: 0, small_runs: 0, delay: INITIAL_DELAY, released: None }
    }
}

fn is_small(needed: usize, peak: usize) -> bool {
    needed < peak / 2 && peak - needed >= MIN_SURPLUS_BYTES
}

impl ShrinkPolicy {
    /// Records the bytes that a run needed, and returns whether to release the retained memory.
    pub fn should_release_after(&mut self, needed: usize) -> bool {
        if let Some((peak, small_runs)) = self.released.take() {
            if !is_small(needed, peak) {
                self.delay = MAX_DELAY.min(2 * self.delay);
            } else if small_runs + 1 < MAX_DELAY {
                self.released = Some((peak, small_runs + 1));
            }
        }
        self.peak = self.peak.max(needed);
        self.small_runs = if is_small(needed, self.peak) { self.small_runs + 1 } else { 0 };
        if self.small_runs < self.delay {
            return false;
        }
        self.released = Some((self.peak, self.small_runs));
        self.peak = 0;
        self.small_runs = 0;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers of the runs after which memory is released, for runs that need so many megabytes.
    fn releases(megabytes: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut shrink_policy = ShrinkPolicy::default();
        let decisions = megabytes.into_iter().map(|needed| shrink_policy.should_release_after(needed << 20));
        decisions.enumerate().filter_map(|(run, releases)| releases.then_some(run)).collect()
    }

    fn large_every(period: usize, runs: usize) -> impl Iterator<Item = usize> {
        (0..runs).map(move |run| if run % period == 0 { 500 } else { 1 })
    }

    #[test]
    fn rare_large_runs_are_released_soon() {
        assert_eq!(releases(large_every(100, 300)), [2, 102, 202]);
    }

    #[test]
    fn steady_growing_and_modest_runs_keep_their_memory() {
        assert_eq!(releases([500; 100]), []);
        assert_eq!(releases(1..1000), []);
        assert_eq!(releases([30, 1, 1, 1, 1]), []);
    }

    #[test]
    fn alternating_sizes_soon_keep_their_memory() {
        assert_eq!(releases(large_every(2, 300)), []);
        assert_eq!(releases(large_every(4, 300)), [2]);
        assert_eq!(releases(large_every(12, 300)), [2, 16, 32]);
    }
}
