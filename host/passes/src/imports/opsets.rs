//! The WIT interface `opsets`: the revisions of operators, and changes of an imported version.

use foldhash::HashSet;
use tensorcell_ir::{EditRules, Module, NodeId, Op, Opsets};
use tensorcell_ops::{Functions, Registry, Schema, is_unrevised, newest_version};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter, Metered};

use super::data::text;
use super::edit::{NODE_BYTES, VALUE_BYTES};
use crate::editor::{Editor, FUEL_PER_EDIT, FUEL_PER_VISIT};
use crate::inference::with_metered_rules;
use crate::rules::version;
use crate::step::workload;
use crate::wit;
use crate::wit::graph::AttributeValue;

/// The model's imports from before the first change of a version, and the first node that was added after it.
pub(crate) struct FormerVersions {
    opsets: Opsets,
    first_new_node: usize,
}

impl wit::opsets::Host for Metered<'_, Editor> {
    fn newest_version(&mut self, domain: String) -> HostResult<Option<i64>> {
        self.meter.charge_each(domain.len(), 1)?;
        Ok(newest_version(&Op::new(&domain, "").domain))
    }

    fn operator_versions(&mut self, operator: String) -> HostResult<Vec<i64>> {
        self.meter.charge(FUEL_PER_EDIT + operator.len() as u64)?;
        Ok(self.host.rules.schema(&operator.as_str().into()).into_iter().flat_map(Schema::versions).collect())
    }

    fn attribute_default(
        &mut self,
        operator: String,
        version: i64,
        name: String,
    ) -> HostResult<Option<AttributeValue>> {
        self.meter.charge(FUEL_PER_EDIT + (operator.len() + name.len()) as u64)?;
        let revision = self.host.rules.schema(&operator.as_str().into()).and_then(|schema| schema.at(version));
        let default = revision.and_then(|revision| revision.attribute(&name)?.default.as_ref());
        Ok(default.map(|value| AttributeValue::from_ir(self.meter, value)).transpose()?.flatten())
    }

    fn function_bodies(&mut self) -> HostResult<Vec<u32>> {
        let functions = &self.host.module.header.functions;
        self.meter.charge_each(functions.len(), FUEL_PER_VISIT)?;
        Ok(functions.iter().map(|function| function.body.0).collect())
    }

    fn set_version(&mut self, domain: String, version: i64) -> HostResult<Result<(), String>> {
        let module = &self.host.module;
        self.meter.charge_each(module.header.opsets.0.len() + domain.len(), FUEL_PER_VISIT)?;
        let domain = Op::new(&domain, "").domain.clone();
        let Some(old) = module.header.opsets.version(&domain) else {
            return Err(ErrorKind::misuse(format!("the model does not import {domain:?}")));
        };
        if !(1..=newest_version(&domain).unwrap_or(i64::MAX)).contains(&version) {
            return Err(ErrorKind::misuse(format!("{version} is not a known version of {domain:?}")));
        }
        if let Some(conflict) = function_of_other_version(module, self.meter, &domain, old)? {
            return Ok(Err(conflict));
        }
        // What was edited until now is written for the old version.
        self.host.refresh(self.meter)?;
        let Editor { module, former_versions, .. } = &mut *self.host;
        let first_new_node = module.node_bound();
        former_versions.get_or_insert_with(|| FormerVersions { opsets: module.header.opsets.clone(), first_new_node });
        let of_functions = module.header.functions.iter_mut().map(|function| &mut function.opsets);
        for opsets in of_functions.chain([&mut module.header.opsets]) {
            let imports = opsets.0.iter_mut().filter(|(own, _)| Op::new(own, "").domain == domain);
            imports.for_each(|(_, imported)| *imported = version);
        }
        Ok(Ok(()))
    }

    fn violations(&mut self) -> HostResult<Vec<(u32, String)>> {
        let violations = self.host.violations(self.meter)?;
        violations.into_iter().map(|(node, reason)| Ok((node.0, text(self.meter, &reason)?))).collect()
    }
}

/// Describes a function whose nodes do not mean what they would at the model's version of the domain.
fn function_of_other_version(
    module: &Module,
    meter: &mut Meter,
    domain: &str,
    ours: i64,
) -> HostResult<Option<String>> {
    for function in &module.header.functions {
        meter.charge_each(1 + function.opsets.0.len(), 5 * FUEL_PER_VISIT)?;
        let Some(own) = function.opsets.version(domain).filter(|&own| own != ours) else { continue };
        let graphs = function.graphs().flat_map(|root| module.graphs_within(root));
        for op in graphs.flat_map(|graph| module.nodes(graph)).map(|node| &module[node].op) {
            meter.charge(FUEL_PER_EDIT)?;
            if op.domain == domain && !is_unrevised(op, own, ours) {
                let name = &function.op;
                return Ok(Some(format!(
                    "the {op} in function {name} is of opset {own}, and may mean something else in the model's {ours}"
                )));
            }
        }
    }
    Ok(None)
}

impl Editor {
    /// If the pass changed a version, checks every node against it and infers every type anew.
    pub(crate) fn check_versions(&mut self, meter: &mut Meter) -> HostResult<()> {
        if self.former_versions.is_none() {
            return Ok(());
        }
        if let Some((node, reason)) = self.violations(meter)?.first() {
            return Err(ErrorKind::misuse(format!("{}: {reason}", self.module.describe_node(*node))));
        }
        let assumptions = self.module.assumptions();
        with_metered_rules(&self.rules, meter, |rules| self.module.infer_assuming(assumptions, rules))
    }

    fn violations(&mut self, meter: &mut Meter) -> HostResult<Vec<(NodeId, String)>> {
        self.refresh(meter)?;
        let Some(former) = &self.former_versions else { return Ok(Vec::new()) };
        let nodes = nodes_of_main(&self.module);
        meter.charge_each(nodes.len(), FUEL_PER_EDIT)?;
        let mut found = with_metered_rules(&self.rules, meter, |rules| former.violations(&self.module, &nodes, rules))?;
        if !self.module.header.functions.is_empty() {
            found.extend(self.violations_after_inlining(meter, former, &nodes)?);
            let mut seen = HashSet::default();
            found.retain(|(node, _)| seen.insert(*node));
        }
        Ok(found)
    }

    /// Neither a body nor the results of a call have types, so this inlines the calls in a copy of the model.
    fn violations_after_inlining(
        &self,
        meter: &mut Meter,
        former: &FormerVersions,
        nodes: &[NodeId],
    ) -> HostResult<Vec<(NodeId, String)>> {
        let size = workload(&self.module).items as usize;
        meter.charge_each(size, 2 * FUEL_PER_EDIT)?;
        meter.allocate(size * (NODE_BYTES + VALUE_BYTES) / 2)?;
        let mut copy = self.module.clone();
        let functions = Functions::of(&copy);
        // For each inlined node, in the order of their ids, the call in the model that it came from.
        let mut callers = Vec::new();
        let first = copy.node_bound();
        let mut calls = Vec::from_iter(nodes.iter().map(|&node| (node, node)));
        while let Some((call, caller)) = calls.pop() {
            let Some(Ok(function)) = copy.node(call).ok().and_then(|node| functions.get(&copy, &node.op)) else {
                continue;
            };
            let function = function.clone();
            let start = copy.node_bound();
            let room = size.saturating_sub(callers.len());
            // A call that cannot be inlined cannot run either, at any version.
            if copy.expansion(call, &function).nth(room).is_none() && copy.inline_call(call, &function).is_ok() {
                calls.extend((start..copy.node_bound()).map(|node| (NodeId(node as u32), caller)));
                callers.resize(copy.node_bound() - first, caller);
            }
        }
        with_metered_rules(&self.rules, meter, |rules| {
            copy.infer_assuming(copy.assumptions(), rules);
            let inlined = (first as u32..).map(NodeId).zip(callers).filter(|&(node, _)| copy.node(node).is_ok());
            let describe = |node, reason| format!("in its body, {}: {reason}", copy.describe_node(node));
            let mut found = former.violations(&copy, nodes, rules);
            found.extend(
                inlined.filter_map(|(node, call)| Some((call, describe(node, violation(&copy, node, rules)?)))),
            );
            found
        })
    }
}

impl FormerVersions {
    fn violations(&self, module: &Module, nodes: &[NodeId], rules: &dyn EditRules) -> Vec<(NodeId, String)> {
        let suspects = nodes.iter().filter(|&&node| module.node(node).is_ok() && self.may_invalidate(module, node));
        suspects.filter_map(|&node| Some((node, violation(module, node, rules)?))).collect()
    }

    /// A node whose definition is the same as before is as valid as it was.
    fn may_invalidate(&self, module: &Module, node: NodeId) -> bool {
        let op = &module[node].op;
        let now = version(module, op);
        let is_unrevised = |former| is_unrevised(op, former, now) || Registry::standard().schema(op).is_none();
        node.index() >= self.first_new_node || !self.opsets.version(&op.domain).is_none_or(is_unrevised)
    }
}

fn nodes_of_main(module: &Module) -> Vec<NodeId> {
    module.graphs_within(Module::MAIN).into_iter().flat_map(|graph| module.nodes(graph)).collect()
}

/// A node that was ill-typed before, as in a branch that is never taken, may stay so.
fn violation(module: &Module, id: NodeId, rules: &dyn EditRules) -> Option<String> {
    let node = &module[id];
    let results = Vec::from_iter(node.outputs.iter().map(|output| output.map(|output| &*module[output].fact)));
    let checked = module.with_node_site(id, |site| {
        rules.check_schema(site)?;
        rules.check_portable(site, &results)?;
        if node.type_error.is_none() { rules.infer(site).map(drop) } else { Ok(()) }
    });
    checked.err()
}
