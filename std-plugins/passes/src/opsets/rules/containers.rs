//! Control flow, sequences and optionals. The registry's schemas cover only the element types of dense tensors.

use tensorcell_sdk::{Dim, ElementType, Graph, Kind, Tensor, Type};

use crate::opsets::rewrite::{Outcome, Rewrite};

/// The first opset at which a loop or a branch may carry values of this type.
fn first_opset(ty: Type) -> i64 {
    let own = match (ty.kind(), ty.element_type().0) {
        (Kind::Array, _) => 13,
        (Kind::Optional, _) => 16,
        (_, ..=15) => 1,
        (_, 16) => 16,      // bfloat16
        (_, 17..=20) => 19, // 8-bit floats
        (_, 21..=22) => 21, // 4-bit integers
        (_, 23) => 23,      // float4e2m1
        (_, 24) => 24,      // float8e8m0
        _ => 25,
    };
    ty.parts().into_iter().map(first_opset).fold(own, i64::max)
}

/// Whether its elements are of a type that ONNX had from the start.
fn is_basic(ty: Type) -> bool {
    ty.element_type().0 < ElementType::BF16.0 && ty.parts().into_iter().all(is_basic)
}

pub fn check_types(node: &mut Rewrite<'_>) -> Outcome {
    for ty in node.inputs.iter().chain(&node.outputs).flatten().map(|value| value.ty()) {
        let is_allowed = if node.operator.starts_with("Optional") { is_basic(ty) } else { first_opset(ty) <= node.to };
        if !is_allowed {
            return node.require(false, &format!("a value of type {ty}"));
        }
    }
    Ok(())
}

pub fn identity_of_tensors(node: &mut Rewrite<'_>) -> Outcome {
    let newer = if node.from == 14 { Kind::Array } else { Kind::Optional };
    if node.input(0)?.ty().kind() == newer {
        // An output may need the node to have a name of its own.
        let is_output = node.outputs.iter().flatten().any(|result| result.is_output());
        node.require(!is_output, "an output that is a copy of a sequence or an optional")?;
        node.bypass();
    }
    Ok(())
}

pub fn of_optionals_only(node: &mut Rewrite<'_>) -> Outcome {
    let is_given = match node.optional(0).map(|input| input.ty().kind()) {
        Some(Kind::Optional) => return Ok(()),
        Some(Kind::Unknown) => return Err("the type of its input is unknown".into()),
        kind => kind.is_some(),
    };
    if node.operator == "OptionalGetElement" {
        node.operator = "Identity".into();
        return Ok(());
    }
    node.replace(&[Graph::current().add_constant(&Tensor::from_bytes(ElementType::BOOL, &[], vec![is_given.into()]))])
}

pub fn branches_of_one_shape(node: &mut Rewrite<'_>) -> Outcome {
    let [first, second] = node.node.subgraphs()[..] else { return Err("it lacks a branch".into()) };
    let clash = |(a, b): (&Dim, &Dim)| a.fixed().zip(b.fixed()).is_some_and(|(a, b)| a != b);
    let mut shapes = first.outputs().into_iter().zip(second.outputs()).filter_map(|(a, b)| a.shape().zip(b.shape()));
    let differ = shapes.any(|(a, b)| a.len() != b.len() || a.iter().zip(&b).any(clash));
    node.require(!differ, "a result whose shape depends on the branch")
}
