//! The bodies of functions, for a pass that visits them.

use foldhash::HashSet;
use tensorcell_ir::{GraphId, NodeId};
use tensorcell_ops::Functions;
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use crate::editor::{Editor, FUEL_PER_VISIT};
use crate::inference::with_metered_rules;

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

    /// Updates the imports and the attributes of the functions that got new nodes.
    pub fn update_functions(&mut self, new_nodes: impl Iterator<Item = NodeId>) {
        let module = &mut self.module;
        if module.header.functions.is_empty() {
            return;
        }
        let roots =
            HashSet::from_iter(new_nodes.filter_map(|node| Some(module.root_of(module.node(node).ok()?.graph))));
        for index in 0..module.header.functions.len() {
            if roots.contains(&module.header.functions[index].body) {
                module.update_function(index);
            }
        }
    }
}
