//! The WIT interface `variables`.

use tensorcell_ir::{Def, Module, Op, TensorType, Type, Variable};
use tensorcell_sandbox::{ErrorKind, HostResult, Metered};

use super::data::{self, charge_kept, charge_name, text};
use super::edit::{VALUE_BYTES, interface_values};
use crate::editor::{Editor, FUEL_PER_VISIT};
use crate::wit;
use crate::wit::graph::{Dimension, Tensor};

impl wit::variables::Host for Metered<'_, Editor> {
    fn is_auxiliary(&mut self, value: u32) -> HostResult<bool> {
        Ok(self.host.module[self.host.value(value)?].variable.as_ref().is_some_and(|variable| variable.auxiliary))
    }

    fn variable_options(&mut self, value: u32) -> HostResult<Vec<(String, String)>> {
        let options = self.host.module[self.host.value(value)?].variable.iter().flat_map(|variable| &variable.options);
        options.map(|(key, value)| Ok((text(self.meter, key)?, text(self.meter, value)?))).collect()
    }

    fn add_variable(&mut self, name: String, auxiliary: bool, data: Tensor) -> HostResult<u32> {
        let module = &mut self.host.module;
        self.meter.charge_each(module.value_bound(), 1 + name.len() as u64 / 16)?;
        charge_name(self.meter, &name)?;
        charge_kept(self.meter, 2 * VALUE_BYTES)?;
        let ports = module[Module::MAIN].inputs.iter().chain(&module[Module::MAIN].outputs).copied();
        if name.is_empty() || ports.chain(module.weights(Module::MAIN)).any(|value| module[value].name == name) {
            return Err(ErrorKind::misuse(format!("a variable needs a name of its own, which {name:?} is not")));
        }
        let value = module.push_constant(Module::MAIN, name.into(), data.into_ir(self.meter)?.into());
        module.label_variable(value, Variable { auxiliary, options: Vec::new() });
        Ok(value.0)
    }

    fn declare(&mut self, value: u32, dtype: u32, dims: Option<Vec<Dimension>>) -> HostResult<()> {
        self.host.refresh(self.meter)?;
        let value = interface_values(self.host, self.meter, &[value])?[0];
        charge_kept(self.meter, VALUE_BYTES)?;
        let dims = dims.map(|dims| Dimension::shape_into_ir(self.meter, dims)).transpose()?;
        let module = &mut self.host.module;
        let ty = module.declarable(&TensorType { dtype: data::element_type(dtype)?, dims }.into());
        if module[value].def != Def::Input {
            self.host.interface.declared_outputs.insert(value);
        } else if module[value].declared.as_deref() != Some(&ty) {
            self.host.interface.note_retyped_input(module[value].declared.as_deref().unwrap_or(&Type::Unknown), &ty);
        }
        module.declare_port(value, ty).map_err(ErrorKind::misuse)
    }

    fn remove_input(&mut self, input: u32) -> HostResult<()> {
        let input = interface_values(self.host, self.meter, &[input])?[0];
        self.host.module.remove_input(input).map_err(ErrorKind::misuse)
    }

    fn remove_opset(&mut self, domain: String) -> HostResult<()> {
        self.meter.charge_each(self.host.module.node_bound() + domain.len(), FUEL_PER_VISIT)?;
        let domain = Op::new(&domain, "").domain.clone();
        if let Some((op, _)) = self.host.module.op_counts().into_iter().find(|(op, _)| op.domain == domain) {
            return Err(ErrorKind::misuse(format!("the model still has {op}")));
        }
        self.host.module.header.opsets.0.retain(|(own, _)| Op::new(own, "").domain != domain);
        Ok(())
    }
}
