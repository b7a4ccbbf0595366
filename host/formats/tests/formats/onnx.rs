use std::fmt::Write;

use proptest::prelude::*;
use tensorcell_formats::onnx::{from_bytes, to_bytes};
use tensorcell_ir::{Bytes, MAX_DEPTH, Module, text};

const MODEL: &str = r#"opset 17, acme 3
metadata labels = "cat"
graph net (x: f32[N,?,3], k: i64[2] = i64[2]{-1, 2}, s: map(string, sequence(optional(f16[..])))) -> (y: bool[], x) {
  w = string[2]{"a", "\xff"}
  thin = sparse[2,3] f32[2]{1.5, -0} at i64[2]{1, 4}
  a: u4[3], _, b = acme.Odd<i=-3, f=1.0, s="x", t=c64[]{1, nan}, ty=type opaque(acme, H), l=[0.5]>(x, _, thin) @odd
  y = If<then_branch=graph yes () -> (p: f32[]) {
    p = acme.Scale<by=2.0>(a)
  }, else_branch=graph no () -> (a) {
  }>(k)
}
function acme.Scale<by, spare=4> opset 21 graph (a) -> (b) {
  b = LeakyRelu<alpha=$by: float>(a)
}
"#;

fn encoded(source: &str) -> Vec<u8> {
    to_bytes(&text::parse(source).unwrap()).unwrap()
}

/// A field that holds bytes or a message.
fn field(tag: u8, contents: &[u8]) -> Vec<u8> {
    let mut field = vec![tag << 3 | 2];
    prost::encode_length_delimiter(contents.len(), &mut field).unwrap();
    [&field, contents].concat()
}

fn model_of(graph: &[u8]) -> Bytes {
    [&[0x08, 8][..], &field(7, graph), &field(8, &[0x10, 17])].concat().into()
}

#[test]
fn a_module_round_trips() {
    assert_eq!(text::print(&from_bytes(&encoded(MODEL).into()).unwrap()), MODEL);
}

#[test]
fn weights_are_shared_with_the_file() {
    let bytes = Bytes::from(encoded("graph () -> (w) { w = f32[5000]{1} }"));
    let module = from_bytes(&bytes).unwrap();
    let weight = module.constant(module[Module::MAIN].outputs[0]).unwrap();
    assert!(bytes.as_ptr_range().contains(&weight.bytes().as_ptr()));
}

#[test]
fn floats_need_not_be_packed() {
    let floats = [1.5f32, -2.0].map(|float| [&[4 << 3 | 5][..], &float.to_le_bytes()].concat()).concat();
    let weight = [&[0x08, 2, 0x10, 1][..], &field(8, b"w"), &floats].concat();
    let module = from_bytes(&model_of(&field(5, &weight))).unwrap();
    assert!(text::print(&module).contains("w = f32[2]{1.5, -2}"));
}

#[test]
fn a_node_waits_for_what_its_subgraph_reads() {
    let branch = field(5, &[field(1, b"body"), field(6, &field(12, &field(1, b"late")))].concat());
    let holder = [field(2, b"y"), field(4, b"Holder"), branch].concat();
    let source = [field(2, b"late"), field(4, b"Source")].concat();
    let module = from_bytes(&model_of(&[field(1, &holder), field(1, &source)].concat())).unwrap();
    let order: Vec<_> = module.nodes(Module::MAIN).map(|node| module[node].op.to_string()).collect();
    assert_eq!(order, ["Source", "Holder"]);
}

#[test]
fn nesting_is_bounded() {
    let nested = |depth| (0..depth).fold(Vec::new(), |graph, _| field(1, &field(5, &field(6, &graph))));
    assert!(from_bytes(&model_of(&nested(MAX_DEPTH))).is_ok());
    for depth in [MAX_DEPTH + 1, 5000] {
        assert!(from_bytes(&model_of(&nested(depth))).unwrap_err().to_string().contains("nested more than"));
    }
}

#[test]
fn a_long_chain_does_not_overflow_the_stack() {
    let mut source = String::from("graph (v0) -> (v50000) {");
    (0..50_000).for_each(|index| writeln!(source, "v{} = Relu(v{index})", index + 1).unwrap());
    assert_eq!(from_bytes(&encoded(&(source + "}")).into()).unwrap().node_bound(), 50_000);
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn a_damaged_model_is_refused_or_saves_again(bytes in crate::damaged(encoded(MODEL))) {
        if let Ok(module) = from_bytes(&bytes.into()) {
            let back = from_bytes(&to_bytes(&module).unwrap().into()).unwrap();
            prop_assert_eq!(back.op_counts(), module.op_counts());
        }
    }
}

#[test]
fn equal_encodings_share_data_but_not_subgraphs_or_domains() {
    let source = "opset 17, acme 1
graph net (x: f32[2], c: bool[]) -> (z) {
  a = Constant<value=f32[2]{1, 2}>()
  b = Constant<value=f32[2]{1, 2}>()
  p = Add(a, b)
  q = acme.Add(p, x)
  r = Add(q, x)
  y = acme.Run<body=graph same () -> (r) {
  }>(c)
  z = acme.Run<body=graph same () -> (r) {
  }>(y)
}
";
    let module = from_bytes(&encoded(source).into()).unwrap();
    assert_eq!(text::print(&module), text::print(&text::parse(source).unwrap()));
    assert_eq!(module.graph_bound(), 3);
    let data = |node: tensorcell_ir::NodeId| match module[node].attributes.get("value") {
        Some(tensorcell_ir::AttributeValue::Tensor(tensor)) => Some(tensor.bytes().as_ptr()),
        _ => None,
    };
    let addresses = Vec::from_iter(module.nodes(Module::MAIN).filter_map(data));
    assert_eq!(addresses, [addresses[0]; 2]);
}
