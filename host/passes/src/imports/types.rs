//! The WIT interface `types`.

use foldhash::HashMap;
use tensorcell_ir::{AttributeValue, DType, TensorType, Type, text::print_type};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter, Metered};

use super::data::{self, charge_kept, text};
use crate::editor::{Editor, FUEL_PER_VISIT};
use crate::inference::type_size;
use crate::wit;
use crate::wit::graph::Dimension;

/// The types that a guest has asked for, interned.
#[derive(Default)]
pub(crate) struct Types {
    by_id: Vec<Type>,
    ids: HashMap<Type, u32>,
}

impl Types {
    fn id(&mut self, meter: &mut Meter, ty: Type) -> HostResult<u32> {
        meter.charge_each(type_size(&ty), 2 * FUEL_PER_VISIT)?;
        if let Some(&id) = self.ids.get(&ty) {
            return Ok(id);
        }
        charge_kept(meter, 4 * size_of::<Type>() + 32 * type_size(&ty))?;
        let id = self.by_id.len() as u32;
        self.by_id.push(ty.clone());
        self.ids.insert(ty, id);
        Ok(id)
    }

    pub(super) fn get(&self, id: u32) -> HostResult<&Type> {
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

impl wit::types::Host for Metered<'_, Editor> {
    fn of_value(&mut self, value: u32) -> HostResult<u32> {
        let inferred = self.host.fact(self.meter, value)?.ty.clone();
        // Inference takes a plain value for a tensor without axes.
        let declared = self.host.module[self.host.value(value)?].declared.as_deref();
        let ty = declared.filter(|ty| ty.is_pod() && ty.agrees(&inferred)).cloned().unwrap_or(inferred);
        self.host.types.id(self.meter, ty)
    }

    fn tensor(&mut self, dtype: u32, dims: Option<Vec<Dimension>>) -> HostResult<u32> {
        let dtype = if dtype == 0 { DType::Undefined } else { data::element_type(dtype)? };
        let dims = dims.map(|dims| Dimension::shape_into_ir(self.meter, dims)).transpose()?;
        self.host.types.id(self.meter, TensorType { dtype, dims }.into())
    }

    fn of_attribute(&mut self, node: u32, name: String) -> HostResult<Option<u32>> {
        let attributes = &self.host.module[self.host.node(node)?].attributes;
        self.meter.charge_each(attributes.0.len() + name.len(), 1)?;
        let ty = attributes.get(&name).and_then(of_attribute);
        ty.map(|ty| self.host.types.id(self.meter, ty)).transpose()
    }

    fn kind(&mut self, ty: u32) -> HostResult<String> {
        text(self.meter, self.host.types.get(ty)?.kind())
    }

    fn is_pod(&mut self, ty: u32) -> HostResult<bool> {
        Ok(self.host.types.get(ty)?.is_pod())
    }

    fn is_tensor(&mut self, ty: u32) -> HostResult<bool> {
        Ok(self.host.types.get(ty)?.is_tensor())
    }

    fn is_composite(&mut self, ty: u32) -> HostResult<bool> {
        Ok(self.host.types.get(ty)?.is_composite())
    }

    fn element_type(&mut self, ty: u32) -> HostResult<u32> {
        Ok(self.host.types.get(ty)?.dtype() as u32)
    }

    fn shape(&mut self, ty: u32) -> HostResult<Option<Vec<Dimension>>> {
        let Some(dims) = self.host.types.get(ty)?.elements().and_then(|ty| ty.dims.as_ref()) else { return Ok(None) };
        Ok(Some(Dimension::list(self.meter, dims)?))
    }

    fn levels(&mut self, ty: u32) -> HostResult<u32> {
        Ok(if let Type::Ragged(_, levels) = self.host.types.get(ty)? { *levels as u32 } else { 0 })
    }

    fn parts(&mut self, ty: u32) -> HostResult<Vec<u32>> {
        let whole = self.host.types.get(ty)?.clone();
        whole.parts().iter().map(|part| self.host.types.id(self.meter, part.clone())).collect()
    }

    fn text(&mut self, ty: u32) -> HostResult<String> {
        let ty = self.host.types.get(ty)?;
        self.meter.charge_each(type_size(ty) + 10, 10 * FUEL_PER_VISIT)?;
        text(self.meter, &print_type(ty))
    }
}
