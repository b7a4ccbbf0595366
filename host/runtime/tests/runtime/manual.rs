//! The table in `docs/operators.md` is the registry's. `TENSORCELL_BLESS=1` rewrites it.

use std::collections::{BTreeMap, BTreeSet};

use tensorcell_ops::Registry;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/operators.md");
const HEAD: &str = "| Domain | Runs as | Opsets | Operators |\n|---|---|---|---|\n";

#[test]
fn the_table_of_operators_is_current() {
    let mut rows = BTreeMap::<_, BTreeSet<_>>::new();
    for operator in Registry::standard().operators() {
        let (first, last) = operator.versions.clone().into_inner();
        let key = (operator.op.domain.as_str(), operator.is_formula, first, last);
        rows.entry(key).or_default().insert(operator.op.name.as_str());
    }
    let page = std::fs::read_to_string(PAGE).unwrap();
    let mut current = page[..page.find("| Domain |").unwrap()].to_owned() + HEAD;
    for ((domain, is_formula, first, last), names) in rows {
        let domain = if domain.is_empty() { "ai.onnx" } else { domain };
        let names = Vec::from_iter(names).join(", ");
        let opsets = match (first, last) {
            (_, i64::MAX) => format!("from {first}"),
            _ if first == last => first.to_string(),
            (1, _) => format!("up to {last}"),
            _ => format!("{first} to {last}"),
        };
        current +=
            &format!("| `{domain}` | {} | {opsets} | {names} |\n", if is_formula { "Formula" } else { "Kernel" });
    }
    if std::env::var_os("TENSORCELL_BLESS").is_some() {
        return std::fs::write(PAGE, current).unwrap();
    }
    assert!(page.lines().eq(current.lines()), "docs/operators.md is stale; run `make generated`");
}
