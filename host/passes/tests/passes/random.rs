//! Each standard pass and the pipelines keep the results of random graphs, and leave nothing for a second run of `standard`.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tensorcell_authoring::{STEPS, graph_of};
use tensorcell_ir::text;

use crate::cases::same_results;
use crate::{parse, run};

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn pipelines_keep_results(steps in vec((select(STEPS), 0..2usize, 0..5usize), 2..16), back in 1..3usize) {
        let source = graph_of(&steps, back);
        let passes = run(&mut parse(&source), &[], "standard").unwrap().passes;
        for pass in passes.iter().filter(|pass| pass.changed()) {
            let mut module = parse(&source);
            run(&mut module, &[], &pass.pass).unwrap();
            let compared = same_results(&parse(&source), &module);
            prop_assert!(compared.is_ok(), "{compared:?} after {}:\n{}", pass.pass, text::print(&module));
        }
        for pipeline in ["standard", "cpu"] {
            let mut module = parse(&source);
            prop_assert!(run(&mut module, &[], pipeline).unwrap().unsettled.is_empty());
            let compared = same_results(&parse(&source), &module);
            prop_assert!(compared.is_ok(), "{compared:?} after {pipeline}:\n{}", text::print(&module));
            prop_assert!(run(&mut module, &[], "standard").unwrap().passes.iter().all(|pass| !pass.changed()));
        }
    }
}
