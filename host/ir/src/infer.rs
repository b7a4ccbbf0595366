//! Type inference, for a whole module or incrementally after edits.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashSet;
use smallvec::SmallVec;

use crate::{Assumptions, Attributes, Def, Dim, Fact, GraphId, Module, NodeId, Op, Type, Use, Value, ValueId, Weight};

/// One fact per output. Outputs left out at the end are unknown.
pub type Facts = SmallVec<[Fact; 1]>;

/// One application of an operator, as a type rule or a kernel's constructor sees it.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    /// The operator.
    pub op: &'a Op,
    /// The imported version of its domain.
    pub version: i64,
    /// The node's attributes.
    pub attributes: &'a Attributes,
    /// `None` is an omitted optional input.
    pub inputs: &'a [Option<&'a Fact>],
    /// How many outputs the node has, omitted ones included.
    pub outputs: usize,
    /// Where the graphs among the attributes live.
    pub module: Option<&'a Module>,
}

/// The source of type rules.
pub trait TypeRules {
    /// Facts about the outputs, none for an unknown operator, or why the node is ill-typed.
    fn infer(&self, site: &Site<'_>) -> Result<Facts, String>;

    /// What the node passes to each input of its subgraph. Empty if that is not known.
    fn arguments(&self, _site: &Site<'_>) -> Vec<Argument> {
        Vec::new()
    }
}

/// What one input of a subgraph receives.
pub struct Argument {
    /// Its type when the subgraph first runs.
    pub first: Type,
    /// The subgraph's own result that it receives from then on, if a loop carries it.
    pub next: Option<ValueId>,
}

/// Treats every operator as unknown.
pub struct NoRules;

impl TypeRules for NoRules {
    fn infer(&self, _: &Site<'_>) -> Result<Facts, String> {
        Ok(Facts::new())
    }
}

/// The fact of an input or a constant.
pub(crate) fn leaf_fact(id: ValueId, value: &Value) -> Fact {
    let ty = match (&value.weight, value.def) {
        (Some(Weight::Dense(tensor)), Def::Constant) => return tensor.clone().into(),
        (Some(Weight::Sparse(sparse)), Def::Constant) => return sparse.ty().into(),
        _ => value.declared.as_deref().unwrap_or(&Type::Unknown),
    };
    // A loop's values may change shape from one iteration to the next.
    declared_fact(id, ty, value.graph == Module::MAIN)
}

/// The fact of an input that is declared as `ty`.
pub(crate) fn declared_fact(id: ValueId, ty: &Type, trusts_sizes: bool) -> Fact {
    let trusted = |dim: &Dim| trusts_sizes && (dim.known().is_some_and(|size| size >= 0) || dim.is_meaningful_name());
    let ty = ty.map_dims(&|_, dim| if trusted(dim) { dim.clone() } else { Dim::Unknown });
    name_unknown_axes(id, ty.as_operand().into())
}

/// Gives each unknown dimension a symbol, so that sizes derived from it are known to be equal.
pub(crate) fn name_unknown_axes(value: ValueId, mut fact: Fact) -> Fact {
    if let Type::Tensor(tensor) = &mut fact.ty {
        for (axis, dim) in tensor.dims.iter_mut().flatten().enumerate().filter(|(_, dim)| **dim == Dim::Unknown) {
            *dim = Dim::axis_of(value, axis);
        }
    }
    fact
}

impl Module {
    /// Infers every type in the main graph and its subgraphs, [as declared](Assumptions::AsDeclared). An ill-typed
    /// node gets a [`type_error`](crate::Node::type_error) and unknown results.
    pub fn infer(&mut self, rules: &dyn TypeRules) {
        self.infer_assuming(Assumptions::AsDeclared, rules);
    }

    /// Like [`infer`](Self::infer), under other assumptions.
    pub fn infer_assuming(&mut self, assumptions: Assumptions, rules: &dyn TypeRules) {
        self.assumptions = assumptions;
        let names = RefCell::new(HashSet::default());
        for input in self[Self::MAIN].inputs.clone() {
            self.set_fact(input, self.input_fact(input, |name| names.borrow_mut().insert(name.clone())));
        }
        self.dirty.clear();
        self.infer_graph(Self::MAIN, rules);
        self.propagate(rules, |_, _| {});
    }

    /// Infers the types in a function's body, from the element types that its inputs declare, if any.
    pub fn infer_body(&mut self, body: GraphId, rules: &dyn TypeRules) {
        for input in self[body].inputs.clone() {
            self.set_fact(input, leaf_fact(input, &self[input]).ty.without_shapes().into());
        }
        self.infer_graph(body, rules);
        self.refresh(rules);
    }

    /// Leaves a loop dirty if its body has to be inferred again.
    fn infer_graph(&mut self, graph: GraphId, rules: &dyn TypeRules) {
        let mut next = self[graph].first;
        while let Some(node) = next {
            let subgraphs = Vec::from_iter(self[node].attributes.graphs());
            if !subgraphs.is_empty() {
                self.infer_subgraphs(node, &subgraphs, rules);
            }
            self.infer_node(node, rules);
            next = self[node].next;
        }
    }

    fn infer_subgraphs(&mut self, node: NodeId, subgraphs: &[GraphId], rules: &dyn TypeRules) {
        for input in Vec::from_iter(subgraphs.iter().flat_map(|&graph| &self[graph].inputs).copied()) {
            self.set_fact(input, self.with_believed_shape(input, leaf_fact(input, &self[input])));
        }
        // The users that this marks as dirty are about to be inferred anyway.
        let pending = self.dirty.len();
        self.bind_subgraph_inputs(node, rules, false);
        self.dirty.truncate(pending);
        for &subgraph in subgraphs {
            self.infer_graph(subgraph, rules);
        }
        if self.bind_subgraph_inputs(node, rules, true) {
            self.dirty.push(node);
        }
    }

    /// Infers the types of edited nodes again, and propagates to their users wherever a fact changes.
    pub fn refresh(&mut self, rules: &dyn TypeRules) {
        self.propagate(rules, Self::reconcile_declared);
    }

    fn propagate(&mut self, rules: &dyn TypeRules, on_change: fn(&mut Self, ValueId)) {
        // The priority is the node's position in each enclosing graph, outermost first. The final `u64::MAX` puts a
        // node after the nodes of its subgraphs.
        let key = |module: &Self, node: NodeId| {
            let order_keys = module.enclosing(Some(node)).map(|node| module[node].order_key);
            let mut path: SmallVec<[u64; 2]> = [u64::MAX].into_iter().chain(order_keys).collect();
            path.reverse();
            Reverse((path, node))
        };
        // The nodes that are dirty now may be a million, mostly in order already. Only later ones need the heap.
        let mut sorted = std::mem::take(&mut self.dirty);
        sorted.retain(|&node| self[node].alive);
        sorted.sort_by(|&a, &b| match self[a].graph == self[b].graph {
            true => self[a].order_key.cmp(&self[b].order_key),
            false => key(self, b).cmp(&key(self, a)),
        });
        let mut sorted = sorted.into_iter().peekable();
        let mut queue = BinaryHeap::new();
        let mut last_inferred = None;
        loop {
            let dirty = std::mem::take(&mut self.dirty);
            queue.extend(dirty.into_iter().filter(|&node| self[node].alive).map(|node| key(self, node)));
            let earliest = sorted.next_if(|&node| queue.peek().is_none_or(|queued| key(self, node) >= *queued));
            let Some(node) = earliest.or_else(|| queue.pop().map(|Reverse((_, node))| node)) else { return };
            if last_inferred.replace(node) == Some(node) {
                continue;
            }
            if self.bind_subgraph_inputs(node, rules, true) {
                self.dirty.push(node);
                last_inferred = None;
                continue;
            }
            for value in self.infer_node(node, rules) {
                self.mark_users(value);
                on_change(self, value);
            }
        }
    }

    pub(crate) fn mark_users(&mut self, value: ValueId) {
        self.dirty.extend(self.values[value].uses.iter().filter_map(|&usage| match usage {
            Use::Input(node, _) => Some(node),
            Use::Output(graph, _) => self.graphs[graph].parent,
        }));
    }

    /// Returns the outputs whose facts changed.
    fn infer_node(&mut self, id: NodeId, rules: &dyn TypeRules) -> SmallVec<[ValueId; 2]> {
        let node = &self[id];
        let (facts, type_error) =
            match self.apply_rule(rules, &node.op, &node.attributes, &node.inputs, node.outputs.len()) {
                Ok(facts) => (facts, None),
                Err(message) => (Facts::new(), Some(message.into())),
            };
        if self[id].type_error != type_error {
            self.nodes[id].type_error = type_error;
        }
        self.record(id, facts)
    }

    pub(crate) fn apply_rule(
        &self,
        rules: &dyn TypeRules,
        op: &Op,
        attributes: &Attributes,
        inputs: &[Option<ValueId>],
        outputs: usize,
    ) -> Result<Facts, String> {
        // Only a call of the function says what such a node does.
        if attributes.has_references() {
            return Ok(Facts::new());
        }
        self.with_site(op, attributes, inputs, outputs, |site| rules.infer(site))
    }

    pub(crate) fn arguments(&self, id: NodeId, rules: &dyn TypeRules) -> Vec<Argument> {
        self.with_node_site(id, |site| rules.arguments(site))
    }

    /// Calls `read` with the node as a type rule sees it.
    pub fn with_node_site<R>(&self, id: NodeId, read: impl FnOnce(&Site<'_>) -> R) -> R {
        let node = &self[id];
        self.with_site(&node.op, &node.attributes, &node.inputs, node.outputs.len(), read)
    }

    pub(crate) fn with_site<R>(
        &self,
        op: &Op,
        attributes: &Attributes,
        inputs: &[Option<ValueId>],
        outputs: usize,
        read: impl FnOnce(&Site<'_>) -> R,
    ) -> R {
        let inputs: SmallVec<[_; 8]> = inputs.iter().map(|input| input.map(|input| &*self[input].fact)).collect();
        let version = self.header.opsets.version(&op.domain).unwrap_or(0);
        read(&Site { op, version, attributes, inputs: &inputs, outputs, module: Some(self) })
    }

    /// Stores a rule's facts, and returns the outputs for which they are new.
    pub(crate) fn record(&mut self, node: NodeId, facts: Facts) -> SmallVec<[ValueId; 2]> {
        let mut facts = facts.into_iter();
        let mut changed = SmallVec::new();
        for output in self[node].outputs.clone() {
            let mut fact = facts.next().unwrap_or_default();
            let Some(output) = output else { continue };
            if fact.ty == Type::Unknown {
                fact.ty = self.fallback_type(output);
            }
            let fact = name_unknown_axes(output, self.with_believed_shape(output, fact));
            if *self[output].fact != fact {
                self.set_fact(output, fact);
                changed.push(output);
            }
        }
        changed
    }

    pub(crate) fn set_fact(&mut self, value: ValueId, fact: Fact) {
        self.values.edit_hot(value).fact = self.facts.share(fact);
    }
}
