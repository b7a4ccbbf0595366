//! Operators that are formulas over others. ONNX's own cases check their results.

use tensorcell_ir::{Module, Tensor};
use tensorcell_ops::Registry;

use crate::{floats, open};

#[test]
fn formula_types_keep_symbolic_dimensions() {
    let text = "opset 29 graph (x: f16[N,5,?], labels: i32[N,?], size: i64[]) -> (each, logs, mean, window, crop) {
        each, logs = SoftmaxCrossEntropyLoss<reduction=\"none\">(x, labels)  mean = NegativeLogLikelihoodLoss(x, labels)
        window = HannWindow(size)  three = i64[1]{3}  crop = CenterCropPad<axes=[1]>(x, three)
    }";
    let mut module = tensorcell_ir::text::parse(text).unwrap();
    module.infer(Registry::standard());
    let main = &module[Module::MAIN];
    let types = Vec::from_iter(main.outputs.iter().map(|&output| module[output].fact.ty.declarable().to_string()));
    assert_eq!(types, ["f16[N,?]", "f16[N,5,?]", "f16[]", "f32[?]", "f16[N,3,?]"]);
    assert_eq!(module[main.outputs[1]].fact, module[main.inputs[0]].fact);
}

#[test]
fn a_failure_names_the_node_of_the_model() {
    let session = open("graph (x: f32[1,2], k: i64[1]) -> (y) { y = NegativeLogLikelihoodLoss(x, k) @loss }").unwrap();
    let x = Tensor::new(&[1, 2], vec![-1f32, -2.0]).unwrap();
    let run = |label: i64| session.run([("x", x.clone()), ("k", Tensor::vector(vec![label]))]);
    let message = run(2).unwrap_err().to_string();
    assert!(message.starts_with(r#"NegativeLogLikelihoodLoss node "loss": "#), "{message}");
    assert_eq!(floats(&run(1).unwrap()[0]), [2.0]);
}

#[test]
fn formulas_run_in_subgraphs_on_constants_and_captures() {
    let session = open(
        "graph (x: f32[3], c: bool[]) -> (y) {
            n = i64[]{4}  three = i64[1]{3}
            y = If<then_branch=graph () -> (p) { w = HannWindow(n)  cut = CenterCropPad(w, three)  p = Add(cut, x) },
                   else_branch=graph () -> (q) { q = CenterCropPad(x, three) }>(c)
        }",
    )
    .unwrap();
    let run = |condition: &str| {
        let c = tensorcell_ir::text::parse_tensor(condition).unwrap();
        floats(&session.run([("x", Tensor::vector(vec![1f32; 3])), ("c", c)]).unwrap()[0])
    };
    assert_eq!((run("bool[]{true}"), run("bool[]{false}")), (vec![1.0, 1.5, 2.0], vec![1.0; 3]));
}
