//! Folds a BatchNormalization into the Conv before it. The host does the arithmetic on the weights.

use tensorcell_sdk::{ElementType, Graph, Pass, Plugin, Result};

tensorcell_sdk::export!(Plugin::new("fold-batch-norm", "1.0.0").pass(
    Pass::new("fold-batch-norm", fold).about("Folds BatchNormalization into Conv").operators(&["BatchNormalization"])
));

const PATTERN: &str =
    "BatchNormalization(conv = Conv(x, w:const, b:const?), scale:const, shift:const, mean:const, var:const)";

fn fold(graph: Graph) -> Result {
    for found in graph.matches(PATTERN) {
        let [w, scale, shift, mean, var] = ["w", "scale", "shift", "mean", "var"].map(|name| found[name]);
        let is_training = found.root().wiring().outputs.len() > 1;
        if is_training || [w, scale, mean].iter().any(|value| value.element_type() != ElementType::F32) {
            continue;
        }
        let factor = scale / (var + found.root().attribute("epsilon").unwrap_or(1e-5)).sqrt();
        let mut per_filter = vec![1; w.rank().ok_or("a constant has a rank")?];
        per_filter[0] = -1;

        let conv = found.node("conv");
        conv.set_input(1, w * factor.reshape(&per_filter));
        conv.set_input(2, found.get("b").map_or(-mean, |b| b - mean) * factor + shift);
        found.replace_with(found["conv"]);
    }
    Ok(())
}
