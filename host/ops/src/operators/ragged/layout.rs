//! Conversions to and from offsets and padded tensors.

use tensorcell_ir::{DType, Dim, Fact, Facts, Shape, Tensor, TensorType, Type};

use super::{Ragged, cut, integers, with_ragged};
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::kernel::{new_tensor, required_input};
use crate::framework::threads::SharedSlice;
use crate::kernels::convert::width;
use crate::{Call, Operator, Result, Threads, Value, cost};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        Operator::general(schemas::RAGGED_FROM_OFFSETS, from_offsets_rule, from_offsets).with_cost(cost::linear),
        Operator::general(schemas::RAGGED_TO_OFFSETS, to_offsets_rule, to_offsets).with_cost(cost::linear),
        Operator::general(schemas::RAGGED_FROM_PADDED, from_padded_rule, from_padded).with_cost(cost::linear),
        Operator::general(schemas::RAGGED_TO_PADDED, to_padded_rule, to_padded).with_cost(cost::linear),
    ]
}

mod schemas {
    pub const RAGGED_FROM_OFFSETS: &str = "ai.tensorcell.RaggedFromOffsets 1; (values, offsets...) -> (y)";
    pub const RAGGED_TO_OFFSETS: &str = "ai.tensorcell.RaggedToOffsets 1; (x) -> (values, offsets?...)";
    pub const RAGGED_FROM_PADDED: &str = "ai.tensorcell.RaggedFromPadded 1; (padded, lengths...) -> (y)";
    pub const RAGGED_TO_PADDED: &str = "ai.tensorcell.RaggedToPadded 1; (x, pad?) -> (padded, lengths?...)";
}

/// Checks the vector of each level, and returns their number and the length of the first.
fn vectors(call: &Call<'_>) -> Result<(usize, Dim)> {
    let levels = call.inputs.iter().rposition(Option::is_some).unwrap_or(0);
    let lengths = (1..=levels).map(|index| call.index_vector(index)).collect::<Result<Vec<_>>>()?;
    Ok((levels, lengths[0].clone()))
}

fn level_inputs(inputs: &[Option<Value>]) -> Result<Vec<Tensor>> {
    inputs[1..].iter().flatten().map(|input| input.tensor().cloned()).collect()
}

fn from_offsets_rule(call: &Call<'_>) -> Result<Facts> {
    let (levels, offsets) = vectors(call)?;
    let sequences = offsets.known().map_or(Dim::Unknown, |count| Dim::Known((count - 1).max(0)));
    one(cut(call.with_rows(0)?, sequences, levels))
}

fn from_offsets(inputs: &[Option<Value>], _: &dyn Threads) -> Result<Vec<Value>> {
    Ok(vec![Ragged::new(required_input(inputs, 0)?.tensor()?.clone(), &level_inputs(inputs)?)?.into()])
}

/// The facts of a tensor and of a vector for each level, of which the first has this length.
fn parts(call: &Call<'_>, tensor: TensorType, levels: usize, first: Dim) -> Result<Facts> {
    ensure!(
        call.outputs <= 1 + levels,
        "it has {} outputs, but {} gives {}",
        call.outputs,
        call.input(0).ty,
        1 + levels
    );
    let lengths = [first].into_iter().chain(std::iter::repeat(Dim::Unknown));
    let vectors = lengths.map(|length| Fact::tensor(DType::I64, [length]));
    Ok([tensor.into()].into_iter().chain(vectors).take(call.outputs).collect())
}

fn to_offsets_rule(call: &Call<'_>) -> Result<Facts> {
    with_ragged(call, 0, |x| {
        let count = x.dims.and_then(|dims| dims[0].known()?.checked_add(1));
        parts(call, x.values(), x.levels, count.map_or(Dim::Unknown, Dim::Known))
    })
}

fn to_offsets(inputs: &[Option<Value>], _: &dyn Threads) -> Result<Vec<Value>> {
    let x = required_input(inputs, 0)?.ragged()?;
    Ok([x.values.clone()].into_iter().chain(x.offset_tensors()).map(Value::from).collect())
}

fn from_padded_rule(call: &Call<'_>) -> Result<Facts> {
    let padded = call.with_rows(0)?;
    let (levels, sequences) = vectors(call)?;
    let mut dims = padded.dims().map(tensorcell_ir::Dims::from);
    if let Some(dims) = &mut dims {
        ensure!(dims.len() > levels, "{} has too few axes for {levels} levels of lengths", padded.ty);
        ensure!(
            !dims[0].differs(&sequences),
            "{} needs a length for each sequence, not {}",
            padded.ty,
            call.input(1).ty
        );
        dims[1..=levels].fill(Dim::Unknown);
    }
    one(Type::Ragged(TensorType { dtype: padded.dtype(), dims }, levels))
}

/// For each innermost sequence, the row of the padded tensor at which it starts.
fn padded_starts(offsets: &[std::sync::Arc<[usize]>], shape: &[usize]) -> Vec<usize> {
    let mut starts = Vec::from_iter((0..shape[0]).map(|sequence| sequence * shape[1]));
    for (offsets, &size) in offsets[..offsets.len() - 1].iter().zip(&shape[2..]) {
        let places = offsets.windows(2).zip(&starts).flat_map(|(ends, &start)| start..start + ends[1] - ends[0]);
        starts = places.map(|place| place * size).collect();
    }
    starts
}

fn from_padded(inputs: &[Option<Value>], threads: &dyn Threads) -> Result<Vec<Value>> {
    let padded = required_input(inputs, 0)?.tensor()?;
    let lengths = level_inputs(inputs)?;
    let mut items = padded.shape()[0];
    let mut levels = Vec::new();
    for (level, (lengths, &most)) in lengths.iter().zip(&padded.shape()[1..]).enumerate() {
        let lengths = integers(lengths, "lengths")?;
        ensure!(lengths.len() == items, "level {level} has {items} sequences, but {} lengths", lengths.len());
        let mut offsets = vec![0usize];
        for (at, length) in lengths.into_iter().enumerate() {
            ensure!(
                (0..=most as i64).contains(&length),
                "length {at} of level {level} is {length}, not from 0 to {most}"
            );
            offsets.push(offsets[at].checked_add(length as usize).ok_or_else(|| invalid!("its lengths overflow"))?);
        }
        items = offsets[offsets.len() - 1];
        levels.push(offsets.into());
    }
    let row = &padded.shape()[levels.len() + 1..];
    let ends: &std::sync::Arc<[usize]> = &levels[levels.len() - 1];
    let values = new_tensor(padded.dtype(), &[&[items], row].concat(), |out| {
        let starts = padded_starts(&levels, padded.shape());
        let size = out.bytes.len() / items;
        let cost = out.bytes.len() / 4 / starts.len();
        let out = SharedSlice::new(out.bytes);
        threads.ranges(starts.len(), cost, |sequences| {
            for at in sequences {
                // SAFETY: sequences do not overlap.
                let out = unsafe { out.part(ends[at] * size..ends[at + 1] * size) };
                out.copy_from_slice(&padded.bytes()[starts[at] * size..][..out.len()]);
            }
            Ok(())
        })
    })?;
    Ok(vec![Ragged { values, offsets: levels.into() }.into()])
}

fn to_padded_rule(call: &Call<'_>) -> Result<Facts> {
    with_ragged(call, 0, |x| {
        call.expect_type(1, &TensorType::new(x.dtype, []).into())?;
        let padded = TensorType { dtype: x.dtype, dims: x.dims.map(Into::into) };
        parts(call, padded, x.levels, x.dims.map_or(Dim::Unknown, |dims| dims[0].clone()))
    })
}

fn to_padded(inputs: &[Option<Value>], threads: &dyn Threads) -> Result<Vec<Value>> {
    let x = required_input(inputs, 0)?.ragged()?;
    let pad = inputs.get(1).and_then(Option::as_ref).map(Value::tensor).transpose()?;
    let lengths =
        Vec::from_iter(x.offsets().map(|ends| Vec::from_iter(ends.windows(2).map(|it| (it[1] - it[0]) as i64))));
    let longest = lengths.iter().map(|lengths| lengths.iter().max().map_or(0, |&most| most as usize));
    let shape = Shape::from_iter([lengths[0].len()].into_iter().chain(longest).chain(x.values.shape()[1..].to_vec()));
    let padded = new_tensor(x.values.dtype(), &shape, |out| {
        // The memory is zeroed.
        if let Some(pad) = pad.map(Tensor::bytes).filter(|pad| pad.iter().any(|&byte| byte != 0)) {
            let run = pad.repeat(1024);
            out.bytes.chunks_mut(run.len()).for_each(|out| out.copy_from_slice(&run[..out.len()]));
        }
        let starts = padded_starts(&x.offsets, &shape);
        let ends = &x.offsets[x.offsets.len() - 1];
        let size = x.values.shape()[1..].iter().product::<usize>() * width(out.dtype)?;
        let cost = x.values.byte_size() / 4 / starts.len();
        let out = SharedSlice::new(out.bytes);
        threads.ranges(starts.len(), cost, |sequences| {
            for at in sequences {
                let rows = &x.values.bytes()[ends[at] * size..ends[at + 1] * size];
                // SAFETY: each sequence has its own range, as long as the longest sequence.
                unsafe { out.part(starts[at] * size..starts[at] * size + rows.len()) }.copy_from_slice(rows);
            }
            Ok(())
        })
    })?;
    Ok([padded].into_iter().chain(lengths.into_iter().map(Tensor::vector)).map(Value::from).collect())
}
