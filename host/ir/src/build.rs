//! Unchecked construction of a module in topological order, for file readers. Call [`Module::verify`] afterwards.

use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use crate::arena::Arena;
use crate::infer::leaf_fact;
use crate::{
    AttributeValue, Attributes, Def, Extra, Graph, GraphId, Header, Module, Name, Node, NodeId, Op, Type, Use, Value,
    ValueId, Variable, Weight,
};

/// A node to be added.
#[derive(Debug, Clone)]
pub struct NodeSpec {
    /// The operator.
    pub op: Op,
    /// May be empty.
    pub name: Name,
    /// `None` omits an optional input.
    pub inputs: SmallVec<[Option<ValueId>; 3]>,
    /// The name of each output, which may be empty. `None` omits an optional output.
    pub outputs: SmallVec<[Option<Name>; 1]>,
    /// Attributes. The node adopts the graphs among them.
    pub attributes: Attributes,
    /// Format-specific data, which the IR preserves without interpreting it.
    pub extra: Bytes,
}

impl NodeSpec {
    /// A nameless node with one nameless output.
    pub fn new(op: impl Into<Op>, inputs: impl IntoIterator<Item = impl Into<Option<ValueId>>>) -> Self {
        Self {
            op: op.into(),
            name: Name::default(),
            inputs: inputs.into_iter().map(Into::into).collect(),
            outputs: [Some(Name::default())].into(),
            attributes: Attributes::default(),
            extra: Bytes::new(),
        }
    }

    /// Sets an attribute.
    pub fn with(mut self, name: &str, value: impl Into<AttributeValue>) -> Self {
        self.attributes.set(name, value);
        self
    }
}

impl Module {
    /// A module with an empty main graph.
    pub fn new(header: Header) -> Self {
        let mut module = Self {
            header,
            graphs: Arena::new(),
            nodes: Arena::new(),
            values: Arena::new(),
            op_counts: Default::default(),
            dirty: Vec::new(),
            facts: Default::default(),
            assumptions: Default::default(),
            inlined: Default::default(),
            snapshot: None,
        };
        module.push_graph();
        module
    }

    /// Makes room for this many more nodes and values.
    pub fn reserve(&mut self, nodes: usize, values: usize) {
        self.nodes.reserve(nodes);
        self.values.reserve(values);
    }

    /// Adds an empty graph, to be filled and then given to a node or a function.
    pub fn push_graph(&mut self) -> GraphId {
        GraphId(self.graphs.push(Graph::default()))
    }

    /// Appends an input.
    pub fn push_input(&mut self, graph: GraphId, name: Name, declared: Option<Type>) -> ValueId {
        let input = self.push_value(graph, name, Def::Input);
        self.graphs[graph].inputs.push(input);
        self.declare(input, declared);
        input
    }

    /// Gives an input that has none a default, and appends it to the graph's weights.
    pub fn push_default(&mut self, input: ValueId, weight: Weight) {
        let graph = self[input].graph;
        self.graphs[graph].weights.push(input);
        self.values[input].weight = Some(weight);
        if self[input].def == Def::Constant {
            self.set_fact(input, leaf_fact(input, &self[input]));
        }
    }

    /// Appends a constant.
    pub fn push_constant(&mut self, graph: GraphId, name: Name, weight: Weight) -> ValueId {
        let constant = self.push_value(graph, name, Def::Constant);
        self.push_default(constant, weight);
        constant
    }

    /// Appends a node, which must come after everything that it and its subgraphs read.
    pub fn push_node(&mut self, graph: GraphId, spec: NodeSpec) -> NodeId {
        self.insert_node(graph, self[graph].last, spec)
    }

    /// Appends an output.
    pub fn push_output(&mut self, graph: GraphId, value: ValueId) {
        let outputs = &mut self.graphs[graph].outputs;
        self.values.edit_hot(value).uses.push(Use::Output(graph, outputs.len() as u32));
        outputs.push(value);
    }

    /// Sets the type that is saved with a value. An input's users are inferred again.
    pub fn declare(&mut self, value: ValueId, declared: Option<Type>) {
        self.declare_shared(value, declared.map(Arc::new));
    }

    /// Like [`declare`](Self::declare), with a type that other values may have too.
    pub fn declare_shared(&mut self, value: ValueId, declared: Option<Arc<Type>>) {
        self.values[value].declared = declared;
        if self[value].def == Def::Input {
            self.set_fact(value, self.redeclared_input_fact(value));
            self.mark_users(value);
        }
    }

    /// Sets a value's name and its format-specific data.
    pub fn label_value(&mut self, value: ValueId, name: Name, extra: Extra) {
        self.inlined.track_renamed_value(value);
        let value = &mut self.values[value];
        value.name = name;
        value.extra = extra;
    }

    /// Sets what a training framework records about an input or a constant.
    pub fn label_variable(&mut self, value: ValueId, variable: Variable) {
        self.values[value].variable = Some(Arc::new(variable));
    }

    /// Makes a node apply another operator that computes the same.
    pub fn set_operator(&mut self, node: NodeId, op: Op) {
        *self.op_counts.entry(op.clone()).or_default() += 1;
        let old = std::mem::replace(&mut self.nodes[node].op, op);
        *self.op_counts.get_mut(&old).expect("every live node is counted") -= 1;
    }

    /// Sets a node's name.
    pub fn label_node(&mut self, node: NodeId, name: Name) {
        self.inlined.track_renamed_node(node);
        self.nodes[node].name = name;
    }

    /// Sets a node's format-specific data.
    pub fn set_node_extra(&mut self, node: NodeId, extra: Bytes) {
        self.nodes[node].extra = extra.into();
    }

    /// Sets a graph's name and its format-specific data.
    pub fn label_graph(&mut self, graph: GraphId, name: Name, extra: Bytes) {
        let graph = &mut self.graphs[graph];
        graph.name = name;
        graph.extra = extra;
    }

    pub(crate) fn push_value(&mut self, graph: GraphId, name: Name, def: Def) -> ValueId {
        ValueId(self.values.push(Value {
            name,
            def,
            graph,
            weight: None,
            declared: None,
            fact: self.facts.unknown.clone(),
            uses: Default::default(),
            extra: Extra::default(),
            variable: None,
            is_declared_by_inference: false,
            alive: true,
        }))
    }

    /// Adds a node after `previous`, or at the front.
    pub(crate) fn insert_node(&mut self, graph: GraphId, previous: Option<NodeId>, spec: NodeSpec) -> NodeId {
        let NodeSpec { op, name, inputs, outputs, attributes, extra } = spec;
        let id = NodeId(self.nodes.next_index());
        let define = |(index, name): (u32, Option<Name>)| Some(self.push_value(graph, name?, Def::Node(id, index)));
        let outputs = (0..).zip(outputs).map(define).collect();
        for subgraph in attributes.graphs() {
            self.graphs[subgraph].parent = Some(id);
        }
        let count = self.op_counts.entry(op);
        let op = count.key().clone();
        *count.or_default() += 1;
        // Some exporters give every node the same few bytes.
        let extra = match self.nodes.items.last() {
            Some(last) if !extra.is_empty() && *last.extra == extra => last.extra.clone(),
            _ => extra.into(),
        };
        self.nodes.push(Node {
            op,
            name,
            inputs: SmallVec::new(),
            outputs,
            attributes,
            graph,
            extra,
            type_error: None,
            use_slots: Default::default(),
            order_key: 0,
            previous: None,
            next: None,
            alive: true,
        });
        for (index, input) in inputs.into_iter().enumerate() {
            self.connect(id, index, input);
        }
        self.link(id, previous);
        id
    }

    /// Points an input at a value, or appends an input, and updates the use lists of the old and the new value.
    pub(crate) fn connect(&mut self, id: NodeId, index: usize, value: Option<ValueId>) {
        let node = self.nodes.edit_hot(id);
        if index == node.inputs.len() {
            node.inputs.push(None);
            node.use_slots.push(0);
        }
        if let Some(old) = std::mem::replace(&mut node.inputs[index], value) {
            let slot = node.use_slots[index];
            self.drop_use(old, slot as usize);
        }
        if let Some(value) = value {
            let uses = &mut self.values.edit_hot(value).uses;
            self.nodes.edit_hot(id).use_slots[index] = uses.len() as u32;
            uses.push(Use::Input(id, index as u32));
        }
    }

    pub(crate) fn drop_use(&mut self, value: ValueId, slot: usize) {
        let uses = &mut self.values.edit_hot(value).uses;
        uses.swap_remove(slot);
        if let Some(&Use::Input(moved, index)) = uses.get(slot) {
            self.nodes.edit_hot(moved).use_slots[index as usize] = slot as u32;
        }
    }
}
