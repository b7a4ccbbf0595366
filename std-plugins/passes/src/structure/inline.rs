//! Branches and functions, put in place of the nodes that hold or call them.

use tensorcell_sdk::{Graph, Result, prune_functions};

pub fn branches(graph: Graph) -> Result {
    // All are chosen first, since a query after an edit makes the host infer the rest of the graph again.
    let mut taken = Vec::new();
    for found in graph.matches("If(condition:const)") {
        if let Some(condition) = found["condition"].scalar() {
            taken.extend(found.root().subgraph(if condition == 0. { "else_branch" } else { "then_branch" }));
        }
    }
    taken.into_iter().for_each(Graph::inline);
    Ok(())
}

pub fn functions(graph: Graph) -> Result {
    let mut calls = graph.function_calls();
    let frees_some = graph.is_main() || !calls.is_empty();
    while let Some(call) = calls.pop() {
        // A call within a graph that was passed to another call is removed with that call.
        if call.exists() {
            calls.extend(call.inline_call()?);
        }
    }
    if frees_some {
        prune_functions();
    }
    Ok(())
}
