//! What passes read from the registry of operators.

use tensorcell_ir::text;
use tensorcell_sandbox::LoadOptions;

use crate::{load, parse, run};

#[test]
fn a_pass_reads_traits_and_costs() {
    let mut module = parse(
        "graph (a: f32[20,30], b: f32[30,50], c: f32[N]) -> (y, z) {
           product = MatMul(a, b)
           y = Floor(product)
           shape = Shape(c)
           z = com.acme.Unknown(shape) }",
    );
    let plugins = [load("tests/plugins/typed", &LoadOptions::default()).unwrap()];
    let log = run(&mut module, &plugins, "log-operators").unwrap().passes.remove(0).log;
    let expected = [
        "MatMul: [pure contraction float16-safe] Some((3100, 30000))",
        "Floor: [pure element-wise discontinuous precision-sensitive] Some((2000, 0))",
        "Shape: [pure reads-only-shapes takes-any-float] None",
        "com.acme.Unknown: [] None",
    ];
    assert_eq!(log, expected);
}

#[test]
fn standard_passes_know_an_operator_by_its_traits() {
    let mut module = parse(
        "graph (x: f32[2,3]) -> (y) {
           a = Transpose<perm=[1,0]>(x)  b = Atan(a)  y = Transpose<perm=[1,0]>(b) }",
    );
    run(&mut module, &[], "cancel-transposes").unwrap();
    let result = text::print(&module);
    assert!(result.contains("Atan(x)") && !result.contains("Transpose"), "{result}");
}
