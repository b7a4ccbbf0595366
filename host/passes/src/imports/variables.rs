//! The functions of the WIT interface `variables`.

use tensorcell_ir::{Dims, Module, Op, TensorType, Variable};
use tensorcell_sandbox::{ErrorKind, Imports, Meter};

use super::data::{self, Dimension, Tensor, charge_kept, charge_name, text};
use super::edit::VALUE_BYTES;
use super::structure::ports;
use crate::editor::{Answer, Editor, FUEL_PER_VISIT};

pub(super) fn define(imports: &mut Imports<'_, Editor>) -> wasmtime::Result<()> {
    imports.define("is-auxiliary", |editor, _, (value,): (u32,)| {
        Ok((editor.module[editor.value(value)?].variable.as_ref().is_some_and(|variable| variable.auxiliary),))
    })?;
    imports.define("variable-options", |editor, meter, (value,): (u32,)| {
        let options = editor.module[editor.value(value)?].variable.iter().flat_map(|variable| &variable.options);
        Ok((options.map(|(key, value)| Ok((text(meter, key)?, text(meter, value)?))).collect::<Answer<Vec<_>>>()?,))
    })?;
    imports.guard(Editor::check_editable);
    imports.define("add-variable", add_variable)?;
    imports.define("declare", declare)?;
    imports.define("remove-input", |editor, meter, (input,): (u32,)| {
        let input = ports(editor, meter, &[input])?[0];
        editor.module.remove_input(input).map_err(ErrorKind::misuse)
    })?;
    imports.define("remove-opset", |editor, meter, (domain,): (String,)| {
        meter.charge_each(editor.module.node_bound() + domain.len(), FUEL_PER_VISIT)?;
        let domain = Op::new(&domain, "").domain;
        if let Some((op, _)) = editor.module.census().into_iter().find(|(op, _)| op.domain == domain) {
            return Err(ErrorKind::misuse(format!("the model still has {op}")));
        }
        editor.module.header.opsets.0.retain(|(own, _)| Op::new(own, "").domain != domain);
        Ok(())
    })
}

fn add_variable(editor: &mut Editor, meter: &mut Meter, new: (String, bool, Tensor)) -> Answer<(u32,)> {
    let ((name, auxiliary, data), module) = (new, &mut editor.module);
    meter.charge_each(module.value_bound(), 1 + name.len() as u64 / 16)?;
    charge_name(meter, &name)?;
    charge_kept(meter, 2 * VALUE_BYTES)?;
    let ports = module[Module::MAIN].inputs.iter().chain(&module[Module::MAIN].outputs).copied();
    if name.is_empty() || ports.chain(module.weights(Module::MAIN)).any(|value| module[value].name == name) {
        return Err(ErrorKind::misuse(format!("a variable needs a name of its own, which {name:?} is not")));
    }
    let value = module.push_constant(Module::MAIN, name.into(), data.into_ir(meter)?.into());
    module.label_variable(value, Variable { auxiliary, options: Vec::new() });
    Ok((value.0,))
}

fn declare(editor: &mut Editor, meter: &mut Meter, new: (u32, u32, Option<Vec<Dimension>>)) -> Answer<()> {
    let (value, dtype, dims) = new;
    editor.refresh(meter)?;
    let (value, rank) = (ports(editor, meter, &[value])?[0], dims.as_ref().map_or(0, Vec::len));
    data::check_rank(rank)?;
    charge_kept(meter, VALUE_BYTES + 256 * rank)?;
    let dims = dims.map(|dims| dims.into_iter().map(|dim| dim.into_ir(meter)).collect::<Answer<Dims>>()).transpose()?;
    let ty = TensorType { dtype: data::element_type(dtype)?, dims };
    editor.module.declare_port(value, ty.into()).map_err(ErrorKind::misuse)
}
