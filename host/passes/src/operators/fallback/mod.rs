//! Fallbacks: functions that stand in for a plugin's operator in a runtime that lacks it.
//!
//! The plugin rewrites a model of one node, as a pass would, and the result becomes a function's [body]. So a fallback
//! sees real element types and attributes, and needs no `CastLike`, which old opsets lack. Nodes that get different
//! bodies call functions of different names. ONNX's overloads would keep the name, but onnxruntime ignores them in a
//! call from another function.

mod body;
mod calls;

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use tensorcell_ir::{AttributeValue, Module, NodeId, Op, PluginRecord, text};
use tensorcell_plugin::{OperatorInfo, Plugin};
use tensorcell_sandbox::{Account, RelativeMeter, escape};

use self::body::Body;
pub(super) use self::calls::FallbackCalls;
use super::records::all_nodes;
use crate::check::{Checking, inline_functions};
use crate::schedule::Step;
use crate::step::workload;
use crate::{Error, PassReport, Report};

/// The attribute by which a node's copies lead back to it. Schemas ignore names that start with `__`.
const ORIGINAL: &str = "__original";

/// One function, and the nodes that are to call it.
struct Variant {
    name: Op,
    body: Body,
    callers: Vec<NodeId>,
}

/// Gives a model the fallbacks of those recorded operators that have one, once each has agreed with its kernel.
pub(super) fn add_all(
    module: &mut Module,
    checking: &Checking,
    records: &mut [PluginRecord],
    report: &mut Report,
) -> Result<(), Error> {
    let mut checked = Vec::new();
    for (plugin, info, op) in checking.operators.with_fallbacks() {
        let Some(record) = records.iter_mut().find(|record| record.operator == op) else { continue };
        let mut fallback = Fallback::new(plugin, info, module);
        match fallback.variants(module, checking)? {
            Ok(variants) if variants.is_empty() => continue,
            Ok(variants) => {
                fallback.check(module, &variants, checking)?;
                record.fallbacks = variants.iter().map(|variant| variant.name.clone()).collect();
                fallback.report.model_changes = variants
                    .iter()
                    .map(|variant| format!("defined function {} as its fallback", variant.name))
                    .collect();
                checked.extend(variants);
            }
            Err(reason) => {
                report
                    .warnings
                    .push(escape(&format!("{op} gets no fallback, so the model needs its plugin: {reason}")));
                continue;
            }
        }
        report.passes.push(fallback.report);
    }
    install(module, &checked);
    Ok(())
}

/// The work on one operator's fallback. All its calls and its check share the limits of one pass.
struct Fallback {
    op: Op,
    /// The version of ONNX's domain that it is written for, if not any.
    opset: Option<i64>,
    step: Step,
    account: Account,
    report: PassReport,
}

impl Fallback {
    fn new(plugin: &Plugin, info: &OperatorInfo, module: &Module) -> Self {
        let step = Step {
            opset: None,
            plugin: plugin.clone(),
            name: info.full_name(),
            operators: Vec::new(),
            options: Arc::default(),
            changes_results: false,
            tolerance: None,
            visits_functions: false,
            is_standard: false,
            lowering: None,
            selection: 0,
            partition_domain: None,
        };
        let report =
            PassReport { plugin: plugin.manifest().name.clone(), pass: step.name.clone(), ..Default::default() };
        let op = Op::new(&info.domain, &info.name);
        Self { op, opset: info.fallback_opset.map(i64::from), step, account: Account::new(workload(module)), report }
    }

    /// The functions that the operator's nodes need. The inner error says why this model cannot have them.
    fn variants(&mut self, module: &Module, checking: &Checking) -> Result<Result<Vec<Variant>, String>, Error> {
        // Types are known neither inside a function nor after a call, until it is inlined.
        let mut typed = module.clone();
        for node in all_nodes(module).filter(|&node| module[node].op == self.op) {
            typed.set_attribute(node, ORIGINAL, Some(i64::from(node.0).into())).expect("it holds no subgraph");
        }
        if let Err(reason) = inline_functions(&mut typed, &checking.operators) {
            return Ok(Err(reason));
        }
        let op = self.op.clone();
        let functions = module.function_table();
        let is_free = |name: &Op| *name == op || (module.count(name) == 0 && !functions.contains_key(name));
        let mut names = (1..).map(|number| PluginRecord::fallback_name(&op, number)).filter(is_free);
        let mut variants = Vec::<Variant>::new();
        let mut by_call = HashMap::default();
        let mut by_body = HashMap::default();
        let mut by_original = HashMap::default();
        for node in all_nodes(&typed).filter(|&node| typed[node].op == op) {
            let Some(&AttributeValue::Int(original)) = typed[node].attributes.get(ORIGINAL) else { continue };
            let original = NodeId(original as u32);
            let call = match body::lone_node(&typed, node) {
                Ok(call) => call,
                Err(reason) => return Ok(Err(format!("{}: {reason}", typed.describe_node(node)))),
            };
            let index = match by_call.entry(text::print(&call)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => {
                    let body = self.body(call)?;
                    let index = *by_body.entry(self.account.timed(|| body.text())).or_insert(variants.len());
                    if index == variants.len() {
                        let name = names.next().expect("the numbers do not end");
                        variants.push(Variant { name, body, callers: Vec::new() });
                    }
                    *unknown.insert(index)
                }
            };
            match by_original.insert(original, index) {
                None => variants[index].callers.push(original),
                Some(earlier) if earlier == index => {}
                Some(_) => {
                    return Ok(Err(format!(
                        "{} is in a function whose calls need different ones; run the pass inline-functions",
                        module.describe_node(original)
                    )));
                }
            }
        }
        Ok(Ok(variants))
    }

    /// Compares the model that calls the functions with the one that uses the kernel.
    fn check(&mut self, module: &Module, variants: &[Variant], checking: &Checking) -> Result<(), Error> {
        let Self { step, account, report, .. } = self;
        let mut with_functions = module.clone();
        account.timed(|| install(&mut with_functions, variants));
        let meter = Arc::new(RelativeMeter::new(step.plugin.sandbox().budget_after(account), account));
        let verdict = step.verify(&step.name, module.clone(), &mut with_functions, checking, &meter);
        report.check = verdict.map_err(|error| match error {
            Error::ResultsDiffer { plugin, pass, difference, .. } => {
                Error::FallbackDiffers { plugin, operator: pass, difference }
            }
            other => other,
        })?;
        Ok(())
    }
}

/// Defines the functions, and has their nodes call them.
fn install(module: &mut Module, variants: &[Variant]) {
    for Variant { name, body, callers } in variants {
        // The body holds the attributes' values, but a call may have only attributes that its function declares.
        let attributes = callers.iter().flat_map(|&node| &module[node].attributes.0);
        let parameters = BTreeSet::from_iter(attributes.map(|attribute| attribute.name.clone()));
        body.define(module, name.clone(), parameters.into_iter().collect());
        callers.iter().for_each(|&node| module.set_operator(node, name.clone()));
    }
}
