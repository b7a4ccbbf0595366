//! The pass `convert-opset`.
//!
//! It moves the whole model one version at a time, so each [rule](rules) is written for one pair of versions, and sees
//! the types of a valid model. The nodes that a rule adds are converted further like any others.

mod build;
mod conversion;
mod functions;
mod refusals;
mod rewrite;
mod rules;
mod steps;

use tensorcell_sdk::{Graph, Pass, Result, import_opset, newest_opset, opset, option};

use self::conversion::Conversion;

pub fn pass() -> Pass {
    Pass::new("convert-opset", convert)
        .about("Converts the model to another opset, or names the nodes that do not allow it")
        .required_option::<i64>("to", "The version of ONNX's default domain")
        .visits_functions()
}

/// All graphs share one opset, so the call for the main graph converts them all.
fn convert(graph: Graph) -> Result {
    if !graph.is_main() {
        return Ok(());
    }
    let target = option::<i64>("to");
    let newest = newest_opset("").unwrap_or(0);
    if !(1..=newest).contains(&target) {
        return Err(format!("cannot convert the model to opset {target}: the known opsets are 1 to {newest}").into());
    }
    if opset("").is_none() {
        // Its functions may import the domain all the same.
        functions::inline(graph, |_| true)?;
    }
    let Some(source) = opset("") else {
        import_opset("", target);
        return Ok(());
    };
    let converted = if source == target {
        Ok(())
    } else if (1..=newest).contains(&source) {
        Conversion::run(graph, source, target)
    } else {
        Err(format!("the known opsets are 1 to {newest}").into())
    };
    converted.map_err(|error| {
        error.to_string().lines().for_each(tensorcell_sdk::log);
        format!("cannot convert the model from opset {source} to {target}").into()
    })
}

/// A graph and all that are nested in it.
fn graphs_within(root: Graph) -> Vec<Graph> {
    let mut graphs = vec![root];
    let mut done = 0;
    while let Some(&graph) = graphs.get(done) {
        graphs.extend(graph.nodes().into_iter().flat_map(|node| node.subgraphs()));
        done += 1;
    }
    graphs
}
