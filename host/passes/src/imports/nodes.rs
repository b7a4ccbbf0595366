//! Questions about graphs and nodes.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;
use tensorcell_ir::{self as ir, NodeId, ValueId};
use tensorcell_sandbox::{Imports, Meter};
use wasmtime::component::{ComponentType, Lower};

use super::data::{Attribute, AttributeValue, attribute_size, charge_copy, text};
use crate::editor::{Answer, Editor, FUEL_PER_VISIT};

#[derive(ComponentType, Lower)]
#[component(record)]
struct NodeInfo {
    operator: String,
    inputs: Vec<Option<u32>>,
    outputs: Vec<Option<u32>>,
}

pub(super) fn define(imports: &mut Imports<'_, Editor>) -> wasmtime::Result<()> {
    imports.define("opset", |editor, meter, (domain,): (String,)| {
        let opsets = &editor.module.header.opsets;
        meter.charge_each(opsets.0.len() + domain.len(), FUEL_PER_VISIT)?;
        Ok((opsets.version(&domain),))
    })?;
    imports.define("nodes", |editor, meter, (graph,): (u32,)| {
        list(meter, editor.module.nodes(editor.graph(graph)?).map(|node| node.0))
    })?;
    imports.define("graph-inputs", |editor, meter, (graph,): (u32,)| {
        list(meter, editor.module[editor.graph(graph)?].inputs.iter().map(|value| value.0))
    })?;
    imports.define("graph-outputs", |editor, meter, (graph,): (u32,)| {
        list(meter, editor.module[editor.graph(graph)?].outputs.iter().map(|value| value.0))
    })?;
    imports.define("graph-constants", |editor, meter, (graph,): (u32,)| {
        let weights = editor.module.weights(editor.graph(graph)?);
        list(meter, weights.filter(|&value| editor.module[value].def == ir::Def::Constant).map(|value| value.0))
    })?;
    imports.define("unused-values", |editor, meter, (graph,): (u32,)| {
        let (graph, module) = (editor.graph(graph)?, &editor.module);
        let results = module.nodes(graph).flat_map(|node| module[node].outputs.iter().flatten().copied());
        let constants = module.weights(graph).filter(|&value| module[value].def == ir::Def::Constant);
        let (mut values,) = list(meter, results.chain(constants).map(|value| value.0))?;
        values.retain(|&value| module[ValueId(value)].uses.is_empty());
        Ok((values,))
    })?;

    imports.define("node-exists", |editor, _, (node,): (u32,)| Ok((editor.module.node(NodeId(node)).is_ok(),)))?;
    imports.define("describe-nodes", describe_nodes)?;
    imports.define("node-name", |editor, meter, (node,): (u32,)| {
        Ok((text(meter, &editor.module[editor.node(node)?].name)?,))
    })?;
    imports.define("node-graph", |editor, _, (node,): (u32,)| Ok((editor.module[editor.node(node)?].graph.0,)))?;
    imports.define("subgraphs", |editor, meter, (node,): (u32,)| {
        list(meter, editor.module[editor.node(node)?].attributes.graphs().map(|graph| graph.0))
    })?;
    imports.define("attributes", |editor, meter, (node,): (u32,)| {
        let mut plain = Vec::new();
        for attribute in &editor.module[editor.node(node)?].attributes.0 {
            if let Some(value) = AttributeValue::from_ir(meter, &attribute.value)? {
                plain.push(Attribute { name: text(meter, &attribute.name)?, value });
            }
        }
        Ok((plain,))
    })?;
    imports.define("get-attribute", |editor, meter, (node, name): (u32, String)| {
        let attributes = &editor.module[editor.node(node)?].attributes;
        meter.charge_each(attributes.0.len() + name.len(), 1)?;
        Ok((attributes.get(&name).map(|value| AttributeValue::from_ir(meter, value)).transpose()?.flatten(),))
    })?;
    imports.define("fingerprint", |editor, meter, (node,): (u32,)| {
        editor.settle(meter)?;
        Ok((fingerprint(editor, meter, editor.node(node)?)?,))
    })?;
    imports.define("interchangeable", |editor, meter, (a, b): (u32, u32)| {
        editor.settle(meter)?;
        Ok((interchangeable(editor, meter, editor.node(a)?, editor.node(b)?)?,))
    })
}

/// An answer made of ids.
pub(super) fn list(meter: &mut Meter, ids: impl Iterator<Item = u32>) -> Answer<(Vec<u32>,)> {
    let ids = Vec::from_iter(ids);
    meter.charge_each(ids.len(), FUEL_PER_VISIT)?;
    Ok((ids,))
}

fn describe_nodes(editor: &mut Editor, meter: &mut Meter, (nodes,): (Vec<u32>,)) -> Answer<(Vec<NodeInfo>,)> {
    // The list may name one large node many times, so the size of the whole answer is checked first.
    meter.charge_each(nodes.len(), FUEL_PER_VISIT)?;
    let mut bytes = 0usize;
    for &node in &nodes {
        let node = &editor.module[editor.node(node)?];
        let own = node.op.domain.len() + node.op.name.len() + 8 * (node.inputs.len() + node.outputs.len());
        bytes = bytes.saturating_add(2 * size_of::<NodeInfo>() + own);
    }
    charge_copy(meter, bytes)?;
    let ids = |values: &[Option<ValueId>]| values.iter().map(|value| value.map(|value| value.0)).collect();
    let describe = |node: u32| {
        let node = &editor.module[NodeId(node)];
        NodeInfo { operator: node.op.to_string(), inputs: ids(&node.inputs), outputs: ids(&node.outputs) }
    };
    Ok((nodes.into_iter().map(describe).collect(),))
}

fn fingerprint(Editor { module, rules, .. }: &Editor, meter: &mut Meter, id: NodeId) -> Answer<Option<u64>> {
    if !rules.is_pure(module, id) || module[id].fault.is_some() {
        return Ok(None);
    }
    let node = &module[id];
    meter.charge_each(1 + node.inputs.len(), 5 * FUEL_PER_VISIT)?;
    let mut hasher = FixedState::default().build_hasher();
    (&node.op, node.outputs.len()).hash(&mut hasher);
    for &input in &node.inputs {
        match input.and_then(|input| module.constant(input)) {
            Some(tensor) => {
                // Of numbers, only both ends are read.
                meter.charge_each(tensor.strings().map_or(0, |strings| strings.len() + tensor.byte_size()), 1)?;
                tensor.hash(&mut hasher);
            }
            None => input.hash(&mut hasher),
        }
    }
    // A sum, since the order of attributes does not matter.
    let mut attributes = 0u64;
    for ir::Attribute { name, value, .. } in &node.attributes.0 {
        meter.charge(attribute_size(value) as u64)?;
        let mut own = FixedState::default().build_hasher();
        name.hash(&mut own);
        match value {
            ir::AttributeValue::Int(number) => number.hash(&mut own),
            ir::AttributeValue::Float(number) => number.to_bits().hash(&mut own),
            ir::AttributeValue::String(bytes) => bytes.hash(&mut own),
            ir::AttributeValue::Tensor(tensor) => tensor.hash(&mut own),
            ir::AttributeValue::Ints(numbers) => numbers.hash(&mut own),
            ir::AttributeValue::Floats(numbers) => numbers.iter().for_each(|number| number.to_bits().hash(&mut own)),
            _ => {}
        }
        attributes = attributes.wrapping_add(own.finish());
    }
    attributes.hash(&mut hasher);
    Ok(Some(hasher.finish()))
}

fn interchangeable(
    Editor { module, rules, .. }: &Editor,
    meter: &mut Meter,
    id: NodeId,
    other: NodeId,
) -> Answer<bool> {
    let (a, b) = (&module[id], &module[other]);
    meter.charge_each(1 + a.inputs.len() + a.outputs.len(), FUEL_PER_VISIT)?;
    let same_outputs = a.outputs.iter().map(Option::is_some).eq(b.outputs.iter().map(Option::is_some));
    if a.op != b.op
        || a.inputs.len() != b.inputs.len()
        || !same_outputs
        || a.fault.is_some()
        || !rules.is_pure(module, id)
    {
        return Ok(false);
    }
    for (left, right) in a.inputs.iter().zip(&b.inputs).filter(|(left, right)| left != right) {
        let constants = [left, right].map(|input| module.constant((*input)?));
        let [Some(left), Some(right)] = constants else { return Ok(false) };
        meter.charge(left.byte_size() as u64 / 8)?;
        if left != right {
            return Ok(false);
        }
    }
    for ir::Attribute { name, value, .. } in &a.attributes.0 {
        let data = if let ir::AttributeValue::Tensor(tensor) = value { tensor.byte_size() / 8 } else { 0 };
        meter.charge_each(attribute_size(value) + data + b.attributes.0.len() * (1 + name.len() / 16), 1)?;
    }
    Ok(a.attributes.identical(&b.attributes))
}
