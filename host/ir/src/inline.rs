//! Inlining: replaces a node with the contents of one of its subgraphs, or with a copy of a function's body.

use foldhash::HashSet;

use crate::copy::{Copier, resolve};
use crate::{Def, Error, Function, GraphId, MAX_DEPTH, Module, Name, NodeId, Use, ValueId};

/// The nodes and values that were inlined during the open transaction. Their names come from another scope, so the
/// commit checks them for clashes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Inlined {
    pub nodes: Vec<NodeId>,
    pub values: Vec<ValueId>,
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
        let depth = self.scopes(node.graph).skip(1).count();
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
        let copies = self[function.body].inputs.iter().copied().zip(given).collect();
        let nodes = self.nodes(function.body).collect();
        let mut copier = Copier { module: self, other: None, copies };
        copier.weights(function.body, node.graph);
        copier.nodes(nodes, node.graph, node.previous, Some([&node.attributes, &function.defaults]));
        let copies = copier.copies;
        // An omitted input stands only for results that the call omits too.
        let result = |&output: &ValueId| (copies[&output].unwrap_or(output), self[output].def != Def::Input);
        let results = self[function.body].outputs.iter().map(result).collect();
        self.replace_node(call, results);
        Ok(())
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
