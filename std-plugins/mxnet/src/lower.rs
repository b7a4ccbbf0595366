//! The pass: it drops labels, reports unsupported operators, lowers each node, and declares the types of the outputs.

use std::collections::BTreeSet;

use tensorcell_sdk::{Dim, ElementType, Graph, Node, Result, Value, log, op, opset, option, remove_opset};

use crate::call::Call;
use crate::operators::{self, Operator};
use crate::ranks::Ranks;
use crate::states::States;

const DOMAIN: &str = "mxnet";
/// The version of ONNX's operators that is written here.
const OPSET: i64 = 17;

pub fn lower(graph: Graph) -> Result {
    if !graph.is_main() || opset(DOMAIN).is_none() {
        return Ok(());
    }
    if opset("") != Some(OPSET) {
        return Err(format!("a model with MXNet's operators must import ONNX's at version {OPSET}").into());
    }
    drop_labels(graph);
    // The host sees that MXNet's opset is still imported, and reports the operators in the log.
    let Some(nodes) = operators_of(graph) else { return Ok(()) };
    declare_inputs(graph, &nodes)?;
    let mut states = States::default();
    for &(node, operator) in &nodes {
        // Its readers may have needed only its shape.
        if node.exists() {
            let mut call = Call::of(node);
            lower_node(&mut call, operator, &mut states).map_err(|error| call.blame(&*error))?;
        }
    }
    for (index, output) in graph.outputs().into_iter().enumerate() {
        if states.lacks_batch(output) {
            return Err(format!("output {index} has a size that the symbol leaves unknown").into());
        }
        declare_output(output, graph);
    }
    graph.prune(&graph.unused_values());
    remove_opset(DOMAIN);
    Ok(())
}

/// Removes what only training needs, and whatever else no output does. Other inputs stay, even if nothing reads them.
fn drop_labels(graph: Graph) {
    let read = Vec::from_iter(graph.inputs().into_iter().filter(|input| input.use_count() > 0));
    for (node, wiring) in graph.walk().into_iter().rev() {
        let Some(name) = wiring.operator.strip_prefix("mxnet.") else { continue };
        if wiring.outputs.iter().flatten().all(|output| output.use_count() == 0) {
            node.remove();
        } else if (name.ends_with("Output") || name == "Softmax") && wiring.input(1).is_some() {
            node.set_input(1, None);
        }
    }
    read.into_iter().filter(|input| input.use_count() == 0).for_each(|label| graph.remove_input(label));
}

/// Each of MXNet's nodes with its lowering. If any has none, it logs all such operators and returns `None`.
fn operators_of(graph: Graph) -> Option<Vec<(Node, &'static Operator)>> {
    let mut nodes = Vec::new();
    let mut refused = BTreeSet::new();
    for (node, wiring) in graph.walk() {
        let Some(name) = wiring.operator.strip_prefix("mxnet.") else { continue };
        match (operators::find(name), operators::refused_form(&Call::of(node))) {
            (Some(operator), None) => nodes.push((node, operator)),
            (_, Some(form)) => _ = refused.insert(format!("{name} ({form})")),
            (None, None) => _ = refused.insert(name.to_owned()),
        }
    }
    refused.iter().for_each(|operator| log(operator));
    refused.is_empty().then_some(nodes)
}

fn declare_inputs(graph: Graph, nodes: &[(Node, &Operator)]) -> Result {
    let mut ranks = Ranks::default();
    let inputs = Vec::from_iter(graph.inputs().into_iter().filter(|input| !input.has_default()));
    if inputs.iter().any(|input| input.rank().is_none()) {
        for &(node, operator) in nodes {
            let call = Call::of(node);
            ranks.note(&call, operator.rank).map_err(|error| call.blame(&*error))?;
        }
        ranks.settle_broadcasts();
    }
    let ranked = Vec::from_iter(inputs.iter().map(|&input| (input, ranks.of(input))));
    for (input, inferred) in ranked {
        let name = input.name();
        let rank = inferred.or_else(|| {
            let for_session = option("open-ranks");
            let rank = ranks.assume(input, for_session);
            let remedy = "if it has not, give its shape with --shape";
            match rank {
                Some(rank) => log!("input \"{name}\" is taken to have {rank} axes; {remedy}"),
                None if for_session => {}
                None => log!("input \"{name}\" is taken to have 2 axes in a saved ONNX file; {remedy}"),
            }
            rank
        });
        let given = input.shape();
        let dim = |axis: usize| match given.as_ref().and_then(|dims| dims[axis].fixed()) {
            Some(size) => Dim::Fixed(size),
            None => Dim::Symbolic(format!("{name}_dim{axis}")),
        };
        input.declare(element_type(input), rank.map(|rank| Vec::from_iter((0..rank).map(dim))).as_deref());
    }
    Ok(())
}

/// Symbols seldom state it, and a layer takes data of the type of its weights.
fn element_type(input: Value) -> ElementType {
    let weights = |reader: Node| {
        let wiring = reader.wiring();
        let is_layer =
            matches!(&*wiring.operator, "mxnet.Convolution" | "mxnet.Deconvolution" | "mxnet.FullyConnected");
        wiring.input(1).filter(|weights| is_layer && wiring.input(0) == Some(input) && weights.is_constant())
    };
    input.consumers().into_iter().find_map(weights).unwrap_or(input).element_type()
}

fn lower_node(call: &mut Call, operator: &Operator, states: &mut States) -> Result {
    let lacks_batch = states.prepare(call, operator)?;
    let results = [vec![(operator.lower)(call)?], call.more.take()].concat();
    let read =
        call.outputs.iter().enumerate().filter_map(|(index, old)| Some((index, old.filter(|it| it.use_count() > 0)?)));
    let mut replacements = Vec::new();
    for (index, old) in read {
        let new = *results.get(index).ok_or_else(|| format!("it has no output {index} in inference"))?;
        // An output's name moves to what replaces it, and a weight keeps its own.
        let new = if old.is_output() && new.producer().is_none() { op("Identity", [new]).add() } else { new };
        states.record(new, lacks_batch);
        replacements.push((old, new));
    }
    replacements.into_iter().for_each(|(old, new)| old.replace_with(new));
    Ok(())
}

/// Names of the inputs' sizes carry over. Formulas of them cannot be declared.
fn declare_output(output: Value, graph: Graph) {
    let named = Vec::from_iter(graph.inputs().into_iter().flat_map(|input| input.shape().unwrap_or_default()));
    let plain = |dim: Dim| if dim.fixed().is_some() || named.contains(&dim) { dim } else { Dim::Unknown };
    if output.producer().is_some() || output.is_constant() {
        let dims = output.shape().map(|dims| Vec::from_iter(dims.into_iter().map(plain)));
        output.declare(output.element_type(), dims.as_deref());
    }
}
