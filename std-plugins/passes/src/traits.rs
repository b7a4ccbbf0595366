//! Classes of operators, as the host's registry defines them.

use std::cell::RefCell;
use std::collections::BTreeMap;

use tensorcell_sdk::{Traits, operator_traits};

pub const ATTENTION: &str = "attention";
pub const BROADCASTING: &str = "broadcasting";
pub const COMPRESSES_RANGE: &str = "compresses-range";
pub const CONTRACTION: &str = "contraction";
pub const ELEMENT_WISE: &str = "element-wise";
pub const FLOAT16_SAFE: &str = "float16-safe";
pub const MOVES_DATA: &str = "moves-data";
pub const PRECISION_SENSITIVE: &str = "precision-sensitive";
pub const PREFERS_FLOAT32: &str = "prefers-float32";
pub const PURE: &str = "pure";
pub const READS_ONLY_SHAPES: &str = "reads-only-shapes";
pub const RECURRENT: &str = "recurrent";
pub const REDUCTION: &str = "reduction";
pub const RESAMPLES: &str = "resamples";
pub const TAKES_ANY_FLOAT: &str = "takes-any-float";

/// Whether the operator has the trait. The host is called once for each operator: an instance serves one model, and
/// no standard pass changes the opset of a node.
pub fn has(operator: &str, name: &str) -> bool {
    thread_local!(static KNOWN: RefCell<BTreeMap<String, Traits>> = const { RefCell::new(BTreeMap::new()) });
    KNOWN.with_borrow_mut(|known| match known.get(operator) {
        Some(traits) => traits.contains(name),
        None => known.entry(operator.into()).or_insert(operator_traits(operator)).contains(name),
    })
}

/// Those of `operators` that have the trait, each once, as the alternatives of a pattern: `Add|Mul`.
pub fn alternatives(operators: impl Iterator<Item = String>, name: &str) -> Option<String> {
    let mut members = Vec::new();
    for operator in operators {
        if !members.contains(&operator) && has(&operator, name) {
            members.push(operator);
        }
    }
    (!members.is_empty()).then(|| members.join("|"))
}
