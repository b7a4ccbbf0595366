//! What a guest gets through WASI.

use tensorcell_plugin::Plugin;
use tensorcell_sandbox::{Call, ErrorKind, Limits, LoadOptions, Outcome};

const GUEST: &str = include_str!("wasi.wat");
const LIMITS: Limits =
    Limits { fuel: Some(200_000_000), memory: Some(1 << 20), timeout: Some(std::time::Duration::MAX) };

fn load(text: &str) -> Result<Plugin, ErrorKind> {
    let options = LoadOptions { limits: LIMITS, ..LoadOptions::default() };
    Plugin::from_bytes("test", &wat::parse_str(text).unwrap(), &options).map_err(|error| error.kind)
}

fn probe_with(seed: u64, function: &str, number: u64) -> Outcome<(), u64> {
    let call = Call { seed, ..Call::default() };
    load(GUEST)
        .unwrap()
        .sandbox()
        .call((), call, |guest| Ok(guest.invoke::<_, (u64,)>("probe", function, (number,))?.0))
}

fn probe(function: &str, number: u64) -> Result<u64, ErrorKind> {
    probe_with(0, function, number).result.map_err(|error| error.kind)
}

#[test]
fn output_reaches_the_log_in_whole_escaped_lines() {
    let outcome = probe_with(0, "print", 2);
    assert_eq!(outcome.result.unwrap(), 0);
    assert_eq!(outcome.log, ["café", "\\u{1b}[2Jcafé", "\\u{1b}[2J"]);
}

#[test]
fn endless_output_spends_fuel_and_is_cut() {
    let outcome = probe_with(0, "print", u64::MAX);
    assert!(matches!(outcome.result.unwrap_err().kind, ErrorKind::OutOfFuel(_)));
    assert!(outcome.log.iter().map(String::len).sum::<usize>() < 4 << 20);
}

#[test]
fn sleeping_for_a_year_moves_only_the_guests_clock() {
    let year = 365 * 86_400 * 1_000_000_000;
    assert!((year..year + 1_000_000).contains(&probe("sleep", year).unwrap()));
    assert_eq!(probe("sleep", year), probe("sleep", year));
}

#[test]
fn random_bytes_follow_the_seed_and_are_charged() {
    let draw = |seed| probe_with(seed, "random", 11).result.unwrap();
    assert_eq!(draw(1), draw(1));
    assert_ne!(draw(1), draw(2));
    assert!(matches!(probe("random", 2 << 20), Err(ErrorKind::OutOfMemory(_))));
    assert!(matches!(probe("random", u64::MAX), Err(ErrorKind::OutOfFuel(_))));
}

#[test]
fn open_handles_count_as_memory() {
    assert_eq!(probe("timers", 0), Ok(100_000));
    assert!(matches!(probe("timers", 1), Err(ErrorKind::OutOfMemory(_))));
}

#[test]
fn there_is_no_environment_and_no_network() {
    assert_eq!(probe("variables", 0), Ok(0));
    let error = 1;
    let access_denied = 1;
    assert_eq!(probe("socket", 0), Ok(error | access_denied << 32));
}

#[test]
fn exit_is_an_error_whatever_its_status() {
    assert_eq!([probe("exit", 0), probe("exit", 1)], [0, 1].map(|status| Err(ErrorKind::Exited(status))));
}

#[test]
fn other_versions_and_packages_are_refused_by_name() {
    for name in ["wasi:cli/exit@0.3.0", "wasi:keyvalue/store@0.2.0", "wasi:cli/shell@0.2.3"] {
        let refusal = load(&GUEST.replace("wasi:cli/exit@0.2.3", name)).unwrap_err();
        assert_eq!(refusal, ErrorKind::UnknownImports(vec![name.into()]));
    }
}
