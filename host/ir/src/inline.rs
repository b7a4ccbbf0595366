//! Edits that put a node's own graph in its place: a subgraph moves out, and a function's body is copied in.

use foldhash::{HashMap, HashSet};

use crate::{
    Attribute, AttributeValue, Attributes, Def, Error, Function, GraphId, MAX_DEPTH, Module, Name, NodeId, NodeSpec,
    Use, ValueId,
};

/// What came from another scope during the open transaction, where its name may have meant something else.
#[derive(Debug, Clone, Default)]
pub(crate) struct Newcomers {
    pub nodes: Vec<NodeId>,
    values: Vec<ValueId>,
}

impl Newcomers {
    /// A name that is handed on may be a newcomer's, and is checked with theirs.
    pub(crate) fn follow_node_name(&mut self, heir: NodeId) {
        if !self.nodes.is_empty() {
            self.nodes.push(heir);
        }
    }

    pub(crate) fn follow_value_name(&mut self, heir: ValueId) {
        if !self.values.is_empty() {
            self.values.push(heir);
        }
    }
}

/// What a body's attribute references stand for: the call's attributes, then the function's defaults.
type Arguments<'a> = [&'a Attributes; 2];

/// The copy of each value so far. `None` is an input that the call omits.
type Copies = HashMap<ValueId, Option<ValueId>>;

/// An attribute's value, if it has one, and the arguments that hold within the graphs of that value.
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
    /// Moves the nodes and constants of a subgraph without inputs in place of the node that holds it, whose results
    /// become the subgraph's outputs. The node goes, with its other subgraphs.
    pub fn inline_subgraph(&mut self, graph: GraphId) -> Result<(), Error> {
        let Some(node) = self.graph(graph)?.parent else {
            return Err(Error::Invalid("only a subgraph can be inlined".into()));
        };
        if !self[graph].inputs.is_empty() || self[graph].outputs.len() != self[node].outputs.len() {
            let node = self.describe_node(node);
            return Err(Error::Invalid(format!("the subgraph of {node} has inputs, or other outputs than the node")));
        }
        let (target, results) = (self[node].graph, self.take_outputs(graph));
        let results = Vec::from_iter(results.into_iter().map(|result| (result, self[result].graph == graph)));
        let mut values = Vec::from_iter(self.weights(graph));
        self.graphs[graph].weights.clear();
        self.graphs[target].weights.extend(&values);
        while let Some(moved) = self[graph].first {
            self.unlink(moved);
            self.nodes[moved].graph = target;
            self.link(moved, self[node].previous);
            self.newcomers.nodes.push(moved);
            values.extend(self[moved].outputs.iter().flatten());
        }
        values.iter().for_each(|&value| self.values[value].graph = target);
        self.newcomers.values.extend(values);
        self.supplant(node, results);
        Ok(())
    }

    /// Makes a graph return nothing. Gives what it returned.
    pub(crate) fn take_outputs(&mut self, graph: GraphId) -> Vec<ValueId> {
        let outputs = std::mem::take(&mut self.graphs[graph].outputs);
        for (index, &output) in (0..).zip(&outputs) {
            let slot = self[output].uses.iter().rposition(|&place| place == Use::Output(graph, index));
            self.drop_use(output, slot.expect("a value lists the places that read it"));
        }
        outputs
    }

    /// Removes a node in favour of results that are computed ahead of it. Each comes with whether it is a newcomer,
    /// which takes the name by which the model knows that result.
    fn supplant(&mut self, node: NodeId, results: Vec<(ValueId, bool)>) {
        for (old, (new, is_newcomer)) in self[node].outputs.clone().into_iter().zip(results) {
            let Some(old) = old else { continue };
            if is_newcomer && !self[new].is_output() {
                self.values[new].name = self[old].name.clone();
            }
            self.replace_uses(old, new).expect("the result is in scope, and comes earlier");
        }
        self.remove_node(node).expect("nothing reads the node any more");
    }

    /// The nodes that [`inline_call`](Self::inline_call) would copy, those of subgraphs included, and what would make
    /// it refuse. It is lazy, since a graph that the call passes in is copied once for each reference to it.
    pub fn expansion<'a>(
        &'a self,
        call: NodeId,
        function: &'a Function,
    ) -> impl Iterator<Item = Result<NodeId, Error>> + 'a {
        let (node, body) = (&self[call], &self[function.body]);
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

    /// Puts a copy of a function's body in place of a node, with the node's inputs and attributes filled in.
    /// Calls within the body stay calls. The caller sees to it that the model imports the body's operators.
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
        self.supplant(call, results);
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
                    self.note_copy(value, copy, copies);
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
            let (op, name, attributes, extra) = (node.op, node.name, Attributes(attributes), node.extra);
            let mut spec = NodeSpec { op, name, inputs, outputs, attributes, extra };
            while spec.inputs.last() == Some(&None) && !spec.op.is("Loop") {
                spec.inputs.pop();
            }
            let copy = self.insert_node(target, previous, spec);
            for (&value, copy) in node.outputs.iter().flatten().zip(self[copy].outputs.clone().into_iter().flatten()) {
                self.note_copy(value, copy, copies);
            }
            self.newcomers.nodes.push(copy);
            self.dirty.push(copy);
            previous = Some(copy);
        }
    }

    fn copy_graph(&mut self, source: GraphId, arguments: Option<Arguments<'_>>, copies: &mut Copies) -> GraphId {
        let (target, graph) = (self.push_graph(), self[source].clone());
        self.label_graph(target, graph.name, graph.extra);
        // The graph may have been copied before, for another reference to it.
        graph.weights.iter().for_each(|weight| _ = copies.remove(weight));
        for input in graph.inputs {
            let copy = self.push_input(target, self[input].name.clone(), self[input].declared.as_deref().cloned());
            self.note_copy(input, copy, copies);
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

    fn note_copy(&mut self, value: ValueId, copy: ValueId, copies: &mut Copies) {
        copies.insert(value, Some(copy));
        self.newcomers.values.push(copy);
    }

    /// Takes the name from each newcomer that shares it, since runtimes refuse two nodes of one name, and
    /// some refuse two such values even where their scopes do not overlap.
    pub(crate) fn settle_newcomers(&mut self) {
        let Newcomers { nodes, mut values } = std::mem::take(&mut self.newcomers);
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

/// Those of the `newcomers` whose name an older entity has, or an earlier newcomer.
fn clashes<'a>(names: impl Iterator<Item = Option<&'a Name>>, newcomers: HashSet<usize>) -> Vec<usize> {
    let named = names.enumerate().filter_map(|(index, name)| Some((index, name.filter(|name| !name.is_empty())?)));
    let (new, old): (Vec<_>, Vec<_>) = named.partition(|(index, _)| newcomers.contains(index));
    let mut taken: HashSet<_> = old.into_iter().map(|(_, name)| name).collect();
    new.into_iter().filter(|(_, name)| !taken.insert(name)).map(|(index, _)| index).collect()
}
