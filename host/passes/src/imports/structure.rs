//! Edits of a model's structure: subgraphs, functions and the interface.

use tensorcell_ir::{Def, Error, Module, NodeId, ValueId};
use tensorcell_ops::Functions;
use tensorcell_sandbox::{ErrorKind, Imports, Meter};

use super::data::{attribute_size, charge_kept, element_type};
use super::edit::{NODE_BYTES, VALUE_BYTES};
use super::nodes::list;
use crate::editor::{Answer, Editor, FUEL_PER_EDIT, FUEL_PER_VISIT};
use crate::lowering::lowered_type;

pub(super) fn define_questions(imports: &mut Imports<'_, Editor>) -> wasmtime::Result<()> {
    imports.define("function-calls", |editor, meter, (graph,): (u32,)| {
        let graph = editor.graph(graph)?;
        if editor.module.header.functions.is_empty() {
            return Ok((Vec::new(),));
        }
        let (mut nodes,) = list(meter, editor.module.nodes(graph).map(|node| node.0))?;
        let (module, functions) = functions(editor, meter)?;
        nodes.retain(|&node| functions.defines(&module[NodeId(node)].op));
        Ok((nodes,))
    })?;
    imports.define("get-subgraph", |editor, meter, (node, name): (u32, String)| {
        let attributes = &editor.module[editor.node(node)?].attributes;
        meter.charge_each(attributes.0.len() + name.len(), 1)?;
        Ok((attributes.get(&name).and_then(|value| Some(value.graphs().first()?.0)),))
    })?;
    imports.define("has-default", |editor, _, (value,): (u32,)| {
        let value = &editor.module[editor.value(value)?];
        Ok((value.def == Def::Input && value.weight.is_some(),))
    })?;
    imports.define("find-value", |editor, meter, (name,): (String,)| {
        let module = &editor.module;
        meter.charge_each(module.value_bound(), FUEL_PER_VISIT + name.len() as u64 / 16)?;
        // Of values that share a name, an input or output is the one that a file would show under it.
        let ports = module[Module::MAIN].inputs.iter().chain(&module[Module::MAIN].outputs).copied();
        let is_it = |&id: &ValueId| module.value(id).is_ok_and(|it| it.graph == Module::MAIN && it.name == name);
        let found = ports.chain((0..module.value_bound() as u32).map(ValueId)).find(is_it);
        Ok((found.filter(|_| !name.is_empty()).map(|value| value.0),))
    })
}

pub(super) fn define_edits(imports: &mut Imports<'_, Editor>) -> wasmtime::Result<()> {
    imports.define("inline-subgraph", |editor, meter, (graph,): (u32,)| {
        let (graph, module) = (editor.graph(graph)?, &mut editor.module);
        let results = module[graph].parent.into_iter().flat_map(|node| module[node].outputs.iter().flatten());
        let readers: usize = results.map(|&result| 1 + module[result].uses.len()).sum();
        meter.charge_each(readers + module.nodes(graph).count() + module.weights(graph).count(), FUEL_PER_EDIT)?;
        // Each output may need an Identity.
        meter.allocate((NODE_BYTES + VALUE_BYTES) * module[graph].outputs.len())?;
        editor.displaced.extend(module[graph].parent.into_iter().flat_map(|node| module.operands(node)));
        editor.outdated = true;
        module.inline_subgraph(graph).map_err(ErrorKind::misuse)
    })?;
    imports.define("inline-call", |editor, meter, (node,): (u32,)| Ok((inline_call(editor, meter, node)?,)))?;
    imports.define("prune-functions", |editor, meter, (): ()| {
        if !editor.module.header.functions.is_empty() {
            meter.charge_each(editor.module.node_bound() + editor.module.header.functions.len(), 5 * FUEL_PER_VISIT)?;
            editor.module.prune_functions();
            editor.functions = None;
        }
        Ok(())
    })?;

    imports.define("freeze-inputs", |editor, meter, (inputs,): (Vec<u32>,)| {
        let inputs = ports(editor, meter, &inputs)?;
        editor.module.freeze_inputs(&inputs).map_err(ErrorKind::misuse)
    })?;
    imports.define("retype", |editor, meter, (value, dtype): (u32, u32)| {
        let value = ports(editor, meter, &[value])?[0];
        editor.module.retype(value, element_type(dtype)?).map_err(ErrorKind::misuse)
    })?;
    imports.define("extract", |editor, meter, (inputs, outputs): (Vec<u32>, Vec<u32>)| {
        editor.refresh(meter)?;
        let (inputs, outputs) = (ports(editor, meter, &inputs)?, ports(editor, meter, &outputs)?);
        meter.charge_each(editor.module.node_bound() + editor.module.value_bound(), FUEL_PER_EDIT)?;
        meter.allocate(VALUE_BYTES * inputs.len())?;
        for &input in &inputs {
            if editor.module.is_mxnet() && editor.module[input].producer().is_some() {
                meter.charge_each(editor.module.node_bound() + editor.module.value_bound(), FUEL_PER_EDIT)?;
                let ty = lowered_type(&editor.module, input);
                editor.module.declare(input, Some(ty.into()));
            }
        }
        Ok((editor.module.extract(&inputs, &outputs).map_err(|error| error.to_string()),))
    })
}

/// Checks and pays for values whose part in the model's interface is about to change.
pub(super) fn ports(editor: &mut Editor, meter: &mut Meter, ids: &[u32]) -> Answer<Vec<ValueId>> {
    if !editor.changes_results {
        return Err(ErrorKind::misuse("only a pass that declares that it changes results may change the interface"));
    }
    meter.charge_each(editor.module[Module::MAIN].inputs.len(), 1)?;
    editor.outdated = true;
    let port = |&id: &u32| {
        let value = editor.value(id)?;
        meter.charge_each(1 + editor.module[value].uses.len(), FUEL_PER_EDIT)?;
        Ok(value)
    };
    ids.iter().map(port).collect()
}

fn functions<'a>(editor: &'a mut Editor, meter: &mut Meter) -> Answer<(&'a mut Module, &'a Functions)> {
    let module = &mut editor.module;
    if editor.functions.is_none() {
        meter.charge_each(module.node_bound() + module.header.functions.len(), 5 * FUEL_PER_VISIT)?;
    }
    let functions = editor.functions.get_or_insert_with(|| Functions::of(module));
    Ok((module, functions))
}

/// The inner error is the model's fault, not the guest's.
fn inline_call(editor: &mut Editor, meter: &mut Meter, node: u32) -> Answer<Result<Vec<u32>, String>> {
    let call = editor.node(node)?;
    let (module, functions) = functions(editor, meter)?;
    let op = module[call].op.clone();
    let Some(function) = functions.get(module, &op) else {
        return Err(ErrorKind::misuse(format!("{} calls no function", module.describe_node(call))));
    };
    let refuse = |why: Error| Ok(Err(format!("function {op} cannot be inlined: {why}")));
    let function = match function {
        Ok(function) => function.clone(),
        Err(why) => return refuse(why),
    };
    let readers: usize = module[call].outputs.iter().flatten().map(|&result| module[result].uses.len()).sum();
    let (declared, body) = (function.opsets.0.len() + function.defaults.0.len(), &module[function.body]);
    meter.charge_each(3 + readers + declared + body.inputs.len() + body.outputs.len(), FUEL_PER_EDIT)?;
    let mut imports = module.header.opsets.clone();
    let mut admit = |id: NodeId| {
        let node = &module[id];
        let attributes = node.attributes.0.iter().filter_map(|given| match &given.value {
            tensorcell_ir::AttributeValue::Ref(name, _) => {
                module[call].attributes.get(name).or_else(|| function.defaults.get(name))
            }
            value => Some(value),
        });
        let bytes = NODE_BYTES + VALUE_BYTES * node.outputs.len() + 32 * node.inputs.len();
        charge_kept(meter, bytes + attributes.map(attribute_size).sum::<usize>())?;
        Ok(functions.admit(module, &function, id, &mut imports))
    };
    for step in module.expansion(call, &function) {
        if let Err(error) = step.map_or_else(|error| Ok::<_, ErrorKind>(Err(error)), &mut admit)? {
            return refuse(error);
        }
    }
    let (first, operands) = (module.node_bound() as u32, Vec::from_iter(module.operands(call)));
    module.inline_call(call, &function).map_err(ErrorKind::misuse)?;
    module.header.opsets = imports;
    let calls = (first..module.node_bound() as u32).filter(|&node| functions.defines(&module[NodeId(node)].op));
    let calls = calls.collect();
    editor.displaced.extend(operands);
    editor.outdated = true;
    Ok(Ok(calls))
}
