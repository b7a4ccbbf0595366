//! Adds nodes.

use tensorcell_ir::{Attributes, Name, NodeSpec};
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
        // ONNX's checker wants a call to take every result of its function.
        let function = self.function(meter, &spec.op)?;
        let results = function.map_or(0, |function| self.module[function.body].outputs.len());
        meter.allocate(VALUE_BYTES * results.saturating_sub(outputs))?;
        spec.outputs.resize(outputs.max(results), Some(Name::default()));
        self.refresh_if_outdated(meter)?;
        let node = with_metered_rules(&self.rules, meter, |rules| self.module.add_node(graph, spec, rules))?;
        let node = node.map_err(ErrorKind::misuse)?;
        if has_subgraphs {
            self.settle_subgraphs(meter, node)?;
        } else if !self.module[node].op.domain.is_empty() {
            self.infer_call(meter, node)?;
        }
        Ok(self.module[node].outputs.iter().flatten().take(outputs).map(|value| value.0).collect())
    }
}
