//! Each broken rule gives a typed error of one line, and leaves the model as it was.

#[path = "../../../../tests/plugins/cases.rs"]
mod cases;

use std::time::Duration;

use tensorcell_ir::{Tensor, text};
use tensorcell_passes::{Error, Operators, PassSpec, Schedule};
use tensorcell_plugin::Plugin;
use tensorcell_runtime::{self as runtime, Session};
use tensorcell_sandbox::{Cancel, ErrorKind, Grants, Limits, LoadOptions};

use self::cases::{Case, try_each};
use crate::examples::SUM;
use crate::{load, parse, run, run_allowing};

const MODEL: &str = include_str!("../../../../tests/plugins/model.tcg");
/// Time is generous, so that a busy machine does not change which limit is met.
const PATIENT: Limits = Limits { fuel: None, memory: Some(32 << 20), timeout: Some(Duration::from_secs(120)) };

fn plugin(name: &str) -> Plugin {
    load(&format!("tests/plugins/{name}"), &LoadOptions::default()).unwrap()
}

fn misbehaving(limits: Limits) -> Plugin {
    plugin("misbehaving").with_limits(limits)
}

fn failure(plugin: &Plugin, pass: &str) -> Error {
    run(&mut parse(SUM), std::slice::from_ref(plugin), pass).unwrap_err()
}

fn kind(error: Error) -> ErrorKind {
    let Error::Plugin { error, .. } = error else { panic!("{error}") };
    error.kind
}

fn cause(error: &Error) -> String {
    if let Error::Plugin { error, .. } = error { format!("{:?}", error.kind) } else { format!("{error:?}") }
}

#[test]
fn each_case_ends_as_the_table_says() {
    let [passes, partitioners, operators] = ["misbehaving", "misbehaving-partitioners", "test-operators"].map(plugin);
    // Parsing is not under test, and takes more stack in a debug build.
    let parse = |source: &str| tensorcell_sandbox::with_enough_stack(|| parse(source));
    let print = |module: &_| tensorcell_sandbox::with_enough_stack(|| text::print(module));
    try_each(&["pass", "pipeline", "partitioner", "rule", "kernel"], |Case { kind, name, limits, .. }| {
        let faulty = format!(r#"graph (x: f32[N]) -> (y) {{ y = test.Faulty<fault="{name}">(x) }}"#);
        let (plugin, source, selected) = match kind {
            "kernel" => return fail_in_a_session(&parse(&faulty), operators.with_limits(limits)),
            "rule" => (&operators, &*faulty, "standard"),
            _ if kind == "pass" || name.starts_with("hoard") => (&passes, MODEL, name),
            _ => (&partitioners, MODEL, name),
        };
        let mut module = parse(source);
        let error = run_allowing(true, &mut module, &[plugin.with_limits(limits)], selected).expect_err(name);
        // In a pipeline, the passes before the one that failed have had their way.
        assert!(kind == "pipeline" || print(&module) == print(&parse(source)), "{name}");
        run(&mut module, &[], "remove-no-ops").unwrap();
        (cause(&error), error.to_string())
    });
}

fn fail_in_a_session(module: &tensorcell_ir::Module, plugin: Plugin) -> (String, String) {
    let registry = Operators::new(&[plugin]).unwrap().registry(module);
    let session = Session::new(module, &registry, Default::default()).unwrap();
    let error = session.run([("x", Tensor::vector(vec![-1f32, 2., 3.]))]).unwrap_err();
    let runtime::Error::Node { source: tensorcell_ops::Error::Foreign(inner), .. } = &error else { panic!("{error}") };
    (cause(inner.0.downcast_ref().unwrap()), error.to_string())
}

#[test]
fn a_flood_of_log_lines_is_cut() {
    let plugin = misbehaving(Limits { fuel: Some(50_000_000), ..PATIENT });
    let Error::Plugin { log, .. } = failure(&plugin, "flood-log") else { panic!("another error") };
    assert_eq!(log.last().unwrap(), "[the log is cut at 4 MiB]");
}

#[test]
fn the_guests_own_words_reach_the_user() {
    let plugin = misbehaving(PATIENT);
    assert_eq!(kind(failure(&plugin, "fail")), ErrorKind::Failed("this graph is not to my taste".into()));
    let panic = kind(failure(&plugin, "panic"));
    assert!(
        matches!(&panic, ErrorKind::Panicked(text) if text.starts_with(r"the sky is\n\u{1b}[31mfalling")),
        "{panic}"
    );

    let declined = load("tests/plugins/declining", &LoadOptions::default()).unwrap_err().kind;
    let reason = format!("needs version 99 or later, not {}", tensorcell_sandbox::HOST_VERSION);
    assert_eq!(declined, ErrorKind::Declined(reason));
}

#[test]
fn files_need_a_grant() {
    let refusal = failure(&misbehaving(PATIENT), "read-file");
    assert_eq!(Vec::from_iter(refusal.message().settings()), [tensorcell_base::Setting::ReadGrant]);
    assert!(matches!(kind(refusal), ErrorKind::Failed(reason) if reason.contains("no folder is granted")));

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("table.txt"), "1 2 3").unwrap();
    let options =
        LoadOptions { grants: Grants { read: Some(folder.path().into()), write: None }, ..Default::default() };
    // The pass negates the output, which keeps zeros as they are.
    let mut module = parse("graph (x: f32[2]) -> (y) { y = Sub(x, x) }");
    let report = run(&mut module, &[load("tests/plugins/misbehaving", &options).unwrap()], "read-file").unwrap();
    assert_eq!(report.passes[0].log, ["1 2 3"]);
}

#[test]
fn another_thread_can_cancel() {
    let plugins = [misbehaving(Limits { fuel: Some(u64::MAX), ..PATIENT })];
    let schedule = Schedule::new(&plugins, &[PassSpec::new("loop")], &[], Limits::default(), None).unwrap();
    let cancel = Cancel::default();
    std::thread::scope(|scope| {
        let running = scope.spawn(|| schedule.run(&mut parse(SUM), &cancel));
        std::thread::sleep(Duration::from_millis(50));
        cancel.cancel();
        assert_eq!(kind(running.join().unwrap().unwrap_err()), ErrorKind::Cancelled);
    });
}
