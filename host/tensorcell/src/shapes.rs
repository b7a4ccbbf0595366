//! Making a model's dynamic dimensions static.

use std::collections::HashMap;

use tensorcell_ir::{Assumptions, Dim, Module, Name, TensorType, Type, ValueId};
use tensorcell_ops::Registry;

use crate::{Error, InputShape, Model, Result};

impl Model {
    /// Fixes the shapes of inputs. Dimensions of the same name in other inputs, and the outputs' shapes, are updated
    /// too. To change a size that is fixed already, use `change_shapes`.
    pub fn with_shapes(self, shapes: &[(String, Vec<usize>)]) -> Result<Self> {
        self.fix_shapes(&fixed(shapes), |module| {
            module.infer_assuming(Assumptions::AnyRuntime, Registry::standard());
            Ok(())
        })
    }

    /// Fixes or renames dynamic dimensions. [`Dim::Unknown`] leaves one as it is.
    pub(crate) fn fix_shapes(
        mut self,
        shapes: &[InputShape],
        infer: impl FnOnce(&mut Module) -> Result<()>,
    ) -> Result<Self> {
        if shapes.is_empty() {
            return Ok(self);
        }
        let backing = self.backing();
        let module = &mut self.module;
        // Passes infer under stricter assumptions, which drop repeated dimension names. Restore them.
        if module.assumptions() != Assumptions::AsDeclared {
            module.infer(&tensorcell_ir::NoRules);
        }
        // A name that is given two different sizes says nothing about other inputs.
        let mut named = HashMap::<Name, Option<Dim>>::new();
        let inputs: HashMap<_, _> =
            module[Module::MAIN].inputs.iter().map(|&input| (module[input].name.clone(), input)).collect();
        let mut redeclared = Vec::new();
        for shape in shapes {
            let (input, fixed) = fixed_input(module, &inputs, shape)?;
            for (dynamic, size) in dims(&module[input].fact.ty).iter().zip(dims(&fixed)) {
                if let Some(name) = dynamic.name() {
                    let first = named.entry(name.clone()).or_insert(Some(size.clone()));
                    if first.as_ref() != Some(size) {
                        *first = None;
                    }
                }
            }
            redeclared.push((input, fixed));
        }
        let named_size = |dim: &Dim| named.get(dim.name()?)?.as_ref()?.known();
        if named.values().flatten().any(|new| new.name().is_some()) {
            rename_sizes(module, |name| named.get(name)?.clone().filter(|new| new.name().is_some()));
        }
        redeclared.into_iter().for_each(|(input, fixed)| module.declare(input, Some(fixed)));
        for input in module[Module::MAIN].inputs.clone() {
            fix_sizes(module, input, |_, dim| named_size(dim));
        }

        backing.reading(|| infer(module))??;
        let failing = Registry::standard().unavoidable_fault(module, Module::MAIN);
        if let Some((node, fault)) = failing.and_then(|id| Some((id, module[id].type_error.as_ref()?))) {
            let message = format!("with the given shapes, {fault}");
            return Err(tensorcell_ir::Error::Type { node: module.describe_node(node), message }.into());
        }
        let has_unranked_input = module[Module::MAIN].inputs.iter().any(|&input| module[input].fact.dims().is_none());
        for output in module[Module::MAIN].outputs.clone() {
            let inferred = module[output].fact.ty.clone();
            if module[output].declared.as_ref().is_some_and(|declared| declared.agrees(&inferred)) {
                fix_sizes(module, output, |axis, _| dims(&inferred).get(axis)?.known());
            }
            // Inference cannot get past an input that is declared as `[]`, so use the model's own dimension names.
            if has_unranked_input && module[output].fact.dims().is_none() {
                fix_sizes(module, output, |_, dim| named_size(dim));
            }
        }
        backing.reading(|| {
            module.repair_declarations(Registry::standard());
            Registry::standard().satisfy_onnx_checker(module)
        })??;
        Ok(self)
    }
}

pub(crate) fn fixed(shapes: &[(String, Vec<usize>)]) -> Vec<InputShape> {
    shapes.iter().map(|(name, sizes)| InputShape::new(name, sizes.iter().copied())).collect()
}

pub(crate) fn dims(ty: &Type) -> &[Dim] {
    ty.tensor().and_then(|tensor| tensor.dims.as_deref()).unwrap_or_default()
}

pub(crate) fn unknown_input(module: &Module, name: &str) -> Error {
    let known = module[Module::MAIN].inputs.iter().map(|&input| module[input].name.to_string()).collect();
    Error::UnknownInput { name: name.into(), known }
}

/// The input that a shape is for, and its type with that shape.
fn fixed_input(module: &Module, inputs: &HashMap<Name, ValueId>, shape: &InputShape) -> Result<(ValueId, Type)> {
    let InputShape { name, dims: given } = shape;
    let &input = inputs.get(name.as_str()).ok_or_else(|| unknown_input(module, name))?;
    let declared = module[input].declared.as_deref().cloned().unwrap_or_default();
    let size =
        |(axis, dim): (usize, &Dim)| dims(&declared).get(axis).filter(|_| *dim == Dim::Unknown).unwrap_or(dim).clone();
    let fixed = declared.tensor().map(|it| Type::from(TensorType::new(it.dtype, given.iter().enumerate().map(size))));
    // People declare `[]` for a shape that they do not know.
    let is_unknown_shape = declared.tensor().is_some() && dims(&declared).is_empty() && module[input].weight.is_none();
    match fixed.filter(|fixed| is_unknown_shape || fixed.agrees(&declared)) {
        Some(fixed) => Ok((input, fixed)),
        None => {
            let shape = given.iter().map(|dim| dim.known().unwrap_or(0) as usize).collect();
            Err(Error::Shape { name: name.into(), declared: declared.into(), shape })
        }
    }
}

/// Replaces each name for which `new` returns a size, in every declaration.
pub(crate) fn rename_sizes(module: &mut Module, new: impl Fn(&Name) -> Option<Dim>) {
    let rename = |_, dim: &Dim| dim.name().and_then(&new).unwrap_or_else(|| dim.clone());
    for id in (0..module.value_bound() as u32).map(ValueId) {
        let value = module.value(id).ok().filter(|value| module.encloses(Module::MAIN, value.graph));
        if let Some(renamed) = value.and_then(|value| Some(value.declared.as_ref()?.map_dims(&rename))) {
            module.declare(id, Some(renamed));
        }
    }
}

/// Replaces each declared dimension for which `size` returns a value.
fn fix_sizes(module: &mut Module, value: ValueId, size: impl Fn(usize, &Dim) -> Option<i64>) {
    let fix = |axis, dim: &Dim| size(axis, dim).map_or(dim.clone(), Dim::Known);
    module.declare(value, module[value].declared.as_ref().map(|declared| declared.map_dims(&fix)));
}
