//! One of the two models, in the form in which the check evaluates it.

use std::sync::Arc;

use tensorcell_ir::{Assumptions, Def, Fact, GraphId, Module, NodeId, Site, Tensor, ValueId};
use tensorcell_ops::{self as ops, Functions, InputRole, Registry, Traits};
use tensorcell_sandbox::RelativeMeter;

use super::difference::{is_wide_float, tolerance};
use super::roles::{Role, role};
use crate::Operators;
use crate::rules::Rules;

/// An operand of more elements than this is a layer's weight, and not a parameter such as the scales of `Resize`.
const MAX_PARAMETER_ELEMENTS: usize = 4;

/// A constant of more elements than this is not treated as a threshold.
const MAX_THRESHOLD_ELEMENTS: usize = 16;

/// What a value is computed from. Each kind includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Origin {
    /// Constants and shapes.
    Shapes,
    /// Inputs that only take special values, such as token ids and masks.
    Discrete,
    /// Data that could be any numbers.
    Data,
}

/// A module without function calls or branches on known conditions, and what evaluation needs to know about it.
/// `Identity` nodes are left out: their readers read the [`source`](Self::source).
pub(super) struct Prepared {
    pub module: Module,
    pub registry: Registry,
    /// By graph, the nodes that its outputs need or that may have effects, in order.
    nodes: Vec<Vec<NodeId>>,
    /// By node, a number that grows along every path, also into and out of subgraphs.
    positions: Vec<usize>,
    sources: Vec<ValueId>,
    origins: Vec<Origin>,
    /// By value, the tolerance of the coarsest type that it is computed in, since that rounding reaches any later type.
    tolerances: Vec<f64>,
    /// By value, how many of those nodes and of the graphs' outputs read it.
    pub readers: Vec<usize>,
}

/// Inlines the functions and infers the types. The error says why that is impossible.
pub(crate) fn inline_functions(module: &mut Module, operators: &Operators) -> Result<(), String> {
    let rules = Rules::new(operators, module);
    Functions::of(module).inline_all(module).map_err(|(op, why)| format!("the function {op} cannot run: {why}"))?;
    module.prune_functions();
    module.infer_assuming(module.assumptions().max(Assumptions::OwnRuntime), &*rules);
    Ok(())
}

/// The branch that an `If` takes on this condition.
pub(super) fn branch(module: &Module, node: NodeId, condition: &Tensor) -> Option<GraphId> {
    let name = match condition.to_i64s().filter(|_| module[node].op.is("If"))?[..] {
        [0] => "else_branch",
        [_] => "then_branch",
        _ => return None,
    };
    module[node].attributes.get(name)?.graphs().first().copied()
}

/// No run reaches the other branch, so a pass may do with it as it likes.
fn inline_known_branches(module: &mut Module, graph: GraphId, registry: &Registry) {
    for node in Vec::from_iter(module.nodes(graph).filter(|&node| module[node].attributes.graphs().next().is_some())) {
        let condition = module[node].inputs.first().and_then(|&input| module[input?].fact.to_tensor());
        let taken = condition.and_then(|condition| branch(module, node, &condition));
        for inner in Vec::from_iter(module[node].attributes.graphs()) {
            if taken.is_none_or(|taken| taken == inner) {
                inline_known_branches(module, inner, registry);
            }
        }
        if taken.is_some_and(|taken| module.inline_subgraph(taken).is_ok()) {
            module.refresh(registry);
        }
    }
}

impl Prepared {
    /// Takes a module whose functions are [inlined](inline_functions).
    pub fn new(mut module: Module, operators: &Operators, meter: &Arc<RelativeMeter>) -> Self {
        let registry = operators.registry(&module).into_owned();
        inline_known_branches(&mut module, Module::MAIN, &registry);
        let values = module.value_bound();
        let mut prepared = Self {
            registry: metered(registry, meter.clone()),
            nodes: vec![Vec::new(); module.graph_bound()],
            positions: vec![0; module.node_bound()],
            sources: (0..values as u32).map(ValueId).collect(),
            origins: vec![Origin::Shapes; values],
            tolerances: vec![0.; values],
            readers: vec![0; values],
            module,
        };
        prepared.follow_forwards(Module::MAIN, &mut 0);
        prepared.follow_backwards(Module::MAIN);
        prepared
    }

    fn follow_forwards(&mut self, graph: GraphId, position: &mut usize) {
        for &input in &self.module[graph].inputs {
            let is_special = matches!(role(self, input), Role::Index(_) | Role::Mask);
            self.origins[input.index()] = if is_special { Origin::Discrete } else { Origin::Data };
        }
        for id in Vec::from_iter(self.module.nodes(graph)) {
            for inner in Vec::from_iter(self.module[id].attributes.graphs()) {
                self.follow_forwards(inner, position);
            }
            *position += 1;
            self.positions[id.index()] = *position;
            let node = &self.module[id];
            if let (true, &[Some(input)], &[Some(output)]) =
                (node.op.is("Identity"), &node.inputs[..], &node.outputs[..])
            {
                self.sources[output.index()] = self.sources[input.index()];
            }
            let origin = self.origin_of_results(id);
            node.outputs.iter().flatten().for_each(|output| self.origins[output.index()] = origin);
            self.spread_tolerance(id);
        }
    }

    /// A loop may carry any of its values to any other, so all that a node holds get one tolerance.
    fn spread_tolerance(&mut self, node: NodeId) {
        let module = &self.module;
        let graphs = module[node].attributes.graphs().flat_map(|graph| module.graphs_within(graph));
        let nodes = graphs.flat_map(|graph| module.nodes(graph)).chain([node]);
        let results = Vec::from_iter(nodes.flat_map(|node| module[node].outputs.iter().flatten().copied()));
        let computed = results.iter().filter(|&&value| module.constant(value).is_none());
        let own = computed.filter_map(|&value| tolerance(module[value].fact.dtype()));
        let coarsest = self.operands(node).map(|operand| self.tolerance(operand)).chain(own).fold(0., f64::max);
        results.into_iter().for_each(|result| self.tolerances[result.index()] = coarsest);
    }

    fn origin_of_results(&self, node: NodeId) -> Origin {
        let read = self.operands(node).map(|operand| self.origin(operand));
        match read.fold(Origin::Shapes, |a, b| if a < b { b } else { a }) {
            _ if self.traits(node).contains(Traits::READS_ONLY_SHAPES) => Origin::Shapes,
            _ if !self.is_pure(node) && self.module[node].attributes.graphs().next().is_none() => Origin::Data,
            Origin::Discrete if self.has_weights(node) => Origin::Data,
            origin => origin,
        }
    }

    fn follow_backwards(&mut self, graph: GraphId) {
        for output in Vec::from_iter(self.outputs(graph)) {
            self.readers[output.index()] += 1;
        }
        let mut nodes = Vec::from_iter(self.module.nodes(graph));
        nodes.reverse();
        nodes.retain(|&node| {
            let mut results = self.module[node].outputs.iter().flatten();
            let is_read = results.any(|&result| self.readers[result.index()] > 0 && self.constant(result).is_none());
            let is_needed = is_read || self.has_effects(node) || self.is_unknown(node);
            if is_needed {
                for input in Vec::from_iter(self.operands(node)) {
                    self.readers[input.index()] += 1;
                }
                Vec::from_iter(self.module[node].attributes.graphs())
                    .into_iter()
                    .for_each(|it| self.follow_backwards(it));
            }
            is_needed
        });
        nodes.reverse();
        self.nodes[graph.index()] = nodes;
    }

    /// The nodes of a graph that are evaluated, in order.
    pub fn nodes(&self, graph: GraphId) -> &[NodeId] {
        &self.nodes[graph.index()]
    }

    /// Those of all graphs.
    pub fn all_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.iter().flatten().copied()
    }

    pub fn position(&self, node: NodeId) -> usize {
        self.positions[node.index()]
    }

    /// The value that a chain of `Identity` nodes forwards.
    pub fn source(&self, value: ValueId) -> ValueId {
        self.sources[value.index()]
    }

    pub fn inputs(&self, node: NodeId) -> impl Iterator<Item = Option<ValueId>> {
        self.module[node].inputs.iter().map(|&input| Some(self.source(input?)))
    }

    /// The node's inputs, and what its subgraphs read from outside.
    pub fn operands(&self, node: NodeId) -> impl Iterator<Item = ValueId> {
        self.module.operands(node).map(|operand| self.source(operand))
    }

    pub fn outputs(&self, graph: GraphId) -> impl Iterator<Item = ValueId> {
        self.module[graph].outputs.iter().map(|&output| self.source(output))
    }

    /// The data of a weight, or of a `Constant` node.
    pub fn constant(&self, value: ValueId) -> Option<&Tensor> {
        let is_stored = self.module[value].producer().is_none_or(|node| self.module[node].op.is("Constant"));
        self.module.constant(value).filter(|_| is_stored)
    }

    /// Whether the value is stored in the model, be it dense or sparse.
    pub fn is_constant(&self, value: ValueId) -> bool {
        self.module[value].def == Def::Constant || self.constant(value).is_some()
    }

    /// The node that is evaluated to get the value.
    pub fn producer(&self, value: ValueId) -> Option<NodeId> {
        self.module[value].producer().filter(|_| self.constant(value).is_none())
    }

    pub fn origin(&self, value: ValueId) -> Origin {
        self.origins[value.index()]
    }

    pub fn tolerance(&self, value: ValueId) -> f64 {
        self.tolerances[value.index()]
    }

    /// The largest tolerance of any value.
    pub fn coarsest_tolerance(&self) -> f64 {
        self.tolerances.iter().copied().fold(0., f64::max)
    }

    /// Those of a node's inputs that are constants of a few elements.
    pub fn small_constants(&self, node: NodeId) -> impl Iterator<Item = &Tensor> {
        self.inputs(node)
            .flatten()
            .filter_map(|input| self.constant(input))
            .filter(|tensor| tensor.len() <= MAX_THRESHOLD_ELEMENTS)
    }

    pub fn is_loop_counter(&self, value: ValueId) -> bool {
        let graph = &self.module[self.module[value].graph];
        graph.inputs.first() == Some(&value) && graph.parent.is_some_and(|node| self.module[node].op.is("Loop"))
    }

    pub fn traits(&self, node: NodeId) -> Traits {
        self.registry.node_traits(&self.module, node)
    }

    pub fn input_role(&self, node: NodeId, index: usize) -> InputRole {
        self.registry.operator_of(&self.module, node).map_or(InputRole::Operand, |operator| operator.input_role(index))
    }

    pub fn is_pure(&self, node: NodeId) -> bool {
        self.module[node].attributes.graphs().next().is_none() && self.traits(node).contains(Traits::PURE)
    }

    pub fn is_discontinuous(&self, node: NodeId) -> bool {
        self.traits(node).contains(Traits::DISCONTINUOUS)
    }

    /// Whether the node's results depend on which of its operands is larger.
    pub fn compares(&self, node: NodeId) -> bool {
        self.traits(node).intersects(Traits::DISCONTINUOUS | Traits::CLAMPS)
    }

    pub fn has_effects(&self, node: NodeId) -> bool {
        self.registry.has_effects(&self.module, node)
    }

    /// Whether nothing is known of the node's operator, not even that it has no effects.
    pub fn is_unknown(&self, node: NodeId) -> bool {
        !self.module[node].op.domain.is_empty() && self.registry.operator_of(&self.module, node).is_none()
    }

    /// Whether the node is a layer such as a convolution, a normalisation or a table, whose weights could give its
    /// results any values.
    pub fn has_weights(&self, node: NodeId) -> bool {
        let keeps_elements_apart =
            self.traits(node).contains(Traits::ELEMENT_WISE) || self.input_role(node, 0) == InputRole::Concatenated;
        let is_weight = |operand: ValueId| {
            let value = &self.module[operand];
            let is_large =
                value.fact.shape().is_some_and(|shape| shape.iter().product::<usize>() > MAX_PARAMETER_ELEMENTS);
            is_large
                && is_wide_float(value.fact.dtype())
                && (value.weight.is_some() || self.origin(operand) == Origin::Shapes)
        };
        !keeps_elements_apart && self.inputs(node).flatten().any(is_weight)
    }
}

/// The same operators, whose work is counted and, if it would exceed a limit, refused before it starts.
fn metered(registry: Registry, meter: Arc<RelativeMeter>) -> Registry {
    registry.vetted(Arc::new(move |operator: &ops::Operator, site: &Site<'_>, results: &[Fact]| {
        let size = |result| ops::dense_size(result).map_or(usize::MAX, |size| size.map_or(0, |(_, bytes)| bytes));
        let bytes = results.iter().map(size).fold(0, usize::saturating_add);
        meter.count(operator.cost(site, results).map_or(0, ops::Cost::total), bytes as u64);
        if meter.should_stop() { Err(ops::Error::TooLarge("this model".into())) } else { Ok(()) }
    }))
}
