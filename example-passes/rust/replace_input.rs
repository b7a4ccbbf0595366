//! Makes a new argument, and feeds it to the first input of the graph's addition.

use tensorcell_sdk::{Graph, Pass, Plugin, Result, Tensor, option};

tensorcell_sdk::export!(
    Plugin::new("replace-input", "1.0.0").pass(
        Pass::new("replace-input", replace_input)
            .about("Feeds a new 3x2 argument, test_arg, to the first input of the graph's addition")
            .option("value", 0.0, "What test_arg is filled with")
            .changes_results()
    )
);

fn replace_input(graph: Graph) -> Result {
    if graph.is_main() {
        let addition = graph.matches("Add|mxnet.elemwise_add(_, _)").next().ok_or("the graph has no addition")?;
        let data = Tensor::f32(&[3, 2], &[option::<f64>("value") as f32; 6]);
        addition.root().set_input(0, graph.add_argument("test_arg", &data));
    }
    Ok(())
}
