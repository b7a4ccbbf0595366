//! How a rewrite is written: a pattern, and a function that returns the replacement, or `None`.
//!
//! A rule adds no node until it knows that it applies.

use std::cell::OnceCell;

use tensorcell_sdk::{Graph, Match, Node, Pass, Pattern, Value, opset};

/// A pattern that begins with the operators of its root, and what to put in place of a match.
pub type Rule<'a> = (&'a str, fn(&Match) -> Option<Value>);

/// Before opset 7, arithmetic broadcasts by attributes that the rules do not read.
pub fn pass(name: &'static str, run: fn(Graph)) -> Pass {
    Pass::new(name, move |graph| {
        if since(7) {
            run(graph);
        }
        Ok(())
    })
}

/// Replaces each match for which `rule` returns a value.
pub fn rewrite(graph: Graph, pattern: &str, rule: impl Fn(&Match) -> Option<Value>) {
    for found in graph.matches(pattern) {
        if let Some(new) = rule(&found) {
            found.replace_with(new);
        }
    }
}

/// Tries the rules on each node in order, and again on what they put in its place. A node's inputs are thus final when
/// it is visited, and a chain of any length collapses in one sweep.
pub fn sweep(graph: Graph, rules: &[Rule<'_>]) {
    let roots = Vec::from_iter(rules.iter().map(|(text, _)| root_operators(text)));
    let mut by_operator = Vec::new();
    for (index, root) in roots.iter().enumerate() {
        by_operator.extend(root.split('|').map(|operator| (operator, index)));
    }
    by_operator.sort_unstable();
    let patterns = vec![OnceCell::new(); rules.len()];

    // The host skips the nodes that match no rule, which saves several calls for each.
    for found in graph.matches(&Vec::from_iter(rules.iter().map(|(text, _)| *text)).join(" or ")) {
        let mut next = Some(found.root());
        while let Some(node) = next.take() {
            let wiring = node.wiring();
            let first = by_operator.partition_point(|&(operator, _)| operator < wiring.operator.as_str());
            let mut candidates = by_operator[first..].iter().take_while(|(operator, _)| *operator == wiring.operator);
            let new = candidates.find_map(|&(_, index)| {
                let (text, rule) = rules[index];
                rule(&patterns[index].get_or_init(|| Pattern::new(text)).match_at(node)?)
            });
            if let (Some(new), Some(&Some(old))) = (new, wiring.outputs.first()) {
                // A value that already had a reader has been visited.
                let is_fresh = new.use_count() == 0;
                old.replace_with(new);
                next = if is_fresh { new.producer() } else { None };
            }
        }
    }
}

/// `Add|Mul` for `y = Add|Mul(a, b)`.
fn root_operators(pattern: &str) -> &str {
    let root = pattern.split_once('(').map_or(pattern, |(root, _)| root);
    root.rsplit_once("= ").map_or(root, |(_, operators)| operators)
}

/// Whether a node of this operator meets its schema and is well-typed. Patterns match no others, and a rule that
/// reaches a node in another way must call this before it relies on what the node does.
pub fn is_valid(node: Node, operator: &str) -> bool {
    Pattern::new(&format!("{operator}(...)")).match_at(node).is_some()
}

/// Lets a rule give up with `?`.
pub fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// Whether the model imports ONNX's own operators at this version or a later one.
pub fn since(version: i64) -> bool {
    opset("") >= Some(version)
}
