//! Seeded property tests across operator families.

mod naive;
pub(crate) mod no_panics;
mod symbolic;

use proptest::test_runner::{Config, RngSeed};

pub(crate) fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
