//! Operators that make values from options and shapes.

use tensorcell_sdk::{ElementType, Result, Value};

use super::{Operator, operator};
use crate::build::{add, arange, cast, fill, list, scalar, size, unsqueeze};
use crate::call::Call;
use crate::ranks::{Rank, Ranks};

const VECTOR: Rank = Rank::Rule(|call, ranks| {
    ranks.fix_results(call, 1);
    Ok(())
});

pub const OPERATORS: &[Operator] = &[
    // A size of 0 is unknown: see `states`.
    operator("_zeros _ones _full", Rank::Rule(filled_ranks), |call| {
        let shape = Vec::from_iter(call.ints("shape")?.into_iter().map(|size| size.max(1)));
        Ok(fill(dtype(call)?, call.real("value", f64::from(call.name == "_ones"))?, list(&shape)))
    }),
    operator("zeros_like ones_like", Rank::Same, |call| {
        Ok(fill(call.x()?.element_type(), f64::from(call.name == "ones_like"), add("Shape", [call.x()?])))
    }),
    operator("_arange", VECTOR, |call| {
        let start = call.real("start", 0.0)?;
        let step = call.real("step", 1.0)?;
        let (start, stop) = call.maybe("stop")?.map_or((0.0, start), |stop| (start, stop));
        let count = (((stop - start) / step).ceil() as i64).saturating_mul(repeats(call)?);
        steps(call, list(&[count]), start, dtype(call)?)
    }),
    operator("_contrib_arange_like", Rank::Rule(arange_ranks), |call| {
        let x = call.x()?;
        let start = call.real("start", 0.0)?;
        if call.text("axis").is_some() {
            return steps(call, size(x, call.axis(0)?), start, x.element_type());
        }
        Ok(add("Reshape", [steps(call, add("Size", [x]), start, x.element_type())?, add("Shape", [x])]))
    }),
    operator("shape_array", VECTOR, |call| Ok(add("Shape", [call.x()?]))),
    operator("size_array", VECTOR, |call| Ok(unsqueeze(add("Size", [call.x()?]), &[0]))),
];

fn dtype(call: &Call) -> Result<ElementType> {
    Ok(call.dtype("dtype")?.unwrap_or(ElementType::F32))
}

fn filled_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    let rank = call.ints("shape")?.len();
    if rank > 0 {
        ranks.fix_results(call, rank as i64);
    }
    Ok(())
}

fn arange_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    if call.text("axis").is_none() {
        return ranks.note(call, Rank::Same);
    }
    ranks.fix_results(call, 1);
    ranks.need_axes(call, 0)
}

fn repeats(call: &Call) -> Result<i64> {
    Ok(call.maybe_count("repeat")?.unwrap_or(1))
}

fn steps(call: &Call, count: Value, start: f64, dtype: ElementType) -> Result<Value> {
    let indices = match repeats(call)? {
        1 => arange(count),
        repeats => arange(count) / list(&[repeats]),
    };
    Ok(cast(indices, dtype) * scalar(dtype, call.real("step", 1.0)?) + scalar(dtype, start))
}
