//! Chooses elements from each of many lists: those of the highest scores, or at random.

use std::ops::Range;

use foldhash::{HashSet, HashSetExt};

use super::Generator;
use super::lists::Lists;
use super::sort::Sortable;
use crate::error::ensure;
use crate::expression::vectorized;
use crate::{Array, Context, Result, Slice, Values};

/// Up to this many chosen elements are searched one by one, and more through a hash set.
const FEW: usize = 64;
/// An exponential number over a weight that is at least this share of the heaviest is finite.
const LEAST_SHARE: f64 = 1e-300;

/// Keeps the `k` least of a stream of keys, with their indices.
struct Least {
    /// A key in the high half, and an index in the low.
    candidates: Values<u128>,
    len: usize,
    k: usize,
    /// No key above this is among the least.
    bound: u64,
}

impl Least {
    fn start(&mut self, k: usize) {
        (self.len, self.k, self.bound) = (0, k, u64::MAX);
    }

    #[inline]
    fn offer(&mut self, key: u64, index: usize) {
        if key <= self.bound {
            self.candidates[self.len] = u128::from(key) << 64 | index as u128;
            self.len += 1;
            if self.len == (2 * self.k + FEW).min(self.candidates.len()) {
                self.prune();
            }
        }
    }

    /// The bound, where the keys are the bits of floats that are not negative.
    fn real_bound(&self) -> f64 {
        f64::from_bits(self.bound.min(f64::INFINITY.to_bits()))
    }

    fn prune(&mut self) {
        if self.len > self.k {
            self.bound = (*self.candidates[..self.len].select_nth_unstable(self.k).1 >> 64) as u64;
            self.len = self.k;
        }
    }

    /// Writes the indices, that of the least key first, and returns how many there are.
    fn finish(&mut self, out: &mut [i64]) -> usize {
        self.prune();
        let least = &mut self.candidates[..self.len];
        least.sort_unstable();
        out.iter_mut().zip(least).for_each(|(out, candidate)| *out = *candidate as i64);
        self.len
    }
}

/// The greatest of weights that are not negative. Their bits have their order, and compare faster.
fn heaviest(weights: &[f64]) -> f64 {
    f64::from_bits(vectorized!(weights.iter().fold(0, |most, weight| most.max(weight.to_bits() as i64))) as u64)
}

/// Floyd's algorithm: fills `out` with distinct indices from a longer `range`, with one draw for each.
fn choose_distinct(generator: &mut Generator, range: Range<usize>, out: &mut [i64]) {
    let bounds = (range.len() - out.len()) as u64 + 1..;
    let start = range.start as i64;
    if range.len() <= u64::BITS as usize {
        let mut taken = 0u64;
        for (out, bound) in out.iter_mut().zip(bounds) {
            let drawn = generator.below(bound);
            let position = std::hint::select_unpredictable(taken >> drawn & 1 == 1, bound - 1, drawn);
            taken |= 1 << position;
            *out = start + position as i64;
        }
        return;
    }
    let mut seen = (out.len() > FEW).then(|| HashSet::with_capacity(out.len()));
    for (at, bound) in (0..out.len()).zip(bounds) {
        let drawn = start + generator.below(bound) as i64;
        let last = start + bound as i64 - 1;
        let is_taken = match &mut seen {
            None => out[..at].iter().fold(false, |is_taken, &other| is_taken | (other == drawn)),
            Some(seen) => !seen.insert(drawn) && seen.insert(last),
        };
        out[at] = if is_taken { last } else { drawn };
    }
}

impl Context<'_> {
    /// How many elements to take from each list. With `is_capped`, that is at most its length.
    fn counts(&mut self, lists: &Lists, k: &Array, is_capped: bool) -> Result<Lists> {
        let k = self.broadcast_to(k, &[lists.lengths.len()])?;
        let k = self.integers(&k, "k")?;
        ensure!(k.iter().fold(0, |signs, k| signs | k) >= 0, Value, "k cannot be negative");
        let count = |(&len, &k): (&i64, &i64)| if is_capped || len == 0 { k.min(len) } else { k };
        let counts = self.collect(lists.lengths.iter().zip(&*k).map(count))?;
        self.lists(&counts.into_vector())
    }

    fn weights(&mut self, lists: &Lists, weights: &Array) -> Result<Slice<f64>> {
        lists.check(weights, "the weights")?;
        let weights = self.values::<f64>(weights)?;
        self.meter.charge_each(weights.len(), 4)?;
        let is_valid = |weight: &f64| (0.0..f64::INFINITY).contains(weight);
        let are_valid = vectorized!(weights.iter().filter(|weight| !is_valid(weight)).count() == 0);
        ensure!(are_valid, Value, "the weights must be finite and not negative");
        Ok(weights)
    }

    fn least(&mut self, counts: &Lists) -> Result<Least> {
        let most = counts.lengths.iter().copied().max().unwrap_or(0) as usize;
        self.meter.charge_each(counts.total, 4 * u64::from(most.max(2).ilog2()))?;
        Ok(Least { candidates: self.uninitialized(2 * most + FEW)?, len: 0, k: 0, bound: 0 })
    }

    /// NaN counts as the highest score, and the earlier of equal ones as the higher.
    pub(super) fn list_top_k(&mut self, lengths: &Array, k: &Array, scores: &Array) -> Result<Array> {
        let lists = self.lists(lengths)?;
        lists.check(scores, "the scores")?;
        let counts = self.counts(&lists, k, true)?;
        let keys = self.keys(scores)?;
        self.meter.charge_each(keys.len(), 8)?;
        let mut least = self.least(&counts)?;
        let mut chosen = self.uninitialized::<i64>(counts.total)?;
        for (range, out) in lists.ranges().zip(counts.ranges()) {
            least.start(out.len());
            range.clone().zip(&keys[range]).for_each(|(index, key)| least.offer(!key, index));
            least.finish(&mut chosen[out]);
        }
        Ok(chosen.into_vector())
    }

    pub(super) fn list_sample(
        &mut self,
        lengths: &Array,
        k: &Array,
        weights: Option<&Array>,
        replace: bool,
    ) -> Result<Array> {
        let lists = self.lists(lengths)?;
        let counts = self.counts(&lists, k, !replace)?;
        let weights = weights.map(|weights| self.weights(&lists, weights)).transpose()?;
        let mut chosen = self.uninitialized::<i64>(counts.total)?;
        self.meter.charge_each(counts.total, 8)?;
        match &weights {
            None if !replace => self.sample_distinct(&lists, &counts, &mut chosen)?,
            Some(weights) if !replace => self.sample_distinct_by_weight(&lists, &counts, weights, &mut chosen)?,
            _ => self.sample_independent(&lists, counts.ranges(), weights.as_deref(), &mut chosen)?,
        }
        if weights.is_some() {
            let mut kept = 0;
            for at in 0..chosen.len() {
                chosen[kept] = chosen[at];
                kept += usize::from(chosen[at] >= 0);
            }
            chosen.truncate(kept);
        }
        Ok(chosen.into_vector())
    }

    pub(super) fn list_choice(&mut self, lengths: &Array, weights: Option<&Array>) -> Result<Array> {
        let lists = self.lists(lengths)?;
        let weights = weights.map(|weights| self.weights(&lists, weights)).transpose()?;
        let mut chosen = self.uninitialized::<i64>(lists.lengths.len())?;
        self.sample_independent(&lists, (0..).map(|at| at..at + 1), weights.as_deref(), &mut chosen)?;
        Ok(chosen.into_vector())
    }

    fn sample_distinct(&mut self, lists: &Lists, counts: &Lists, chosen: &mut [i64]) -> Result<()> {
        let _set = self.reserve(32 * counts.lengths.iter().copied().max().unwrap_or(0) as usize)?;
        let mut generator = self.arrays.generator;
        for (range, out) in lists.ranges().zip(counts.ranges()) {
            let out = &mut chosen[out];
            if out.len() == range.len() {
                out.iter_mut().zip(range).for_each(|(out, index)| *out = index as i64);
            } else {
                choose_distinct(&mut generator, range, out);
            }
        }
        self.arrays.generator = generator;
        Ok(())
    }

    /// Efraimidis and Spirakis: the elements with the least exponential number over their weight, with jumps over
    /// those that cannot be among them. The rest of a list with too few weights above 0 is -1.
    fn sample_distinct_by_weight(
        &mut self,
        lists: &Lists,
        counts: &Lists,
        weights: &[f64],
        chosen: &mut [i64],
    ) -> Result<()> {
        self.meter.charge_each(weights.len(), 8)?;
        // With a weight below this, a key could overflow, so its logarithm is compared instead.
        let tiny = LEAST_SHARE * heaviest(weights);
        let needs_logarithms =
            vectorized!(weights.iter().filter(|&&weight| (weight > 0.0) & (weight < tiny)).count() > 0);
        self.meter.charge_each(weights.len(), if needs_logarithms { 30 } else { 0 })?;
        let mut least = self.least(counts)?;
        let mut generator = self.arrays.generator;
        for (range, out) in lists.ranges().zip(counts.ranges()) {
            least.start(out.len());
            // Relative weights keep the keys finite.
            let scale = heaviest(&weights[range.clone()]).max(f64::MIN_POSITIVE).recip();
            // The weight to pass over before the next element whose key is below the bound.
            let mut skipped = 0.0;
            for (index, &weight) in range.clone().zip(&weights[range]) {
                let share = weight * scale;
                if skipped > share || weight == 0.0 {
                    skipped -= share;
                    continue;
                }
                if needs_logarithms {
                    least.offer((libm::log(generator.exponential()) - libm::log(weight)).key(), index);
                    continue;
                }
                // Where a jump ends within a weight is distributed as that element's key is, given that it is in bounds.
                let bound = least.real_bound();
                let key =
                    if bound < f64::INFINITY { bound * (skipped / share) } else { generator.exponential() / share };
                least.offer(key.abs().to_bits(), index);
                skipped =
                    if least.real_bound() < f64::INFINITY { generator.exponential() / least.real_bound() } else { 0.0 };
            }
            let out = &mut chosen[out];
            let len = least.finish(out);
            out[len..].fill(-1);
        }
        self.arrays.generator = generator;
        Ok(())
    }

    /// Draws with replacement. A list that is empty, or has no weight, gives -1.
    fn sample_independent(
        &mut self,
        lists: &Lists,
        places: impl Iterator<Item = Range<usize>>,
        weights: Option<&[f64]>,
        chosen: &mut [i64],
    ) -> Result<()> {
        let longest = lists.lengths.iter().copied().max().unwrap_or(0) as usize;
        self.meter.charge_each(chosen.len(), 2 + weights.map_or(0, |_| 2 * u64::from(longest.max(2).ilog2())))?;
        let mut sums = self.uninitialized::<f64>(weights.map_or(0, |_| longest))?;
        let generator = &mut self.arrays.generator;
        for (range, out) in lists.ranges().zip(places) {
            let out = &mut chosen[out];
            let start = range.start as i64;
            match weights.map(|weights| &weights[range.clone()]) {
                None if range.is_empty() => out.fill(-1),
                None => out.fill_with(|| start + generator.below(range.len() as u64) as i64),
                Some(weights) if weights.iter().all(|&weight| weight == 0.0) => out.fill(-1),
                Some(weights) => {
                    let heaviest = heaviest(weights);
                    let sums = &mut sums[..weights.len()];
                    let mut total = 0.0;
                    for (sum, weight) in sums.iter_mut().zip(weights) {
                        total += weight / heaviest;
                        *sum = total;
                    }
                    out.fill_with(|| {
                        // Below the total even after rounding, so that the search ends on an element that has weight.
                        let goal = (generator.fraction() * total).min(total.next_down());
                        start + sums.partition_point(|&sum| sum <= goal) as i64
                    });
                }
            }
        }
        Ok(())
    }
}
