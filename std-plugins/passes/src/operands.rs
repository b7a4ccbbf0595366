//! Reading and writing the operands of nodes, in whichever form the model's opset has.

use tensorcell_sdk::{Dim, ElementType, Graph, Node, Tensor, Value};

/// The most elements that a rule copies out of a constant to see what it is.
pub const MAX_READ: i64 = 4096;
/// A constant that something else reads has to be copied to be changed, which is worth it up to this many elements.
pub const MAX_COPIED: i64 = 256;

pub fn is_f32(value: Value) -> bool {
    value.element_type() == ElementType::F32
}

/// Whether the type is one of the integers of 8 to 64 bits.
pub fn is_integer(element: ElementType) -> bool {
    use ElementType as T;
    matches!(element, T::I8 | T::I16 | T::I32 | T::I64 | T::U8 | T::U16 | T::U32 | T::U64)
}

/// How many elements a value has, if that is fixed.
pub fn element_count(value: Value) -> Option<i64> {
    value.fixed_shape()?.into_iter().try_fold(1, i64::checked_mul)
}

/// Whether this is one value, which stretches nothing when it is broadcast.
pub fn is_single(value: Value) -> bool {
    value.rank() <= Some(1) && element_count(value) == Some(1)
}

/// Whether the two shapes are equal in every run.
pub fn same_dims(a: &[Dim], b: &[Dim]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.same(b))
}

/// Whether broadcasting `small` with `large` gives `large` in every run.
pub fn broadcasts_into(small: &[Dim], large: &[Dim]) -> bool {
    let fits = |(small, large): (&Dim, &Dim)| *small == Dim::Fixed(1) || small.same(large);
    small.len() <= large.len() && small.iter().rev().zip(large.iter().rev()).all(fits)
}

/// The sizes of a constant as broadcasting to `rank` axes sees them, unless it has more.
pub fn padded_shape(constant: Value, rank: usize) -> Option<Vec<i64>> {
    let shape = constant.fixed_shape()?;
    Some([vec![1; rank.checked_sub(shape.len())?], shape].concat())
}

/// An axis counted from the front.
pub fn axis_index(axis: i64, rank: usize) -> Option<usize> {
    usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&index| index < rank)
}

/// A list that older opsets hold in an attribute and newer ones in an input. It is empty if it is omitted, and `None`
/// if it is computed.
pub fn list(node: Node, attribute: &str, input: usize) -> Option<Vec<i64>> {
    match node.input(input) {
        Some(value) => value.ints(),
        None => Some(node.attribute(attribute).unwrap_or_default()),
    }
}

/// The axes that a reduction names, in order, if it keeps them.
pub fn kept_axes(reduction: Node, rank: usize) -> Option<Vec<usize>> {
    let axes =
        list(reduction, "axes", 1).filter(|axes| !axes.is_empty() && reduction.attribute("keepdims") != Some(0))?;
    let mut axes = axes.into_iter().map(|axis| axis_index(axis, rank)).collect::<Option<Vec<_>>>()?;
    axes.sort_unstable();
    Some(axes)
}

/// Adds a constant list.
pub fn add_list(elements: &[i64]) -> Value {
    Graph::current().add_constant(&Tensor::i64(&[elements.len() as u64], elements))
}
