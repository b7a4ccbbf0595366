//! Sequences of tensors. A sequence's type says what all of its tensors have in common.

use std::sync::Arc;

use tensorcell_ir::{Attributes, DType, Dim, Dims, Fact, Facts, Tensor, TensorType, Type};

use crate::framework::call::{axis_index, one};
use crate::framework::error::{ensure, invalid};
use crate::framework::instance::compute;
use crate::framework::kernel::required_input;
use crate::operators::control::{either, if_same};
use crate::{Call, Error, Kernel, Operator, Result, Sequence, Threads, Value, cost};

pub(crate) fn operators() -> Vec<Operator> {
    type Run = fn(&[Option<Value>]) -> Result<Value>;
    let plain = |schema, rule: fn(&Call<'_>) -> Result<Facts>, run: Run| {
        Operator::define(schema, rule, move |_| Kernel::general(move |inputs, _| Ok(vec![run(inputs)?])))
    };
    let length_rule = |call: &Call<'_>| item_type(call).and_then(|_| one(Fact::tensor(DType::I64, [])));
    let operators = [
        Operator::define(schemas::SEQUENCE_EMPTY, |call| of(TensorType::unranked(declared_dtype(call)?).into()), empty),
        plain(schemas::SEQUENCE_CONSTRUCT, construct_rule, construct),
        plain(schemas::SEQUENCE_INSERT, insert_rule, insert),
        plain(schemas::SEQUENCE_ERASE, |call| of(item_type(call)?), erase),
        plain(schemas::SEQUENCE_AT, |call| one(item_type(call)?), at),
        plain(schemas::SEQUENCE_LENGTH, length_rule, length),
        Operator::define(schemas::SPLIT_TO_SEQUENCE, split_rule, split),
        Operator::define(schemas::CONCAT_FROM_SEQUENCE, concat_rule, concat),
    ];
    operators.map(|operator| operator.takes_sequences().with_cost(cost::linear)).into()
}

mod schemas {
    pub const SEQUENCE_EMPTY: &str = "SequenceEmpty 11; () -> (output); <dtype?: int>";
    pub const SEQUENCE_CONSTRUCT: &str = "SequenceConstruct 11; (inputs...: T) -> (output_sequence); T: basic";
    pub const SEQUENCE_INSERT: &str = "SequenceInsert 11;
        (input_sequence, tensor: T, position?: I) -> (output_sequence);
        I: i32 i64; T: basic";
    pub const SEQUENCE_ERASE: &str = "SequenceErase 11; (input_sequence, position?: I) -> (output_sequence);
        I: i32 i64";
    pub const SEQUENCE_AT: &str = "SequenceAt 11; (input_sequence, position: I) -> (tensor: T); I: i32 i64; T: basic";
    pub const SEQUENCE_LENGTH: &str = "SequenceLength 11; (input_sequence) -> (length: i64)";
    pub const SPLIT_TO_SEQUENCE: &str = "SplitToSequence 11 24; (input: T, split?: I) -> (output_sequence);
        <axis = 0, keepdims = 1>;
        I: i32 i64; T: basic; 24.. T: bf16";
    pub const CONCAT_FROM_SEQUENCE: &str = "ConcatFromSequence 11; (input_sequence) -> (concat_result: T);
        <axis: int, new_axis = 0>;
        T: basic";
}

fn of(item: Type) -> Result<Facts> {
    one(Type::Sequence(Arc::new(item)))
}

/// The type of the tensors in the first input.
fn item_type(call: &Call<'_>) -> Result<Type> {
    match &call.input(0).ty {
        Type::Sequence(item) => Ok(Type::clone(item)),
        Type::Unknown => Ok(Type::Unknown),
        other => Err(invalid!("its input 0 is {other}, not a sequence")),
    }
}

fn declared_dtype(call: &Call<'_>) -> Result<DType> {
    Ok(call.dtype_attribute("dtype")?.unwrap_or(DType::F32))
}

fn empty(call: &Call<'_>) -> Result<Kernel> {
    let dtype = declared_dtype(call)?;
    Kernel::general(move |_, _| Ok(vec![Sequence::new(dtype, [])?.into()]))
}

fn joined(items: Type, added: &Fact) -> Result<Type> {
    ensure!(matches!(added.ty, Type::Unknown | Type::Tensor(_)), "a sequence holds tensors, not {}", added.ty);
    ensure!(items.elements_agree(&added.ty), "a sequence of {items} cannot hold {}", added.ty);
    Ok(either(&items, &added.ty, |_, a, b| if_same(a, b)))
}

fn construct_rule(call: &Call<'_>) -> Result<Facts> {
    of(call.inputs.iter().flatten().copied().try_fold(call.input(0).ty.clone(), joined)?)
}

fn construct(inputs: &[Option<Value>]) -> Result<Value> {
    let tensors = inputs.iter().flatten().map(|input| input.tensor().cloned());
    Ok(Sequence::new(DType::Undefined, tensors.collect::<Result<Vec<_>>>()?)?.into())
}

fn insert_rule(call: &Call<'_>) -> Result<Facts> {
    of(joined(item_type(call)?, call.input(1))?)
}

/// The position in an input, or else the last of `places`. Negative ones count from the end of the sequence.
fn position(input: Option<&Option<Value>>, len: usize, places: usize) -> Result<usize> {
    let position = match input.and_then(Option::as_ref).map(Value::tensor).transpose()? {
        Some(tensor) => match tensor.to_i64s().as_deref() {
            Some(&[position]) => position,
            _ => return Err(invalid!("its position must be one integer, but is {}", tensor.ty())),
        },
        None => places as i64 - 1,
    };
    let index = usize::try_from(if position < 0 { position + len as i64 } else { position });
    let outside = || invalid!("position {position} is out of range for a sequence of {len} tensors");
    index.ok().filter(|&index| index < places).ok_or_else(outside)
}

fn insert(inputs: &[Option<Value>]) -> Result<Value> {
    let mut sequence = required_input(inputs, 0)?.sequence()?.clone();
    let tensor = required_input(inputs, 1)?.tensor()?;
    let index = position(inputs.get(2), sequence.len(), sequence.len() + 1)?;
    sequence.insert(index, tensor.clone())?;
    Ok(sequence.into())
}

fn erase(inputs: &[Option<Value>]) -> Result<Value> {
    let mut sequence = required_input(inputs, 0)?.sequence()?.clone();
    sequence.remove(position(inputs.get(1), sequence.len(), sequence.len())?);
    Ok(sequence.into())
}

fn at(inputs: &[Option<Value>]) -> Result<Value> {
    let sequence = required_input(inputs, 0)?.sequence()?;
    let index = position(inputs.get(1), sequence.len(), sequence.len())?;
    Ok(sequence.get(index).expect("the position is in range").clone().into())
}

fn length(inputs: &[Option<Value>]) -> Result<Value> {
    Ok(Tensor::scalar(required_input(inputs, 0)?.sequence()?.len() as i64).into())
}

fn drops_axis(call: &Call<'_>) -> Result<bool> {
    Ok(call.optional(1).is_none() && !call.flag("keepdims", true)?)
}

fn split_rule(call: &Call<'_>) -> Result<Facts> {
    call.require_integer(1)?;
    let Some(mut dims) = call.input(0).dims().map(Dims::from) else {
        return of(TensorType::unranked(call.dtype(0)).into());
    };
    let axis = axis_index(call.int("axis")?.unwrap_or(0), dims.len())?;
    dims[axis] = if call.optional(1).is_none() { Dim::Known(1) } else { Dim::Unknown };
    if drops_axis(call)? {
        dims.remove(axis);
    }
    of(TensorType::new(call.dtype(0), dims).into())
}

fn along(axis: usize) -> Attributes {
    let mut attributes = Attributes::default();
    attributes.set("axis", axis as i64);
    attributes
}

fn split(call: &Call<'_>) -> Result<Kernel> {
    let axis = call.int("axis")?.unwrap_or(0);
    let drops_axis = drops_axis(call)?;
    Kernel::general(move |inputs, threads| {
        let x = required_input(inputs, 0)?.tensor()?;
        let axis = axis_index(axis, x.shape().len())?;
        let sizes = part_sizes(x, axis, inputs.get(1).and_then(Option::as_ref).map(Value::tensor).transpose()?)?;
        let mut parts = match sizes.len() {
            0 => Vec::new(),
            count => compute("Split", &along(axis), [x.clone(), Tensor::vector(sizes)], count, threads)?,
        };
        if drops_axis {
            let shape = [&x.shape()[..axis], &x.shape()[axis + 1..]].concat();
            parts = parts.iter().map(|part| part.reshaped(&shape)).collect::<Result<_, _>>()?;
        }
        Ok(vec![Sequence::new(x.dtype(), parts)?.into()])
    })
}

fn part_sizes(x: &Tensor, axis: usize, split: Option<&Tensor>) -> Result<Vec<i64>> {
    let total = x.shape()[axis];
    let sizes = split.map_or(Some(vec![1]), Tensor::to_i64s).unwrap_or_default();
    if split.is_some_and(|split| !split.shape().is_empty()) {
        ensure!(!sizes.is_empty() || total == 0, "size {total} cannot be split into no parts");
        return Ok(sizes);
    }
    let size = sizes.first().and_then(|&size| usize::try_from(size).ok()).filter(|&size| size > 0);
    let size = size.ok_or_else(|| invalid!("the size of its parts must be positive, but is {sizes:?}"))?;
    // An empty tensor may have an axis of any length.
    if total / size > x.len().max(1 << 20) {
        return Err(Error::TooLarge(format!("{} parts", total / size)));
    }
    Ok((0..total).step_by(size).map(|start| size.min(total - start) as i64).collect())
}

fn concat_attributes(call: &Call<'_>) -> Result<(i64, bool)> {
    Ok((call.int("axis")?.ok_or_else(|| invalid!("it needs the attribute axis"))?, call.flag("new_axis", false)?))
}

fn concat_rule(call: &Call<'_>) -> Result<Facts> {
    let item = Fact::from(item_type(call)?);
    let (axis, stacks) = concat_attributes(call)?;
    let Some(mut dims) = item.dims().map(Dims::from) else { return one(TensorType::unranked(item.dtype())) };
    let axis = axis_index(axis, dims.len() + usize::from(stacks))?;
    if stacks {
        dims.insert(axis, Dim::Unknown);
    } else {
        dims[axis] = Dim::Unknown;
    }
    one(Fact::tensor(item.dtype(), dims))
}

fn concat(call: &Call<'_>) -> Result<Kernel> {
    let (axis, stacks) = concat_attributes(call)?;
    Kernel::general(move |inputs, threads| {
        Ok(vec![join(required_input(inputs, 0)?.sequence()?, axis, stacks, threads)?.into()])
    })
}

fn join(sequence: &Sequence, axis: i64, stacks: bool, threads: &dyn Threads) -> Result<Tensor> {
    let first = sequence.get(0).ok_or_else(|| invalid!("its sequence is empty"))?;
    let axis = axis_index(axis, first.shape().len() + usize::from(stacks))?;
    let part = |tensor: &Tensor| {
        if !stacks {
            return Ok(tensor.clone());
        }
        ensure!(tensor.shape() == first.shape(), "{} and {} cannot be stacked", first.ty(), tensor.ty());
        Ok(tensor.reshaped(&[&first.shape()[..axis], &[1], &first.shape()[axis..]].concat())?)
    };
    let parts = sequence.iter().map(part).collect::<Result<Vec<_>>>()?;
    Ok(compute("Concat", &along(axis), parts, 1, threads)?.remove(0))
}
