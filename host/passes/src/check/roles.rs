//! What a model's input is for, inferred from how the graph uses it.

use foldhash::HashSet;
use tensorcell_ir::{AttributeValue, DType, Dim, Module, Node, Use, ValueId};
use tensorcell_ops::InputRole;

use super::prepared::Prepared;

/// How many values are followed from one input.
const MAX_VALUES_FOLLOWED: usize = 256;

/// The values that an input can take.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// Positions in a table of this many rows, such as token ids.
    Index(u64),
    /// Ones for a sequence's elements, then zeros for its padding.
    Mask,
    /// The number of elements in each sequence.
    Length,
    /// Results of earlier steps, which the model extends along this axis.
    Past(usize),
    /// Any value of its type.
    Plain,
}

/// Where uses disagree, the one that allows the fewest values wins.
pub(super) fn role(model: &Prepared, input: ValueId) -> Role {
    let module = &model.module;
    let fact = &module[input].fact;
    let is_integer = fact.dtype().is_integer();
    let rank = fact.dims().map_or(0, <[Dim]>::len);
    let mut rows = None::<u64>;
    let mut is_length = false;
    let mut is_switch = false;
    let mut past = None;
    let mut pending = vec![input];
    let mut seen = HashSet::default();
    while let Some(value) = pending.pop().filter(|_| seen.len() < MAX_VALUES_FOLLOWED) {
        for place in &module[value].uses {
            let Use::Input(id, index) = *place else { continue };
            let node = &module[id];
            let index = index as usize;
            let input_role = model.input_role(id, index);
            rows = rows.into_iter().chain(table_rows(module, node, index, input_role)).min();
            is_length |= input_role == InputRole::Length;
            is_switch |= is_integer && reads_as_switch(module, node, index);
            if input_role == InputRole::Concatenated && value == input && index + 1 < node.inputs.len() {
                past = dynamic_axis(module, input, int(node, "axis"));
            }
            if matches!(input_role, InputRole::Forwarded | InputRole::Concatenated) {
                pending.extend(node.outputs.iter().flatten().filter(|&&output| seen.insert(output)));
            }
        }
    }
    // A mask may be cast to floats and multiplied, as any number may. Then only its name identifies it.
    let is_mask = is_switch || module[input].name.to_ascii_lowercase().contains("mask");
    match (rows, past) {
        (Some(rows), _) if is_integer => Role::Index(rows),
        _ if is_integer && is_length && rank <= 1 => Role::Length,
        _ if is_mask && rank >= 1 => Role::Mask,
        (_, Some(axis)) if rank >= 3 => Role::Past(axis),
        _ => Role::Plain,
    }
}

/// Whether the node is one of the two idioms that apply a mask: `1 - mask`, and a cast to a condition.
fn reads_as_switch(module: &Module, node: &Node, index: usize) -> bool {
    (node.op.is("Sub") && index == 1 && holds_one(module, node.inputs[0]))
        || (node.op.is("Cast") && int(node, "to").and_then(DType::from_number) == Some(DType::Bool))
}

/// The size of the axis that this input of the node indexes.
fn table_rows(module: &Module, node: &Node, index: usize, role: InputRole) -> Option<u64> {
    let fact = |index: usize| Some(&*module[(*node.inputs.get(index)?)?].fact);
    let rows = match role {
        InputRole::Index => {
            let dims = fact(0)?.dims()?;
            dims[int(node, "axis").unwrap_or(0).checked_rem_euclid(dims.len() as i64)? as usize].known()?
        }
        InputRole::Class => *fact(index + 1)?.ints()?.first()?,
        _ => return None,
    };
    u64::try_from(rows).ok().filter(|&rows| rows > 0)
}

fn int(node: &Node, name: &str) -> Option<i64> {
    if let Some(&AttributeValue::Int(int)) = node.attributes.get(name) { Some(int) } else { None }
}

fn holds_one(module: &Module, value: Option<ValueId>) -> bool {
    value.and_then(|value| module.constant(value)).is_some_and(|it| it.len() == 1 && it.to_f64s() == Some(vec![1.]))
}

fn dynamic_axis(module: &Module, input: ValueId, axis: Option<i64>) -> Option<usize> {
    let dims = module[input].fact.dims()?;
    let axis = axis?.checked_rem_euclid(dims.len() as i64)? as usize;
    (axis > 0 && dims[axis].known().is_none()).then_some(axis)
}
