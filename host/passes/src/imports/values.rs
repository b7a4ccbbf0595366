//! Questions about values.

use tensorcell_ir::{self as ir, Use};
use tensorcell_sandbox::{Imports, Meter};

use super::data::{Dimension, Tensor, charge_copy, text};
use super::nodes::list;
use crate::editor::{Answer, Editor};

pub(super) fn define(imports: &mut Imports<'_, Editor>) -> wasmtime::Result<()> {
    imports.define("value-exists", |editor, _, (value,): (u32,)| Ok((editor.value(value).is_ok(),)))?;
    imports.define("value-name", |editor, meter, (value,): (u32,)| {
        Ok((text(meter, &editor.module[editor.value(value)?].name)?,))
    })?;
    imports.define("producer", |editor, _, (value,): (u32,)| {
        Ok((editor.module[editor.value(value)?].producer().map(|node| node.0),))
    })?;
    imports.define("consumers", |editor, meter, (value,): (u32,)| {
        let reader = |place: &Use| if let Use::Input(node, _) = place { Some(node.0) } else { None };
        list(meter, editor.module[editor.value(value)?].uses.iter().filter_map(reader))
    })?;
    imports.define("use-count", |editor, _, (value,): (u32,)| {
        Ok((editor.module[editor.value(value)?].uses.len() as u32,))
    })?;
    imports.define("is-output", |editor, meter, (value,): (u32,)| {
        let value = &editor.module[editor.value(value)?];
        meter.charge_each(value.uses.len(), 1)?;
        Ok((value.is_output(),))
    })?;
    imports
        .define("element-type", |editor, meter, (value,): (u32,)| Ok((editor.fact(meter, value)?.dtype() as u32,)))?;
    imports.define("shape", |editor, meter, (value,): (u32,)| {
        let Some(dims) = editor.fact(meter, value)?.dims() else { return Ok((None,)) };
        Ok((Some(Dimension::list(meter, dims)?),))
    })?;
    imports.define("elements", |editor, meter, (value,): (u32,)| {
        let Some(elements) = editor.fact(meter, value)?.elements() else { return Ok((None,)) };
        Ok((Some(Dimension::list(meter, &elements)?),))
    })?;

    imports.define("is-constant", |editor, meter, (value,): (u32,)| {
        Ok((editor.fact(meter, value)?.constant().is_some(),))
    })?;
    imports.define("constant", |editor, meter, (value,): (u32,)| {
        let tensor = editor.fact(meter, value)?.constant();
        Ok((tensor.map(|tensor| Tensor::from_ir(meter, tensor)).transpose()?.flatten(),))
    })?;
    imports
        .define("constant-integers", |editor, meter, (value,)| widened(editor, meter, value, ir::Tensor::to_i64s))?;
    imports.define("constant-reals", |editor, meter, (value,)| widened(editor, meter, value, ir::Tensor::to_f64s))
}

fn widened<T>(
    editor: &mut Editor,
    meter: &mut Meter,
    value: u32,
    widen: fn(&ir::Tensor) -> Option<Vec<T>>,
) -> Answer<(Option<Vec<T>>,)> {
    let Some(tensor) = editor.fact(meter, value)?.constant() else { return Ok((None,)) };
    charge_copy(meter, tensor.len().saturating_mul(size_of::<T>()))?;
    Ok((widen(tensor),))
}
