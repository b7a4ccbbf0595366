use tensorcell_ir::text::{parse, print};
use tensorcell_ir::{Error, Module, NoRules, NodeSpec, ValueId};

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
fn many_insertions_at_one_position_do_not_overflow_the_stack() {
    let mut module = parse("graph (x: f32[2]) -> (y) { y = Neg(x) }").unwrap();
    let x = value(&module, "x");
    let last = module.nodes(Module::MAIN).next().unwrap();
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

#[test]
fn a_rollback_restores_wiring_and_names_in_whichever_order_they_changed() {
    let rename = |module: &mut Module, value: ValueId| {
        module.label_node(module[value].producer().unwrap(), "renamed".into());
        module.label_value(value, "renamed".into(), Default::default());
    };
    for renames_first in [true, false] {
        let mut module = parse(BRANCHING).unwrap();
        let [x, a, b, d] = ["x", "a", "b", "d"].map(|name| value(&module, name));
        module.begin();
        if renames_first {
            rename(&mut module, b);
        }
        module.replace_uses(a, x).unwrap();
        module.replace_uses(d, b).unwrap();
        module.prune_all(vec![a, d], |_, _| true);
        rename(&mut module, b);
        module.rollback();
        module.verify().unwrap();
        assert_eq!(print(&module), print(&parse(BRANCHING).unwrap()));
    }
}
