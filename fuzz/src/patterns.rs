//! A pattern is either refused, or matches within its step limit and binds only live values.

use tensorcell_ir::pattern::Pattern;
use tensorcell_ir::{Module, NodeId};
use tensorcell_ops::Registry;

use crate::{small_module, split_at_nul};

/// The input is a pattern, a zero byte, and a module.
pub fn patterns(data: &[u8]) -> bool {
    let (pattern, module) = split_at_nul(data);
    let Ok(pattern) = String::from_utf8_lossy(pattern).parse::<Pattern>() else { return false };
    let roots = pattern.root_ops();
    let mut module = small_module(module).unwrap_or_else(|| Module::new(<_>::default()));
    module.infer(Registry::standard());
    for node in (0..module.node_bound() as u32).map(NodeId) {
        let Ok(Some(found)) =
            pattern.match_at(&module, node, &|op| Registry::standard().is_commutative(op), &mut 10_000)
        else {
            continue;
        };
        assert!(roots.contains(&&module[node].op), "a search by operator would miss this match");
        assert_eq!(found.len(), pattern.names().len());
        assert!(found.iter().flatten().all(|&value| module.value(value).is_ok()));
    }
    true
}
