//! A panic in a rule, a constructor or a kernel is an error that names the node, and the session survives it.

use std::num::NonZero;
use std::sync::Barrier;

use tensorcell_ir::text::parse;
use tensorcell_ir::{Module, Tensor};
use tensorcell_ops::{self as ops, Call, Instance, Kernel, Operator, Registry, Serial, Slab};
use tensorcell_runtime::{Error, Options, Session};

use crate::floats;

/// `acme.Copy` panics where its attribute `at` says. Its kernel does so for a negative input, on the pool's worker.
fn registry() -> Registry {
    let rule = |call: &Call<'_>| {
        assert!(call.string("at")? != Some("rule"), "in the rule");
        Ok([call.input(0).ty.clone().into()].into())
    };
    let kernel = |call: &Call<'_>| {
        assert!(call.string("at")? != Some("constructor"), "in the constructor");
        Kernel::dense(|inputs, outputs, threads| {
            let x = inputs.get(0)?.values::<f32>()?;
            let caller = std::thread::current().id();
            let each_thread_has_a_task = Barrier::new(threads.count());
            threads.run(threads.count(), &|_| {
                each_thread_has_a_task.wait();
                let is_spared = threads.count() > 1 && std::thread::current().id() == caller;
                assert!(is_spared || x[0] >= 0.0, "in the kernel");
            });
            outputs[0].values()?.copy_from_slice(x);
            Ok(())
        })
    };
    let mut registry = Registry::standard().clone();
    registry.register(Operator::new("acme.Copy", 1..=1, rule, kernel));
    registry
}

fn open(at: &str, threads: usize) -> Result<Session, Error> {
    let module = parse(&format!(r#"opset 21, acme 1 graph (x: f32[1]) -> (y) {{ y = acme.Copy<at="{at}">(x) }}"#));
    Session::new(&module.unwrap(), &registry(), Options { threads: NonZero::new(threads), ..Options::default() })
}

#[track_caller]
fn assert_panicked(error: Option<Error>, expected: &str) {
    let Some(Error::Node { node, source: ops::Error::Panic(message) }) = error else { panic!("got {error:?}") };
    assert!(node.contains("acme.Copy") && message == expected, "{node}: {message}");
}

#[test]
fn a_rule_or_a_constructor_that_panics_refuses_the_session() {
    assert_panicked(open("rule", 1).err(), "in the rule");
    assert_panicked(open("constructor", 1).err(), "in the constructor");
}

#[test]
fn a_kernel_that_panics_on_any_thread_fails_one_run() {
    for threads in [1, 2] {
        let session = open("kernel", threads).unwrap();
        let run = |x: f32| session.run([("x", Tensor::vector(vec![x]))]);
        assert_panicked(run(-1.0).err(), "in the kernel");
        assert_eq!(floats(&run(2.0).unwrap()[0]), [2.0]);
    }
}

#[test]
fn a_kernel_that_panics_outside_a_session_is_an_error() {
    let mut module = parse("opset 21, acme 1 graph () -> (y) { w = f32[1]{-1} y = acme.Copy(w) }").unwrap();
    module.infer(&registry());
    let node = module.nodes(Module::MAIN).next().unwrap();
    let instance = module.with_node_site(node, |site| Instance::new(&registry(), site, &Slab::default())).unwrap();
    let results = instance.apply(&[Some(Tensor::vector(vec![-1f32]).into())], &Serial, 1 << 10);
    assert_eq!(results.err(), Some(ops::Error::Panic("in the kernel".into())));
}
