use proptest::prelude::*;
use tensorcell_ir::text::{parse, print};
use tensorcell_ir::{Error, GraphId, Module, Names, NoRules, NodeId, NodeSpec, Tensor, ValueId};

const BRANCHING: &str = "graph (x: f32[2], c: bool[]) -> (y, z) {
    w = f32[2]{1, 2}
    a = Relu(x)
    b = Add(a, w)
    y = If<then_branch=graph () -> (p) { p = Neg(a) }, else_branch=graph () -> (q) { t = Abs(b) q = Mul(t, t) }>(c)
    d = Exp(b)
    z = Sub(d, y)
}";

fn value(module: &Module, name: &str) -> ValueId {
    (0..module.value_bound() as u32).map(ValueId).find(|&id| module[id].name == name).unwrap()
}

fn replace(module: &mut Module, old: &str, new: &str) -> Result<(), Error> {
    module.replace_uses(value(module, old), value(module, new))
}

/// Checks a graph after `old` is replaced and pruned.
fn check(before: &str, old: &str, new: &str, after: &str) {
    let mut module = parse(before).unwrap();
    let pruned = value(&module, old);
    module.begin();
    replace(&mut module, old, new).unwrap();
    module.prune(pruned, |_, _| true);
    module.commit(&NoRules).unwrap();
    assert_eq!(print(&module), print(&parse(after).unwrap()));
}

#[test]
fn an_output_keeps_its_name() {
    let copy = "graph (x: f32[2]) -> (y) { y = Identity(x) }";
    check("graph (x: f32[2]) -> (y) { a = Relu(x) y = Neg(a) }", "y", "a", "graph (x: f32[2]) -> (y) { y = Relu(x) }");
    check("graph (x: f32[2]) -> (y) { y = Neg(x) }", "y", "x", copy);
    check(copy, "y", "x", copy);
    check(
        "graph (x: f32[2]) -> (y, z) { y = Neg(x) z = Neg(x) }",
        "z",
        "y",
        "graph (x: f32[2]) -> (y, z) { y = Neg(x) z = Identity(y) }",
    );
}

#[test]
fn a_late_replacement_moves_ahead_of_its_users() {
    check(
        "graph (x: f32[2]) -> (y, z) { a = Relu(x) y = Neg(a) b = Abs(x) c = Exp(b) z = Log(c) }",
        "a",
        "c",
        "graph (x: f32[2]) -> (y, z) { b = Abs(x) c = Exp(b) y = Neg(c) z = Log(c) }",
    );
}

#[test]
fn refusals_name_their_cause() {
    let mut module = parse(BRANCHING).unwrap();
    assert!(matches!(replace(&mut module, "a", "d"), Err(Error::Cycle { .. })));
    assert!(matches!(replace(&mut module, "t", "y"), Err(Error::Cycle { .. })), "through a capture");
    assert!(matches!(replace(&mut module, "d", "t"), Err(Error::OutOfScope { .. })));
    assert!(matches!(module.replace_uses(ValueId(99), ValueId(0)), Err(Error::Stale { .. })));
    let last = module[value(&module, "z")].producer().unwrap();
    let message = module.remove_node(last).unwrap_err().to_string();
    assert_eq!(message, r#"removing value "z" would leave output "z" undefined; replace its uses first"#);
    assert_eq!(print(&module), print(&parse(BRANCHING).unwrap()));
}

#[test]
fn a_long_chain_grown_at_one_spot_needs_no_deep_stack() {
    let mut module = parse("graph (x: f32[2]) -> (y) { y = Neg(x) }").unwrap();
    let (x, last) = (value(&module, "x"), module.nodes(Module::MAIN).next().unwrap());
    let mut end = x;
    module.begin();
    for _ in 0..100_000 {
        let node = module.add_node(Module::MAIN, NodeSpec::new("Add", [end, x]), &NoRules).unwrap();
        end = module[node].outputs[0].unwrap();
    }
    module.set_input(last, 0, Some(end)).unwrap();
    assert_eq!(module.commit(&NoRules).unwrap().added.len(), 100_000);
    module.set_input(last, 0, Some(x)).unwrap();
    module.prune(end, |_, _| true);
    module.verify().unwrap();
    assert_eq!(module.nodes(Module::MAIN).count(), 1);
}

const CALLING: &str = "graph (x: f32[2], c: bool[], k: f32[] = f32[]{2}) -> (y, z) {
    a = acme.F<other=graph () -> (n) { u = f32[]{3} n = Add(x, u) }>(x, c)
    y, z = If<then_branch=graph () -> (p, p) { w = f32[]{1} p = acme.G(a, w) }, else_branch=graph () -> (q, a) {
        q = acme.F(a, c, k)
    }>(c)
}
function acme.F<other=graph () -> (d) { d = f32[]{4} }> graph (x, c, k) -> (y) {
    t = acme.G(x, k)
    y = If<then_branch=graph () -> (a) { a = Neg(t) }, else_branch=$other: graph, spare=$other: graph>(c)
}
function acme.G graph (x, k) -> (y, x) { y = Clip(x, k) }";

/// Makes any edit of the structure. Returns whether it may have changed the outputs.
fn restructure(module: &mut Module, [kind, first, second, third]: [u32; 4]) -> Result<bool, Error> {
    let [a, b] = [first, second].map(|id| ValueId(id % (module.value_bound() as u32 + 1)));
    let (node, graph) = (NodeId(third % module.node_bound() as u32), GraphId(third % module.graph_bound() as u32));
    let in_reach = |module: &Module, graph| module.graph(graph).is_ok() && module.encloses(Module::MAIN, graph);
    match kind % 10 {
        0 | 1 if in_reach(module, graph) => module.inline_subgraph(graph)?,
        2..=5 if in_reach(module, module.node(node)?.graph) => {
            if let Some(&index) = module.function_table().get(&module[node].op) {
                module.inline_call(node, &module.header.functions[index].clone())?;
            }
        }
        6 => module.prune_functions(),
        7 => module.freeze_inputs(&[a])?,
        8 => return module.extract(&[a], &[b]).map(|()| true),
        9 if [a, b].iter().all(|&id| module.value(id).is_ok_and(|value| in_reach(module, value.graph))) => {
            module.replace_uses(a, b)?;
        }
        _ => {}
    }
    Ok(false)
}

/// Makes any edit, with ids that may be stale or out of scope.
fn edit(module: &mut Module, [kind, first, second, third]: [u32; 4]) -> Result<(), Error> {
    let [a, b] = [first, second].map(|id| ValueId(id % (module.value_bound() as u32 + 1)));
    let (node, graph) = (NodeId(third % module.node_bound() as u32), GraphId(third % 3));
    match kind % 9 {
        0 | 1 => module.add_node(graph, NodeSpec::new("Add", [a, b]), &NoRules).map(drop),
        2 | 3 => module.replace_uses(a, b),
        4 => module.set_input(node, second as usize % 3, Some(a)),
        5 => module.set_output(graph, second as usize % 2, a),
        6 => module.remove_node(node),
        7 => module.add_constant(graph, Tensor::scalar(1f32)).and_then(|_| module.remove_constant(a)),
        _ => module.value(a).map(drop).map(|()| module.prune(a, |_, _| true)),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]

    #[test]
    fn edits_keep_a_module_well_formed_and_roll_back(
        structural: bool,
        rounds in prop::collection::vec((prop::collection::vec(prop::array::uniform4(0..1000u32), 0..20), any::<bool>()), 1..4),
    ) {
        let (mut module, mut renamed) = (parse(if structural { CALLING } else { BRANCHING }).unwrap(), false);
        for (edits, keep) in rounds {
            let before = (print(&module), module.census().len(), module.value_bound());
            module.begin();
            for numbers in edits {
                if structural {
                    renamed |= restructure(&mut module, numbers) == Ok(true) && keep;
                } else {
                    _ = edit(&mut module, numbers);
                }
                prop_assert_eq!(module.verify(), Ok(()));
            }
            if keep {
                module.commit(&NoRules).unwrap();
            } else {
                module.rollback();
                prop_assert_eq!((print(&module), module.census().len(), module.value_bound()), before);
            }
            prop_assert_eq!(module.verify(), Ok(()));
            let names = Names::of(&module);
            let outputs: Vec<_> = module[Module::MAIN].outputs.iter().map(|&output| names[output].as_str()).collect();
            prop_assert!(renamed || outputs == ["y", "z"], "{outputs:?}");
            prop_assert_eq!(print(&parse(&print(&module)).unwrap()), print(&module));
        }
    }
}
