//! A pass's edits of the model's inputs, outputs, names and header: settling them when it ends, and listing them.

use foldhash::{HashMap, HashSet};
use tensorcell_ir::{self as ir, Def, Dim, Header, Module, Name, NodeId, Port, Type, TypeRules, Use, ValueId};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter, escape};

use crate::editor::{Editor, FUEL_PER_VISIT};
use crate::inference::with_metered_rules;

/// What a pass has done so far that its commit must complete, or its report list.
#[derive(Default)]
pub(crate) struct InterfaceEdits {
    /// The inputs and the outputs from before a pass that may change them.
    before: Option<[Vec<Port>; 2]>,
    /// Inputs that the main graph no longer lists.
    pub unlisted_inputs: Vec<ValueId>,
    pub former_outputs: Vec<ValueId>,
    /// Outputs whose types the pass has declared itself.
    pub declared_outputs: HashSet<ValueId>,
    /// Whether what the graph gets from an input may have another type.
    retypes_inputs: bool,
    /// Whether it may even have another element type or rank, so that calls of functions may have other results.
    pub retypes_calls: bool,
    pub named_values: Vec<ValueId>,
    pub named_nodes: Vec<NodeId>,
    pub described: usize,
    /// For the report, once the pass has ended.
    pub summary: Vec<String>,
}

impl InterfaceEdits {
    /// For a pass that changes results.
    pub fn starting_from(module: &Module) -> Self {
        let main = &module[Module::MAIN];
        Self { before: Some([module.ports(&main.inputs), module.ports(&main.outputs)]), ..Self::default() }
    }

    /// Notes that the graph gets the type `new` from an input, where it got `old`.
    pub fn note_retyped_input(&mut self, old: &Type, new: &Type) {
        let without_sizes = |ty: &Type| ty.map_dims(&|_, _| Dim::Unknown);
        self.retypes_inputs = true;
        self.retypes_calls |= !without_sizes(old).agrees(&without_sizes(new));
    }
}

impl Editor {
    /// Removes what the main graph's outputs no longer need. Unknown operators that computed only former outputs go too,
    /// since the pass has said what it wants.
    pub fn prune_for_new_interface(&mut self, meter: &mut Meter) -> HostResult<()> {
        let module = &self.module;
        let results = module.nodes(Module::MAIN).flat_map(|node| module[node].outputs.iter().flatten().copied());
        let unused = Vec::from_iter(results.filter(|&result| module[result].uses.is_empty()));
        meter.charge_each(module.node_bound(), FUEL_PER_VISIT)?;
        let former = std::mem::take(&mut self.interface.former_outputs);
        // The nodes behind the former outputs are removed only once nothing unused reads them.
        let is_former = HashSet::from_iter(former.iter().copied());
        self.prune(meter, unused.into_iter().filter(|value| !is_former.contains(value)).collect())?;
        self.module.prune_all(former, |module, node| !self.rules.has_effects(module, node));
        Ok(())
    }

    /// Completes the edits. Types must be up to date, and what is unused pruned.
    pub fn settle_interface(&mut self, meter: &mut Meter) -> HostResult<()> {
        self.remove_unlisted_inputs(meter)?;
        let module = &mut self.module;
        let edits = &mut self.interface;
        if !edits.named_values.is_empty() || !edits.named_nodes.is_empty() {
            meter.charge_each(module.value_bound() + module.node_bound(), 5 * FUEL_PER_VISIT)?;
            module.claim_value_names(&edits.named_values).map_err(ErrorKind::misuse)?;
            module.claim_node_names(&edits.named_nodes);
        }
        if let Some([inputs, outputs]) = &edits.before {
            let main = &module[Module::MAIN];
            if main.outputs.is_empty() && !outputs.is_empty() {
                return Err(ErrorKind::misuse("a model needs an output"));
            }
            if main.inputs.iter().any(|&input| module[input].name.is_empty()) {
                return Err(ErrorKind::misuse("an input of the model needs a name"));
            }
            if let Some(&nameless) = main.outputs.iter().find(|&&output| module[output].name.is_empty()) {
                return Err(ErrorKind::misuse(format!(
                    "{} is an output, and needs a name",
                    module.describe_value(nameless)
                )));
            }
            // The types of a foreign dialect are settled when it is lowered.
            if self.measurement.checking.lowering_for(module).is_none() {
                with_metered_rules(&self.rules, meter, |rules| declare_outputs(module, outputs, edits, rules))?
                    .map_err(ErrorKind::misuse)?;
            }
            let main = &module[Module::MAIN];
            edits.summary.extend(port_changes("input", inputs, &module.ports(&main.inputs)));
            edits.summary.extend(port_changes("output", outputs, &module.ports(&main.outputs)));
        }
        edits.summary.extend(header_changes(module.header_at_begin(), &module.header));
        let main = &module[Module::MAIN];
        let ports = HashSet::from_iter(main.inputs.iter().chain(&main.outputs));
        let is_inner = |value: &&ValueId| module.value(**value).is_ok() && !ports.contains(value);
        let values = HashSet::from_iter(edits.named_values.iter().filter(is_inner)).len();
        let nodes = HashSet::from_iter(&edits.named_nodes).len();
        let counts = [("values named", values), ("nodes named", nodes), ("descriptions set", edits.described)];
        edits
            .summary
            .extend(counts.iter().filter(|(_, count)| *count > 0).map(|(what, count)| format!("{what}: {count}")));
        edits.summary.iter_mut().for_each(|line| *line = escape(line));
        Ok(())
    }

    fn remove_unlisted_inputs(&mut self, meter: &mut Meter) -> HostResult<()> {
        let unlisted = std::mem::take(&mut self.interface.unlisted_inputs);
        let module = &mut self.module;
        for input in unlisted {
            meter.charge_each(module[Module::MAIN].inputs.len(), 2)?;
            if module.value(input).is_err() || module[Module::MAIN].inputs.contains(&input) {
                continue;
            }
            if let Some(&usage) = module[input].uses.first() {
                let reader = match usage {
                    Use::Input(node, _) => module.describe_node(node),
                    Use::Output(..) => "an output".into(),
                };
                let name = &module[input].name;
                return Err(ErrorKind::misuse(format!(
                    "input {name:?} was replaced or removed, but {reader} still reads it"
                )));
            }
            module.remove_input(input).map_err(ErrorKind::misuse)?;
        }
        Ok(())
    }
}

/// Declares the outputs' types. `before` has the former outputs.
///
/// A pass may rely neither on an input that is declared `[]` being a scalar, nor on axes of one name being equal. A
/// declaration may, so it takes ranks and names from both.
fn declare_outputs(
    module: &mut Module,
    before: &[Port],
    edits: &InterfaceEdits,
    rules: &dyn TypeRules,
) -> Result<(), ir::Error> {
    let update =
        |module: &mut Module| module.update_output_types(before, &edits.declared_outputs, edits.retypes_inputs);
    let lacks_ranks = update(module).is_err();
    let unchanged = HashSet::from_iter(before.iter().map(|port| (&port.name, &port.declared)));
    let has_unnamed_axis = |module: &Module, output: ValueId| {
        let value = &module[output];
        let dims = value.declared.as_ref().and_then(|declared| declared.tensor()?.dims.as_ref());
        dims.is_some_and(|dims| dims.contains(&Dim::Unknown))
            && value.def != Def::Input
            && !edits.declared_outputs.contains(&output)
            && !unchanged.contains(&(&value.name, &value.declared))
    };
    let outputs = module[Module::MAIN].outputs.clone();
    if !lacks_ranks && !outputs.iter().any(|&output| has_unnamed_axis(module, output)) {
        return Ok(());
    }
    let assumptions = module.assumptions();
    module.infer(rules);
    let updated = if lacks_ranks { update(module) } else { Ok(()) };
    for output in outputs {
        let Some(declared) = module[output].declared.as_ref().filter(|_| has_unnamed_axis(module, output)) else {
            continue;
        };
        let inferred = module[output].fact.dims().unwrap_or_default();
        let name = |axis: usize| inferred.get(axis).filter(|dim| dim.is_meaningful_name());
        let ty = declared.map_dims(&|axis, dim| name(axis).filter(|_| *dim == Dim::Unknown).unwrap_or(dim).clone());
        module.declare(output, Some(ty));
    }
    module.infer_assuming(assumptions, rules);
    updated
}

/// A port is the same if it has the same value, or else the same name.
fn port_changes(kind: &str, before: &[Port], after: &[Port]) -> Vec<String> {
    let ty = |port: &Port| port.declared.as_deref().unwrap_or(&Type::Unknown).to_string();
    let by_value = HashMap::from_iter(before.iter().enumerate().map(|(index, port)| (port.value, index)));
    let by_name = HashMap::from_iter(before.iter().enumerate().map(|(index, port)| (&port.name, index)));
    let remaining = HashSet::from_iter(after.iter().map(|port| port.value));
    let mut kept = Vec::new();
    let mut lines = Vec::new();
    for port in after {
        let namesake = by_name.get(&port.name).filter(|&&index| !remaining.contains(&before[index].value));
        let Some(&index) = by_value.get(&port.value).or(namesake) else {
            lines.push(format!("added {kind} {:?}: {}", port.name, ty(port)));
            continue;
        };
        let old = &before[index];
        kept.push(index);
        if old.name != port.name {
            lines.push(format!("renamed {kind} {:?} to {:?}", old.name, port.name));
        }
        if old.declared != port.declared {
            lines.push(format!("{kind} {:?} was {} and is {}", port.name, ty(old), ty(port)));
        }
    }
    if !kept.is_sorted() {
        lines.push(format!("reordered the {kind}s"));
    }
    let kept = HashSet::from_iter(kept);
    let removed = before.iter().enumerate().filter(|(index, _)| !kept.contains(index));
    lines.extend(removed.map(|(_, port)| format!("removed {kind} {:?}", port.name)));
    lines
}

/// Imports and functions come and go with the nodes that need them, so only new versions and new bodies are listed.
fn header_changes(before: &Header, after: &Header) -> Vec<String> {
    let mut lines = Vec::new();
    for (domain, new) in &after.opsets.0 {
        if let Some(old) =
            before.opsets.version(domain).filter(|_| before.opsets.version(domain) != after.opsets.version(domain))
        {
            let of = if domain.is_empty() { String::new() } else { format!(" of {domain:?}") };
            lines.push(format!("the opset{of} was {old} and is {new}"));
        }
    }
    let bodies = HashSet::from_iter(before.functions.iter().map(|function| function.body));
    let defined = after.functions.iter().filter(|function| !bodies.contains(&function.body));
    lines.extend(defined.map(|function| format!("defined function {}", function.op)));
    if before.metadata != after.metadata {
        let old = HashSet::from_iter(&before.metadata);
        let keys: HashSet<&Name> = after.metadata.iter().map(|(key, _)| key).collect();
        let set = after.metadata.iter().filter(|entry| !old.contains(entry));
        lines.extend(set.map(|(key, _)| format!("set metadata {key:?}")));
        let removed = before.metadata.iter().filter(|(key, _)| !keys.contains(key));
        lines.extend(removed.map(|(key, _)| format!("removed metadata {key:?}")));
    }
    lines
}
