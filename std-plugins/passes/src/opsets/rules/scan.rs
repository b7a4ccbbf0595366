//! `Scan`, whose inputs and outputs have a batch axis in opset 8 and none later.

use tensorcell_sdk::{Graph, Type, Value, op};

use crate::opsets::build::unsqueeze;
use crate::opsets::graphs_within;
use crate::opsets::rewrite::{Outcome, Rewrite, element_type};

/// Adds a `Scan` with a copy of the node's body. `directions` is the name that the new version has for that attribute.
fn add_scan(node: &Rewrite<'_>, inputs: &[Option<Value>], directions: &str) -> Outcome<Vec<Value>> {
    let body = node.node.subgraph("body").ok_or("it has no body")?;
    // The copy is made before the nodes of the body are converted, and this one would change its meaning unnoticed.
    if graphs_within(body).into_iter().flat_map(Graph::walk).any(|(_, wiring)| wiring.operator == "Scan") {
        return Err("its body holds another Scan".into());
    }
    let copy = Graph::build(|copy| body.copy(body.inputs().into_iter().map(|input| copy.append_input("", input.ty()))));
    let mut scan = op("Scan", inputs.iter().copied()).with("num_scan_inputs", node.int("num_scan_inputs")?);
    if let Ok(given) = node.get::<Vec<i64>>("directions").or_else(|_| node.get("scan_input_directions")) {
        scan = scan.with(directions, given);
    }
    Ok(scan.subgraph("body", copy).add_with_outputs(node.outputs.len()))
}

/// An outer `Scan` goes through the batch.
pub fn without_batch(node: &mut Rewrite<'_>) -> Outcome {
    if node.optional(0).is_some() {
        return Err("opset 9 has no input sequence_lens".into());
    }
    let inputs = Vec::from_iter(node.inputs.iter().flatten().copied());
    let sample = |&input: &Value| {
        let shape = input.shape();
        Ok(Type::tensor(element_type(input)?, shape.as_ref().and_then(|shape| shape.get(1..))))
    };
    let types = inputs.iter().map(sample).collect::<Outcome<Vec<_>>>()?;
    let mut outcome = Ok(());
    let body = Graph::build(|body| {
        let samples = Vec::from_iter(types.iter().map(|&ty| Some(body.append_input("", ty))));
        add_scan(node, &samples, "scan_input_directions").map_err(|reason| outcome = Err(reason)).unwrap_or_default()
    });
    outcome?;
    let outer = op("Scan", inputs.iter().copied()).with("num_scan_inputs", inputs.len() as i64).subgraph("body", body);
    node.replace(&outer.add_with_outputs(node.outputs.len()))
}

/// A batch of one.
pub fn with_batch(node: &mut Rewrite<'_>) -> Outcome {
    for name in ["scan_input_axes", "scan_output_axes", "scan_output_directions"] {
        node.require(node.ints(name).iter().all(|&it| it == 0), name)?;
    }
    let batches = node.inputs.iter().map(|input| Some(unsqueeze((*input)?, &[0])));
    let results = add_scan(node, &Vec::from_iter([None].into_iter().chain(batches)), "directions")?;
    node.replace(&Vec::from_iter(results.into_iter().map(|it| op("Squeeze", [it]).with("axes", vec![0]).add())))
}
