//! Subgraphs that cannot run with the model's shapes, and that a run need not enter.
//!
//! ONNX's checker and onnxruntime infer shapes in every branch, and refuse the whole model if they find an error in
//! one. Fixing dimensions and constant folding show them more shapes. So a node that fails on its inputs' shapes gets
//! those inputs through an `Expand` that changes nothing, but whose target shape is known only at run time. The branch
//! then fails when it is taken, as it did before.

use foldhash::HashMap;
use tensorcell_ir::{DType, Def, Error, Fact, GraphId, Module, NodeId, NodeSpec, Site, Tensor, Use, ValueId};

use crate::Registry;

/// The first opset in which `Equal`, `Cast` and `Tile` have today's form.
const FIRST_OPSET: i64 = 7;

impl Registry {
    /// The first node that fails its type rule and that every run of `graph` reaches, through branches whose conditions
    /// are known. One that breaks its schema does not count, since other runtimes may take it.
    pub fn unavoidable_fault(&self, module: &Module, graph: GraphId) -> Option<NodeId> {
        module.nodes(graph).find_map(|id| {
            let node = &module[id];
            if node.type_error.is_some() {
                return (!module.breaks_schema(id, self)).then_some(id);
            }
            let condition = node.inputs.first().copied().flatten().filter(|_| node.op.is("If"))?;
            let taken = if module[condition].fact.ints()? == [0] { "else_branch" } else { "then_branch" };
            self.unavoidable_fault(module, *node.attributes.get(taken)?.graphs().first()?)
        })
    }

    /// Defers each shape error in a subgraph until the subgraph runs. The module's types must be inferred.
    pub fn defer_shape_errors(&self, module: &mut Module) -> Result<(), Error> {
        let bound = module.node_bound();
        self.defer_errors(module, &|_| true)?;
        if module.node_bound() > bound {
            module.repair_declarations(self);
        }
        Ok(())
    }

    /// `is_rank_certain` tells whether a value has its inferred rank in every run.
    pub(super) fn defer_errors(
        &self,
        module: &mut Module,
        is_rank_certain: &dyn Fn(ValueId) -> bool,
    ) -> Result<(), Error> {
        if module.header.opsets.version("") < Some(FIRST_OPSET) {
            return Ok(());
        }
        Deferral { module, registry: self, is_rank_certain, lists: HashMap::default() }.defer_within(Module::MAIN)
    }
}

/// Reuses the nodes and constants that exist, since no pass follows to merge duplicates.
struct Deferral<'a> {
    module: &'a mut Module,
    registry: &'a Registry,
    is_rank_certain: &'a dyn Fn(ValueId) -> bool,
    lists: HashMap<Vec<i64>, ValueId>,
}

impl Deferral<'_> {
    /// Goes in order, since a node that no longer fails gives shapes on which the next may.
    fn defer_within(&mut self, graph: GraphId) -> Result<(), Error> {
        for node in Vec::from_iter(self.module.nodes(graph)) {
            for subgraph in Vec::from_iter(self.module[node].attributes.graphs()) {
                self.defer_within(subgraph)?;
            }
            let Some(source) = self.module[node].type_error.as_ref().and_then(|_| run_time_scalar(self.module, graph))
            else {
                continue;
            };
            for index in inputs_to_hide(self.module, node, self.registry) {
                let one = self.computed_one(graph, source)?;
                let input = self.module[node].inputs[index].expect("only inputs with a shape are hidden");
                let hidden = self.hide(graph, input, one)?;
                self.module.set_input(node, index, Some(hidden))?;
            }
            self.module.refresh(self.registry);
        }
        Ok(())
    }

    /// A copy of `input`, whose shape depends on the list `one`.
    fn hide(&mut self, graph: GraphId, input: ValueId, one: ValueId) -> Result<ValueId, Error> {
        // Opset 7 has no `Expand`. There a `Reshape` serves, whose zeros keep the sizes.
        let (op, neutral) =
            if self.module.header.opsets.version("") > Some(7) { ("Expand", 1i64) } else { ("Reshape", 0) };
        let sizes = if (self.is_rank_certain)(input) {
            self.list(vec![neutral; self.module[input].fact.dims().map_or(0, <[_]>::len)])?
        } else {
            self.find_or_add(graph, NodeSpec::new("Shape", [input]))?
        };
        let target = self.find_or_add(graph, NodeSpec::new("Tile", [sizes, one]))?;
        self.find_or_add(graph, NodeSpec::new(op, [input, target]))
    }

    /// The list `[1]`, computed from `source`.
    fn computed_one(&mut self, graph: GraphId, source: ValueId) -> Result<ValueId, Error> {
        let holds = self.find_or_add(graph, NodeSpec::new("Equal", [source, source]))?;
        let number = self.find_or_add(graph, NodeSpec::new("Cast", [holds]).with("to", DType::I64 as i64))?;
        if (self.is_rank_certain)(source) && self.module[number].fact.dims().is_some_and(|dims| dims.len() == 1) {
            return Ok(number);
        }
        let shape = self.list(vec![-1])?;
        self.find_or_add(graph, NodeSpec::new("Reshape", [number, shape]))
    }

    /// A constant of the main graph, which takes the place of its copies in subgraphs.
    fn list(&mut self, elements: Vec<i64>) -> Result<ValueId, Error> {
        if let Some(&list) = self.lists.get(&elements) {
            return Ok(list);
        }
        let module = &mut *self.module;
        let tensor = Tensor::vector(elements.clone());
        let weights = module.graphs_within(Module::MAIN).into_iter().flat_map(|graph| module.weights(graph));
        let (outer, inner): (Vec<_>, Vec<_>) = weights
            .filter(|&weight| module[weight].def == Def::Constant && module.constant(weight) == Some(&tensor))
            .partition(|&weight| module[weight].graph == Module::MAIN);
        let list = match outer.first() {
            Some(&list) => list,
            None => module.add_constant(Module::MAIN, tensor)?,
        };
        for copy in inner {
            if !module[copy].is_output() {
                module.replace_uses(copy, list)?;
                module.remove_constant(copy)?;
            }
        }
        self.lists.insert(elements, list);
        Ok(list)
    }

    /// The result of such a node in `graph`.
    fn find_or_add(&mut self, graph: GraphId, spec: NodeSpec) -> Result<ValueId, Error> {
        let module = &*self.module;
        let uses = spec.inputs.iter().flatten().map(|&input| &module[input].uses).min_by_key(|uses| uses.len());
        let found = uses.into_iter().flatten().find_map(|usage| {
            let &Use::Input(node, _) = usage else { return None };
            let node = &module[node];
            let is_same =
                node.op == spec.op && node.inputs == spec.inputs && node.attributes.identical(&spec.attributes);
            node.outputs.first().copied().flatten().filter(|_| is_same && node.graph == graph)
        });
        if let Some(found) = found {
            return Ok(found);
        }
        let node = self.module.add_node(graph, spec, self.registry)?;
        Ok(self.module[node].outputs[0].expect("the node was given one output"))
    }
}

/// The inputs without whose shapes the node passes its rule: the computed ones if that is enough, or else all. None,
/// if the fault is not one of shapes.
fn inputs_to_hide(module: &Module, id: NodeId, registry: &Registry) -> Vec<usize> {
    let node = &module[id];
    let facts = Vec::from_iter(node.inputs.iter().map(|input| input.map(|input| &*module[input].fact)));
    let passes_without = |hidden: &Vec<usize>| {
        let mut facts = Vec::from_iter(facts.iter().map(|fact| fact.cloned()));
        for &index in hidden {
            facts[index] = facts[index].take().map(|fact| Fact::from(fact.ty.without_shapes()));
        }
        let site = Site {
            op: &node.op,
            version: module.header.opsets.version(&node.op.domain).unwrap_or(0),
            attributes: &node.attributes,
            inputs: &Vec::from_iter(facts.iter().map(Option::as_ref)),
            outputs: node.outputs.len(),
            module: Some(module),
        };
        registry.facts(&site).is_ok()
    };
    let shaped = Vec::from_iter((0..facts.len()).filter(|&index| facts[index].and_then(Fact::dims).is_some()));
    let computed = shaped.iter().copied().filter(|&index| facts[index].and_then(Fact::constant).is_none()).collect();
    [computed, shaped].into_iter().find(passes_without).unwrap_or_default()
}

/// The condition or the counter of a node around this graph. One that no optimiser can fold comes first.
fn run_time_scalar(module: &Module, mut graph: GraphId) -> Option<ValueId> {
    let mut fallback = None;
    while let Some(parent) = module[graph].parent {
        let scalar = match &module[parent].op {
            op if op.is("If") => module[parent].inputs.first().copied().flatten(),
            op if op.is("Loop") => module[graph].inputs.first().copied(),
            _ => None,
        };
        let is_comparable = |&scalar: &ValueId| matches!(module[scalar].fact.dtype(), DType::Bool | DType::I64);
        let scalar = scalar.filter(is_comparable);
        if scalar.is_some_and(|scalar| module[scalar].fact.ints().is_none()) {
            return scalar;
        }
        fallback = fallback.or(scalar);
        graph = module[parent].graph;
    }
    fallback
}
