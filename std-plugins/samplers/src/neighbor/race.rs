//! Weighted draws without replacement, in one sweep over the weights: an exponential race.

use tensorcell_sdk::sampling::Rng;

/// Each position arrives after an exponential time whose rate is its weight. The first to arrive are distributed as
/// successive draws are.
#[derive(Default)]
pub struct Race {
    /// The times and positions of those that may still win.
    leaders: Vec<(f64, u32)>,
    places: usize,
    /// A position that arrives later than this is not drawn.
    cutoff: f64,
}

impl Race {
    /// Starts a race for at least one place.
    pub fn start(&mut self, places: usize) {
        self.leaders.clear();
        self.places = places;
        self.cutoff = f64::INFINITY;
    }

    /// Enters a position, whose weight is above zero.
    #[inline]
    pub fn enter(&mut self, position: u32, weight: f64, rng: &mut Rng) {
        // -ln(1 - u) is at least u, which spares most logarithms in a long list.
        let fraction = rng.fraction();
        if fraction <= self.cutoff * weight {
            self.leaders.push((-(1.0 - fraction).ln() / weight, position));
            if self.leaders.len() > 2 * self.places + 16 {
                self.thin();
            }
        }
    }

    pub fn winners(&mut self) -> impl Iterator<Item = u32> {
        if self.leaders.len() > self.places {
            self.thin();
        }
        self.leaders.iter().map(|&(_, position)| position)
    }

    fn thin(&mut self) {
        self.cutoff = self.leaders.select_nth_unstable_by(self.places - 1, |a, b| a.0.total_cmp(&b.0)).1.0;
        self.leaders.truncate(self.places);
    }
}
