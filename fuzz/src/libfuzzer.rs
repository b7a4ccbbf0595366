//! Runs the target that `TARGET` names under libFuzzer.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use tensorcell_fuzz::{TARGETS, Target, mutate};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.0 == name).expect("TARGET names no target").1
});

fuzz_target!(|data: &[u8]| {
    TARGET(data);
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mutated = (!seed.is_multiple_of(3)).then(|| mutate(&data[..size], seed.into()));
    let Some(mutated) = mutated.filter(|it| it.len() <= max_size) else { return fuzzer_mutate(data, size, max_size) };
    data[..mutated.len()].copy_from_slice(&mutated);
    mutated.len()
});
