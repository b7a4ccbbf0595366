//! The WIT interface `types`.

use foldhash::HashMap;
use tensorcell_ir::{AttributeValue, DType, Type, text::print_type};
use tensorcell_sandbox::{ErrorKind, Imports, Meter};

use super::data::{Dimension, charge_kept, text};
use crate::editor::{Answer, Editor, FUEL_PER_VISIT};
use crate::inference::weight;

/// The types that a guest has asked for, each once.
#[derive(Default)]
pub(crate) struct Types {
    by_id: Vec<Type>,
    ids: HashMap<Type, u32>,
}

impl Types {
    fn id(&mut self, meter: &mut Meter, ty: Type) -> Answer<u32> {
        meter.charge_each(weight(&ty), 2 * FUEL_PER_VISIT)?;
        if let Some(&id) = self.ids.get(&ty) {
            return Ok(id);
        }
        charge_kept(meter, 4 * size_of::<Type>() + 32 * weight(&ty))?;
        let id = self.by_id.len() as u32;
        self.by_id.push(ty.clone());
        self.ids.insert(ty, id);
        Ok(id)
    }

    fn get(&self, id: u32) -> Answer<&Type> {
        self.by_id.get(id as usize).ok_or_else(|| ErrorKind::misuse(format!("{id} is not a type of this call")))
    }
}

fn of_attribute(value: &AttributeValue) -> Option<Type> {
    Some(match value {
        AttributeValue::Type(ty) => Type::clone(ty),
        AttributeValue::Int(_) => Type::Plain(DType::I64),
        AttributeValue::Float(_) => Type::Plain(DType::F32),
        AttributeValue::Tensor(tensor) => tensor.ty().into(),
        AttributeValue::Ints(_) => Type::Sequence(Type::Plain(DType::I64).into()),
        AttributeValue::Floats(_) => Type::Sequence(Type::Plain(DType::F32).into()),
        _ => return None,
    })
}

pub(super) fn define(imports: &mut Imports<'_, Editor>) -> wasmtime::Result<()> {
    imports.define("of-value", |editor, meter, (value,): (u32,)| {
        let inferred = editor.fact(meter, value)?.ty.clone();
        // Inference takes a plain value for a tensor without axes.
        let declared = editor.module[editor.value(value)?].declared.as_deref();
        let ty = declared.filter(|ty| ty.is_pod() && ty.agrees(&inferred)).cloned().unwrap_or(inferred);
        Ok((editor.types.id(meter, ty)?,))
    })?;
    imports.define("of-attribute", |editor, meter, (node, name): (u32, String)| {
        let attributes = &editor.module[editor.node(node)?].attributes;
        meter.charge_each(attributes.0.len() + name.len(), 1)?;
        let ty = attributes.get(&name).and_then(of_attribute);
        Ok((ty.map(|ty| editor.types.id(meter, ty)).transpose()?,))
    })?;
    imports.define("kind", |editor, meter, (ty,): (u32,)| Ok((text(meter, editor.types.get(ty)?.kind())?,)))?;
    imports.define("is-pod", |editor, _, (ty,): (u32,)| Ok((editor.types.get(ty)?.is_pod(),)))?;
    imports.define("is-tensor", |editor, _, (ty,): (u32,)| Ok((editor.types.get(ty)?.is_tensor(),)))?;
    imports.define("is-composite", |editor, _, (ty,): (u32,)| Ok((editor.types.get(ty)?.is_composite(),)))?;
    imports.define("element-type", |editor, _, (ty,): (u32,)| Ok((editor.types.get(ty)?.dtype() as u32,)))?;
    imports.define("shape", |editor, meter, (ty,): (u32,)| {
        let Some(dims) = editor.types.get(ty)?.elements().and_then(|ty| ty.dims.as_ref()) else { return Ok((None,)) };
        Ok((Some(Dimension::list(meter, dims)?),))
    })?;
    imports.define("levels", |editor, _, (ty,): (u32,)| {
        Ok((if let Type::Ragged(_, levels) = editor.types.get(ty)? { *levels as u32 } else { 0 },))
    })?;
    imports.define("parts", |editor, meter, (ty,): (u32,)| {
        let whole = editor.types.get(ty)?.clone();
        Ok((whole.parts().iter().map(|part| editor.types.id(meter, part.clone())).collect::<Answer<Vec<_>>>()?,))
    })?;
    imports.define("text", |editor, meter, (ty,): (u32,)| {
        let ty = editor.types.get(ty)?;
        meter.charge_each(weight(ty) + 10, 10 * FUEL_PER_VISIT)?;
        Ok((text(meter, &print_type(ty))?,))
    })
}
