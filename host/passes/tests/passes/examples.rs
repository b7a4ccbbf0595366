//! The example plugins.

use tensorcell_ir::{Tensor, text};
use tensorcell_ops::Registry;
use tensorcell_passes::Check;
use tensorcell_runtime::{Options, Session};

use crate::{example, parse, run};

pub const SUM: &str = "graph (a: f32[3,2], b: f32[3,2]) -> (y: f32[3,2]) { s = Add(a, b)  e = Exp(s)  y = Log(e) }";

#[test]
fn replace_input_turns_two_into_six() {
    let mut module = parse(SUM);
    for (passes, expected) in [("", 2.), ("replace-input:value=5", 6.)] {
        run(&mut module, &[example("replace-input")], passes).unwrap();
        let ones = Tensor::new(&[3, 2], vec![1f32; 6]).unwrap();
        let session = Session::new(&module, Registry::standard(), Options::default()).unwrap();
        let y = session.run([("a", ones.clone()), ("b", ones)]).unwrap().remove(0);
        assert_eq!(y.shape(), [3, 2]);
        assert!(y.to_f64s().unwrap().iter().all(|y| (y - expected).abs() < 1e-5), "{y:?}");
    }
}

#[test]
fn a_pass_that_changes_results_runs_only_when_named() {
    let plugins = [example("replace-input")];
    let report = run(&mut parse(SUM), &plugins, "").unwrap();
    assert!(report.passes.is_empty());
    assert_eq!(report.left_out, ["replace-input"]);

    let pass = run(&mut parse(SUM), &plugins, "replace-input").unwrap().passes.remove(0);
    assert_eq!((pass.check, pass.edited, pass.inputs_added), (Check::ChangesResults, 1, vec!["test_arg".into()]));
}

#[test]
fn print_graph_logs_every_graph_and_changes_nothing() {
    let source = "graph (x: f32[2], c: bool[]) -> (y) {
        r = Relu(x)
        y = If<then_branch=graph () -> (p) { p = Neg(r) }, else_branch=graph () -> (q) { q = Abs(r) }>(c) }";
    let mut module = parse(source);
    let pass = run(&mut module, &[example("print-graph")], "").unwrap().passes.remove(0);
    let expected =
        "graph (x, c) -> (y)|  r = Relu(x)|  y = If(c)|subgraph () -> (p)|  p = Neg(r)|subgraph () -> (q)|  q = Abs(r)";
    assert_eq!((pass.log.join("|"), pass.check), (expected.into(), Check::Unchanged));
    assert_eq!(text::print(&module), text::print(&parse(source)));
}

#[test]
fn fold_batch_norm_is_checked_whatever_follows_it() {
    let source = "graph (x: f32[N,1,2,2]) -> (y) {
        w = f32[2,1,1,1]{2, -3}  scale = f32[2]{1, 2}  shift = f32[2]{3, 4}  mean = f32[2]{5, 6}  var = f32[2]{4, 9}
        c = Conv(x, w)  n = BatchNormalization(c, scale, shift, mean, var)  y = LAST(n) }";
    let fold = |last| {
        run(&mut parse(&source.replace("LAST", last)), &[example("fold-batch-norm")], "").unwrap().passes.remove(0)
    };
    let pass = fold("Relu");
    assert_eq!(Vec::from_iter(pass.removed), [("BatchNormalization".into(), 1)]);
    assert_eq!((pass.added.len(), pass.constants_added, pass.constants_removed, pass.check), (0, 2, 5, Check::Passed));
    assert_eq!(fold("acme.Secret").check, Check::Passed);
}

#[test]
fn a_pass_is_skipped_without_its_operators() {
    assert_eq!(run(&mut parse(SUM), &[example("fold-batch-norm")], "").unwrap().passes[0].runs, 0);
}
