//! Each broken rule gives a typed error of one line, and leaves the model as it was.

use std::time::Duration;

use tensorcell_ir::text;
use tensorcell_passes::{Error, PassSpec, Schedule};
use tensorcell_sandbox::{Cancel, ErrorKind, Grants, Limits, LoadOptions, Plugin};

use crate::examples::SUM;
use crate::{load, parse, run};

/// Time is generous unless a test is about it, so that a busy machine does not change which limit is met.
const PATIENT: Limits = Limits { fuel: None, memory: Some(32 << 20), timeout: Some(Duration::from_secs(120)) };

fn misbehaving(limits: Limits) -> Plugin {
    load("tests/plugins/misbehaving", &LoadOptions::default()).unwrap().with_limits(limits)
}

fn failure(plugin: &Plugin, pass: &str) -> Error {
    let mut module = parse(SUM);
    let error = run(&mut module, std::slice::from_ref(plugin), pass).unwrap_err();
    assert_eq!(text::print(&module), text::print(&parse(SUM)), "{pass}");
    let line = error.to_string();
    assert!(line.contains(&format!("misbehaving.wasm, pass {pass}: ")) && !line.contains(char::is_control), "{line}");
    error
}

fn kind(error: Error) -> ErrorKind {
    let Error::Plugin { error, .. } = error else { panic!("{error}") };
    error.kind
}

#[test]
fn budgets_hold() {
    let plugin = misbehaving(PATIENT);
    assert_eq!(kind(failure(&plugin, "recurse")), ErrorKind::StackOverflow);
    for pass in ["allocate", "flood-nodes", "flood-constants"] {
        assert_eq!(kind(failure(&plugin, pass)), ErrorKind::OutOfMemory(32 << 20), "{pass}");
    }
    let plugin = plugin.with_limits(Limits { fuel: Some(50_000_000), ..PATIENT });
    assert_eq!(kind(failure(&plugin, "loop")), ErrorKind::OutOfFuel(50_000_000));
    let Error::Plugin { log, .. } = failure(&plugin, "flood-log") else { panic!("another error") };
    assert_eq!(log.last().unwrap(), "[the log is cut at 4 MiB]");

    let timeout = Duration::from_millis(50);
    let plugin = plugin.with_limits(Limits { fuel: Some(u64::MAX), timeout: Some(timeout), ..PATIENT });
    assert_eq!(kind(failure(&plugin, "loop")), ErrorKind::Timeout(timeout));
}

#[test]
fn default_limits_stop_a_loop() {
    let kind = kind(failure(&misbehaving(Limits::default()), "loop"));
    assert!(matches!(kind, ErrorKind::OutOfFuel(_) | ErrorKind::Timeout(_)), "{kind}");
}

#[test]
fn refused_calls_say_why() {
    let plugin = misbehaving(PATIENT);
    for (pass, words) in [
        ("stale-handle", "stale handle"),
        ("cycle", "cycle"),
        ("undefined-output", "would leave output \"y\" undefined"),
        ("ill-typed", "is declared f32[3,2], but would be i64[3,2]"),
        ("bad-pattern", "column 7 of the pattern `Relu(x`"),
        ("undeclared-option", "no option `size`"),
    ] {
        let kind = kind(failure(&plugin, pass));
        assert!(matches!(&kind, ErrorKind::Misuse(reason) if reason.contains(words)), "{pass}: {kind}");
    }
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
fn an_undeclared_change_of_results_is_refused() {
    let error = failure(&misbehaving(PATIENT), "change-results");
    assert!(
        matches!(&error, Error::ResultsDiffer { difference, .. } if difference.contains("output \"y\"")),
        "{error}"
    );
}

#[test]
fn files_need_a_grant() {
    let refusal = kind(failure(&misbehaving(PATIENT), "read-file"));
    assert!(matches!(&refusal, ErrorKind::Failed(reason) if reason.contains("--allow-read")), "{refusal}");

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("table.txt"), "1 2 3").unwrap();
    let options =
        LoadOptions { grants: Grants { read: Some(folder.path().into()), write: None }, ..Default::default() };
    // No sample can be made of unknown rank, so the pass's edit goes unchecked and its report comes back.
    let mut module = parse("graph (x: f32[..]) -> (y) { y = Relu(x) }");
    let report = run(&mut module, &[load("tests/plugins/misbehaving", &options).unwrap()], "read-file").unwrap();
    assert_eq!(report.passes[0].log, ["1 2 3"]);
}

#[test]
fn a_small_stack_is_safe() {
    let plugin = misbehaving(PATIENT);
    let thread = std::thread::Builder::new().stack_size(192 << 10).spawn(move || kind(failure(&plugin, "recurse")));
    assert_eq!(thread.unwrap().join().unwrap(), ErrorKind::StackOverflow);
}

#[test]
fn another_thread_can_cancel() {
    let plugins = [misbehaving(Limits { fuel: Some(u64::MAX), ..PATIENT })];
    let schedule = Schedule::new(&plugins, &[PassSpec::new("loop")], &[], Limits::default()).unwrap();
    let cancel = Cancel::default();
    std::thread::scope(|scope| {
        let running = scope.spawn(|| schedule.run(&mut parse(SUM), &cancel));
        std::thread::sleep(Duration::from_millis(50));
        cancel.cancel();
        assert_eq!(kind(running.join().unwrap().unwrap_err()), ErrorKind::Cancelled);
    });
}
