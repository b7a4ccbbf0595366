//! Two passes that change each sum of floats a little: one by rounding alone, and one by a mistake.

use tensorcell_sdk::{ElementType, Graph, Pass, Plugin, Result, Value, op};

tensorcell_sdk::export!(
    Plugin::new("mistaken", "1.0.0")
        .pass(Pass::new("round-otherwise", |graph| rewrite_sums(graph, |sum| sum / 3.0 * 3.0)))
        .pass(Pass::new("scale-sums", |graph| rewrite_sums(graph, |sum| sum * 1.002)))
);

fn rewrite_sums(graph: Graph, rewrite: fn(Value) -> Value) -> Result {
    for found in Vec::from_iter(graph.matches("Add(a, b)")) {
        let (node, sum) = (found.root(), found.root().output());
        if sum.element_type() == ElementType::F32 {
            sum.replace_with(rewrite(op("Add", [node.input(0), node.input(1)]).add()));
        }
    }
    Ok(())
}
