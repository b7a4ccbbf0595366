use tensorcell_ir::{Module, text};

use super::cost::Cost;
use crate::{Body, Call, InputRole, NEWEST_OPSET, Operator, Registry, Traits};

fn one_node(registry: &Registry, inputs: &str, node: &str) -> Module {
    let mut module = text::parse(&format!("graph ({inputs}) -> (y) {{ y = {node} }}")).unwrap();
    module.infer(registry);
    module
}

fn cost(registry: &Registry, inputs: &str, node: &str) -> Option<Cost> {
    let module = one_node(registry, inputs, node);
    registry.node_cost(&module, module.nodes(Module::MAIN).next().unwrap())
}

#[test]
fn costs_follow_the_definitions() {
    for (inputs, node, expected) in [
        ("a: f32[20,30], b: f32[30,50]", "MatMul(a, b)", 20 * 30 * 50),
        ("a: f32[30,20], b: f32[50,30]", "Gemm<transA=1, transB=1>(a, b)", 20 * 30 * 50),
        ("a: f32[7,20,30], b: f32[7,30,50]", "MatMul(a, b)", 7 * 20 * 30 * 50),
        ("a: f32[7,20,30], b: f32[7,50,30]", "Einsum<equation=\"bik,bjk->bij\">(a, b)", 7 * 20 * 30 * 50),
        ("a: f32[1,4,10,10], b: f32[8,4,3,3]", "Conv(a, b)", 8 * 8 * 8 * 4 * 3 * 3),
        ("a: f32[1,4,10,10], b: f32[4,8,3,3]", "ConvTranspose(a, b)", 4 * 10 * 10 * 8 * 3 * 3),
        ("a: f32[1,1,100]", "MaxPool<kernel_shape=[40]>(a)", 61 * 40),
        ("a: f32[30,30]", "Det(a)", 30 * 30 * 30),
        ("a: f32[1000], b: f32[1000]", "Add(a, b)", 0),
    ] {
        assert_eq!(cost(Registry::standard(), inputs, node).unwrap().operations, expected, "{node}");
    }
}

#[test]
fn a_cost_needs_shapes_and_a_known_operator() {
    assert_eq!(cost(Registry::standard(), "a: f32[10]", "Relu(a)"), Some(Cost { elements: 20, operations: 0 }));
    assert_eq!(cost(Registry::standard(), "a: f32[N]", "Relu(a)"), None);
    assert_eq!(cost(Registry::standard(), "a: f32[10]", "Unheard(a)"), None);
}

#[test]
fn every_standard_operator_declares_its_cost() {
    let undeclared = Registry::standard().operators().filter(|operator| operator.cost.is_none());
    let names = Vec::from_iter(undeclared.map(|operator| operator.op.to_string()));
    assert!(names.is_empty(), "add `.with_cost(...)` to the definitions of {names:?}");
}

#[test]
fn an_undeclared_cost_is_quadratic() {
    let mut registry = Registry::default();
    let rule = |call: &Call<'_>| Ok([call.input(0).clone()].into());
    registry.register(Operator::new("Copy", 1..=1, rule, |_| Ok(Body::View.into())));
    assert_eq!(cost(&registry, "a: f32[100]", "Copy(a)"), Some(Cost { elements: 200, operations: 200 * 200 }));
}

#[test]
fn traits_have_names() {
    let names = |op: &str, version| Vec::from_iter(Registry::standard().traits(&op.into(), version).names());
    assert_eq!(names("Add", NEWEST_OPSET), ["pure", "element-wise", "broadcasting", "commutative", "float16-safe"]);
    assert_eq!(names("RandomNormal", NEWEST_OPSET), ["random"]);
    assert_eq!(names("Relu", NEWEST_OPSET + 1), ["element-wise", "float16-safe"]);
    assert!(names("Add", 6).is_empty() && names("Unheard", NEWEST_OPSET).is_empty());
}

#[test]
fn some_traits_depend_on_the_node() {
    for (node, wanted, expected) in [
        ("Cast<to=7>(a)", Traits::DISCONTINUOUS, true),
        ("Cast<to=10>(a)", Traits::DISCONTINUOUS, false),
        ("Dropout(a)", Traits::RANDOM, false),
        ("Dropout(a, ratio, training)", Traits::RANDOM, true),
    ] {
        let module = one_node(Registry::standard(), "a: f32[4], ratio: f32[], training: bool[]", node);
        let traits = Registry::standard().node_traits(&module, module.nodes(Module::MAIN).next().unwrap());
        assert_eq!(traits.contains(wanted), expected, "{node}");
    }
}

#[test]
fn traits_are_consistent() {
    for operator in Registry::standard().operators() {
        let has = |traits| operator.traits.contains(traits);
        let op = &operator.op;
        assert!(!has(Traits::PURE) || !operator.traits.intersects(Traits::HAS_EFFECTS | Traits::RANDOM), "{op}");
        assert!(!has(Traits::BROADCASTING) || has(Traits::ELEMENT_WISE), "{op}");
        assert!(!has(Traits::FLOAT16_SAFE | Traits::PREFERS_FLOAT32), "{op}");
    }
}

#[test]
fn a_role_may_cover_all_remaining_inputs() {
    let role = |op: &str, index| Registry::standard().get(&op.into(), NEWEST_OPSET).unwrap().input_role(index);
    assert_eq!([role("Gather", 0), role("Gather", 1)], [InputRole::Forwarded, InputRole::Index]);
    assert_eq!(role("Concat", 100), InputRole::Concatenated);
    assert_eq!(role("LSTM", 100), InputRole::Operand);
}
