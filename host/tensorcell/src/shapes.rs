//! Making a model's dynamic dimensions static.

use std::collections::HashMap;

use tensorcell_ir::{Assumptions, Dim, Module, Name, TensorType, Type, ValueId};
use tensorcell_ops::Registry;

use crate::{Error, Model, Result};

impl Model {
    /// Fixes the shapes of inputs. Dimensions of the same name in other inputs, and the outputs' shapes, are updated
    /// too.
    pub fn with_shapes(self, shapes: &[(String, Vec<usize>)]) -> Result<Self> {
        self.fix_shapes(shapes, |module| {
            module.infer_assuming(Assumptions::AnyRuntime, Registry::standard());
            Ok(())
        })
    }

    pub(crate) fn fix_shapes(
        mut self,
        shapes: &[(String, Vec<usize>)],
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
        let mut named = HashMap::<Name, Option<i64>>::new();
        let inputs: HashMap<_, _> =
            module[Module::MAIN].inputs.iter().map(|&input| (module[input].name.clone(), input)).collect();
        for (name, shape) in shapes {
            let (input, fixed) = fixed_input(module, &inputs, name, shape)?;
            for (dynamic, size) in dims(&module[input].fact.ty).iter().zip(dims(&fixed)) {
                if let Some(name) = dynamic.name() {
                    let first = named.entry(name.clone()).or_insert(size.known());
                    if *first != size.known() {
                        *first = None;
                    }
                }
            }
            module.declare(input, Some(fixed));
        }
        for input in module[Module::MAIN].inputs.clone() {
            fix_sizes(module, input, |_, dim| *named.get(dim.name()?)?);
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
                fix_sizes(module, output, |_, dim| *named.get(dim.name()?)?);
            }
        }
        backing.reading(|| {
            module.repair_declarations(Registry::standard());
            Registry::standard().satisfy_onnx_checker(module)
        })??;
        Ok(self)
    }
}

fn dims(ty: &Type) -> &[Dim] {
    ty.tensor().and_then(|tensor| tensor.dims.as_deref()).unwrap_or_default()
}

/// The input of this name, and its type with this shape.
fn fixed_input(
    module: &Module,
    inputs: &HashMap<Name, ValueId>,
    name: &str,
    shape: &[usize],
) -> Result<(ValueId, Type)> {
    let Some(&input) = inputs.get(name) else {
        let known = module[Module::MAIN].inputs.iter().map(|&input| module[input].name.to_string()).collect();
        return Err(Error::UnknownInput { name: name.into(), known });
    };
    let declared = module[input].declared.as_deref().cloned().unwrap_or_default();
    let sizes = shape.iter().map(|&size| Dim::from(size));
    let fixed = declared.tensor().map(|tensor| Type::from(TensorType::new(tensor.dtype, sizes)));
    // People declare `[]` for a shape that they do not know.
    let is_unknown_shape = declared.tensor().is_some() && dims(&declared).is_empty() && module[input].weight.is_none();
    match fixed.filter(|fixed| is_unknown_shape || fixed.agrees(&declared)) {
        Some(fixed) => Ok((input, fixed)),
        None => Err(Error::Shape { name: name.into(), declared: declared.into(), shape: shape.into() }),
    }
}

/// Replaces each declared dimension for which `size` returns a value.
fn fix_sizes(module: &mut Module, value: ValueId, size: impl Fn(usize, &Dim) -> Option<i64>) {
    let fix = |axis, dim: &Dim| size(axis, dim).map_or(dim.clone(), Dim::Known);
    module.declare(value, module[value].declared.as_ref().map(|declared| declared.map_dims(&fix)));
}
