//! A partitioner for a backend that supports a list of operators, and is not worth calling for small groups.

use tensorcell_sdk::{Graph, Group, Node, Partitioner, Plugin, Result, log, option};

tensorcell_sdk::export!(partitioners:
    Plugin::new("offload", "1.0.0").partitioner(
        Partitioner::new("offload", supported)
            .about("Turns groups of the listed operators into function calls")
            .domain("com.example.offload")
            .option("ops", "Add,Conv,Gemm,MatMul,Mul,Relu".to_owned(), "The supported operators, with commas")
            .option("min_nodes", 2, "Smaller groups are refused")
            .accept(accept)
    )
);

fn supported(graph: Graph) -> Result<Vec<Node>> {
    let listed = option::<String>("ops");
    let is_listed = |operator: &str| listed.split(',').any(|name| name.trim() == operator);
    Ok(graph.walk().into_iter().filter(|(_, wiring)| is_listed(&wiring.operator)).map(|(node, _)| node).collect())
}

fn accept(group: &Group) -> Result<bool> {
    let Group { nodes, inputs, outputs, .. } = group;
    let is_worth_it = nodes.len() as i64 >= option("min_nodes");
    if !is_worth_it {
        log!("refused a group: nodes {}, inputs {}, outputs {}", nodes.len(), inputs.len(), outputs.len());
    }
    Ok(is_worth_it)
}
