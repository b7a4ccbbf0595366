//! Changes that a guest proposes.

use half::{bf16, f16};
use tensorcell_ir::{self as ir, Contents, DType, Fact, Name, NodeId, NodeSpec, TensorType, ValueId};
use tensorcell_sandbox::{ErrorKind, Imports, Meter};

use super::data::{self, Attribute, AttributeValue, Dimension, Tensor, charge_kept, charge_name};
use crate::editor::{Answer, Editor, FUEL_PER_EDIT, FUEL_PER_VISIT};
use crate::fold::Growth;
use crate::inference::metered;

/// Arenas double as they grow, so each entry counts twice.
pub(super) const NODE_BYTES: usize = 2 * size_of::<ir::Node>();
pub(super) const VALUE_BYTES: usize = 2 * size_of::<ir::Value>();
/// Lists that the IR searches one by one stay short.
const MAX_ATTRIBUTES: usize = 256;
const MAX_OPSETS: usize = 256;

pub(super) fn define(imports: &mut Imports<'_, Editor>) -> wasmtime::Result<()> {
    imports.define("import-opset", import_opset)?;
    imports.define("add-node", add_node)?;
    imports.define("add-constant", |editor, meter, (graph, tensor): (u32, Tensor)| {
        let tensor = tensor.into_ir(meter)?;
        add_constant(editor, meter, graph, tensor)
    })?;
    imports.define("add-reals", add_reals)?;
    imports.define("add-input", add_input)?;

    imports.define("replace", |editor, meter, (old, new): (u32, u32)| {
        let (old, new) = (editor.value(old)?, editor.value(new)?);
        editor.outdated |= may_contradict(&editor.module[old].fact, &editor.module[new].fact);
        editor.replace(meter, old, new)
    })?;
    imports.define("set-input", |editor, meter, (node, index, value): (u32, u32, Option<u32>)| {
        let (node, value) = (editor.node(node)?, value.map(|value| editor.value(value)).transpose()?);
        meter.charge(FUEL_PER_EDIT)?;
        meter.allocate(32)?;
        editor.outdated = true;
        editor.displaced.extend(editor.module[node].inputs.get(index as usize).copied().flatten());
        editor.module.set_input(node, index as usize, value).map_err(ErrorKind::misuse)
    })?;
    imports.define("set-output", |editor, meter, (graph, index, value): (u32, u32, u32)| {
        let (graph, value) = (editor.graph(graph)?, editor.value(value)?);
        let old = editor.module[graph].outputs.get(index as usize);
        meter.charge(FUEL_PER_EDIT)?;
        meter.charge_each(old.into_iter().chain([&value]).map(|&it| editor.module[it].uses.len()).sum(), 2)?;
        // The output may need an Identity.
        meter.allocate(NODE_BYTES + VALUE_BYTES)?;
        editor.outdated = true;
        editor.displaced.extend(editor.module[graph].outputs.get(index as usize));
        editor.module.set_output(graph, index as usize, value).map_err(ErrorKind::misuse)
    })?;
    imports.define("set-attribute", |editor, meter, (node, name, value): (u32, String, Option<AttributeValue>)| {
        let node = editor.node(node)?;
        meter.charge(FUEL_PER_EDIT)?;
        charge_name(meter, &name)?;
        meter.allocate(size_of::<NodeId>())?;
        let value = value.map(|value| value.into_ir(meter)).transpose()?;
        editor.outdated = true;
        editor.module.set_attribute(node, &name, value).map_err(ErrorKind::misuse)?;
        at_most(editor.module[node].attributes.0.len(), MAX_ATTRIBUTES, "attributes on a node")
    })?;

    imports.define("remove-node", |editor, meter, (node,): (u32,)| {
        let node = editor.node(node)?;
        meter.charge(FUEL_PER_EDIT)?;
        editor.module.remove_node(node).map_err(ErrorKind::misuse)
    })?;
    imports.define("prune", |editor, meter, (values,): (Vec<u32>,)| {
        let mut unused = Vec::new();
        for value in values {
            meter.charge(FUEL_PER_VISIT)?;
            let is_gone =
                (value as usize) < editor.module.value_bound() && editor.module.value(ValueId(value)).is_err();
            if !is_gone && editor.module[editor.value(value)?].uses.is_empty() {
                meter.charge(FUEL_PER_EDIT)?;
                unused.push(ValueId(value));
            }
        }
        editor.prune(meter, unused)
    })?;
    imports.define("fold", |editor, meter, (nodes,): (Vec<u32>,)| {
        meter.charge_each(nodes.len(), FUEL_PER_VISIT)?;
        editor.settle(meter)?;
        nodes.iter().try_for_each(|&node| editor.node(node).map(drop))?;
        let mut folded = 0u32;
        for node in nodes.into_iter().map(NodeId) {
            // An earlier fold may have made it unnecessary.
            if editor.module.node(node).is_ok() {
                folded += u32::from(editor.fold(meter, node, Growth::None)?);
            }
        }
        Ok((folded,))
    })
}

/// Whether facts derived from `old` could be false of `new`.
fn may_contradict(old: &Fact, new: &Fact) -> bool {
    let fixed = |fact: &Fact| fact.dims().map(|dims| Vec::from_iter(dims.iter().map(ir::Dim::known)));
    (old.contents != Contents::Unknown && old.contents != new.contents)
        || old.dtype() != new.dtype()
        || fixed(old) != fixed(new)
}

fn at_most(count: usize, limit: usize, what: &str) -> Answer<()> {
    if count > limit { Err(ErrorKind::misuse(format!("there can be at most {limit} {what}"))) } else { Ok(()) }
}

fn import_opset(editor: &mut Editor, meter: &mut Meter, (domain, version): (String, i64)) -> Answer<()> {
    let opsets = &mut editor.module.header.opsets;
    meter.charge_each(opsets.0.len() + domain.len(), FUEL_PER_VISIT)?;
    match opsets.version(&domain) {
        Some(imported) if imported == version => Ok(()),
        Some(imported) => {
            Err(ErrorKind::misuse(format!("the model imports {domain:?} at version {imported}, not {version}")))
        }
        None if version < 1 => Err(ErrorKind::misuse(format!("{version} is not a version"))),
        None => {
            charge_name(meter, &domain)?;
            opsets.0.push((domain.into(), version));
            at_most(opsets.0.len(), MAX_OPSETS, "imported domains")
        }
    }
}

type NewNode = (u32, String, Vec<Option<u32>>, Vec<Attribute>, u32);

fn add_node(editor: &mut Editor, meter: &mut Meter, new: NewNode) -> Answer<(Vec<u32>,)> {
    let (graph, operator, inputs, attributes, outputs) = new;
    let (graph, outputs) = (editor.graph(graph)?, outputs as usize);
    meter.charge_each(3 + inputs.len() + outputs, FUEL_PER_EDIT)?;
    charge_name(meter, &operator)?;
    meter.allocate(NODE_BYTES + 32 * inputs.len())?;
    meter.allocate(VALUE_BYTES.saturating_mul(outputs))?;
    at_most(attributes.len(), MAX_ATTRIBUTES, "attributes on a node")?;

    let inputs = inputs.into_iter().map(|input| input.map(|input| editor.value(input)).transpose());
    let mut spec = NodeSpec::new(operator.as_str(), inputs.collect::<Answer<Vec<_>>>()?);
    if outputs == 0 || spec.op.name.is_empty() {
        return Err(ErrorKind::misuse("a node needs an operator and at least one output"));
    }
    while spec.inputs.last() == Some(&None) {
        spec.inputs.pop();
    }
    spec.outputs.resize(outputs, Some(Name::default()));
    for Attribute { name, value } in attributes {
        charge_name(meter, &name)?;
        spec.attributes.set(name, value.into_ir(meter)?);
    }
    editor.settle(meter)?;
    let node = metered(&editor.rules, meter, |rules| editor.module.add_node(graph, spec, rules))?;
    let node = node.map_err(ErrorKind::misuse)?;
    Ok((editor.module[node].outputs.iter().flatten().map(|value| value.0).collect(),))
}

fn add_constant(editor: &mut Editor, meter: &mut Meter, graph: u32, tensor: ir::Tensor) -> Answer<(u32,)> {
    let graph = editor.graph(graph)?;
    meter.charge(FUEL_PER_EDIT)?;
    meter.allocate(2 * VALUE_BYTES)?;
    Ok((editor.module.add_constant(graph, tensor).map_err(ErrorKind::misuse)?.0,))
}

fn add_reals(editor: &mut Editor, meter: &mut Meter, new: (u32, u32, Vec<u64>, Vec<f64>)) -> Answer<(u32,)> {
    let (graph, dtype, shape, reals) = new;
    let (dtype, shape) = (data::element_type(dtype)?, data::shape(&shape)?);
    charge_kept(meter, size_of_val(&reals[..]) + size_of_val(&shape[..]))?;
    let whole = |bits: i32| reals.iter().all(|x| x.fract() == 0. && (-2f64.powi(bits)..2f64.powi(bits)).contains(x));
    let each = reals.iter().copied();
    let tensor = match dtype {
        DType::F64 => ir::Tensor::new(&shape, each.collect()),
        DType::F32 => ir::Tensor::new(&shape, each.map(|x| x as f32).collect()),
        DType::F16 => ir::Tensor::new(&shape, each.map(f16::from_f64).collect()),
        DType::BF16 => ir::Tensor::new(&shape, each.map(bf16::from_f64).collect()),
        DType::I32 if whole(31) => ir::Tensor::new(&shape, each.map(|x| x as i32).collect()),
        DType::I64 if whole(63) => ir::Tensor::new(&shape, each.map(|x| x as i64).collect()),
        _ => return Err(ErrorKind::misuse(format!("these numbers cannot be converted to {dtype}"))),
    };
    add_constant(editor, meter, graph, tensor.map_err(ErrorKind::misuse)?)
}

type NewInput = (String, u32, Vec<Dimension>, Option<Tensor>);

fn add_input(editor: &mut Editor, meter: &mut Meter, (name, dtype, dims, default): NewInput) -> Answer<(u32,)> {
    let main = &editor.module[ir::Module::MAIN];
    meter.charge_each(main.inputs.len() + main.outputs.len(), FUEL_PER_VISIT)?;
    data::check_rank(dims.len())?;
    charge_name(meter, &name)?;
    charge_kept(meter, 2 * VALUE_BYTES + 256 * dims.len())?;
    let dims = dims.into_iter().map(|dim| dim.into_ir(meter)).collect::<Answer<Vec<_>>>()?;
    let ty = TensorType::new(data::element_type(dtype)?, dims);
    let default = default.map(|tensor| tensor.into_ir(meter)).transpose()?;
    Ok((editor.module.add_input(&name, ty.into(), default).map_err(ErrorKind::misuse)?.0,))
}
