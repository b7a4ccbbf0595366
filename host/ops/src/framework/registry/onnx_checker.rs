//! Keeping a model valid for ONNX's shape inference, which its checker and onnxruntime's loader run.
//!
//! Fixed dimensions and simplified graphs show that inference more shapes, and so errors that it missed before.

use tensorcell_ir::{Assumptions, Error, Module, NodeId, ValueId};

use super::AttributeEdits;
use crate::{Call, Registry, Slab};

impl Registry {
    /// Removes the causes of such errors without changing any result. The module's types must be inferred for
    /// [any runtime](Assumptions::AnyRuntime), and its declarations [repaired](Module::repair_declarations).
    pub fn satisfy_onnx_checker(&self, module: &mut Module) -> Result<(), Error> {
        self.restate_attributes(module)?;
        self.defer_shape_errors(module)?;
        if !module.unconfirmed_shapes_conflict(self) {
            return Ok(());
        }
        // There is no telling which declaration is false. What still fails without them follows from those that stay.
        module.drop_unconfirmed_shapes();
        let has_rank =
            Vec::from_iter((0..module.value_bound() as u32).map(|id| module[ValueId(id)].fact.dims().is_some()));
        let assumptions = module.assumptions();
        module.infer_assuming(Assumptions::OnnxChecker, self);
        let deferred = self.defer_errors(module, &|value| has_rank.get(value.0 as usize) == Some(&true));
        module.infer_assuming(assumptions, self);
        deferred
    }

    fn restate_attributes(&self, module: &mut Module) -> Result<(), Error> {
        let nodes = module.graphs_within(Module::MAIN).into_iter().flat_map(|graph| module.nodes(graph));
        for (node, edits) in Vec::from_iter(nodes.filter_map(|node| Some((node, self.restatement(module, node)?)))) {
            for (name, value) in edits {
                module.set_attribute(node, name, value)?;
            }
        }
        module.refresh(self);
        Ok(())
    }

    fn restatement(&self, module: &Module, id: NodeId) -> Option<AttributeEdits> {
        let node = &module[id];
        let operator = self.get(&node.op, module.header.opsets.version(&node.op.domain)?)?;
        let restate = operator.restatement.filter(|_| node.type_error.is_none())?;
        module.with_node_site(id, |site| restate(&Call { site: *site, slab: &Slab::default() })).ok()?
    }
}
