//! Padded sequences, with a length for each item of the batch.

use tensorcell_sdk::{ElementType, Result, Value, op};

use super::{Operator, operator};
use crate::build::{add, along, arange, cast, concat, like, list, rank, size, swap, unsqueeze};
use crate::call::Call;
use crate::ranks::{Rank, Ranks};

pub const OPERATORS: &[Operator] = &[
    operator("SequenceMask", Rank::Rule(|call, ranks| with_lengths(call, ranks, 0)), |call| {
        let x = call.x()?;
        let rank = rank(call.x()?)?;
        let time = call.axis(0)?.min(1);
        let Some(lengths) = lengths(call) else { return Ok(x) };
        let counts = add("Less", [along(arange(size(x, time)), time, rank), along(lengths, 1 - time, rank)]);
        Ok(add("Where", [counts, x, like(x, call.real("value", 0.0)?)]))
    }),
    operator("SequenceLast", Rank::Rule(|call, ranks| with_lengths(call, ranks, -1)), |call| {
        let x = swap(call.x()?, 0, call.axis(0)?)?;
        let Some(lengths) = lengths(call) else { return Ok(add("Gather", [x, like(list(&[0]), -1.0)])) };
        let places = [lengths - list(&[1]), arange(size(x, 1))].map(|places| unsqueeze(places, &[1]));
        Ok(add("GatherND", [x, concat(&places, 1)]))
    }),
    operator("SequenceReverse", Rank::Rule(|call, ranks| with_lengths(call, ranks, 0)), |call| {
        let x = call.x()?;
        let lengths = lengths(call).unwrap_or_else(|| add("Expand", [size(x, 0), size(x, 1)]));
        Ok(op("ReverseSequence", [x, lengths]).with("time_axis", 0).with("batch_axis", 1).add())
    }),
];

fn with_lengths(call: &Call, ranks: &mut Ranks, difference: i64) -> Result {
    call.inputs.iter().skip(1).for_each(|&lengths| ranks.fix(lengths, 1));
    ranks.need(call.x()?, 3);
    ranks.follow(call, difference)
}

fn lengths(call: &Call) -> Option<Value> {
    Some(cast(*call.inputs.get(1)?, ElementType::I64))
}
