//! Seeded property tests across operator families.

pub(crate) mod hostile;
mod naive;
mod symbolic;

use proptest::test_runner::{Config, RngSeed};

pub(crate) fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
