//! The WIT interface `structure`: subgraphs, functions, and other models.

mod copies;
mod files;

use tensorcell_ir::{self as ir, AttributeValue, Attributes, Op};
use tensorcell_plugin::is_standard_domain;
use tensorcell_sandbox::{ErrorKind, HostResult, Metered};

pub(crate) use self::files::LoadedFiles;
use super::data::{charge_kept, charge_name, text};
use super::edit::{MAX_ATTRIBUTES, MAX_OPSETS, at_most, attributes_into_ir};
use crate::editor::{Editor, FUEL_PER_EDIT, FUEL_PER_VISIT};
use crate::wit;
use crate::wit::graph::Attribute;
use crate::wit::structure::{Reference, Subgraph};

impl wit::structure::Host for Metered<'_, Editor> {
    fn new_graph(&mut self, outer: Option<u32>) -> HostResult<u32> {
        let outer = outer.map(|outer| self.host.graph(outer)).transpose()?;
        self.meter.charge(FUEL_PER_EDIT)?;
        self.meter.allocate(2 * size_of::<ir::Graph>())?;
        Ok(self.host.module.new_graph(outer).map_err(ErrorKind::misuse)?.0)
    }

    fn add_nested_node(
        &mut self,
        graph: u32,
        operator: String,
        inputs: Vec<Option<u32>>,
        attributes: Vec<Attribute>,
        subgraphs: Vec<Subgraph>,
        references: Vec<Reference>,
        outputs: u32,
    ) -> HostResult<Vec<u32>> {
        at_most(attributes.len() + subgraphs.len() + references.len(), MAX_ATTRIBUTES, "attributes on a node")?;
        let mut attributes = attributes_into_ir(self.meter, attributes)?;
        for Subgraph { name, graph } in subgraphs {
            let graph = self.host.graph(graph)?;
            charge_name(self.meter, &name)?;
            self.meter.charge_each(self.host.size_of_graph(graph), 5 * FUEL_PER_VISIT)?;
            attributes.set(name, graph);
        }
        for Reference { name, parameter, kind } in references {
            charge_name(self.meter, &name)?;
            charge_name(self.meter, &parameter)?;
            if parameter.is_empty() || !matches!(kind, 1..=4 | 6..=8) {
                return Err(ErrorKind::misuse("a reference needs a name, and the type of a plain attribute"));
            }
            attributes.set(name, AttributeValue::Ref(parameter.into(), kind as i32));
        }
        self.host.add_node(self.meter, graph, &operator, inputs, attributes, outputs)
    }

    fn copy_graph(&mut self, source: u32, target: u32, inputs: Vec<Option<u32>>) -> HostResult<Vec<u32>> {
        copies::copy_graph(self.host, self.meter, source, target, inputs)
    }

    fn define_function(&mut self, operator: String, body: u32, defaults: Vec<Attribute>) -> HostResult<()> {
        let body = self.host.graph(body)?;
        charge_name(self.meter, &operator)?;
        charge_kept(self.meter, 4 * size_of::<ir::Function>())?;
        let functions = &self.host.module.header.functions;
        self.meter.charge_each(functions.len() + self.host.size_of_graph(body), 5 * FUEL_PER_VISIT)?;
        let defaults: Attributes = attributes_into_ir(self.meter, defaults)?;
        let op = Op::from(operator.as_str());
        if op.name.is_empty() || is_standard_domain(&op.domain) {
            return Err(ErrorKind::misuse(format!("function {op} needs a domain of your own, as in com.acme.Block")));
        }
        if functions.iter().any(|function| function.op == op && self.host.is_new_graph(function.body)) {
            return Err(ErrorKind::misuse(format!("the pass has defined function {op} already")));
        }
        if self.host.module.count(&op) > 0 {
            self.host.redefined_functions.insert(op.clone());
        }
        self.host.module.define_function(op, body, defaults).map_err(ErrorKind::misuse)?;
        self.host.functions = None;
        at_most(self.host.module.header.opsets.0.len(), MAX_OPSETS, "imported domains")
    }

    fn function_of(&mut self, graph: u32) -> HostResult<Option<String>> {
        let module = &self.host.module;
        let root = module.root_of(self.host.graph(graph)?);
        if root == ir::Module::MAIN {
            return Ok(None);
        }
        self.meter.charge_each(module.header.functions.len(), 1)?;
        let function = module.header.functions.iter().find(|function| function.body == root);
        function.map(|function| text(self.meter, &function.op.to_string())).transpose()
    }

    fn references(&mut self, node: u32) -> HostResult<Vec<Reference>> {
        let mut references = Vec::new();
        for attribute in &self.host.module[self.host.node(node)?].attributes.0 {
            self.meter.charge(FUEL_PER_VISIT)?;
            if let AttributeValue::Ref(parameter, kind) = &attribute.value {
                let name = text(self.meter, &attribute.name)?;
                references.push(Reference { name, parameter: text(self.meter, parameter)?, kind: *kind as u32 });
            }
        }
        Ok(references)
    }

    fn load_model(&mut self, path: String) -> HostResult<Result<u32, String>> {
        files::with_file(self, &path, files::load_model)
    }

    fn load_arrays(&mut self, path: String) -> HostResult<Result<Vec<(String, u64)>, String>> {
        files::with_file(self, &path, files::load_arrays)
    }
}

impl Editor {
    /// The nodes of a graph and of those nested in it, and their operands.
    pub(super) fn size_of_graph(&self, graph: ir::GraphId) -> usize {
        let nodes = self.module.graphs_within(graph).into_iter().flat_map(|graph| self.module.nodes(graph));
        nodes.map(|node| 1 + self.module[node].inputs.len()).sum()
    }
}
