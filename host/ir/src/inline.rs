//! Inlining: replaces a node with the contents of one of its subgraphs, or with a copy of a function's body.

use foldhash::{HashMap, HashSet};

use crate::{
    Attribute, AttributeValue, Attributes, Def, Error, Function, GraphId, MAX_DEPTH, Module, Name, NodeId, NodeSpec,
    Use, ValueId,
};

/// The nodes and values that were inlined during the open transaction. Their names come from another scope, so the
/// commit checks them for clashes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Inlined {
    pub nodes: Vec<NodeId>,
    values: Vec<ValueId>,
}

impl Inlined {
    /// A renamed node may have received an inlined node's name, so it is checked too.
    pub(crate) fn track_renamed_node(&mut self, renamed: NodeId) {
        if !self.nodes.is_empty() {
            self.nodes.push(renamed);
        }
    }

    pub(crate) fn track_renamed_value(&mut self, renamed: ValueId) {
        if !self.values.is_empty() {
            self.values.push(renamed);
        }
    }
}

/// What a body's attribute references stand for: the call's attributes, then the function's defaults.
type Arguments<'a> = [&'a Attributes; 2];

/// The copy of each value so far. `None` is an input that the call omits.
type Copies = HashMap<ValueId, Option<ValueId>>;

/// Resolves an attribute reference. Returns the value, if any, and the arguments that apply inside its subgraphs.
fn resolve<'a>(
    value: &'a AttributeValue,
    arguments: Option<Arguments<'a>>,
) -> Option<(&'a AttributeValue, Option<Arguments<'a>>)> {
    match value {
        AttributeValue::Ref(name, _) => Some((arguments?.into_iter().find_map(|given| given.get(name))?, None)),
        _ => Some((value, arguments)),
    }
}

impl Module {
    /// Replaces a node with the nodes and constants of one of its subgraphs, which must have no inputs. The subgraph's
    /// outputs replace the node's results. The node's other subgraphs are removed.
    pub fn inline_subgraph(&mut self, graph: GraphId) -> Result<(), Error> {
        let Some(node) = self.graph(graph)?.parent else {
            return Err(Error::Invalid("only a subgraph can be inlined".into()));
        };
        if !self[graph].inputs.is_empty() || self[graph].outputs.len() != self[node].outputs.len() {
            let node = self.describe_node(node);
            return Err(Error::Invalid(format!("the subgraph of {node} has inputs, or other outputs than the node")));
        }
        let target = self[node].graph;
        let results = self.take_outputs(graph);
        let results = Vec::from_iter(results.into_iter().map(|result| (result, self[result].graph == graph)));
        let mut values = Vec::from_iter(self.weights(graph));
        self.graphs[graph].weights.clear();
        self.graphs[target].weights.extend(&values);
        while let Some(moved) = self[graph].first {
            self.unlink(moved);
            self.nodes[moved].graph = target;
            self.link(moved, self[node].previous);
            self.inlined.nodes.push(moved);
            values.extend(self[moved].outputs.iter().flatten());
        }
        for &value in &values {
            self.values[value].graph = target;
        }
        self.inlined.values.extend(values);
        self.replace_node(node, results);
        Ok(())
    }

    /// Removes a graph's outputs and returns them.
    pub(crate) fn take_outputs(&mut self, graph: GraphId) -> Vec<ValueId> {
        let outputs = std::mem::take(&mut self.graphs[graph].outputs);
        for (index, &output) in (0..).zip(&outputs) {
            let slot = self[output].uses.iter().rposition(|&usage| usage == Use::Output(graph, index));
            self.drop_use(output, slot.expect("a value lists the places that read it"));
        }
        outputs
    }

    /// Replaces a node's outputs with `results`, which are computed before it, and removes the node. A result that is
    /// flagged as inlined takes the name of the output that it replaces.
    fn replace_node(&mut self, node: NodeId, results: Vec<(ValueId, bool)>) {
        for (old, (new, is_inlined)) in self[node].outputs.clone().into_iter().zip(results) {
            let Some(old) = old else { continue };
            if is_inlined && !self[new].is_output() {
                self.values[new].name = self[old].name.clone();
            }
            self.replace_uses(old, new).expect("the result is in scope, and comes earlier");
        }
        self.remove_node(node).expect("nothing reads the node any more");
    }

    /// The nodes that [`inline_call`](Self::inline_call) would copy, including those of subgraphs, or the error that it
    /// would return. The iterator is lazy because there may be very many: a graph that the call passes in is copied
    /// once for each reference to it.
    pub fn expansion<'a>(
        &'a self,
        call: NodeId,
        function: &'a Function,
    ) -> impl Iterator<Item = Result<NodeId, Error>> + 'a {
        let node = &self[call];
        let body = &self[function.body];
        let is_omitted = |&(index, _): &(usize, &ValueId)| node.inputs.get(index).is_none_or(Option::is_none);
        let omitted: HashSet<_> = body.inputs.iter().enumerate().filter(is_omitted).map(|(_, &input)| input).collect();
        let depth = self.enclosing(self[node.graph].parent).count();
        let mut pending = vec![(function.body, Some([&node.attributes, &function.defaults]), depth)];
        let visit = move || {
            let (graph, arguments, depth) = pending.pop()?;
            let refuse = |why: &str| Some(vec![Err(Error::Invalid(format!("{} {why}", self.describe_node(call))))]);
            if node.inputs.len() > body.inputs.len() || node.outputs.len() > body.outputs.len() {
                return refuse("has more inputs or outputs than its function");
            }
            if depth > MAX_DEPTH {
                return refuse(&format!("would nest subgraphs more than {MAX_DEPTH} deep"));
            }
            let wanted = |index| graph != function.body || node.outputs.get(index).is_some_and(Option::is_some);
            if self[graph].outputs.iter().enumerate().any(|(index, output)| wanted(index) && omitted.contains(output)) {
                return refuse("omits an input that its function returns");
            }
            let attributes = self.nodes(graph).flat_map(|inner| &self[inner].attributes.0);
            for (value, arguments) in attributes.filter_map(|given| resolve(&given.value, arguments)) {
                pending.extend(value.graphs().iter().map(|&graph| (graph, arguments, depth + 1)));
            }
            Some(self.nodes(graph).map(Ok).collect())
        };
        std::iter::from_fn(visit).flatten()
    }

    /// Replaces a call with a copy of the function's body, substituting the call's inputs and attributes. Calls within
    /// the body are not inlined. The caller must ensure that the model imports the body's operators.
    pub fn inline_call(&mut self, call: NodeId, function: &Function) -> Result<(), Error> {
        self.node(call).and(self.graph(function.body))?;
        self.expansion(call, function).try_for_each(|step| step.map(drop))?;
        let node = self[call].clone();
        let given = node.inputs.iter().copied().chain(std::iter::repeat(None));
        let mut copies: Copies = self[function.body].inputs.iter().copied().zip(given).collect();
        self.copy_nodes(
            function.body,
            node.graph,
            node.previous,
            Some([&node.attributes, &function.defaults]),
            &mut copies,
        );
        // An omitted input stands only for results that the call omits too.
        let result = |&output: &ValueId| (copies[&output].unwrap_or(output), self[output].def != Def::Input);
        let results = self[function.body].outputs.iter().map(result).collect();
        self.replace_node(call, results);
        Ok(())
    }

    fn copy_nodes(
        &mut self,
        source: GraphId,
        target: GraphId,
        mut previous: Option<NodeId>,
        arguments: Option<Arguments<'_>>,
        copies: &mut Copies,
    ) {
        for value in Vec::from_iter(self.weights(source)) {
            let weight = self[value].weight.clone().expect("the value is listed among the weights");
            match copies.get(&value) {
                None => {
                    let copy = self.push_constant(target, self[value].name.clone(), weight);
                    self.record_copy(value, copy, copies);
                }
                Some(&Some(input)) if self[source].parent.is_some() => self.push_default(input, weight),
                Some(_) => {}
            }
        }
        for id in Vec::from_iter(self.nodes(source)) {
            let node = self[id].clone();
            let mut attributes = Vec::with_capacity(node.attributes.0.len());
            for Attribute { name, value, extra } in &node.attributes.0 {
                let Some((value, arguments)) = resolve(value, arguments) else { continue };
                let mut copy = |&graph: &GraphId| self.copy_graph(graph, arguments, copies);
                let value = match value {
                    AttributeValue::Graph(graph) => AttributeValue::Graph(copy(graph)),
                    AttributeValue::Graphs(graphs) => AttributeValue::Graphs(graphs.iter().map(copy).collect()),
                    plain => plain.clone(),
                };
                attributes.push(Attribute { name: name.clone(), value, extra: extra.clone() });
            }
            // A graph that the call passes in reads the caller's values, which have no copies.
            let inputs = node.inputs.iter().map(|&input| *copies.get(&input?).unwrap_or(&input)).collect();
            let outputs = node.outputs.iter().map(|&output| Some(self[output?].name.clone())).collect();
            let op = node.op;
            let name = node.name;
            let attributes = Attributes(attributes);
            let extra = node.extra;
            let mut spec = NodeSpec { op, name, inputs, outputs, attributes, extra };
            while spec.inputs.last() == Some(&None) && !spec.op.is("Loop") {
                spec.inputs.pop();
            }
            let copy = self.insert_node(target, previous, spec);
            for (&value, copy) in node.outputs.iter().flatten().zip(self[copy].outputs.clone().into_iter().flatten()) {
                self.record_copy(value, copy, copies);
            }
            self.inlined.nodes.push(copy);
            self.dirty.push(copy);
            previous = Some(copy);
        }
    }

    fn copy_graph(&mut self, source: GraphId, arguments: Option<Arguments<'_>>, copies: &mut Copies) -> GraphId {
        let target = self.push_graph();
        let graph = self[source].clone();
        self.label_graph(target, graph.name, graph.extra);
        // The graph may have been copied before, for another reference to it.
        for weight in &graph.weights {
            copies.remove(weight);
        }
        for input in graph.inputs {
            let copy = self.push_input(target, self[input].name.clone(), self[input].declared.as_deref().cloned());
            self.record_copy(input, copy, copies);
        }
        self.copy_nodes(source, target, None, arguments, copies);
        for output in graph.outputs {
            let copy = copies.get(&output).copied().flatten().unwrap_or(output);
            if self[copy].graph == target {
                self.values[copy].declared = self[output].declared.clone();
            }
            self.push_output(target, copy);
        }
        target
    }

    fn record_copy(&mut self, value: ValueId, copy: ValueId, copies: &mut Copies) {
        copies.insert(value, Some(copy));
        self.inlined.values.push(copy);
    }

    /// Clears the name of each inlined node or value that clashes with another. Runtimes refuse two nodes with the same
    /// name, and some refuse two such values even if their scopes do not overlap.
    pub(crate) fn clear_clashing_inlined_names(&mut self) {
        let Inlined { nodes, mut values } = std::mem::take(&mut self.inlined);
        if nodes.is_empty() && values.is_empty() {
            return;
        }
        let interface: HashSet<_> = self[Self::MAIN].inputs.iter().chain(&self[Self::MAIN].outputs).collect();
        values.retain(|value| !interface.contains(value));
        let named = self.nodes.items.iter().map(|node| node.alive.then_some(&node.name));
        for index in clashes(named, nodes.iter().map(|node| node.index()).collect()) {
            self.nodes[NodeId(index as u32)].name = Name::default();
        }
        let named = self.values.items.iter().map(|value| value.alive.then_some(&value.name));
        for index in clashes(named, values.iter().map(|value| value.index()).collect()) {
            self.values[ValueId(index as u32)].name = Name::default();
        }
    }
}

/// The indexes in `inlined` whose name is already used by an entity that was not inlined, or by an earlier one that
/// was.
fn clashes<'a>(names: impl Iterator<Item = Option<&'a Name>>, inlined: HashSet<usize>) -> Vec<usize> {
    let named = names.enumerate().filter_map(|(index, name)| Some((index, name.filter(|name| !name.is_empty())?)));
    let (new, old): (Vec<_>, Vec<_>) = named.partition(|(index, _)| inlined.contains(index));
    let mut taken: HashSet<_> = old.into_iter().map(|(_, name)| name).collect();
    new.into_iter().filter(|(_, name)| !taken.insert(name)).map(|(index, _)| index).collect()
}
