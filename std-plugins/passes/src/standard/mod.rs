//! Passes that write portable ONNX at the model's own opset.

mod batch_norm;
mod duplicates;
mod no_ops;
mod shapes;

use tensorcell_sdk::{Graph, Pass, Result};

pub fn passes() -> Vec<Pass> {
    vec![
        Pass::new("remove-dead", remove_dead).about("Removes nodes and constants that no output needs"),
        Pass::new("remove-no-ops", no_ops::remove)
            .about("Removes nodes whose result is their input")
            .operators(no_ops::OPERATORS),
        Pass::new("fold-constants", fold_constants).about("Computes nodes over constants, unless the model would grow"),
        Pass::new("simplify-shapes", shapes::simplify)
            .about("Replaces arithmetic on sizes by constants, or by less of it")
            .operators(&["Shape", "Size"]),
        Pass::new("remove-duplicates", duplicates::remove).about("Merges nodes that compute the same values"),
        Pass::new("fuse-batch-norm", batch_norm::fuse)
            .about("Folds BatchNormalization into the Conv before it")
            .operators(&["BatchNormalization"]),
    ]
}

fn remove_dead(graph: Graph) -> Result {
    graph.prune(&graph.unused_values());
    Ok(())
}

fn fold_constants(graph: Graph) -> Result {
    graph.fold(&graph.nodes());
    Ok(())
}
