//! What loads and what is refused.

use tensorcell_plugin::Plugin;
use tensorcell_sandbox::{Call, ErrorKind, Limits, LoadOptions, OptionValue};

/// A component that describes itself with `manifest`. `imports` go in the component and `items` in its core module.
fn component(manifest: &str, imports: &str, items: &str) -> Vec<u8> {
    let length = manifest.len();
    let text = manifest.replace('\n', " ").replace('\\', "\\\\").replace('"', "\\\"");
    wat::parse_str(format!(
        r#"(component {imports}
          (core module $m
            (memory (export "memory") 1) {items}
            (data (i32.const 16) "{text}")
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 4096)
            (func (export "describe") (param i32 i32) (result i32)
              (i32.store (i32.const 4) (i32.const 16))
              (i32.store (i32.const 8) (i32.const {length}))
              i32.const 0))
          (core instance $i (instantiate $m))
          (alias core export $i "memory" (core memory $memory))
          (alias core export $i "realloc" (core func $realloc))
          (func $describe (param "host-version" string) (result (result string (error string)))
            (canon lift (core func $i "describe") (memory $memory) (realloc $realloc)))
          (instance $manifest (export "describe" (func $describe)))
          (export "tensorcell:plugin/manifest@1.0.0" (instance $manifest)))"#
    ))
    .unwrap()
}

const MINIMAL: &str = r#"{"name": "a", "version": "1"}"#;

fn load(bytes: &[u8]) -> Result<Plugin, ErrorKind> {
    let limits = Limits { fuel: Some(100_000), memory: Some(1 << 20), timeout: None };
    Plugin::from_bytes("test", bytes, &LoadOptions { limits, ..LoadOptions::default() }).map_err(|error| error.kind)
}

#[test]
fn other_files_are_refused_by_kind() {
    assert_eq!(load(b"").unwrap_err(), ErrorKind::NotWasm);
    assert_eq!(load(b"\x7fELF\x02\x01\x01\0").unwrap_err(), ErrorKind::NotWasm);
    assert_eq!(load(&wat::parse_str("(module)").unwrap()).unwrap_err(), ErrorKind::CoreModule);
    assert!(matches!(load(&wat::parse_str("(component)").unwrap()), Err(ErrorKind::Incompatible(_))));
    assert!(matches!(load(&component(MINIMAL, "", "")[..60]), Err(ErrorKind::Invalid(_))));
}

#[test]
fn imports_are_checked_by_name() {
    let importing = |name, function| {
        load(&component(
            MINIMAL,
            &format!(r#"(import "{name}" (instance (export "{function}" (func (param "text" string)))))"#),
            "",
        ))
    };
    assert!(importing("tensorcell:plugin/log@1.7.0", "write").is_ok());
    // Another kind's interface is no obstacle to loading.
    assert!(importing("tensorcell:plugin/graph@1.0.0", "anything").is_ok());
    for name in ["acme:net/sockets@1.0.0", "tensorcell:plugin/log@2.0.0", "tensorcell:plugin/clock@1.0.0"] {
        assert_eq!(importing(name, "write").unwrap_err(), ErrorKind::UnknownImports(vec![name.into()]));
    }
    let missing = importing("tensorcell:plugin/log@1.7.0", "shout").unwrap_err();
    assert!(matches!(&missing, ErrorKind::Incompatible(reason) if reason.contains("shout")), "{missing}");
}

#[test]
fn limits_hold_while_a_plugin_starts() {
    let starting = |items| load(&component(MINIMAL, "", items)).unwrap_err();
    assert_eq!(starting("(func $f (loop (br 0))) (start $f)"), ErrorKind::OutOfFuel(100_000));
    assert_eq!(starting("(memory 10) (memory 10)"), ErrorKind::OutOfMemory(1 << 20));
    assert_eq!(starting("(table 1000000 funcref)"), ErrorKind::OutOfMemory(1 << 20));
    let stray = starting("(func $f (i32.store (i32.const 70000) (i32.const 0))) (start $f)");
    assert_eq!(stray, ErrorKind::Trapped("out of bounds memory access".into()));
}

#[test]
fn expensive_code_is_refused_before_it_is_compiled() {
    let nested = format!("(func {} {})", "block ".repeat(10_001), "end ".repeat(10_001));
    let expected = ErrorKind::TooLarge { what: "levels of nested blocks", limit: 10_000 };
    assert_eq!(load(&component(MINIMAL, "", &nested)).unwrap_err(), expected);
}

#[test]
fn a_pin_admits_one_file() {
    let bytes = component(MINIMAL, "", "");
    let pinned = LoadOptions { sha256: Some(load(&bytes).unwrap().sha256().to_uppercase()), ..LoadOptions::default() };
    assert!(Plugin::from_bytes("test", &bytes, &pinned).is_ok());
    let other = Plugin::from_bytes("test", &component(MINIMAL, "", "(func)"), &pinned).unwrap_err();
    assert!(matches!(other.kind, ErrorKind::DigestMismatch { .. }));
}

#[test]
fn manifests_are_checked_and_can_grow() {
    let with = |rest: &str| load(&component(&format!(r#"{{"name": "a", "version": "1", {rest}}}"#), "", ""));
    let plugin = with(
        r#""description": "\u001b[2J", "novelties": [1],
        "passes": [{"name": "p", "options": [{"name": "rate", "type": "float", "default": 2}]}]"#,
    )
    .unwrap();
    assert_eq!(plugin.manifest().description, "\\u{1b}[2J");
    assert_eq!(plugin.manifest().passes[0].options[0].default, Some(OptionValue::Float(2.)));
    for rest in [
        r#""passes": 3"#,
        r#""passes": [{"name": "two words"}]"#,
        r#""passes": [{"name": "p"}, {"name": "p"}]"#,
        r#""passes": [{"name": "p", "options": [{"name": "n", "type": "int", "default": "3"}]}]"#,
        r#""pipelines": [{"name": "all", "stages": [["absent"]]}]"#,
    ] {
        assert!(matches!(with(rest), Err(ErrorKind::Manifest(_))), "{rest}");
    }
}

#[test]
fn host_work_spends_the_guests_fuel() {
    let plugin = load(&component(MINIMAL, "", "")).unwrap();
    let charge =
        |units| plugin.sandbox().call((), Call::default(), |guest| guest.with_host(|(), meter| meter.charge(units)));
    assert!((60_000..100_000).contains(&charge(60_000).usage.fuel));
    assert_eq!(charge(100_001).result.unwrap_err().kind, ErrorKind::OutOfFuel(100_000));
}
