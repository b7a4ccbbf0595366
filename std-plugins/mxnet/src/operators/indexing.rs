//! Look-ups. MXNet's indices may be floats, and one that is out of range is moved into it.

use tensorcell_sdk::{ElementType, Result, Value, op};

use super::arithmetic::truth;
use super::{Operator, operator};
use crate::build::{add, along, arange, at_least_1d, cast, like, list, rank, scalar, size, unsqueeze};
use crate::call::Call;
use crate::ranks::{Rank, Ranks};

pub const OPERATORS: &[Operator] = &[
    operator("Embedding _contrib_SparseEmbedding", Rank::Rule(embedding_ranks), |call| {
        let table = call.input(1)?;
        Ok(add("Gather", [table, indices(call, call.x()?, size(table, 0))]))
    }),
    operator("take", Rank::Rule(take_ranks), |call| {
        let x = call.x()?;
        let axis = call.axis(0)?;
        Ok(op("Gather", [x, indices(call, call.input(1)?, size(x, axis))]).with("axis", axis as i64).add())
    }),
    operator("pick batch_take", Rank::Rule(pick_ranks), pick),
    operator("one_hot", Rank::Rule(|call, ranks| ranks.follow(call, 1)), |call| {
        let dtype = call.dtype("dtype")?.unwrap_or(ElementType::F32);
        let places = unsqueeze(cast(call.x()?, ElementType::I64), &[-1]);
        let is_on = add("Equal", [places, arange(list(&[call.count("depth")?]))]);
        let on = call.real("on_value", 1.0)?;
        let off = call.real("off_value", 0.0)?;
        Ok(add("Where", [is_on, scalar(dtype, on), scalar(dtype, off)]))
    }),
    operator("gather_nd", Rank::Rule(need_all), |call| {
        let places = cast(call.input(1)?, ElementType::I64);
        let last = Vec::from_iter((1..rank(places)? as i64).chain([0]));
        Ok(at_least_1d(add("GatherND", [call.x()?, places.transpose(&last)])))
    }),
    operator("where", Rank::Rule(where_ranks), |call| {
        let condition = truth(call.x()?);
        let a = call.input(1)?;
        // A vector chooses whole rows.
        let condition = if condition.rank() == Some(1) { along(condition, 0, rank(a)?) } else { condition };
        Ok(add("Where", [condition, a, call.input(2)?]))
    }),
];

fn need_all(call: &Call, ranks: &mut Ranks) -> Result {
    call.inputs.iter().for_each(|&input| ranks.need(input, 1));
    Ok(())
}

fn embedding_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    let x = call.x()?;
    ranks.prefer(x, 2);
    ranks.fix(call.input(1)?, 2);
    call.outputs.iter().flatten().for_each(|&output| ranks.relate(output, x, 1));
    Ok(())
}

fn take_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    let places = call.input(1)?;
    match (ranks.of(call.x()?), ranks.of(places)) {
        (Some(rank), _) => call.outputs.iter().flatten().for_each(|&it| ranks.relate(it, places, rank as i64 - 1)),
        (_, Some(rank)) => ranks.follow(call, rank as i64 - 1)?,
        _ => ranks.need(places, 1),
    }
    ranks.need_axes(call, 0)
}

fn pick_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    ranks.relate(call.input(1)?, call.x()?, -1);
    ranks.follow(call, i64::from(call.flag("keepdims", false)?) - 1)
}

fn where_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    let a = call.input(1)?;
    call.inputs[1..].iter().chain(call.outputs.iter().flatten()).for_each(|&other| ranks.relate(other, a, 0));
    ranks.relate(call.x()?, a, 0);
    ranks.need(a, 1);
    Ok(())
}

/// Integers below the one in the list `count`.
fn indices(call: &Call, given: Value, count: Value) -> Value {
    let given = cast(given, ElementType::I64);
    let count = add("Squeeze", [count]);
    match call.word("mode", "clip").as_str() {
        "wrap" => add("Mod", [given, count]),
        "raise" => given,
        _ => add("Clip", [given, like(count, 0.0), count - like(count, 1.0)]),
    }
}

fn pick(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let axis = call.axis(-1)?;
    let places = call.input(1)?;
    let places = indices(call, places, size(x, axis));
    let at = axis as i64;
    let places = if rank(places)? < rank(x)? { unsqueeze(places, &[at]) } else { places };
    let picked = op("GatherElements", [x, places]).with("axis", at).add();
    Ok(if call.flag("keepdims", false)? { picked } else { at_least_1d(add("Squeeze", [picked, list(&[at])])) })
}
