//! The WIT interface `graph`: reading the model.

mod equivalence;
mod patterns;
mod weights;

use tensorcell_arrays::load;
use tensorcell_ir::{self as ir, DType, Def, Module, NodeId, Use, ValueId};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter, Metered};

pub(crate) use self::patterns::Patterns;
use super::data::{charge_copy, text};
use crate::editor::{Editor, FUEL_PER_VISIT};
use crate::wit;
use crate::wit::graph::{Attribute, AttributeValue, Dimension, Found, NodeInfo, Tensor};

impl wit::graph::Host for Metered<'_, Editor> {
    fn opset(&mut self, domain: String) -> HostResult<Option<i64>> {
        let opsets = &self.host.module.header.opsets;
        self.meter.charge_each(opsets.0.len() + domain.len(), FUEL_PER_VISIT)?;
        Ok(opsets.version(&domain))
    }

    fn nodes(&mut self, graph: u32) -> HostResult<Vec<u32>> {
        list(self.meter, self.host.module.nodes(self.host.graph(graph)?).map(|node| node.0))
    }

    fn graph_inputs(&mut self, graph: u32) -> HostResult<Vec<u32>> {
        list(self.meter, self.host.module[self.host.graph(graph)?].inputs.iter().map(|value| value.0))
    }

    fn graph_outputs(&mut self, graph: u32) -> HostResult<Vec<u32>> {
        list(self.meter, self.host.module[self.host.graph(graph)?].outputs.iter().map(|value| value.0))
    }

    fn graph_constants(&mut self, graph: u32) -> HostResult<Vec<u32>> {
        let weights = self.host.module.weights(self.host.graph(graph)?);
        list(self.meter, weights.filter(|&value| self.host.module[value].def == Def::Constant).map(|value| value.0))
    }

    fn unused_values(&mut self, graph: u32) -> HostResult<Vec<u32>> {
        let graph = self.host.graph(graph)?;
        let module = &self.host.module;
        let results = module.nodes(graph).flat_map(|node| module[node].outputs.iter().flatten().copied());
        let constants = module.weights(graph).filter(|&value| module[value].def == Def::Constant);
        let mut values = list(self.meter, results.chain(constants).map(|value| value.0))?;
        values.retain(|&value| module[ValueId(value)].uses.is_empty());
        Ok(values)
    }

    fn function_calls(&mut self, graph: u32) -> HostResult<Vec<u32>> {
        let graph = self.host.graph(graph)?;
        if self.host.module.header.functions.is_empty() {
            return Ok(Vec::new());
        }
        let mut nodes = list(self.meter, self.host.module.nodes(graph).map(|node| node.0))?;
        let (module, functions) = self.host.functions(self.meter)?;
        nodes.retain(|&node| functions.defines(&module[NodeId(node)].op));
        Ok(nodes)
    }

    fn find_value(&mut self, name: String) -> HostResult<Option<u32>> {
        let module = &self.host.module;
        self.meter.charge_each(module.value_bound(), FUEL_PER_VISIT + name.len() as u64 / 16)?;
        // Of values that share a name, an input or output is the one that a file would show under it.
        let ports = module[Module::MAIN].inputs.iter().chain(&module[Module::MAIN].outputs).copied();
        let matches = |&id: &ValueId| module.value(id).is_ok_and(|it| it.graph == Module::MAIN && it.name == name);
        let found = ports.chain((0..module.value_bound() as u32).map(ValueId)).find(matches);
        Ok(found.filter(|_| !name.is_empty()).map(|value| value.0))
    }

    fn node_exists(&mut self, node: u32) -> HostResult<bool> {
        Ok(self.host.module.node(NodeId(node)).is_ok())
    }

    fn describe_nodes(&mut self, nodes: Vec<u32>) -> HostResult<Vec<NodeInfo>> {
        // The list may name one large node many times, so the size of the whole answer is checked first.
        self.meter.charge_each(nodes.len(), FUEL_PER_VISIT)?;
        let mut bytes = 0usize;
        for &node in &nodes {
            let node = &self.host.module[self.host.node(node)?];
            let own = node.op.domain.len() + node.op.name.len() + 8 * (node.inputs.len() + node.outputs.len());
            bytes = bytes.saturating_add(2 * size_of::<NodeInfo>() + own);
        }
        charge_copy(self.meter, bytes)?;
        let ids = |values: &[Option<ValueId>]| values.iter().map(|value| value.map(|value| value.0)).collect();
        let describe = |node: u32| {
            let node = &self.host.module[NodeId(node)];
            NodeInfo { operator: node.op.to_string(), inputs: ids(&node.inputs), outputs: ids(&node.outputs) }
        };
        Ok(nodes.into_iter().map(describe).collect())
    }

    fn node_name(&mut self, node: u32) -> HostResult<String> {
        text(self.meter, &self.host.module[self.host.node(node)?].name)
    }

    fn node_graph(&mut self, node: u32) -> HostResult<u32> {
        Ok(self.host.module[self.host.node(node)?].graph.0)
    }

    fn subgraphs(&mut self, node: u32) -> HostResult<Vec<u32>> {
        list(self.meter, self.host.module[self.host.node(node)?].attributes.graphs().map(|graph| graph.0))
    }

    fn get_subgraph(&mut self, node: u32, name: String) -> HostResult<Option<u32>> {
        let attributes = &self.host.module[self.host.node(node)?].attributes;
        self.meter.charge_each(attributes.0.len() + name.len(), 1)?;
        Ok(attributes.get(&name).and_then(|value| Some(value.graphs().first()?.0)))
    }

    fn attributes(&mut self, node: u32) -> HostResult<Vec<Attribute>> {
        let mut plain = Vec::new();
        for attribute in &self.host.module[self.host.node(node)?].attributes.0 {
            if let Some(value) = AttributeValue::from_ir(self.meter, &attribute.value)? {
                plain.push(Attribute { name: text(self.meter, &attribute.name)?, value });
            }
        }
        Ok(plain)
    }

    fn get_attribute(&mut self, node: u32, name: String) -> HostResult<Option<AttributeValue>> {
        let attributes = &self.host.module[self.host.node(node)?].attributes;
        self.meter.charge_each(attributes.0.len() + name.len(), 1)?;
        match attributes.get(&name) {
            // The pass would take it for the default.
            Some(ir::AttributeValue::Ref(parameter, _)) => Err(ErrorKind::misuse(format!(
                "attribute {name:?} refers to the function's attribute {parameter:?}, so it has no value here"
            ))),
            value => Ok(value.map(|value| AttributeValue::from_ir(self.meter, value)).transpose()?.flatten()),
        }
    }

    fn fingerprint(&mut self, node: u32) -> HostResult<Option<u64>> {
        self.host.refresh_if_outdated(self.meter)?;
        equivalence::fingerprint(self.host, self.meter, self.host.node(node)?)
    }

    fn interchangeable(&mut self, a: u32, b: u32) -> HostResult<bool> {
        self.host.refresh_if_outdated(self.meter)?;
        equivalence::interchangeable(self.host, self.meter, self.host.node(a)?, self.host.node(b)?)
    }

    fn value_exists(&mut self, value: u32) -> HostResult<bool> {
        Ok(self.host.value(value).is_ok())
    }

    fn value_name(&mut self, value: u32) -> HostResult<String> {
        text(self.meter, &self.host.module[self.host.value(value)?].name)
    }

    fn producer(&mut self, value: u32) -> HostResult<Option<u32>> {
        Ok(self.host.module[self.host.value(value)?].producer().map(|node| node.0))
    }

    fn consumers(&mut self, value: u32) -> HostResult<Vec<u32>> {
        let reader = |place: &Use| if let Use::Input(node, _) = place { Some(node.0) } else { None };
        list(self.meter, self.host.module[self.host.value(value)?].uses.iter().filter_map(reader))
    }

    fn use_count(&mut self, value: u32) -> HostResult<u32> {
        Ok(self.host.module[self.host.value(value)?].uses.len() as u32)
    }

    fn is_output(&mut self, value: u32) -> HostResult<bool> {
        let value = &self.host.module[self.host.value(value)?];
        self.meter.charge_each(value.uses.len(), 1)?;
        Ok(value.is_output())
    }

    fn has_default(&mut self, value: u32) -> HostResult<bool> {
        let value = &self.host.module[self.host.value(value)?];
        Ok(value.def == Def::Input && value.weight.is_some())
    }

    fn element_type(&mut self, value: u32) -> HostResult<u32> {
        Ok(self.host.fact(self.meter, value)?.dtype() as u32)
    }

    fn shape(&mut self, value: u32) -> HostResult<Option<Vec<Dimension>>> {
        let Some(dims) = self.host.fact(self.meter, value)?.dims() else { return Ok(None) };
        Ok(Some(Dimension::list(self.meter, dims)?))
    }

    fn elements(&mut self, value: u32) -> HostResult<Option<Vec<Dimension>>> {
        let Some(elements) = self.host.fact(self.meter, value)?.elements() else { return Ok(None) };
        Ok(Some(Dimension::list(self.meter, &elements)?))
    }

    fn is_constant(&mut self, value: u32) -> HostResult<bool> {
        Ok(self.host.fact(self.meter, value)?.constant().is_some())
    }

    fn constant(&mut self, value: u32) -> HostResult<Option<Tensor>> {
        let tensor = self.host.fact(self.meter, value)?.constant();
        Ok(tensor.map(|tensor| Tensor::from_ir(self.meter, tensor)).transpose()?.flatten())
    }

    fn constant_array(&mut self, value: u32) -> HostResult<u64> {
        let tensor = self.host.fact(self.meter, value)?.constant().filter(|tensor| tensor.dtype() != DType::String);
        let Some(tensor) = tensor.cloned() else { return Ok(0) };
        let mut arrays = self.host.arrays.with(self.meter);
        let array = arrays.weight(&tensor)?;
        Ok(arrays.insert(array)?)
    }

    fn constant_integers(&mut self, value: u32) -> HostResult<Option<Vec<i64>>> {
        widened(self.host, self.meter, value, ir::Tensor::to_i64s)
    }

    fn constant_reals(&mut self, value: u32) -> HostResult<Option<Vec<f64>>> {
        widened(self.host, self.meter, value, ir::Tensor::to_f64s)
    }

    fn constant_range(&mut self, value: u32) -> HostResult<Option<(f64, f64)>> {
        let Some(tensor) = self.host.fact(self.meter, value)?.constant() else { return Ok(None) };
        weights::range(tensor, self.meter)
    }

    fn duplicate_constants(&mut self) -> HostResult<Vec<(u32, u32)>> {
        weights::duplicates(&self.host.module, self.meter)
    }

    fn compile_pattern(&mut self, text: String) -> HostResult<u32> {
        self.host.patterns.compile(self.meter, text)
    }

    fn pattern_names(&mut self, pattern: u32) -> HostResult<Vec<String>> {
        self.host.patterns.get(pattern)?.names().iter().map(|name| text(self.meter, name)).collect()
    }

    fn match_at(&mut self, pattern: u32, root: u32) -> HostResult<Option<Found>> {
        let root = self.host.node(root)?;
        patterns::match_at(self.host, self.meter, pattern, root)
    }

    fn search(&mut self, graph: u32, pattern: u32) -> HostResult<u32> {
        patterns::search(self.host, self.meter, graph, pattern)
    }

    fn next_match(&mut self, search: u32) -> HostResult<Option<Found>> {
        patterns::next_match(self.host, self.meter, search)
    }
}

/// Collects ids for the guest, and charges for each.
fn list(meter: &mut Meter, ids: impl Iterator<Item = u32>) -> HostResult<Vec<u32>> {
    let ids = Vec::from_iter(ids);
    meter.charge_each(ids.len(), FUEL_PER_VISIT)?;
    Ok(ids)
}

/// A constant's elements, converted to 64 bits.
fn widened<T>(
    editor: &mut Editor,
    meter: &mut Meter,
    value: u32,
    widen: fn(&ir::Tensor) -> Option<Vec<T>>,
) -> HostResult<Option<Vec<T>>> {
    let Some(tensor) = editor.fact(meter, value)?.constant() else { return Ok(None) };
    charge_copy(meter, tensor.len().saturating_mul(size_of::<T>()))?;
    Ok(widen(&load(meter, tensor)?))
}
