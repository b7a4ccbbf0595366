//! Adds nodes.

use tensorcell_ir::{Attributes, DType, Name, NodeId, NodeSpec, TensorType, Type};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use super::{MAX_ATTRIBUTES, NODE_BYTES, VALUE_BYTES, at_most};
use crate::editor::{Editor, FUEL_PER_EDIT};
use crate::imports::data::charge_name;
use crate::inference::with_metered_rules;
use crate::wit::graph::Attribute;

pub(in crate::imports) fn attributes_into_ir(meter: &mut Meter, given: Vec<Attribute>) -> HostResult<Attributes> {
    at_most(given.len(), MAX_ATTRIBUTES, "attributes on a node")?;
    let mut attributes = Attributes::default();
    for Attribute { name, value } in given {
        charge_name(meter, &name)?;
        attributes.set(name, value.into_ir(meter)?);
    }
    Ok(attributes)
}

impl Editor {
    /// Returns the new node's results.
    pub(in crate::imports) fn add_node(
        &mut self,
        meter: &mut Meter,
        graph: u32,
        operator: &str,
        inputs: Vec<Option<u32>>,
        attributes: Attributes,
        outputs: u32,
    ) -> HostResult<Vec<u32>> {
        let graph = self.graph(graph)?;
        let outputs = outputs as usize;
        meter.charge_each(3 + inputs.len() + outputs, FUEL_PER_EDIT)?;
        charge_name(meter, operator)?;
        meter.allocate(NODE_BYTES + 32 * inputs.len())?;
        meter.allocate(VALUE_BYTES.saturating_mul(outputs))?;

        let inputs = inputs.into_iter().map(|input| input.map(|input| self.value(input)).transpose());
        let mut spec = NodeSpec { attributes, ..NodeSpec::new(operator, inputs.collect::<HostResult<Vec<_>>>()?) };
        if outputs == 0 || spec.op.name.is_empty() {
            return Err(ErrorKind::misuse("a node needs an operator and at least one output"));
        }
        let has_subgraphs = spec.attributes.graphs().next().is_some();
        // The inputs of a `Loop` count even if they are omitted.
        while spec.inputs.last() == Some(&None) && !spec.op.is("Loop") {
            spec.inputs.pop();
        }
        spec.outputs.resize(outputs, Some(Name::default()));
        self.refresh_if_outdated(meter)?;
        let node = with_metered_rules(&self.rules, meter, |rules| self.module.add_node(graph, spec, rules))?;
        let node = node.map_err(ErrorKind::misuse)?;
        if has_subgraphs {
            self.declare_loop_controls(node);
            self.outdated = true;
        } else if !self.module[node].op.domain.is_empty() {
            self.infer_call(meter, node)?;
        }
        Ok(self.module[node].outputs.iter().flatten().map(|value| value.0).collect())
    }

    /// onnxruntime needs a shape for the counter and the condition that a `Loop`'s body takes.
    fn declare_loop_controls(&mut self, node: NodeId) {
        let module = &mut self.module;
        let Some(body) = module[node].attributes.graphs().next().filter(|_| module[node].op.is("Loop")) else { return };
        for (input, dtype) in module[body].inputs.clone().into_iter().zip([DType::I64, DType::Bool]) {
            if module[input].declared.as_ref().and_then(|declared| declared.tensor()?.dims.as_ref()).is_none() {
                module.declare(input, Some(TensorType::new(dtype, []).into()));
            }
        }
    }

    /// Gives types to the results of a new node, if it calls a function and has no type rule.
    fn infer_call(&mut self, meter: &mut Meter, node: NodeId) -> HostResult<()> {
        let module = &self.module;
        if module[node].outputs.iter().flatten().any(|&result| module[result].fact.ty != Type::Unknown) {
            return Ok(());
        }
        meter.charge_each(module.header.functions.len(), 2)?;
        let function = module.header.functions.iter().find(|function| function.op == module[node].op);
        let Some(function) = function.cloned() else { return Ok(()) };
        let size = self.size_of_graph(function.body) + module.weights(function.body).count();
        meter.charge_each(size, FUEL_PER_EDIT)?;
        meter.allocate(size * (NODE_BYTES + VALUE_BYTES))?;
        with_metered_rules(&self.rules, meter, |rules| self.module.infer_call(node, &function, rules))?
            .map_err(ErrorKind::misuse)
    }
}
