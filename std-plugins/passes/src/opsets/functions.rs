//! The model's functions. A body has no types, so one is inlined if converting it needs them.

use std::collections::{HashMap, HashSet};

use tensorcell_sdk::{Graph, Node, Result, Wiring, function_bodies, operator_versions, prune_functions};

use super::graphs_within;
use super::steps::{Rule, rules_between};

/// A body's constants are saved as `Constant` nodes, which had fewer forms before this opset.
const OLDEST_WITH_FUNCTIONS: i64 = 12;
/// ONNX's numbers for an attribute that holds a graph, and several.
const GRAPH_TYPES: [u32; 2] = [5, 10];

/// The most that any rule needs to know about a node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Nothing,
    Attributes,
    Types,
}

struct Needs {
    source: i64,
    target: i64,
    by_operator: HashMap<String, Need>,
}

impl Needs {
    fn of(&mut self, operator: &str) -> Need {
        let need = |rule| match rule {
            Ok(Rule::Same) => Need::Nothing,
            Ok(Rule::Defaults(_) | Rule::Untyped(_)) | Err(_) => Need::Attributes,
            Ok(Rule::Typed(_)) => Need::Types,
        };
        *self.by_operator.entry(operator.to_owned()).or_insert_with(|| {
            let versions = if operator.contains('.') { Vec::new() } else { operator_versions(operator) };
            rules_between(operator, &versions, self.source, self.target).map(need).max().unwrap_or(Need::Nothing)
        })
    }

    fn are_met_in_body(&mut self, node: Node, wiring: &Wiring) -> bool {
        let references = node.references();
        match self.of(&wiring.operator) {
            // Such a graph may be among the function's defaults.
            Need::Nothing => !references.iter().any(|(_, parameter)| GRAPH_TYPES.contains(&parameter.ty.0)),
            Need::Attributes => references.is_empty(),
            Need::Types => false,
        }
    }

    /// The results of a call have no types either, until it is inlined.
    fn are_met_in_main(&mut self, wiring: &Wiring) -> bool {
        self.of(&wiring.operator) < Need::Types || wiring.inputs.iter().flatten().all(|input| input.rank().is_some())
    }
}

fn walk_within(root: Graph) -> Vec<(Node, Wiring)> {
    graphs_within(root).into_iter().flat_map(Graph::walk).collect()
}

/// Inlines the functions that cannot be converted in place, and returns the bodies of the others.
pub fn prepare(main: Graph, source: i64, target: i64) -> Result<Vec<Graph>> {
    let bodies = function_bodies();
    if bodies.is_empty() {
        return Ok(bodies);
    }
    let mut needs = Needs { source, target, by_operator: HashMap::new() };
    let mut pending = Vec::new();
    let mut callers = HashMap::<String, Vec<String>>::new();
    for &body in &bodies {
        let name = body.function_name().unwrap_or_default();
        let nodes = walk_within(body);
        if !nodes.iter().all(|(node, wiring)| needs.are_met_in_body(*node, wiring)) {
            pending.push(name.clone());
        }
        for call in graphs_within(body).into_iter().flat_map(Graph::function_calls) {
            callers.entry(call.operator()).or_default().push(name.clone());
        }
    }
    // A callee gets types only if its callers are inlined too.
    let mut chosen = HashSet::new();
    while let Some(name) = pending.pop() {
        pending.extend(callers.remove(&name).unwrap_or_default());
        chosen.insert(name);
    }
    if !chosen.is_empty() {
        inline(main, |call| chosen.contains(&call.operator()))?;
    }
    if target < OLDEST_WITH_FUNCTIONS || !walk_within(main).iter().all(|(_, wiring)| needs.are_met_in_main(wiring)) {
        inline(main, |_| true)?;
    }
    Ok(function_bodies())
}

/// Inlines the chosen calls, at any depth, and removes the functions that are no longer called.
pub fn inline(main: Graph, is_chosen: impl Fn(Node) -> bool) -> Result {
    let mut calls = Vec::from_iter(graphs_within(main).into_iter().flat_map(Graph::function_calls));
    while let Some(call) = calls.pop() {
        // A call within a graph that was passed to another call is removed with that call.
        if call.exists() && is_chosen(call) {
            calls.extend(call.inline_call()?);
        }
    }
    prune_functions();
    Ok(())
}
