//! Passes for the numeric check: right ones, approximate ones, ones with mistakes, and ones that it cannot check.

use tensorcell_sdk::{
    ElementType, Graph, Pass, Plugin, Result, Value, import_opset, log, model_runs, op, value_ranges,
};

tensorcell_sdk::export!(
    Plugin::new("mistaken", "1.0.0")
        .pass(Pass::new("round-otherwise", |graph| rewrite_sums(graph, |sum| sum / 3.0 * 3.0)))
        .pass(Pass::new("scale-sums", |graph| rewrite_sums(graph, |sum| sum * 1.002)))
        .pass(Pass::new("approximate", |graph| rewrite_sums(graph, |sum| sum * 1.002)).tolerance(1e-2))
        .pass(Pass::new("approximate-badly", |graph| rewrite_sums(graph, |sum| sum * 1.1)).tolerance(1e-2))
        .pass(Pass::new("use-vendor", use_vendor))
        .pass(Pass::new("use-vendor-and-scale", |graph| {
            use_vendor(graph)?;
            rewrite_sums(graph, |sum| sum * 1.002)
        }))
        .pass(Pass::new("print-ranges", print_ranges))
);

fn rewrite_sums(graph: Graph, rewrite: fn(Value) -> Value) -> Result {
    for found in Vec::from_iter(graph.matches("Add(a, b)")) {
        let node = found.root();
        let sum = found.root().output();
        if sum.element_type() == ElementType::F32 {
            sum.replace_with(rewrite(op("Add", [node.input(0), node.input(1)]).add()));
        }
    }
    Ok(())
}

fn use_vendor(graph: Graph) -> Result {
    import_opset("acme", 1);
    graph.matches("Relu(x)").for_each(|found| found.replace_with(op("acme.Relu", [found["x"]]).add()));
    Ok(())
}

fn print_ranges(graph: Graph) -> Result {
    log!("{} {:?}", model_runs(), value_ranges(&graph.outputs()));
    Ok(())
}
