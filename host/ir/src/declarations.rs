//! Declared types: how far inference trusts them, and how they are kept accurate while a graph changes.

use std::sync::Arc;

use foldhash::HashSet;

use crate::infer::{leaf_fact, name_unknown_axes};
use crate::{Argument, DType, Def, Dim, Fact, Module, Name, NodeId, TensorType, Type, TypeRules, ValueId};

/// Each loop input that loses its rank causes the body to be inferred again. After this many, all the inputs lose
/// theirs at once, which bounds the work.
const MAX_LOST_RANKS: usize = 16;

/// What inference may assume about declared types.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assumptions {
    /// All declarations are trusted. Use this to show types to people, and not to rewrite a graph.
    #[default]
    AsDeclared,
    /// The model runs in our own runtime, which checks the ranks and fixed sizes of inputs and nothing else.
    ///
    /// Input axes with the same name may differ in size: ONNX says that they are equal, but no runtime checks it. The
    /// result of an unknown operator may have any rank.
    OwnRuntime,
    /// The model may run in any runtime, so even less can be assumed.
    ///
    /// An input that is declared without axes may have any rank: people write `[]` for a shape that they do not know,
    /// and onnxruntime accepts that. Type rules say nothing about results on which runtimes may differ.
    AnyRuntime,
    /// As in ONNX's checker, every declared rank and fixed size is believed unless inference contradicts it.
    ///
    /// The facts may be false. Use this to predict the checker's errors, and not to rewrite a graph.
    OnnxChecker,
}

impl Module {
    /// The assumptions under which the current facts were inferred. Edits use the same ones.
    pub fn assumptions(&self) -> Assumptions {
        self.assumptions
    }

    /// The fact of an input. `is_unique` tells whether an axis of the main graph is the only one to use its name.
    pub(crate) fn input_fact(&self, id: ValueId, is_unique: impl Fn(&Name) -> bool) -> Fact {
        let input = &self[id];
        let fact = leaf_fact(id, input);
        if input.graph != Self::MAIN || self.assumptions == Assumptions::AsDeclared {
            return fact;
        }
        let is_plain = input.declared.as_deref().is_some_and(Type::is_pod);
        if self.assumptions == Assumptions::AnyRuntime && !is_plain && rank(&fact.ty) == Some(0) {
            return fact.ty.without_shapes().into();
        }
        let ty = fact.ty.map_dims(&|_, dim| if dim.name().is_none_or(&is_unique) { dim.clone() } else { Dim::Unknown });
        name_unknown_axes(id, ty.into())
    }

    /// The fact of an input whose declaration has just changed.
    pub(crate) fn redeclared_input_fact(&self, id: ValueId) -> Fact {
        let uses_name = |input: ValueId, name: &Name| {
            self[input].fact.dims().unwrap_or_default().iter().any(|dim| dim.name() == Some(name))
        };
        let is_available =
            |name: &Name| uses_name(id, name) || !self[Self::MAIN].inputs.iter().any(|&it| uses_name(it, name));
        let seen = std::cell::RefCell::new(HashSet::default());
        self.input_fact(id, |name| seen.borrow_mut().insert(name.clone()) && is_available(name))
    }

    /// The type of a result for which there is no type rule. Its declaration is only partly trusted: declared sizes go
    /// stale when people edit a model's inputs, and declared ranks are often guesses.
    pub(crate) fn fallback_type(&self, id: ValueId) -> Type {
        let Some(declared) = &self[id].declared else { return Type::Unknown };
        let ty = declared.map_dims(&|_, _| Dim::Unknown).as_operand();
        let is_trusted = self.assumptions == Assumptions::AsDeclared || self[id].is_declared_by_inference;
        if is_trusted || declared.is_pod() { ty } else { ty.without_shapes() }
    }

    /// Makes the facts of a node's subgraph inputs consistent with what the node passes in. Returns whether any
    /// changed.
    ///
    /// A declared rank is kept only if the first iteration's argument has that rank and, with `is_body_inferred`, so
    /// does the value that a loop's body carries to the next iteration. A rank is never regained, so repeating this
    /// converges.
    pub(crate) fn bind_subgraph_inputs(&mut self, node: NodeId, rules: &dyn TypeRules, is_body_inferred: bool) -> bool {
        let inputs = Vec::from_iter(self[node].attributes.graphs().flat_map(|graph| &self[graph].inputs).copied());
        if inputs.is_empty() || self.assumptions == Assumptions::OnnxChecker {
            return false;
        }
        let arguments = self.arguments(node, rules);
        let has_lost_rank = |&&input: &&ValueId| {
            rank(&self[input].fact.ty).is_none() && self[input].declared.as_deref().and_then(rank).is_some()
        };
        let drops_all_ranks = is_body_inferred && inputs.iter().filter(has_lost_rank).count() > MAX_LOST_RANKS;
        let mut types = Vec::with_capacity(inputs.len());
        for (index, &input) in inputs.iter().enumerate() {
            let assumed = &self[input].fact.ty;
            types.push(match arguments.get(index) {
                Some(Argument { first, next }) => {
                    let next = next.filter(|_| is_body_inferred).map(|next| &self[next].fact.ty);
                    let holds = [first].into_iter().chain(next).all(|given| rank(given) == rank(assumed));
                    with_dtype_of(if holds { assumed.clone() } else { assumed.without_shapes() }, first)
                }
                None => assumed.without_shapes(),
            });
        }
        let is_stable = inputs.iter().zip(&types).all(|(&input, ty)| self[input].fact.ty == *ty);
        for (input, ty) in inputs.into_iter().zip(types).filter(|_| !is_stable) {
            let ty = if drops_all_ranks { ty.without_shapes() } else { ty };
            if self[input].fact.ty != ty {
                self.set_fact(input, ty.into());
                self.mark_users(input);
            }
        }
        !is_stable
    }

    /// Replaces a declaration that an edit has made contradict the inferred type. The element type of a model output is
    /// part of the model's interface, so it is left for the commit to check.
    pub(crate) fn reconcile_declared(&mut self, id: ValueId) {
        let value = &self[id];
        let Some(declared) = value.declared.as_ref().filter(|declared| !declared.agrees(&value.fact.ty)) else {
            return;
        };
        if declared.elements_agree(&value.fact.ty) || !(value.graph == Self::MAIN && value.is_output()) {
            self.values[id].declared = Some(Arc::new(value.fact.ty.declarable()));
        }
    }

    /// Updates the declared sizes of intermediate values whose inferred shapes changed in the open transaction. Looking
    /// for contradictions is not enough: `[N, 3]` does not contradict `[3, N]`, but is stale after a transpose.
    pub(crate) fn drop_outdated_sizes(&mut self) {
        let mut updates = Vec::new();
        for (index, before, value) in self.values.touched() {
            let is_inner = matches!(value.def, Def::Node(..)) && !(value.graph == Self::MAIN && value.is_output());
            let declared = value.declared.as_deref().and_then(Type::tensor).filter(|_| value.alive && is_inner);
            let old = before.and_then(|before| before.hot.fact.dims()).filter(|&old| Some(old) != value.fact.dims());
            if let Some((declared, old)) = declared.zip(old) {
                updates.push((ValueId(index), updated_declaration(declared, old, value.fact.dims())));
            }
        }
        for (id, ty) in updates {
            self.values[id].declared = Some(Arc::new(Type::from(ty).declarable()));
        }
    }

    /// Corrects every declaration that the facts contradict, other than those of the model's inputs.
    ///
    /// Such a declaration may have passed ONNX's checker only while a shape was computed at run time.
    pub fn repair_declarations(&mut self, rules: &dyn TypeRules) {
        for graph in self.graphs_within(Self::MAIN) {
            for node in Vec::from_iter(self.nodes(graph)) {
                self.repair_subgraph_inputs(node, rules);
                for output in self[node].outputs.clone().into_iter().flatten() {
                    self.repair(output);
                }
            }
            let constants = Vec::from_iter(self.weights(graph).filter(|&weight| self[weight].def == Def::Constant));
            for constant in constants {
                self.repair(constant);
            }
        }
    }

    /// Declarations of the types that ONNX lacks are checked by a session instead.
    fn repair(&mut self, id: ValueId) {
        if self[id].declared.as_ref().is_some_and(|declared| declared.tensor().is_some())
            && !self[id].fact.ty.is_non_onnx()
        {
            self.reconcile_declared(id);
        }
    }

    fn repair_subgraph_inputs(&mut self, node: NodeId, rules: &dyn TypeRules) {
        let Some(body) = self[node].attributes.graphs().find(|&graph| !self[graph].inputs.is_empty()) else { return };
        let mut is_stale = false;
        for (input, Argument { first, .. }) in self[body].inputs.clone().into_iter().zip(self.arguments(node, rules)) {
            let declared = self[input].declared.as_deref().filter(|declared| declared.tensor().is_some());
            if declared.is_some_and(|declared| first.tensor().is_some() && !declared.agrees(&first)) {
                self.values[input].declared = Some(Arc::new(self[input].fact.ty.declarable()));
                is_stale = true;
            }
        }
        // The body's declarations were derived from those inputs, and inference does not track their sizes, so redo
        // them all.
        for graph in if is_stale { self.graphs_within(body) } else { Vec::new() } {
            let results = self.nodes(graph).flat_map(|inner| self[inner].outputs.iter().flatten());
            let nested_inputs = self[graph].inputs.iter().filter(|_| graph != body);
            for value in Vec::from_iter(results.chain(nested_inputs).copied()) {
                if self[value].declared.as_ref().is_some_and(|declared| declared.tensor().is_some()) {
                    self.values[value].declared = Some(Arc::new(self[value].fact.ty.declarable()));
                }
            }
        }
    }
}

/// The rank of a tensor, which may be optional.
fn rank(ty: &Type) -> Option<usize> {
    match ty {
        Type::Optional(held) => rank(held),
        _ => Some(ty.tensor()?.dims.as_ref()?.len()),
    }
}

fn with_dtype_of(ty: Type, given: &Type) -> Type {
    match (ty, given.tensor().filter(|given| given.dtype != DType::Undefined)) {
        (Type::Tensor(ty), Some(given)) => TensorType { dtype: given.dtype, ..ty }.into(),
        (ty, _) => ty,
    }
}

/// What remains of a declaration once the inferred shape has gone from `old` to `new`.
fn updated_declaration(declared: &TensorType, old: &[Dim], new: Option<&[Dim]>) -> TensorType {
    let dims = match (declared.dims.as_deref(), new) {
        (Some(stated), Some(new)) if stated.len() == new.len() && old.len() == new.len() => {
            let size = |axis: usize| {
                // A size that inference never knew may merely have another symbol now.
                let is_renamed =
                    old[axis].known().is_none() && !old.contains(&new[axis]) && stated[axis].known().is_some();
                if old[axis] == new[axis] || is_renamed { &stated[axis] } else { &new[axis] }.clone()
            };
            Some((0..new.len()).map(size).collect())
        }
        (stated, new) => stated.and(new).map(Into::into),
    };
    TensorType { dtype: declared.dtype, dims }
}
