//! Operators that change only the shape.

use tensorcell_sdk::{Result, Value};

use super::layers::flatten;
use super::{Operator, operator};
use crate::build::{add, at_least_1d, axis, join, list, rank, size, sizes, unsqueeze};
use crate::call::Call;
use crate::ranks::{Rank, Ranks};

/// Reshape's codes: copy a size, infer it, copy all that are left, merge two, and split one into the next two codes.
const COPY: i64 = 0;
const INFER: i64 = -1;
const REST: i64 = -2;
const MERGE: i64 = -3;
const SPLIT: i64 = -4;

pub const OPERATORS: &[Operator] = &[
    operator("Reshape reshape", Rank::Rule(reshape_ranks), reshape),
    operator(
        "Flatten flatten",
        Rank::Rule(|call, ranks| {
            ranks.prefer(call.x()?, 2);
            ranks.fix_results(call, 2);
            Ok(())
        }),
        |call| Ok(flatten(call.x()?)),
    ),
    operator("expand_dims", Rank::Rule(|call, ranks| ranks.follow(call, 1)), |call| {
        Ok(unsqueeze(call.x()?, &[call.int("axis", 0)?]))
    }),
    operator("squeeze", Rank::Rule(squeeze_ranks), squeeze),
    operator("reshape_like", Rank::Rule(like_ranks), reshape_like),
];

/// Early versions had `target_shape`, in which 0 is inferred.
fn codes(call: &Call) -> Result<Vec<i64>> {
    let mut codes = call.ints("shape")?;
    if codes.is_empty() {
        codes = call.ints("target_shape")?.into_iter().map(|size| if size == 0 { INFER } else { size }).collect();
        let first = codes.first_mut().ok_or_else(|| call.bad("shape"))?;
        *first = if call.flag("keep_highest", false)? { COPY } else { *first };
    }
    Ok(codes)
}

fn reshape_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    let codes = codes(call)?;
    let count = |code| codes.iter().filter(|&&own| own == code).count() as i64;
    let given = codes.len() as i64 - count(SPLIT) - count(REST);
    let taken = given + count(MERGE) - count(SPLIT);
    if count(REST) > 0 {
        ranks.need(call.x()?, taken);
        return ranks.follow(call, given - taken);
    }
    if count(MERGE) + count(SPLIT) > 0 || call.flag("reverse", false)? {
        ranks.need(call.x()?, taken);
    }
    if let Some(last @ 2..) = codes.iter().rposition(|&code| code == COPY) {
        ranks.prefer(call.x()?, last as i64 + 1);
    }
    ranks.fix_results(call, given);
    Ok(())
}

fn reshape(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let mut codes = codes(call)?;
    let reversed = call.flag("reverse", false)?;
    if !reversed && codes.iter().all(|&code| code >= INFER) {
        return Ok(x.reshape(&codes));
    }
    let mut axes = Vec::from_iter(0..rank(x)?);
    if reversed {
        codes.reverse();
        axes.reverse();
    }
    let mut codes = codes.into_iter();
    let mut axes = axes.into_iter();
    let mut shape = Vec::new();
    while let Some(code) = codes.next() {
        let mut next = || axes.next().map(|axis| size(x, axis)).ok_or_else(|| call.bad("shape"));
        match code {
            COPY => shape.push(next()?),
            REST => shape.extend(axes.by_ref().map(|axis| size(x, axis))),
            MERGE => shape.push(next()? * next()?),
            SPLIT => shape.extend(match (next()?, codes.next(), codes.next()) {
                (whole, Some(INFER), Some(part @ 1..)) => [whole / list(&[part]), list(&[part])],
                (whole, Some(part @ 1..), Some(INFER)) => [list(&[part]), whole / list(&[part])],
                (_, Some(first @ 1..), Some(second @ 1..)) => [list(&[first]), list(&[second])],
                _ => return Err(call.bad("shape")),
            }),
            INFER.. => {
                axes.next();
                shape.push(list(&[code]));
            }
            _ => return Err(call.bad("shape")),
        }
    }
    if reversed {
        shape.reverse();
    }
    Ok(add("Reshape", [x, join(&shape)]))
}

fn squeeze_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    match call.ints("axis")?.len() {
        0 => ranks.need_axes(call, 0),
        count => ranks.follow(call, -(count as i64)),
    }
}

fn squeeze(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let axes = call.ints("axis")?;
    Ok(at_least_1d(if axes.is_empty() { add("Squeeze", [x]) } else { add("Squeeze", [x, list(&axes)]) }))
}

fn is_partial(call: &Call) -> bool {
    ["lhs_begin", "lhs_end", "rhs_begin", "rhs_end"].iter().any(|key| call.text(key).is_some())
}

fn like_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    let model = call.input(1)?;
    if is_partial(call) {
        call.inputs.iter().for_each(|&input| ranks.need(input, 1));
    } else {
        call.outputs.iter().flatten().for_each(|&output| ranks.relate(output, model, 0));
    }
    Ok(())
}

fn reshape_like(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let model = call.input(1)?;
    if !is_partial(call) {
        return Ok(add("Reshape", [x, add("Shape", [model])]));
    }
    let bound = |key, value, default: usize| match (call.maybe::<i64>(key)?, rank(value)?) {
        (None, _) => Ok(default),
        (Some(end), rank) if end == rank as i64 => Ok(rank),
        (Some(given), rank) => axis(given, rank),
    };
    let middle = sizes(model, bound("rhs_begin", model, 0)?, bound("rhs_end", model, rank(model)?)?);
    let start = bound("lhs_begin", x, 0)?;
    let end = bound("lhs_end", x, rank(x)?)?;
    Ok(add("Reshape", [x, join(&[sizes(x, 0, start), middle, sizes(x, end, rank(x)?)])]))
}
