//! Reads `cases.txt`, for the Rust tests of passes and of sampling.

use std::time::Duration;

use tensorcell_sandbox::Limits;

/// One way to misbehave, and how it must end.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub kind: &'static str,
    pub name: &'static str,
    pub limits: Limits,
    cause: &'static str,
    words: &'static str,
}

/// Tries each case of these kinds on a thread with a small stack. `provoke` gives the error's cause, as `Debug` prints it,
/// and its message.
pub fn try_each(kinds: &[&str], provoke: impl Fn(Case) -> (String, String) + Sync) {
    let lines = include_str!("cases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let cases = Vec::from_iter(lines.filter_map(parse).filter(|case| kinds.contains(&case.kind)));
    assert!(cases.len() > 20);
    let try_all = || {
        for case in cases {
            let (cause, message) = provoke(case);
            let causes =
                if case.cause == "Spent" { &["OutOfFuel", "OutOfMemory", "Timeout"][..] } else { &[case.cause] };
            assert!(
                causes.iter().any(|it| cause.starts_with(it)) && message.contains(case.words),
                "{case:?}: {message}"
            );
            assert!(message.len() < 5000 && !message.contains(char::is_control), "{case:?}");
        }
    };
    let thread = std::thread::Builder::new().stack_size(64 << 10);
    std::thread::scope(|scope| thread.spawn_scoped(scope, try_all).unwrap().join()).unwrap();
}

fn parse(line: &'static str) -> Option<Case> {
    let [kind, name, limits, cause, words] = Vec::from_iter(line.split('|').map(str::trim))[..] else {
        panic!("{line}")
    };
    let limits = match limits {
        "default" => Limits::default(),
        "fuel" => Limits { fuel: Some(5_000_000), ..Limits::default() },
        "memory" => Limits { memory: Some(8 << 20), ..Limits::default() },
        "time" => Limits { fuel: Some(u64::MAX), memory: None, timeout: Some(Duration::from_millis(100)) },
        "slow" => return None,
        _ => panic!("{line}"),
    };
    Some(Case { kind, name, limits, cause, words })
}
