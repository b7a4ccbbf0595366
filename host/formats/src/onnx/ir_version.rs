//! The version of ONNX's file format that a saved model states. A runtime refuses one that is newer than it knows.

use prost::Message;
use tensorcell_ir::{DType, Function, Module, Opsets, Type, ValueId, Weight};

use super::overloads::Overload;
use super::proto::{self, Preserved};

/// The original IR version, raised if it cannot express the module. A module that has none, or whose opset has changed,
/// gets the version that was released with its opset.
pub fn ir_version(module: &Module, preserved: &Preserved) -> i64 {
    let read = preserved.ir_version;
    let imports = preserved.opsets.iter().filter_map(|opset| proto::Opset::decode(&opset[..]).ok());
    let former = Opsets(imports.map(|opset| (opset.domain.into(), opset.version)).collect()).version("");
    let opset = module.header.opsets.version("").unwrap_or(0);
    let version = match former {
        _ if read < 1 => released_with(opset).max(8),
        Some(former) if opset < former => released_with(opset).max(needed_by_contents(module)).min(read),
        Some(former) if opset == former => read,
        _ => released_with(opset).max(read),
    };
    let needs_4 = || {
        module[Module::MAIN].inputs.iter().any(|&input| module[input].weight.is_some())
            || module.graphs_within(Module::MAIN)[1..].iter().any(|&graph| module.weights(graph).next().is_some())
    };
    match version {
        ..8 if !module.header.functions.is_empty() => 8,
        ..4 if needs_4() => 4,
        _ => version,
    }
}

fn released_with(opset: i64) -> i64 {
    match opset {
        ..=1 => 1,
        2..=8 => 3,
        9 => 4,
        10 => 5,
        11 => 6,
        12..=14 => 7,
        15..=18 => 8,
        19..=20 => 9,
        21..=22 => 10,
        23 => 11,
        24 => 12,
        25..=27 => 13,
        _ => 14,
    }
}

/// The least version that has the module's types, functions and other domains. It is at least 4, since before that every
/// weight is also an input.
fn needed_by_contents(module: &Module) -> i64 {
    let values = (0..module.value_bound() as u32).filter_map(|id| module.value(ValueId(id)).ok());
    let of_values = values.map(|value| {
        let of_weight = match &value.weight {
            Some(Weight::Dense(tensor)) => needed_by_element(tensor.dtype()),
            Some(Weight::Sparse(sparse)) => needed_by_type(&sparse.ty().into()).max(6),
            None => 4,
        };
        value.declared.as_deref().map_or(4, needed_by_type).max(of_weight)
    });
    let of_functions = module.header.functions.iter().map(|function| needed_by_function(module, function));
    let of_ml = match module.header.opsets.version("ai.onnx.ml").unwrap_or(1) {
        ..=1 => 4,
        2 => 6,
        3 => 8,
        4 => 9,
        _ => 10,
    };
    of_values.chain(of_functions).fold(of_ml, i64::max)
}

fn needed_by_function(module: &Module, function: &Function) -> i64 {
    let preserved = Preserved::of(&function.extra);
    let is_overload = Overload::of_function(&preserved.unparsed).strip(&function.op) != function.op.name.as_str();
    let mut results = module.nodes(function.body).flat_map(|node| module[node].outputs.iter().flatten());
    if is_overload || !preserved.value_infos.is_empty() || results.any(|&value| module[value].declared.is_some()) {
        10
    } else if function.defaults.0.is_empty() {
        8
    } else {
        9
    }
}

fn needed_by_type(ty: &Type) -> i64 {
    let own = if matches!(ty, Type::Optional(_) | Type::Sparse(_)) { 8 } else { needed_by_element(ty.dtype()) };
    ty.parts().iter().map(needed_by_type).fold(own, i64::max)
}

fn needed_by_element(dtype: DType) -> i64 {
    use DType::*;
    match dtype {
        F8E4M3FN | F8E4M3FNUZ | F8E5M2 | F8E5M2FNUZ => 9,
        U4 | I4 => 10,
        F4E2M1 => 11,
        F8E8M0 => 12,
        U2 | I2 => 13,
        F6E2M3 | F6E3M2 => 14,
        _ => 4,
    }
}
