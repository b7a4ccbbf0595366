//! Inlines operators that are defined by a formula: the formula's steps replace the node.

use tensorcell_base::message;
use tensorcell_ir::{AttributeValue, Fact, GraphId, Module, NodeId, ValueId};
use tensorcell_ops::{self as ops, Formula};

use crate::Error;
use crate::builder::Builder;
use crate::program::Slot;

/// A value as it passes between two graphs of one program. A constant has no slot until something reads it.
type Binding = (Fact, Option<Slot>);

impl Builder<'_> {
    /// Adds the steps of a node's formula. Results that turn out to be constant replace their entries in `inferred`.
    pub fn add_formula(&mut self, id: NodeId, formula: &Formula, inferred: &mut [Fact]) -> Result<(), Error> {
        let node = &self.module[id];
        let module = &formula.module;
        let mut inner =
            Builder::new(module, self.registry, self.threads, self.max_bytes, self.constant_limits, self.slab);
        inner.label = Some(self.label(id));
        for &(value, index) in &formula.inputs {
            inner.import_value(value, (Fact::clone(&module[value].fact), self.export_value(node.inputs[index]).1));
        }
        let nodes = inner.needed_nodes(Module::MAIN);
        inner.add_weights(Module::MAIN)?;
        for step in nodes.into_iter().rev() {
            if let Some(AttributeValue::String(name)) = module[step].attributes.get(Formula::SUBGRAPH) {
                let result =
                    self.add_subgraph(id, &String::from_utf8_lossy(name), inner.export_value(module[step].inputs[0]))?;
                inner.import_value(module[step].outputs[0].expect("it has an output"), result);
            } else {
                std::mem::swap(&mut self.program, &mut inner.program);
                let added = inner.add_node(step);
                std::mem::swap(&mut self.program, &mut inner.program);
                added?;
            }
        }
        for ((&result, output), inferred) in module[Module::MAIN].outputs.iter().zip(&node.outputs).zip(inferred) {
            let (fact, slot) = inner.export_value(Some(result));
            if let Some(output) = output {
                self.slots[output.index()] = slot;
            }
            if fact.constant().is_some() {
                *inferred = fact;
            }
        }
        let op = node.op.to_string();
        self.unsupported.extend(
            inner
                .unsupported
                .iter()
                .map(|part| message![format!("{} (by way of ", op.escape_debug()), part.clone(), ")"]),
        );
        Ok(())
    }

    /// Adds the steps of a node's subgraph that has one input and one output.
    fn add_subgraph(&mut self, id: NodeId, name: &str, input: Binding) -> Result<Binding, Error> {
        let module = self.module;
        let is_unary = |graph: &&GraphId| module[**graph].inputs.len() == 1 && module[**graph].outputs.len() == 1;
        let Some(&graph) = module[id].attributes.get(name).and_then(|value| value.graphs().iter().find(is_unary))
        else {
            let source = ops::Error::Invalid(format!("its {name} must be a graph with one input and one output"));
            return Err(Error::Node { node: self.label(id), source });
        };
        self.import_value(module[graph].inputs[0], input);
        let nodes = self.needed_nodes(graph);
        self.add_weights(graph)?;
        for node in nodes.into_iter().rev() {
            self.add_node(node)?;
        }
        Ok(self.export_value(Some(module[graph].outputs[0])))
    }

    /// Symbolic dimensions have no meaning in another module, so only static ones are exported.
    fn export_value(&self, value: Option<ValueId>) -> Binding {
        let Some(value) = value else { return Binding::default() };
        let fact = &self.facts[value.index()];
        let fixed = || fact.ty.with_static_dims().into();
        (fact.constant().cloned().map_or_else(fixed, Fact::from), self.slots[value.index()])
    }

    fn import_value(&mut self, value: ValueId, (fact, slot): Binding) {
        self.facts[value.index()] = fact;
        self.slots[value.index()] = slot;
    }
}
