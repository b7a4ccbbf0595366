//! Applies the rules, one version at a time, and gathers the nodes that they refuse.

use std::collections::{HashMap, HashSet};

use tensorcell_sdk::{ElementType, Graph, Node, Result, Value, operator_versions, opset_violations, set_opset};

use super::refusals::{Label, Refusals};
use super::rewrite::{Plan, Rewrite};
use super::steps::{Rule, crosses, rule};
use super::{functions, graphs_within};

/// The nodes of one operator, some of which may be gone.
struct Group {
    operator: String,
    versions: Vec<i64>,
    nodes: Vec<Node>,
}

#[derive(Default)]
pub struct Conversion {
    groups: Vec<Group>,
    group_of: HashMap<String, usize>,
    /// For each node, the one in the original model that a rule added it for, if any.
    origins: HashMap<Node, Option<Label>>,
    refused: HashSet<Node>,
    refusals: Refusals,
}

impl Conversion {
    /// The error has one line for each reason.
    pub fn run(main: Graph, source: i64, target: i64) -> Result {
        let bodies = functions::prepare(main, source, target)?;
        let mut conversion = Self::default();
        for graph in [main].into_iter().chain(bodies).flat_map(graphs_within) {
            let calls = HashSet::<Node>::from_iter(graph.function_calls());
            for (node, wiring) in graph.walk() {
                conversion.origins.insert(node, None);
                if !calls.contains(&node) {
                    conversion.track(node, wiring.operator);
                }
            }
        }
        conversion.refuse_unknown_operators();
        let mut version = source;
        while version != target && !conversion.refusals.is_full() {
            let next = version + (target - source).signum();
            conversion.step(version, next)?;
            version = next;
        }
        if version == target {
            conversion.refuse_violations(main);
        }
        conversion.refusals.into_result()
    }

    fn track(&mut self, node: Node, operator: String) {
        if operator.contains('.') {
            return;
        }
        let index = *self.group_of.entry(operator).or_insert_with_key(|operator| {
            self.groups.push(Group {
                operator: operator.clone(),
                versions: operator_versions(operator),
                nodes: vec![],
            });
            self.groups.len() - 1
        });
        self.groups[index].nodes.push(node);
    }

    /// Tracks the nodes that a rule added to compute these values.
    fn track_added(&mut self, mut values: Vec<Value>, origin: &Label) {
        while let Some(value) = values.pop() {
            let Some(node) = value.producer().filter(|node| !self.origins.contains_key(node)) else { continue };
            let wiring = node.wiring();
            self.origins.insert(node, Some(origin.clone()));
            values.extend(wiring.inputs.into_iter().flatten());
            values.extend(node.subgraphs().into_iter().flat_map(Graph::outputs));
            self.track(node, wiring.operator);
        }
    }

    fn label(&self, node: Node) -> Label {
        self.origins.get(&node).cloned().flatten().unwrap_or_else(|| Label::of(node))
    }

    fn refuse(&mut self, node: Node, reason: &str) {
        if self.refused.insert(node) {
            let label = self.label(node);
            let operator = node.operator();
            if operator == label.operator {
                self.refusals.add(label, reason.to_owned());
            } else {
                self.refusals.add(label, format!("it needs {operator}, but {reason}"));
            }
        }
    }

    fn refuse_unknown_operators(&mut self) {
        let unknown = self.groups.iter().filter(|group| group.versions.is_empty());
        for node in Vec::from_iter(unknown.flat_map(|group| &group.nodes).copied()) {
            self.refuse(node, "ONNX has no such operator");
        }
    }

    fn step(&mut self, from: i64, to: i64) -> Result {
        set_opset("", to)?;
        let revised = self.groups.iter().filter(|group| crosses(&group.versions, from, to));
        let rules = revised.map(|group| (rule(&group.operator, &group.versions, from, to), &group.nodes));
        let work = rules.filter(|(rule, _)| !matches!(rule, Ok(Rule::Same)));
        let work = Vec::from_iter(work.map(|(rule, nodes)| (rule, nodes.clone())));

        // No existing node is edited until all have their plans, since the host would infer types for a mix of versions.
        let mut plans = Vec::new();
        let mut refused = Vec::new();
        for (rule, nodes) in work {
            for node in nodes {
                if !node.exists() || self.refused.contains(&node) {
                    continue;
                }
                let label = self.label(node);
                let plan = rule
                    .clone()
                    .and_then(|rule| node.graph().within(|| Rewrite::new(node, &label.operator, from, to).plan(rule)));
                match plan {
                    Ok(plan) => {
                        self.track_added(plan.values(), &label);
                        plans.push(plan);
                    }
                    Err(reason) => {
                        self.refuse(node, &reason);
                        refused.push(node);
                    }
                }
            }
        }
        let stand_ins = if self.refusals.is_full() { Vec::new() } else { stand_ins(&refused, to) };
        plans.iter().for_each(Plan::edit);
        for (value, stand_in) in stand_ins {
            for consumer in value.consumers() {
                let inputs = consumer.wiring().inputs.into_iter().enumerate();
                inputs.filter(|&(_, it)| it == Some(value)).for_each(|(index, _)| consumer.set_input(index, stand_in));
            }
        }
        plans.iter().for_each(Plan::replace);
        Ok(())
    }

    /// The host finds what the schemas tell, such as an element type that the target opset lacks.
    fn refuse_violations(&mut self, main: Graph) {
        // A node that a rule added and did not use is not tracked, and the host drops it.
        let tracked = || Vec::from_iter(opset_violations().into_iter().filter(|it| self.origins.contains_key(&it.0)));
        let mut violations = tracked();
        // An initializer may hold what a `Constant` node of an old opset cannot.
        let constants = violations.iter().map(|(node, _)| *node).filter(|node| node.operator() == "Constant");
        if main.fold(&Vec::from_iter(constants)) > 0 {
            violations = tracked();
        }
        for (node, reason) in violations {
            self.refuse(node, &reason);
        }
    }
}

/// For each result of the refused nodes, a new input of its type. The conversion has failed by then, and goes on only to
/// find all other such nodes. Without these, the nodes downstream would lose their types, and be refused for that.
fn stand_ins(refused: &[Node], version: i64) -> Vec<(Value, Value)> {
    let in_main = refused.iter().filter(|node| node.graph().function_name().is_none());
    let results = in_main.flat_map(|node| node.wiring().outputs).flatten();
    let typed = results.filter(|result| result.element_type() != ElementType::UNKNOWN);
    let stand_in = |(index, result): (usize, Value)| {
        let name = format!("convert-opset/refused/{version}/{index}");
        Some((result, Graph::current().add_input(&name, result.element_type(), &result.shape()?)))
    };
    typed.enumerate().filter_map(stand_in).collect()
}
