//! What a rule says about symbolic sizes holds for every size, zero and one included.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tensorcell_ir::{DType, Dim, Fact, Tensor};

use crate::Serial;
use crate::cases::Node;

const SIZES: &[&str] = &["1", "2", "6", "a", "a", "b", "a*b", "2*a", "b+1"];
const VALUES: &[&str] = &["0", "1", "-1", "-1", "2", "-3", "a", "b", "a*b", "2*a", "a-1", "-b", "9223372036854775807"];

/// Reads a polynomial as it is displayed, with the given meanings of `a` and `b`.
fn read(text: &str, [a, b]: &[Dim; 2]) -> Dim {
    let factor = |text: &str| match text {
        "a" => a.clone(),
        "b" => b.clone(),
        "-a" | "-b" => &read(&text[1..], &[a.clone(), b.clone()]) * -1,
        _ => text.parse().map_or(Dim::Unknown, Dim::Known),
    };
    let text = text.replace('-', "+-");
    let terms = text.split('+').filter(|term| !term.is_empty());
    terms.fold(Dim::Known(0), |sum, term| &sum + &Dim::product(&Vec::from_iter(term.split('*').map(factor))))
}

/// Data of some shape, then lists of integers.
fn facts(data: Option<&[&str]>, lists: &[&[&str]], symbols: &[Dim; 2]) -> Vec<Option<Fact>> {
    let dims = |texts: &[&str]| Vec::from_iter(texts.iter().map(|text| read(text, symbols)));
    let list = |list: &&[&str]| Fact::tensor(DType::I64, [list.len().into()]).with_elements(Some(dims(list)));
    data.map(|shape| Fact::tensor(DType::F32, dims(shape)))
        .into_iter()
        .chain(lists.iter().map(list))
        .map(Some)
        .collect()
}

fn infer(node: &Node, data: Option<&[&str]>, lists: &[&[&str]]) -> crate::Result<Vec<Fact>> {
    node.infer(&facts(data, lists, &["a", "b"].map(Dim::named)))
}

fn assert_sound(node: &str, data: Option<&[&str]>, lists: &[&[&str]]) {
    let text = node;
    let node = Node::parse(node, 1);
    let claims = infer(&node, data, lists);
    for sizes in (0..16i64).map(|pair| [pair / 4, pair % 4].map(Dim::Known)) {
        let zeros = |shape: &[usize]| Tensor::new(shape, vec![0f32; shape.iter().product()]).unwrap();
        let tensor = |fact: Fact| fact.to_tensor().unwrap_or_else(|| zeros(&fact.shape().unwrap()));
        let inputs = Vec::from_iter(facts(data, lists, &sizes).into_iter().map(|fact| fact.map(tensor)));
        let Ok(results) = node.run(&inputs, &Serial) else { continue };
        let actual = Fact::from(results[0].clone());
        let claim = &claims.as_ref().expect("a run succeeds")[0];
        let holds = |(claim, actual): (&Dim, &Dim)| !read(&claim.to_string(), &sizes).differs(actual);
        let agree =
            |claims: &[Dim], actual: &[Dim]| claims.len() == actual.len() && claims.iter().zip(actual).all(holds);
        let sound = claim.dims().is_none_or(|dims| agree(dims, actual.dims().unwrap()))
            && claim.elements().is_none_or(|elements| agree(&elements, &actual.elements().unwrap()));
        assert!(sound, "{text} of {data:?} and {lists:?} at {sizes:?}: {claim:?}, but {actual:?}");
    }
}

proptest! {
    #![proptest_config(super::config(400))]

    #[test]
    fn rules_are_sound(shape in vec(select(SIZES), 1..4), values in vec(select(VALUES), 4), len in 1usize..4) {
        let data = Some(&shape[..]);
        let v = &values[..];
        for node in ["21 Reshape", "21 Reshape<allowzero=1>", "21 Expand", "21 Tile", "21 Squeeze", "21 Unsqueeze"] {
            assert_sound(node, data, &[&v[..len]]);
        }
        for step in ["1", "-1", "2", "-3"] {
            assert_sound("21 Slice", data, &[&v[..1], &v[1..2], &["0"], &[step]]);
            assert_sound("21 Slice", None, &[v, &v[..1], &v[1..2], &["0"], &[step]]);
            assert_sound("21 Range", None, &[&v[..1], &v[1..2], &[step]]);
        }
        for op in ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Equal", "Less", "GreaterOrEqual", "Gather"] {
            // Polynomials do not wrap as 64 bits do.
            if v.iter().all(|value| value.len() < 9) {
                assert_sound(&format!("21 {op}"), None, &[&v[..2], &v[2..]]);
            }
        }
        assert_sound("21 Cast<to=9>", None, &[v]);
        assert_sound("21 Pad", data, &[&v[..2 * len.min(2)]]);
    }
}

#[test]
fn rules_keep_what_exporters_compute() {
    let tokens = Some(&["a", "b", "6"][..]);
    let end = "9223372036854775807";
    let table: &[(_, _, &[&[&str]], _)] = &[
        ("21 Shape", tokens, &[], "i64[3] [a, b, 6]"),
        ("21 Size", tokens, &[], "i64[] [6*a*b]"),
        ("21 Reshape", tokens, &[&["a", "b", "2", "-1"]], "f32[a,b,2,3]"),
        ("21 Reshape", tokens, &[&["0", "-1"]], "f32[a,6*b]"),
        ("21 Reshape", tokens, &[&["a*b", "6"]], "f32[a*b,6]"),
        ("21 Reshape", Some(&["a", "b"]), &[&["a", "1", "1", "b"]], "f32[a,1,1,b]"),
        ("21 Reshape", tokens, &[&["b", "a", "6"]], "f32[?,?,6]"),
        ("21 Slice", tokens, &[&["0", "0"], &[end, "b"]], "f32[a,b,6]"),
        ("21 Slice", tokens, &[&["0"], &["b"], &["2"]], "f32[a,b,slice(6,0,b,1)]"),
        ("21 Slice", Some(&["a+b"]), &[&["a"], &[end]], "f32[b]"),
        ("21 Slice", None, &[&["a", "b", "6"], &["-2"], &[end]], "i64[2] [b, 6]"),
        ("21 Gather", None, &[&["a", "b"], &["-1"]], "i64[1] [b]"),
        ("21 Concat<axis=0>", None, &[&["a"], &["-1", "b"]], "i64[3] [a, -1, b]"),
        ("21 Equal", None, &[&["a", "-1"], &["-1"]], "bool[2] [0, 1]"),
        ("21 Div", None, &[&["6*a"], &["3"]], "i64[1] [2*a]"),
        ("21 Range", None, &[&["0"], &["b"], &["1"]], "i64[b]"),
        ("21 Expand", Some(&["1", "b"]), &[&["a", "1", "1"]], "f32[a,1,b]"),
        ("21 ConstantOfShape", None, &[&["a", "2"]], "f32[a,2]"),
    ];
    for &(node, data, lists, expected) in table {
        let fact = &infer(&Node::parse(node, 1), data, lists).unwrap()[0];
        let elements = fact.elements().map_or(String::new(), |elements| format!(" {elements:?}"));
        assert_eq!(format!("{}{elements}", fact.ty), expected, "{node} of {lists:?}");
    }
}
