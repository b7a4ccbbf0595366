use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{AttributeValue, DType, Dim, Header, Module, Name, NodeSpec, Op, Tensor, TensorType, Type};

const EVERYTHING: &str = r#"opset 17, acme 3, local 1
metadata labels = "cat,\"dog\"\n"
graph "my net" (x: f32[N,?,-1,"a b"], k: i64[2] = i64[2]{-1, 2}, s: map(string, sequence(optional(f16[..]))), o: opaque(acme, H), u) -> (y: bool[], x, w) {
  w = string[2]{"größe", "\xff\x1b"}
  thin: sparse(f32[2,3]) = sparse[2,3] f32[2]{1.5, -0} at i64[2]{1, 4}
  narrow = f8e5m2[2]{0x00, 0x7f}
  a: ?, _, "b/c:0" = acme.Odd<i=-3, f=1.0, e=1e-5, n=-inf, s="x", t=c64[]{1, nan}, ty=type u4[3]>(x, _, thin) @odd
   = "a.b" "c.d"<ints=[1, 2], floats=[0.5], none=[], no=graphs[], ts=[bool[1]{true}, i2[2]{-2, 1}]>() @"the name"
  y = If<then_branch=graph () -> (p) {
    p = local.Scale<by=2.0>(a)
  }, else_branch=graph () -> (a) {
  }>(k)
}
function local.Scale<by, spare=4> opset 21 graph (a) -> (b) {
  b = LeakyRelu<alpha=$by: float>(a)
}
"#;

#[test]
fn every_construct_prints_as_it_was_written() {
    assert_eq!(print(&parse(EVERYTHING).unwrap()), EVERYTHING.replace("local 1", "local 1, a.b 1"));
}

#[test]
fn shorthands_expand() {
    let module = parse("graph () -> (y) { # a comment\n w = f32[2,2]{0.5}; y = F<a=[1, 2.5,],>(w) }").unwrap();
    let long = "opset 21\ngraph () -> (y) {\n  w = f32[2,2]{0.5, 0.5, 0.5, 0.5}\n  y = F<a=[1.0, 2.5]>(w)\n}\n";
    assert_eq!(print(&module), long);
    assert!(print_with(&module, Style { max_elements: Some(3), ..Style::default() }).contains("f32[2,2]{...}"));
}

#[test]
fn narrow_elements_are_packed_low_bits_first() {
    assert_eq!(parse_tensor("i4[3]{1, -1, 2}").unwrap().bytes()[..], [0xf1, 0x02]);
    assert_eq!(parse_tensor("f6e2m3[2]{0x01, 0x3f}").unwrap().bytes()[..], [0xc1, 0x0f]);
}

#[test]
fn errors_give_the_line_and_column() {
    let deep = format!("graph (x: {}", "optional(".repeat(100_000));
    for (text, error) in [
        ("", "line 1, column 1: expected `graph`, found the end"),
        ("graph (x) -> (y) {\n  y = Relu(z)\n}", "line 2, column 12: \"z\" is not defined before its use"),
        ("graph (x) -> (y) { x = Relu(x) }", "line 1, column 20: \"x\" is defined twice"),
        ("graph (x: float[2])", "line 1, column 11: expected an element type such as f32, i64 or bool, found `float`"),
        ("graph (x = u8[]{256})", "line 1, column 17: expected a value of type u8, found `256`"),
        ("graph (x = u8[3]{1, 2})", "line 1, column 12: shape [3] takes 3 numbers, or one to repeat; found 2"),
        ("graph (x = u8[99999999999]{1})", "line 1, column 12: repeated elements may fill 256 MiB at most"),
        ("graph (\"é", "line 1, column 8: this string has no closing quote"),
        (&deep, "line 1, column 578: graphs and types may nest 64 deep at most"),
    ] {
        assert_eq!(parse(text).unwrap_err().to_string(), error);
    }
}

fn names() -> impl Strategy<Value = Name> {
    prop_oneof!["[a-c_.0]{1,3}", "graph|sparse|f32|type|opset|nan", "(?s).{1,4}"].prop_map(Name::from)
}

fn tensors() -> impl Strategy<Value = Tensor> {
    let dtypes = proptest::sample::select(&DType::ALL[1..]);
    // Four elements fill whole bytes in every type.
    (dtypes, 0..3usize, vec(any::<u8>(), 128)).prop_map(|(dtype, rows, bytes)| {
        match dtype {
            DType::String => Tensor::from_strings(&[2], bytes.chunks(64).map(|chunk| chunk.to_vec().into()).collect()),
            _ => Tensor::from_bytes(dtype, &[rows, 4], bytes[..rows * dtype.bits() / 2].to_vec().into()),
        }
        .unwrap()
    })
}

fn types() -> impl Strategy<Value = Type> {
    let dims = prop_oneof![any::<i64>().prop_map(Dim::Known), names().prop_map(Dim::named), Just(Dim::Unknown)];
    (proptest::sample::select(DType::ALL), vec(dims, 0..3))
        .prop_map(|(dtype, dims)| TensorType::new(dtype, dims).into())
}

fn attributes() -> impl Strategy<Value = AttributeValue> {
    prop_oneof![
        any::<i64>().prop_map(AttributeValue::Int),
        any::<f32>().prop_map(AttributeValue::Float),
        vec(any::<f32>(), 0..3).prop_map(AttributeValue::Floats),
        vec(tensors(), 0..3).prop_map(AttributeValue::Tensors),
        types().prop_map(|ty| AttributeValue::Type(ty.into())),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_printed_module_parses_to_the_same(
        (ty, tensor) in (types(), tensors()),
        nodes in vec((names(), names(), names(), attributes()), 1..5),
    ) {
        let mut module = Module::new(Header::default());
        let mut last = module.push_input(Module::MAIN, "the input".into(), Some(ty.clone()));
        let weight = module.push_constant(Module::MAIN, nodes[0].0.clone(), tensor.clone().into());
        for (a, b, c, value) in nodes {
            let mut spec = NodeSpec::new(Op::new(&a, &b), [Some(last), None, Some(weight)]).with(&c, value);
            spec.name = c;
            spec.outputs = [Some(a)].into();
            let node = module.push_node(Module::MAIN, spec);
            last = module[node].outputs[0].unwrap();
        }
        module.push_output(Module::MAIN, last);

        let back = parse(&print(&module)).unwrap();
        prop_assert_eq!(back[back[Module::MAIN].inputs[0]].declared.as_deref(), Some(&ty));
        prop_assert_eq!(back.constant(weight), Some(&tensor));
        prop_assert_eq!(back.node_bound(), module.node_bound());
        for id in module.nodes(Module::MAIN) {
            let old = &module[id];
            let new = &back[id];
            prop_assert_eq!((&old.op, &old.name, &old.inputs), (&new.op, &new.name, &new.inputs));
            prop_assert!(old.attributes.identical(&new.attributes));
        }
    }

    #[test]
    fn damaged_text_never_panics(at in 0..EVERYTHING.len(), cut in 0..9usize, junk in "(?s).{0,2}|[-0-9\\[\\](){}<>,=\"\\\\]") {
        let mut text = EVERYTHING.as_bytes().to_vec();
        text.splice(at..(at + cut).min(text.len()), junk.bytes());
        if let Ok(module) = parse(&String::from_utf8_lossy(&text)) {
            let printed = print(&module);
            prop_assert_eq!(print(&parse(&printed).unwrap()), printed);
        }
    }
}

#[test]
fn values_in_a_function_s_default_graph_keep_their_names() {
    let text = "graph () -> () {} function acme.F<g=graph () -> (b) { a = f32[]{4} b = Neg(a) }> graph () -> () {}";
    assert!(print(&parse(text).unwrap()).contains("b = Neg(a)"));
}

#[test]
fn one_element_fills_a_tensor_as_its_repetitions_would() {
    for (dtype, element) in [("i2", "1"), ("f6e2m3", "0x15"), ("u4", "9"), ("c64", "1, -2")] {
        let explicit = super::parse_tensor(&format!("{dtype}[19]{{{}}}", [element; 19].join(", ")));
        assert_eq!(super::parse_tensor(&format!("{dtype}[19]{{{element}}}")).unwrap(), explicit.unwrap());
    }
}
