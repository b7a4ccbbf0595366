//! Copies of a graph's nodes: of a function's body, of another graph of the module, or of another module.

use foldhash::{HashMap, HashSet};

use crate::infer::declared_fact;
use crate::{
    Attribute, AttributeValue, Attributes, Def, Dim, Error, GraphId, MAX_DEPTH, Module, NodeId, NodeSpec, Type, Use,
    ValueId,
};

/// What a body's attribute references stand for: the call's attributes, then the function's defaults.
pub(crate) type Arguments<'a> = [&'a Attributes; 2];

/// Resolves an attribute reference. Returns the value, if any, and the arguments that apply inside its subgraphs.
/// Without arguments, a reference stays one.
pub(crate) fn resolve<'a>(
    value: &'a AttributeValue,
    arguments: Option<Arguments<'a>>,
) -> Option<(&'a AttributeValue, Option<Arguments<'a>>)> {
    match (value, arguments) {
        (AttributeValue::Ref(name, _), Some(arguments)) => {
            Some((arguments.into_iter().find_map(|given| given.get(name))?, None))
        }
        _ => Some((value, arguments)),
    }
}

/// A copy in progress.
pub(crate) struct Copier<'a> {
    pub module: &'a mut Module,
    /// The module to copy from, if it is another.
    pub other: Option<&'a Module>,
    /// The copy of each value so far. `None` is an input that a call omits.
    pub copies: HashMap<ValueId, Option<ValueId>>,
}

impl Copier<'_> {
    fn source(&self) -> &Module {
        self.other.unwrap_or(self.module)
    }

    /// Copies the weights of `source` that have no copy yet into `target`.
    pub fn weights(&mut self, source: GraphId, target: GraphId) {
        for value in Vec::from_iter(self.source().weights(source)) {
            if !self.copies.contains_key(&value) {
                self.constant(value, target);
            }
        }
    }

    fn constant(&mut self, value: ValueId, target: GraphId) {
        let original = &self.source()[value];
        let name = original.name.clone();
        let weight = original.weight.clone().expect("the value is listed among the weights");
        let copy = self.module.push_constant(target, name, weight);
        self.record(value, copy);
    }

    /// Puts copies of `nodes` into `target`, after `previous` or at the front.
    pub fn nodes(
        &mut self,
        nodes: Vec<NodeId>,
        target: GraphId,
        mut previous: Option<NodeId>,
        arguments: Option<Arguments<'_>>,
    ) {
        for id in nodes {
            let node = self.source()[id].clone();
            let mut attributes = Vec::with_capacity(node.attributes.0.len());
            for Attribute { name, value, extra } in &node.attributes.0 {
                let Some((value, arguments)) = resolve(value, arguments) else { continue };
                let mut copy = |&graph: &GraphId| self.subgraph(graph, arguments);
                let value = match value {
                    AttributeValue::Graph(graph) => AttributeValue::Graph(copy(graph)),
                    AttributeValue::Graphs(graphs) => AttributeValue::Graphs(graphs.iter().map(copy).collect()),
                    plain => plain.clone(),
                };
                attributes.push(Attribute { name: name.clone(), value, extra: extra.clone() });
            }
            // What a graph reads from the graphs around it has no copy.
            let inputs = node.inputs.iter().map(|&input| *self.copies.get(&input?).unwrap_or(&input)).collect();
            let outputs = node.outputs.iter().map(|&output| Some(self.source()[output?].name.clone())).collect();
            let op = node.op.clone();
            let name = node.name.clone();
            let attributes = Attributes(attributes);
            let extra = node.extra.clone().into();
            let mut spec = NodeSpec { op, name, inputs, outputs, attributes, extra };
            while spec.inputs.last() == Some(&None) && !spec.op.is("Loop") {
                spec.inputs.pop();
            }
            let copy = self.module.insert_node(target, previous, spec);
            let results = Vec::from_iter(self.module[copy].outputs.iter().flatten().copied());
            for (&value, copy) in node.outputs.iter().flatten().zip(results) {
                self.record(value, copy);
            }
            self.module.inlined.nodes.push(copy);
            self.module.dirty.push(copy);
            previous = Some(copy);
        }
    }

    fn subgraph(&mut self, source: GraphId, arguments: Option<Arguments<'_>>) -> GraphId {
        let target = self.module.push_graph();
        let graph = self.source()[source].clone();
        self.module.label_graph(target, graph.name, graph.extra);
        // The graph may have been copied before, for another reference to it.
        for weight in &graph.weights {
            self.copies.remove(weight);
        }
        self.fill(source, target, arguments);
        target
    }

    /// Makes the empty graph `target` a copy of `source`.
    fn fill(&mut self, source: GraphId, target: GraphId, arguments: Option<Arguments<'_>>) {
        for input in self.source()[source].inputs.clone() {
            let original = self.source()[input].clone();
            let copy = self.module.push_input(target, original.name.clone(), original.declared.as_deref().cloned());
            if let Some(default) = original.weight.clone() {
                self.module.push_default(copy, default);
            }
            self.record(input, copy);
        }
        self.weights(source, target);
        self.nodes(self.source().nodes(source).collect(), target, None, arguments);
        for output in self.source()[source].outputs.clone() {
            let copy = self.copy_of(output);
            if self.module[copy].graph == target {
                self.module.values[copy].declared = self.source()[output].declared.clone();
            }
            self.module.push_output(target, copy);
        }
    }

    fn copy_of(&self, value: ValueId) -> ValueId {
        self.copies.get(&value).copied().flatten().unwrap_or(value)
    }

    fn record(&mut self, value: ValueId, copy: ValueId) {
        self.copies.insert(value, Some(copy));
        self.module.inlined.values.push(copy);
    }

    /// Gives the copies the element types and ranks that only declarations may know: those of outputs, and of the
    /// results of other domains' operators.
    fn declare_like_originals(&mut self) {
        for (original, copy) in Vec::from_iter(self.copies.iter().filter_map(|(&value, &copy)| Some((value, copy?)))) {
            let value = &self.source()[original];
            let Some(producer) = value.producer() else { continue };
            let is_needed = value.is_output() || !self.source()[producer].op.domain.is_empty();
            let is_inferred = value.is_declared_by_inference;
            let declared = value.declared.as_deref().filter(|_| is_needed && self.module[copy].declared.is_none());
            if let Some(declared) = declared.map(|declared| declared.map_dims(&|_, _| Dim::Unknown)) {
                self.module.declare(copy, Some(declared));
                self.module.values[copy].is_declared_by_inference = is_inferred;
            }
        }
    }
}

/// A copy of a graph that is checked and ready to be made. See [`Module::plan_copy`].
#[derive(Debug)]
pub struct GraphCopy {
    source: GraphId,
    target: GraphId,
    inputs: HashMap<ValueId, ValueId>,
    /// The nodes of the source to copy, in order.
    pub nodes: Vec<NodeId>,
    /// The weights of the source that the target cannot read, and so needs constants for.
    pub weights: Vec<ValueId>,
    /// What the copies will read that is there already.
    operands: Vec<ValueId>,
}

impl Module {
    /// Plans a copy, in `target`, of the nodes that compute the outputs of `source`, with `inputs` in place of its
    /// inputs. An input that is not given stays if `target` can read it, and otherwise becomes its default.
    pub fn plan_copy(&self, source: GraphId, target: GraphId, inputs: &[Option<ValueId>]) -> Result<GraphCopy, Error> {
        let own = &self.graph(source)?.inputs;
        self.graph(target)?;
        if inputs.len() > own.len() {
            return Err(Error::Invalid(format!("the graph has {} inputs, not {}", own.len(), inputs.len())));
        }
        let inputs = HashMap::from_iter(own.iter().zip(inputs).filter_map(|(&own, &given)| Some((own, given?))));
        let mut needed = HashSet::default();
        let mut seen = HashSet::default();
        let mut weights = Vec::new();
        let mut operands = Vec::new();
        let mut pending = self[source].outputs.clone();
        while let Some(id) = pending.pop() {
            let value = self.value(id)?;
            let is_own = value.graph == source && !inputs.contains_key(&id);
            let operand = inputs.get(&id).copied().unwrap_or(id);
            match value.def {
                _ if !seen.insert(id) => {}
                Def::Node(node, _) if is_own => {
                    if needed.insert(node) {
                        pending.extend(self.operands(node));
                    }
                }
                _ if self.encloses(self.value(operand)?.graph, target) => operands.push(operand),
                // An imported model's constants are in the main graph, which a function cannot read.
                _ if value.weight.is_some() && (is_own || (value.def == Def::Constant && operand == id)) => {
                    weights.push(id)
                }
                _ if is_own => return Err(Error::Invalid(format!("nothing is given for input {:?}", value.name))),
                _ => return Err(Error::OutOfScope { value: self.describe_value(operand), user: "the copy".into() }),
            }
        }
        if self.enclosing(self[target].parent).any(|node| needed.contains(&node)) {
            return Err(Error::Invalid("a graph cannot be copied into one of its own subgraphs".into()));
        }
        let nodes = Vec::from_iter(self.nodes(source).filter(|node| needed.contains(node)));
        self.check_nesting(target, self.nesting_below(nodes.iter().copied()))?;
        weights.sort_unstable();
        Ok(GraphCopy { source, target, inputs, nodes, weights, operands })
    }

    /// Makes the copy at the end of its target, and returns the copies of the source's outputs.
    pub fn copy(&mut self, plan: GraphCopy) -> Result<Vec<ValueId>, Error> {
        let GraphCopy { source, target, inputs, nodes, weights, operands } = plan;
        for operand in operands {
            self.make_available(operand, &[Use::Output(target, 0)])?;
        }
        let last = self[target].last;
        let outputs = self[source].outputs.clone();
        let copies = inputs.into_iter().map(|(own, given)| (own, Some(given))).collect();
        let mut copier = Copier { module: self, other: None, copies };
        for weight in weights {
            copier.constant(weight, target);
        }
        copier.nodes(nodes, target, last, None);
        copier.declare_like_originals();
        Ok(outputs.into_iter().map(|output| copier.copy_of(output)).collect())
    }

    /// Adds a copy of another module's main graph, to be given to a function. Weights are shared.
    pub fn import_graph(&mut self, other: &Self) -> GraphId {
        Copier { module: self, other: Some(other), copies: HashMap::default() }.subgraph(Self::MAIN, None)
    }

    /// Copies the main graph of another module to a new, [detached](Self::new_graph) graph, and imports its domains.
    /// Its constants go to this module's main graph, so that all copies of the new graph share them.
    pub fn import_model(&mut self, other: &Self) -> Result<GraphId, Error> {
        let mut opsets = self.header.opsets.clone();
        for (op, _) in other.op_counts() {
            match (other.header.opsets.version(&op.domain), opsets.version(&op.domain)) {
                (Some(theirs), None) => opsets.0.push((op.domain.clone(), theirs)),
                (Some(theirs), Some(ours)) if theirs != ours => {
                    let why = format!("its {op} is of version {theirs} of its domain, and this model imports {ours}");
                    return Err(Error::Invalid(why));
                }
                _ => {}
            }
        }
        self.check_nesting(Self::MAIN, 1 + other.nesting_below(other.nodes(Self::MAIN)))?;
        self.header.opsets = opsets;
        let graph = self.new_graph(Some(Self::MAIN))?;
        let mut copier = Copier { module: self, other: Some(other), copies: HashMap::default() };
        for constant in other.weights(Self::MAIN).filter(|&weight| other[weight].def == Def::Constant) {
            copier.constant(constant, Self::MAIN);
        }
        copier.fill(Self::MAIN, graph, None);
        copier.declare_like_originals();
        // They are a model's inputs, whose sizes hold, until a node takes the graph.
        for input in self[graph].inputs.clone() {
            let declared = self[input].declared.as_deref().unwrap_or(&Type::Unknown);
            self.set_fact(input, declared_fact(input, declared, true));
        }
        Ok(graph)
    }

    /// How deep subgraphs are nested in these nodes.
    fn nesting_below(&self, nodes: impl Iterator<Item = NodeId>) -> usize {
        let subgraphs = Vec::from_iter(nodes.flat_map(|node| self[node].attributes.graphs()));
        subgraphs.into_iter().map(|graph| 1 + self.nesting_below(self.nodes(graph))).max().unwrap_or(0)
    }

    /// Refuses to nest graphs `levels` deep in `graph`, if that is too deep.
    pub(crate) fn check_nesting(&self, graph: GraphId, levels: usize) -> Result<(), Error> {
        if self.scopes(graph).skip(1).count() + levels > MAX_DEPTH {
            return Err(Error::Invalid(format!("subgraphs would be nested more than {MAX_DEPTH} deep")));
        }
        Ok(())
    }
}
