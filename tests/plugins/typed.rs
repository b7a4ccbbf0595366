//! Passes that log what they can read of types and of operators, and one that would reorder two reads of a channel.

use tensorcell_sdk::{Graph, Pass, Plugin, Result, Type, log};

tensorcell_sdk::export!(
    Plugin::new("typed", "1.0.0")
        .pass(Pass::new("log-types", log_types))
        .pass(Pass::new("log-operators", log_operators))
        .pass(Pass::new("read-early", read_early))
);

fn describe(ty: Type) -> String {
    let flags = [(ty.is_pod(), " pod"), (ty.is_tensor(), " tensor"), (ty.is_composite(), " composite")];
    let flags = String::from_iter(flags.into_iter().filter_map(|(holds, name)| holds.then_some(name)));
    let parts = String::from_iter(ty.parts().into_iter().map(|part| format!(" ({})", describe(part))));
    let shape = ty
        .shape()
        .map_or(String::new(), |dims| format!(" {:?}", Vec::from_iter(dims.iter().map(|it| it.fixed().unwrap_or(-1)))));
    format!("{:?} {} {}{shape}{flags}{parts}", ty.kind(), ty.element_type().0, ty.levels())
}

fn log_types(graph: Graph) -> Result {
    for input in graph.inputs() {
        log(&format!("{}: {}", input.ty(), describe(input.ty())));
    }
    for node in graph.nodes() {
        let attributes = ["type", "capacity"].into_iter().filter_map(|name| node.attribute_type(name));
        log(&Vec::from_iter(attributes.chain([node.output().ty()]).map(|ty| ty.to_string())).join("; "));
    }
    Ok(())
}

fn log_operators(graph: Graph) -> Result {
    for node in graph.nodes() {
        let cost = node.cost().map(|cost| (cost.elements, cost.operations));
        log(&format!("{}: [{}] {cost:?}", node.operator(), node.traits().names().join(" ")));
    }
    Ok(())
}

/// Makes the first node read the result of the last, which then has to move ahead of it.
fn read_early(graph: Graph) -> Result {
    let nodes = graph.nodes();
    nodes[0].set_input(0, nodes[nodes.len() - 1].output());
    Ok(())
}
