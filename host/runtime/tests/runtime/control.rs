use tensorcell_ir::Tensor;
use tensorcell_ops::Registry;
use tensorcell_runtime::{Error, Options, Session, StepTime};

use crate::open;

const ENDLESS: &str = "graph (x: f32[256]) -> (y) {
    y = Loop<body=graph (i: i64[], go: bool[]) -> (go, x) {}>(_, _)
}";

fn ones() -> [(&'static str, Tensor); 1] {
    [("x", Tensor::vector(vec![1f32; 256]))]
}

#[test]
fn the_observer_stops_a_loop_whose_body_is_empty() {
    let mut rounds = 0;
    let mut observer = |step: StepTime<'_>| {
        rounds += usize::from(step.op.is("Loop"));
        rounds < 100
    };
    assert_eq!(open(ENDLESS).unwrap().run_observed(ones(), Some(&mut observer)), Err(Error::Stopped));
    assert_eq!(rounds, 100);
}

#[test]
fn what_a_loop_stacks_counts_against_the_memory_limit() {
    let (module, max_bytes) = (tensorcell_ir::text::parse(ENDLESS).unwrap(), Some(1 << 20));
    let session = Session::new(&module, Registry::standard(), Options { max_bytes, ..Options::default() }).unwrap();
    assert!(session.run(ones()).unwrap_err().to_string().contains("too large"));
}

#[test]
fn malformed_loops_are_refused_by_name() {
    let refusal = |body: &str| {
        let source =
            format!("graph (x: f32[256]) -> (a, b) {{ n = i64[]{{2}} a, b = Loop<body=graph {body}>(n, _, x) }}");
        open(&source).and_then(|session| session.run(ones())).unwrap_err().to_string()
    };
    assert!(refusal("(i, go) -> (go, x, x) {}").contains("has 2 inputs, but is given 3"));
    assert!(refusal("(i, go, h) -> (h, h, h) {}").contains("one condition"));
    assert!(refusal("(i, go, h) -> (go, l, l) { l = Concat<axis=0>(h, x) }").contains("a later round gives f32[768]"));
    assert!(refusal("(i, go, h) -> (go, h, u) { u = acme.Unknown(h) }").contains("not supported: acme.Unknown"));
}

#[test]
fn a_growing_sequence_counts_against_the_memory_limit() {
    let text = "graph (x: f32[256]) -> (y) {
        none = SequenceEmpty()  y = Loop<body=graph (i, go, s) -> (go, t) { t = SequenceInsert(s, x) }>(_, _, none)
    }";
    let (module, max_bytes) = (tensorcell_ir::text::parse(text).unwrap(), Some(1 << 20));
    let session = Session::new(&module, Registry::standard(), Options { max_bytes, ..Options::default() }).unwrap();
    assert!(session.run(ones()).unwrap_err().to_string().contains("too large"));
}

#[test]
fn only_run_values_returns_a_sequence() {
    let session = open("graph (x: f32[256]) -> (y) { y = SequenceConstruct(x, x) }").unwrap();
    assert!(matches!(session.run(ones()), Err(Error::OutputKind { name, .. }) if name == "y"));
    let [(name, x)] = ones();
    let results = session.run_values([(name, x.clone().into())], None).unwrap();
    assert!(results[0].sequence().unwrap().iter().eq([&x, &x]));
}
