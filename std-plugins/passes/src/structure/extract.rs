//! The part of a model between named values.

use tensorcell_sdk::{Graph, Result, log, prune_functions};

use super::names::values;

pub fn extract(graph: Graph) -> Result {
    if !graph.is_main() {
        return Ok(());
    }
    let inputs = values("inputs")?;
    let outputs = values("outputs")?;
    if inputs.is_empty() && outputs.is_empty() {
        return Err("name the values to cut at, as in extract:inputs=a,b,outputs=c".into());
    }
    tensorcell_sdk::extract(&inputs, &if outputs.is_empty() { graph.outputs() } else { outputs })?;
    prune_functions();
    for kept in graph.inputs().into_iter().skip(inputs.len()).filter(|kept| !inputs.is_empty() && !kept.has_default()) {
        log!("input \"{}\" stays, since the outputs need it", kept.name());
    }
    Ok(())
}
