//! The bodies of functions, for a pass that visits or defines them.

use foldhash::HashSet;
use tensorcell_ir::{EditRules, GraphId, Module, NodeId, NodeSpec, Tensor, Weight};
use tensorcell_ops::Functions;
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use crate::editor::{Editor, FUEL_PER_VISIT};
use crate::inference::with_metered_rules;

/// A function's constants are saved as `Constant` nodes, which hold only floats before this opset.
pub(crate) const CONSTANTS_OF_ANY_TYPE: i64 = 9;

impl Editor {
    /// Opens the bodies to the pass, and infers their types. Returns them, each with the graphs nested in it.
    ///
    /// The pass sees one version of each domain, so a body must mean the same at the model's, as ONNX requires.
    pub fn open_function_bodies(&mut self, meter: &mut Meter) -> HostResult<Vec<GraphId>> {
        meter.charge_each(self.module.node_bound(), 5 * FUEL_PER_VISIT)?;
        self.visits_functions = true;
        let module = &self.module;
        let functions = Functions::of(module);
        let mut graphs = Vec::new();
        for function in &module.header.functions {
            let within = module.graphs_within(function.body);
            let mut imports = module.header.opsets.clone();
            let mut nodes = within.iter().flat_map(|&graph| module.nodes(graph));
            if let Err(why) = nodes.try_for_each(|node| functions.admit(module, function, node, &mut imports)) {
                return Err(ErrorKind::failed(&format!("function {} cannot be visited: {why}", function.op)));
            }
            graphs.extend(within);
        }
        let bodies = Vec::from_iter(module.header.functions.iter().map(|function| function.body));
        with_metered_rules(&self.rules, meter, |rules| {
            bodies.into_iter().for_each(|body| self.module.infer_body(body, rules));
        })?;
        Ok(graphs)
    }

    /// Checks the functions that are new or got new nodes, and updates their constants, imports and attributes.
    pub fn update_functions(&mut self, meter: &mut Meter, new_nodes: impl Iterator<Item = NodeId>) -> HostResult<()> {
        if self.module.header.functions.is_empty() {
            return Ok(());
        }
        let new_nodes = Vec::from_iter(new_nodes.filter(|&node| self.module.node(node).is_ok()));
        self.check_recursion(meter, &new_nodes)?;
        let roots = HashSet::from_iter(new_nodes.iter().map(|&node| self.module.root_of(self.module[node].graph)));
        let holds_only_floats = self.module.header.opsets.version("").is_some_and(|it| it < CONSTANTS_OF_ANY_TYPE);
        for index in 0..self.module.header.functions.len() {
            let body = self.module.header.functions[index].body;
            if !roots.contains(&body) && !self.is_new_graph(body) {
                continue;
            }
            if holds_only_floats {
                let constants = self.module.weights(body).filter_map(|value| self.module[value].fact.constant());
                meter.allocate(
                    constants.map(|tensor| size_of::<f64>() * tensor.shape().iter().product::<usize>()).sum(),
                )?;
                store_as_floats(&mut self.module, body, &*self.rules).map_err(ErrorKind::misuse)?;
            }
            self.module.update_function(index);
        }
        Ok(())
    }
}

/// Replaces each constant of integers or booleans by a `Cast` of the same numbers in float64.
pub(crate) fn store_as_floats(module: &mut Module, graph: GraphId, rules: &dyn EditRules) -> Result<(), String> {
    for value in Vec::from_iter(module.weights(graph)) {
        let Some(Weight::Dense(tensor)) = module[value].weight.clone() else { continue };
        let Some(integers) = tensor.to_i64s() else { continue };
        if let Some(large) = integers.iter().find(|integer| integer.unsigned_abs() > 1 << f64::MANTISSA_DIGITS) {
            return Err(format!("before opset {CONSTANTS_OF_ANY_TYPE}, a function cannot hold the integer {large}"));
        }
        let mut replace = || {
            let floats = Tensor::new(tensor.shape(), integers.iter().map(|&integer| integer as f64).collect())?;
            let floats = module.add_constant(graph, floats)?;
            let cast = NodeSpec::new("Cast", [floats]).with("to", tensor.dtype() as i64);
            let cast = module.add_node(graph, cast, rules)?;
            module.replace_uses(value, module[cast].outputs[0].expect("the node was given one output"))?;
            module.remove_constant(value)
        };
        replace().map_err(|error| error.to_string())?;
    }
    Ok(())
}
