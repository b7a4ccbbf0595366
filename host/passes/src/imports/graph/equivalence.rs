//! Whether two nodes always compute the same results, and a hash that is equal for those that do.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;
use tensorcell_ir::{self as ir, NodeId};
use tensorcell_sandbox::{HostResult, Meter};

use crate::editor::{Editor, FUEL_PER_VISIT};
use crate::imports::data::attribute_size;

pub(super) fn fingerprint(
    Editor { module, rules, .. }: &Editor,
    meter: &mut Meter,
    id: NodeId,
) -> HostResult<Option<u64>> {
    if !rules.is_pure(module, id) || module[id].type_error.is_some() {
        return Ok(None);
    }
    let node = &module[id];
    meter.charge_each(1 + node.inputs.len(), 5 * FUEL_PER_VISIT)?;
    let mut hasher = FixedState::default().build_hasher();
    (&node.op, node.outputs.len()).hash(&mut hasher);
    for &input in &node.inputs {
        match input.and_then(|input| module.constant(input)) {
            Some(tensor) => {
                meter.charge_each(tensor.strings().map_or(0, |strings| strings.len() + tensor.byte_size()), 1)?;
                hash_tensor(tensor, &mut hasher);
            }
            None => input.hash(&mut hasher),
        }
    }
    // A sum, since the order of attributes does not matter.
    let mut attributes = 0u64;
    for ir::Attribute { name, value, .. } in &node.attributes.0 {
        meter.charge(attribute_size(value) as u64)?;
        let mut own = FixedState::default().build_hasher();
        name.hash(&mut own);
        match value {
            ir::AttributeValue::Int(number) => number.hash(&mut own),
            ir::AttributeValue::Float(number) => number.to_bits().hash(&mut own),
            ir::AttributeValue::String(bytes) => bytes.hash(&mut own),
            ir::AttributeValue::Tensor(tensor) => hash_tensor(tensor, &mut own),
            ir::AttributeValue::Ints(numbers) => numbers.hash(&mut own),
            ir::AttributeValue::Floats(numbers) => numbers.iter().for_each(|number| number.to_bits().hash(&mut own)),
            _ => {}
        }
        attributes = attributes.wrapping_add(own.finish());
    }
    attributes.hash(&mut hasher);
    Ok(Some(hasher.finish()))
}

/// It reads only a few bytes of a numeric tensor.
fn hash_tensor(tensor: &ir::Tensor, hasher: &mut impl Hasher) {
    tensor.hash(hasher);
    if tensor.byte_size() >= ir::Tensor::LARGE_BYTES {
        tensor.prefix().hash(hasher);
    }
}

pub(super) fn interchangeable(
    Editor { module, rules, .. }: &Editor,
    meter: &mut Meter,
    id: NodeId,
    other: NodeId,
) -> HostResult<bool> {
    let a = &module[id];
    let b = &module[other];
    meter.charge_each(1 + a.inputs.len() + a.outputs.len(), FUEL_PER_VISIT)?;
    let same_outputs = a.outputs.iter().map(Option::is_some).eq(b.outputs.iter().map(Option::is_some));
    if a.op != b.op
        || a.inputs.len() != b.inputs.len()
        || !same_outputs
        || a.type_error.is_some()
        || !rules.is_pure(module, id)
    {
        return Ok(false);
    }
    for (left, right) in a.inputs.iter().zip(&b.inputs).filter(|(left, right)| left != right) {
        let constants = [left, right].map(|input| module.constant((*input)?));
        let [Some(left), Some(right)] = constants else { return Ok(false) };
        if !super::weights::are_equal(left, right, meter)? {
            return Ok(false);
        }
    }
    for ir::Attribute { name, value, .. } in &a.attributes.0 {
        let data = if let ir::AttributeValue::Tensor(tensor) = value { tensor.byte_size() / 8 } else { 0 };
        meter.charge_each(attribute_size(value) + data + b.attributes.0.len() * (1 + name.len() / 16), 1)?;
    }
    Ok(a.attributes.identical(&b.attributes))
}
