//! `tests/test_schemas.py` compares the table with ONNX's and onnxruntime's.

use tensorcell_ir::Op;

use super::is_unrevised;
use crate::{Registry, cases};

#[test]
fn every_schema_is_well_formed() {
    assert!(Registry::standard().operators().all(|operator| operator.schema().is_some()));
    for schema in Registry::standard().schemas() {
        let op = schema.op();
        assert!(schema.versions().is_sorted_by(|a, b| a < b), "{op}");
        for revision in schema.revisions() {
            assert!(!revision.outputs.is_empty(), "{op} at {} has no signature", revision.since);
            for list in [&revision.inputs, &revision.outputs] {
                assert!(list.iter().rev().skip(1).all(|parameter| !parameter.variadic), "{op}");
                assert!(list.iter().all(|it| it.type_variable.is_none() || it.dtypes.is_some()), "{op}: {list:?}");
            }
            for attribute in &revision.attributes {
                let namesakes = revision.attributes.iter().filter(|other| other.name == attribute.name);
                assert_eq!(namesakes.count(), 1, "{} of {op} at {}", attribute.name, revision.since);
            }
        }
        let most = schema.revisions().map(|revision| *revision.input_count().end()).max();
        assert_eq!(Some(schema.most_inputs()), most, "{op}");
    }
}

#[test]
fn a_node_that_breaks_its_schema_is_refused_with_the_cause() {
    cases::check(
        r#"
        13 Softmax<dim=1>: f32[2]{0} -> error: Softmax has no attribute "dim" at opset 13; it has axis
        13 Relu<alpha=0.1>: f32[2]{0} -> error: it has none
        13 Reshape<allowzero=1>: f32[2]{0}; i64[1]{2} -> error: it comes with opset 14
        13 Squeeze<axes=[0]>: f32[1]{0} -> error: it is an input there
        11 Squeeze: f32[1]{0}; i64[1]{0} -> error: it has 2 inputs, but takes at most 1 at opset 11
        13 LeakyRelu<alpha=1>: f32[2]{0} -> error: its attribute alpha must be a float
        13 LRN: f32[1,1,1]{0} -> error: it needs the attribute size
        20 Gelu<approximate="fast">: f32[2]{0} -> error: its approximate must be none or tanh, not "fast"
        19 Gelu: f32[2]{0} -> error: opset 19 has no operator Gelu, which comes with opset 20
        9 Gemm: f32[1,1]{1}; f32[1,1]{1} -> error: its input 2 is missing, but opset 9 needs C
        11 TopK: f32[2]{0}; i64[1]{1} -> error: it has 1 outputs, but gives 2
        6 Add<broadcast=1, axis=0>: f32[2,2]{0}; f32[2]{1} -> error: opset 6 of this operator is not supported
        13 Relu<__origin="layer 1">: f32[2]{-1,1} -> f32[2]{0,1}
        13 Constant<__origin="layer 1", value_int=3>: -> i64[]{3}
        5 Relu<consumed_inputs=[0]>: f32[2]{-1,1} -> f32[2]{0,1}
        "#,
    );
}

#[test]
fn revisions_follow_from_the_schemas() {
    let unrevised = |op: &str, a, b| is_unrevised(&Op::from(op), a, b);
    assert!(unrevised("Softmax", 13, 29) && unrevised("Softmax", 12, 11) && unrevised("acme.F", 2, 2));
    assert!(!unrevised("Softmax", 12, 13) && !unrevised("Softmax", 13, 30) && !unrevised("acme.F", 1, 2));
    assert!(!unrevised("Gelu", 19, 20));
}
