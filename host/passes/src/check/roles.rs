//! What an input is for, told from how the graph uses it.

use foldhash::HashSet;
use tensorcell_ir::{AttributeValue, DType, Dim, Module, Node, Use, ValueId};

/// How many values are followed from one input.
const REACH: usize = 256;

/// Operators that hand on the elements of their first input.
const MOVING: &[&str] = &[
    "Cast",
    "CastLike",
    "Expand",
    "Flatten",
    "Gather",
    "Identity",
    "Pad",
    "ReduceMax",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unsqueeze",
];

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
pub(super) fn role(module: &Module, input: ValueId) -> Role {
    let fact = &module[input].fact;
    let (is_whole, rank) = (fact.dtype().is_integer(), fact.dims().map_or(0, <[Dim]>::len));
    let (mut rows, mut is_length, mut is_switch, mut past) = (None::<u64>, false, false, None);
    let (mut pending, mut seen) = (vec![input], HashSet::default());
    while let Some(value) = pending.pop().filter(|_| seen.len() < REACH) {
        for place in &module[value].uses {
            let Use::Input(node, index) = *place else { continue };
            let (node, index) = (&module[node], index as usize);
            rows = rows.into_iter().chain(table_rows(module, node, index)).min();
            match (node.op.name.as_str(), index) {
                (
                    "Less" | "LessOrEqual" | "Greater" | "GreaterOrEqual" | "Range" | "Slice" | "Reshape" | "Expand",
                    1..,
                )
                | ("Less" | "LessOrEqual" | "Greater" | "GreaterOrEqual" | "ConstantOfShape", 0)
                | ("LSTM" | "GRU" | "RNN", 4)
                | ("ReverseSequence", 1) => is_length = true,
                // `1 - mask`, and a mask as a condition.
                ("Sub", 1) => is_switch |= is_whole && holds_one(module, node.inputs[0]),
                ("Cast", _) => {
                    is_switch |= is_whole && int(node, "to").and_then(DType::from_number) == Some(DType::Bool)
                }
                ("Concat", _) if value == input && index + 1 < node.inputs.len() => {
                    past = free_axis(module, input, int(node, "axis"))
                }
                _ => {}
            }
            if node.op.is("Concat") || (index == 0 && MOVING.iter().any(|name| node.op.is(name))) {
                pending.extend(node.outputs.iter().flatten().filter(|&&output| seen.insert(output)));
            }
        }
    }
    // A mask may be cast to floats and multiplied, as any number may. Then only its name tells.
    let is_mask = is_switch || module[input].name.to_ascii_lowercase().contains("mask");
    match (rows, past) {
        (Some(rows), _) if is_whole => Role::Index(rows),
        _ if is_whole && is_length && rank <= 1 => Role::Length,
        _ if is_mask && rank >= 1 => Role::Mask,
        (_, Some(axis)) if rank >= 3 => Role::Past(axis),
        _ => Role::Plain,
    }
}

/// The size of the axis that this input of the node indexes.
fn table_rows(module: &Module, node: &Node, index: usize) -> Option<u64> {
    let fact = |index: usize| Some(&module[(*node.inputs.get(index)?)?].fact);
    let rows = match (node.op.name.as_str(), index) {
        ("Gather" | "GatherElements" | "ScatterElements", 1) => {
            let dims = fact(0)?.dims()?;
            dims[int(node, "axis").unwrap_or(0).checked_rem_euclid(dims.len() as i64)? as usize].known()?
        }
        ("OneHot", 0) => *fact(1)?.ints()?.first()?,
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

fn free_axis(module: &Module, input: ValueId, axis: Option<i64>) -> Option<usize> {
    let dims = module[input].fact.dims()?;
    let axis = axis?.checked_rem_euclid(dims.len() as i64)? as usize;
    (axis > 0 && dims[axis].known().is_none()).then_some(axis)
}
