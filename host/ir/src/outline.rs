//! The reverse of inlining: nodes move into a new function, and a call takes their place.
//!
//! These edits are not checked until the module is verified or the transaction commits.

use foldhash::{HashMap, HashSet};

use crate::{Def, Fact, GraphId, Module, NodeId, NodeSpec, Op, ValueId};

/// Some nodes of one graph, with the values that cross their boundary.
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
    /// Finds the inputs and outputs of these nodes, which must belong to one graph and be in topological order.
    pub fn region(&self, nodes: Vec<NodeId>) -> Region {
        let members: HashSet<_> = nodes.iter().copied().collect();
        let mut seen = HashSet::default();
        let is_member = |node: Option<NodeId>| node.is_some_and(|node| members.contains(&node));
        let operands = nodes.iter().flat_map(|&node| self.operands(node));
        let inputs = operands.filter(|&value| !is_member(self[value].producer()) && seen.insert(value)).collect();
        let results = || nodes.iter().flat_map(|&node| self[node].outputs.iter().flatten().copied());
        let is_used_outside =
            |&id: &ValueId| self[id].uses.iter().any(|&usage| !is_member(self.user_in(self[id].graph, usage)));
        let mut outputs = Vec::from_iter(results().filter(is_used_outside));
        if outputs.is_empty() {
            outputs.extend(results().filter(|&value| self[value].uses.is_empty()));
        }
        Region { nodes, inputs, outputs }
    }

    /// Gives a graph's nodes another topological order. `order` lists them all.
    pub fn reorder(&mut self, order: &[NodeId]) {
        for &node in order {
            self.append_to(self[node].graph, node);
        }
    }

    fn append_to(&mut self, graph: GraphId, node: NodeId) {
        self.unlink(node);
        self.nodes[node].graph = graph;
        self.link(node, self[graph].last);
    }

    /// Moves a region of consecutive nodes into a new function `op`, and returns the call. The nodes keep their ids,
    /// and the region's outputs become the call's. The caller must ensure that the model imports the domain.
    pub fn outline(&mut self, region: &Region, op: Op) -> NodeId {
        let first = region.nodes[0];
        let body = self.push_graph();
        let spec = NodeSpec { outputs: Default::default(), ..NodeSpec::new(op.clone(), region.inputs.iter().copied()) };
        let call = self.insert_node(self[first].graph, self[first].previous, spec);
        self.dirty.push(call);

        let mut inner_values = HashMap::default();
        for &input in &region.inputs {
            inner_values.insert(input, self.push_input(body, self[input].name.clone(), None));
        }
        for (index, &output) in (0..).zip(&region.outputs) {
            let def = std::mem::replace(&mut self.values[output].def, Def::Node(call, index));
            let Def::Node(producer, slot) = def else { unreachable!("a region's outputs are results of its nodes") };
            let inner = self.push_value(body, self[output].name.clone(), def);
            self.nodes[producer].outputs[slot as usize] = Some(inner);
            self.nodes[call].outputs.push(Some(output));
            self.push_output(body, inner);
            inner_values.insert(output, inner);
            self.declare_call_result(output, &self[output].fact.ty.clone());
        }
        for &node in &region.nodes {
            self.append_to(body, node);
            for result in self[node].outputs.clone().into_iter().flatten() {
                let result = &mut self.values[result];
                result.graph = body;
                result.fact = Fact::default().into();
                result.declared = None;
            }
        }
        self.rewire(body, &inner_values);
        self.push_function(op, body, Default::default());
        call
    }

    /// Makes everything within `body` read the function's own values in place of outer ones.
    fn rewire(&mut self, body: GraphId, inner_values: &HashMap<ValueId, ValueId>) {
        for graph in self.graphs_within(body) {
            for node in Vec::from_iter(self.nodes(graph)) {
                for (index, input) in self[node].inputs.clone().into_iter().enumerate() {
                    if let Some(&inner) = input.and_then(|input| inner_values.get(&input)) {
                        self.connect(node, index, Some(inner));
                    }
                }
            }
            for output in self.take_outputs(graph) {
                self.push_output(graph, inner_values.get(&output).copied().unwrap_or(output));
            }
        }
    }
}
