//! Short ways to add ONNX's nodes.

use tensorcell_sdk::{ElementType, Graph, Result, Tensor, Value, op};

pub fn add<const N: usize>(operator: &str, inputs: [Value; N]) -> Value {
    op(operator, inputs).add()
}

pub fn list(numbers: &[i64]) -> Value {
    Graph::current().add_constant(&Tensor::i64(&[numbers.len() as u64], numbers))
}

/// A vector of floats.
pub fn floats(dtype: ElementType, numbers: &[f32]) -> Value {
    cast(Graph::current().add_constant(&Tensor::f32(&[numbers.len() as u64], numbers)), dtype)
}

pub fn is_float(dtype: ElementType) -> bool {
    [ElementType::F32, ElementType::F64, ElementType::F16, ElementType::BF16].contains(&dtype)
}

pub fn scalar(dtype: ElementType, number: f64) -> Value {
    let graph = Graph::current();
    match dtype {
        _ if is_float(dtype) => graph.add_scalar(dtype, number),
        _ => cast(graph.add_constant(&Tensor::i64(&[], &[number as i64])), dtype),
    }
}

/// A scalar of the element type of `x`.
pub fn like(x: Value, number: f64) -> Value {
    scalar(x.element_type(), number)
}

pub fn cast(x: Value, dtype: ElementType) -> Value {
    if x.element_type() == dtype { x } else { op("Cast", [x]).with("to", i64::from(dtype.0)).add() }
}

/// Floats of 16 bits as float32, since they are too coarse for coordinates.
pub fn widen(x: Value) -> Value {
    if [ElementType::F16, ElementType::BF16].contains(&x.element_type()) { cast(x, ElementType::F32) } else { x }
}

pub fn rank(x: Value) -> Result<usize> {
    Ok(x.rank().ok_or("the number of its input's axes is unknown; give the model's inputs shapes with --shape")?)
}

/// An axis that may count from the end.
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let index = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&index| index < rank);
    Ok(index.ok_or_else(|| format!("there is no axis {axis} in {rank} axes"))?)
}

/// The sizes of the axes from `start` to `end`, as a list.
pub fn sizes(x: Value, start: usize, end: usize) -> Value {
    let fixed = |dims: Vec<tensorcell_sdk::Dim>| dims.get(start..end)?.iter().map(|dim| dim.fixed()).collect();
    match x.shape().and_then::<Vec<_>, _>(fixed) {
        Some(fixed) => list(&fixed),
        None => op("Shape", [x]).with("start", start as i64).with("end", end as i64).add(),
    }
}

/// The size of one axis, as a list.
pub fn size(x: Value, axis: usize) -> Value {
    sizes(x, axis, axis + 1)
}

pub fn concat(parts: &[Value], axis: i64) -> Value {
    if let [only] = parts { *only } else { op("Concat", parts.iter().copied()).with("axis", axis).add() }
}

/// One list of several, which is a constant if they all are.
pub fn join(lists: &[Value]) -> Value {
    let fixed: Option<Vec<_>> = lists.iter().map(|list| list.ints()).collect();
    fixed.map_or_else(|| concat(lists, 0), |fixed| list(&fixed.concat()))
}

pub fn unsqueeze(x: Value, axes: &[i64]) -> Value {
    if axes.is_empty() { x } else { add("Unsqueeze", [x, list(axes)]) }
}

/// MXNet has no scalars: a result without axes gets one.
pub fn at_least_1d(x: Value) -> Value {
    if x.rank() == Some(0) { unsqueeze(x, &[0]) } else { x }
}

/// A vector that broadcasts along one of `rank` axes.
pub fn along(vector: Value, axis: usize, rank: usize) -> Value {
    vector.reshape(&[vec![-1], vec![1; rank.saturating_sub(axis + 1)]].concat())
}

pub fn swap(x: Value, a: usize, b: usize) -> Result<Value> {
    let mut order = Vec::from_iter(0..rank(x)? as i64);
    order.swap(a, b);
    Ok(if a == b { x } else { x.transpose(&order) })
}

/// The integers from 0 up to the one in a list.
pub fn arange(end: Value) -> Value {
    add("Range", [like(end, 0.0), add("Squeeze", [end]), like(end, 1.0)])
}

pub fn fill(dtype: ElementType, number: f64, shape: Value) -> Value {
    add("Expand", [scalar(dtype, number), shape])
}

pub fn reduce(operator: &str, x: Value, axes: &[i64], keep: bool) -> Value {
    let node = match operator {
        "ReduceSum" => op(operator, [x, list(axes)]),
        _ => op(operator, [x]).with("axes", axes.to_vec()),
    };
    node.with("keepdims", i64::from(keep)).add()
}
