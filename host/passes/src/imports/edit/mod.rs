//! The WIT interface `edit`: changing the model.

mod calls;
mod functions;
mod nodes;
mod subgraphs;

use half::{bf16, f16};
use tensorcell_ir::{self as ir, Contents, DType, Def, Fact, Module, NodeId, TensorType, ValueId};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter, Metered};

pub(super) use self::nodes::attributes_into_ir;
pub(super) use self::subgraphs::forget_sizes;
use super::data::{self, charge_kept, charge_name};
use crate::editor::{Editor, FUEL_PER_EDIT, FUEL_PER_VISIT};
use crate::wit;
use crate::wit::graph::{Attribute, AttributeValue, Dimension, Tensor};

/// Arenas double as they grow, so each entry counts twice.
pub(super) const NODE_BYTES: usize = 2 * size_of::<ir::Node>();
pub(super) const VALUE_BYTES: usize = 2 * size_of::<ir::Value>() + size_of::<ir::Fact>();
/// The IR searches these lists linearly, so they must stay short.
pub(super) const MAX_ATTRIBUTES: usize = 256;
pub(super) const MAX_OPSETS: usize = 256;

impl wit::edit::Host for Metered<'_, Editor> {
    fn import_opset(&mut self, domain: String, version: i64) -> HostResult<()> {
        let opsets = &mut self.host.module.header.opsets;
        self.meter.charge_each(opsets.0.len() + domain.len(), FUEL_PER_VISIT)?;
        match opsets.version(&domain) {
            Some(imported) if imported == version => Ok(()),
            Some(imported) => {
                Err(ErrorKind::misuse(format!("the model imports {domain:?} at version {imported}, not {version}")))
            }
            None if version < 1 => Err(ErrorKind::misuse(format!("{version} is not a version"))),
            None => {
                charge_name(self.meter, &domain)?;
                opsets.0.push((domain.into(), version));
                at_most(opsets.0.len(), MAX_OPSETS, "imported domains")
            }
        }
    }

    fn add_node(
        &mut self,
        graph: u32,
        operator: String,
        inputs: Vec<Option<u32>>,
        attributes: Vec<Attribute>,
        outputs: u32,
    ) -> HostResult<Vec<u32>> {
        let attributes = attributes_into_ir(self.meter, attributes)?;
        self.host.add_node(self.meter, graph, &operator, inputs, attributes, outputs)
    }

    fn add_constant(&mut self, graph: u32, tensor: Tensor) -> HostResult<u32> {
        let mut tensor = tensor.into_ir(self.meter)?;
        if tensor.byte_size() >= ir::Tensor::LARGE_BYTES {
            // The store counts it instead.
            self.meter.release(tensor.byte_size());
            self.host.open_store(self.meter);
            tensor = self.host.store.as_mut().expect("it is open").keep(self.meter, tensor)?;
        }
        add_constant(self.host, self.meter, graph, tensor)
    }

    fn add_array(&mut self, graph: u32, array: u64) -> HostResult<u32> {
        self.host.open_store(self.meter);
        let mut arrays = self.host.arrays.with(self.meter);
        let tensor = arrays.keep(&arrays.get(array)?, self.host.store.as_mut().expect("it is open"))?;
        drop(arrays);
        add_constant(self.host, self.meter, graph, tensor)
    }

    fn add_reals(&mut self, graph: u32, dtype: u32, shape: Vec<u64>, reals: Vec<f64>) -> HostResult<u32> {
        let dtype = data::element_type(dtype)?;
        let shape = data::shape(&shape)?;
        charge_kept(self.meter, size_of_val(&reals[..]) + size_of_val(&shape[..]))?;
        let whole =
            |bits: i32| reals.iter().all(|x| x.fract() == 0. && (-2f64.powi(bits)..2f64.powi(bits)).contains(x));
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
        add_constant(self.host, self.meter, graph, tensor.map_err(ErrorKind::misuse)?)
    }

    fn add_input(
        &mut self,
        name: String,
        dtype: u32,
        dims: Vec<Dimension>,
        default: Option<Tensor>,
    ) -> HostResult<u32> {
        let main = &self.host.module[Module::MAIN];
        self.meter.charge_each(main.inputs.len() + main.outputs.len(), FUEL_PER_VISIT)?;
        charge_name(self.meter, &name)?;
        charge_kept(self.meter, 2 * VALUE_BYTES)?;
        let dims = Dimension::shape_into_ir(self.meter, dims)?;
        let ty = self.host.module.declarable(&TensorType::new(data::element_type(dtype)?, dims).into());
        let default = default.map(|tensor| tensor.into_ir(self.meter)).transpose()?;
        Ok(self.host.module.add_input(&name, ty, default).map_err(ErrorKind::misuse)?.0)
    }

    fn replace(&mut self, old: u32, new: u32) -> HostResult<()> {
        let old = self.host.value(old)?;
        let new = self.host.value(new)?;
        note_substitute(self.host, old, new);
        self.host.replace(self.meter, old, new)
    }

    fn insert_after(&mut self, old: u32, new: u32) -> HostResult<()> {
        let old = self.host.value(old)?;
        let new = self.host.value(new)?;
        self.meter.charge_each(1 + self.host.module[old].uses.len(), FUEL_PER_EDIT)?;
        // An output may need an Identity.
        self.meter.allocate(NODE_BYTES + VALUE_BYTES)?;
        note_substitute(self.host, old, new);
        self.host.prune_candidates.push(old);
        let visited = self.host.module.insert_after(old, new).map_err(ErrorKind::misuse)?;
        self.meter.charge_each(visited, 5 * FUEL_PER_VISIT)
    }

    fn set_input(&mut self, node: u32, index: u32, value: Option<u32>) -> HostResult<()> {
        let node = self.host.node(node)?;
        let value = value.map(|value| self.host.value(value)).transpose()?;
        self.meter.charge(FUEL_PER_EDIT)?;
        self.meter.allocate(32)?;
        self.host.outdated = true;
        self.host.prune_candidates.extend(self.host.module[node].inputs.get(index as usize).copied().flatten());
        self.host.module.set_input(node, index as usize, value).map_err(ErrorKind::misuse)
    }

    fn set_output(&mut self, graph: u32, index: u32, value: u32) -> HostResult<()> {
        let graph = self.host.graph(graph)?;
        let value = self.host.value(value)?;
        let old = self.host.module[graph].outputs.get(index as usize);
        self.meter.charge(FUEL_PER_EDIT)?;
        self.meter.charge_each(old.into_iter().chain([&value]).map(|&it| self.host.module[it].uses.len()).sum(), 2)?;
        // The output may need an Identity.
        self.meter.allocate(NODE_BYTES + VALUE_BYTES)?;
        self.host.outdated = true;
        self.host.prune_candidates.extend(self.host.module[graph].outputs.get(index as usize));
        self.host.module.set_output(graph, index as usize, value).map_err(ErrorKind::misuse)
    }

    fn set_attribute(&mut self, node: u32, name: String, value: Option<AttributeValue>) -> HostResult<()> {
        let node = self.host.node(node)?;
        self.meter.charge(FUEL_PER_EDIT)?;
        charge_name(self.meter, &name)?;
        self.meter.allocate(size_of::<NodeId>())?;
        let value = value.map(|value| value.into_ir(self.meter)).transpose()?;
        self.host.outdated = true;
        self.host.module.set_attribute(node, &name, value).map_err(ErrorKind::misuse)?;
        at_most(self.host.module[node].attributes.0.len(), MAX_ATTRIBUTES, "attributes on a node")
    }

    fn remove_node(&mut self, node: u32) -> HostResult<()> {
        let node = self.host.node(node)?;
        self.meter.charge(FUEL_PER_EDIT)?;
        self.host.module.remove_node(node).map_err(ErrorKind::misuse)
    }

    fn prune(&mut self, values: Vec<u32>) -> HostResult<()> {
        let mut unused = Vec::new();
        for value in values {
            self.meter.charge(FUEL_PER_VISIT)?;
            let is_gone =
                (value as usize) < self.host.module.value_bound() && self.host.module.value(ValueId(value)).is_err();
            if !is_gone && self.host.module[self.host.value(value)?].uses.is_empty() {
                self.meter.charge(FUEL_PER_EDIT)?;
                unused.push(ValueId(value));
            }
        }
        self.host.prune(self.meter, unused)
    }

    fn inline_subgraph(&mut self, graph: u32) -> HostResult<()> {
        let graph = self.host.graph(graph)?;
        let module = &mut self.host.module;
        let results = module[graph].parent.into_iter().flat_map(|node| module[node].outputs.iter().flatten());
        let readers: usize = results.map(|&result| 1 + module[result].uses.len()).sum();
        self.meter.charge_each(readers + module.nodes(graph).count() + module.weights(graph).count(), FUEL_PER_EDIT)?;
        // Each output may need an Identity.
        self.meter.allocate((NODE_BYTES + VALUE_BYTES) * module[graph].outputs.len())?;
        self.host.prune_candidates.extend(module[graph].parent.into_iter().flat_map(|node| module.operands(node)));
        self.host.outdated = true;
        module.inline_subgraph(graph).map_err(ErrorKind::misuse)
    }

    fn inline_call(&mut self, node: u32) -> HostResult<Result<Vec<u32>, String>> {
        functions::inline_call(self.host, self.meter, node)
    }

    fn prune_functions(&mut self) -> HostResult<()> {
        if !self.host.module.header.functions.is_empty() {
            self.meter.charge_each(
                self.host.module.node_bound() + self.host.module.header.functions.len(),
                5 * FUEL_PER_VISIT,
            )?;
            self.host.module.prune_functions();
            self.host.functions = None;
        }
        Ok(())
    }

    fn freeze_inputs(&mut self, inputs: Vec<u32>) -> HostResult<()> {
        let inputs = interface_values(self.host, self.meter, &inputs)?;
        self.host.module.freeze_inputs(&inputs).map_err(ErrorKind::misuse)
    }

    fn retype(&mut self, value: u32, dtype: u32) -> HostResult<()> {
        let value = interface_values(self.host, self.meter, &[value])?[0];
        self.host.module.retype(value, data::element_type(dtype)?).map_err(ErrorKind::misuse)
    }

    fn extract(&mut self, inputs: Vec<u32>, outputs: Vec<u32>) -> HostResult<Result<(), String>> {
        self.host.refresh(self.meter)?;
        let inputs = interface_values(self.host, self.meter, &inputs)?;
        let outputs = interface_values(self.host, self.meter, &outputs)?;
        self.meter.charge_each(self.host.module.node_bound() + self.host.module.value_bound(), FUEL_PER_EDIT)?;
        self.meter.allocate(VALUE_BYTES * inputs.len())?;
        let lowering = self.host.measurement.checking.lowering_for(&self.host.module);
        for &input in &inputs {
            if let Some(lowering) = lowering
                && self.host.module[input].producer().is_some()
            {
                self.meter
                    .charge_each(self.host.module.node_bound() + self.host.module.value_bound(), FUEL_PER_EDIT)?;
                let ty = lowering.type_of(&self.host.module, input);
                self.host.module.declare(input, Some(ty.into()));
            }
        }
        // The types of a foreign dialect are settled when it is lowered.
        Ok(self.host.module.extract(&inputs, &outputs, lowering.is_some()).map_err(|error| error.to_string()))
    }

    fn fold(&mut self, nodes: Vec<u32>) -> HostResult<u32> {
        self.meter.charge_each(nodes.len(), FUEL_PER_VISIT)?;
        self.host.refresh_if_outdated(self.meter)?;
        nodes.iter().try_for_each(|&node| self.host.node(node).map(drop))?;
        Ok(self.host.fold(self.meter, &Vec::from_iter(nodes.into_iter().map(NodeId)))? as u32)
    }
}

/// Notes what may follow from reading `new` in place of `old`.
fn note_substitute(editor: &mut Editor, old: ValueId, new: ValueId) {
    let old = &editor.module[old];
    let new = &editor.module[new];
    editor.outdated |= may_contradict(&old.fact, &new.fact);
    let is_input = old.def == Def::Input && old.graph == Module::MAIN;
    if is_input && old.fact.ty.with_static_dims() != new.fact.ty.with_static_dims() {
        editor.interface.note_retyped_input(&old.fact.ty, &new.fact.ty);
    }
}

/// Whether facts derived from `old` could be false of `new`.
fn may_contradict(old: &Fact, new: &Fact) -> bool {
    let fixed = |fact: &Fact| fact.dims().map(|dims| Vec::from_iter(dims.iter().map(ir::Dim::known)));
    let keeps_contents = || match old.constant().zip(new.constant()) {
        // Comparing them would compute them.
        Some((old, new)) if old.is_deferred() || new.is_deferred() => old.shares_data(new),
        _ => old.contents == new.contents,
    };
    (old.contents != Contents::Unknown && !keeps_contents()) || old.dtype() != new.dtype() || fixed(old) != fixed(new)
}

pub(super) fn at_most(count: usize, limit: usize, what: &str) -> HostResult<()> {
    if count > limit { Err(ErrorKind::misuse(format!("there can be at most {limit} {what}"))) } else { Ok(()) }
}

fn add_constant(editor: &mut Editor, meter: &mut Meter, graph: u32, tensor: ir::Tensor) -> HostResult<u32> {
    let graph = editor.graph(graph)?;
    meter.charge(FUEL_PER_EDIT)?;
    meter.allocate(2 * VALUE_BYTES)?;
    Ok(editor.module.add_constant(graph, tensor).map_err(ErrorKind::misuse)?.0)
}

/// Checks and charges for values whose role in the model's interface is about to change.
pub(super) fn interface_values(editor: &mut Editor, meter: &mut Meter, ids: &[u32]) -> HostResult<Vec<ValueId>> {
    if !editor.changes_results {
        return Err(ErrorKind::misuse("only a pass that declares that it changes results may change the interface"));
    }
    meter.charge_each(editor.module[Module::MAIN].inputs.len(), 1)?;
    editor.outdated = true;
    let port = |&id: &u32| {
        let value = editor.value(id)?;
        meter.charge_each(1 + editor.module[value].uses.len(), FUEL_PER_EDIT)?;
        Ok(value)
    };
    ids.iter().map(port).collect()
}
