//! The WIT interface `signature`: inputs and outputs, names, metadata and descriptions.

use tensorcell_ir::{self as ir, Def, Module, Type, ValueId};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter, Metered};

use super::data::{charge_kept, charge_name, text};
use super::edit::{NODE_BYTES, VALUE_BYTES, interface_values};
use crate::editor::{Editor, FUEL_PER_EDIT, FUEL_PER_VISIT};
use crate::inference::type_size;
use crate::wit;
use crate::wit::signature::Subject;

impl wit::signature::Host for Metered<'_, Editor> {
    fn append_input(&mut self, graph: u32, name: String, ty: u32) -> HostResult<u32> {
        let graph = self.host.graph(graph)?;
        if graph == Module::MAIN {
            interface_values(self.host, self.meter, &[])?;
        }
        charge_name(self.meter, &name)?;
        let mut ty = self.host.input_type(self.meter, ty)?;
        // Nothing holds the calls of a function to a rank, so nothing may be folded from one.
        if graph != Module::MAIN && self.host.module.root_of(graph) == graph {
            ty = ty.without_shapes();
        }
        Ok(self.host.module.append_input(graph, &name, ty).map_err(ErrorKind::misuse)?.0)
    }

    fn replace_input(&mut self, old: u32, ty: u32) -> HostResult<u32> {
        let old = interface_values(self.host, self.meter, &[old])?[0];
        let ty = self.host.input_type(self.meter, ty)?;
        let new = self.host.module.replace_input(old, ty).map_err(ErrorKind::misuse)?;
        self.host.interface.unlisted_inputs.push(old);
        Ok(new.0)
    }

    fn set_inputs(&mut self, inputs: Vec<u32>) -> HostResult<()> {
        let inputs = interface_values(self.host, self.meter, &inputs)?;
        let unlisted = self.host.module.set_inputs(inputs).map_err(ErrorKind::misuse)?;
        self.meter.allocate(size_of_val(&unlisted[..]))?;
        self.host.interface.unlisted_inputs.extend(unlisted);
        Ok(())
    }

    fn set_outputs(&mut self, graph: u32, outputs: Vec<u32>) -> HostResult<()> {
        let graph = self.host.graph(graph)?;
        if graph == Module::MAIN {
            interface_values(self.host, self.meter, &[])?;
        } else {
            // Each may need an Identity.
            self.meter.allocate((NODE_BYTES + VALUE_BYTES).saturating_mul(outputs.len()))?;
        }
        let outputs = outputs.into_iter().map(|id| self.host.value(id)).collect::<HostResult<Vec<_>>>()?;
        for &output in outputs.iter().chain(&self.host.module[graph].outputs) {
            self.meter.charge(FUEL_PER_EDIT + self.host.module[output].uses.len() as u64)?;
        }
        let mut former = self.host.module.set_outputs(graph, &outputs).map_err(ErrorKind::misuse)?;
        former.retain(|&output| !self.host.module[output].is_output());
        self.meter.allocate(size_of_val(&former[..]))?;
        self.host.interface.former_outputs.extend(former);
        self.host.outdated = true;
        Ok(())
    }

    fn set_value_name(&mut self, id: u32, name: String) -> HostResult<()> {
        let value = self.host.value(id)?;
        charge_name(self.meter, &name)?;
        self.meter.charge(FUEL_PER_EDIT + self.host.module[value].uses.len() as u64)?;
        self.meter.allocate(VALUE_BYTES)?;
        if self.host.module[value].name == name {
            return Ok(());
        }
        if is_port(&self.host.module, value) {
            interface_values(self.host, self.meter, &[id])?;
            // A file's description is found by the name, and should stay with the value.
            let description = self.description(Subject::Value(id))?;
            if !description.is_empty() {
                self.host.formats()?.set_description(&mut self.host.module, ir::Subject::Value(value), &description);
            }
        }
        let module = &mut self.host.module;
        module.label_value(value, name.into(), module[value].extra.clone());
        self.host.interface.named_values.push(value);
        Ok(())
    }

    fn set_node_name(&mut self, node: u32, name: String) -> HostResult<()> {
        let node = self.host.node(node)?;
        charge_name(self.meter, &name)?;
        self.meter.charge(FUEL_PER_EDIT)?;
        self.meter.allocate(NODE_BYTES)?;
        if self.host.module[node].name != name {
            self.host.module.label_node(node, name.into());
            self.host.interface.named_nodes.push(node);
        }
        Ok(())
    }

    fn metadata(&mut self) -> HostResult<Vec<(String, String)>> {
        let entries = &self.host.module.header.metadata;
        self.meter.charge_each(entries.len(), 10 * FUEL_PER_VISIT)?;
        entries.iter().map(|(key, value)| Ok((text(self.meter, key)?, text(self.meter, value)?))).collect()
    }

    fn set_metadata(&mut self, key: String, value: Option<String>) -> HostResult<()> {
        let entries = &mut self.host.module.header.metadata;
        self.meter.charge_each(entries.len(), FUEL_PER_VISIT + key.len() as u64 / 16)?;
        charge_name(self.meter, &key)?;
        charge_kept(self.meter, 256 + value.as_ref().map_or(0, String::len))?;
        let place = entries.iter().position(|(own, _)| *own == key).unwrap_or(entries.len());
        entries.retain(|(own, _)| *own != key);
        if let Some(value) = value {
            entries.insert(place, (key.into(), value.into()));
        }
        Ok(())
    }

    fn description(&mut self, subject: Subject) -> HostResult<String> {
        let subject = self.host.subject(self.meter, subject)?;
        text(self.meter, &self.host.formats()?.description(&self.host.module, subject))
    }

    fn set_description(&mut self, subject: Subject, text: String) -> HostResult<()> {
        if self.description(subject)? != text {
            let subject = self.host.subject(self.meter, subject)?;
            charge_kept(self.meter, NODE_BYTES + text.len())?;
            self.host.formats()?.set_description(&mut self.host.module, subject, &text);
            self.host.interface.described += 1;
        }
        Ok(())
    }
}

fn is_port(module: &Module, value: ValueId) -> bool {
    let is_returned = |usage: &ir::Use| matches!(usage, ir::Use::Output(Module::MAIN, _));
    let value = &module[value];
    value.graph == Module::MAIN && (value.def == Def::Input || value.uses.iter().any(is_returned))
}

impl Editor {
    /// Charges for a new input of this type.
    fn input_type(&self, meter: &mut Meter, ty: u32) -> HostResult<Type> {
        let ty = self.types.get(ty)?;
        let main = &self.module[Module::MAIN];
        meter.charge_each((main.inputs.len() + main.outputs.len()) * type_size(ty), FUEL_PER_VISIT)?;
        charge_kept(meter, 2 * VALUE_BYTES + 256 * type_size(ty))?;
        Ok(self.module.declarable(ty))
    }

    /// Charges for a search through the format's data about the subject.
    fn subject(&self, meter: &mut Meter, subject: Subject) -> HostResult<ir::Subject> {
        let module = &self.module;
        let (subject, bytes) = match subject {
            Subject::Model => (ir::Subject::Model, module.header.extra.len()),
            Subject::Graph(id) => self.graph(id).map(|id| (ir::Subject::Graph(id), module[id].extra.len()))?,
            Subject::Node(id) => self.node(id).map(|id| (ir::Subject::Node(id), module[id].extra.len()))?,
            Subject::Value(id) => {
                let id = self.value(id)?;
                (ir::Subject::Value(id), module[id].extra.len() + module[module[id].graph].extra.len())
            }
        };
        meter.charge(FUEL_PER_EDIT + bytes as u64).map(|()| subject)
    }
}
