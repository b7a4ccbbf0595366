//! Replays past findings, and runs a short deterministic fuzzing session from them and the seed corpus.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::panic::{self, UnwindSafe};
use std::path::Path;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::{TARGETS, mutate};

fn inputs(folder: &str, target: &str) -> BTreeMap<String, Vec<u8>> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join(target)).into_iter().flatten();
    files.map(|file| file.unwrap().path()).map(|path| (path.display().to_string(), fs::read(path).unwrap())).collect()
}

/// Returns `None` if any thread panicked during `work`. Type rules and kernels convert panics to errors, which a target
/// would accept, so panics are counted in a hook, as libFuzzer does.
fn without_panic<T>(work: impl FnOnce() -> T + UnwindSafe) -> Option<T> {
    static PANICS: AtomicUsize = AtomicUsize::new(0);
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            PANICS.fetch_add(1, SeqCst);
            report(info);
        }));
    });
    let before = PANICS.load(SeqCst);
    panic::catch_unwind(work).ok().filter(|_| PANICS.load(SeqCst) == before)
}

#[test]
fn past_findings_stay_fixed() {
    for &(name, target) in TARGETS {
        for (path, input) in inputs("findings", name) {
            assert!(without_panic(|| target(&input)).is_some(), "{path}");
        }
    }
}

#[test]
fn a_seeded_run_finds_nothing() {
    for &(name, target) in TARGETS {
        let seeds = inputs("seeds", name);
        assert!(!seeds.is_empty() && seeds.values().all(|seed| target(seed)), "{name} needs seeds that it accepts");
        let mut corpus = Vec::from_iter(seeds.into_values().chain(inputs("findings", name).into_values()));
        let first = corpus.len();
        for round in 0..600 {
            let input = mutate(&corpus[fastrand::Rng::with_seed(round).usize(..corpus.len())], round);
            match without_panic(|| target(&input)) {
                Some(accepted) => corpus.extend(accepted.then_some(input)),
                None => panic!("{name} failed on {}", input.escape_ascii()),
            }
        }
        assert!(corpus.len() > first + 20, "{name} refused nearly everything");
    }
}

#[test]
fn random_edits_keep_a_module_well_formed() {
    let mut rng = fastrand::Rng::with_seed(0);
    for seed in inputs("seeds", "edits").values() {
        for _ in 0..500 {
            let input = Vec::from_iter(
                crate::split_at_nul(seed).0.iter().copied().chain([0]).chain((0..120).map(|_| rng.u8(..))),
            );
            assert!(without_panic(|| crate::edits::edits(&input)) == Some(true), "{}", input.escape_ascii());
        }
    }
}

/// `TENSORCELL_ARRAY_PROGRAMS` sets how many, for a longer run with the checks of a debug build.
#[test]
fn random_array_programs_call_every_function() {
    let count = std::env::var("TENSORCELL_ARRAY_PROGRAMS").map_or(400, |count| count.parse().unwrap());
    let mut missing = BTreeSet::from_iter(crate::arrays::function_names());
    for seed in 0..count {
        let mut input = [0; 500];
        fastrand::Rng::with_seed(seed).fill(&mut input);
        let succeeded = without_panic(|| crate::arrays::functions_that_succeed(&input));
        for name in succeeded.unwrap_or_else(|| panic!("program {seed} failed: {}", input.escape_ascii())) {
            missing.remove(name);
        }
    }
    assert!(missing.is_empty(), "{missing:?} never gave a result");
}
