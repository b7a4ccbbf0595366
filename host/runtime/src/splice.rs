//! Operators that are formulas: the steps of the formula take the place of the node.

use tensorcell_ir::{AttributeValue, Fact, GraphId, Module, NodeId, ValueId};
use tensorcell_ops::{self as ops, Formula};

use crate::Error;
use crate::builder::Builder;
use crate::program::Slot;

/// A value as it passes between two graphs of one program. A constant has no slot until something reads it.
type Handed = (Fact, Option<Slot>);

impl Builder<'_> {
    /// Adds the steps of a node's formula. Results that turn out constant replace what was `inferred`.
    pub fn add_formula(&mut self, id: NodeId, formula: &Formula, inferred: &mut [Fact]) -> Result<(), Error> {
        let (node, module) = (&self.module[id], &formula.module);
        let mut inner = Builder::new(module, self.registry, self.threads, self.max_bytes, self.allowance, self.slab);
        inner.label = Some(self.label(id));
        for &(value, index) in &formula.inputs {
            inner.receive(value, (module[value].fact.clone(), self.hand_over(node.inputs[index]).1));
        }
        let nodes = inner.needed_nodes(Module::MAIN);
        inner.add_weights(Module::MAIN)?;
        for step in nodes.into_iter().rev() {
            if let Some(AttributeValue::String(name)) = module[step].attributes.get(Formula::SUBGRAPH) {
                let result =
                    self.add_subgraph(id, &String::from_utf8_lossy(name), inner.hand_over(module[step].inputs[0]))?;
                inner.receive(module[step].outputs[0].expect("it has an output"), result);
            } else {
                std::mem::swap(&mut self.program, &mut inner.program);
                let added = inner.add_node(step);
                std::mem::swap(&mut self.program, &mut inner.program);
                added?;
            }
        }
        for ((&result, output), inferred) in module[Module::MAIN].outputs.iter().zip(&node.outputs).zip(inferred) {
            let (fact, slot) = inner.hand_over(Some(result));
            output.iter().for_each(|output| self.slots[output.index()] = slot);
            if fact.constant().is_some() {
                *inferred = fact;
            }
        }
        let op = node.op.to_string();
        self.unsupported
            .extend(inner.unsupported.iter().map(|part| format!("{} (by way of {part})", op.escape_debug())));
        Ok(())
    }

    /// Adds the steps of a node's subgraph that has one input and one output.
    fn add_subgraph(&mut self, id: NodeId, name: &str, input: Handed) -> Result<Handed, Error> {
        let module = self.module;
        let is_unary = |graph: &&GraphId| module[**graph].inputs.len() == 1 && module[**graph].outputs.len() == 1;
        let Some(&graph) = module[id].attributes.get(name).and_then(|value| value.graphs().iter().find(is_unary))
        else {
            let source = ops::Error::Invalid(format!("its {name} must be a graph with one input and one output"));
            return Err(Error::Node { node: self.label(id), source });
        };
        self.receive(module[graph].inputs[0], input);
        let nodes = self.needed_nodes(graph);
        self.add_weights(graph)?;
        nodes.into_iter().rev().try_for_each(|node| self.add_node(node))?;
        Ok(self.hand_over(Some(module[graph].outputs[0])))
    }

    /// Symbols mean nothing in another module, so only fixed sizes go along.
    fn hand_over(&self, value: Option<ValueId>) -> Handed {
        let Some(value) = value else { return Handed::default() };
        let fact = &self.facts[value.index()];
        let fixed = || fact.ty.fixed_sizes().into();
        (fact.constant().cloned().map_or_else(fixed, Fact::from), self.slots[value.index()])
    }

    fn receive(&mut self, value: ValueId, (fact, slot): Handed) {
        (self.facts[value.index()], self.slots[value.index()]) = (fact, slot);
    }
}
