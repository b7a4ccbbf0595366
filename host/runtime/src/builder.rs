//! Builds a program from a graph: a kernel for each node that is needed, and a slot for each value.

use std::collections::BTreeSet;

use bytes::Bytes;
use smallvec::SmallVec;
use tensorcell_base::Message;
use tensorcell_ir::{Def, Fact, GraphId, Module, NodeId, Site, Tensor, Type, ValueId, Weight};
use tensorcell_ops::{self as ops, Body, Instance, Registry, ScanLayout, Slab, Threads};

use crate::Error;
use crate::cached_program::CachedProgram;
use crate::constant_limits::ConstantLimits;
use crate::control::{Control, Flow, Nested};
use crate::program::{Port, Program, Slot, Step, precompute};

pub(crate) struct Builder<'a> {
    pub module: &'a Module,
    pub registry: &'a Registry,
    pub threads: &'a dyn Threads,
    pub max_bytes: usize,
    pub constant_limits: &'a ConstantLimits,
    pub slab: &'a Slab,
    /// If the module is one node's formula, that node's label. Errors use it for every node.
    pub label: Option<String>,
    /// Indexed by value id. A fact is dropped after its last reader, which frees any constant that was folded into it.
    pub facts: Vec<Fact>,
    readers: Vec<usize>,
    pub slots: Vec<Option<Slot>>,
    pub unsupported: BTreeSet<Message>,
    pub program: Program,
}

impl Program {
    pub fn new(
        module: &Module,
        weights: Vec<(ValueId, Tensor)>,
        registry: &Registry,
        threads: &dyn Threads,
        max_bytes: usize,
        slab: Slab,
    ) -> Result<Self, Error> {
        let constant_limits = ConstantLimits::of(module, &weights);
        let mut builder = Builder::new(module, registry, threads, max_bytes, &constant_limits, &slab);
        for (id, weight) in weights {
            builder.facts[id.index()] = weight.into();
        }
        builder.add_graph(Module::MAIN, &[])?;
        if !builder.unsupported.is_empty() {
            return Err(Error::Unsupported(builder.unsupported.into_iter().collect()));
        }
        Ok(builder.program)
    }
}

impl<'a> Builder<'a> {
    pub fn new(
        module: &'a Module,
        registry: &'a Registry,
        threads: &'a dyn Threads,
        max_bytes: usize,
        constant_limits: &'a ConstantLimits,
        slab: &'a Slab,
    ) -> Self {
        let values = module.value_bound();
        Self {
            module,
            registry,
            threads,
            max_bytes,
            constant_limits,
            slab,
            label: None,
            facts: vec![Fact::default(); values],
            readers: vec![0; values],
            slots: vec![None; values],
            unsupported: BTreeSet::new(),
            program: Program::default(),
        }
    }

    /// A node, as messages name it.
    pub fn label(&self, id: NodeId) -> String {
        self.label.clone().unwrap_or_else(|| self.module.describe_node(id))
    }

    fn add_graph(&mut self, graph: GraphId, captures: &[ValueId]) -> Result<(), Error> {
        let nodes = self.needed_nodes(graph);
        self.add_leaves(graph)?;
        for &capture in captures {
            self.program.inputs.push(self.port(capture, None));
            self.slots[capture.index()] = Some(self.new_slot());
        }
        for node in nodes.into_iter().rev() {
            self.add_node(node)?;
        }
        for &output in &self.module[graph].outputs {
            let slot = self.slot(output)?;
            let mut port = self.port(output, None);
            self.check_declared(output)?;
            // A loop's scan output has this type even with zero iterations, so it must agree with the type rule.
            if graph != Module::MAIN && self.module[output].fact.dims().is_some() {
                let declared = port.ty.tensor().and_then(|declared| declared.dims.as_ref());
                port.ty = self.module[output].fact.ty.map_dims(&|axis, dim| {
                    declared.and_then(|dims| dims.get(axis)).filter(|_| dim.known().is_none()).unwrap_or(dim).clone()
                });
            }
            self.program.results.push(slot);
            self.program.outputs.push(port);
        }
        Ok(())
    }

    /// Checks an output against its declared type, but only for the types that ONNX lacks. Exporters often leave stale
    /// declarations of the others.
    fn check_declared(&self, output: ValueId) -> Result<(), Error> {
        let value = &self.module[output];
        let found = &self.facts[output.index()].ty;
        let Some(declared) = value.declared.as_deref() else { return Ok(()) };
        let is_checked = declared.is_pod() || declared.is_non_onnx() || found.is_non_onnx();
        if !is_checked || declared.agrees(found) || matches!(declared, Type::Optional(held) if held.agrees(found)) {
            return Ok(());
        }
        let name = &value.name;
        let found = found.declarable();
        let source = ops::Error::Invalid(format!("output {name:?} is declared as {declared}, but is {found}"));
        Err(value.producer().map_or(source.clone().into(), |node| Error::Node { node: self.label(node), source }))
    }

    /// Builds the programs of a node's subgraphs, and adds its step. Captured constants stay constants inside them.
    fn add_control(&mut self, id: NodeId, instance: Instance, scan: Option<ScanLayout>) -> Result<(), Error> {
        let node = &self.module[id];
        let all = self.module.captures(id);
        let captures =
            Vec::from_iter(all.iter().copied().filter(|value| self.facts[value.index()].constant().is_none()));
        let mut nested = |name: &str| -> Nested {
            let graph = node.attributes.get(name).expect("the type rule has seen the subgraph").graphs()[0];
            let outer = std::mem::take(&mut self.program);
            let slots = Vec::from_iter(all.iter().map(|value| self.slots[value.index()].take()));
            let built = self.add_graph(graph, &captures);
            for (value, slot) in all.iter().zip(slots) {
                self.slots[value.index()] = slot;
            }
            let program = std::mem::replace(&mut self.program, outer);
            built.map(|()| CachedProgram::new(Program { is_subgraph: true, ..program }))
        };
        let flow = match scan {
            Some(layout) => Flow::Scan(nested("body"), layout),
            None if node.op.is("Loop") => Flow::Loop(nested("body")),
            None if node.op.is("SequenceMap") => Flow::Map(nested("body")),
            None => Flow::If { yes: nested("then_branch"), no: nested("else_branch") },
        };
        // An error in a subgraph is normally deferred until that subgraph runs. Report it now if the subgraph has
        // effects, which a later failure could not undo, or uses types that ONNX lacks, which no exporter writes.
        let has_non_onnx_types = |graph| {
            self.module
                .nodes(graph)
                .flat_map(|inner| self.module.operands(inner))
                .any(|it| self.module[it].fact.ty.is_non_onnx())
        };
        let must_fail_early = || {
            self.registry.has_effects(self.module, id)
                || node.attributes.graphs().flat_map(|graph| self.module.graphs_within(graph)).any(has_non_onnx_types)
        };
        let breaks_schema = |fault: &Error| matches!(fault, Error::Node { source: ops::Error::Schema(_), .. });
        if let Some(fault) = flow.build_error().filter(|&fault| breaks_schema(fault) || must_fail_early()) {
            return Err(fault.clone());
        }
        let mut step = self.step(id, instance)?;
        step.control = Some(Box::new(Control { flow, inputs: step.inputs.len() }));
        for capture in captures {
            step.inputs.push(Some(self.slot(capture)?));
        }
        self.program.steps.push(step);
        Ok(())
    }

    /// Counts each value's readers, and returns the nodes that have effects or that are needed, last first.
    pub fn needed_nodes(&mut self, graph: GraphId) -> Vec<NodeId> {
        let module = self.module;
        for output in &module[graph].outputs {
            self.readers[output.index()] += 1;
        }
        let mut nodes: Vec<_> = module.nodes(graph).collect();
        nodes.reverse();
        nodes.retain(|&node| {
            let needed = module[node].outputs.iter().flatten().any(|output| self.readers[output.index()] > 0)
                || self.registry.has_effects(module, node);
            if needed {
                for operand in module.operands(node) {
                    self.readers[operand.index()] += 1;
                }
            }
            needed
        });
        nodes
    }

    fn add_leaves(&mut self, graph: GraphId) -> Result<(), Error> {
        let module = self.module;
        for &input in &module[graph].inputs {
            let default =
                module[input].weight.as_ref().map(|weight| self.copy_constant(&self.dense(weight)?)).transpose()?;
            self.program.inputs.push(self.port(input, default));
            self.facts[input.index()] = Fact::clone(&module[input].fact);
            self.slots[input.index()] = Some(self.new_slot());
        }
        self.add_weights(graph)
    }

    pub fn add_weights(&mut self, graph: GraphId) -> Result<(), Error> {
        let module = self.module;
        for id in module.weights(graph).filter(|id| self.readers[id.index()] > 0) {
            if let (Def::Constant, Some(weight)) = (module[id].def, &module[id].weight) {
                self.facts[id.index()] = self.dense(weight)?.into();
            }
        }
        Ok(())
    }

    pub fn add_node(&mut self, id: NodeId) -> Result<(), Error> {
        let module = self.module;
        let node = &self.module[id];
        let inputs: Vec<_> = node.inputs.iter().map(|input| input.map(|id| &self.facts[id.index()])).collect();
        let version = module.header.opsets.version(&node.op.domain).unwrap_or(0);
        let op = &node.op;
        let attributes = &node.attributes;
        let outputs = self.registry.output_count(node, version);
        let site = Site { op, version, attributes, inputs: &inputs, outputs, module: Some(module) };
        let attach_node = |source| Error::Node { node: self.label(id), source };

        let mut facts = self.registry.facts(&site).map_err(attach_node)?;
        facts.resize(outputs, Fact::default());
        let scan = op.is("Scan").then(|| ScanLayout::of(&site)).transpose();
        match scan.and_then(|scan| Ok((Instance::new(self.registry, &site, self.slab)?, scan))) {
            Ok((instance, scan)) if matches!(instance.kernel.body, Body::Nested) => {
                self.add_control(id, instance, scan)?
            }
            Ok((Instance { kernel: ops::Kernel { body: Body::Formula(formula), .. }, .. }, _)) => {
                self.add_formula(id, &formula, &mut facts)?
            }
            Ok((instance, _)) => {
                let fold =
                    |budget: usize| precompute(&instance, &inputs, &facts, self.threads, budget.min(self.max_bytes));
                match self.constant_limits.fold(&inputs, fold) {
                    Some(results) => facts = results,
                    None => {
                        let step = self.step(id, instance)?;
                        self.program.steps.push(step);
                    }
                }
            }
            Err(ops::Error::Unsupported(what)) => {
                let known = self.registry.operators().any(|operator| operator.op == *op);
                let name = op.to_string().escape_debug().to_string();
                self.unsupported.insert(match known {
                    true => format!("{name} ({what})").into(),
                    false if op.domain.is_empty() || op.domain.starts_with("ai.onnx") || op.domain == ops::DOMAIN => {
                        name.into()
                    }
                    false => Error::custom_operator(name),
                });
            }
            Err(error) => return Err(attach_node(error)),
        }
        for (output, fact) in node.outputs.iter().zip(facts) {
            if let Some(output) = output {
                self.facts[output.index()] = fact;
            }
        }
        for input in node.inputs.iter().flatten() {
            self.readers[input.index()] -= 1;
            if self.readers[input.index()] == 0 {
                self.facts[input.index()] = Fact::default();
            }
        }
        Ok(())
    }

    fn step(&mut self, id: NodeId, instance: Instance) -> Result<Step, Error> {
        let node = &self.module[id];
        let mut inputs = SmallVec::new();
        for (index, input) in node.inputs.iter().enumerate() {
            let read = input.filter(|_| !instance.kernel.packed.contains(&index));
            inputs.push(read.map(|value| self.slot(value)).transpose()?);
        }
        let mut outputs = SmallVec::new();
        for output in &node.outputs[..instance.output_count()] {
            outputs.push(self.new_slot());
            if let Some(output) = output {
                self.slots[output.index()] = outputs.last().copied();
            }
        }
        Ok(Step { instance, inputs, outputs, label: self.label(id), control: None })
    }

    /// A value's slot. A constant gets a slot, and is copied, only when a step first reads it at run time.
    fn slot(&mut self, value: ValueId) -> Result<Slot, Error> {
        if let Some(slot) = self.slots[value.index()] {
            return Ok(slot);
        }
        let slot = self.new_slot();
        self.slots[value.index()] = Some(slot);
        if let Some(tensor) = self.facts[value.index()].constant() {
            self.program.constants.push((slot, self.copy_constant(tensor)?));
        }
        Ok(slot)
    }

    fn new_slot(&mut self) -> Slot {
        self.program.slots += 1;
        self.program.slots - 1
    }

    fn port(&self, value: ValueId, default: Option<Tensor>) -> Port {
        let value = &self.module[value];
        let ty = value.declared.as_deref().cloned().unwrap_or_else(|| value.fact.ty.declarable());
        Port { name: value.name.clone(), ty, default }
    }

    fn dense(&self, weight: &Weight) -> ops::Result<Tensor> {
        match weight {
            Weight::Dense(tensor) => Ok(tensor.clone()),
            Weight::Sparse(sparse) => self.constant_limits.dense(sparse, self.max_bytes),
        }
    }

    /// Copies a tensor into the session's memory, so that it does not depend on the model's file.
    fn copy_constant(&self, tensor: &Tensor) -> ops::Result<Tensor> {
        if let Some(strings) = tensor.strings() {
            let copies = strings.iter().map(|string| Bytes::copy_from_slice(string));
            return Ok(Tensor::from_strings(tensor.shape(), copies.collect())?);
        }
        let mut copy = self.slab.take(tensor.bytes().len())?;
        copy.copy_from_slice(tensor.bytes());
        Ok(Tensor::from_bytes(tensor.dtype(), tensor.shape(), copy.freeze())?)
    }
}
