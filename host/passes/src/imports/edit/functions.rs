//! Inlines calls of a model's functions.

use tensorcell_ir::{AttributeValue, Error, Function, Module, NodeId};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use super::{NODE_BYTES, VALUE_BYTES};
use crate::editor::{Editor, FUEL_PER_EDIT};
use crate::imports::data::{attribute_size, charge_kept};

/// The inner error is the model's fault, not the guest's.
pub(super) fn inline_call(editor: &mut Editor, meter: &mut Meter, node: u32) -> HostResult<Result<Vec<u32>, String>> {
    let call = editor.node(node)?;
    let (module, functions) = editor.functions(meter)?;
    let op = module[call].op.clone();
    let Some(function) = functions.get(module, &op) else {
        return Err(ErrorKind::misuse(format!("{} calls no function", module.describe_node(call))));
    };
    let refuse = |why: Error| Ok(Err(format!("function {op} cannot be inlined: {why}")));
    if module[call].attributes.has_references() {
        return refuse(Error::Invalid("the call passes on an attribute of the function that holds it".into()));
    }
    let function = match function {
        Ok(function) => function.clone(),
        Err(why) => return refuse(why),
    };
    let readers: usize = module[call].outputs.iter().flatten().map(|&result| module[result].uses.len()).sum();
    let declared = function.opsets.0.len() + function.defaults.0.len();
    let body = &module[function.body];
    meter.charge_each(3 + readers + declared + body.inputs.len() + body.outputs.len(), FUEL_PER_EDIT)?;
    let mut imports = module.header.opsets.clone();
    let mut admit = |id: NodeId| {
        charge_inlined_node(meter, module, call, &function, id)?;
        Ok(functions.admit(module, &function, id, &mut imports))
    };
    for step in module.expansion(call, &function) {
        if let Err(error) = step.map_or_else(|error| Ok::<_, ErrorKind>(Err(error)), &mut admit)? {
            return refuse(error);
        }
    }
    let first = module.node_bound() as u32;
    let operands = Vec::from_iter(module.operands(call));
    module.inline_call(call, &function).map_err(ErrorKind::misuse)?;
    module.header.opsets = imports;
    let calls = (first..module.node_bound() as u32).filter(|&node| functions.defines(&module[NodeId(node)].op));
    let calls = calls.collect();
    editor.prune_candidates.extend(operands);
    editor.outdated = true;
    Ok(Ok(calls))
}

/// Charges for the copy of a node of `function` that inlining `call` makes.
pub(super) fn charge_inlined_node(
    meter: &mut Meter,
    module: &Module,
    call: NodeId,
    function: &Function,
    id: NodeId,
) -> HostResult<()> {
    let node = &module[id];
    let attributes = node.attributes.0.iter().filter_map(|given| match &given.value {
        AttributeValue::Ref(name, _) => module[call].attributes.get(name).or_else(|| function.defaults.get(name)),
        value => Some(value),
    });
    let bytes = NODE_BYTES + VALUE_BYTES * node.outputs.len() + 32 * node.inputs.len();
    charge_kept(meter, bytes + attributes.map(attribute_size).sum::<usize>())
}
