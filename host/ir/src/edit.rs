//! Checked edits. Each one leaves the module well-formed, or fails and changes at most the order of nodes.

use crate::{
    AttributeValue, Def, EditRules, Error, GraphId, Module, Name, Node, NodeId, NodeSpec, Tensor, Type, Use, ValueId,
};

impl Module {
    /// Adds a node as early in `graph` as its inputs allow, and infers its types. Its subgraphs must be
    /// [detached](Self::new_graph).
    pub fn add_node(&mut self, graph: GraphId, spec: NodeSpec, rules: &dyn EditRules) -> Result<NodeId, Error> {
        self.graph(graph)?;
        let node = || format!("a new {} node", spec.op.to_string().escape_debug());
        let captured = self.new_captures(graph, &spec)?;
        if spec.attributes.has_references() && self.root_of(graph) == Self::MAIN {
            return Err(Error::Invalid(format!("{} refers to a function's attribute, and is in no function", node())));
        }
        if self.header.opsets.version(&spec.op.domain).is_none() {
            return Err(Error::Invalid(format!("the model does not import the domain of {}", node())));
        }
        let inputs = || spec.inputs.iter().flatten().chain(&captured).copied();
        for input in inputs() {
            if !self.encloses(self.value(input)?.graph, graph) {
                return Err(Error::OutOfScope { value: self.describe_value(input), user: node() });
            }
        }
        let infer =
            |module: &Self| module.apply_rule(rules, &spec.op, &spec.attributes, &spec.inputs, spec.outputs.len());
        // The rule may fail only because earlier edits left the types stale, so refresh them and retry.
        let facts = match infer(self) {
            Ok(facts) => facts,
            Err(_) => {
                self.refresh(rules);
                infer(self).map_err(|message| Error::Type { node: node(), message })?
            }
        };
        // Inference accepts unknown operators, because files contain them. A new node must match a schema.
        if facts.is_empty() {
            let attributes = spec.attributes.with_stand_ins();
            self.with_site(&spec.op, &attributes, &spec.inputs, spec.outputs.len(), |site| rules.check_schema(site))
                .map_err(|message| Error::Type { node: node(), message })?;
        }
        let captures: Vec<_> = inputs().filter(|&input| self[input].graph != graph).collect();
        for capture in captures {
            self.make_available(capture, &[Use::Output(graph, 0)])?;
        }
        let producers = inputs().filter_map(|input| self[input].producer());
        let previous = producers.filter(|&node| self[node].graph == graph).max_by_key(|&node| self[node].order_key);
        let id = self.insert_node(graph, previous, spec);
        self.attach_subgraphs(id);
        self.record(id, facts);
        Ok(id)
    }

    /// Adds a nameless constant.
    pub fn add_constant(&mut self, graph: GraphId, tensor: Tensor) -> Result<ValueId, Error> {
        self.graph(graph)?;
        Ok(self.push_constant(graph, Name::default(), tensor.into()))
    }

    /// Appends an input to the main graph. With a default, callers may leave it out.
    pub fn add_input(&mut self, name: &str, ty: Type, default: Option<Tensor>) -> Result<ValueId, Error> {
        let main = &self[Self::MAIN];
        if name.is_empty() {
            return Err(Error::Invalid("a new input needs a name".into()));
        }
        if main.inputs.iter().chain(&main.outputs).any(|&value| self[value].name == name) {
            return Err(Error::NameTaken(name.into()));
        }
        if let Some(found) = default.as_ref().map(Tensor::ty).filter(|found| !ty.agrees(&found.clone().into())) {
            return Err(Error::Invalid(format!("input {name:?} has type {ty}, but its data is {found}")));
        }
        let input = self.push_input(Self::MAIN, name.into(), Some(ty));
        if let Some(default) = default {
            self.push_default(input, default.into());
        }
        Ok(input)
    }

    /// Sets or omits one input of a node. The index after the last one appends.
    pub fn set_input(&mut self, node: NodeId, index: usize, value: Option<ValueId>) -> Result<(), Error> {
        if index > self.node(node)?.inputs.len() {
            return Err(Error::NoSuchSlot { owner: self.describe_node(node), kind: "input", index });
        }
        if let Some(value) = value {
            self.value(value)?;
            self.make_available(value, &[Use::Input(node, index as u32)])?;
        }
        self.connect(node, index, value);
        self.dirty.push(node);
        Ok(())
    }

    /// Sets an attribute, or removes it. The commit checks the node against its schema.
    ///
    /// Subgraphs can be edited but not exchanged.
    pub fn set_attribute(&mut self, node: NodeId, name: &str, value: Option<AttributeValue>) -> Result<(), Error> {
        let old = self.node(node)?.attributes.get(name);
        if old.into_iter().chain(&value).any(|value| !value.graphs().is_empty()) {
            return Err(Error::Invalid(format!("subgraph {name:?} of {} cannot be set", self.describe_node(node))));
        }
        let attributes = &mut self.nodes[node].attributes;
        match value {
            Some(value) => attributes.set(name, value),
            None => attributes.0.retain(|attribute| attribute.name != name),
        }
        self.dirty.push(node);
        Ok(())
    }

    /// Makes a graph return another value under the same output name.
    pub fn set_output(&mut self, graph: GraphId, index: usize, value: ValueId) -> Result<(), Error> {
        let missing = || Error::NoSuchSlot { owner: "the graph".into(), kind: "output", index };
        let old = *self.graph(graph)?.outputs.get(index).ok_or_else(missing)?;
        let same = |usage: &Use| matches!(usage, Use::Output(owner, _) if *owner == graph);
        self.redirect(old, value, self[old].uses.iter().copied().filter(same).collect())
    }

    /// Makes everything that reads `old` read `new`, in subgraphs too. Outputs keep their names.
    pub fn replace_uses(&mut self, old: ValueId, new: ValueId) -> Result<(), Error> {
        self.redirect(old, new, self.value(old)?.uses.to_vec())
    }

    /// Like [`replace_uses`](Self::replace_uses), but the nodes that `new` is computed from keep reading `old`. Returns
    /// how many nodes it visited.
    pub fn insert_after(&mut self, old: ValueId, new: ValueId) -> Result<usize, Error> {
        let graph = self.value(old)?.graph;
        let start = self[old].producer().map(|node| self[node].order_key);
        let later_producer = |value: ValueId| {
            self[value].producer().filter(|&node| self[node].graph == graph && Some(self[node].order_key) > start)
        };
        self.value(new)?;
        let mut sources = foldhash::HashSet::default();
        let mut pending = Vec::from_iter(later_producer(new));
        while let Some(node) = pending.pop() {
            if sources.insert(node) {
                pending.extend(self.operands(node).filter_map(later_producer));
            }
        }
        let is_source = |usage: Use| self.user_in(graph, usage).is_some_and(|node| sources.contains(&node));
        let usages = self[old].uses.iter().copied().filter(|&usage| !is_source(usage)).collect();
        self.redirect(old, new, usages).map(|()| sources.len())
    }

    fn redirect(&mut self, old: ValueId, new: ValueId, usages: Vec<Use>) -> Result<(), Error> {
        self.value(new)?;
        if old == new {
            return Ok(());
        }
        if self[old].def == Def::Input && usages.iter().any(|usage| matches!(usage, Use::Output(Self::MAIN, _))) {
            let value = self.describe_value(old);
            return Err(Error::Invalid(format!("{value} is an input and an output, so the output cannot change")));
        }
        self.make_available(new, &usages)?;
        for usage in usages.into_iter().rev() {
            match usage {
                Use::Input(node, index) => {
                    self.connect(node, index as usize, Some(new));
                    self.dirty.push(node);
                }
                Use::Output(graph, index) if self[graph].outputs[index as usize] == old => {
                    self.move_output(graph, old, new);
                }
                Use::Output(..) => {}
            }
        }
        Ok(())
    }

    /// A graph output is identified by its value's name, so the name moves to `new`. If `new` must keep its own name,
    /// because it is an input, an outer value or already an output, an `Identity` node is inserted.
    fn move_output(&mut self, graph: GraphId, old: ValueId, mut new: ValueId) {
        if self[new].graph != graph || self[new].def == Def::Input || self[new].is_output() {
            let copies_new = |node: &Node| node.op.is("Identity") && node.inputs[..] == [Some(new)];
            if self[old].producer().is_some_and(|node| copies_new(&self[node])) {
                return;
            }
            new = self.push_identity(graph, new);
        }
        let name = self[old].name.clone();
        let declared = self[old].declared.clone();
        let extra = self[old].extra.clone();
        self.label_value(new, name, extra);
        self.values[new].declared = declared;
        if self[old].graph == graph && self[old].def != Def::Input {
            self.label_value(old, Name::default(), Default::default());
            self.values[old].declared = None;
        }
        while let Some((slot, index)) = self.output_slot(old, graph) {
            self.drop_use(old, slot);
            self.graphs[graph].outputs[index as usize] = new;
            self.values[new].uses.push(Use::Output(graph, index));
        }
        self.dirty.extend(self[graph].parent);
    }

    /// Appends an `Identity` node, and returns its result.
    pub(crate) fn push_identity(&mut self, graph: GraphId, value: ValueId) -> ValueId {
        let identity = self.push_node(graph, NodeSpec::new("Identity", [value]));
        self.dirty.push(identity);
        self[identity].outputs[0].expect("the node was given one output")
    }

    fn output_slot(&self, value: ValueId, graph: GraphId) -> Option<(usize, u32)> {
        self[value].uses.iter().enumerate().find_map(|(slot, &usage)| match usage {
            Use::Output(owner, index) if owner == graph => Some((slot, index)),
            _ => None,
        })
    }

    /// Removes a node whose results nothing reads, with its subgraphs.
    pub fn remove_node(&mut self, node: NodeId) -> Result<(), Error> {
        self.node(node)?.outputs.iter().flatten().try_for_each(|&output| self.check_unused(output))?;
        self.unlink(node);
        for graph in Vec::from_iter(self[node].attributes.graphs()) {
            self.remove_graph(graph);
        }
        self.mark_node_removed(node);
        Ok(())
    }

    /// Removes a graph and everything nested in it. The caller removes the node or function that owns it.
    pub(crate) fn remove_graph(&mut self, graph: GraphId) {
        for id in self.graphs_within(graph) {
            self.take_outputs(id);
            for node in Vec::from_iter(self.nodes(id)) {
                self.mark_node_removed(node);
            }
            let graph = self[id].clone();
            for value in graph.inputs.into_iter().chain(graph.weights) {
                self.mark_value_removed(value);
            }
            self.graphs[id].removed = true;
        }
    }

    fn mark_node_removed(&mut self, node: NodeId) {
        for index in 0..self[node].inputs.len() {
            self.connect(node, index, None);
        }
        for output in self[node].outputs.clone().into_iter().flatten() {
            self.mark_value_removed(output);
        }
        if !self[node].attributes.0.is_empty() {
            self.nodes[node].attributes = Default::default();
        }
        let node = self.nodes.edit_hot(node);
        node.alive = false;
        *self.op_counts.get_mut(&node.op).expect("every live node is counted") -= 1;
    }

    /// Removes a constant that nothing reads.
    pub fn remove_constant(&mut self, value: ValueId) -> Result<(), Error> {
        if self.value(value)?.def != Def::Constant {
            return Err(Error::Invalid(format!("{} is not a constant", self.describe_value(value))));
        }
        self.check_unused(value)?;
        self.mark_value_removed(value);
        Ok(())
    }

    /// Removes `value` if nothing reads it, and then whatever only it needed. Stops at inputs, and at nodes
    /// that `removable` refuses.
    pub fn prune(&mut self, value: ValueId, removable: impl Fn(&Self, NodeId) -> bool) {
        self.prune_all(vec![value], removable);
    }

    /// Like [`prune`](Self::prune) for each of these values, in time linear in their number and in what is removed.
    pub fn prune_all(&mut self, mut pending: Vec<ValueId>, removable: impl Fn(&Self, NodeId) -> bool) {
        // For each node that was kept, the first output that was still used, or `None` if `removable` refused it.
        let mut kept = foldhash::HashMap::<NodeId, Option<usize>>::default();
        while let Some(value) = pending.pop() {
            let unused = |&value: &ValueId| self.value(value).is_ok_and(|value| value.uses.is_empty());
            match self[value].def {
                _ if !unused(&value) => {}
                Def::Constant => self.mark_value_removed(value),
                Def::Node(node, _) => {
                    let Some(from) = kept.get(&node).copied().unwrap_or(Some(0)) else { continue };
                    let outputs = &self[node].outputs;
                    let read = (from..outputs.len()).find(|&at| outputs[at].is_some_and(|output| !unused(&output)));
                    if read.is_none() && removable(self, node) {
                        pending.extend(self.operands(node));
                        self.remove_node(node).expect("the node is alive and unused");
                    } else {
                        kept.insert(node, read);
                    }
                }
                Def::Input => {}
            }
        }
    }

    pub(crate) fn check_unused(&self, value: ValueId) -> Result<(), Error> {
        match self[value].uses.first() {
            Some(&usage) => Err(Error::StillUsed { value: self.describe_value(value), user: self.describe_use(usage) }),
            None => Ok(()),
        }
    }

    /// Marks a value as removed and drops its data.
    pub(crate) fn mark_value_removed(&mut self, value: ValueId) {
        if self[value].weight.is_some() {
            self.values[value].weight = None;
        }
        let value = self.values.edit_hot(value);
        value.alive = false;
        value.fact = self.facts.unknown.clone();
    }
}
