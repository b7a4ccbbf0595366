//! When a session gives back the memory that only a larger, earlier run has needed.

/// A smaller surplus is not worth the page faults of getting it again.
const LEAST_SURPLUS: usize = 32 << 20;
/// How many small runs in a row lead to a release: at first, and at most.
const FIRST_DELAY: u32 = 2;
const LONGEST_DELAY: u32 = 16;

/// A run is small if it needs less than half of the peak. The delay doubles whenever a release turns out to have been
/// too early, so sizes that come in turns soon keep their memory.
pub(crate) struct Retention {
    /// The most that a run has needed since the last release.
    peak: usize,
    small_runs: u32,
    delay: u32,
    /// The peak before the last release, and how many runs have been small beside it.
    released: Option<(usize, u32)>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { peak: 0, small_runs: 0, delay: FIRST_DELAY, released: None }
    }
}

fn is_small(needed: usize, peak: usize) -> bool {
    needed < peak / 2 && peak - needed >= LEAST_SURPLUS
}

impl Retention {
    /// Records the bytes that a run has needed, and tells whether to release what is kept.
    pub fn releases_after(&mut self, needed: usize) -> bool {
        if let Some((peak, small_runs)) = self.released.take() {
            if !is_small(needed, peak) {
                self.delay = LONGEST_DELAY.min(2 * self.delay);
            } else if small_runs + 1 < LONGEST_DELAY {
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
        let mut retention = Retention::default();
        let decisions = megabytes.into_iter().map(|needed| retention.releases_after(needed << 20));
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
    fn sizes_that_come_in_turns_soon_keep_their_memory() {
        assert_eq!(releases(large_every(2, 300)), []);
        assert_eq!(releases(large_every(4, 300)), [2]);
        assert_eq!(releases(large_every(12, 300)), [2, 16, 32]);
    }
}
