//! Small mutations of a case's graph, which is where a pass's conditions are most often wrong.

use fastrand::Rng;
use tensorcell_ir::{AttributeValue, DType, Module, NodeId, Tensor, ValueId, text};

/// The text of the module after a few random changes. It may be ill-typed.
pub fn vary(module: &Module, rng: &mut Rng) -> String {
    let mut module = module.clone();
    for _ in 0..rng.usize(1..4) {
        let Some(node) = rng.choice(Vec::from_iter(module.nodes(Module::MAIN))) else { break };
        // A change that does not apply to this node leaves the graph as it is.
        _ = match rng.u8(..8) {
            0 => expose_result(&mut module, node),
            1 => swap_inputs(&mut module, node),
            2 => change_attribute(&mut module, node, rng),
            _ => change_constant(&mut module, node, rng),
        };
    }
    let text = text::print(&module);
    if rng.u8(..12) == 0 { text.replace("f32[", "f64[") } else { text }
}

fn expose_result(module: &mut Module, node: NodeId) -> Option<()> {
    let value = module[node].outputs.first()?.filter(|&value| !module[value].is_output())?;
    module.push_output(Module::MAIN, value);
    Some(())
}

fn swap_inputs(module: &mut Module, node: NodeId) -> Option<()> {
    let [first, second] = module[node].inputs[..] else { return None };
    module.set_input(node, 0, second).and_then(|()| module.set_input(node, 1, first)).ok()
}

fn change_attribute(module: &mut Module, node: NodeId, rng: &mut Rng) -> Option<()> {
    let attribute = rng.choice(&module[node].attributes.0)?.clone();
    let value = match attribute.value {
        _ if rng.u8(..4) == 0 && attribute.value.graphs().is_empty() => None,
        AttributeValue::Float(value) => Some(AttributeValue::Float(value * 2. + 0.25)),
        AttributeValue::Int(_) => Some(AttributeValue::Int(rng.i64(-1..3))),
        AttributeValue::Ints(mut values) => {
            rng.shuffle(&mut values);
            Some(AttributeValue::Ints(values))
        }
        _ => return None,
    };
    module.set_attribute(node, &attribute.name, value).ok()
}

/// Gives a float32 constant other values or more axes, or makes it an input.
fn change_constant(module: &mut Module, node: NodeId, rng: &mut Rng) -> Option<()> {
    let is_float = |&value: &ValueId| module.constant(value).is_some_and(|tensor| tensor.dtype() == DType::F32);
    let old = rng.choice(Vec::from_iter(module[node].inputs.iter().flatten().copied().filter(is_float)))?;
    let tensor = module.constant(old)?.clone();
    let mut shape = tensor.shape().to_vec();
    let mut values = tensor.values::<f32>().ok()?.into_owned();
    let choice = rng.u8(..8);
    match choice {
        0 => {}
        1 => shape = [vec![1; rng.usize(1..5)], shape].concat(),
        2 => values.fill(f32::from(rng.i8(-1..2))),
        3 => values.iter_mut().for_each(|value| *value = -*value),
        // Multiples of 1/8 print with few digits.
        _ => values.iter_mut().for_each(|value| *value = (f32::from(rng.u8(1..24)) / 8.).copysign(*value)),
    }
    let new = match choice {
        0 => module.add_input(&format!("input{}", old.0), tensor.ty().into(), None),
        _ => module.add_constant(Module::MAIN, Tensor::new(&shape, values).ok()?),
    };
    module.replace_uses(old, new.ok()?).and_then(|()| module.remove_constant(old)).ok()
}
