use tensorcell_sampling::Error;
use tensorcell_sandbox::{ErrorKind, Limits, SamplerKind};

use crate::fixtures::*;

/// Provokes each sampler, checks that it works afterwards, and gives the errors.
fn provoke<const N: usize>(names: [&str; N], limits: Limits) -> [ErrorKind; N] {
    let (plugin, graph) =
        (plugin("tests/plugins/misbehaving-samplers.wasm").with_limits(limits), stars(100, &[1.0; 3]));
    names.map(|name| {
        let info = plugin.manifest().samplers.iter().find(|info| info.name == name).unwrap();
        let fanout = if info.kind == SamplerKind::Neighbors { " fanout=2" } else { "" };
        let sampler = sampler_of(&plugin, &graph, &format!("{name}{fanout}"));
        let before = Draw::new(&sampler, 1..100).result().unwrap();
        let Err(Error::Plugin(error)) = Draw::new(&sampler, 0..100).result() else { panic!("{name} was not stopped") };
        assert!(error.to_string().contains(&format!("sampler {name}")), "{error}");
        assert_eq!(Draw::new(&sampler, 1..100).result().unwrap(), before, "{name}");
        error.kind
    })
}

#[test]
fn wrong_answers_and_questions_are_refused() {
    let cases = [
        ("position-out-of-range", "position 3 is out of range"),
        ("counts-too-high", "add up to 2"),
        ("counts-too-low", "add up to 1"),
        ("counts-overflow", "add up to 4294967297"),
        ("too-many-entries", "101 counts"),
        ("entry-out-of-range", "entry 100 is out of range"),
        ("wrong-column-size", "column `extra` has 1 values"),
        ("wrong-kind", "kind \"table\""),
        ("ungranted-column", "`secret` was not granted"),
        ("ungranted-node-column", "`secret` was not granted"),
        ("node-out-of-range", "node 400 is out of range"),
        ("node-type-out-of-range", "node type 7 is out of range"),
        ("too-few-rows", "99 rows"),
        ("too-many-rows", "200 rows"),
        ("look-out-of-range", "node 400 is out of range"),
        ("edge-out-of-range", "edge is out of range"),
        ("subgraph-node-out-of-range", "node 400 is out of range"),
        ("wrong-node-column-size", "column `extra` has 1 values"),
    ];
    for (kind, (name, part)) in provoke(cases.map(|case| case.0), Limits::default()).iter().zip(cases) {
        assert!(matches!(kind, ErrorKind::Misuse(reason) if reason.contains(part)), "{name}: {kind:?}");
    }
}

#[test]
fn crashes_are_caught() {
    let kinds = provoke(["panic", "trap"], Limits::default());
    assert!(matches!(&kinds, [ErrorKind::Panicked(text), ErrorKind::Trapped(_)] if text.contains("on purpose")));
}

#[test]
fn endless_work_runs_out_of_fuel() {
    let kinds = provoke(["endless-loop", "endless-picks"], Limits { fuel: Some(5_000_000), ..Limits::default() });
    assert!(kinds.iter().all(|kind| matches!(kind, ErrorKind::OutOfFuel(_))), "{kinds:?}");
}

#[test]
fn huge_answers_run_out_of_memory() {
    let kinds = provoke(["huge-picks", "endless-column"], Limits { memory: Some(16 << 20), ..Limits::default() });
    assert!(kinds.iter().all(|kind| matches!(kind, ErrorKind::OutOfMemory(_))), "{kinds:?}");
}

#[test]
fn default_limits_stop_endless_work() {
    let kinds = provoke(["endless-loop", "endless-picks", "endless-column"], Limits::default());
    let spent = |kind: &_| matches!(kind, ErrorKind::OutOfFuel(_) | ErrorKind::OutOfMemory(_) | ErrorKind::Timeout(_));
    assert!(kinds.iter().all(spent), "{kinds:?}");
}
