//! The findings again, and a short seeded run from them and the seeds.

use std::collections::BTreeMap;
use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use crate::{TARGETS, mutate};

fn inputs(folder: &str, target: &str) -> BTreeMap<String, Vec<u8>> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join(target)).into_iter().flatten();
    files.map(|file| file.unwrap().path()).map(|path| (path.display().to_string(), fs::read(path).unwrap())).collect()
}

#[test]
fn findings_stay_mended() {
    for &(name, target) in TARGETS {
        for (path, input) in inputs("findings", name) {
            assert!(catch_unwind(|| target(&input)).is_ok(), "{path}");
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
            match catch_unwind(|| target(&input)) {
                Ok(accepted) => corpus.extend(accepted.then_some(input)),
                Err(_) => panic!("{name} failed on {}", input.escape_ascii()),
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
            let input =
                Vec::from_iter(crate::halves(seed).0.iter().copied().chain([0]).chain((0..120).map(|_| rng.u8(..))));
            assert!(catch_unwind(|| crate::edits::edits(&input)).is_ok_and(|read| read), "{}", input.escape_ascii());
        }
    }
}
