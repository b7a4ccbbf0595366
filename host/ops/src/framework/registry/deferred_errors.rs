//! Subgraphs that cannot run with the model's shapes, and that a run need not enter.
//!
//! ONNX's checker and onnxruntime infer shapes in every branch, and refuse the whole model if they find an error in
//! one. Fixing dimensions and constant folding show them more shapes. So a node that fails on its inputs' shapes gets
//! those inputs through an `Expand` that changes nothing, but whose target shape is known only at run time. The branch
//! then fails when it is taken, as it did before.

use tensorcell_ir::{DType, Error, Fact, GraphId, Module, NodeId, NodeSpec, Site, Tensor, ValueId};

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
        if module.header.opsets.version("") < Some(FIRST_OPSET) {
            return Ok(());
        }
        let bound = module.node_bound();
        defer_within(module, Module::MAIN, self)?;
        if module.node_bound() > bound {
            module.repair_declarations(self);
        }
        Ok(())
    }
}

/// Goes in order, since a node that no longer fails gives shapes on which the next may.
fn defer_within(module: &mut Module, graph: GraphId, registry: &Registry) -> Result<(), Error> {
    let mut one = None;
    for node in Vec::from_iter(module.nodes(graph)) {
        for subgraph in Vec::from_iter(module[node].attributes.graphs()) {
            defer_within(module, subgraph, registry)?;
        }
        let Some(source) = module[node].type_error.as_ref().and_then(|_| run_time_scalar(module, graph)) else {
            continue;
        };
        for index in inputs_to_hide(module, node, registry) {
            let one = match one {
                Some(one) => one,
                None => *one.insert(computed_one(module, graph, source, registry)?),
            };
            let input = module[node].inputs[index].expect("only inputs with a shape are hidden");
            let rank = module[input].fact.dims().map_or(0, <[_]>::len);
            // Opset 7 has no `Expand`. There a `Reshape` serves, whose zeros keep the sizes.
            let (op, neutral) =
                if module.header.opsets.version("") > Some(7) { ("Expand", 1i64) } else { ("Reshape", 0) };
            let sizes = module.add_constant(graph, Tensor::vector(vec![neutral; rank]))?;
            let target = add(module, graph, NodeSpec::new("Tile", [sizes, one]), registry)?;
            let hidden = add(module, graph, NodeSpec::new(op, [input, target]), registry)?;
            module.set_input(node, index, Some(hidden))?;
        }
        module.refresh(registry);
    }
    Ok(())
}

/// The inputs without whose shapes the node passes its rule: the computed ones if that is enough, or else all. None,
/// if the fault is not one of shapes.
fn inputs_to_hide(module: &Module, id: NodeId, registry: &Registry) -> Vec<usize> {
    let node = &module[id];
    let facts = Vec::from_iter(node.inputs.iter().map(|input| input.map(|input| &module[input].fact)));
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

/// The list `[1]`, computed from `source`.
fn computed_one(module: &mut Module, graph: GraphId, source: ValueId, registry: &Registry) -> Result<ValueId, Error> {
    let holds = add(module, graph, NodeSpec::new("Equal", [source, source]), registry)?;
    let number = add(module, graph, NodeSpec::new("Cast", [holds]).with("to", DType::I64 as i64), registry)?;
    if module[number].fact.dims().is_some_and(|dims| dims.len() == 1) {
        return Ok(number);
    }
    let shape = module.add_constant(graph, Tensor::vector(vec![-1i64]))?;
    add(module, graph, NodeSpec::new("Reshape", [number, shape]), registry)
}

fn add(module: &mut Module, graph: GraphId, spec: NodeSpec, registry: &Registry) -> Result<ValueId, Error> {
    let node = module.add_node(graph, spec, registry)?;
    Ok(module[node].outputs[0].expect("the node was given one output"))
}
