//! Keeps the calls of a model's functions and the functions themselves consistent.

use foldhash::HashSet;
use tensorcell_ir::{Function, Module, NodeId, Op, Type};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use super::VALUE_BYTES;
use super::functions::charge_inlined_node;
use crate::editor::{Editor, FUEL_PER_EDIT, FUEL_PER_VISIT};
use crate::inference::with_metered_rules;

impl Editor {
    /// The function that defines an operator.
    pub(super) fn function(&self, meter: &mut Meter, op: &Op) -> HostResult<Option<&Function>> {
        let functions = if op.domain.is_empty() { &[][..] } else { &self.module.header.functions[..] };
        meter.charge_each(functions.len(), 2)?;
        Ok(functions.iter().find(|function| function.op == *op))
    }

    /// Gives types to the results of a node, if it calls a function and has no type rule.
    pub(super) fn infer_call(&mut self, meter: &mut Meter, node: NodeId) -> HostResult<()> {
        let module = &self.module;
        if module[node].outputs.iter().flatten().any(|&result| module[result].fact.ty != Type::Unknown) {
            return Ok(());
        }
        self.declare_results(meter, node)
    }

    /// Declares a call's results as the function's body gives them, and refuses arguments that it cannot take.
    fn declare_results(&mut self, meter: &mut Meter, call: NodeId) -> HostResult<()> {
        let module = &self.module;
        let Some(function) = self.function(meter, &module[call].op)?.cloned() else { return Ok(()) };
        let weights = module.weights(function.body).count();
        meter.charge_each(self.size_of_graph(function.body) + weights, FUEL_PER_EDIT)?;
        meter.allocate(VALUE_BYTES * weights)?;
        for node in module.expansion(call, &function).map_while(Result::ok) {
            charge_inlined_node(meter, module, call, &function, node)?;
        }
        with_metered_rules(&self.rules, meter, |rules| self.module.infer_call(call, &function, rules))?
            .map_err(ErrorKind::misuse)
    }

    /// Checks the calls that were there before their function was defined, or before an input got another element type
    /// or rank, and declares their results anew.
    pub(crate) fn update_calls(&mut self, meter: &mut Meter) -> HostResult<()> {
        let redefined = std::mem::take(&mut self.redefined_functions);
        let module = &self.module;
        if module.header.functions.is_empty() || (redefined.is_empty() && !self.interface.retypes_calls) {
            return Ok(());
        }
        meter.charge_each(module.node_bound(), 5 * FUEL_PER_VISIT)?;
        let table = module.function_table();
        let roots = module.header.functions.iter().map(|function| function.body).chain([Module::MAIN]);
        let nodes = roots.flat_map(|root| module.graphs_within(root)).flat_map(|graph| module.nodes(graph));
        for call in Vec::from_iter(nodes.filter(|&node| table.contains_key(&module[node].op))) {
            let module = &self.module;
            let node = &module[call];
            let body = &module[module.header.functions[table[&node.op]].body];
            let fits = node.inputs.len() <= body.inputs.len() && node.outputs.len() == body.outputs.len();
            if redefined.contains(&node.op) && !fits {
                return Err(ErrorKind::misuse(format!(
                    "{} has {} inputs and {} outputs, but its function now has {} and {}",
                    module.describe_node(call),
                    node.inputs.len(),
                    node.outputs.len(),
                    body.inputs.len(),
                    body.outputs.len(),
                )));
            }
            if module.root_of(node.graph) == Module::MAIN && node.attributes.graphs().next().is_none() {
                self.refresh(meter)?;
                self.declare_results(meter, call)?;
            }
        }
        Ok(())
    }

    /// Refuses new nodes that make a function call itself, which ONNX forbids.
    pub(crate) fn check_recursion(&self, meter: &mut Meter, new_nodes: &[NodeId]) -> HostResult<()> {
        let module = &self.module;
        let calls = new_nodes.iter().map(|&node| &module[node]).filter(|node| !node.op.domain.is_empty());
        let callers = HashSet::from_iter(calls.map(|node| module.root_of(node.graph)).filter(|&it| it != Module::MAIN));
        if callers.is_empty() {
            return Ok(());
        }
        meter.charge_each(module.node_bound(), 5 * FUEL_PER_VISIT)?;
        let mut sizes = module.header.functions.iter().zip(module.expanded_sizes());
        match sizes.find(|(function, size)| size.is_none() && callers.contains(&function.body)) {
            Some((function, _)) => {
                Err(ErrorKind::misuse(format!("function {} would call itself, or a function that does", function.op)))
            }
            None => Ok(()),
        }
    }
}
