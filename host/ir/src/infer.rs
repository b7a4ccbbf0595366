//! Type inference, for a whole module or for what edits have outdated.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::HashSet;
use smallvec::SmallVec;

use crate::{Attributes, Def, Dim, Fact, GraphId, Module, NodeId, Op, Type, Use, Value, ValueId, Weight};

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
    // Exporters write "?", "-1" and the like for sizes that have nothing to do with each other.
    let is_name = |name: &str| {
        // A name that reads like a formula could be mistaken for one.
        name.contains(char::is_alphabetic)
            && !name.contains(['*', '+', '-', '(', '?', ','])
            && !["None", "unk", "unknown"].contains(&name)
    };
    let trusted = |dim: &Dim| dim.known().is_some_and(|size| size >= 0) || dim.name().is_some_and(|name| is_name(name));
    let ty = match value.graph {
        Module::MAIN => ty.map_dims(&|_, dim| if trusted(dim) { dim.clone() } else { Dim::Unknown }),
        // A loop's values may change shape from one round to the next.
        _ => ty.map_dims(&|_, _| Dim::Unknown),
    };
    name_unknown_axes(id, ty.believed().into())
}

/// Gives each unknown dimension a symbol, so that sizes derived from it are known to be equal.
fn name_unknown_axes(value: ValueId, mut fact: Fact) -> Fact {
    if let Type::Tensor(tensor) = &mut fact.ty {
        for (axis, dim) in tensor.dims.iter_mut().flatten().enumerate().filter(|(_, dim)| **dim == Dim::Unknown) {
            *dim = Dim::axis_of(value, axis);
        }
    }
    fact
}

impl Module {
    /// Infers every type in the main graph and its subgraphs. An ill-typed node gets a
    /// [`fault`](crate::Node::fault) and unknown results.
    pub fn infer(&mut self, rules: &dyn TypeRules) {
        self.infer_from_inputs(rules, false);
    }

    /// Like [`infer`](Self::infer), but does not take two axes of the inputs to be equal because they have one name.
    ///
    /// ONNX says that they are, but runtimes do not check it, and people export models in which they differ.
    pub fn infer_warily(&mut self, rules: &dyn TypeRules) {
        self.infer_from_inputs(rules, true);
    }

    fn infer_from_inputs(&mut self, rules: &dyn TypeRules, wary: bool) {
        let names = RefCell::new(HashSet::default());
        for input in self[Self::MAIN].inputs.clone() {
            let mut fact = leaf_fact(input, &self[input]);
            if wary {
                let is_repeated = |dim: &Dim| dim.name().is_some_and(|name| !names.borrow_mut().insert(name.clone()));
                fact.ty = fact.ty.map_dims(&|_, dim| if is_repeated(dim) { Dim::Unknown } else { dim.clone() });
            }
            self.values[input].fact = name_unknown_axes(input, fact);
        }
        self.dirty.clear();
        self.infer_graph(Self::MAIN, rules);
    }

    fn infer_graph(&mut self, graph: GraphId, rules: &dyn TypeRules) {
        let mut next = self[graph].first;
        while let Some(node) = next {
            for subgraph in Vec::from_iter(self[node].attributes.graphs()) {
                self.infer_graph(subgraph, rules);
            }
            self.infer_node(node, rules);
            next = self[node].next;
        }
    }

    /// Infers again what edits have outdated, going on only where a fact changes.
    pub fn refresh(&mut self, rules: &dyn TypeRules) {
        // Ranks from the outermost graph inwards; the closing maximum puts a node after its subgraphs.
        let key = |module: &Self, node: NodeId| {
            let ranks = module.enclosing(Some(node)).map(|node| module[node].rank);
            let mut path: SmallVec<[u64; 2]> = [u64::MAX].into_iter().chain(ranks).collect();
            path.reverse();
            Reverse((path, node))
        };
        let (mut queue, mut done) = (BinaryHeap::new(), None);
        loop {
            let dirty = std::mem::take(&mut self.dirty);
            queue.extend(dirty.into_iter().filter(|&node| self[node].alive).map(|node| key(self, node)));
            let Some(Reverse((_, node))) = queue.pop() else { return };
            if done.replace(node) != Some(node) {
                for value in self.infer_node(node, rules) {
                    self.mark_users(value);
                    self.reconcile_declared(value);
                }
            }
        }
    }

    pub(crate) fn mark_users(&mut self, value: ValueId) {
        self.dirty.extend(self.values[value].uses.iter().filter_map(|&place| match place {
            Use::Input(node, _) => Some(node),
            Use::Output(graph, _) => self.graphs[graph].parent,
        }));
    }

    /// Keeps an edit from leaving a declaration that contradicts the graph. The element type of a main
    /// output is a promise to callers, which a commit checks instead.
    pub(crate) fn reconcile_declared(&mut self, id: ValueId) {
        let value = &self[id];
        let Some(declared) = value.declared.as_ref().filter(|declared| !declared.agrees(&value.fact.ty)) else {
            return;
        };
        if declared.elements_agree(&value.fact.ty) || !(value.graph == Self::MAIN && value.is_output()) {
            self.values[id].declared = Some(Arc::new(value.fact.ty.declarable()));
        }
    }

    /// Returns the outputs whose facts changed.
    fn infer_node(&mut self, id: NodeId, rules: &dyn TypeRules) -> SmallVec<[ValueId; 2]> {
        let node = &self[id];
        let (facts, fault) = match self.apply_rule(rules, &node.op, &node.attributes, &node.inputs, node.outputs.len())
        {
            Ok(facts) => (facts, None),
            Err(message) => (Facts::new(), Some(message.into())),
        };
        if self[id].fault != fault {
            self.nodes[id].fault = fault;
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
        let inputs: SmallVec<[_; 8]> = inputs.iter().map(|input| input.map(|input| &self[input].fact)).collect();
        let version = self.header.opsets.version(&op.domain).unwrap_or(0);
        rules.infer(&Site { op, version, attributes, inputs: &inputs, outputs, module: Some(self) })
    }

    /// Stores a rule's facts, and returns the outputs for which they are new.
    pub(crate) fn record(&mut self, node: NodeId, facts: Facts) -> SmallVec<[ValueId; 2]> {
        let (mut facts, mut changed) = (facts.into_iter(), SmallVec::new());
        for output in self[node].outputs.clone() {
            let mut fact = facts.next().unwrap_or_default();
            let Some(output) = output else { continue };
            // Declared sizes go stale when people edit a model's inputs, so only kind and rank are taken.
            if let Some(declared) = self[output].declared.as_ref().filter(|_| fact.ty == Type::Unknown) {
                fact.ty = declared.map_dims(&|_, _| Dim::Unknown).believed();
            }
            let fact = name_unknown_axes(output, fact);
            if self[output].fact != fact {
                self.values[output].fact = fact;
                changed.push(output);
            }
        }
        changed
    }
}
