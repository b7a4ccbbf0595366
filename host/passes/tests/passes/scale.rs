//! Long graphs and large constants.

use std::time::Duration;

use tensorcell_ir::{Module, NodeSpec, Tensor};
use tensorcell_passes::{PassSpec, Schedule};
use tensorcell_sandbox::{Cancel, Limits};

use crate::{parse, run};

/// The fuel that `cpu` takes on a chain in which each link has a node to remove, one to fold and a pair to merge.
fn fuel_for_chain(links: usize) -> u64 {
    let mut module = parse("graph (x: f32[N,2]) -> (start) { start = Relu(x) }");
    let mut last = module[Module::MAIN].inputs[0];
    let two = module.push_constant(Module::MAIN, "two".into(), Tensor::scalar(2f32).into());
    let mut push = |op: &str, inputs: &[_]| {
        let node = module.push_node(Module::MAIN, NodeSpec::new(op, inputs.iter().copied()));
        module[node].outputs[0].unwrap()
    };
    for _ in 0..links {
        let copy = push("Identity", &[last]);
        let factor = push("Neg", &[two]);
        let twins = [push("Mul", &[copy, factor]), push("Mul", &[last, factor])];
        last = push("Add", &twins);
    }
    module.set_output(Module::MAIN, 0, last).unwrap();

    let limits = Limits { timeout: Some(Duration::from_secs(120)), ..Limits::default() };
    let schedule = Schedule::new(&[], &[PassSpec::new("cpu")], &[], limits, None).unwrap();
    let report = schedule.run(&mut module, &Cancel::default()).unwrap();
    assert_eq!(module.nodes(Module::MAIN).count(), 2 * links);
    report.passes.iter().map(|pass| pass.fuel).sum()
}

#[test]
fn work_grows_with_the_graph_and_no_faster() {
    assert!(fuel_for_chain(2000) <= 11 * fuel_for_chain(200));
}

#[test]
fn folding_does_not_grow_the_model() {
    let weight = format!("w = f32[1,600]{{{}}}", ["1"; 600].join(","));
    for (body, kept) in [
        ("times = i64[2]{600,1}  t = Tile(w, times)  y = Add(x, t)", Some("Tile")),
        ("t = Transpose(w)  u = Add(x, t)  y = Add(u, w)", Some("Transpose")),
        ("t = Transpose(w)  y = Add(x, t)", None),
    ] {
        let mut module = parse(&format!("graph (x: f32[600,600]) -> (y) {{ {weight}  {body} }}"));
        run(&mut module, &[], "standard").unwrap();
        let others =
            Vec::from_iter(module.op_counts().into_iter().map(|(op, _)| op.to_string()).filter(|op| op != "Add"));
        assert_eq!(others, Vec::from_iter(kept), "{body}");
    }
}

#[test]
fn a_chain_collapses_in_one_sweep_of_linear_work() {
    for link in [
        "Transpose<perm=[1, 2, 0]>(@)",
        "Reshape(@, rows)",
        "Slice(@, one, end)",
        "Cast<to=11>(@)",
        "Concat<axis=0>(@, v0)",
    ] {
        let fuel = |links: usize| {
            let line = |index: usize| format!("v{} = {}\n", index + 1, link.replace('@', &format!("v{index}")));
            let constants = "rows = i64[2]{-1, 2}  one = i64[1]{1}  end = i64[1]{9223372036854775807}";
            let body = String::from_iter((0..links).map(line));
            let mut module = parse(&format!("graph (v0: f32[N,2,3]) -> (v{links}) {{ {constants}\n{body} }}"));
            let report = run(&mut module, &[], "merge-chains").unwrap();
            assert_eq!(module.nodes(Module::MAIN).count(), 1, "{link}");
            report.passes[0].fuel
        };
        assert!(fuel(2000) <= 11 * fuel(200), "{link}");
    }
}
