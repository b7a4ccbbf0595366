//! Fits the subgraphs of a new node to what the node passes in.

use tensorcell_ir::{Argument, DType, Dim, Module, NodeId, TensorType, Type, TypeRules, ValueId};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use crate::editor::Editor;

impl Editor {
    /// Declares the subgraphs' inputs as runtimes need them, and refuses element types that do not fit.
    pub(super) fn settle_subgraphs(&mut self, meter: &mut Meter, node: NodeId) -> HostResult<()> {
        let module = &mut self.module;
        let graphs = Vec::from_iter(module[node].attributes.graphs());
        let inputs = Vec::from_iter(graphs.iter().flat_map(|&graph| &module[graph].inputs).copied());
        let was_untyped = inputs.iter().any(|&input| module[input].declared.is_none());
        if module[node].op.is("Loop") {
            declare_loop_inputs(module, &inputs);
        }
        let arguments = module.with_node_site(node, |site| self.rules.arguments(site));
        for (&input, Argument { first, next }) in inputs.iter().zip(&arguments) {
            if module[input].declared.is_none() && first.dtype() != DType::Undefined {
                let ty = if next.is_some() { first.without_shapes() } else { first.map_dims(&|_, _| Dim::Unknown) };
                module.declare(input, Some(ty));
            }
        }
        self.refresh(meter)?;

        let module = &self.module;
        let refuse = |why: String| Err(ErrorKind::misuse(format!("a new {} node: {why}", module[node].op)));
        for (index, (&input, Argument { first, next })) in inputs.iter().zip(&arguments).enumerate() {
            if let Some((declared, given)) = module[input].declared.as_deref().and_then(|it| other_dtypes(it, first)) {
                return refuse(format!("input {index} of its body is {declared}, but is given {given}"));
            }
            if let Some((taken, returned)) = next.and_then(|next| other_dtypes(first, &module[next].fact.ty)) {
                return refuse(format!("input {index} of its body is {taken}, but the body passes on {returned}"));
            }
        }
        if let (true, &[one, other]) = (module[node].op.is("If"), &graphs[..]) {
            for (index, (&a, &b)) in module[one].outputs.iter().zip(&module[other].outputs).enumerate() {
                if let Some((a, b)) = other_dtypes(&module[a].fact.ty, &module[b].fact.ty) {
                    return refuse(format!("output {index} is {a} in one branch and {b} in the other"));
                }
            }
        }
        // These nodes were added before the types of their operands were known.
        for inner in graphs.iter().filter(|_| was_untyped).flat_map(|&graph| module.nodes(graph)) {
            if let Some(error) = &module[inner].type_error {
                return refuse(format!("{}: {error}", module.describe_node(inner)));
            }
        }
        Ok(())
    }
}

/// onnxruntime needs a shape for the counter and the condition. It also folds the declared sizes of the values that
/// the loop carries, which may change from one iteration to the next.
fn declare_loop_inputs(module: &mut Module, inputs: &[ValueId]) {
    for (&input, dtype) in inputs.iter().zip([DType::I64, DType::Bool]) {
        if module[input].declared.as_ref().and_then(|declared| declared.tensor()?.dims.as_ref()).is_none() {
            module.declare(input, Some(TensorType::new(dtype, []).into()));
        }
    }
    for &carried in inputs.iter().skip(2) {
        forget_sizes(module, carried);
    }
}

/// Leaves only the element type and the rank of a value's declaration.
pub(in crate::imports) fn forget_sizes(module: &mut Module, value: ValueId) {
    if let Some(declared) = &module[value].declared {
        module.declare(value, Some(declared.map_dims(&|_, _| Dim::Unknown)));
    }
}

/// The element types of two tensors, if both are known and they differ.
fn other_dtypes(a: &Type, b: &Type) -> Option<(DType, DType)> {
    let known = |ty: &Type| Some(ty.tensor()?.dtype).filter(|&dtype| dtype != DType::Undefined);
    known(a).zip(known(b)).filter(|(a, b)| a != b)
}
