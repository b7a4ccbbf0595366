//! Random numbers.

/// A seeded generator, SplitMix64. It needs no 128-bit product, which WebAssembly lacks.
#[derive(Clone, Debug)]
pub struct Rng(u64);

impl Rng {
    /// A generator whose stream is unrelated to that of any nearby seed.
    pub fn new(seed: u64) -> Self {
        Self(Self(seed).bits())
    }

    /// 64 random bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    /// Fills a slice with [`bits`](Self::bits), about twice as fast as a plain loop.
    pub fn fill(&mut self, draws: &mut [u64]) {
        // A copy stays in a register, and a block needs one check of the fuel.
        let mut rng = self.clone();
        let (blocks, rest) = draws.as_chunks_mut::<8>();
        blocks.iter_mut().for_each(|block| block.fill_with(|| rng.bits()));
        rest.fill_with(|| rng.bits());
        *self = rng;
    }

    /// A number below `bound`, each exactly as likely. It is 0 if `bound` is.
    #[inline]
    pub fn below(&mut self, bound: u32) -> u32 {
        loop {
            if let Some(drawn) = self.try_below(bound) {
                return drawn;
            }
        }
    }

    /// One try of [`below`](Self::below), which rarely fails. A hot loop that calls it avoids a nested loop and its
    /// fuel checks.
    #[inline]
    pub fn try_below(&mut self, bound: u32) -> Option<u32> {
        // Lemire's method: the low half of the product identifies the few draws that would bias the high half.
        let product = (self.bits() >> 32) * u64::from(bound);
        (product as u32 >= bound || product as u32 >= bound.wrapping_neg() % bound).then_some((product >> 32) as u32)
    }

    /// As [`below`](Self::below), for a 64-bit bound.
    pub fn below_u64(&mut self, bound: u64) -> u64 {
        let last = bound.saturating_sub(1);
        let mask = u64::MAX.checked_shr(last.leading_zeros()).unwrap_or(0);
        loop {
            let drawn = self.bits() & mask;
            if drawn <= last {
                return drawn;
            }
        }
    }

    /// A uniform number, at least 0 and below 1.
    #[inline]
    pub fn fraction(&mut self) -> f64 {
        (self.bits() >> 11) as i64 as f64 * (1.0 / (1u64 << 53) as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::Rng;

    #[test]
    fn matches_the_published_stream() {
        let mut rng = Rng(1_234_567);
        assert_eq!([rng.bits(), rng.bits()], [6_457_827_717_110_365_317, 3_203_168_211_198_807_973]);
    }

    #[test]
    fn filling_continues_the_stream() {
        let mut filled = Rng::new(3);
        let mut single = filled.clone();
        let mut draws = [0; 19];
        filled.fill(&mut draws);
        assert_eq!((draws, filled.bits()), (draws.map(|_| single.bits()), single.bits()));
    }

    /// Without rejection, half of the draws below 3 * 2^30 would be multiples of 3.
    #[test]
    fn large_bounds_are_unbiased() {
        let mut rng = Rng::new(0);
        let multiples = (0..90_000).filter(|_| rng.below(3 << 30).is_multiple_of(3)).count();
        let low = (0..90_000).filter(|_| rng.below_u64(3 << 62) < 1 << 62).count();
        assert!(multiples.abs_diff(30_000) < 707 && low.abs_diff(30_000) < 707, "{multiples} and {low}");
    }

    #[test]
    fn tiny_bounds_give_zero() {
        let mut rng = Rng::new(0);
        assert_eq!((rng.below(0), rng.below(1), rng.below_u64(0), rng.below_u64(1)), (0, 0, 0, 0));
    }
}
