//! Edits that break a schema are refused, and those that leave a broken node alone are not.

use tensorcell_ir::text::parse;
use tensorcell_ir::{AttributeValue, DType, Error, Module, NodeId, NodeSpec, ValueId};
use tensorcell_ops::Registry;

fn value(module: &Module, name: &str) -> ValueId {
    (0..module.value_bound() as u32).map(ValueId).find(|&id| module[id].name == name).unwrap()
}

fn node(module: &Module, result: &str) -> NodeId {
    module[value(module, result)].producer().unwrap()
}

/// Why the edit or its commit is refused. Empty if neither is.
fn refusal(text: &str, edit: impl FnOnce(&mut Module) -> Result<(), Error>) -> String {
    let mut module = parse(text).unwrap();
    module.infer(Registry::standard());
    module.begin();
    let outcome = edit(&mut module).and_then(|()| module.commit(Registry::standard()));
    outcome.err().map(|error| error.to_string()).unwrap_or_default()
}

fn adding(text: &str, op: &str) -> String {
    refusal(text, |module| {
        module.add_node(Module::MAIN, NodeSpec::new(op, [value(module, "x")]), Registry::standard()).map(drop)
    })
}

fn setting(text: &str, result: &str, name: &str, attribute: Option<AttributeValue>) -> String {
    refusal(text, |module| module.set_attribute(node(module, result), name, attribute))
}

#[track_caller]
fn assert_says(refusal: String, words: &str) {
    assert!(refusal.contains(words), "said {refusal:?}");
}

#[test]
fn a_new_node_needs_an_operator_of_the_models_opset() {
    let model = "opset 13, ai.onnx.ml 3, ai.tensorcell 1, com.microsoft 1, acme 1 graph (x: f32[2]) -> (x) {}";
    assert_says(adding(model, "ReLU"), r#"ONNX has no operator "ReLU"; did you mean Relu?"#);
    assert_says(adding(model, "FastGelu"), "did you mean com.microsoft.FastGelu?");
    assert_says(adding(model, "Frobnicate"), "needs a domain of its own");
    assert_says(adding(model, "ai.tensorcell.Activate"), "ai.tensorcell has no operator");
    assert_says(adding(model, "Swish"), "opset 13 has no operator Swish, which comes with opset 24");
    assert_says(adding(model, "ImageDecoder"), "comes with opset 20");
    assert_says(adding(model, "Affine"), "Affine is deprecated at opset 13");
    assert_says(adding(model, "com.microsoft.BiasGelu"), "its input 1 is missing");
    for op in ["Relu", "ai.onnx.ml.Binarizer", "com.microsoft.Inverse", "acme.ReLU"] {
        assert_eq!(adding(model, op), "");
    }
    assert_eq!(adding("opset 9 graph (x: f32[2]) -> (x) {}", "Affine"), "");
    assert_eq!(adding("opset 99 graph (x: f32[2]) -> (x) {}", "Novel"), "");
}

#[test]
fn an_edited_node_meets_its_schema_in_any_graph() {
    let model = "opset 13 graph (x: f32[2], c: bool[]) -> (y, z) {
        y = Concat<axis=0>(x, x)
        z = If<then_branch=graph () -> (p) { p = Concat<axis=0>(x, x) }, else_branch=graph () -> (q) { q = Neg(y) }>(c)
    }";
    for result in ["y", "p"] {
        assert_says(setting(model, result, "dim", Some(0.into())), r#"Concat has no attribute "dim""#);
        assert_says(setting(model, result, "axis", Some(0f32.into())), "axis must be an integer");
        assert_says(setting(model, result, "axis", None), "needs the attribute axis");
        assert_eq!(setting(model, result, "__note", Some(0.into())), "");
        assert_says(refusal(model, |module| module.set_input(node(module, result), 0, None)), "input 0 is missing");
    }
    let second_input = |module: &mut Module| module.set_input(node(module, "q"), 1, Some(value(module, "x")));
    assert_says(refusal(model, second_input), "takes at most 1");
}

#[test]
fn a_broken_node_may_be_rewired_or_repaired_but_not_broken_further() {
    let model = "opset 13 graph (x: f32[2]) -> (y) { a = Identity(x) y = Softmax<dim=0>(a) }";
    assert_eq!(refusal(model, |module| module.replace_uses(value(module, "a"), value(module, "x"))), "");
    assert_eq!(setting(model, "y", "dim", None), "");
    assert_says(setting(model, "y", "axes", Some(0.into())), "has no attribute");
}

#[test]
fn no_edit_brings_in_an_element_type_that_the_opset_lacks() {
    let integers = |opset, nodes| format!("opset {opset} graph (x: i64[2]) -> (y) {{ y = {nodes} }}");
    assert_says(adding(&integers(13, "Neg(x)"), "Relu"), "its X is i64, but at opset 13 it must be f32,");
    assert_eq!(adding(&integers(14, "Neg(x)"), "Relu"), "");
    // This model is invalid already, and rewrites of its nodes must go through.
    assert_eq!(adding(&integers(13, "Relu(x)"), "Relu"), "");

    let model = "opset 12 graph (x: f32[2]) -> (y) { a = Cast<to=1>(x) b = Relu(a) y = Cast<to=1>(b) }";
    assert_says(setting(model, "a", "to", Some((DType::BF16 as i64).into())), "its output is bf16");
    assert_says(setting(model, "a", "to", Some((DType::I32 as i64).into())), "its X is i32");
    assert_eq!(setting(model, "a", "to", Some((DType::F16 as i64).into())), "");
}
