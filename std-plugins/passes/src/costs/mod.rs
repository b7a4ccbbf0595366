//! `count-costs`: the parameters, FLOPs and activation memory of each node, and of the whole model.

mod assumptions;
mod control;
mod count;
mod sizes;
mod work;

use std::collections::BTreeMap;

use assumptions::Assumptions;
use count::{Counter, Figures, NodeRow};
use tensorcell_sdk::{Graph, Pass, Result, discard_edits, log, option, report_row, report_total};

/// How many inputs or operators a note names.
const MAX_NAMED: usize = 4;

pub fn pass() -> Pass {
    Pass::new("count-costs", count_costs)
        .about("Reports the parameters, FLOPs and activation memory of each node, and changes nothing")
        .option("nodes", true, "List every node, and not only the sums for each operator")
}

fn count_costs(graph: Graph) -> Result {
    if !graph.is_main() {
        return Ok(());
    }
    discard_edits();
    inline_calls(graph);
    let mut counter = Counter::new(Assumptions::apply(graph));
    let peak = counter.count_model(graph);

    let lists_nodes: bool = option("nodes");
    let mut operators = BTreeMap::<&str, Figures>::new();
    let mut total = Figures::default();
    if lists_nodes {
        report_row("nodes").add();
    }
    for node in &counter.rows {
        operators.entry(&node.operator).or_default().add(node);
        total.add(node);
        if lists_nodes {
            report_node(node);
        }
    }
    let mut operators = Vec::from_iter(operators);
    operators.sort_by_key(|(_, sum)| std::cmp::Reverse((sum.flops, sum.other_flops)));
    report_row("operators").add();
    for (operator, sum) in &operators {
        let named = report_row("operators").with("operator", shortened(operator)).with("nodes", sum.nodes);
        let work = named.with("parameters", sum.parameters).with("flops", sum.flops);
        work.with("other_flops", sum.other_flops).with("activation_bytes", sum.activation_bytes).add();
    }

    report_total("nodes", total.nodes);
    report_total("parameters", total.parameters);
    report_total("parameter_bytes", total.parameter_bytes);
    report_total("flops", total.flops);
    report_total("other_flops", total.other_flops);
    report_total("activation_bytes", total.activation_bytes);
    report_total("peak_activation_bytes", peak);
    report_total("uncounted_nodes", total.uncounted);
    let uncounted = operators.iter().filter(|(_, sum)| sum.uncounted > 0);
    let uncounted = Vec::from_iter(uncounted.map(|(operator, sum)| format!("{} {operator}", sum.uncounted)));
    let notes = [
        ("uncounted", &uncounted, "their operator or a size is unknown, so the totals are too low"),
        ("assumed_shapes", &counter.assumptions.shapes, "each dynamic size counts as 1 unless you fix it"),
        ("assumed_scalars", &counter.assumptions.scalars, "an input that declares no axes counts as a scalar"),
        ("assumed_iterations", &counter.unbounded_loops, "a loop of unknown length counts as one iteration"),
        ("assumed_loop_shapes", &counter.changing_loops, "their shapes change, but each iteration counts as the first"),
    ];
    for (total, names, explanation) in notes.into_iter().filter(|(_, names, _)| !names.is_empty()) {
        report_total(total, format!("{}; {explanation}", some_of(names)));
    }
    Ok(())
}

fn report_node(node: &NodeRow) {
    report_row("nodes")
        .with("node", shortened(&node.name))
        .with("operator", shortened(&node.operator))
        .with("graph", node.graph.as_deref().map(shortened))
        .with("output", node.output.as_deref().map(shortened))
        .with("runs", node.runs)
        .with("parameters", node.parameters.elements)
        .with("flops", node.work.map(|work| work.flops))
        .with("other_flops", node.work.map(|work| work.other_flops))
        .with("activation_bytes", node.activation_bytes)
        .with("live_bytes", node.live_bytes)
        .add();
}

/// A model's names can be longer than a report takes.
fn shortened(name: &str) -> String {
    if name.chars().nth(1000).is_some() { format!("{name:.997}...") } else { name.to_owned() }
}

fn some_of(names: &[String]) -> String {
    let named = shortened(&names[..names.len().min(MAX_NAMED)].join(", "));
    if names.len() > MAX_NAMED { format!("{named} and {} more", names.len() - MAX_NAMED) } else { named }
}

/// A function's body has sizes only at a call. A call that cannot be inlined stays, and is not counted.
fn inline_calls(graph: Graph) {
    let mut calls = graph.function_calls();
    while let Some(call) = calls.pop() {
        if call.exists() {
            match call.inline_call() {
                Ok(inner) => calls.extend(inner),
                Err(reason) => log!("{reason}"),
            }
        }
    }
    let holders = graph.nodes().into_iter();
    holders.flat_map(|node| node.subgraphs()).for_each(inline_calls);
}
