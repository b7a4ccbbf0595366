//! Dispatch in the registry. Python's tests cover classes that come and go.

use tensorcell_ir::{Attributes, DType, Fact, Site, TensorType, Type, TypeRules};

use super::{Checker, Dispatcher, Kind};
use crate::framework::call::one;
use crate::{Body, Instance, NEWEST_OPSET, Operator, Registry, Slab};

const OPAQUE: Checker<Kind> = Kind::checker("opaque", |ty| matches!(ty, Type::Opaque(..)));

fn types() -> [Type; 2] {
    [TensorType::new(DType::F32, []).into(), Type::Opaque("test".into(), "Masked".into())]
}

#[test]
fn a_match_needs_a_dispatchable_value() {
    let [dense, opaque] = &types();
    let list = |item: &Type| Type::Sequence(item.clone().into());
    let mut dispatcher = Dispatcher::default();
    dispatcher.register(vec![(0, OPAQUE | Kind::TENSOR), (1, OPAQUE | Kind::TENSOR)], "pair");
    dispatcher.register(vec![(0, (OPAQUE | Kind::TENSOR).list())], "list");
    dispatcher.register(vec![(0, OPAQUE), (1, OPAQUE)], "pair");
    dispatcher.register(vec![(1, OPAQUE), (0, OPAQUE.list())], "both");
    let check = |dispatcher: &Dispatcher<_, _, &str>, call: [&Type; 2], expected: &[&str]| {
        let Ok(found) = dispatcher.find(0, |at| call[at]);
        assert!(found.into_iter().eq(expected), "{call:?}");
    };
    check(&dispatcher, [dense, dense], &[]);
    check(&dispatcher, [dense, opaque], &["pair"]);
    check(&dispatcher, [opaque, opaque], &["pair"]);
    check(&dispatcher, [&list(dense), opaque], &[]);
    check(&dispatcher, [&list(opaque), dense], &["list"]);
    check(&dispatcher, [&list(opaque), opaque], &["list", "both"]);
    assert!(dispatcher.unregister(&"pair") && !dispatcher.unregister(&"pair"));
    check(&dispatcher, [opaque, opaque], &[]);
    let described = dispatcher.describe(|at| at.to_string());
    assert_eq!(described[1], ("(0: list[opaque], 1: opaque)".into(), &"both"));
}

#[test]
fn the_registry_picks_a_rule_and_a_kernel_or_reports_the_ambiguity() {
    let target = |at| {
        let rule = move |call: &crate::Call<'_>| one(call.input(at).ty.clone());
        Operator::new("Add", 2..=2, rule, |_| Ok(Body::View.into())).when([(at, OPAQUE)])
    };
    let mut registry = Registry::standard().clone();
    registry.register(target(0));
    registry.register(target(1));
    let [dense, opaque] = &types().map(Fact::from);
    let at = |inputs: [&Fact; 2]| {
        let op = &"Add".into();
        let attributes = &Attributes::default();
        let inputs = &inputs.map(Some);
        let site = Site { op, version: NEWEST_OPSET, attributes, inputs, outputs: 1, module: None };
        let ty = registry.infer(&site)?[0].ty.clone();
        Ok::<_, String>((
            ty,
            matches!(Instance::new(&registry, &site, &Slab::default()).unwrap().kernel.body, Body::View),
        ))
    };
    assert_eq!(at([dense, dense]), Ok((dense.ty.clone(), false)));
    assert_eq!(at([dense, opaque]), Ok((opaque.ty.clone(), true)));
    assert_eq!(at([opaque, opaque]).unwrap_err(), "its inputs match several kernels: (0: opaque) and (1: opaque)");
}
