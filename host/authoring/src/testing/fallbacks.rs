//! An operator's fallback computes what its kernel does.

use tensorcell::{Check, Error, Model, OperatorInfo, PassError, Plugin, PluginErrorKind};
use tensorcell_ir::{Dim, Module, Op, text};

use super::operators::{Acceptance, TestNode, operators_only, test_nodes};
use super::{Outcome, Status, Verdict};

pub fn check(plugin: &Plugin, graphs: &[Module]) -> Vec<Outcome> {
    let with_fallbacks = plugin.manifest().operators.iter().filter(|info| info.fallback);
    let name = |info: &OperatorInfo| format!("{} agrees with its fallback", info.full_name());
    with_fallbacks.map(|info| Outcome::named(name(info), check_one(plugin, info, graphs))).collect()
}

/// Saves a model of each node that the kernel accepts, which runs the numeric check on the fallback.
fn check_one(plugin: &Plugin, info: &OperatorInfo, graphs: &[Module]) -> Verdict {
    let op = Op::new(&info.domain, &info.name);
    let failure = |error: Error, node: &TestNode| {
        let details = text::print(&node.module(&op, info, Dim::from)).lines().map(Into::into).collect();
        Box::new(Outcome { details, ..*Box::<Outcome>::from(error) })
    };
    let mut agreed = 0;
    let mut refused = Vec::new();
    for node in test_nodes(&op, info, graphs, plugin) {
        // The check of the operator's types reports a kernel that fails.
        if !matches!(node.run(&op, info, plugin), Ok(Acceptance::Accepted)) {
            continue;
        }
        let model = Model::from_module(node.module(&op, info, Dim::from))?;
        // A case's own data may be all that its kernel accepts, and generated samples reach further.
        for inputs in node.is_from_case.then(|| node.feeds()).into_iter().chain([Vec::new()]) {
            let mut passes = operators_only(plugin);
            passes.skipped.push("tensorcell/standard".into());
            passes.allow_unchecked = true;
            passes.check_inputs = inputs;
            match model.clone().optimize_with(&passes) {
                Ok((_, report)) => agreed += report.passes.iter().filter(|it| it.check == Check::Passed).count(),
                // A kernel may take element types that ONNX's operators do not.
                Err(error) if is_refusal(&error) && !node.is_from_case => refused.push((error, node.clone())),
                Err(error) => return Err(failure(error, &node)),
            }
        }
    }
    let count = refused.len();
    let summary = format!("it agreed on {agreed} inputs");
    match refused.into_iter().next() {
        Some((error, node)) if agreed == 0 => Err(failure(error, &node)),
        Some((error, _)) => {
            Ok(Outcome::new(Status::Passed, format!("{summary}, and cannot be built for {count}, as in: {error}")))
        }
        None => Ok(Outcome::new(if agreed > 0 { Status::Passed } else { Status::Skipped }, summary)),
    }
}

/// Whether the fallback returned an error, or the host refused one of its nodes.
fn is_refusal(error: &Error) -> bool {
    let Error::Pass(PassError::Plugin { error, .. }) = error else { return false };
    matches!(error.kind, PluginErrorKind::Failed(_) | PluginErrorKind::Misuse(_))
}
