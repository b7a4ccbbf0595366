//! Copies a graph's nodes into another graph.

use tensorcell_ir::{AttributeValue, GraphId, Module, NodeId, ValueId, Weight};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use crate::editor::{Editor, FUEL_PER_VISIT};
use crate::imports::data::{attribute_size, charge_kept};
use crate::imports::edit::{NODE_BYTES, VALUE_BYTES, forget_sizes};

pub(super) fn copy_graph(
    editor: &mut Editor,
    meter: &mut Meter,
    source: u32,
    target: u32,
    inputs: Vec<Option<u32>>,
) -> HostResult<Vec<u32>> {
    let source = editor.graph(source)?;
    let target = editor.graph(target)?;
    meter.charge_each(
        editor.size_of_graph(source) + editor.module[source].outputs.len() + inputs.len(),
        5 * FUEL_PER_VISIT,
    )?;
    let inputs = inputs.into_iter().map(|input| input.map(|input| editor.value(input)).transpose());
    let inputs = inputs.collect::<HostResult<Vec<_>>>()?;
    editor.refresh(meter)?;
    let module = &editor.module;
    let plan = module.plan_copy(source, target, &inputs).map_err(ErrorKind::misuse)?;

    if module.is_detached(source) {
        module[source].inputs.iter().zip(&inputs).try_for_each(|(&own, &given)| check_argument(module, own, given))?;
    }

    let subgraphs = plan.nodes.iter().flat_map(|&node| module[node].attributes.graphs());
    let nested = Vec::from_iter(subgraphs.flat_map(|graph| module.graphs_within(graph)));
    for node in plan.nodes.iter().copied().chain(nested.iter().flat_map(|&graph| module.nodes(graph))) {
        if module[node].attributes.has_references() && module.root_of(target) == Module::MAIN {
            let node = module.describe_node(node);
            return Err(ErrorKind::misuse(format!(
                "{node} refers to a function's attribute, and would be in no function"
            )));
        }
        charge_node(meter, module, node)?;
    }
    let inner_inputs = nested.iter().map(|&graph| 1 + module[graph].inputs.len()).sum::<usize>();
    let descriptions = nested.iter().map(|&graph| module[graph].extra.len()).sum::<usize>();
    charge_kept(meter, VALUE_BYTES * inner_inputs + descriptions)?;
    // A copy shares its original's bytes, but a file has each in full.
    for weight in plan.weights.iter().copied().chain(nested.iter().flat_map(|&graph| module.weights(graph))) {
        charge_kept(meter, VALUE_BYTES)?;
        meter.allocate(weight_bytes(module, weight))?;
    }

    let was_well_typed =
        Vec::from_iter(plan.nodes.iter().map(|&node| module.node_error(node, &*editor.rules).is_none()));
    let first = module.node_bound() as u32;
    let first_graph = module.graph_bound() as u32;
    let mut substitutes = module[source].inputs.iter().zip(&inputs);
    let keeps_types = substitutes.all(|(&own, given)| given.is_none_or(|it| module[it].fact.ty == module[own].fact.ty));
    let outputs = editor.module.copy(plan).map_err(ErrorKind::misuse)?;
    if !keeps_types {
        forget_declared_sizes(&mut editor.module, first_graph);
    }
    editor.refresh(meter)?;
    let module = &editor.module;
    let copies = (first..module.node_bound() as u32).map(NodeId).filter(|&node| module[node].graph == target);
    for (copy, was_well_typed) in copies.zip(was_well_typed) {
        if let Some(error) = module.node_error(copy, &*editor.rules).filter(|_| was_well_typed) {
            return Err(ErrorKind::misuse(format!("with these inputs, {}: {error}", module.describe_node(copy))));
        }
    }
    Ok(outputs.into_iter().map(|output| output.0).collect())
}

/// The subgraphs from this one on declare the sizes that followed from the original inputs. onnxruntime relies on them.
fn forget_declared_sizes(module: &mut Module, first_graph: u32) {
    for graph in (first_graph..module.graph_bound() as u32).map(GraphId) {
        let ports = module[graph].inputs.iter().chain(&module[graph].outputs).copied();
        for port in Vec::from_iter(ports.filter(|&port| module[port].graph == graph)) {
            forget_sizes(module, port);
        }
    }
}

/// A loaded model's constants may depend on the types and the fixed sizes that its inputs declare.
fn check_argument(module: &Module, input: ValueId, given: Option<ValueId>) -> HostResult<()> {
    let Some(given) = given.map(|given| &module[given].fact) else { return Ok(()) };
    let own = &module[input].fact;
    // People declare `[]` for a shape that they do not know.
    let ty = if own.dims().is_some_and(<[_]>::is_empty) { own.ty.without_shapes() } else { own.ty.clone() };
    let mut sizes = own.dims().unwrap_or_default().iter().zip(given.dims().unwrap_or_default());
    let remedy = if !ty.agrees(&given.ty) {
        ""
    } else if sizes.any(|(own, given)| own.known().is_some() && given.name().is_some()) {
        "; first fix the size in this model, or make it dynamic in the other"
    } else {
        return Ok(());
    };
    let name = &module[input].name;
    Err(ErrorKind::misuse(format!(
        "input {name:?} is {}, but is given {}{remedy}",
        own.ty.declarable(),
        given.ty.declarable()
    )))
}

/// Charges for a copy of a node.
pub(super) fn charge_node(meter: &mut Meter, module: &Module, node: NodeId) -> HostResult<()> {
    let node = &module[node];
    let attributes: usize = node.attributes.0.iter().map(|attribute| attribute_size(&attribute.value)).sum();
    for attribute in &node.attributes.0 {
        if let AttributeValue::Tensor(tensor) = &attribute.value {
            meter.allocate(tensor.byte_size())?;
        }
    }
    let operands = VALUE_BYTES * node.outputs.len() + 32 * node.inputs.len();
    charge_kept(meter, NODE_BYTES + operands + attributes + node.extra.len())
}

fn weight_bytes(module: &Module, value: ValueId) -> usize {
    match &module[value].weight {
        Some(Weight::Dense(tensor)) => tensor.byte_size(),
        Some(Weight::Sparse(sparse)) => sparse.values.byte_size() + sparse.indices.byte_size(),
        None => 0,
    }
}
