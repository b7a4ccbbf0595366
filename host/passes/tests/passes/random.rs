//! Each standard pass and the pipelines keep the results of random graphs, and leave nothing for a second run of `standard`.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tensorcell_ir::text;

use crate::cases::same_results;
use crate::{parse, run};

const CONSTANTS: &str = "one = f32[]{1}  zero = f32[]{0}  six = f32[]{6}  b = f32[2]{0.5, -1}  var = f32[2]{2, 3}
    column = f32[2,1,1]{0.5, -1}  m = f32[2,2]{0.5, -1, 0.25, 1}  w = f32[2,2,1,1]{1, -0.5, 0.25, 1}
    ones = f32[2,2]{1}  front = i64[1]{0}  middle = i64[1]{1}  last = i64[1]{-1}  end = i64[1]{9}
    margin = i64[8]{0, 0, 1, 0, 0, 0, 0, 1}  wide = f32[2,2,2,2]{0.25}  half = f32[]{0.5}  root = f32[]{1.4142135}
    same = i64[4]{0, 2, 2, 2}  v0 = f32[2,2,2,2]{1, -1, 2, 0, 1, 1, -2, 0.5, 0, 1, -1, 2, 1, -0.5, 1, 0}";

/// Each takes earlier values `@` and `#` of shape [2,2,2,2], and gives another, `$`. Its own values begin with `$` too.
const STEPS: &[&str] = &[
    "$ = Conv(@, w)",
    "$ = Conv(@, w, b)",
    "$ = BatchNormalization(@, b, var, b, var)",
    "$ = MatMul(@, m)",
    "$ = Add(@, #)",
    "$ = Sub(@, #)",
    "$ = Max(@, #)",
    "$ = Add(b, @)",
    "$ = Mul(@, column)",
    "$ = Sub(column, @)",
    "$ = Mul(one, @)",
    "$ = Relu(@)",
    "$ = Tanh(@)",
    "$ = Clip(@, zero, six)",
    "$ = Identity(@)",
    "$ = Reshape(@, same)",
    "$ = Softmax<axis=1>(@)",
    "$ = Transpose<perm=[0,3,1,2]>(@)",
    "$ = Transpose<perm=[0,2,3,1]>(@)",
    "$ = Transpose<perm=[1,0,3,2]>(@)",
    "$ = MaxPool<kernel_shape=[2,2], pads=[1,0,0,1]>(@)",
    "$ = AveragePool<kernel_shape=[2,1], pads=[1,0,0,0]>(@)",
    "$ = ConvTranspose(@, w)",
    "$ = Div(@, column)",
    "$ = Mul(@, ones)",
    "$ = Neg(@)",
    "$a = Pad(@, margin)  $ = Conv($a, wide)",
    "$a = Flatten<axis=3>(@)  $b = Transpose(m)  $c = MatMul($a, $b)  $d = Add($c, b)  $e = Mul($d, var)
     $f = Shape(#)  $ = Reshape($e, $f)",
    "$a = Unsqueeze(@, middle)  $b = Transpose<perm=[1,0,2,3,4]>($a)  $ = Squeeze($b, front)",
    "$a = Slice(@, front, middle, last)  $b = Slice(@, middle, end, last)  $ = Concat<axis=3>($a, $b)",
    "$a = Concat<axis=1>(@, #)  $b = Concat<axis=1>($a, @)  $c = Slice($b, middle, last, middle)
     $ = Slice($c, middle, last, middle)",
    "$a = Cast<to=11>(@)  $ = CastLike($a, #)",
    "$a = Less(@, #)  $b = Not($a)  $ = Where($b, @, #)",
    "$a = Shape(@)  $b = Expand(column, $a)  $ = Sub($b, #)",
    "$a = Div(@, root)  $b = Erf($a)  $c = Add($b, one)  $d = Mul(@, $c)  $ = Mul($d, half)",
    "$a = ReduceMean(@, last)  $b = Sub(@, $a)  $c = Mul($b, $b)  $d = ReduceMean($c, last)  $e = Add($d, half)
     $f = Sqrt($e)  $g = Div($b, $f)  $ = Mul($g, b)",
    "$a = Transpose<perm=[0,2,3,1]>(#)  $b = Tanh($a)  $c = Transpose<perm=[0,1,3,2]>($b)  $d = MatMul(@, $c)
     $e = Mul($d, half)  $f = Softmax($e)  $ = MatMul($f, #)",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn pipelines_keep_results(steps in vec((select(STEPS), 0..2usize, 0..5usize), 2..16), back in 1..3usize) {
        let line = |(index, (step, near, far)): (usize, &(&str, usize, usize))| {
            let earlier = |distance: &usize| format!("v{}", (index + 1).saturating_sub(*distance));
            step.replace('$', &format!("v{}", index + 2)).replace('@', &earlier(near)).replace('#', &earlier(far)) + "\n"
        };
        let (body, last) = (String::from_iter(steps.iter().enumerate().map(line)), steps.len() + 1);
        let source = format!("opset 23 graph (v1: f32[2,2,2,2]) -> (v{last}, v{}) {{ {CONSTANTS}\n{body} }}", last - back);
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
