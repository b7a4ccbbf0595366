//! The reverse of inlining: nodes move into a new function, and a call takes their place.
//!
//! Like a reader's, these edits are not checked until the module is verified or the transaction commits.

use foldhash::{HashMap, HashSet};

use crate::{Def, Dim, Fact, Function, GraphId, Module, NodeId, NodeSpec, Op, Opsets, Type, ValueId};

/// Some nodes of one graph, with the values that cross their border.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Region {
    /// The nodes, in order.
    pub nodes: Vec<NodeId>,
    /// What they and their subgraphs read from outside, each once.
    pub inputs: Vec<ValueId>,
    /// Their results that are read outside. If there are none, those that nothing reads.
    pub outputs: Vec<ValueId>,
}

impl Module {
    /// The border of these nodes, which are of one graph and in order.
    pub fn region(&self, nodes: Vec<NodeId>) -> Region {
        let (members, mut seen): (HashSet<_>, _) = (nodes.iter().copied().collect(), HashSet::default());
        let is_member = |node: Option<NodeId>| node.is_some_and(|node| members.contains(&node));
        let operands = nodes.iter().flat_map(|&node| self.operands(node));
        let inputs = operands.filter(|&value| !is_member(self[value].producer()) && seen.insert(value)).collect();
        let results = || nodes.iter().flat_map(|&node| self[node].outputs.iter().flatten().copied());
        let leaves = |&id: &ValueId| self[id].uses.iter().any(|&place| !is_member(self.user_in(self[id].graph, place)));
        let mut outputs = Vec::from_iter(results().filter(leaves));
        if outputs.is_empty() {
            outputs.extend(results().filter(|&value| self[value].uses.is_empty()));
        }
        Region { nodes, inputs, outputs }
    }

    /// Gives a graph's nodes another topological order. `order` lists them all.
    pub fn reorder(&mut self, order: &[NodeId]) {
        order.iter().for_each(|&node| self.append_to(self[node].graph, node));
    }

    fn append_to(&mut self, graph: GraphId, node: NodeId) {
        self.unlink(node);
        self.nodes[node].graph = graph;
        self.link(node, self[graph].last);
    }

    /// Makes the function `op` of a region whose nodes stand together, and returns the call. The nodes keep their ids,
    /// and the region's outputs become the call's. The caller sees to it that the model imports the domain.
    pub fn outline(&mut self, region: &Region, op: Op) -> NodeId {
        let (first, body) = (region.nodes[0], self.push_graph());
        let spec = NodeSpec { outputs: Default::default(), ..NodeSpec::new(op.clone(), region.inputs.iter().copied()) };
        let call = self.insert_node(self[first].graph, self[first].previous, spec);
        self.dirty.push(call);

        let mut twins = HashMap::default();
        for &input in &region.inputs {
            twins.insert(input, self.push_input(body, self[input].name.clone(), None));
        }
        for (index, &output) in (0..).zip(&region.outputs) {
            let def = std::mem::replace(&mut self.values[output].def, Def::Node(call, index));
            let Def::Node(producer, slot) = def else { unreachable!("a region's outputs are results of its nodes") };
            let twin = self.push_value(body, self[output].name.clone(), def);
            self.nodes[producer].outputs[slot as usize] = Some(twin);
            self.nodes[call].outputs.push(Some(output));
            self.push_output(body, twin);
            twins.insert(output, twin);
            // A call has no type rule, so a declaration keeps the element type and the rank known.
            if self[output].declared.is_none() && self[output].fact.ty != Type::Unknown {
                self.declare(output, Some(self[output].fact.ty.map_dims(&|_, _| Dim::Unknown).declarable()));
            }
            let rank = |ty: &Type| Some(ty.tensor()?.dims.as_ref()?.len());
            let inferred = rank(&self[output].fact.ty);
            self.values[output].is_declared_by_inference = self[output].declared.as_deref().and_then(rank) == inferred;
        }
        for &node in &region.nodes {
            self.append_to(body, node);
            for result in self[node].outputs.clone().into_iter().flatten() {
                let result = &mut self.values[result];
                (result.graph, result.fact, result.declared) = (body, Fact::default(), None);
            }
        }
        let opsets = self.rewire(body, &twins);
        let (parameters, defaults, extra) = Default::default();
        self.header.functions.push(Function { op, body, parameters, defaults, opsets, extra });
        call
    }

    /// Makes everything within `body` read the twins of outer values. Returns the imports that it needs.
    fn rewire(&mut self, body: GraphId, twins: &HashMap<ValueId, ValueId>) -> Opsets {
        let mut opsets = Opsets::default();
        for graph in self.graphs_within(body) {
            for node in Vec::from_iter(self.nodes(graph)) {
                for (index, input) in self[node].inputs.clone().into_iter().enumerate() {
                    if let Some(&twin) = input.and_then(|input| twins.get(&input)) {
                        self.connect(node, index, Some(twin));
                    }
                }
                let domain = &self[node].op.domain;
                let version = self.header.opsets.version(domain).filter(|_| opsets.version(domain).is_none());
                opsets.0.extend(version.map(|version| (domain.clone(), version)));
            }
            for output in self.take_outputs(graph) {
                self.push_output(graph, twins.get(&output).copied().unwrap_or(output));
            }
        }
        opsets
    }
}
