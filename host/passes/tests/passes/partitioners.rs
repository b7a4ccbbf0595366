//! Groups on random graphs against a search for cycles, long graphs, and partitioners that break the rules.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tensorcell_ir::{Module, NodeSpec, text};
use tensorcell_ops::Functions;
use tensorcell_passes::Check;
use tensorcell_plugin::Plugin;
use tensorcell_sandbox::LoadOptions;

use crate::cases::same_results;
use crate::{example, load, parse, run};

/// Each reads the earlier values `@` and `#`. The first three are supported.
const STEPS: [&str; 6] = [
    "$ = Add(@, #)",
    "$ = Mul(@, half)",
    "$ = Relu(@)",
    "$ = Max(@, #)",
    "$ = Tanh(@)",
    "$ = If<then_branch=graph () -> ($p) { $p = Neg(@) }, else_branch=graph () -> ($q) { $q = Abs(#) }>(go)",
];

/// Whether a path leads from `from` to `to` through some other node of the main graph.
fn detour(module: &Module, from: tensorcell_ir::NodeId, to: tensorcell_ir::NodeId) -> bool {
    let mut reached = BTreeSet::new();
    for node in module.nodes(Module::MAIN) {
        let mut producers = module.operands(node).filter_map(|value| module[value].producer());
        if producers.any(|producer| reached.contains(&producer) || (producer == from && node != to)) {
            reached.insert(node);
        }
    }
    reached.contains(&to)
}

#[test]
fn groups_make_no_cycle_cannot_be_merged_and_keep_results() {
    let plugins = [example("offload")];
    let config =
        ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() };
    proptest!(config, |(steps in vec((0..STEPS.len(), 0..64usize, 0..64usize), 1..30))| {
        let mut body = String::from("half = f32[]{0.5}  go = bool[]{true}");
        for (index, &(step, a, b)) in steps.iter().enumerate() {
            let [new, a, b] = [index + 1, a % (index + 1), b % (index + 1)].map(|number| format!("v{number}"));
            body = body + "\n" + &STEPS[step].replace('$', &new).replace('@', &a).replace('#', &b);
        }
        let outputs = Vec::from_iter((1..=steps.len()).rev().step_by(3).map(|number| format!("v{number}"))).join(", ");
        let before = parse(&format!("graph (v0: f32[2,3]) -> ({outputs}) {{ {body} }}"));
        let mut after = before.clone();
        // The verifier, which `run` calls, refuses a cycle.
        let report = run(&mut after, &plugins, "offload:min_nodes=1").unwrap();
        prop_assert!(matches!(report.passes[0].check, Check::Passed | Check::Unchanged));

        let calls = Vec::from_iter(after.nodes(Module::MAIN).filter(|&node| !after[node].op.domain.is_empty()));
        let grouped: usize = after.header.functions.iter().map(|function| after.nodes(function.body).count()).sum();
        prop_assert_eq!(grouped, steps.iter().filter(|step| step.0 < 3).count());
        for (index, &first) in calls.iter().enumerate() {
            prop_assert!(calls[index + 1..].iter().all(|&second| detour(&after, first, second)));
        }
        let mut saved = parse(&text::print(&after));
        Functions::of(&saved).inline_all(&mut saved).unwrap();
        saved.infer(tensorcell_ops::Registry::standard());
        same_results(&before, &saved).unwrap();
    });
}

#[test]
fn a_long_graph_has_as_many_groups_as_it_must() {
    // Nothing can check a model with an unknown operator, which keeps this quick.
    let mut module = parse("graph (x: f32[2]) -> (y) { y = acme.Unknown(x) }");
    let x = module[Module::MAIN].inputs[0];
    let mut last = module[Module::MAIN].outputs[0];
    for op in ["Add", "Mul", "Add", "Sub"].into_iter().cycle().take(20_000) {
        let node = module.push_node(Module::MAIN, NodeSpec::new(op, [last, x]));
        last = module[node].outputs[0].unwrap();
    }
    module.push_output(Module::MAIN, last);
    module.label_value(last, "z".into(), Default::default());
    run(&mut module, &[example("offload")], "offload").unwrap();
    assert_eq!((module.header.functions.len(), module.nodes(Module::MAIN).count()), (5_000, 10_001));
}

fn misbehaving() -> Plugin {
    load("tests/plugins/misbehaving-partitioners", &LoadOptions::default()).unwrap()
}

const MODEL: &str = "graph (x: f32[2], go: bool[]) -> (y) { i = Identity(x)  a = Relu(i)
    y = If<then_branch=graph () -> (p) { p = Neg(a) }, else_branch=graph () -> (q) { q = Abs(a) }>(go) }";

#[test]
fn a_pipeline_with_a_partitioner_settles() {
    let mut module = parse(MODEL);
    let report = run(&mut module, &[misbehaving()], "again").unwrap();
    assert!(report.unsettled.is_empty() && module.header.functions.len() == 1);
}

#[test]
fn nodes_with_effects_keep_their_order() {
    let plugins = [example("offload"), load("tests/plugins/test-operators", &LoadOptions::default()).unwrap()];
    let mut module = parse("graph (x: f32[2]) -> (m, n) { a = Relu(x)  m = test.Count(a)  n = test.Count(x) }");
    run(&mut module, &plugins, "offload:min_nodes=1").unwrap();
    let names = module.nodes(Module::MAIN).map(|node| module[module[node].outputs[0].unwrap()].name.to_string());
    assert_eq!(Vec::from_iter(names), ["a", "m", "n"]);
}
