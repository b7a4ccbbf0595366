//! Declared ranks and sizes that inference can neither confirm nor refute. We do not rely on them, but ONNX's checker
//! does, and it derives more from a false one once the shapes around it are simplified.

use std::sync::Arc;

use crate::{Assumptions, Def, Dim, Fact, Module, TensorType, Type, TypeRules, ValueId};

impl Module {
    /// Completes a fact with the declared rank and fixed sizes, if the assumptions are those of ONNX's checker.
    pub(crate) fn with_believed_shape(&self, id: ValueId, fact: Fact) -> Fact {
        if self.assumptions != Assumptions::OnnxChecker {
            return fact;
        }
        let Some(stated) = self.unconfirmed_dims(id, &fact) else { return fact };
        let size = |(axis, stated): (usize, &Dim)| {
            let inferred = fact.dims().map_or(Dim::Unknown, |dims| dims[axis].clone());
            fixed_size(stated).map_or(inferred, Dim::Known)
        };
        TensorType::new(fact.dtype(), stated.iter().enumerate().map(size)).into()
    }

    /// The declared shape of a tensor, if it agrees with `fact` and has a rank or a fixed size that `fact` lacks.
    fn unconfirmed_dims(&self, id: ValueId, fact: &Fact) -> Option<&[Dim]> {
        let declared = self[id].declared.as_deref()?;
        let stated = declared.tensor()?.dims.as_deref()?;
        let adds_size = |(stated, inferred): (&Dim, &Dim)| fixed_size(stated).is_some() && inferred.known().is_none();
        let says_more = fact.dims().is_none_or(|inferred| stated.iter().zip(inferred).any(adds_size));
        (says_more && fact.ty.tensor().is_some() && declared.agrees(&fact.ty)).then_some(stated)
    }

    /// The inputs and the nodes' results, in every graph, that are declared with an unconfirmed shape.
    fn unconfirmed_values(&self) -> impl Iterator<Item = ValueId> {
        let values = self.graphs_within(Self::MAIN).into_iter().flat_map(|graph| {
            let results = self.nodes(graph).flat_map(|node| self[node].outputs.iter().flatten());
            self[graph].inputs.iter().chain(results).copied()
        });
        values.filter(|&id| self.unconfirmed_dims(id, &self[id].fact).is_some())
    }

    /// Whether believing the unconfirmed shapes makes a node fail, or contradicts a declaration.
    pub fn unconfirmed_shapes_conflict(&self, rules: &dyn TypeRules) -> bool {
        let is_only_returned = |id: ValueId| self.is_model_output(id) && self[id].uses.len() == 1;
        if self.unconfirmed_values().all(is_only_returned) {
            return false;
        }
        let mut believed = self.clone();
        believed.infer_assuming(Assumptions::OnnxChecker, rules);
        let is_contradicted =
            |&id: &ValueId| self[id].declared.as_ref().is_some_and(|declared| !declared.agrees(&believed[id].fact.ty));
        self.graphs_within(Self::MAIN).into_iter().flat_map(|graph| self.nodes(graph)).any(|node| {
            let newly_fails = believed[node].type_error.is_some() && self[node].type_error.is_none();
            newly_fails || self[node].outputs.iter().flatten().any(is_contradicted)
        })
    }

    /// Replaces each unconfirmed shape of a standard operator's result by the inferred one.
    ///
    /// Other runtimes can derive these again. They cannot derive those of the model's interface, of subgraph inputs or
    /// of other domains' operators, which stay.
    pub fn drop_unconfirmed_shapes(&mut self) {
        for id in Vec::from_iter(self.unconfirmed_values()) {
            let is_derived = matches!(self[id].def, Def::Node(node, _) if self[node].op.domain.is_empty());
            let declared = self[id].declared.as_deref().and_then(Type::tensor);
            if let Some(declared) = declared.filter(|_| is_derived && !self.is_model_output(id)) {
                let ty = TensorType { dtype: declared.dtype, dims: self[id].fact.dims().map(Into::into) };
                self.values[id].declared = Some(Arc::new(Type::from(ty).declarable()));
            }
        }
    }

    fn is_model_output(&self, id: ValueId) -> bool {
        self[id].graph == Self::MAIN && self[id].is_output()
    }
}

/// A negative size stands for an unknown one.
fn fixed_size(dim: &Dim) -> Option<i64> {
    dim.known().filter(|&size| size >= 0)
}
