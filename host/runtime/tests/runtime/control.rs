use tensorcell_ir::{Assumptions, AttributeValue, Module, Tensor, ValueId};
use tensorcell_ops::Registry;
use tensorcell_runtime::{Error, Options, Session};

use crate::open;

const ENDLESS: &str = "graph (x: f32[256]) -> (y) {
    y = Loop<body=graph (i: i64[], go: bool[]) -> (go, x) {}>(_, _)
}";

fn ones() -> [(&'static str, Tensor); 1] {
    [("x", Tensor::vector(vec![1f32; 256]))]
}

#[test]
fn a_loop_whose_body_is_empty_can_be_cancelled() {
    let cancel = tensorcell_base::Cancel::default();
    let mut rounds = 0;
    let mut observer = |event: tensorcell_runtime::NodeEvent<'_>| {
        rounds += usize::from(event.op.is("Loop"));
        if rounds == 100 {
            cancel.cancel();
        }
    };
    let options = tensorcell_runtime::RunOptions { observer: Some(&mut observer), ..Default::default() };
    let inputs = ones().into_iter().map(|(name, tensor)| (name, tensor.into()));
    assert_eq!(cancel.during(|| open(ENDLESS).unwrap().run_with(inputs, options)), Err(Error::Stopped));
    assert_eq!(rounds, 100);
}

#[test]
fn scan_outputs_count_against_the_memory_limit() {
    let module = tensorcell_ir::text::parse(ENDLESS).unwrap();
    let max_bytes = Some(1 << 20);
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
    let module = tensorcell_ir::text::parse(text).unwrap();
    let max_bytes = Some(1 << 20);
    let session = Session::new(&module, Registry::standard(), Options { max_bytes, ..Options::default() }).unwrap();
    assert!(session.run(ones()).unwrap_err().to_string().contains("too large"));
}

#[test]
fn only_run_with_returns_a_sequence() {
    let session = open("graph (x: f32[256]) -> (y) { y = SequenceConstruct(x, x) }").unwrap();
    assert!(matches!(session.run(ones()), Err(Error::OutputKind { name, .. }) if name == "y"));
    let [(name, x)] = ones();
    let results = session.run_with([(name, x.clone().into())], Default::default()).unwrap();
    assert!(results[0].sequence().unwrap().iter().eq([&x, &x]));
}

/// The declarations that remain once the one `Transpose` has become a copy, as a pass might make it.
fn declarations_without_transposing(text: &str) -> Vec<String> {
    let registry = Registry::standard();
    let mut module = tensorcell_ir::text::parse(text).unwrap();
    module.infer_assuming(Assumptions::AnyRuntime, registry);
    let transpose = module.nodes(Module::MAIN).find(|&node| module[node].op.is("Transpose")).unwrap();
    module.begin();
    module.set_attribute(transpose, "perm", Some(AttributeValue::Ints(vec![0, 1]))).unwrap();
    module.commit(registry).unwrap();
    module.repair_declarations(registry);
    let values = (0..module.value_bound() as u32).map(|id| &module[ValueId(id)]);
    let mut declarations =
        Vec::from_iter(values.filter_map(|value| Some(format!("{}: {}", value.name, value.declared.as_ref()?))));
    declarations.sort();
    declarations
}

#[test]
fn an_edit_corrects_declared_sizes_that_it_does_not_contradict() {
    let text = "graph (x: f32[N,M]) -> (y) { t: f32[M,N] = Transpose(x) r: f32[M,N] = Relu(t) y = ReduceSum(r) }";
    assert_eq!(declarations_without_transposing(text), ["r: f32[N,M]", "t: f32[N,M]", "x: f32[N,M]"]);
}

#[test]
fn an_edit_corrects_what_a_loop_body_declares() {
    let text = "graph (x: f32[2,3], n: i64[1]) -> (y) {
        t = Transpose(x)
        y = Loop<body=graph (i: i64[], go: bool[], a: f32[3,2]) -> (go, b: f32[3,2]) { b = Neg(a) }>(n, _, t)
    }";
    assert_eq!(declarations_without_transposing(text)[..2], ["a: f32[?,?]", "b: f32[?,?]"]);
}
