//! The declared types of a model's outputs, after edits that may change its interface.

use std::sync::Arc;

use foldhash::HashSet;

use crate::interface::is_complete;
use crate::{DType, Def, Dim, Error, Module, Name, TensorType, Type, ValueId};

/// An input or an output of the main graph, at one moment.
#[derive(Debug, Clone)]
pub struct Port {
    /// Its value.
    pub value: ValueId,
    /// Its name.
    pub name: Name,
    /// The type that callers see.
    pub declared: Option<Arc<Type>>,
    inferred: Type,
}

impl Module {
    /// These values as they are now.
    pub fn ports(&self, values: &[ValueId]) -> Vec<Port> {
        let port = |&id: &ValueId| {
            let value = &self[id];
            Port {
                value: id,
                name: value.name.clone(),
                declared: value.declared.clone(),
                inferred: value.fact.ty.clone(),
            }
        };
        values.iter().map(port).collect()
    }

    /// A type as a file can declare it. The symbol that inference gave to an axis of an input becomes the name that
    /// the input declares, also where it comes as a name.
    pub fn declarable(&self, ty: &Type) -> Type {
        let declared_for = |symbol: &str| {
            let (input, axis) = symbol.strip_prefix('?')?.split_once('.')?;
            let input = self.values.items.get(input.parse::<usize>().ok()?).filter(|it| it.graph == Self::MAIN)?;
            let dims = input.declared.as_deref().filter(|_| input.def == Def::Input)?.tensor()?.dims.as_ref()?;
            dims.get(axis.parse::<usize>().ok()?).filter(|dim| dim.is_meaningful_name()).cloned()
        };
        ty.map_dims(&|_, dim| match dim.to_string() {
            text if text.contains('?') => declared_for(&text).unwrap_or(Dim::Unknown),
            _ if dim.known().is_some() || dim.name().is_some() => dim.clone(),
            _ => Dim::Unknown,
        })
    }

    /// Declares each output, other than those in `kept`, as inference now finds it. `before` has the outputs from before
    /// the edits. With `inputs_changed`, what inference cannot confirm is no longer believed, of inner values either.
    pub fn update_output_types(
        &mut self,
        before: &[Port],
        kept: &HashSet<ValueId>,
        inputs_changed: bool,
    ) -> Result<(), Error> {
        let by_name = foldhash::HashMap::from_iter(before.iter().map(|port| (&port.name, port)));
        let by_value = foldhash::HashMap::from_iter(before.iter().map(|port| (port.value, port)));
        for output in self[Self::MAIN].outputs.clone() {
            let value = &self[output];
            if value.def == Def::Input || kept.contains(&output) {
                continue;
            }
            // A declaration moves with the output's name, unless the output is a new one.
            let by_name = by_name.get(&value.name).filter(|_| value.declared.is_some());
            let former = by_value.get(&output).or(by_name);
            let ty = self.updated_type(output, former.map(|port| &port.inferred), inputs_changed);
            if former.is_none() && !is_complete(&ty) {
                let name = &value.name;
                return Err(Error::Invalid(format!(
                    "output {name:?} has no known element type and rank; declare them"
                )));
            }
            if value.declared.as_deref().unwrap_or(&Type::Unknown) != &ty
                && (former.is_none() || value.declared.is_some())
            {
                self.declare(output, Some(ty));
            }
        }
        if inputs_changed {
            self.forget_inner_sizes();
        }
        Ok(())
    }

    /// `old` is what inference found for the output before, if it was one.
    fn updated_type(&self, output: ValueId, old: Option<&Type>, inputs_changed: bool) -> Type {
        let value = &self[output];
        let inferred = self.declarable(&value.fact.ty);
        let Some(declared) = value.declared.as_deref() else { return inferred };
        let (Some(stated), Some(found)) = (declared.tensor(), inferred.tensor()) else {
            let is_stale = inputs_changed && declared.tensor().is_some();
            return if is_stale { declared.map_dims(&|_, dim| without_size(dim)) } else { declared.clone() };
        };
        let follows = found.dtype != DType::Undefined && (inputs_changed || old.is_none());
        let dtype = if follows { found.dtype } else { stated.dtype };
        let old = old.and_then(|old| old.tensor()?.dims.as_deref());
        let dims = match (stated.dims.as_deref(), found.dims.as_deref(), value.fact.dims()) {
            (Some(stated), Some(found), Some(new)) if stated.len() == found.len() => {
                let size = |axis: usize| {
                    let old = old.filter(|old| old.len() == new.len()).map(|old| &old[axis]);
                    let is_lost = inputs_changed || old.is_some_and(|old| old.known().is_some());
                    match &found[axis] {
                        Dim::Unknown if is_lost => without_size(&stated[axis]),
                        Dim::Unknown => stated[axis].clone(),
                        _ if old == Some(&new[axis]) => stated[axis].clone(),
                        found => found.clone(),
                    }
                };
                Some((0..found.len()).map(size).collect())
            }
            (Some(stated), None, _) if inputs_changed => Some(stated.iter().map(without_size).collect()),
            (stated, found, _) => found.filter(|_| stated.is_some() || old.is_none()).or(stated).map(Into::into),
        };
        TensorType { dtype, dims }.into()
    }

    /// Replaces each fixed size that an inner value declares by the inferred one.
    fn forget_inner_sizes(&mut self) {
        for graph in self.graphs_within(Self::MAIN) {
            let results = self.nodes(graph).flat_map(|node| self[node].outputs.iter().flatten());
            let inputs = self[graph].inputs.iter().filter(|_| graph != Self::MAIN);
            for id in Vec::from_iter(results.chain(inputs).copied()) {
                let value = &self[id];
                let Some(declared) = value.declared.as_deref().filter(|_| graph != Self::MAIN || !value.is_output())
                else {
                    continue;
                };
                let is_confirmed =
                    |axis: usize, dim: &Dim| value.fact.dims().and_then(|dims| dims.get(axis)) == Some(dim);
                let ty = declared
                    .map_dims(&|axis, dim| if is_confirmed(axis, dim) { dim.clone() } else { without_size(dim) });
                if ty != *declared {
                    self.values[id].declared = Some(Arc::new(ty));
                }
            }
        }
    }
}

fn without_size(dim: &Dim) -> Dim {
    if dim.known().is_some() { Dim::Unknown } else { dim.clone() }
}
