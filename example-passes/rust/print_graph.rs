//! Prints the graph in topological order, and changes nothing.

use tensorcell_sdk::{Graph, Pass, Plugin, Result, Value, log};

tensorcell_sdk::export!(
    Plugin::new("print-graph", "1.0.0")
        .pass(Pass::new("print-graph", print).about("Prints the nodes in topological order"))
);

fn print(graph: Graph) -> Result {
    let kind = if graph.is_main() { "graph" } else { "subgraph" };
    log!("{kind} ({}) -> ({})", names(graph.inputs()), names(graph.outputs()));
    for (_, node) in graph.walk() {
        log!("  {} = {}({})", names(node.outputs), node.operator, names(node.inputs));
    }
    Ok(())
}

fn names(values: Vec<impl Into<Option<Value>>>) -> String {
    Vec::from_iter(values.into_iter().map(|value| value.into().map_or("_".into(), Value::name))).join(", ")
}
