//! The pipelines keep the results of random graphs, and leave nothing for a second run of `standard`.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tensorcell_ir::text;

use crate::cases::same_results;
use crate::{parse, run};

const CONSTANTS: &str = "one = f32[]{1}  zero = f32[]{0}  six = f32[]{6}  b = f32[2]{0.5, -1}  var = f32[2]{2, 3}
    column = f32[2,1,1]{0.5, -1}  m = f32[2,2]{0.5, -1, 0.25, 1}  w = f32[2,2,1,1]{1, -0.5, 0.25, 1}
    same = i64[4]{0, 2, 2, 2}  v0 = f32[2,2,2,2]{1, -1, 2, 0, 1, 1, -2, 0.5, 0, 1, -1, 2, 1, -0.5, 1, 0}";

/// Each takes earlier values `@` and `#` of shape [2,2,2,2], and gives another.
const STEPS: &[&str] = &[
    "Conv(@, w)",
    "Conv(@, w, b)",
    "BatchNormalization(@, b, var, b, var)",
    "MatMul(@, m)",
    "Add(@, #)",
    "Sub(@, #)",
    "Max(@, #)",
    "Add(b, @)",
    "Mul(@, column)",
    "Sub(column, @)",
    "Mul(one, @)",
    "Relu(@)",
    "Tanh(@)",
    "Clip(@, zero, six)",
    "Identity(@)",
    "Reshape(@, same)",
    "Softmax<axis=1>(@)",
    "Transpose<perm=[0,3,1,2]>(@)",
    "Transpose<perm=[0,2,3,1]>(@)",
    "Transpose<perm=[1,0,3,2]>(@)",
    "MaxPool<kernel_shape=[2,2], pads=[1,0,0,1]>(@)",
    "AveragePool<kernel_shape=[2,1], pads=[1,0,0,0]>(@)",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn pipelines_keep_results(steps in vec((select(STEPS), 0..2usize, 0..5usize), 2..16), back in 1..3usize) {
        let line = |(index, (step, near, far)): (usize, &(&str, usize, usize))| {
            let earlier = |distance: &usize| format!("v{}", (index + 1).saturating_sub(*distance));
            format!("v{} = {}\n", index + 2, step.replace('@', &earlier(near)).replace('#', &earlier(far)))
        };
        let (body, last) = (String::from_iter(steps.iter().enumerate().map(line)), steps.len() + 1);
        let source = format!("graph (v1: f32[2,2,2,2]) -> (v{last}, v{}) {{ {CONSTANTS}\n{body} }}", last - back);
        for pipeline in ["standard", "cpu"] {
            let mut module = parse(&source);
            prop_assert!(run(&mut module, &[], pipeline).unwrap().unsettled.is_empty());
            let compared = same_results(&parse(&source), &module);
            prop_assert!(compared.is_ok(), "{compared:?} after {pipeline}:\n{}", text::print(&module));
            prop_assert!(run(&mut module, &[], "standard").unwrap().passes.iter().all(|pass| !pass.changed()));
        }
    }
}
