//! Operators that move, join, cut and repeat elements.

use tensorcell_sdk::{Result, Value, op};

use super::{Operator, operator};
use crate::build::{add, at_least_1d, axis, concat, join, like, list, rank, size, sizes, swap, unsqueeze};
use crate::call::Call;
use crate::ranks::{Rank, Ranks};

pub const OPERATORS: &[Operator] = &[
    operator("Concat concat _rnn_param_concat", Rank::Rule(|call, ranks| all_inputs(call, ranks, 0)), |call| {
        call.x()?;
        Ok(concat(&call.inputs, call.int("dim", 1)?))
    }),
    operator("stack", Rank::Rule(|call, ranks| all_inputs(call, ranks, 1)), |call| {
        let (_, axis) = (call.x()?, call.int("axis", 0)?);
        Ok(concat(&Vec::from_iter(call.inputs.iter().map(|&part| unsqueeze(part, &[axis]))), axis))
    }),
    operator("SliceChannel split _split_v2", Rank::Rule(split_ranks), split),
    operator("transpose", Rank::Rule(|call, ranks| as_long_as(call, ranks, "axes", 1)), |call| {
        let x = call.x()?;
        let rank = rank(call.x()?)?;
        let given = call.ints("axes")?.into_iter().map(|it| Ok(axis(it, rank)? as i64)).collect::<Result<Vec<_>>>()?;
        Ok(x.transpose(&if given.is_empty() { Vec::from_iter((0..rank as i64).rev()) } else { given }))
    }),
    operator("SwapAxis swapaxes", Rank::First, |call| {
        let x = call.x()?;
        let rank = rank(call.x()?)?;
        swap(x, axis(call.int("dim1", 0)?, rank)?, axis(call.int("dim2", 0)?, rank)?)
    }),
    operator("slice crop", Rank::First, |call| {
        let begins = call.slots("begin")?;
        let ends = call.slots("end")?;
        let steps = call.slots("step")?;
        let range =
            |(axis, begin)| (axis as i64, begin, *ends.get(axis).unwrap_or(&None), *steps.get(axis).unwrap_or(&None));
        Ok(slice(call.x()?, begins.into_iter().enumerate().map(range)))
    }),
    operator("slice_axis", Rank::First, |call| {
        Ok(slice(call.x()?, [(call.int("axis", 0)?, call.maybe("begin")?, call.maybe("end")?, None)]))
    }),
    operator("reverse flip", Rank::First, |call| {
        Ok(slice(call.x()?, call.ints("axis")?.into_iter().map(|axis| (axis, None, None, Some(-1)))))
    }),
    operator("slice_like", Rank::Rule(paired), slice_like),
    operator("Crop", Rank::Rule(|call, ranks| all_inputs(call, ranks, 0).and(ranks.note(call, Rank::Fixed(4)))), crop),
    operator("Pad pad", Rank::Rule(|call, ranks| as_long_as(call, ranks, "pad_width", 2)), |call| {
        let x = call.x()?;
        let widths = call.ints("pad_width")?;
        let pads = Vec::from_iter([0, 1].into_iter().flat_map(|side| widths.iter().copied().skip(side).step_by(2)));
        let node = op("Pad", [x, list(&pads), like(x, call.real("constant_value", 0.0)?)]);
        Ok(node.with("mode", call.word("mode", "constant")).add())
    }),
    operator("tile", Rank::Rule(tile_ranks), |call| {
        let x = call.x()?;
        let counts = call.ints("reps")?;
        let rank = rank(call.x()?)?;
        let x = unsqueeze(x, &Vec::from_iter(0..counts.len().saturating_sub(rank) as i64));
        Ok(add("Tile", [x, list(&[vec![1; rank.saturating_sub(counts.len())], counts].concat())]))
    }),
    operator("repeat", Rank::Rule(|call, ranks| super::reductions::along_or_flat(call, ranks, 0)), repeat),
    operator("broadcast_to", Rank::Rule(|call, ranks| as_long_as(call, ranks, "shape", 1)), |call| {
        Ok(add("Expand", [call.x()?, list(&Vec::from_iter(call.ints("shape")?.into_iter().map(|size| size.max(1))))]))
    }),
    operator("broadcast_axis broadcast_axes", Rank::First, |call| {
        stretch(
            call.x()?,
            call.ints("axis")?.into_iter().zip(call.ints("size")?).map(|(at, size)| Ok((at, list(&[size])))),
        )
    }),
    operator("broadcast_like", Rank::Rule(paired), |call| {
        let x = call.x()?;
        let model = call.input(1)?;
        let ours = call.ints("lhs_axes")?;
        if ours.is_empty() {
            return Ok(add("Expand", [x, add("Shape", [model])]));
        }
        let pairs = ours.into_iter().zip(call.ints("rhs_axes")?);
        stretch(x, pairs.map(|(ours, theirs)| Ok((ours, size(model, axis(theirs, rank(model)?)?)))))
    }),
    operator("depth_to_space space_to_depth", Rank::Fixed(4), |call| {
        let name = if call.name == "depth_to_space" { "DepthToSpace" } else { "SpaceToDepth" };
        Ok(op(name, [call.x()?]).with("blocksize", call.count("block_size")?).add())
    }),
];

fn all_inputs(call: &Call, ranks: &mut Ranks, added: i64) -> Result {
    let x = call.x()?;
    call.inputs.iter().for_each(|&other| ranks.relate(other, x, 0));
    ranks.follow(call, added)
}

/// The second input supplies the sizes, and has the rank of the first unless the node names axes.
fn paired(call: &Call, ranks: &mut Ranks) -> Result {
    let named = [call.ints("axes")?, call.ints("rhs_axes")?].concat();
    let Some(last) = named.into_iter().max() else { return all_inputs(call, ranks, 0) };
    ranks.need(call.input(1)?, last.saturating_add(1));
    ranks.follow(call, 0)
}

/// The option has `each` numbers for every axis, if it is given.
fn as_long_as(call: &Call, ranks: &mut Ranks, key: &str, each: usize) -> Result {
    let rank = call.ints(key)?.len() / each;
    ranks.note(call, if rank == 0 { Rank::First } else { Rank::Fixed(rank as i64) })
}

fn tile_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    ranks.need(call.x()?, call.ints("reps")?.len() as i64);
    ranks.follow(call, 0)
}

fn split_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    if call.text("axis").is_none() {
        ranks.need(call.x()?, 2);
    }
    ranks.follow(call, -i64::from(call.flag("squeeze_axis", false)?))
}

fn split(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let axis = call.int("axis", 1)?;
    let count = if call.name == "_split_v2" { call.int("sections", 0)? } else { call.count("num_outputs")? };
    let mut parts = if count > 0 {
        op("Split", [x]).with("axis", axis).add_with_outputs(count as usize)
    } else {
        let starts = call.ints("indices")?;
        let part = |index: usize| slice(x, [(axis, Some(starts[index]), starts.get(index + 1).copied(), None)]);
        (0..starts.len()).map(part).collect()
    };
    if call.flag("squeeze_axis", false)? {
        parts.iter_mut().for_each(|part| *part = at_least_1d(add("Squeeze", [*part, list(&[axis])])));
    }
    call.give(parts)
}

/// Each range is an axis, and a start, an end and a step as Python has them.
pub fn slice(x: Value, ranges: impl IntoIterator<Item = (i64, Option<i64>, Option<i64>, Option<i64>)>) -> Value {
    let mut lists: [Vec<i64>; 4] = Default::default();
    for (axis, begin, end, step) in ranges {
        let step = step.unwrap_or(1);
        let (first, last) = if step < 0 { (-1, i64::MIN) } else { (0, i64::MAX) };
        let end = end.unwrap_or(last);
        lists.iter_mut().zip([begin.unwrap_or(first), end, axis, step]).for_each(|(list, number)| list.push(number));
    }
    op("Slice", [x].into_iter().chain(lists.iter().map(|numbers| list(numbers)))).add()
}

fn slice_like(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let model = call.input(1)?;
    let mut axes = call.ints("axes")?;
    if axes.is_empty() {
        axes.extend(0..rank(x)? as i64);
    }
    let ends = axes.iter().map(|&at| Ok(size(model, axis(at, rank(x)?)?))).collect::<Result<Vec<_>>>()?;
    Ok(add("Slice", [x, list(&vec![0; axes.len()]), join(&ends), list(&axes)]))
}

fn crop(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let target =
        call.inputs.get(1).map_or(call.each("h_w", 2, 0).map(|it| list(&it)), |&like| Ok(sizes(like, 2, 4)))?;
    let starts = match call.flag("center_crop", false)? {
        true => (sizes(x, 2, 4) - target) / list(&[2]),
        false => list(&call.each("offset", 2, 0)?),
    };
    Ok(add("Slice", [x, starts, starts + target, list(&[2, 3])]))
}

/// Broadcasts each of these axes to the size beside it.
fn stretch(x: Value, targets: impl Iterator<Item = Result<(i64, Value)>>) -> Result<Value> {
    let mut shape = vec![list(&[1]); rank(x)?];
    for target in targets {
        let (at, size) = target?;
        shape[axis(at, rank(x)?)?] = size;
    }
    Ok(add("Expand", [x, join(&shape)]))
}

fn repeat(call: &Call) -> Result<Value> {
    let (x, at) = if call.text("axis").is_some() { (call.x()?, call.axis(0)?) } else { (call.x()?.reshape(&[-1]), 0) };
    let count = list(&[call.count("repeats")?]);
    let after = at as i64 + 1;
    let copies = stretch(unsqueeze(x, &[after]), [Ok((after, count))].into_iter())?;
    Ok(add("Reshape", [copies, join(&[sizes(x, 0, at), size(x, at) * count, sizes(x, at + 1, rank(x)?)])]))
}
